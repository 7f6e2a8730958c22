//! The state that a job shares with its handle.
//!
//! Running, dropping and cancelling a task all begin by winning its claim,
//! which exactly one of them does. The winner takes the work out of the cell,
//! stores a result and sets `done`. The claim orders nothing: the cell has a lock.
//! Checked by `cancel_and_start_never_both_win`.

mod cell;
mod context;
mod draft;
mod info;
mod work;

use std::fmt;
use std::sync::Arc;

use shiftwork_sync::atomic::{AtomicUsize, Ordering::Relaxed};
use shiftwork_sync::{Clock, Deadline, Latch, Tick};

pub(crate) use self::cell::{Body, Output};
pub use self::context::Context;
pub use self::draft::Draft;
pub use self::info::{Ending, Label, Outcome, TaskInfo};
pub use self::work::{Call, WithValue, Work};
use crate::job::Finished;
use crate::panic::{Report, contain_and_report};
use crate::wait::set_and_wake;
use crate::{DropReason, TaskError, cancel};

/// The pool, scope or timer that a task was submitted to, as its handle sees it.
pub trait Home: Send + Sync {
    /// If the task still waits here: wins its claim, frees its slot, discards
    /// it for `reason` and announces that. Says whether it did.
    fn withdraw(&self, task: Arc<Task>, reason: DropReason) -> bool;

    /// Takes an error that the task's handle was dropped without seeing.
    fn unobserved(&self, error: TaskError);

    /// The clock of the task's start deadline.
    fn clock(&self) -> &Clock;

    /// Whether the current thread is one that runs this home's tasks.
    fn is_own_thread(&self) -> bool {
        false
    }

    /// Whether some task waits for which no thread is free.
    fn is_backlogged(&self) -> bool {
        false
    }

    /// Runs the task on this thread if it has not started. Says whether it did.
    fn run_if_queued(&self, _task: Arc<Task>) -> bool {
        false
    }
}

/// Tells one queue from all others that are alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueId(usize);

impl QueueId {
    /// The identity of whatever stays at the address of `owner`.
    pub fn of<T>(owner: *const T) -> Self {
        const { assert!(align_of::<T>() > CLAIMED) };
        Self(owner.addr())
    }
}

const OPEN: usize = 0;
const CLAIMED: usize = 1;

/// A task with a handle, a label or a fallback.
pub struct Task<B: ?Sized = dyn Body> {
    /// | value             | meaning                                       |
    /// |-------------------|-----------------------------------------------|
    /// | `OPEN`            | in no queue, and unclaimed                    |
    /// | a [`QueueId`]     | in that queue, and unclaimed                  |
    /// | `CLAIMED`         | claimed                                       |
    /// | id and `CLAIMED`  | claimed by that queue, where its husk remains |
    state: AtomicUsize,
    pub(crate) done: Latch,
    pub(crate) cancelled: Latch,
    label: Label,
    home: Option<Arc<dyn Home>>,
    pub(crate) body: B,
}

impl<B: Body + ?Sized> Task<B> {
    /// What was known when the task was submitted.
    #[inline]
    pub fn label(&self) -> &Label {
        &self.label
    }

    #[inline]
    pub(crate) fn info(&self) -> &TaskInfo {
        &self.label.info
    }

    pub(crate) fn home(&self) -> Option<&dyn Home> {
        self.home.as_deref()
    }

    pub(crate) fn can_expire(&self) -> bool {
        self.label.expires_at != Tick::NEVER
    }

    /// Notes that the task's job is entering `queue`.
    #[inline]
    pub fn enter(&self, queue: QueueId) {
        _ = self.state.compare_exchange(OPEN, queue.0, Relaxed, Relaxed);
    }

    /// Notes that the task's job has left `queue` unclaimed.
    pub fn leave(&self, queue: QueueId) {
        _ = self.state.compare_exchange(queue.0, OPEN, Relaxed, Relaxed);
    }

    /// Wins the claim if the task is in `queue`, whose locks the caller holds.
    pub fn withdraw_from(&self, queue: QueueId) -> bool {
        self.state.compare_exchange(queue.0, queue.0 | CLAIMED, Relaxed, Relaxed).is_ok()
    }

    #[inline]
    pub(crate) fn is_withdrawn_from(&self, queue: QueueId) -> bool {
        self.state.load(Relaxed) == queue.0 | CLAIMED
    }

    /// Tries to win the claim, wherever the task is.
    #[inline]
    pub fn claim(&self) -> bool {
        let mut state = self.state.load(Relaxed);
        while state & CLAIMED == 0 {
            match self.state.compare_exchange(state, CLAIMED, Relaxed, Relaxed) {
                Ok(_) => return true,
                Err(newer) => state = newer,
            }
        }
        false
    }

    /// Whether the task has ended and holds no result, and so nothing of the user's.
    pub fn is_spent(&self) -> bool {
        self.done.is_set() && self.body.is_empty()
    }

    /// Gives up the result, now or when it comes. An error goes to the home.
    pub fn abandon_result(&self) {
        if let Some(error) = self.body.abandon_result() {
            self.pass_on(error, &drop);
        }
    }

    fn pass_on(&self, error: TaskError, report: Report<'_>) {
        match (self.home(), error) {
            (Some(home), error) => contain_and_report(report, || home.unobserved(error)),
            (None, TaskError::Panicked(panic)) => report(panic),
            (None, TaskError::Dropped(_)) => {}
        }
    }
}

impl Task {
    /// Runs the work. The caller has won the claim.
    pub(crate) fn run(self: Arc<Self>, report: Report<'_>) -> Finished {
        let unobserved = |error| self.pass_on(error, report);
        let outcome = cancel::as_task(&self, || self.body.run(self.info(), &unobserved));
        Finished::new(Ending::Ran(outcome), self)
    }

    /// Drops the work. The caller has won the claim.
    pub(crate) fn discard(self: Arc<Self>, reason: DropReason, report: Report<'_>) -> Finished {
        self.body.discard(reason, &|error| self.pass_on(error, report));
        Finished::new(Ending::Dropped(reason), self)
    }

    /// Sets the token, and says whether this call kept the task from running.
    pub fn cancel(self: Arc<Self>) -> bool {
        let reason = DropReason::Cancelled;
        if self.home().is_some_and(|home| home.withdraw(Arc::clone(&self), reason)) {
            return true;
        }
        if self.claim() {
            self.discard(reason, &drop).announce(&drop);
            return true;
        }
        set_and_wake(&self.cancelled);
        false
    }

    /// Withdraws the task if its start deadline has passed, and otherwise says
    /// when to ask again.
    pub(crate) fn expire_if_due(self: Arc<Self>) -> Option<Deadline> {
        let home = self.home()?;
        if home.clock().now() < self.label.expires_at {
            return Some(home.clock().deadline(self.label.expires_at));
        }
        home.withdraw(Arc::clone(&self), DropReason::Expired);
        None
    }
}

impl<B: ?Sized> fmt::Debug for Task<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("label", &self.label).finish_non_exhaustive()
    }
}
