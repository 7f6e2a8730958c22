//! The entries that wait for room. Each lane has its own line, by priority and then by arrival.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Removed, Sorted};
use crate::answer::Answer;
use crate::backlog::lanes::{NO_LANE, Waiter};
use crate::backlog::nodes::{LaneId, NodeId, Stage};
use crate::entry::Entry;

impl Sorted {
    /// Puts `entry` at the end of the line, among those of its priority and lane.
    pub(crate) fn join_line(&mut self, entry: Entry, answer: Option<Arc<Answer>>) -> NodeId {
        let id = self.lanes.open(entry.stamp.lane.as_deref());
        if self.lanes[id].waiters().is_empty() {
            self.lanes.end_turn_in_line(id);
        }
        self.waiting += 1;
        self.arrivals_in_line += 1;
        let key = (Reverse(entry.stamp.priority), self.arrivals_in_line);
        let entry = self.nodes.store(entry);
        let node = self.nodes.insert(entry, id, Stage::Waiting(key.1));
        self.lanes.update(id, |lane| lane.onlookers().waiters.insert(key, Waiter { node, answer }));
        node
    }

    /// The only waiters that there could be a place for, in the order of their turns.
    pub(crate) fn first_waiters(&self) -> impl Iterator<Item = NodeId> + use<> {
        let first = |lane: Option<LaneId>| self.lanes[lane?].first_waiter();
        self.lanes.next_in_line().map(first).into_iter().flatten()
    }

    /// Whether someone in the line lacks nothing but a worker.
    pub(crate) fn has_waiter_that_could_start(&self) -> bool {
        self.first_waiters().any(|node| self.lanes[self.nodes[node].lane].may_start())
    }

    /// A waiter that can never be queued, if a free worker should take it before all that are.
    pub(crate) fn waiter_to_start(&mut self) -> Option<NodeId> {
        let lane = self.lanes.next_without_queue()?;
        self.lanes[lane].first_waiter()
    }

    /// The waiter behind `node` in its lane, or the first outside all lanes.
    pub(crate) fn waiter_after(&self, node: Option<NodeId>) -> Option<NodeId> {
        let Some(node) = node.map(|id| &self.nodes[id]) else {
            return self.lanes[NO_LANE].first_waiter();
        };
        let Stage::Waiting(number) = node.stage else { return None };
        let behind = (Reverse(node.stamp.priority), number + 1)..;
        self.lanes[node.lane].waiters().range(behind).next().map(|(_, waiter)| waiter.node)
    }

    /// Takes a waiter out of the line because there is a place for it.
    pub(crate) fn serve(&mut self, node: NodeId) -> Removed {
        self.lanes.end_turn_in_line(self.nodes[node].lane);
        self.remove(node)
    }

    /// Whether `node` stands in the line, and is to be told through `answer`.
    pub(crate) fn is_waiting(&self, node: NodeId, answer: &Arc<Answer>) -> bool {
        self.nodes.get(node).is_some_and(|node| {
            let Stage::Waiting(number) = node.stage else { return false };
            let waiter = &self.lanes[node.lane].waiters()[&(Reverse(node.stamp.priority), number)];
            waiter.answer.as_ref().is_some_and(|its| Arc::ptr_eq(its, answer))
        })
    }

    pub(crate) fn all_waiters(&self) -> Vec<NodeId> {
        self.lanes.iter().flat_map(|(_, lane)| lane.waiters().values()).map(|it| it.node).collect()
    }
}
