//! The lanes that have an entry, and whose turn it is for a worker and for room.
//!
//! The entries in no lane have a state here too, for their queues and their line. They take
//! part in no ranking of lanes, and cost no bookkeeping of time while there is no lane.

mod fairness;
mod state;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::ops::{Bound, Index, IndexMut};

use shiftwork_sync::tally::{AtomicU32, Relaxed};
use shiftwork_sync::{Slab, Tick, prefetch_to_write};

use self::fairness::{Fairness, Side};
pub(crate) use self::state::{LaneState, Listing};
use self::state::{LineRank, Rank};
use crate::list::List;

pub(crate) type LaneId = u32;

pub(crate) const NO_LANE: LaneId = 0;

/// A lane as its entries carry it, with whatever its maker wants to last as long.
pub struct Lane<K: ?Sized = dyn Send + Sync> {
    /// They never change.
    pub limits: LaneLimits,
    share: AtomicU32,
    /// Where the backlog kept its state last.
    slot: AtomicU32,
    /// It means nothing to the backlog.
    pub key: K,
}

/// How many entries of a lane may be in each stage.
#[derive(Clone, Copy, Debug)]
pub struct LaneLimits {
    /// With 1, entries start in the order of their acceptance, whatever their priority.
    pub max_running: usize,
    /// With [`Self::NONE`], the lane may queue while it holds fewer places than are free.
    pub max_queued: usize,
}

impl LaneLimits {
    /// No limit.
    pub const NONE: usize = usize::MAX;

    /// Whether one entry runs at a time.
    #[inline]
    pub fn is_serial(self) -> bool {
        self.max_running == 1
    }
}

impl Default for LaneLimits {
    fn default() -> Self {
        Self { max_running: Self::NONE, max_queued: Self::NONE }
    }
}

impl<K> Lane<K> {
    /// A lane with a share of 1.
    pub fn new(limits: LaneLimits, key: K) -> Self {
        Self { limits, share: 1.into(), slot: NO_LANE.into(), key }
    }
}

impl<K: ?Sized> Lane<K> {
    /// What tells it from every other lane that is alive. It is never zero.
    #[inline]
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch_to_write(&raw const self.slot, size_of::<u32>());
    }

    /// Sets its share, which is not zero. If it may have entries,
    /// [`Backlog::renew_share`](crate::Backlog::renew_share) must follow.
    pub fn set_share(&self, share: u32) {
        self.share.store(share, Relaxed);
    }
}

/// The place of one running entry, in its lane's cap and in the books of worker time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub(crate) lane: LaneId,
    era: u32,
}

pub(crate) struct Lanes {
    states: Slab<LaneState>,
    /// Whether time is shared out. It is set with the first lane, and cleared once there is
    /// none and the inbox can be told.
    pub(crate) are_in_use: bool,
    /// The sums of the lanes' listings.
    pub(crate) held: usize,
    pub(crate) waiters_that_could_start: usize,
    fairness: Fairness,
    turns: u64,
    /// The lanes that have an entry that may start. Those of one rank take turns.
    ready: BTreeMap<Rank, List>,
    /// The lanes that have a waiter, and are not at their `max_queued`.
    line: BTreeSet<LineRank>,
    /// Kept only from the first time that the longest lane is asked for.
    by_length: Option<BTreeSet<(usize, LaneId)>>,
}

impl Index<LaneId> for Lanes {
    type Output = LaneState;

    #[inline]
    fn index(&self, id: LaneId) -> &LaneState {
        &self.states[id]
    }
}

/// A change through this must be followed by [`Lanes::relist`].
impl IndexMut<LaneId> for Lanes {
    #[inline]
    fn index_mut(&mut self, id: LaneId) -> &mut LaneState {
        &mut self.states[id]
    }
}

fn side(id: LaneId) -> Side {
    if id == NO_LANE { Side::Plain } else { Side::Lanes }
}

impl Lanes {
    pub(crate) fn new() -> Self {
        let (mut states, fairness, ready, line): (Slab<_>, _, _, _) = Default::default();
        states.insert(LaneState::new(0, LaneLimits::default(), 1));
        Self {
            states,
            are_in_use: false,
            held: 0,
            waiters_that_could_start: 0,
            fairness,
            turns: 0,
            ready,
            line,
            by_length: None,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.states.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (LaneId, &LaneState)> {
        self.states.iter()
    }

    #[inline]
    pub(crate) fn find(&self, lane: Option<&Lane>) -> Option<LaneId> {
        let Some(lane) = lane else { return Some(NO_LANE) };
        let id = lane.slot.load(Relaxed);
        self.states.get(id).filter(|state| state.address == lane.address()).map(|_| id)
    }

    #[inline]
    pub(crate) fn prefetch(&self, lane: &Lane) {
        self.states.prefetch(lane.slot.load(Relaxed));
    }

    /// The state of `lane`, which must be given an entry next. Lanes must be in use for that.
    #[inline]
    pub(crate) fn open(&mut self, lane: Option<&Lane>) -> LaneId {
        let Some(lane) = lane else { return NO_LANE };
        self.find(Some(lane)).unwrap_or_else(|| {
            let state = LaneState::new(lane.address(), lane.limits, lane.share.load(Relaxed));
            let id = self.states.insert(state);
            lane.slot.store(id, Relaxed);
            id
        })
    }

    pub(crate) fn put_in_use(&mut self, now: Tick) {
        self.are_in_use = true;
        self.fairness.begin(now);
    }

    #[inline]
    pub(crate) fn end_use_if_none_is_left(&mut self) {
        if self.are_in_use && self.states.len() == 1 {
            (self.are_in_use, self.by_length) = (false, None);
        }
    }

    /// Charges the time since the last call. `plain_waits` says whether an entry in no lane has.
    #[inline]
    pub(crate) fn advance(&mut self, now: Tick, plain_waits: bool) {
        self.fairness.advance(now, plain_waits, !self.ready.is_empty());
        if self.fairness.is_time_to_forgive() {
            self.forgive_debts();
        }
    }

    #[cold]
    fn forgive_debts(&mut self) {
        let is_overdue = |lane: &LaneState| {
            lane.rank.is_some() && self.fairness.is_overdue(&lane.account, lane.running)
        };
        for id in Vec::from_iter(self.iter().filter(|it| is_overdue(it.1)).map(|(id, _)| id)) {
            let lane = &mut self.states[id];
            self.fairness.charge(&mut lane.account, lane.running);
            self.fairness.forgive(&mut lane.account, lane.running);
            self.rank_anew(id, false);
        }
    }

    /// Counts an entry of the lane as running. [`Self::relist`] must follow.
    #[inline]
    pub(crate) fn take_seat(&mut self, id: LaneId) -> Option<Seat> {
        if !self.are_in_use {
            return None;
        }
        if id != NO_LANE {
            self.states[id].running += 1;
        }
        Some(Seat { lane: id, era: self.fairness.take_seat(side(id)) })
    }

    /// [`Self::relist`] must follow.
    #[inline]
    pub(crate) fn free_seat(&mut self, seat: Seat) {
        if seat.lane != NO_LANE {
            self.states[seat.lane].running -= 1;
        }
        self.fairness.free_seat(side(seat.lane), seat.era);
    }

    /// Sends a lane to the end of the line, among its equals. [`Self::relist`] must follow.
    pub(crate) fn end_turn_in_line(&mut self, id: LaneId) {
        self.turns += 1;
        self.states[id].turn_in_line = self.turns;
    }

    /// Brings the sums and indexes up to date with a lane that was listed as `before`. A lane
    /// that has nothing left goes.
    #[inline]
    pub(crate) fn relist(&mut self, id: LaneId, before: &Listing) {
        let lane = &mut self.states[id];
        let after = lane.listing(id);
        self.held = self.held + after.held - before.held;
        self.waiters_that_could_start = self.waiters_that_could_start
            + after.waiters_that_could_start
            - before.waiters_that_could_start;
        move_in(&mut self.line, before.in_line, after.in_line);
        if id == NO_LANE {
            return;
        }
        if let Some(by_length) = &mut self.by_length {
            let length = |queued| (queued > 0).then_some((queued, id));
            move_in(by_length, length(before.queued), length(after.queued));
        }
        // A longer or a shorter queue changes no lane's turn.
        if (before.running, before.urgency) == (after.running, after.urgency) {
            return;
        }
        self.fairness.charge(&mut lane.account, before.running);
        if before.is_empty() {
            self.fairness.enter(&mut lane.account);
        }
        let has_started = after.running > before.running;
        if has_started {
            self.fairness.start(&mut lane.account);
        }
        if lane.rank.is_none() || after.running != before.running {
            self.fairness.begin_wait(&mut lane.account);
        }
        self.rank_anew(id, has_started);
        if after.is_empty()
            && let Some(lane) = self.states.remove(id)
        {
            self.fairness.leave(&lane.account);
        }
    }

    /// Moves a lane that has been charged to its rank. In the same one it keeps its place, unless
    /// it `has_had_its_turn`.
    #[inline]
    fn rank_anew(&mut self, id: LaneId, has_had_its_turn: bool) {
        let lane = &mut self.states[id];
        let urgency = lane.urgency().filter(|_| lane.is_below_cap());
        let rank = urgency.map(|urgency| (Reverse(urgency), lane.account.rank(lane.running)));
        let former = std::mem::replace(&mut lane.rank, rank);
        if rank == former && !has_had_its_turn {
            return;
        }
        if let Some(btree_map::Entry::Occupied(mut row)) = former.map(|it| self.ready.entry(it)) {
            row.get_mut().remove(&mut self.states, id);
            if row.get().first().is_none() {
                row.remove();
            }
        }
        if let Some(rank) = rank {
            self.ready.entry(rank).or_default().push_back(&mut self.states, id);
        }
    }

    pub(crate) fn renew_share(&mut self, lane: &Lane) {
        if let Some(id) = self.find(Some(lane)) {
            let state = &mut self.states[id];
            self.fairness.charge(&mut state.account, state.running);
            self.fairness.set_share(&mut state.account, lane.share.load(Relaxed));
            self.rank_anew(id, false);
        }
    }

    /// The lane whose entry starts next, and the priority of that. `plain` is the highest among
    /// the entries in no lane.
    #[inline]
    pub(crate) fn next_to_start(&mut self, plain: Option<i32>) -> Option<(LaneId, i32)> {
        let (id, urgency) = loop {
            let Some((&(Reverse(urgency), _), row)) = self.ready.first_key_value() else {
                return plain.map(|urgency| (NO_LANE, urgency));
            };
            let id = row.first()?;
            let lane = &mut self.states[id];
            // A lane whose tasks are long has not been charged for a while.
            if lane.running == 0 || !self.fairness.charge(&mut lane.account, lane.running) {
                break (id, urgency);
            }
            self.rank_anew(id, false);
        };
        let Some(plain) = plain else { return Some((id, urgency)) };
        let plain_goes_first = plain > urgency
            || plain == urgency && self.fairness.next_side(self.states[id].running) == Side::Plain;
        Some(if plain_goes_first { (NO_LANE, plain) } else { (id, urgency) })
    }

    /// The lane that will probably start next. The one after it is fetched from memory meanwhile.
    #[inline]
    pub(crate) fn look_ahead(&self) -> Option<&LaneState> {
        let lane = &self.states[self.ready.first_key_value()?.1.first()?];
        self.states.prefetch(lane.links.next()?);
        Some(lane)
    }

    /// The lane whose waiter gets one of the `free_places`.
    pub(crate) fn next_in_line(&self, free_places: usize) -> Option<LaneId> {
        let mut first = self.line.first().filter(|_| free_places > 0)?;
        // If the shortest lane of a priority holds too much, so do the others of that priority.
        while first.places >= free_places {
            let last_of_priority = LineRank {
                urgency: first.urgency,
                places: usize::MAX,
                turn: u64::MAX,
                lane: LaneId::MAX,
            };
            first =
                self.line.range((Bound::Excluded(last_of_priority), Bound::Unbounded)).next()?;
        }
        Some(first.lane)
    }

    /// The lane that has queued the most, and how many.
    pub(crate) fn longest(&mut self) -> Option<(usize, LaneId)> {
        if !self.are_in_use {
            return None;
        }
        let lengths = self.states.iter().map(|(id, lane)| (lane.queue.len, id));
        let lengths = lengths.filter(|&(queued, id)| queued > 0 && id != NO_LANE);
        self.by_length.get_or_insert_with(|| lengths.collect()).last().copied()
    }

    /// Recomputes the sums and indexes from the lanes' states.
    pub(crate) fn check(&self) {
        let listings = || self.iter().map(|(id, lane)| lane.listing(id));
        let sum = |part: fn(Listing) -> usize| listings().map(part).sum::<usize>();
        assert_eq!(self.held, sum(|it| it.held));
        assert_eq!(self.waiters_that_could_start, sum(|it| it.waiters_that_could_start));
        assert_eq!(self.line.len(), sum(|it| it.in_line.is_some().into()));
        assert!(listings().filter_map(|it| it.in_line).all(|rank| self.line.contains(&rank)));

        let lanes = || self.iter().filter(|&(id, _)| id != NO_LANE);
        for (id, lane) in lanes() {
            assert!(self.are_in_use && !lane.listing(id).is_empty());
            assert!(lane.running <= lane.limits.max_running);
            let urgency = lane.urgency().filter(|_| lane.is_below_cap());
            assert_eq!(lane.rank.map(|(Reverse(urgency), _)| urgency), urgency);
        }
        let mut ranked = 0;
        for (&rank, row) in &self.ready {
            for id in std::iter::successors(row.first(), |&id| self.states[id].links.next()) {
                assert_eq!(self.states[id].rank, Some(rank));
                ranked += 1;
            }
        }
        assert_eq!(ranked, lanes().filter(|(_, lane)| lane.rank.is_some()).count());
        if let Some(by_length) = &self.by_length {
            assert_eq!(by_length.len(), lanes().filter(|(_, lane)| lane.queue.len > 0).count());
            assert!(by_length.iter().all(|&(queued, id)| self.states[id].queue.len == queued));
        }
        self.fairness.check(lanes().map(|(_, lane)| &lane.account));
    }
}

#[inline]
fn move_in<K: Ord>(index: &mut BTreeSet<K>, from: Option<K>, to: Option<K>) {
    if from != to {
        if let Some(key) = from {
            index.remove(&key);
        }
        index.extend(to);
    }
}
