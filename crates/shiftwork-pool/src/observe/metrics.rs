//! The metric for each field of [`PoolStats`].

use shiftwork_monitor::Source::{Age, Counter, Gauge, Peak};
use shiftwork_monitor::{Histogram, Meters, Metric};

use crate::api::stats::PoolStats;

macro_rules! metrics {
    ($($name:literal, $help:literal, $source:expr;)*) => {
        &[$(Metric(concat!("shiftwork_pool_", $name), $help, $source)),*]
    };
}

/// The age comes first, so that a pool that knows none can leave it out.
static METRICS: &[Metric<PoolStats>] = metrics! {
    "oldest_queued_seconds", "The longest wait so far of a queued task",
        Age(|it| it.oldest_queued.unwrap_or_default());
    "threads", "Worker threads", Gauge(|it| it.threads);
    "idle_threads", "Workers without a task", Gauge(|it| it.idle);
    "active_threads", "Workers that are running a task", Gauge(|it| it.active);
    "peak_threads", "The most threads there have been at once", Peak(|it| it.peak_threads);
    "core_threads", "Threads that stay when they are idle", Gauge(|it| it.core_threads);
    "max_threads", "The most threads there may be", Gauge(|it| it.max_threads);
    "thread_limit", "How many tasks may run at once", Gauge(|it| it.thread_limit);
    "queued_tasks", "Tasks that wait for a worker", Gauge(|it| it.queued);
    "queue_capacity", "How many tasks may be queued",
        Gauge(|it| it.queue_capacity.unwrap_or(usize::MAX));
    "waiting_for_room", "Submitters that wait for room", Gauge(|it| it.waiting_for_room);
    "tasks_submitted_total", "Tasks submitted", Counter(|it| it.submitted);
    "tasks_completed_total", "Tasks that returned", Counter(|it| it.completed);
    "tasks_failed_total", "Completed tasks that said they had failed", Counter(|it| it.failed);
    "tasks_panicked_total", "Tasks that panicked", Counter(|it| it.panicked);
    "tasks_rejected_total", "Tasks that were refused", Counter(|it| it.rejected);
    "tasks_cancelled_total", "Tasks cancelled before they started", Counter(|it| it.cancelled);
    "tasks_discarded_total", "Tasks that the policy dropped", Counter(|it| it.discarded);
    "tasks_evicted_total", "Tasks pushed out of the full queue", Counter(|it| it.evicted);
    "tasks_expired_total", "Tasks that passed their start deadline", Counter(|it| it.expired);
    "tasks_shed_total", "Tasks shed under overload", Counter(|it| it.shed);
    "tasks_returned_total", "Tasks that a shutdown handed back", Counter(|it| it.returned);
    "threads_started_total", "Threads started", Counter(|it| it.threads_started);
    "threads_retired_total", "Threads that have left", Counter(|it| it.threads_retired);
    "failed_starts_total", "Threads that could not be started", Counter(|it| it.failed_starts);
};

static TIMINGS: [Histogram; 2] = [
    Histogram("shiftwork_pool_queue_wait_seconds", "Time from a task's submission to its start"),
    Histogram("shiftwork_pool_run_time_seconds", "Time from a task's start to its end"),
];

pub(super) fn meters(label: &str, has_ages: bool, has_timings: bool) -> Meters<PoolStats> {
    let metrics = if has_ages { METRICS } else { &METRICS[1..] };
    Meters::new(("pool", label), metrics, if has_timings { &TIMINGS } else { &[] })
}
