//! A unit of work, as queues and executors see it.

mod closure;
mod dispatch;

use std::cell::Cell;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

pub use self::closure::Closure;
pub use self::dispatch::Dispatch;
use crate::error::DropReason;
use crate::info::{Describe, Ending, Label, Outcome, TaskInfo};
use crate::task::{Permit, Task};

/// A task that has not run yet: what queues hold and refusals give back.
///
/// It is four words long, and holds a closure of up to three words without
/// allocating. Dropping it resolves its handle, if it has one, and never panics.
#[must_use = "a job does nothing until it is run"]
pub struct Job(Kind);

/// Nested, so that it needs only the one value that a closure's last word never has.
enum Kind {
    Bare(Closure<3>),
    Indirect(Indirect),
}

enum Indirect {
    Task(Permit),
    /// The label stands in for what the job itself says. Labels never nest.
    Labelled(Box<(Job, Label)>),
}

impl Job {
    /// A job that calls `task`.
    #[inline]
    pub fn new(task: impl FnOnce() + Send + 'static) -> Self {
        Self(Kind::Bare(Closure::new(task)))
    }

    #[inline]
    pub(crate) fn for_task(task: Arc<Task>) -> Self {
        Self(Kind::Indirect(Indirect::Task(Permit::new(task, Some(DropReason::Discarded)))))
    }

    /// Runs the job on this thread, unless it has been cancelled.
    ///
    /// # Panics
    ///
    /// If the job panics, and has no handle, pool or timer to report that to.
    pub fn run(self) {
        let unreported = Cell::new(None);
        let finished = self.dispatch(&|panic| unreported.set(unreported.take().or(Some(panic))));
        // The task that runs this job, if any, is the only one that a pool can count.
        if finished.ending == Ending::Ran(Outcome::Failed) {
            crate::mark_failed();
        }
        finished.announce(&drop);
        if let Some(panic) = unreported.take() {
            panic.resume();
        }
    }

    /// The job's name, priority and weight, for a queue or a policy to go by.
    #[inline]
    #[must_use]
    pub fn info(&self) -> &TaskInfo {
        static NONE: TaskInfo = TaskInfo::NONE;
        match self.label() {
            Some(label) => &label.info,
            None => self.task().map_or(&NONE, |task| task.info()),
        }
    }

    #[inline]
    fn permit(&self) -> Option<&Permit> {
        let job =
            if let Kind::Indirect(Indirect::Labelled(both)) = &self.0 { &both.0 } else { self };
        if let Kind::Indirect(Indirect::Task(permit)) = &job.0 { Some(permit) } else { None }
    }

    #[inline]
    fn permit_mut(&mut self) -> Option<&mut Permit> {
        match &mut self.0 {
            Kind::Bare(_) => None,
            Kind::Indirect(Indirect::Task(permit)) => Some(permit),
            Kind::Indirect(Indirect::Labelled(both)) => both.0.permit_mut(),
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("info", self.info()).finish_non_exhaustive()
    }
}

// What a job captures can only be reached by consuming the job.
impl UnwindSafe for Job {}
impl RefUnwindSafe for Job {}
