//! Why a task has no result, why it was refused, and why a setting is invalid.

use std::error::Error;
use std::fmt;
use std::io::{self, ErrorKind};

use crate::cancel::Cancelled;
use crate::panic::Panic;

/// Why a task has no result.
#[derive(Debug)]
#[non_exhaustive]
pub enum TaskError {
    /// The task panicked.
    Panicked(Panic),
    /// The task never ran or, if it repeats, will not run again.
    Dropped(DropReason),
}

impl TaskError {
    /// Whether the task panicked.
    #[must_use]
    pub fn is_panic(&self) -> bool {
        matches!(self, Self::Panicked(_))
    }

    /// Whether a cancel kept the task from running.
    #[must_use]
    pub fn is_cancelled(&self) -> bool {
        matches!(self, Self::Dropped(DropReason::Cancelled))
    }

    /// Why the task was dropped, or `None` if it panicked.
    #[must_use]
    pub fn drop_reason(&self) -> Option<DropReason> {
        match self {
            Self::Panicked(_) => None,
            Self::Dropped(reason) => Some(*reason),
        }
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panicked(panic) => panic.fmt(f),
            Self::Dropped(reason) => write!(f, "the task was dropped: {reason}"),
        }
    }
}

impl Error for TaskError {}

/// For `?` in a function that returns [`io::Result`]. `downcast` gives the error back.
///
/// | The task | Kind |
/// |---|---|
/// | met a full or overloaded pool, or one that can start no thread | `ResourceBusy` |
/// | expired, or timed out waiting for room | `TimedOut` |
/// | can never be accepted as it is | `InvalidInput` |
/// | panicked, was cancelled, or met a shutdown | `Other` |
impl From<TaskError> for io::Error {
    fn from(error: TaskError) -> Self {
        Self::new(error.drop_reason().map_or(ErrorKind::Other, DropReason::io_kind), error)
    }
}

/// The kind is `Other`. It is not `Interrupted`, on which `io::copy`, `read_exact` and their kin
/// try again, so that a cancelled reader would spin for ever.
impl From<Cancelled> for io::Error {
    fn from(cancelled: Cancelled) -> Self {
        Self::other(cancelled)
    }
}

/// Why a task was dropped without running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DropReason {
    /// Its handle, or a token that it was tied to, cancelled it.
    Cancelled,
    /// A rejection policy, or whoever else held its [`Job`](crate::Job), dropped it.
    Discarded,
    /// It was pushed out of a full queue by another task.
    Evicted,
    /// It passed its start deadline, in the queue or while it waited for room.
    Expired,
    /// It waited too long in an overloaded pool.
    Shed,
    /// Its pool or timer was shut down.
    ShutDown,
    /// A worker waited for it and would have had to run it, with its stack nearly used up.
    TooDeep,
    /// It was refused.
    Rejected(RejectReason),
}

impl DropReason {
    fn io_kind(self) -> ErrorKind {
        match self {
            Self::TooDeep => io::ErrorKind::Other,
            Self::Discarded | Self::Evicted | Self::Shed => ErrorKind::ResourceBusy,
            Self::Expired => ErrorKind::TimedOut,
            Self::Cancelled | Self::ShutDown => ErrorKind::Other,
            Self::Rejected(reason) => reason.io_kind(),
        }
    }
}

impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancelled => "it was cancelled",
            Self::Discarded => "it was discarded",
            Self::Evicted => "it was evicted from a full queue",
            Self::Expired => "it expired in the queue",
            Self::Shed => "it was shed under overload",
            Self::ShutDown => "its pool or timer was shut down",
            Self::TooDeep => "joins are nested too deeply for the worker's `stack_size`",
            Self::Rejected(reason) => return write!(f, "it was rejected, as {reason}"),
        })
    }
}

/// Why a task was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RejectReason {
    /// There is no room now.
    Full,
    /// No room came within the time-out.
    TimedOut,
    /// The task would not fit even in the empty queue.
    TooLarge,
    /// No task will ever be accepted again.
    ShutDown,
    /// There is no thread to run it, and none could be started.
    NoThread,
    /// It has a priority, and the pool's queue is first in, first out.
    NoPriorities,
    /// It is periodic, and its period is zero.
    ZeroPeriod,
    /// It is awaited, and its policy would run it on the thread that polls.
    CallerCannotRun,
}

impl RejectReason {
    pub(crate) fn io_kind(self) -> ErrorKind {
        match self {
            // Not `WouldBlock`, which tells async code that a wake-up is on its way.
            Self::Full | Self::NoThread => ErrorKind::ResourceBusy,
            Self::TimedOut => ErrorKind::TimedOut,
            Self::TooLarge | Self::NoPriorities | Self::ZeroPeriod | Self::CallerCannotRun => {
                ErrorKind::InvalidInput
            }
            // Not `BrokenPipe`, which many programs take for a successful end.
            Self::ShutDown => ErrorKind::Other,
        }
    }
}

impl fmt::Display for RejectReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "the pool or timer is full",
            Self::TimedOut => "the pool or timer stayed full until the wait timed out",
            Self::TooLarge => "the task is too large for the queue",
            Self::ShutDown => "the pool or timer is shut down",
            Self::NoThread => "no thread could be started",
            Self::NoPriorities => "it has a priority, and the pool was built without priorities",
            Self::ZeroPeriod => "the period of a periodic task must not be zero",
            Self::CallerCannotRun => {
                "it is awaited, and its policy would run it on the thread that polls"
            }
        })
    }
}

/// A setting is invalid. Nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigError {
    /// More core threads than the maximum.
    CoreAboveMax {
        /// The core threads asked for.
        core: usize,
        /// The maximum asked for.
        max: usize,
    },
    /// The named setting is zero, and must not be.
    Zero(&'static str),
    /// The two named settings contradict each other.
    Conflict(&'static str, &'static str),
    /// A thread name contains a NUL character.
    NulInName,
    /// The queue given to a pool already holds jobs.
    QueueNotEmpty,
    /// The system does not let a thread take the priority that was asked for.
    PriorityRefused(ErrorKind),
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CoreAboveMax { core, max } => {
                write!(f, "`core_threads` ({core}) is above `max_threads` ({max})")
            }
            Self::Zero(setting) => write!(f, "`{setting}` must not be zero"),
            Self::Conflict(one, other) => write!(f, "`{one}` cannot be combined with `{other}`"),
            Self::NulInName => f.write_str("`name` must not contain a NUL character"),
            Self::QueueNotEmpty => f.write_str("`queue` must be given an empty queue"),
            Self::PriorityRefused(kind) => {
                write!(f, "the system refused `thread_priority`: {kind}")
            }
        }
    }
}

impl Error for ConfigError {}
