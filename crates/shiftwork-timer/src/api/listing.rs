//! Where a task is, and the table of those that have a name.

use std::fmt;
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use shiftwork_monitor::write_table;
use shiftwork_task::Outcome;

/// Where a scheduled task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimerState {
    /// It waits for its deadline, or for a thread of the executor, or is paused.
    Pending,
    /// A run is in progress.
    Running,
    /// It will not run again.
    Gone,
}

/// One row of [`NamedTasks`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedTask {
    /// The [name](crate::TimerTaskBuilder::name) that it was given.
    pub name: String,
    /// Pending or running. A task that is gone is not listed.
    pub state: TimerState,
    /// Whether it is [paused](crate::TimerHandle::pause).
    pub is_paused: bool,
    /// As for [`TimerHandle::next_run`](crate::TimerHandle::next_run).
    pub next_run: Option<SystemTime>,
    /// How its last run ended, if one has.
    pub last_outcome: Option<Outcome>,
    /// How many of its runs have ended.
    pub runs: u64,
    /// How many ticks those runs found [missed](crate::TimerStats::missed).
    pub missed: u64,
}

/// A timer's named tasks at one moment, in the order in which they were scheduled.
///
/// It is a slice of [`NamedTask`], and prints as a table:
///
/// ```text
/// TASK    STATE    NEXT RUN   LAST RUN   RUNS  MISSED
/// backup  pending  in 5h 30m  completed  12    0
/// sync    paused   -          panicked   840   3
/// ```
#[derive(Clone, Debug)]
pub struct NamedTasks {
    pub(crate) tasks: Vec<NamedTask>,
    pub(crate) taken_at: SystemTime,
}

impl Deref for NamedTasks {
    type Target = [NamedTask];

    fn deref(&self) -> &[NamedTask] {
        &self.tasks
    }
}

impl<'a> IntoIterator for &'a NamedTasks {
    type Item = &'a NamedTask;
    type IntoIter = std::slice::Iter<'a, NamedTask>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl NamedTask {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            state: TimerState::Pending,
            is_paused: false,
            next_run: None,
            last_outcome: None,
            runs: 0,
            missed: 0,
        }
    }

    fn cells(&self, now: SystemTime) -> [String; 6] {
        let state = match self.state {
            TimerState::Running => "running",
            _ if self.is_paused => "paused",
            _ => "pending",
        };
        let wait = self.next_run.map(|next| next.duration_since(now).unwrap_or_default());
        let last_run = match self.last_outcome {
            None => "-",
            Some(Outcome::Panicked) => "panicked",
            Some(Outcome::Failed) => "failed",
            Some(_) => "completed",
        };
        [
            self.name.clone(),
            state.to_owned(),
            wait.map_or_else(|| "-".to_owned(), in_words),
            last_run.to_owned(),
            self.runs.to_string(),
            self.missed.to_string(),
        ]
    }
}

fn in_words(wait: Duration) -> String {
    let seconds = wait.as_secs();
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        _ if wait.is_zero() => "now".to_owned(),
        ..60 => format!("in {wait:.0?}"),
        60..3600 => format!("in {minutes}m {}s", seconds % 60),
        3600..86_400 => format!("in {hours}h {}m", minutes % 60),
        86_400.. => format!("in {}d {}h", hours / 24, hours % 24),
    }
}

impl fmt::Display for NamedTasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("no task has a name");
        }
        let header = ["TASK", "STATE", "NEXT RUN", "LAST RUN", "RUNS", "MISSED"];
        write_table(f, header, self.iter().map(|task| task.cells(self.taken_at)))
    }
}
