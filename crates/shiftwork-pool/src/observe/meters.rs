//! The names and units of the pool's metrics.

use metrics::{Counter, Gauge, Histogram, Unit};
use shiftwork_task::internal::Ending;

use crate::stats::{ENDING_NAMES, ending_index};

pub(super) struct Meters {
    threads: Gauge,
    idle: Gauge,
    active: Gauge,
    pub(super) peak_threads: Gauge,
    pub(super) queued: Gauge,
    pub(super) submitted: Counter,
    endings: [Counter; ENDING_NAMES.len()],
    pub(super) threads_started: Counter,
    pub(super) threads_retired: Counter,
    pub(super) failed_starts: Counter,
    pub(super) queue_wait: Histogram,
    pub(super) run_time: Histogram,
}

impl Meters {
    /// Gauges only ever move by differences, so pools with one label add up.
    pub(super) fn register(pool: &str, timings: bool) -> Self {
        let labels = [("pool", pool.to_owned())];
        let gauge = |name: &str, help: &'static str| {
            let name = format!("shiftwork_pool_{name}");
            metrics::describe_gauge!(name.clone(), Unit::Count, help);
            metrics::gauge!(name, &labels)
        };
        let counter = |name: &str, help: String| {
            let name = format!("shiftwork_pool_{name}_total");
            metrics::describe_counter!(name.clone(), Unit::Count, help);
            metrics::counter!(name, &labels)
        };
        let histogram = |name: &str, help: &'static str| {
            if !timings {
                return Histogram::noop();
            }
            let name = format!("shiftwork_pool_{name}_seconds");
            metrics::describe_histogram!(name.clone(), Unit::Seconds, help);
            metrics::histogram!(name, &labels)
        };
        Self {
            threads: gauge("threads", "Worker threads"),
            idle: gauge("idle_threads", "Workers without a task"),
            active: gauge("active_threads", "Workers that are running a task"),
            peak_threads: gauge("peak_threads", "The most threads there have been at once"),
            queued: gauge("queued_tasks", "Tasks that are submitted and have not started"),
            submitted: counter("tasks_submitted", "Tasks submitted".into()),
            endings: ENDING_NAMES
                .map(|how| counter(&format!("tasks_{how}"), format!("Tasks {how}"))),
            threads_started: counter("threads_started", "Threads started".into()),
            threads_retired: counter("threads_retired", "Threads that have left".into()),
            failed_starts: counter("failed_starts", "Threads that could not be started".into()),
            queue_wait: histogram("queue_wait", "Time from a task's submission to its start"),
            run_time: histogram("run_time", "Time from a task's start to its end"),
        }
    }

    pub(super) fn count(&self, ending: Ending) {
        self.endings[ending_index(ending)].increment(1);
    }

    pub(super) fn staff(&self, more_threads: f64) {
        self.threads.increment(more_threads);
        self.idle.increment(more_threads);
    }

    pub(super) fn occupy(&self, more_workers: f64) {
        self.active.increment(more_workers);
        self.idle.decrement(more_workers);
    }
}
