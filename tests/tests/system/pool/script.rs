//! The words in which settings, steps and predictions are written. Times are in ticks.

use shiftwork::{DropReason, Growth, RejectReason};
use shiftwork_tests::Policy;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) core: usize,
    pub(crate) max: usize,
    pub(crate) keep_alive: u32,
    pub(crate) core_timeout: bool,
    pub(crate) growth: Growth,
    pub(crate) capacity: Option<usize>,
    pub(crate) custom_queue: bool,
    pub(crate) priorities: bool,
    pub(crate) policy: Policy,
    pub(crate) start_within: Option<u32>,
}

/// On a worker it runs until [`Step::Finish`]. On its submitter it returns at once.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Task {
    pub(crate) has_handle: bool,
    pub(crate) priority: Option<i32>,
    pub(crate) start_within: Option<u32>,
}

/// Tasks are numbered from 0, in the order of their submission.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Submit(Task),
    Finish { id: usize, panics: bool },
    Advance(u32),
    Prestart,
    Resize { core: usize, max: usize },
    CoreTimeout(bool),
    Cancel(usize),
    TryJoin(usize),
    Shutdown,
    ShutdownNow,
}

/// What a step's call returns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Ok,
    Invalid,
    Refused(RejectReason),
    /// The submitter waits for room, or the joined task has not ended.
    Pending,
    Started(usize),
    Cancelled(bool),
    Joined(Fate),
    Returned(Vec<usize>),
}

/// The one place where a task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// With a submitter that waits for room.
    Blocked,
    Queued,
    Running,
    Completed,
    Panicked,
    RanOnCaller,
    Refused,
    Returned,
    Dropped(DropReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Running,
    ShutDown,
    Terminated,
}

/// A pool at rest: every worker is inside a task or idle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct State {
    pub(crate) threads: usize,
    pub(crate) phase: Phase,
    pub(crate) fates: Vec<Fate>,
}
