//! Telling of failures, and the metrics of each job.

#[cfg(feature = "metrics")]
mod meters;

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::SystemTime;

#[cfg(any(feature = "metrics", feature = "tracing"))]
use crate::error::contain;
use crate::plan::Plan;
use crate::record::{Attempt, JobOutcome, Record};

pub(crate) type FailureHook = Box<dyn Fn(&JobFailure) + Send + Sync>;

/// What [`on_failure`](crate::JobsBuilder::on_failure) is told. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobFailure {
    /// The job's name.
    pub job: String,
    /// The time that the run was for. It is `None` if the trouble is not a run's, such as a store
    /// that cannot be reached.
    pub scheduled_for: Option<SystemTime>,
    /// Which attempt of that run it was, from 1.
    pub attempt: Option<u32>,
    /// Whether the store holds a retry of this run. It holds none after the last attempt, or if the
    /// next scheduled time would come first.
    pub will_retry: bool,
    /// The error with its sources, or the panic's message.
    pub error: String,
}

impl JobFailure {
    pub(crate) fn of_job(plan: &Plan, error: impl fmt::Display) -> Self {
        let (job, error) = (plan.name.to_string(), error.to_string());
        Self { job, scheduled_for: None, attempt: None, will_retry: false, error }
    }

    /// `record` is from after the attempt, unless the store has failed.
    pub(crate) fn of_attempt(
        plan: &Plan,
        attempt: Attempt,
        error: &str,
        record: Option<&Record>,
    ) -> Self {
        let next =
            record.map(|it| [it.waiting.map(|it| it.attempt), it.claim.map(|it| it.attempt)]);
        let is_retry = |next: Attempt| {
            next.scheduled_for == attempt.scheduled_for && next.number > attempt.number
        };
        Self {
            scheduled_for: Some(attempt.scheduled_for),
            attempt: Some(attempt.number),
            will_retry: next.into_iter().flatten().flatten().any(is_retry),
            ..Self::of_job(plan, error)
        }
    }
}

impl fmt::Display for JobFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { job, error, .. } = self;
        match self.attempt {
            Some(attempt) => write!(f, "job {job:?} failed on attempt {attempt}: {error:?}"),
            None => write!(f, "job {job:?} is held up: {error:?}"),
        }
    }
}

pub(crate) fn print(failure: &JobFailure) {
    // `eprintln!` would panic if nobody reads any more.
    _ = writeln!(io::stderr(), "shiftwork: {failure}");
}

/// Says whether a subscriber listens.
#[cfg(feature = "tracing")]
pub(crate) fn trace(JobFailure { job, attempt, will_retry, error, .. }: &JobFailure) -> bool {
    let message = if attempt.is_some() { "job failed" } else { "job is held up" };
    let is_heard = contain(|| {
        tracing::error!(target: "shiftwork::jobs", job, attempt, will_retry, error, "{message}");
        tracing::event_enabled!(target: "shiftwork::jobs", tracing::Level::ERROR)
    });
    is_heard == Ok(true)
}

#[cfg(not(feature = "tracing"))]
pub(crate) fn trace(_: &JobFailure) -> bool {
    false
}

/// `after` is the record as this process has read or written it, and `before` what it found.
#[allow(unused_variables, reason = "each feature uses its own")]
pub(crate) fn record_seen(job: &Arc<str>, before: &Record, after: &Record) {
    #[cfg(feature = "tracing")]
    if after.left_out > before.left_out {
        let job = &**job;
        _ = contain(|| tracing::warn!(target: "shiftwork::jobs", job, "run left out as too late"));
    }
    #[cfg(feature = "metrics")]
    let _ = contain(|| meters::publish(job, before, after));
}

#[allow(unused_variables, reason = "only a feature uses them")]
pub(crate) fn attempt_recorded(job: &Arc<str>, outcome: JobOutcome) {
    #[cfg(feature = "metrics")]
    let _ = contain(|| meters::count_attempt(job, outcome));
}

#[allow(unused_variables, reason = "only a feature uses it")]
pub(crate) fn store_failed(job: &Arc<str>) {
    #[cfg(feature = "metrics")]
    let _ = contain(|| meters::count_store_error(job));
}
