//! The pool's events, for the `tracing` and `metrics` features.

// Each event is empty without its feature.
#![cfg_attr(not(all(feature = "metrics", feature = "tracing")), allow(unused_variables))]

use std::io;
use std::time::Duration;

#[cfg(feature = "metrics")]
use shiftwork_task::internal::Ending;
use shiftwork_task::{DropReason, Outcome, TaskInfo};

use super::levels::Levels;
#[cfg(feature = "metrics")]
use super::meters::Meters;
use crate::sizer::Reason;

pub(super) struct Telemetry {
    #[cfg(feature = "metrics")]
    meters: Meters,
    #[cfg(feature = "tracing")]
    pool: String,
}

impl Telemetry {
    pub(super) fn new(pool: String, timings: bool, has_ages: bool) -> Self {
        Self {
            #[cfg(feature = "metrics")]
            meters: Meters::register(&pool, timings, has_ages),
            #[cfg(feature = "tracing")]
            pool,
        }
    }

    /// Whether a recorder takes the pool's metrics.
    #[inline]
    pub(super) fn is_metered(&self) -> bool {
        #[cfg(feature = "metrics")]
        return self.meters.are_recorded;
        #[cfg(not(feature = "metrics"))]
        false
    }

    /// Whether any thread may have a subscriber.
    #[inline]
    pub(super) fn has_subscriber() -> bool {
        #[cfg(feature = "tracing")]
        return tracing::level_filters::LevelFilter::current().into_level().is_some();
        #[cfg(not(feature = "tracing"))]
        false
    }

    #[inline]
    pub(super) fn submitted(&self) {
        #[cfg(feature = "metrics")]
        {
            self.meters.submitted.increment(1);
            self.meters.queued.increment(1);
        }
    }

    pub(super) fn run_started(&self, occupies_worker: bool) {
        #[cfg(feature = "metrics")]
        {
            self.meters.queued.decrement(1);
            self.meters.occupy(if occupies_worker { 1.0 } else { 0.0 });
        }
    }

    pub(super) fn timed(&self, wait: Duration, run_time: Duration) {
        #[cfg(feature = "metrics")]
        {
            self.meters.queue_wait.record(wait);
            self.meters.run_time.record(run_time);
        }
    }

    pub(super) fn run_ended(&self, info: &TaskInfo, outcome: Outcome, occupied_worker: bool) {
        #[cfg(feature = "metrics")]
        {
            self.meters.occupy(if occupied_worker { -1.0 } else { 0.0 });
            self.meters.count(Ending::Ran(outcome));
        }
        #[cfg(feature = "tracing")]
        if outcome == Outcome::Panicked {
            tracing::error!(target: "shiftwork::pool", pool = self.pool, task = info.name(), "task panicked");
        }
    }

    pub(super) fn left_unrun(&self, reason: DropReason) {
        #[cfg(feature = "metrics")]
        {
            self.meters.queued.decrement(1);
            self.meters.count(Ending::Dropped(reason));
        }
        #[cfg(feature = "tracing")]
        match reason {
            DropReason::Rejected(reason) => {
                tracing::warn!(target: "shiftwork::pool", pool = self.pool, %reason, "task rejected");
            }
            _ => {
                tracing::debug!(target: "shiftwork::pool", pool = self.pool, %reason, "task dropped")
            }
        }
    }

    pub(super) fn thread_started(&self, number: u64, peak_threads: usize) {
        #[cfg(feature = "metrics")]
        {
            self.meters.peak_threads.iter().for_each(|peak| peak.thread_started(peak_threads));
            self.meters.threads_started.increment(1);
            self.meters.staff(1.0);
        }
        #[cfg(feature = "tracing")]
        tracing::debug!(target: "shiftwork::pool", pool = self.pool, number, "thread started");
    }

    pub(super) fn thread_stopped(&self, number: u64) {
        #[cfg(feature = "metrics")]
        {
            self.meters.peak_threads.iter().for_each(|peak| peak.thread_stopped());
            self.meters.threads_retired.increment(1);
            self.meters.staff(-1.0);
        }
        #[cfg(feature = "tracing")]
        tracing::debug!(target: "shiftwork::pool", pool = self.pool, number, "thread retired");
    }

    pub(super) fn thread_failed(&self, error: &io::Error) {
        #[cfg(feature = "metrics")]
        self.meters.failed_starts.increment(1);
        #[cfg(feature = "tracing")]
        tracing::error!(target: "shiftwork::pool", pool = self.pool, %error, "thread failed to start");
    }

    pub(super) fn limit_changed(&self, from: usize, to: usize, reason: Reason) {
        #[cfg(feature = "tracing")]
        tracing::debug!(target: "shiftwork::pool", pool = self.pool, from, to, %reason, "thread limit changed");
    }

    pub(super) fn levels_changed(&self, from: Levels, to: Levels) {
        #[cfg(feature = "metrics")]
        self.meters.move_levels(from, to);
    }

    pub(super) fn oldest_queued(&self, age: Duration) {
        #[cfg(feature = "metrics")]
        self.meters.oldest_queued.set(age);
    }

    pub(super) fn end_drags_on(&self) {
        #[cfg(feature = "tracing")]
        tracing::warn!(target: "shiftwork::pool", pool = self.pool, "tasks keep submitting after shutdown: they should look at `is_shutdown()`");
    }

    pub(super) fn watch_failed(&self, error: &io::Error) {
        #[cfg(feature = "tracing")]
        tracing::error!(target: "shiftwork::pool", pool = self.pool, %error, "watch failed to start");
    }
}
