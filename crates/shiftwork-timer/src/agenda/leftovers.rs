//! All tasks, taken off the agenda in one step, so that sorting them holds no lock.

use shiftwork_delay_heap::DelayHeap;
use shiftwork_sync::{Reading, Slab, Tick};

use super::entry::{Entry, Handover};
use super::offers::{Carrier, Offer};
use crate::agenda::action::Action;

#[must_use]
pub(crate) struct Leftovers {
    pub(super) heap: DelayHeap<Entry>,
    pub(super) offers: Slab<Offer>,
    pub(super) now: Reading,
}

impl Leftovers {
    /// Frees their places in the executor, and gives the tasks in the order in which they would
    /// have run. No lock may be held.
    pub(crate) fn into_actions(self) -> impl Iterator<Item = Action> {
        let Self { mut heap, offers, now } = self;
        for key in Vec::from_iter(heap.keys()) {
            let due = heap.get(key).and_then(|entry| match (entry.handover, entry.record()) {
                (Handover::Offered(slot), _) => Some(offers[slot].due),
                (_, Some(record)) if record.wall_key.is_some() => {
                    Some(record.timing.next_run(now).map_or(Tick::NEVER, |time| now.tick_at(time)))
                }
                _ => None,
            });
            if let Some(due) = due {
                heap.reschedule(key, due.0);
            }
        }
        offers.into_values().filter_map(|offer| offer.carrier).for_each(Carrier::withdraw);
        heap.into_sorted_iter().filter_map(Entry::into_action)
    }
}
