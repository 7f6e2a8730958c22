//! One lane's counts, and what follows from them.

use std::cmp::Reverse;

use shiftwork_sync::Tick;

use super::fairness::Account;
use super::{LaneId, LaneLimits, NO_LANE};
use crate::list::{Linked, Links};
use crate::sorted::Row;

/// The order for a worker: priority, then worker time used.
pub(super) type Rank = (Reverse<i32>, u64);

/// The order for room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LineRank {
    pub(super) urgency: Reverse<i32>,
    /// See [`LaneState::places_against_it`].
    pub(super) places: usize,
    pub(super) turn: u64,
    pub(super) lane: LaneId,
}

pub(crate) struct LaneState {
    /// That of its [`Lane`](super::Lane), which its entries keep alive.
    pub(super) address: usize,
    pub(crate) limits: LaneLimits,
    /// Its queued nodes. A serial lane has them all at priority zero.
    pub(crate) queue: Row,
    /// The true priority of a serial lane's first queued node.
    pub(crate) first_priority: i32,
    pub(crate) line: Row,
    /// How many of its queued entries are above capacity.
    pub(crate) surplus: usize,
    /// Its seats, those of promised entries too.
    pub(crate) running: usize,
    pub(super) account: Account,
    pub(super) turn_in_line: u64,
    /// Where it is among the lanes that are ready.
    pub(super) rank: Option<Rank>,
    pub(super) links: Links,
}

/// What the sums and indexes of all lanes hold for one.
pub(crate) struct Listing {
    pub(super) queued: usize,
    pub(super) running: usize,
    pub(super) urgency: Option<i32>,
    /// Its queued entries that its cap keeps from starting.
    pub(super) held: usize,
    pub(super) waiters_that_could_start: usize,
    pub(super) in_line: Option<LineRank>,
}

impl Listing {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.running == 0 && self.urgency.is_none()
    }
}

impl Linked for LaneState {
    #[inline]
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

impl LaneState {
    #[inline]
    pub(super) fn new(address: usize, limits: LaneLimits, share: u32) -> Self {
        Self {
            address,
            limits,
            queue: Row::default(),
            first_priority: 0,
            line: Row::default(),
            surplus: 0,
            running: 0,
            account: Account::new(share),
            turn_in_line: 0,
            rank: None,
            links: Links::default(),
        }
    }

    #[inline]
    pub(crate) fn is_below_cap(&self) -> bool {
        self.running < self.limits.max_running
    }

    /// Whether a new entry could start at once, ahead of those that are queued.
    pub(crate) fn may_start(&self) -> bool {
        self.is_below_cap() && (self.queue.len == 0 || !self.limits.is_serial())
    }

    /// Until when a worker that is in the lane may stay there.
    #[inline]
    pub(crate) fn turn_ends_at(&self) -> Tick {
        self.account.turn_ends_at
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.queue.len >= self.limits.max_queued
    }

    /// It may queue only while more places than this are free. So a lane without a bound of its
    /// own leaves room for the others.
    #[inline]
    pub(crate) fn places_against_it(&self, id: LaneId) -> usize {
        let is_exempt = id == NO_LANE || self.limits.max_queued != LaneLimits::NONE;
        if is_exempt { 0 } else { self.queue.len }
    }

    /// The priority of the node that would start next.
    #[inline]
    pub(crate) fn urgency(&self) -> Option<i32> {
        if self.limits.is_serial() && self.queue.len > 0 {
            Some(self.first_priority)
        } else {
            self.queue.urgency().max(self.line.urgency())
        }
    }

    #[inline]
    pub(crate) fn listing(&self, id: LaneId) -> Listing {
        let (queued, seats) = (self.queue.len, self.limits.max_running - self.running);
        let in_line = self.line.urgency().filter(|_| !self.is_full()).map(|urgency| LineRank {
            urgency: Reverse(urgency),
            places: self.places_against_it(id),
            turn: self.turn_in_line,
            lane: id,
        });
        Listing {
            queued,
            running: self.running,
            urgency: self.urgency(),
            held: queued.saturating_sub(seats),
            waiters_that_could_start: self.line.len.min(seats.saturating_sub(queued)),
            in_line,
        }
    }
}
