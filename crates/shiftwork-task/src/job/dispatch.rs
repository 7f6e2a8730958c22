//! What an executor does with a job: queue it, run it or drop it, then tell its handle.

use std::sync::Arc;

use super::{Holder, Job, Kind};
use crate::panic::{Report, contain, contain_and_report};
use crate::task::{Call, Draft, Ending, Label, QueueId, Task};
use crate::wait::wake_watchers;
use crate::{DropReason, Outcome};

/// The methods of [`Job`] that only shiftwork's executors use.
pub trait Dispatch {
    /// A job for a task whose claim the caller has won.
    fn from_claimed(task: Arc<Task>) -> Self;

    /// The shared state, unless this is a plain closure.
    fn task(&self) -> Option<&Arc<Task>>;

    /// What is known about the job, unless it is a plain closure.
    fn label(&self) -> Option<&Label>;

    /// The same job, with `label` standing in for its task's own.
    #[must_use]
    fn relabel(self, label: Label) -> Self;

    /// Sets the reason that the job gives if it is simply dropped.
    fn set_drop_reason(&mut self, reason: DropReason);

    /// Wins the task's claim for this job, if it is still open. From then on a
    /// cancel comes too late.
    fn claim(&mut self) -> bool;

    /// Whether `queue` has withdrawn the task, which leaves this job as a husk.
    /// Dropping a husk runs no user code.
    fn is_withdrawn_from(&self, queue: QueueId) -> bool;

    /// Runs the job. It never unwinds.
    fn dispatch(self, report: Report<'_>) -> Finished;

    /// Drops the job for `reason`. It never unwinds.
    fn discard(self, reason: DropReason, report: Report<'_>) -> Finished;
}

impl Dispatch for Job {
    fn from_claimed(task: Arc<Task>) -> Self {
        Self::for_task(task, true)
    }

    #[inline]
    fn task(&self) -> Option<&Arc<Task>> {
        match &self.0 {
            Kind::Plain(_) => None,
            Kind::Ticket(ticket) => ticket.task.as_ref(),
        }
    }

    #[inline]
    fn label(&self) -> Option<&Label> {
        match &self.0 {
            Kind::Ticket(Holder::Relabelled(both)) => Some(&both.1),
            _ => self.task().map(|task| task.label()),
        }
    }

    fn relabel(self, label: Label) -> Self {
        let ticket = match self.0 {
            Kind::Plain(closure) => {
                let task = Draft::detached(Call(|| closure.call()), Label::default());
                return task.into_job().relabel(label);
            }
            Kind::Ticket(Holder::Inline(ticket)) => ticket,
            Kind::Ticket(Holder::Relabelled(both)) => both.0,
        };
        Self(Kind::Ticket(Holder::Relabelled(Box::new((ticket, label)))))
    }

    fn set_drop_reason(&mut self, reason: DropReason) {
        if let Kind::Ticket(ticket) = &mut self.0 {
            ticket.if_dropped = reason;
        }
    }

    #[inline]
    fn claim(&mut self) -> bool {
        let Kind::Ticket(ticket) = &mut self.0 else { return true };
        ticket.has_claim = ticket.has_claim || ticket.task.as_deref().is_some_and(Task::claim);
        ticket.has_claim
    }

    #[inline]
    fn is_withdrawn_from(&self, queue: QueueId) -> bool {
        self.task().is_some_and(|task| task.is_withdrawn_from(queue))
    }

    #[inline]
    fn dispatch(self, report: Report<'_>) -> Finished {
        match self.0 {
            Kind::Plain(closure) => match contain(|| closure.call()) {
                Ok(()) => Finished::unwatched(Ending::Ran(Outcome::Completed)),
                Err(panic) => {
                    report(panic);
                    Finished::unwatched(Ending::Ran(Outcome::Panicked))
                }
            },
            Kind::Ticket(mut ticket) => {
                ticket.redeem().map_or_else(Finished::cancelled, |task| task.run(report))
            }
        }
    }

    fn discard(self, reason: DropReason, report: Report<'_>) -> Finished {
        match self.0 {
            Kind::Plain(closure) => {
                contain_and_report(report, || closure.discard());
                Finished::unwatched(Ending::Dropped(reason))
            }
            Kind::Ticket(mut ticket) => ticket
                .redeem()
                .map_or_else(Finished::cancelled, |task| task.discard(reason, report)),
        }
    }
}

/// A job that has ended, but whose handle has not been told yet.
///
/// In between, an executor puts its own books in order, so that whoever joins
/// the task finds it counted and its worker free.
#[derive(Debug)]
#[must_use = "the task's handle waits for `announce`"]
pub struct Finished {
    /// What became of it.
    pub ending: Ending,
    task: Option<Arc<Task>>,
    resolved: bool,
}

impl Finished {
    pub(crate) fn new(ending: Ending, task: Arc<Task>) -> Self {
        Self { ending, task: Some(task), resolved: false }
    }

    #[inline]
    fn unwatched(ending: Ending) -> Self {
        Self { ending, task: None, resolved: false }
    }

    /// The handle won the claim, and has seen to everything else.
    fn cancelled() -> Self {
        Self::unwatched(Ending::Dropped(DropReason::Cancelled))
    }

    /// Whether the job was a bare closure, so that there is nobody to tell.
    #[inline]
    pub fn is_unwatched(&self) -> bool {
        self.task.is_none()
    }

    /// Makes the handle show the result, and may be called under a lock. The
    /// first call says whether [`Self::announce`] has anyone to wake.
    #[inline]
    pub fn resolve(&mut self) -> bool {
        !std::mem::replace(&mut self.resolved, true)
            && self.task.as_ref().is_some_and(|task| task.done.set())
    }

    /// Resolves the handle and wakes whoever waits for it, which is user code.
    #[inline]
    pub fn announce(mut self, report: Report<'_>) {
        self.resolve();
        if let Some(task) = &self.task {
            wake_watchers(&task.done, report);
        }
    }
}
