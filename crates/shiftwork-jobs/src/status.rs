//! What whoever is on call sees of the jobs.

use std::fmt;
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use shiftwork_monitor::write_table;

use crate::record::{JobOutcome, Record, between};
use crate::rules::Rules;

/// What a job is doing. The first that applies counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobState {
    /// Some process has a claim on a run.
    Running,
    /// It is [paused](crate::Jobs::pause).
    Paused,
    /// A retry waits for its time.
    Retrying,
    /// It waits for its next time, or to be run by hand.
    Idle,
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Retrying => "retrying",
            Self::Idle => "idle",
        })
    }
}

/// A job's record at one moment. "Last" means the last attempt that has ended, in any process.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobStatus {
    /// The job's name.
    pub name: String,
    /// What it is doing.
    pub state: JobState,
    /// Whether it is paused, which it can be during a run too.
    pub is_paused: bool,
    /// When its next run or retry is due, with jitter.
    pub next_run: Option<SystemTime>,
    /// When the run in progress was claimed.
    pub running_since: Option<SystemTime>,
    /// The [process](crate::JobsBuilder::runner) that has the claim, or had the last one.
    pub runner: Option<String>,
    /// When the last attempt started.
    pub last_start: Option<SystemTime>,
    /// How long it took, unless its process was lost.
    pub last_duration: Option<Duration>,
    /// How it ended.
    pub last_outcome: Option<JobOutcome>,
    /// When the last attempt that succeeded ended.
    pub last_success: Option<SystemTime>,
    /// The first 2,000 bytes of why an attempt last failed. A success leaves it as it is.
    pub last_error: Option<String>,
    /// How many attempts have failed since the last success.
    pub failures_in_a_row: u64,
    /// How many times got no run because a later one had come, up to 1,000 for each gap.
    pub missed: u64,
    /// How many runs were too late for [`start_within`](crate::JobBuilder::start_within).
    pub left_out: u64,
}

impl JobStatus {
    pub(crate) fn new(rules: Rules<'_>, record: &Record) -> Self {
        let state = match record.waiting {
            _ if record.claim.is_some() => JobState::Running,
            _ if record.is_paused => JobState::Paused,
            Some(waiting) if waiting.attempt.number > 1 => JobState::Retrying,
            _ => JobState::Idle,
        };
        Self {
            name: rules.plan.name.to_string(),
            state,
            is_paused: record.is_paused,
            next_run: rules.next_run(record),
            running_since: record.claim.map(|claim| claim.since),
            runner: record.runner.clone(),
            last_start: record.last_start,
            last_duration: record.last_duration,
            last_outcome: record.last_outcome,
            last_success: record.last_success,
            last_error: record.last_error.clone(),
            failures_in_a_row: record.failures_in_a_row,
            missed: record.missed,
            left_out: record.left_out,
        }
    }

    fn cells(&self, now: SystemTime) -> [String; 10] {
        let ago = |time| format!("{} ago", in_words(between(time, now)));
        let ahead = |time| match between(now, time) {
            Duration::ZERO => "now".to_owned(),
            wait => format!("in {}", in_words(wait)),
        };
        let state = match self.running_since {
            Some(since) => format!("running for {}", in_words(between(since, now))),
            None => self.state.to_string(),
        };
        [
            Some(self.name.clone()),
            Some(state),
            self.next_run.map(ahead),
            self.last_start.map(ago),
            self.last_duration.map(in_words),
            self.last_outcome.map(|outcome| outcome.to_string()),
            self.last_success.map(ago),
            Some(self.failures_in_a_row.to_string()),
            self.runner.clone(),
            self.last_error.clone(),
        ]
        .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
    }
}

/// A slice of [`JobStatus`], which prints as a table.
///
/// ```text
/// JOB     STATE     NEXT RUN   LAST START   TOOK   OUTCOME    LAST SUCCESS  FAILURES  RUNNER    LAST ERROR
/// backup  idle      in 5h 30m  18h 30m ago  4m 2s  succeeded  18h 25m ago   0         db-1:412  -
/// upload  retrying  in 17s     3s ago       210ms  failed     1h 0m ago     2         db-2:97   connection reset
/// ```
#[derive(Clone, Debug)]
pub struct JobList {
    pub(crate) jobs: Vec<JobStatus>,
    pub(crate) taken_at: SystemTime,
}

impl Deref for JobList {
    type Target = [JobStatus];

    fn deref(&self) -> &[JobStatus] {
        &self.jobs
    }
}

impl IntoIterator for JobList {
    type Item = JobStatus;
    type IntoIter = std::vec::IntoIter<JobStatus>;

    fn into_iter(self) -> Self::IntoIter {
        self.jobs.into_iter()
    }
}

impl<'a> IntoIterator for &'a JobList {
    type Item = &'a JobStatus;
    type IntoIter = std::slice::Iter<'a, JobStatus>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Display for JobList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = [
            "JOB",
            "STATE",
            "NEXT RUN",
            "LAST START",
            "TOOK",
            "OUTCOME",
            "LAST SUCCESS",
            "FAILURES",
            "RUNNER",
            "LAST ERROR",
        ];
        write_table(f, header, self.iter().map(|job| job.cells(self.taken_at)))
    }
}

fn in_words(time: Duration) -> String {
    let seconds = time.as_secs();
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        0 => format!("{}ms", time.as_millis()),
        1..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m {}s", seconds % 60),
        3600..172_800 => format!("{hours}h {}m", minutes % 60),
        172_800.. => format!("{}d {}h", hours / 24, hours % 24),
    }
}
