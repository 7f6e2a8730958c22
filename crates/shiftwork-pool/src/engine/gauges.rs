//! The pool's stats, and when they go out as metrics.
//!
//! While the pool has work, a round of the watch sends them, so a task costs them nothing. Whatever
//! changes while that round is stopped is sent by the thread that changed it.

use shiftwork_task::internal::contain;

use super::errand::Errand;
use super::{Engine, Locked};
use crate::api::stats::PoolStats;
use crate::observe::Notice;

impl Engine {
    /// It also brings the metrics up to date.
    pub(crate) fn stats(&self) -> PoolStats {
        self.look_for_recorder();
        let mut stats = self.change(|locked| {
            locked.send_metrics();
            locked.stats()
        });
        (stats.queue_wait, stats.run_time) = self.observers.timings();
        stats
    }

    /// A recorder may be installed at any time, so this goes with each submit and each run.
    /// No lock may be held.
    #[inline(always)]
    pub(crate) fn look_for_recorder(&self) {
        match contain(|| self.observers.meters.find_recorder()) {
            Ok(false) => {}
            Ok(true) => self.start_metrics(),
            Err(panic) => self.observers.panics.report(panic),
        }
    }

    #[cold]
    fn start_metrics(&self) {
        self.change(|locked| {
            locked.add_metrics_round();
            locked.send_metrics();
        });
    }

    /// Brings the metrics up to date, if there is a recorder.
    pub(super) fn send_metrics(&self) {
        if self.observers.meters.has_recorder() {
            self.change(|locked| locked.send_metrics());
        }
    }
}

impl Locked<'_> {
    /// All but the percentiles.
    fn stats(&mut self) -> PoolStats {
        self.collect_parts();
        let oldest_queued = self.engine.config.times_tasks.then(|| {
            let submitted_at = self.backlog().oldest_queued();
            self.now.get().since(submitted_at)
        });
        let (load, state, outbox) = (self.load(), &self.state, &self.front.outbox);
        PoolStats {
            threads: state.crew.with_resting(),
            idle: load.idle() + state.crew.resting + state.crew.tidying,
            active: load.active() - state.crew.tidying,
            queued: load.queued(),
            core_threads: state.limits.core,
            max_threads: state.limits.max,
            thread_limit: state.limits.limit,
            queue_capacity: if self.engine.config.has_custom_queue {
                self.engine.config.custom_capacity
            } else {
                Some(outbox.capacity()).filter(|&it| it != usize::MAX)
            },
            waiting_for_room: outbox.waiting(),
            oldest_queued,
            ..self.counts_as_stats()
        }
    }

    /// A step of settling.
    #[inline]
    pub(super) fn settle_metrics(&mut self) {
        if self.engine.observers.meters.has_recorder() && !self.will_watch_send_metrics() {
            self.send_metrics();
        }
    }

    #[inline(never)]
    pub(super) fn send_metrics(&mut self) {
        let unsent = self.engine.observers.meters.note(|| {
            let stats = self.stats();
            if self.state.is_closed { stats.without_limits() } else { stats }
        });
        self.errands.extend(unsent.map(Notice::Metrics).map(Errand::Tell));
    }
}
