//! What a change leaves to be done outside the locks, since it runs user code.

use std::sync::Arc;
use std::task::Waker;

use shiftwork_backlog::Removed;
use shiftwork_task::internal::{Dispatch, Ending};
use shiftwork_task::{DropReason, Job, Panic};

use super::workers::starts::Reservation;
use super::{Engine, Locked};
use crate::engine::answer::{Admitted, Answer};
use crate::entry::{Entry, Runnable, Tasks};
use crate::observe::Notice;

#[allow(clippy::large_enum_variant, reason = "a box would cost each dropped task an allocation")]
pub(super) enum Errand {
    /// It has been claimed and counted.
    Drop(Entry, DropReason),
    Answer(Arc<Answer>, Admitted),
    Wake(Waker),
    DropSpare(Job),
    Report(Panic),
    Tell(Notice),
    StartThreads(Vec<Reservation>),
    StartWatch,
    StartAide,
    /// What a thread that polls a future has let go of.
    DropValue(Box<dyn Send>),
    /// A callback, a waker or a tied task, whose token has been set.
    WakeCancelled(Waker),
    /// Sets the token of every running task.
    Stop,
    ReportLongEnd,
    /// The pool has terminated, and no more threads will start.
    Close,
    /// The hooks, for the tasks that are being dropped. Another thread may close the pool meanwhile.
    KeepHooks(Box<dyn Send>),
}

impl Errand {
    pub(super) fn keep_hooks(engine: &Engine) -> Self {
        Self::KeepHooks(Box::new(engine.observers.keep_hooks()))
    }

    /// Lower ones are run first. A fallback or a callback may wait for a thread that
    /// waits for its answer, or for a task that waits for its thread or its token.
    pub(super) fn turn(&self) -> u8 {
        match self {
            Self::StartWatch | Self::StartAide => 0,
            Self::Answer(..) | Self::Wake(_) => 1,
            Self::StartThreads(_) | Self::Stop | Self::WakeCancelled(_) => 2,
            Self::KeepHooks(_) | Self::Close => 4,
            _ => 3,
        }
    }

    pub(super) fn wakes_someone(&self) -> bool {
        matches!(self, Self::Answer(..) | Self::Wake(_) | Self::WakeCancelled(_))
    }

    /// Whether it runs no user code, or has to be run before the pool can end.
    pub(super) fn is_housekeeping(&self) -> bool {
        matches!(self, Self::StartWatch | Self::StartAide | Self::KeepHooks(_) | Self::Close)
    }

    /// Whether it runs a task's destructor or fallback, or a hook on a task's account.
    pub(super) fn runs_task_code(&self) -> bool {
        matches!(self, Self::Drop(..) | Self::DropSpare(_) | Self::DropValue(_) | Self::Report(_))
    }
}

impl Locked<'_> {
    /// Counts an entry that will never run, and has it dropped. Says whether that is
    /// the pool's doing, and not a cancel's that came first.
    pub(super) fn drop_later(&mut self, mut entry: Entry, reason: DropReason) -> bool {
        let is_called_off = entry.work.job().is_some_and(Job::is_called_off);
        let has_claim = entry.work.job_mut().is_none_or(Dispatch::claim_to_drop);
        let reason = if has_claim && !is_called_off { reason } else { DropReason::Cancelled };
        self.front.count(Ending::Dropped(reason));
        if !matches!(self.errands.last(), Some(Errand::Drop(..))) {
            self.errands.push(Errand::keep_hooks(self.engine));
        }
        self.errands.push(Errand::Drop(entry, reason));
        has_claim
    }

    /// Like [`Self::drop_later`], for an entry that has not been counted as submitted.
    pub(super) fn drop_unaccepted(&mut self, entry: Entry, reason: DropReason) {
        self.state.ledger.accept();
        self.drop_later(entry, reason);
    }

    /// Like [`Self::drop_later`]. To a waiter, that looks as if it had been accepted first.
    pub(super) fn drop_removed(&mut self, removed: Removed<Tasks>, reason: DropReason) -> bool {
        if let Some(answer) = removed.waiter {
            self.accept_waiter(answer);
        }
        self.drop_later(removed.entry, reason)
    }

    pub(super) fn answer_later(&mut self, answer: Arc<Answer>, result: Admitted) {
        self.state.answers_under_way += usize::from(self.engine.config.clock.is_manual());
        self.errands.push(Errand::Answer(answer, result));
    }
}
