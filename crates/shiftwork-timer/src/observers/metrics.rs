//! What the counts of [`TimerStats`] are called as metrics.

use shiftwork_monitor::Source::{Counter, Gauge};
use shiftwork_monitor::{Histogram, Metric};

use crate::api::stats::TimerStats;

#[rustfmt::skip]
pub(super) static METRICS: [Metric<TimerStats>; 12] = [
    Metric("shiftwork_timer_pending", "Tasks that have a run to come.", Gauge(|s| s.pending)),
    Metric("shiftwork_timer_active", "Runs in progress.", Gauge(|s| s.active)),
    Metric("shiftwork_timer_scheduled_total", "Tasks accepted.", Counter(|s| s.scheduled)),
    Metric("shiftwork_timer_rejected_total", "Tasks that were refused.", Counter(|s| s.rejected)),
    Metric("shiftwork_timer_spent_total", "Tasks that had their last run.", Counter(|s| s.spent)),
    Metric("shiftwork_timer_cancelled_total", "Tasks cancelled.", Counter(|s| s.cancelled)),
    Metric("shiftwork_timer_abandoned_total", "Tasks ended by a shutdown.", Counter(|s| s.abandoned)),
    Metric("shiftwork_timer_fired_total", "Runs started.", Counter(|s| s.fired)),
    Metric("shiftwork_timer_panicked_total", "Runs that panicked.", Counter(|s| s.panicked)),
    Metric("shiftwork_timer_failed_total", "Runs that were marked as failed.", Counter(|s| s.failed)),
    Metric("shiftwork_timer_missed_total", "Ticks missed.", Counter(|s| s.missed)),
    Metric("shiftwork_timer_deferred_total", "Runs that the executor had no room for.", Counter(|s| s.deferred)),
];

pub(super) static LATENESS: [Histogram; 1] =
    [Histogram("shiftwork_timer_lateness_seconds", "From deadline to start.")];
