//! Which queued entry is shed, and when.

use shiftwork_sync::Tick;

use super::{SHEDS_PER_TURN, Sorted};
use crate::backlog::nodes::{NodeId, Stage};
use crate::lane::Lane;

impl Sorted {
    pub(super) fn shed_before_start(&mut self, now: Tick) -> Option<NodeId> {
        let node = self.queues.judge_all(&self.nodes, now).or_else(|| {
            let lane = self.lanes.next_to_start()?;
            self.queues.judge(&self.nodes, self.lanes[lane].levels.most_urgent()?, now)
        })?;
        self.sheds_in_a_row += 1;
        Some(self.less_urgent_than(node, now))
    }

    /// Whether the queued `node`, whose turn has come, should be shed and not run.
    pub(super) fn is_shed_in_turn(&mut self, node: NodeId, now: Tick) -> bool {
        let Stage::Queued(queue) = self.nodes[node].stage else { unreachable!("it is queued") };
        std::mem::take(&mut self.sheds_in_a_row) == SHEDS_PER_TURN
            && self.queues.judge(&self.nodes, queue, now) == Some(node)
            && self.less_urgent_than(node, now) == node
    }

    /// A queued node that should be shed now, to make room for a task of `newcomer`.
    ///
    /// Only the lane to blame is judged. Another may wait only because no worker has come free.
    pub(in crate::backlog) fn next_to_shed(
        &mut self,
        newcomer: Option<&Lane>,
        now: Tick,
    ) -> Option<NodeId> {
        let node = if self.lanes.is_in_use {
            let lane = self.lanes.culprit(newcomer)?;
            let levels = &self.lanes[lane].levels;
            let mut queues = [levels.least_urgent(), levels.most_urgent()].into_iter().flatten();
            queues.find_map(|queue| self.queues.judge(&self.nodes, queue, now))
        } else {
            self.queues.judge_all(&self.nodes, now)
        };
        node.map(|node| self.less_urgent_than(node, now))
    }

    /// What to shed first of `node` and the rest of its lane.
    fn less_urgent_than(&self, node: NodeId, now: Tick) -> NodeId {
        let least_urgent = self.lanes[self.nodes[node].lane].levels.least_urgent();
        least_urgent
            .and_then(|queue| self.queues.stale_node(&self.nodes, queue, now))
            .unwrap_or(node)
    }
}
