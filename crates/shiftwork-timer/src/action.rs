//! The two kinds of user code that a timer holds, and how it parts with them.

use std::sync::Arc;

use shiftwork_task::internal::{Dispatch, Finished, Task};
use shiftwork_task::{DropReason, Job};

use crate::engine::Engine;
use crate::repeating::Repeating;

pub(crate) enum Action {
    Once(Job),
    Repeating(Box<dyn Repeating>),
}

impl Action {
    /// Wins the claim of a one-shot's own task, if it has one, and returns that.
    #[inline]
    pub(crate) fn claim(&mut self) -> Option<&Arc<Task>> {
        let Self::Once(job) = self else { return None };
        job.claim();
        job.task()
    }

    /// Drops the closure, and tells its handle why. No lock may be held.
    #[inline]
    pub(crate) fn discard(self, reason: DropReason, timer: &Engine) {
        let report = timer.reporter();
        let finished = match self {
            Self::Once(job) => Some(job.discard(reason, &report)),
            Self::Repeating(task) => task.end(reason, &report),
        };
        announce(finished, timer);
    }

    /// A job that runs the task once. Unless that gives a result, its handle gets `reason`.
    pub(crate) fn into_job(self, reason: DropReason, timer: &Arc<Engine>) -> Job {
        let mut job = match self {
            Self::Once(job) => job,
            Self::Repeating(task) => Job::with_fallback(
                (task, Arc::clone(timer)),
                move |(mut task, timer)| {
                    task.run(timer.clock.now(), &timer.clock, &timer.reporter());
                    Self::Repeating(task).discard(reason, &timer);
                },
                |(task, timer), reason| Self::Repeating(task).discard(reason, &timer),
            ),
        };
        job.set_drop_reason(reason);
        job
    }
}

/// Wakes whoever waits for a task that has ended. No lock may be held.
#[inline]
pub(crate) fn announce(finished: Option<Finished>, timer: &Engine) {
    if let Some(finished) = finished {
        finished.announce(&timer.reporter());
    }
}
