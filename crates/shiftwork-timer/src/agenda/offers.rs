//! The runs that an executor has been offered, and when it may be offered the next.
//!
//! An executor with a line is offered every run as it comes due, so that each waits as long as any
//! other task. One without a line gets one try for each back-off, and later runs wait on the agenda.

use std::sync::Arc;
use std::time::Duration;

use shiftwork_delay_heap::Key;
use shiftwork_sync::{Slab, Tick};
use shiftwork_task::internal::Task;

const SHORTEST_BACK_OFF: Duration = Duration::from_millis(1);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(64);

/// Names one offer of a run. It is void once that has started or is taken back.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) key: Key,
    slot: u32,
    number: u64,
    /// Whether the run had counted as deferred before this offer.
    pub(super) was_deferred: bool,
}

/// The task that takes a ticket to the executor.
#[derive(Clone)]
pub(crate) struct Carrier(pub(super) Arc<Task>);

impl Carrier {
    /// Frees its place, if it waits in a pool. Elsewhere it stays, and finds its ticket void.
    /// No lock may be held.
    pub(crate) fn withdraw(self) {
        if let Some(pool) = self.0.owner() {
            pool.withdraw(&self.0);
        }
    }
}

pub(super) struct Offer {
    number: u64,
    pub(super) due: Tick,
    pub(super) carrier: Option<Carrier>,
    /// Whether the run has counted as deferred.
    pub(super) was_deferred: bool,
    line: Line,
}

/// A run's place in the executor's line for room. `run/offering.rs` has the protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    NotJoined,
    Standing,
    Left,
}

#[derive(Default)]
pub(crate) struct Offers {
    open: Slab<Offer>,
    last_number: u64,
    /// Later offers may not have reached the executor yet.
    last_delivered: u64,
    /// Carriers that may have been withdrawn too early to free their place.
    taken_back_on_the_way: Vec<Carrier>,
    /// How many of `open` stand in the line. Only on a manual clock is a run seen to leave that.
    in_line: usize,
    back_off_until: Tick,
    last_back_off: Duration,
    /// Until then, due runs are left to a streak. `run/streak.rs` has the protocol.
    held_until: Option<Tick>,
    /// Whether the last streak was long, so that the next is worth waiting for.
    expects_flood: bool,
}

impl Offers {
    pub(super) fn open(&mut self, key: Key, due: Tick, was_deferred: bool) -> (u32, Ticket) {
        self.last_number += 1;
        let number = self.last_number;
        let offer = Offer { number, due, carrier: None, was_deferred, line: Line::NotJoined };
        let slot = self.open.insert(offer);
        (slot, Ticket { key, slot, number, was_deferred })
    }

    pub(super) fn close(&mut self, slot: u32) -> Offer {
        let offer = self.open.remove(slot).expect("an offered task has an offer");
        self.in_line -= usize::from(offer.line == Line::Standing);
        offer
    }

    /// Closes an offer whose run does not start.
    pub(super) fn close_unstarted(&mut self, slot: u32) -> Offer {
        let offer = self.close(slot);
        self.remember_if_on_the_way(&offer);
        offer
    }

    fn remember_if_on_the_way(&mut self, offer: &Offer) {
        if offer.number > self.last_delivered {
            self.taken_back_on_the_way.extend(offer.carrier.clone());
        }
    }

    /// Notes that no offer is on its way any more, and returns the carriers to withdraw again.
    pub(crate) fn all_delivered(&mut self) -> Vec<Carrier> {
        self.last_delivered = self.last_number;
        std::mem::take(&mut self.taken_back_on_the_way)
    }

    pub(super) fn is_delivered(&self, slot: u32) -> bool {
        self.open[slot].number <= self.last_delivered
    }

    pub(super) fn take_open(&mut self) -> Slab<Offer> {
        let open = std::mem::take(&mut self.open);
        open.iter().for_each(|(_, offer)| self.remember_if_on_the_way(offer));
        self.in_line = 0;
        open
    }

    pub(super) fn due(&self, slot: u32) -> Tick {
        self.open[slot].due
    }

    pub(super) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut Offer> {
        self.open.get_mut(ticket.slot).filter(|offer| offer.number == ticket.number)
    }

    pub(crate) fn honours(&self, ticket: Ticket) -> bool {
        self.open.get(ticket.slot).is_some_and(|offer| offer.number == ticket.number)
    }

    /// Notes who carries the run, and says whether the ticket is still good.
    pub(crate) fn set_carrier(&mut self, ticket: Ticket, carrier: Option<&Arc<Task>>) -> bool {
        self.get_mut(ticket).map(|offer| offer.carrier = carrier.cloned().map(Carrier)).is_some()
    }

    pub(crate) fn len(&self) -> usize {
        self.open.len()
    }

    /// Whether the executor has a run that does not merely stand in its line.
    pub(crate) fn any_accepted(&self) -> bool {
        self.open.len() > self.in_line
    }

    /// Nothing is offered before this.
    #[inline]
    pub(super) fn next_try(&self) -> Tick {
        self.held_until.map_or(self.back_off_until, |until| until.max(self.back_off_until))
    }

    pub(crate) fn hold_until(&mut self, tick: Tick) {
        self.held_until = Some(tick);
    }

    /// Does nothing if the hold has been ended.
    pub(crate) fn renew_hold(&mut self, tick: Tick, expects_flood: bool) {
        if self.held_until.is_some() {
            (self.held_until, self.expects_flood) = (Some(tick), expects_flood);
        }
    }

    /// Says whether a flood was expected.
    pub(crate) fn end_hold(&mut self) -> bool {
        self.held_until = None;
        std::mem::take(&mut self.expects_flood)
    }

    #[inline]
    pub(crate) fn leaves_runs_to_a_streak(&self) -> bool {
        self.held_until.is_some() && self.open.is_empty()
    }

    /// Notes that the run stands in the line, unless it has left that already.
    pub(super) fn stand_in_line(&mut self, ticket: Ticket) {
        let Some(offer) = self.get_mut(ticket) else { return };
        offer.was_deferred = true;
        if offer.line == Line::NotJoined {
            offer.line = Line::Standing;
            self.in_line += 1;
        }
    }

    pub(crate) fn leave_line(&mut self, ticket: Ticket) {
        let Some(offer) = self.get_mut(ticket) else { return };
        let was_standing = std::mem::replace(&mut offer.line, Line::Left) == Line::Standing;
        self.in_line -= usize::from(was_standing);
    }

    /// For an executor that has no line. Returns how long nothing is offered.
    pub(crate) fn back_off(&mut self, now: Tick) -> Duration {
        if self.back_off_until <= now {
            self.last_back_off =
                (self.last_back_off * 2).clamp(SHORTEST_BACK_OFF, LONGEST_BACK_OFF);
            self.back_off_until = now.after(self.last_back_off);
        }
        self.back_off_until.since(now)
    }

    pub(super) fn shorten_next_back_off(&mut self) {
        self.last_back_off = Duration::ZERO;
    }

    pub(crate) fn end_back_off(&mut self) {
        (self.back_off_until, self.last_back_off) = (Tick::ZERO, Duration::ZERO);
    }
}
