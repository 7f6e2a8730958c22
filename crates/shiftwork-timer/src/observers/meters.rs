//! The counts of [`TimerStats`], through the `metrics` crate.

use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Unit};

use crate::api::stats::TimerStats;

/// A metric's name, its description, and the field that it follows.
type Metric<T> = (&'static str, &'static str, fn(&TimerStats) -> T);

const COUNTERS: [Metric<u64>; 9] = [
    ("shiftwork_timer_scheduled_total", "Tasks accepted.", |s| s.scheduled),
    ("shiftwork_timer_rejected_total", "Tasks that were refused.", |s| s.rejected),
    ("shiftwork_timer_spent_total", "Tasks that had their last run.", |s| s.spent),
    ("shiftwork_timer_cancelled_total", "Tasks cancelled.", |s| s.cancelled),
    ("shiftwork_timer_abandoned_total", "Tasks ended by a shutdown.", |s| s.abandoned),
    ("shiftwork_timer_fired_total", "Runs started.", |s| s.fired),
    ("shiftwork_timer_panicked_total", "Runs that panicked.", |s| s.panicked),
    ("shiftwork_timer_missed_total", "Ticks missed.", |s| s.missed),
    ("shiftwork_timer_deferred_total", "Runs that the executor had no room for.", |s| s.deferred),
];

const GAUGES: [Metric<usize>; 2] = [
    ("shiftwork_timer_pending", "Tasks that have a run to come.", |s| s.pending),
    ("shiftwork_timer_active", "Runs in progress.", |s| s.active),
];

const LATENESS: &str = "shiftwork_timer_lateness_seconds";

pub(super) struct Meters {
    counters: [Counter; COUNTERS.len()],
    gauges: [Gauge; GAUGES.len()],
    lateness: Histogram,
}

impl Meters {
    /// Registers with the recorder that is installed now.
    pub(super) fn register(label: &str, timings: bool) -> Self {
        let labels = [("timer", label.to_owned())];
        let counters = COUNTERS.map(|(name, description, _)| {
            metrics::describe_counter!(name, Unit::Count, description);
            metrics::counter!(name, &labels)
        });
        let gauges = GAUGES.map(|(name, description, _)| {
            metrics::describe_gauge!(name, Unit::Count, description);
            metrics::gauge!(name, &labels)
        });
        let lateness = if timings {
            metrics::describe_histogram!(LATENESS, Unit::Seconds, "From deadline to start.");
            metrics::histogram!(LATENESS, &labels)
        } else {
            Histogram::noop()
        };
        Self { counters, gauges, lateness }
    }

    /// Sends differences, which add up in any order, and across timers with one label.
    #[inline]
    pub(super) fn publish(&self, before: &TimerStats, after: &TimerStats) {
        for ((_, _, field), counter) in COUNTERS.iter().zip(&self.counters) {
            if field(after) != field(before) {
                counter.increment(field(after) - field(before));
            }
        }
        for ((_, _, field), gauge) in GAUGES.iter().zip(&self.gauges) {
            if field(after) != field(before) {
                gauge.increment(field(after) as f64 - field(before) as f64);
            }
        }
    }

    pub(super) fn record_lateness(&self, lateness: Duration) {
        self.lateness.record(lateness);
    }
}
