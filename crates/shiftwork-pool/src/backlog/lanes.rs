//! The lanes that have a task or a waiter, and whose turn it is.
//!
//! Tasks outside all lanes form lane zero. Until the pool has other lanes, that one's
//! running tasks are not counted and no order of lanes is kept, so it costs nothing.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::{Slab, Tick};
use shiftwork_task::internal::Need;

use super::fairness::{Account, Fairness};
use super::nodes::{LaneId, Links, List, NodeId, Row};
use super::queues::ByPriority;
use crate::answer::Answer;
use crate::lane::{Lane, LaneLimits};

pub(super) const NO_LANE: LaneId = 0;

/// Priority, then worker time used.
type Rank = (Reverse<i32>, u64);

const IN_RANK: Row<LaneState> = |lane| &mut lane.in_rank;

/// Priority, then whose turn it is.
type LineRank = (Reverse<i32>, u64, LaneId);

/// By priority, then by arrival.
type Waiters = BTreeMap<(Reverse<i32>, u64), Waiter>;

pub(super) struct Waiter {
    pub(super) node: NodeId,
    pub(super) answer: Option<Arc<Answer>>,
}

pub(crate) struct LaneState {
    /// That of its [`Lane`], which its tasks keep alive.
    address: usize,
    pub(crate) limits: LaneLimits,
    pub(super) levels: ByPriority,
    /// The priority of the task that would start next.
    pub(super) urgency: i32,
    pub(crate) queued: usize,
    /// How many of those are above capacity.
    pub(super) surplus: u32,
    /// It includes tasks that are promised to a worker.
    pub(crate) running: usize,
    /// Whether any of its tasks has had a priority.
    pub(super) has_priorities: bool,
    /// Most lanes never have any, and are quicker for being small.
    onlookers: Option<Box<Onlookers>>,
    account: Account,
    turn: u64,
    in_rank: Links,
    listing: Listing,
}

/// Those who wait for something of one lane.
#[derive(Default)]
pub(super) struct Onlookers {
    pub(super) waiters: Waiters,
    /// Workers that wait for one of its queued tasks, and would run it if it could start.
    pub(super) helpers: BTreeMap<NodeId, (Need, Waker)>,
    turn_in_line: u64,
    /// What the table's indexes of waiting lanes hold.
    waits_to_queue: Option<LineRank>,
    waits_to_start: Option<LineRank>,
}

/// What the table's other indexes and its sums hold for one lane.
#[derive(Clone, Copy, Default)]
struct Listing {
    /// The worker time in its [`Rank`], while it is ready.
    used: Option<u64>,
    urgency: i32,
    queued: usize,
    running: usize,
}

impl LaneState {
    fn new(address: usize, limits: LaneLimits, share: u32) -> Self {
        Self {
            address,
            limits,
            levels: ByPriority::default(),
            urgency: 0,
            queued: 0,
            surplus: 0,
            running: 0,
            has_priorities: false,
            onlookers: None,
            account: Account::new(share),
            turn: 0,
            in_rank: Links::default(),
            listing: Listing::default(),
        }
    }

    pub(crate) fn is_below_cap(&self) -> bool {
        self.running < self.limits.max_running
    }

    /// Whether a new task could start at once, ahead of those queued.
    pub(crate) fn may_start(&self) -> bool {
        self.is_below_cap() && (self.queued == 0 || !self.limits.is_serial())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.queued >= self.limits.max_queued
    }

    /// Whether a waiter gets in only when a worker comes free for this lane: it has no queue,
    /// or its own tasks keep that full from above capacity.
    fn admits_by_worker(&self) -> bool {
        let is_clogged = self.surplus > 0 && (self.is_full() || self.limits.is_serial());
        self.is_below_cap()
            && self.queued == self.surplus as usize
            && (self.limits.max_queued == 0 || is_clogged)
    }

    fn has_tasks(&self) -> bool {
        self.queued + self.running > 0
    }

    pub(super) fn waiters(&self) -> &Waiters {
        static NONE: Waiters = BTreeMap::new();
        self.onlookers.as_ref().map_or(&NONE, |it| &it.waiters)
    }

    pub(super) fn first_waiter(&self) -> Option<NodeId> {
        self.waiters().values().next().map(|waiter| waiter.node)
    }

    pub(super) fn onlookers(&mut self) -> &mut Onlookers {
        self.onlookers.get_or_insert_default()
    }

    pub(super) fn take_helper(&mut self, node: NodeId) -> Option<Waker> {
        self.onlookers.as_mut()?.helpers.remove(&node).map(|(_, waker)| waker)
    }

    #[inline]
    fn listed_rank(&self) -> Option<Rank> {
        self.listing.used.map(|used| (Reverse(self.listing.urgency), used))
    }

    #[inline]
    fn listed_as_held(&self) -> usize {
        self.listing.queued.saturating_sub(self.limits.max_running - self.listing.running)
    }
}

pub(crate) struct LaneTable {
    lanes: Slab<LaneState>,
    pub(crate) is_in_use: bool,
    /// Queued tasks that their lane's cap keeps from starting.
    pub(super) held: usize,
    fairness: Fairness,
    turns: u64,
    /// The lanes that have a task that may start. Those of one rank take turns.
    ready: BTreeMap<Rank, List>,
    waiting_to_queue: BTreeSet<LineRank>,
    waiting_to_start: BTreeSet<LineRank>,
    /// Kept only from the first eviction on.
    by_length: Option<BTreeSet<(usize, LaneId)>>,
}

impl std::ops::Index<LaneId> for LaneTable {
    type Output = LaneState;

    #[inline]
    fn index(&self, id: LaneId) -> &LaneState {
        &self.lanes[id]
    }
}

impl LaneTable {
    pub(super) fn new() -> Self {
        let mut lanes = Slab::default();
        lanes.insert(LaneState::new(0, LaneLimits::NONE, 1));
        let (fairness, ready, waiting_to_queue, waiting_to_start) = Default::default();
        Self {
            lanes,
            is_in_use: false,
            held: 0,
            fairness,
            turns: 0,
            ready,
            waiting_to_queue,
            waiting_to_start,
            by_length: None,
        }
    }

    pub(super) fn put_in_use(&mut self) {
        self.is_in_use = true;
        self.update(NO_LANE, |_| ());
    }

    #[inline]
    pub(super) fn advance(&mut self, now: Tick) {
        self.fairness.advance(now, !self.ready.is_empty());
    }

    pub(crate) fn find(&self, lane: &Lane) -> Option<LaneId> {
        let id = lane.slot.load(Relaxed);
        self.lanes.get(id).filter(|state| state.address == lane.address()).map(|_| id)
    }

    /// The state of `lane`, for which [`Self::close_if_unused`] must follow some day.
    #[inline]
    pub(super) fn open(&mut self, lane: Option<&Lane>) -> LaneId {
        let Some(lane) = lane else { return NO_LANE };
        self.find(lane).unwrap_or_else(|| {
            let id = self.lanes.insert(LaneState::new(lane.address(), lane.limits, lane.share()));
            lane.slot.store(id, Relaxed);
            id
        })
    }

    #[inline]
    pub(super) fn close_if_unused(&mut self, id: LaneId) {
        let lane = &self.lanes[id];
        if id != NO_LANE && lane.queued + lane.running + lane.waiters().len() == 0 {
            self.lanes.remove_keeping_first(id);
        }
    }

    /// Every change to a lane goes through here.
    #[inline]
    pub(super) fn update<R>(&mut self, id: LaneId, change: impl FnOnce(&mut LaneState) -> R) -> R {
        let result = change(&mut self.lanes[id]);
        if self.is_in_use {
            self.relist(id);
        }
        result
    }

    #[inline]
    fn relist(&mut self, id: LaneId) {
        let lane = &mut self.lanes[id];
        let (old, was_held) = (lane.listing, lane.listed_as_held());
        // A longer or a shorter queue changes no lane's turn.
        if (old.running, old.urgency, old.queued > 0)
            != (lane.running, lane.urgency, lane.queued > 0)
        {
            self.rank_anew(id);
        }
        let lane = &mut self.lanes[id];
        lane.listing.queued = lane.queued;
        self.held = self.held + lane.listed_as_held() - was_held;
        if lane.onlookers.is_some() || self.by_length.is_some() {
            self.relist_for_full_pool(id, old.queued);
        }
    }

    fn rank_anew(&mut self, id: LaneId) {
        let lane = &mut self.lanes[id];
        let (old, old_rank) = (lane.listing, lane.listed_rank());
        self.fairness.charge(&mut lane.account, old.running);
        match (old.queued + old.running > 0, lane.has_tasks()) {
            (false, true) => self.fairness.enter(&mut lane.account),
            (true, false) => self.fairness.leave(&lane.account),
            _ => {}
        }
        if lane.running > old.running {
            self.fairness.start(&mut lane.account);
        }
        let has_new_turn = old_rank.is_none() || lane.running > old.running;
        if has_new_turn {
            self.turns += 1;
            lane.turn = self.turns;
        }
        let is_ready = lane.queued > 0 && lane.is_below_cap();
        let used = is_ready.then(|| lane.account.rank(lane.running));
        lane.listing = Listing { used, urgency: lane.urgency, running: lane.running, ..old };
        let rank = lane.listed_rank();
        if rank == old_rank && !has_new_turn {
            return;
        }
        if let Some(Entry::Occupied(mut row)) = old_rank.map(|it| self.ready.entry(it)) {
            row.get_mut().remove(&mut self.lanes, IN_RANK, id);
            if row.get().first().is_none() {
                row.remove();
            }
        }
        if let Some(rank) = rank {
            self.ready.entry(rank).or_default().push(&mut self.lanes, IN_RANK, id);
        }
    }

    #[inline(never)]
    fn relist_for_full_pool(&mut self, id: LaneId, queued_before: usize) {
        let lane = &mut self.lanes[id];
        if let Some(by_length) = &mut self.by_length {
            let length = |queued| (queued > 0).then_some((queued, id));
            move_in(by_length, length(queued_before), length(lane.queued));
        }
        let (may_queue, may_start) = (!lane.is_full(), lane.may_start() || lane.admits_by_worker());
        let Some(line) = &mut lane.onlookers else { return };
        let rank = line.waiters.keys().next().map(|&(urgency, _)| (urgency, line.turn_in_line, id));
        let (to_queue, to_start) = (rank.filter(|_| may_queue), rank.filter(|_| may_start));
        move_in(
            &mut self.waiting_to_queue,
            mem::replace(&mut line.waits_to_queue, to_queue),
            to_queue,
        );
        move_in(
            &mut self.waiting_to_start,
            mem::replace(&mut line.waits_to_start, to_start),
            to_start,
        );
    }

    pub(crate) fn set_share(&mut self, lane: &Lane) {
        if let Some(id) = self.find(lane) {
            self.rank_anew(id);
            let state = &mut self.lanes[id];
            let has_tasks = state.has_tasks();
            self.fairness.set_share(&mut state.account, lane.share(), has_tasks);
            self.rank_anew(id);
        }
    }

    /// Sends a lane to the end of the line, among those of its priority.
    pub(super) fn end_turn_in_line(&mut self, id: LaneId) {
        self.turns += 1;
        let turn = self.turns;
        self.update(id, |lane| lane.onlookers().turn_in_line = turn);
    }

    /// The lane whose task should start next.
    #[inline]
    pub(super) fn next_to_start(&mut self) -> Option<LaneId> {
        if !self.is_in_use {
            return (self.lanes[NO_LANE].queued > 0).then_some(NO_LANE);
        }
        loop {
            let id = self.ready.first_key_value()?.1.first()?;
            // A lane whose tasks are long has not been charged for a while.
            if self.lanes[id].running == 0 || self.fairness.is_charged(&self.lanes[id].account) {
                return Some(id);
            }
            self.rank_anew(id);
        }
    }

    /// The lane that will probably start next. The one after it is fetched from memory meanwhile.
    #[inline]
    pub(super) fn look_ahead(&self) -> Option<&LaneState> {
        let lane = &self.lanes[self.ready.first_key_value()?.1.first()?];
        self.lanes.prefetch(lane.in_rank.next);
        Some(lane)
    }

    /// The first lane whose waiter could be queued, and the first whose waiter could
    /// start. The one whose turn it is comes first.
    pub(super) fn next_in_line(&self) -> [Option<LaneId>; 2] {
        if !self.is_in_use {
            return [Some(NO_LANE), None];
        }
        let mut ranks = [self.waiting_to_queue.first(), self.waiting_to_start.first()];
        ranks.sort_unstable();
        ranks.map(|rank| rank.map(|&(.., id)| id))
    }

    /// A lane that admits only by a free worker, if its waiter goes before the next queued task.
    /// A waiter has no account, so the one goes first that has waited longer for a turn.
    pub(super) fn next_without_queue(&mut self) -> Option<LaneId> {
        let &(urgency, turn, id) = self.waiting_to_start.first()?;
        let rival = self.lanes[id].admits_by_worker().then(|| self.next_to_start())??;
        let rival = &self.lanes[rival];
        ((urgency, turn) < (Reverse(rival.urgency), rival.turn)).then_some(id)
    }

    /// The state of `lane`, or of the tasks in no lane.
    pub(super) fn find_any(&self, lane: Option<&Lane>) -> Option<LaneId> {
        lane.map_or(Some(NO_LANE), |lane| self.find(lane))
    }

    /// The lane that gives up a task for one of `newcomer`: its own if that is full, and else
    /// the longest, which in a tie is its own.
    pub(super) fn culprit(&mut self, newcomer: Option<&Lane>) -> Option<LaneId> {
        let own = self.find_any(newcomer);
        let queued = own.map_or(0, |id| self.lanes[id].queued);
        if newcomer.is_some_and(|lane| queued >= lane.limits.max_queued) {
            return own;
        }
        let longest = self.longest();
        if queued >= self.lanes[longest].queued { own } else { Some(longest) }
    }

    fn longest(&mut self) -> LaneId {
        if !self.is_in_use {
            return NO_LANE;
        }
        let lengths = self.lanes.iter().map(|(id, lane)| (lane.queued, id));
        let by_length =
            self.by_length.get_or_insert_with(|| lengths.filter(|it| it.0 > 0).collect());
        by_length.last().map_or(NO_LANE, |&(_, id)| id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (LaneId, &LaneState)> {
        self.lanes.iter()
    }
}

#[inline]
fn move_in<K: Ord>(index: &mut BTreeSet<K>, from: Option<K>, to: Option<K>) {
    if from != to {
        from.map(|key| index.remove(&key));
        to.map(|key| index.insert(key));
    }
}

#[cfg(test)]
mod tests;
