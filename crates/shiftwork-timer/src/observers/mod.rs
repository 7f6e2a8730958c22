//! Tells the outside what happens: the panic handler, timings, events and metrics.
//!
//! Handlers, subscribers and recorders are user code, so no lock may be held,
//! and nothing here unwinds.

mod link;
mod metrics;

use std::time::Duration;

use shiftwork_monitor::{Meters, Unsent};
use shiftwork_sync::{Clock, Tick};
use shiftwork_task::internal::{Histogram, PanicHandler};
use shiftwork_task::{DropReason, Percentiles, RejectReason};

pub(crate) use self::link::Link;
use crate::api::stats::TimerStats;

/// A `tracing` event about a task that may have a name. Its other fields are given as text.
macro_rules! event {
    ($observers:expr, $task:expr, $level:ident, $message:literal $(, $field:ident = $value:expr)*) => {
        #[cfg(feature = "tracing")]
        $observers.on_panic.guard(|| {
            let (timer, task) = ($observers.label.as_str(), $task);
            tracing::$level!(target: "shiftwork::timer", timer, task, $($field = %$value,)* $message);
        });
        #[cfg(not(feature = "tracing"))]
        let _ = ($task, $(&$value,)*);
    };
}

pub(crate) struct Observers {
    pub(crate) label: String,
    pub(crate) on_panic: PanicHandler,
    lateness: Option<Histogram>,
    pub(crate) meters: Meters<TimerStats>,
}

impl Observers {
    pub(crate) fn new(label: String, on_panic: PanicHandler, timings: bool) -> Self {
        let histograms: &[_] = if timings { &metrics::LATENESS } else { &[] };
        Self {
            meters: Meters::new(("timer", &label), &metrics::METRICS, histograms),
            label,
            on_panic,
            lateness: timings.then(Histogram::default),
        }
    }

    pub(crate) fn lateness(&self) -> Option<Percentiles> {
        self.lateness.as_ref().map(Histogram::percentiles)
    }

    /// Sends what was noted. It says whether a recorder has just appeared, which needs the counts.
    #[inline]
    pub(crate) fn publish(&self, unsent: Option<Unsent>) -> bool {
        let mut is_new = false;
        if let Some(unsent) = unsent {
            self.on_panic.guard(|| self.meters.send(unsent));
        }
        self.on_panic.guard(|| is_new = self.meters.find_recorder());
        is_new
    }

    #[inline]
    pub(crate) fn run_starts(&self, due: Tick, clock: &Clock) {
        if let Some(histogram) = &self.lateness {
            let lateness = clock.now().since(due);
            histogram.record(lateness);
            self.on_panic.guard(|| self.meters.record(&[lateness]));
        }
    }

    pub(crate) fn run_panicked(&self, task: Option<&str>) {
        event!(self, task, error, "task panicked");
    }

    pub(crate) fn run_deferred(&self, task: Option<&str>, reason: DropReason, back_off: Duration) {
        let pause_ms = back_off.as_millis();
        event!(self, task, warn, "run deferred", reason = reason, pause_ms = pause_ms);
    }

    pub(crate) fn run_waits_in_line(&self, task: Option<&str>) {
        event!(self, task, debug, "run waits for room");
    }

    pub(crate) fn task_given_up(&self, task: Option<&str>, reason: DropReason) {
        event!(self, task, warn, "task dropped", reason = reason);
    }

    pub(crate) fn task_refused(&self, task: Option<&str>, reason: RejectReason) {
        event!(self, task, warn, "task rejected", reason = reason);
    }
}
