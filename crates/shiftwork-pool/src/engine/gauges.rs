//! What shows how near a pool is to its limits, for its stats and its metrics.

use std::time::Duration;

use super::Locked;
use super::errand::Errand;
use crate::observe::Levels;

impl Locked<'_> {
    pub(super) fn queue_capacity(&self) -> Option<usize> {
        match &self.front.outbox.sorted.custom {
            Some(custom) => custom.capacity,
            None => Some(self.state.capacity).filter(|&it| it != usize::MAX),
        }
    }

    /// How long the oldest queued task has waited, if tasks are timed.
    pub(super) fn oldest_queued(&mut self) -> Duration {
        let submitted_at = self.backlog().oldest_queued();
        self.now.get().since(submitted_at)
    }

    /// Has the gauges moved by what has changed. A pool that has ended takes its part back.
    #[inline(never)]
    pub(super) fn renew_gauges(&mut self) {
        let limits = self.state.limits;
        let levels = Levels {
            core_threads: limits.core,
            max_threads: limits.max,
            thread_limit: limits.limit,
            queue_capacity: self.queue_capacity(),
            waiting_for_room: self.front.outbox.sorted.waiting,
        };
        let to = if self.state.is_closed { Levels::ZERO } else { levels };
        let from = std::mem::replace(&mut self.state.gauged, to);
        if from != to {
            self.errands.push(Errand::GaugeLevels { from, to });
        }
    }
}
