//! What user code is told about a run, and what it answers.

use std::cell::Cell;
use std::time::{Duration, Instant};

use shiftwork_task::Outcome;

/// What a task given to [`schedule_repeating`](crate::Scheduler::schedule_repeating) does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next<T = ()> {
    /// Runs again, this long after the end of this run.
    After(Duration),
    /// Ends, and gives this value to its handle.
    Stop(T),
}

/// What a repeating task knows about its current run.
#[derive(Debug)]
pub struct TimerRun {
    pub(crate) number: u64,
    pub(crate) lateness: Duration,
    pub(crate) missed: u64,
    pub(crate) cancelled: Cell<bool>,
}

impl TimerRun {
    /// Counts the task's runs, from 1.
    #[must_use]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// How long after its deadline this run started. Jitter is part of the deadline.
    #[must_use]
    pub fn lateness(&self) -> Duration {
        self.lateness
    }

    /// How many later ticks were already due when this run started.
    ///
    /// At a fixed rate, [`MissedTicks`](crate::MissedTicks) says whether they will run. On a
    /// [`WallSchedule`](crate::WallSchedule) they never do, and the count stops at 1,000.
    #[must_use]
    pub fn missed(&self) -> u64 {
        self.missed
    }

    /// Cancels the task as this run ends.
    pub fn cancel(&self) {
        self.cancelled.set(true);
    }
}

/// The run that has just ended, as the schedule of
/// [`schedule_custom`](crate::Scheduler::schedule_custom) sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LastRun {
    /// Counts the task's runs, from 1.
    pub number: u64,
    /// When it was due, without jitter.
    pub due: Instant,
    /// When it started.
    pub started: Instant,
    /// When it ended.
    pub ended: Instant,
    /// Whether it completed, failed or panicked.
    pub outcome: Outcome,
}
