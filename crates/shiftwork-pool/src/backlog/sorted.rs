//! The entries that have been put in order, and their way from stage to stage.
//!
//! ```text
//! waiting ──room──▶ queued ──a worker is free──▶ promised ──▶ claimed
//! ```
//!
//! A node can be taken out of any of these places in logarithmic time.

mod line;
mod victims;

use std::cmp::Reverse;
use std::sync::Arc;
use std::task::Waker;

use shiftwork_task::internal::Need;

use super::custom::CustomQueue;
use super::lanes::{LaneTable, NO_LANE};
use super::nodes::{LaneId, List, NodeId, Nodes, Stage, Stored};
use super::queues::Queues;
use crate::answer::Answer;
use crate::entry::{Entry, Work};
use crate::hand::Hand;
use crate::lane::Lane;
use crate::now::Now;
use crate::shedding::Shedder;

/// After this many sheds in a row the next task has its turn, even if only to be shed. So a
/// flood of doomed tasks cannot keep the workers from another priority, lane, map or timer.
const SHEDS_PER_TURN: u32 = 64;

/// An entry that was taken out of its turn.
pub(crate) struct Removed<W = Work> {
    pub(crate) entry: Entry<W>,
    /// If it stood in the line: whom to tell.
    pub(crate) waiter: Option<Option<Arc<Answer>>>,
}

pub(crate) struct Sorted {
    pub(crate) nodes: Nodes,
    pub(crate) lanes: LaneTable,
    pub(crate) custom: Option<CustomQueue>,
    pub(super) queues: Queues,
    promised_list: List,
    pub(crate) promised: usize,
    pub(crate) queued: usize,
    pub(crate) waiting: usize,
    /// How many of the queued ones are above capacity.
    pub(crate) surplus: usize,
    /// How many workers are registered with a lane as its helpers.
    pub(crate) helpers: usize,
    /// Helpers to be woken outside the locks.
    pub(crate) wakers: Vec<Waker>,
    arrivals_in_line: u64,
    sheds_in_a_row: u32,
}

impl Sorted {
    pub(crate) fn new(custom: Option<CustomQueue>, shedder: Option<Shedder>) -> Self {
        Self {
            nodes: Nodes::default(),
            lanes: LaneTable::new(),
            custom,
            queues: Queues::new(shedder),
            promised_list: List::EMPTY,
            promised: 0,
            queued: 0,
            waiting: 0,
            surplus: 0,
            helpers: 0,
            wakers: Vec::new(),
            arrivals_in_line: 0,
            sheds_in_a_row: 0,
        }
    }

    /// Puts `entry` at the end of its queue. A custom queue must have its spare,
    /// unless it is promised at once.
    pub(crate) fn enqueue(&mut self, entry: Entry) -> NodeId {
        let entry = self.nodes.store(entry);
        self.enqueue_stored(entry)
    }

    #[inline(always)]
    pub(super) fn enqueue_stored(&mut self, entry: Entry<Stored>) -> NodeId {
        let id = self.lanes.open(entry.stamp.lane.as_deref());
        self.queued += 1;
        self.surplus += usize::from(entry.stamp.is_surplus);
        self.lanes.update(id, |lane| {
            let priority = entry.stamp.priority;
            let is_serial = lane.limits.is_serial();
            if lane.queued == 0 || priority > lane.urgency && !is_serial {
                lane.urgency = priority;
            }
            lane.has_priorities |= priority != 0;
            lane.queued += 1;
            lane.surplus += u32::from(entry.stamp.is_surplus);
            let queue =
                self.queues.open(&mut lane.levels, id, if is_serial { 0 } else { priority });
            let node = self.nodes.insert(entry, id, Stage::Queued(queue));
            self.queues.push(&mut self.nodes, queue, node);
            node
        })
    }

    /// Takes a node off its queue. Says whether its lane now counts it as running.
    #[inline]
    fn dequeue(&mut self, node: NodeId, starts: bool) -> bool {
        let Stage::Queued(queue) = self.nodes[node].stage else { unreachable!("it is queued") };
        let is_counted = starts && self.lanes.is_in_use;
        if is_counted {
            self.nodes.prefetch_after(node);
        }
        self.queued -= 1;
        self.surplus -= usize::from(self.nodes[node].stamp.is_surplus);
        self.lanes.update(self.nodes[node].lane, |lane| {
            self.queues.remove(&mut self.nodes, &mut lane.levels, queue, node);
            if lane.has_priorities
                && let Some(next) =
                    lane.levels.most_urgent().and_then(|it| self.queues[it].list.first())
            {
                lane.urgency = self.nodes[next].stamp.priority;
            }
            lane.queued -= 1;
            lane.surplus -= u32::from(self.nodes[node].stamp.is_surplus);
            lane.running += usize::from(is_counted);
            if self.helpers > 0
                && let Some(waker) = lane.take_helper(node)
            {
                self.helpers -= 1;
                self.wakers.push(waker);
            }
        });
        if is_counted
            && let Some(queue) = self.lanes.look_ahead().and_then(|it| it.levels.most_urgent())
        {
            self.queues.prefetch(queue);
        }
        is_counted
    }

    /// The first node of the lane's most urgent queue.
    #[inline]
    pub(crate) fn first_of(&self, lane: LaneId) -> Option<NodeId> {
        self.queues[self.lanes[lane].levels.most_urgent()?].list.first()
    }

    /// The queued node that should start next. A custom queue has given it up.
    #[inline]
    fn next_to_start(&mut self) -> Option<NodeId> {
        let lane = self.lanes.next_to_start()?;
        match &mut self.custom {
            Some(custom) => custom.pop(&self.nodes),
            None => self.first_of(lane),
        }
    }

    /// The priority of the queued entry that should start next.
    #[inline]
    pub(super) fn urgency(&mut self) -> Option<i32> {
        self.lanes.next_to_start().map(|lane| self.lanes[lane].urgency)
    }

    /// Whether some that are sorted should be shed before an entry of priority zero.
    #[inline]
    pub(super) fn sheds_below_zero(&self) -> bool {
        self.queued > 0
            && self.queues.sheds()
            && self.lanes[NO_LANE]
                .levels
                .least_urgent()
                .is_some_and(|it| self.queues[it].priority < 0)
    }

    /// Promises a queued node to a free worker, or to the new one numbered `thread`.
    /// A waiter that has come in behind its lane's tasks above capacity leaves them the worker.
    pub(crate) fn promise(&mut self, node: NodeId, thread: u64) {
        let lane = self.nodes[node].lane;
        let is_behind = thread == 0 && self.lanes.is_in_use && self.lanes[lane].surplus > 0;
        let node = self.first_of(lane).filter(|_| is_behind).unwrap_or(node);
        let is_counted = self.dequeue(node, true);
        self.nodes.set_stage(node, Stage::Promised { is_counted, thread });
        self.nodes.link(&mut self.promised_list, node);
        self.promised += 1;
    }

    /// Promises entries in their order, until each of the `free` workers has one.
    /// Nothing that comes later can then pass, evict or take them.
    #[inline]
    pub(crate) fn promise_to(&mut self, free: usize) {
        while self.promised < free
            && let Some(node) = self.next_to_start()
        {
            self.promise(node, 0);
        }
    }

    /// Puts the newest promised nodes back at the front of their queues, until each that
    /// remains has one of the `free` workers. Or a lane could wait for a thread that never comes.
    pub(crate) fn break_promises_beyond(&mut self, free: usize) {
        while self.lanes.is_in_use
            && self.promised > free
            && let Some(node) = self.promised_list.last()
            && let Stage::Promised { is_counted, .. } = self.nodes[node].stage
        {
            let (id, priority) = (self.nodes[node].lane, self.nodes[node].stamp.priority);
            self.unpromise(node, is_counted);
            self.queued += 1;
            self.surplus += usize::from(self.nodes[node].stamp.is_surplus);
            self.lanes.update(id, |lane| {
                let is_serial = lane.limits.is_serial();
                if lane.queued == 0 || priority > lane.urgency || is_serial {
                    lane.urgency = priority;
                }
                lane.queued += 1;
                lane.surplus += u32::from(self.nodes[node].stamp.is_surplus);
                lane.running -= usize::from(is_counted);
                let queue =
                    self.queues.open(&mut lane.levels, id, if is_serial { 0 } else { priority });
                self.nodes.set_stage(node, Stage::Queued(queue));
                self.queues.push_front(&mut self.nodes, queue, node);
            });
            self.call_helper(id);
        }
    }

    /// Takes a promised node. Returns the lane that counts it as running.
    #[inline]
    fn unpromise(&mut self, node: NodeId, is_counted: bool) -> Option<LaneId> {
        self.nodes.unlink(&mut self.promised_list, node);
        self.promised -= 1;
        is_counted.then_some(self.nodes[node].lane)
    }

    /// Puts in `hand` what a worker should see to next, and says whether there is any.
    #[inline]
    pub(crate) fn pop(&mut self, hand: &mut Hand, now: &Now<'_>) -> bool {
        if let Some(node) = self.promised_list.first() {
            self.start(node, true, hand, now);
        } else if self.queues.sheds()
            && self.sheds_in_a_row < SHEDS_PER_TURN
            && let Some(node) = self.shed_before_start(now.get())
        {
            self.remove_into(node, hand);
            hand.claim(None, true, now);
        } else if let Some(node) = self.next_to_start() {
            let is_shed = self.queues.sheds() && self.is_shed_in_turn(node, now.get());
            let lane = self.dequeue(node, true).then_some(self.nodes[node].lane);
            let entry = self.nodes.remove(node);
            self.nodes.fetch_into(entry, hand);
            hand.claim(lane, is_shed, now);
        } else {
            return false;
        }
        true
    }

    /// Starts an accepted node, in or out of its turn. Unless it `takes_place` in its
    /// lane, it runs in that of a task which waits for it.
    pub(crate) fn start(
        &mut self,
        node: NodeId,
        takes_place: bool,
        hand: &mut Hand,
        now: &Now<'_>,
    ) {
        let (stage, id) = (self.nodes[node].stage, self.nodes[node].lane);
        let lane = match stage {
            Stage::Promised { is_counted, .. } => {
                let mut lane = self.unpromise(node, is_counted);
                lane.take_if(|_| !takes_place).inspect(|&id| self.finish(id));
                lane
            }
            _ => self.dequeue(node, takes_place).then_some(id),
        };
        let entry = self.nodes.remove(node);
        if let (Stage::Queued(_), Some(custom)) = (stage, &mut self.custom) {
            custom.note_obsolete(&self.nodes, self.queued);
        }
        self.nodes.fetch_into(entry, hand);
        hand.claim(lane, false, now);
    }

    /// Counts a task as running in `lane` that was never queued, if it may start.
    pub(crate) fn start_unqueued(&mut self, lane: &Lane) -> Option<LaneId> {
        let id = self.lanes.open(Some(lane));
        self.lanes[id].may_start().then(|| {
            self.lanes.update(id, |lane| lane.running += 1);
            id
        })
    }

    /// Frees the place of a task that has ended, and calls a helper to it.
    #[inline]
    pub(crate) fn finish(&mut self, id: LaneId) {
        self.lanes.update(id, |lane| lane.running -= 1);
        self.call_helper(id);
        self.lanes.close_if_unused(id);
    }

    #[inline]
    fn call_helper(&mut self, id: LaneId) {
        if self.helpers == 0 || !self.lanes[id].is_below_cap() {
            return;
        }
        self.lanes.update(id, |lane| {
            // One that waits for any of several tasks may have gone on since.
            while let Some((_, (need, waker))) = lane.onlookers().helpers.pop_first() {
                self.helpers -= 1;
                self.wakers.push(waker);
                if need == Need::ThisTask {
                    break;
                }
            }
        });
    }

    /// Has `waker` woken when the queued `node` may be able to start. Returns the one that it replaces.
    pub(crate) fn add_helper(&mut self, node: NodeId, need: Need, waker: Waker) -> Option<Waker> {
        let lane = self.nodes[node].lane;
        let former =
            self.lanes.update(lane, |lane| lane.onlookers().helpers.insert(node, (need, waker)));
        self.helpers += usize::from(former.is_none());
        former.map(|(_, waker)| waker)
    }

    /// Takes out a node that will not start, wherever it is.
    pub(crate) fn remove(&mut self, node: NodeId) -> Removed {
        let Removed { entry: Entry { work, stamp }, waiter } = self.remove_stored(node);
        Removed { entry: Entry { work: self.nodes.fetch(work), stamp }, waiter }
    }

    /// Like [`Self::remove`]. It returns whom to tell, if the node stood in the line.
    pub(crate) fn remove_into(&mut self, node: NodeId, hand: &mut Hand) -> Option<Arc<Answer>> {
        let Removed { entry, waiter } = self.remove_stored(node);
        self.nodes.fetch_into(entry, hand);
        waiter.flatten()
    }

    fn remove_stored(&mut self, node: NodeId) -> Removed<Stored> {
        let was_queued = matches!(self.nodes[node].stage, Stage::Queued(_));
        let removed = self.unlist(node);
        if let (true, Some(custom)) = (was_queued, &mut self.custom) {
            custom.note_obsolete(&self.nodes, self.queued);
        }
        removed
    }

    /// Like [`Self::remove`], for a node whose spare a custom queue has given up.
    pub(super) fn remove_without_spare(&mut self, node: NodeId) -> Entry {
        let Entry { work, stamp } = self.unlist(node).entry;
        Entry { work: self.nodes.fetch(work), stamp }
    }

    fn unlist(&mut self, node: NodeId) -> Removed<Stored> {
        let (id, mut waiter) = (self.nodes[node].lane, None);
        match self.nodes[node].stage {
            Stage::Promised { is_counted, .. } => {
                if self.unpromise(node, is_counted).is_some() {
                    self.finish(id);
                }
            }
            Stage::Queued(_) => {
                self.dequeue(node, false);
                // The helper that was called last may have been waiting for this one.
                self.call_helper(id);
                self.lanes.close_if_unused(id);
            }
            Stage::Waiting(number) => {
                let key = (Reverse(self.nodes[node].stamp.priority), number);
                waiter = self
                    .lanes
                    .update(id, |lane| lane.onlookers().waiters.remove(&key))
                    .map(|it| it.answer);
                self.waiting -= 1;
                self.lanes.close_if_unused(id);
            }
        }
        Removed { entry: self.nodes.remove(node), waiter }
    }

    /// Takes out every queued entry: lane by lane, and each in its own order.
    pub(super) fn take_queued(&mut self) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(self.queued);
        for id in Vec::from_iter(self.lanes.iter().map(|(id, _)| id)) {
            for _ in 0..self.lanes[id].queued {
                entries.extend(self.first_of(id).map(|node| self.remove_without_spare(node)));
            }
        }
        entries
    }

    /// Takes out the promised entries for which there is none of the `free` workers.
    pub(super) fn take_promised_beyond(&mut self, free: usize) -> Vec<Entry> {
        let promised =
            std::iter::successors(self.promised_list.first(), |&it| self.nodes.after(it));
        Vec::from_iter(promised.skip(free))
            .into_iter()
            .map(|node| self.remove(node).entry)
            .collect()
    }
}
