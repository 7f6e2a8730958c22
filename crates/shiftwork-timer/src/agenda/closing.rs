//! What a timer that is shut down still owes.

use std::mem;

use shiftwork_delay_heap::Key;
use shiftwork_sync::{Reading, Tick};

use super::entry::Handover;
use super::wall::WallOrder;
use super::{Agenda, Leftovers, Removed};

/// The tasks that stay on a closed agenda, each for one more run. Every variant includes those
/// before it, and a later shutdown can only keep fewer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Keep {
    /// Those that the executor holds. It hands them back or drops them.
    Offered,
    /// Those that are due, or were granted an extra run.
    Due,
    /// The one-shots that will come due.
    ComingOneShots,
    /// The one-shots that are paused or never due, to be handed back.
    AllOneShots,
}

impl Agenda {
    /// `None` until it is closed.
    #[inline]
    pub(crate) fn keeps(&self) -> Option<Keep> {
        self.keeps
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.keeps.is_some()
    }

    /// Abandons every task that `keep` does not name.
    pub(crate) fn close(&mut self, keep: Keep, now: Reading) -> Vec<Removed> {
        self.observe(now);
        self.keeps = Some(self.keeps.map_or(keep, |before| before.min(keep)));
        for key in self.wall.tasks() {
            self.adjust(key, |timing| timing.reach_for_the_last_time(now));
        }
        let keys = Vec::from_iter(self.heap.keys());
        keys.into_iter().filter_map(|key| self.abandon_unless_kept(key, now.tick)).collect()
    }

    /// Closes the agenda, and keeps nothing.
    pub(crate) fn close_empty(&mut self, now: Reading) -> Leftovers {
        self.keeps = Some(Keep::Offered);
        self.abandon_all(now)
    }

    pub(crate) fn abandon_all(&mut self, now: Reading) -> Leftovers {
        self.totals.abandoned += self.pending() as u64;
        self.rows.retain(|_, (key, _)| self.runs.get(*key).is_some());
        self.wall = WallOrder::default();
        let (heap, offers) = (mem::take(&mut self.heap), self.offers.take_open());
        Leftovers { heap, offers, now }
    }

    pub(crate) fn abandon_unless_kept(&mut self, key: Key, now: Tick) -> Option<Removed> {
        let (keep, entry) = self.keeps.zip(self.heap.get(key))?;
        // A running task is due never in the heap, and only its timing knows of a further run.
        let due = self.timing(key).map_or_else(|| self.deadline(key), |it| Some(it.due()))?;
        let needs = match entry.handover {
            Handover::Offered(_) => Keep::Offered,
            _ if due <= now => Keep::Due,
            _ if entry.repeats() => return self.abandon(key),
            _ if self.is_never_due(key) => Keep::AllOneShots,
            _ => Keep::ComingOneShots,
        };
        if needs <= keep { None } else { self.abandon(key) }
    }
}
