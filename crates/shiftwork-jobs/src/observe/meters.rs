//! A job's record, through the `metrics` crate.
//!
//! Jobs are rare, so no handle is kept: each value goes to the recorder that is installed then, and
//! brings back a series that an exporter has dropped.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use metrics::Label;

use crate::record::{JobOutcome, Record, between};

/// A metric's name, its description, and its value.
type Metric<T> = (&'static str, &'static str, fn(&Record) -> T);

const GAUGES: [Metric<f64>; 6] = [
    ("shiftwork_job_last_success_timestamp_seconds", "The last success's end, or 0.", |it| {
        it.last_success.map_or(0.0, timestamp)
    }),
    ("shiftwork_job_registered_timestamp_seconds", "The first registration.", |it| {
        timestamp(it.registered_at)
    }),
    ("shiftwork_job_last_duration_seconds", "How long the last attempt took.", |it| {
        it.last_duration.unwrap_or_default().as_secs_f64()
    }),
    ("shiftwork_job_failures_in_a_row", "Failed attempts since the last success.", |it| {
        it.failures_in_a_row as f64
    }),
    ("shiftwork_job_running", "1 while a process has a claim.", |it| it.claim.is_some().into()),
    ("shiftwork_job_paused", "1 during a pause.", |it| it.is_paused.into()),
];

const COUNTERS: [Metric<u64>; 2] = [
    ("shiftwork_job_missed_total", "Times that a later one stood in for.", |it| it.missed),
    ("shiftwork_job_left_out_total", "Runs that were too late to start.", |it| it.left_out),
];

pub(super) fn publish(job: &Arc<str>, before: &Record, after: &Record) {
    for (name, description, value) in GAUGES {
        metrics::describe_gauge!(name, description);
        metrics::gauge!(name, vec![label(job)]).set(value(after));
    }
    for (name, description, value) in COUNTERS {
        count(name, description, vec![label(job)], value(after) - value(before));
    }
}

pub(super) fn count_attempt(job: &Arc<str>, outcome: JobOutcome) {
    let labels = vec![label(job), Label::new("outcome", outcome.as_str())];
    count("shiftwork_job_attempts_total", "Attempts that this process recorded.", labels, 1);
}

pub(super) fn count_store_error(job: &Arc<str>) {
    count("shiftwork_job_store_errors_total", "Calls that the store failed.", vec![label(job)], 1);
}

fn count(name: &'static str, description: &'static str, labels: Vec<Label>, more: u64) {
    metrics::describe_counter!(name, description);
    metrics::counter!(name, labels).increment(more);
}

/// Prometheus has a label `job` of its own.
fn label(job: &Arc<str>) -> Label {
    Label::new("job_name", Arc::clone(job))
}

fn timestamp(time: SystemTime) -> f64 {
    between(UNIX_EPOCH, time).as_secs_f64()
}
