//! What the sizer is told, and what it answers.

use std::fmt;
use std::time::Duration;

use shiftwork_sync::Tick;

/// The pool's counts at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// By the pool's clock.
    pub now: Tick,
    /// Sampling had stopped because the pool was idle, so the time since the last one is left out.
    pub resumed: bool,
    /// Tasks that have run, in all. Not those that were dropped without running.
    pub ended: u64,
    /// Those of them that neither panicked nor said that they failed. Only these are throughput.
    pub succeeded: u64,
    /// Tasks that only the limit, or a failed thread start, keeps from running.
    pub queued: usize,
    /// A submitter waits for room, or was refused since the last sample.
    pub lacked_room: bool,
    /// Workers with a task.
    pub busy: usize,
    /// Workers, with those that are starting.
    pub threads: usize,
    /// The lowest limit.
    pub core: usize,
    /// The highest limit.
    pub max: usize,
    /// Of the whole process.
    pub cpu_time: Option<Duration>,
    /// How many workers are on a CPU or wait for one, if that is known. It may be an estimate.
    pub computing: Option<f64>,
    /// As from `available_parallelism`, which follows a quota.
    pub cpus: usize,
}

impl Sample {
    pub(crate) fn has_waiters(&self) -> bool {
        self.queued > 0 || self.lacked_room
    }

    pub(crate) fn bound(&self, limit: usize) -> usize {
        limit.max(self.core).min(self.max).max(1)
    }

    pub(crate) fn is_mostly_used(&self, busy_cpus: f64) -> bool {
        busy_cpus > 0.75 * self.cpus as f64
    }
}

/// The answer to a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    /// How many tasks may run at once: within the bounds, and at least 1.
    pub limit: usize,
    /// When to sample again, if the pool still has work then.
    pub next_sample: Tick,
    /// Present exactly if the limit changed.
    pub reason: Option<Reason>,
}

/// Why the limit changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each has its words in `Display`")]
pub enum Reason {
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
