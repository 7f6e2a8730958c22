//! The right to run or drop a task, and what is left to do after that.

#![allow(unsafe_code)]

use std::sync::Arc;

use super::state::{CLAIMED, ENDED, WATCHED};
use super::{Task, current};
use crate::error::{DropReason, TaskError};
use crate::info::Ending;
use crate::panic::Report;

/// The right to try for a task's claim. Its handle may get there first.
///
/// Dropping it drops the task, unless it is a spare.
pub(crate) struct Permit {
    /// `None` once used.
    task: Option<Arc<Task>>,
    /// Invariant: true only if this permit won the claim.
    has_claim: bool,
    /// Whether the task is tied to a token. Asking the task would cost every claim a second miss.
    pub(crate) is_tied: bool,
    /// `None` for a spare.
    pub(crate) if_dropped: Option<DropReason>,
}

impl Permit {
    #[inline]
    pub(crate) fn new(task: Arc<Task>, if_dropped: Option<DropReason>) -> Self {
        Self { task: Some(task), has_claim: false, is_tied: false, if_dropped }
    }

    #[inline]
    pub(crate) fn task(&self) -> Option<&Arc<Task>> {
        self.task.as_ref()
    }

    /// Whether a token has been set, whose setter sees to the task.
    #[inline(always)]
    pub(crate) fn is_called_off(&self) -> bool {
        self.is_tied && self.task.as_ref().is_some_and(|task| task.is_called_off())
    }

    /// Wins the claim, if it is still open.
    #[inline(always)]
    pub(crate) fn claim(&mut self) -> bool {
        self.has_claim = self.has_claim
            || !self.is_called_off() && self.task.as_ref().is_some_and(|it| it.state.win(CLAIMED));
        self.has_claim
    }

    /// Uses the permit up. Only a task whose claim it has won comes out.
    #[inline]
    fn redeem(&mut self) -> Option<Arc<Task>> {
        let has_claim = self.claim();
        self.task.take().filter(|_| has_claim)
    }

    #[inline]
    pub(crate) fn run(&mut self, report: Report<'_>) -> Finished {
        let Some(task) = self.redeem() else { return Finished::CANCELLED };
        // SAFETY: we have the claim, and `redeem` gives it out once.
        let ending = current::as_task(&task, || unsafe {
            let ending = task.body.run(&task.info);
            task.publish_result(report);
            ending
        });
        Finished::new(ending, task)
    }

    pub(crate) fn discard(&mut self, reason: DropReason, report: Report<'_>) -> Finished {
        let Some(task) = self.redeem() else { return Finished::CANCELLED };
        // SAFETY: we have the claim, and `redeem` gives it out once.
        if let Some(panic) = unsafe { task.body.discard(reason) } {
            task.pass_on(TaskError::Panicked(panic), report);
        }
        // SAFETY: the claim is ours, and `discard` has put the result in the cell.
        unsafe { task.publish_result(report) };
        Finished::new(Ending::Dropped(reason), task)
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if let (Some(_), Some(reason)) = (&self.task, self.if_dropped) {
            self.discard(reason, &drop).announce(&drop);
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
    /// Once the handle has resolved: whether anyone waits to hear of that.
    is_watched: Option<bool>,
}

impl Finished {
    /// The handle won the claim, and has seen to everything else.
    const CANCELLED: Self = Self::bare(Ending::Dropped(DropReason::Cancelled));

    #[inline]
    pub(super) fn new(ending: Ending, task: Arc<Task>) -> Self {
        Self { ending, task: Some(task), is_watched: None }
    }

    /// The end of a closure that has no task, so that there is nobody to tell.
    #[inline]
    pub const fn bare(ending: Ending) -> Self {
        Self { ending, task: None, is_watched: None }
    }

    /// Whether there is nobody to tell.
    #[inline]
    pub fn is_bare(&self) -> bool {
        self.task.is_none()
    }

    /// Keeps `value` for as long as the task exists.
    #[cold]
    pub(crate) fn keep_with_task(&self, value: Box<dyn Send>) {
        if let Some(task) = &self.task {
            task.keep(value);
        }
    }

    /// Makes the handle show the result, and may be called under a lock. Says
    /// whether [`Self::announce`] has anyone to wake.
    #[inline]
    pub fn resolve(&mut self) -> bool {
        let Some(task) = &self.task else { return false };
        *self.is_watched.get_or_insert_with(|| task.state.raise(ENDED) & WATCHED != 0)
    }

    /// Resolves the handle and wakes whoever waits for it, which is user code.
    #[inline]
    pub fn announce(mut self, report: Report<'_>) {
        if let (true, Some(task)) = (self.resolve(), &self.task) {
            task.tell_of_end(report);
        }
    }
}
