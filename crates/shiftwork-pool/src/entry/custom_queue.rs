//! A user's queue, as the backlog sees it.
//!
//! It holds only a spare job for each entry, so it runs no destructor under our locks. A panic in
//! a push is the pusher's. In any other call it would break off a worker, a cancel or a scope, so
//! it counts as finding nothing.

use shiftwork_backlog::{ForeignQueue, Refusal};
use shiftwork_blocking_queue::{PushError, Queue};
use shiftwork_task::internal::{Dispatch, Label, contain};
use shiftwork_task::{Job, Panic, RejectReason};

use crate::entry::Tasks;

pub(crate) struct CustomQueue(pub(crate) Box<dyn Queue<Job>>);

pub(crate) enum NotQueued {
    Refused(RejectReason),
    Panicked(Panic),
}

impl From<Refusal<Self>> for NotQueued {
    fn from(refusal: Refusal<Self>) -> Self {
        match refusal {
            Refusal::Full => Self::Refused(RejectReason::Full),
            Refusal::ForGood(why) => why,
        }
    }
}

impl ForeignQueue<Tasks> for CustomQueue {
    fn capacity(&self) -> Option<usize> {
        contain(|| self.0.capacity()).ok()?
    }

    fn push(&mut self, job: &Job) -> Result<(), Refusal<NotQueued>> {
        pushed(|| self.0.try_push(spare(job)))
    }

    fn push_evicting(&mut self, job: &Job) -> Result<Vec<Job>, Refusal<NotQueued>> {
        pushed(|| self.0.push_evicting(spare(job)))
    }

    fn pop(&mut self) -> Option<Job> {
        contain(|| self.0.try_pop()).ok()?.ok()
    }

    fn remove_if(&mut self, picks: &mut dyn FnMut(&Job) -> bool) -> Vec<Job> {
        contain(|| self.0.remove_if(picks)).unwrap_or_default()
    }
}

fn spare(job: &Job) -> Job {
    let spare = Job::spare(job.task().expect("entries for a custom queue have a task").clone());
    if job.label().is_some() { spare.labelled(Label::new(job.info().clone())) } else { spare }
}

fn pushed<R>(push: impl FnOnce() -> Result<R, PushError<Job>>) -> Result<R, Refusal<NotQueued>> {
    let why = match contain(push) {
        Ok(Ok(pushed)) => return Ok(pushed),
        Ok(Err(PushError::TooLarge(_))) => NotQueued::Refused(RejectReason::TooLarge),
        Ok(Err(PushError::Closed(_))) => NotQueued::Refused(RejectReason::ShutDown),
        Ok(Err(_)) => return Err(Refusal::Full),
        Err(panic) => NotQueued::Panicked(panic),
    };
    Err(Refusal::ForGood(why))
}
