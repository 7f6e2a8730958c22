//! The names and units of the pool's metrics.

use std::cell::Cell;

use metrics::{Counter, Gauge, Histogram, IntoF64, Unit};
use shiftwork_task::internal::Ending;

use super::levels::Levels;
use super::peak::PeakGauge;
use crate::stats::{ENDING_NAMES, ending_index};

/// What "no limit" counts as. Unlike infinity, it can be added and taken away exactly.
const NO_LIMIT: f64 = 1e12;

pub(super) struct Meters {
    pub(super) are_recorded: bool,
    threads: Gauge,
    idle: Gauge,
    active: Gauge,
    /// None if nobody records it.
    pub(super) peak_threads: Option<PeakGauge>,
    pub(super) queued: Gauge,
    levels: [Gauge; 5],
    pub(super) oldest_queued: Gauge,
    pub(super) submitted: Counter,
    endings: [Counter; ENDING_NAMES.len()],
    pub(super) threads_started: Counter,
    pub(super) threads_retired: Counter,
    pub(super) failed_starts: Counter,
    pub(super) queue_wait: Histogram,
    pub(super) run_time: Histogram,
}

impl Meters {
    /// Gauges other than the peak and the age move by differences, so pools with one label add up.
    pub(super) fn register(pool: &str, timings: bool, has_ages: bool) -> Self {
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
        let oldest_queued = has_ages.then(|| {
            let name = "shiftwork_pool_oldest_queued_seconds";
            metrics::describe_gauge!(name, Unit::Seconds, "The wait of the oldest queued task");
            metrics::gauge!(name, &labels)
        });
        let threads = gauge("threads", "Worker threads");
        let are_recorded = is_recorded(&threads);
        let peak = gauge("peak_threads", "The most threads there have been at once");
        Self {
            are_recorded,
            threads,
            idle: gauge("idle_threads", "Workers without a task"),
            active: gauge("active_threads", "Workers that are running a task"),
            peak_threads: are_recorded.then(|| PeakGauge::new(peak, pool)),
            queued: gauge("queued_tasks", "Tasks that are submitted and have not started"),
            levels: [
                gauge("core_threads", "Threads that stay when they are idle"),
                gauge("max_threads", "The most threads there may be"),
                gauge("thread_limit", "How many tasks may run at once"),
                gauge("queue_capacity", "How many tasks may be queued"),
                gauge("waiting_for_room", "Submitters that wait for room"),
            ],
            oldest_queued: oldest_queued.unwrap_or_else(Gauge::noop),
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

    pub(super) fn move_levels(&self, from: Levels, to: Levels) {
        let values = |it: Levels| {
            let capacity = it.queue_capacity.unwrap_or(usize::MAX);
            [it.core_threads, it.max_threads, it.thread_limit, capacity, it.waiting_for_room].map(
                |count| if count == usize::MAX { NO_LIMIT } else { NO_LIMIT.min(count as f64) },
            )
        };
        for ((gauge, from), to) in self.levels.iter().zip(values(from)).zip(values(to)) {
            if from != to {
                gauge.increment(to - from);
            }
        }
        if to == Levels::ZERO {
            self.oldest_queued.set(0);
        }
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

/// Whether a recorder is installed. The stand-in for none has no fields, and its
/// gauges never ask for their values.
fn is_recorded(gauge: &Gauge) -> bool {
    struct Probe<'a>(&'a Cell<bool>);

    impl IntoF64 for Probe<'_> {
        fn into_f64(self) -> f64 {
            self.0.set(true);
            0.0
        }
    }
    let was_asked = Cell::new(false);
    gauge.increment(Probe(&was_asked));
    was_asked.get() || metrics::with_recorder(|recorder| size_of_val(recorder) > 0)
}
