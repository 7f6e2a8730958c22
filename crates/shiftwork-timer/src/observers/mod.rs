//! Tells the outside what happens: the panic handler, timings, events and metrics.
//!
//! Handlers, subscribers and recorders are user code, so no lock may be held,
//! and nothing here unwinds.

#[cfg(feature = "metrics")]
mod meters;

use std::time::Duration;

use shiftwork_sync::{Clock, Tick};
use shiftwork_task::internal::{Histogram, contain};
use shiftwork_task::{DropReason, Panic, Percentiles, RejectReason};

use crate::TimerStats;

pub(crate) type PanicHandler = Box<dyn Fn(Panic) + Send + Sync>;

/// A `tracing` event, whose fields are all given as text.
macro_rules! event {
    ($observers:expr, $level:ident, $message:literal $(, $field:ident = $value:expr)*) => {
        #[cfg(feature = "tracing")]
        let _ = contain(|| {
            let timer = $observers.label.as_str();
            tracing::$level!(target: "shiftwork::timer", timer, $($field = %$value,)* $message);
        });
        #[cfg(not(feature = "tracing"))]
        let _ = ($(&$value,)*);
    };
}

pub(crate) struct Observers {
    pub(crate) label: String,
    on_panic: Option<PanicHandler>,
    lateness: Option<Histogram>,
    #[cfg(feature = "metrics")]
    meters: meters::Meters,
}

impl Observers {
    pub(crate) fn new(label: String, on_panic: Option<PanicHandler>, timings: bool) -> Self {
        Self {
            #[cfg(feature = "metrics")]
            meters: meters::Meters::register(&label, timings),
            label,
            on_panic,
            lateness: timings.then(Histogram::default),
        }
    }

    pub(crate) fn lateness(&self) -> Option<Percentiles> {
        self.lateness.as_ref().map(Histogram::percentiles)
    }

    /// Takes a panic that no handle will see.
    pub(crate) fn report(&self, panic: Panic) {
        if let Some(on_panic) = &self.on_panic {
            _ = contain(|| on_panic(panic));
        }
    }

    #[inline]
    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    pub(crate) fn publish(&self, before: &TimerStats, after: &TimerStats) {
        #[cfg(feature = "metrics")]
        let _ = contain(|| self.meters.publish(before, after));
    }

    #[inline]
    pub(crate) fn run_starts(&self, due: Tick, clock: &Clock) {
        if let Some(histogram) = &self.lateness {
            let lateness = clock.now().since(due);
            histogram.record(lateness);
            #[cfg(feature = "metrics")]
            let _ = contain(|| self.meters.record_lateness(lateness));
        }
    }

    pub(crate) fn run_panicked(&self) {
        event!(self, error, "task panicked");
    }

    pub(crate) fn run_deferred(&self, reason: DropReason, pause: Duration) {
        let pause_ms = pause.as_millis();
        event!(self, warn, "run deferred", reason = reason, pause_ms = pause_ms);
    }

    pub(crate) fn task_given_up(&self, reason: DropReason) {
        event!(self, warn, "task dropped", reason = reason);
    }

    pub(crate) fn task_refused(&self, reason: RejectReason) {
        event!(self, warn, "task rejected", reason = reason);
    }
}
