//! What a task asks of the pool, scope or timer that it was given to.

use std::sync::Arc;
use std::task::Waker;

use shiftwork_sync::Deadline;

use super::Task;
use crate::error::TaskError;
use crate::info::Ending;

/// The pool, scope or timer that a task was submitted to, as its handle sees it.
pub trait Owner: Send + Sync {
    /// If the task still waits here: frees its place, and drops it as cancelled.
    /// Says whether that kept it from running.
    fn withdraw(&self, task: &Arc<Task>) -> bool;

    /// Takes an error that the task's handle was dropped without seeing.
    fn unobserved(&self, error: TaskError);

    /// This thread is about to wait for `task`, and offers to run it instead.
    ///
    /// After [`Help::Later`] the caller asks again with a waker, which the
    /// owner wakes when it is worth asking once more.
    fn help(&self, _task: &Arc<Task>, _need: Need, _ask_again: Option<&Waker>) -> Help {
        Help::NotNeeded
    }

    /// Drops the tasks that are past their start deadline, if no thread of its own
    /// can. Returns when a thread that waits for a task should call this again.
    fn expire_overdue(&self) -> Deadline {
        Deadline::NEVER
    }

    /// Whether a worker may go from one run of a timer to the next without a task for each: nothing
    /// here looks at single tasks, and none waits but for the timer's `carriers`.
    fn allows_streak(&self, _carriers: usize) -> bool {
        false
    }

    /// Counts such a run as a task that was submitted and has ended.
    fn count_streak_run(&self, _ending: Ending) {}
}

/// What a thread that offers its help is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It cannot go on without this task.
    ThisTask,
    /// Any of several will do. A task may run for any length of time, so this
    /// thread should run one only if no other thread is free to.
    AnyTask,
}

/// The answer to an offer of help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Help {
    /// The task has ended.
    Given,
    /// Another thread sees to it.
    NotNeeded,
    /// It may not start yet.
    Later,
    /// It cannot start before the task that waits for it has ended.
    Never,
}
