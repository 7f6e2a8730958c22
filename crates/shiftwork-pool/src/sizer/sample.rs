//! What the sizer is told, and what it answers.

use std::fmt;
use std::time::Duration;

use shiftwork_sync::Tick;

/// The pool's counts at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) now: Tick,
    /// Sampling had stopped because the pool was idle, so the time since the last one is left out.
    pub(crate) resumed: bool,
    /// Tasks that have run, in all. Not those that were dropped without running.
    pub(crate) ended: u64,
    /// Tasks that only the limit, or a failed thread start, keeps from running.
    pub(crate) queued: usize,
    /// A submitter waits for room, or was refused since the last sample.
    pub(crate) lacked_room: bool,
    /// Workers with a task.
    pub(crate) busy: usize,
    /// Workers, with those that are starting.
    pub(crate) threads: usize,
    pub(crate) core: usize,
    pub(crate) max: usize,
    /// Of the whole process.
    pub(crate) cpu_time: Option<Duration>,
    /// As from `available_parallelism`, which follows a quota.
    pub(crate) cpus: usize,
}

impl Sample {
    pub(super) fn has_waiters(&self) -> bool {
        self.queued > 0 || self.lacked_room
    }

    pub(super) fn bound(&self, limit: usize) -> usize {
        limit.max(self.core).min(self.max).max(1)
    }

    pub(super) fn is_mostly_used(&self, busy_cpus: f64) -> bool {
        busy_cpus > 0.75 * self.cpus as f64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Decision {
    /// How many tasks may run at once: within the bounds, and at least 1.
    pub(crate) limit: usize,
    /// When to sample again, if the pool still has work then.
    pub(crate) next_sample: Tick,
    /// Present exactly if the limit changed.
    pub(crate) reason: Option<Reason>,
}

/// Why the limit changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Bounds,
    TryMore,
    TryFewer,
    MoreDidNotPay,
    FewerWereSlower,
    Stall,
    CpusFull,
    NoThreads,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bounds => "the bounds changed",
            Self::TryMore => "trying more threads",
            Self::TryFewer => "trying fewer threads",
            Self::MoreDidNotPay => "more threads did not pay",
            Self::FewerWereSlower => "fewer threads were slower",
            Self::Stall => "tasks wait and none ends",
            Self::CpusFull => "tasks slowed down and the CPUs are full",
            Self::NoThreads => "no more threads could start",
        })
    }
}
