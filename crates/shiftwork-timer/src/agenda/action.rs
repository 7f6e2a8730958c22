//! The two kinds of user code that a timer holds.

use shiftwork_task::internal::{Dispatch, Report};
use shiftwork_task::{DropReason, Job, TaskError};

use crate::repeat::repeating::Repeating;

pub(crate) enum Action {
    Once(Job),
    Repeating(Box<dyn Repeating>),
}

impl Action {
    /// Drops the closure, and tells its handle why. No lock may be held.
    pub(crate) fn discard(self, reason: DropReason, report: Report<'_>) {
        let finished = match self {
            Self::Once(job) => Some(job.discard(reason, report)),
            Self::Repeating(task) => task.end(Err(TaskError::Dropped(reason)), report),
        };
        if let Some(finished) = finished {
            finished.announce(report);
        }
    }
}
