//! What an executor does with a job: label it, claim it, then run it or drop it.

use std::sync::Arc;

use super::{Closure, Indirect, Job, Kind};
use crate::cancel::CancelToken;
use crate::error::DropReason;
use crate::info::Label;
use crate::panic::Report;
use crate::task::{Finished, Permit, Task};

/// The methods of [`Job`] that only shiftwork's executors use.
pub trait Dispatch: Sized {
    /// A second job for `task`. Running it runs the task, if that has not started,
    /// and dropping it does nothing.
    fn spare(task: Arc<Task>) -> Self;

    /// Whether this is a closure and nothing else.
    fn is_bare(&self) -> bool;

    /// The closure, if [it is bare](Self::is_bare).
    ///
    /// # Errors
    ///
    /// Gives any other job back.
    fn into_bare(self) -> Result<Closure<3>, Self>;

    /// The state that it shares with a handle, if it has any.
    fn task(&self) -> Option<&Arc<Task>>;

    /// The label that [`Self::labelled`] gave it.
    fn label(&self) -> Option<&Label>;

    /// The same job, boxed with `label`.
    #[must_use]
    fn labelled(self, label: Label) -> Self;

    /// Sets the reason that the job gives if it is simply dropped.
    fn set_drop_reason(&mut self, reason: DropReason);

    /// Has the job's task, which it must have, cancelled when `token` is set. It may drop the work.
    fn tie(&mut self, token: &CancelToken);

    /// Whether it is tied to a token that is set. It runs no user code.
    fn is_called_off(&self) -> bool;

    /// Wins the task's claim for this job, if it is still open. From then on a
    /// cancel comes too late. It runs no user code.
    fn claim(&mut self) -> bool;

    /// Like [`Self::claim`], for a job that will not run. So it also wins if the job is called off.
    fn claim_to_drop(&mut self) -> bool;

    /// Runs the job. It never unwinds.
    fn dispatch(self, report: Report<'_>) -> Finished;

    /// Drops the job for `reason`. It never unwinds.
    fn discard(self, reason: DropReason, report: Report<'_>) -> Finished;
}

impl Dispatch for Job {
    fn spare(task: Arc<Task>) -> Self {
        Self(Kind::Indirect(Indirect::Task(Permit::new(task, None))))
    }

    #[inline]
    fn is_bare(&self) -> bool {
        matches!(self.0, Kind::Bare(_))
    }

    #[inline]
    fn into_bare(self) -> Result<Closure<3>, Self> {
        if let Kind::Bare(closure) = self.0 { Ok(closure) } else { Err(self) }
    }

    #[inline]
    fn task(&self) -> Option<&Arc<Task>> {
        self.permit()?.task()
    }

    #[inline]
    fn label(&self) -> Option<&Label> {
        if let Kind::Indirect(Indirect::Labelled(both)) = &self.0 { Some(&both.1) } else { None }
    }

    fn labelled(mut self, label: Label) -> Self {
        if let Kind::Indirect(Indirect::Labelled(both)) = &mut self.0 {
            both.1 = label;
            return self;
        }
        Self(Kind::Indirect(Indirect::Labelled(Box::new((self, label)))))
    }

    fn set_drop_reason(&mut self, reason: DropReason) {
        if let Some(permit) = self.permit_mut() {
            permit.if_dropped = Some(reason);
        }
    }

    fn tie(&mut self, token: &CancelToken) {
        if let (Some(permit), Some(flag)) = (self.permit_mut(), &token.0) {
            permit.is_tied = true;
            if let Some(task) = permit.task() {
                task.tie(flag);
            }
        }
    }

    #[inline(always)]
    fn is_called_off(&self) -> bool {
        match &self.0 {
            Kind::Bare(_) => false,
            Kind::Indirect(Indirect::Task(permit)) => permit.is_called_off(),
            Kind::Indirect(Indirect::Labelled(both)) => {
                both.0.permit().is_some_and(Permit::is_called_off)
            }
        }
    }

    #[inline(always)]
    fn claim(&mut self) -> bool {
        self.permit_mut().is_none_or(|permit| {
            // A spare that wins has to end the task, like any job.
            let has_claim = permit.claim();
            if has_claim {
                permit.if_dropped.get_or_insert(DropReason::Discarded);
            }
            has_claim
        })
    }

    fn claim_to_drop(&mut self) -> bool {
        if let Some(permit) = self.permit_mut() {
            permit.is_tied = false;
        }
        self.claim()
    }

    #[inline(always)]
    fn dispatch(self, report: Report<'_>) -> Finished {
        match self.0 {
            Kind::Bare(closure) => Finished::bare(closure.run(report)),
            Kind::Indirect(Indirect::Task(mut permit)) => permit.run(report),
            Kind::Indirect(Indirect::Labelled(both)) => dispatch_labelled(both, report),
        }
    }

    fn discard(self, reason: DropReason, report: Report<'_>) -> Finished {
        match self.0 {
            Kind::Bare(closure) => Finished::bare(closure.discard(reason, report)),
            Kind::Indirect(Indirect::Task(mut permit)) => permit.discard(reason, report),
            Kind::Indirect(Indirect::Labelled(both)) => both.0.discard(reason, report),
        }
    }
}

#[inline(never)]
#[expect(clippy::boxed_local, reason = "unboxing here keeps the caller's frame small")]
fn dispatch_labelled(both: Box<(Job, Label)>, report: Report<'_>) -> Finished {
    let (job, label) = *both;
    job.dispatch(&|panic| report(panic.in_task(label.info.name())))
}
