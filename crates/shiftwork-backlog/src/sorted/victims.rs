//! Which node is shed, and when.

use shiftwork_sync::Tick;

use super::{NodeId, Sorted, Spot, To};
use crate::entry::{Cargo, Taken};
use crate::lanes::LaneId;

/// After this many sheds in a row the next entry has its turn, even if only to be shed. So a
/// flood of doomed tasks cannot keep the workers from another priority, lane, map or timer.
const SHEDS_PER_TURN: u32 = 64;

impl<C: Cargo> Sorted<C> {
    /// A node that a worker should shed before the lane `next` has its turn.
    pub(crate) fn shed_before_turn(&mut self, next: Option<LaneId>, now: Tick) -> Option<NodeId> {
        if next.is_some() && self.sheds_in_a_row == SHEDS_PER_TURN {
            return None;
        }
        let node = self.queues.judge_all(&self.nodes, now).or_else(|| {
            let lane = &self.lanes[next?];
            let mut queues = [lane.queue, lane.line].into_iter().filter_map(|it| it.most_urgent());
            queues.find_map(|queue| self.queues.judge(&self.nodes, queue, now))
        })?;
        Some(self.first_to_shed(node, now))
    }

    pub(crate) fn shed(&mut self, node: NodeId, taken: &mut Taken<C>) {
        self.take(node, To::Out, taken);
        taken.is_shed = true;
        self.sheds_in_a_row = SHEDS_PER_TURN.min(self.sheds_in_a_row + 1);
    }

    /// Notes that an entry has its turn. If that is a queued `node`, it is marked if it should
    /// be shed and not run.
    pub(crate) fn judge_in_turn(&mut self, node: Option<NodeId>, now: Tick) {
        self.sheds_in_a_row = 0;
        if let Some(node) = node
            && let Spot::Queue(queue) = self.nodes[node].spot
        {
            self.nodes.slab[node].is_shed = self.queues.judge(&self.nodes, queue, now)
                == Some(node)
                && self.first_to_shed(node, now) == node;
        }
    }

    /// A node that should be shed because the pool is full.
    ///
    /// Among lanes only the `culprit` is judged. Another may wait only because no worker has come free.
    pub(crate) fn shed_for_room(&mut self, culprit: LaneId, now: Tick) -> Option<NodeId> {
        let node = if self.lanes.are_in_use {
            let lane = &self.lanes[culprit];
            let least_urgent = self.queues.of((culprit, false), &lane.queue).next_back();
            let queues = [least_urgent, lane.queue.most_urgent(), lane.line.most_urgent()];
            queues.into_iter().flatten().find_map(|it| self.queues.judge(&self.nodes, it, now))
        } else {
            self.queues.judge_all(&self.nodes, now)
        };
        node.map(|node| self.first_to_shed(node, now))
    }

    /// The least urgent stale node of the same lane and stage as `node`, or else that.
    fn first_to_shed(&self, node: NodeId, now: Tick) -> NodeId {
        let (id, waits) = (self.nodes[node].lane, matches!(self.nodes[node].spot, Spot::Line(_)));
        let row = if waits { &self.lanes[id].line } else { &self.lanes[id].queue };
        let least_urgent = self.queues.of((id, waits), row).next_back();
        least_urgent.and_then(|it| self.queues.stale_node(&self.nodes, it, now)).unwrap_or(node)
    }
}
