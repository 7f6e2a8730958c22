//! Telling of failures, and the metrics of each job.

#[cfg(feature = "metrics")]
mod meters;

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::SystemTime;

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
    /// Whether the run has attempts left. Those still give way to the next scheduled time.
    pub has_retries_left: bool,
    /// The error with its sources, or the panic's message.
    pub error: String,
}

impl JobFailure {
    pub(crate) fn of_job(plan: &Plan, error: impl fmt::Display) -> Self {
        let (job, error) = (plan.name.to_string(), error.to_string());
        Self { job, scheduled_for: None, attempt: None, has_retries_left: false, error }
    }

    pub(crate) fn of_attempt(plan: &Plan, attempt: Attempt, error: &str) -> Self {
        Self {
            scheduled_for: Some(attempt.scheduled_for),
            attempt: Some(attempt.number),
            has_retries_left: plan.retry.delay_after(attempt.number).is_some(),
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

pub(crate) fn report(failure: &JobFailure, hook: Option<&FailureHook>) {
    let is_heard = hook.is_some_and(|hook| contain(|| hook(failure)).is_ok());
    #[cfg(feature = "tracing")]
    let is_heard = is_heard | (contain(|| trace(failure)) == Ok(true));
    if !is_heard {
        // `eprintln!` would panic if nobody reads any more.
        _ = writeln!(io::stderr(), "shiftwork: {failure}");
    }
}

/// Says whether a subscriber listens.
#[cfg(feature = "tracing")]
fn trace(JobFailure { job, attempt, has_retries_left, error, .. }: &JobFailure) -> bool {
    let message = if attempt.is_some() { "job failed" } else { "job is held up" };
    tracing::error!(target: "shiftwork::jobs", job, attempt, has_retries_left, error, "{message}");
    tracing::event_enabled!(target: "shiftwork::jobs", tracing::Level::ERROR)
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
