//! The ends of a task that know its types: who makes it, and who gets its result.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::cell::{Body, Cell};
use super::state::{Bits, CLAIMED, ENDED, RELEASED, STORED, WATCHED};
use super::{Finished, Origin, Owner, Task};
use crate::context::Context;
use crate::error::{DropReason, TaskError};
use crate::info::{Ending, Outcome, TaskInfo};
use crate::panic::Report;
use crate::work::{Call, Work};

/// A task whose work still has its type.
pub(crate) struct Typed<W: Work>(Arc<Task<Cell<W>>>);

impl<W: Work> Typed<W> {
    #[inline]
    pub(crate) fn new(
        work: W,
        bits: Bits,
        origin: Origin,
        info: TaskInfo,
        owner: Option<Arc<dyn Owner>>,
    ) -> Self {
        Self(Arc::new(Task::new(Cell::new(work, Context::current()), bits, origin, info, owner)))
    }

    /// The work, unless the task has been claimed. The task ends without a result.
    pub(crate) fn take_back(&self) -> Option<W> {
        self.0.state.win(CLAIMED).then(|| {
            // SAFETY: we have just won the claim.
            let (work, _context) = unsafe { self.0.body.take_work() };
            if self.0.state.raise(RELEASED | ENDED) & WATCHED != 0 {
                self.0.tell_of_end(&drop);
            }
            work
        })
    }

    /// The task with its types erased, borrows and all.
    ///
    /// # Safety
    ///
    /// Before anything that `W` borrows goes away, the lease must be [spent](Lease::is_spent),
    /// and no call on the receiver may be under way.
    pub(crate) unsafe fn borrowing(&self) -> (Receiver<W::Output>, Lease) {
        let task: Arc<Task<dyn Body + '_>> = Arc::<Task<Cell<W>>>::clone(&self.0);
        // SAFETY: only the lifetime changes. What outlives the borrows is an
        // empty cell, which no method or destructor reads a `W` or a result from.
        let task: Arc<Task> = unsafe { std::mem::transmute(task) };
        (Receiver { task: Arc::clone(&task), output: PhantomData }, Lease(task))
    }
}

impl<W: Work + 'static> Typed<W> {
    #[inline]
    pub(crate) fn share(&self) -> Arc<Task> {
        Arc::<Task<Cell<W>>>::clone(&self.0)
    }

    #[inline]
    pub(crate) fn into_task(self) -> Arc<Task> {
        self.0
    }

    #[inline]
    pub(crate) fn into_receiver(self) -> Receiver<W::Output> {
        Receiver { task: self.0, output: PhantomData }
    }
}

/// The right to a task's result.
///
/// Invariant: the task's work gives a `T`.
pub(crate) struct Receiver<T> {
    task: Arc<Task>,
    output: PhantomData<fn(T) -> T>,
}

impl<T> Receiver<T> {
    #[inline]
    pub(crate) fn task(&self) -> &Arc<Task> {
        &self.task
    }

    /// The result of a task that has ended. It panics if that has been taken.
    #[inline]
    pub(crate) fn take(&mut self) -> Result<T, TaskError> {
        let mut result = MaybeUninit::<Result<T, TaskError>>::uninit();
        // SAFETY: it is our turn, and by the invariant `result` has the right type.
        let is_moved = self.task.release_result()
            && unsafe { self.task.body.move_result(result.as_mut_ptr().cast()) };
        assert!(is_moved, "the task's result was already taken");
        // SAFETY: it has just been written.
        unsafe { result.assume_init() }
    }
}

impl<T> Drop for Receiver<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.task.state.has(RELEASED) {
            self.task.abandon_result();
        }
    }
}

/// A scope's hold on a task that borrows. Nobody else can give up its result.
#[derive(Debug)]
pub struct Lease(Arc<Task>);

impl Lease {
    /// The task.
    #[inline]
    pub fn task(&self) -> &Arc<Task> {
        &self.0
    }

    /// Whether the task has ended and holds no result, and so nothing of the user's.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.0.state.has(ENDED | RELEASED)
    }

    /// Gives up the result, now or when it comes, in place of a handle that was leaked.
    pub fn abandon_result(&self) {
        self.0.abandon_result();
    }
}

type NoWork<T> = Call<fn() -> T>;

/// The way to the handle of something that is no single job, such as a repeating task.
///
/// It holds the claim, so only [`keep`](Self::keep) or its drop resolves the handle.
pub struct ResultSender<T: Send + 'static>(Option<Arc<Task<Cell<NoWork<T>>>>>);

impl<T: Send + 'static> ResultSender<T> {
    pub(crate) fn new(info: TaskInfo, owner: Arc<dyn Owner>) -> (Self, Receiver<T>) {
        let task = Arc::new(Task::new(Cell::empty(), CLAIMED, Origin::Timer, info, Some(owner)));
        (Self(Some(Arc::clone(&task))), Typed(task).into_receiver())
    }

    /// Gives the handle `result`, or the owner its error if the handle is gone.
    pub fn keep(mut self, result: Result<T, TaskError>, report: Report<'_>) -> Finished {
        self.settle(result, report)
    }

    fn settle(&mut self, result: Result<T, TaskError>, report: Report<'_>) -> Finished {
        let ending = match &result {
            Ok(_) => Ending::Ran(Outcome::Completed),
            Err(error) => {
                error.drop_reason().map_or(Ending::Ran(Outcome::Panicked), Ending::Dropped)
            }
        };
        let Some(task) = self.0.take() else { return Finished::bare(ending) };
        // SAFETY: the task was made claimed and empty for us, and `take` lets us in once.
        unsafe { task.body.put_result(result) };
        let task: Arc<Task> = task;
        // SAFETY: the claim is ours, and the result is in the cell.
        unsafe { task.publish_result(report) };
        Finished::new(ending, task)
    }
}

impl<T: Send + 'static> Drop for ResultSender<T> {
    fn drop(&mut self) {
        self.settle(Err(TaskError::Dropped(DropReason::Discarded)), &drop).announce(&drop);
    }
}

impl<T: Send + 'static> fmt::Debug for ResultSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultSender").finish_non_exhaustive()
    }
}

impl Task {
    /// Passes the turn at the cell on, or drops a result that nobody wants.
    ///
    /// # Safety
    ///
    /// The caller has won the claim, and is done with the cell.
    #[inline]
    pub(super) unsafe fn publish_result(&self, report: Report<'_>) {
        // Without `STORED` the turn stays ours, which saves a task with no handle the update.
        if self.state.has(RELEASED) || self.state.raise(STORED) & RELEASED != 0 {
            // SAFETY: `RELEASED` came first, so the result is ours.
            if let Some(error) = unsafe { self.body.drop_result() } {
                self.pass_on(error, report);
            }
        }
    }

    /// Says whether it is now the caller's turn at the cell.
    #[inline]
    fn release_result(&self) -> bool {
        let is_ours = |bits: Bits| bits & (STORED | RELEASED) == STORED;
        // With no lease, only the receiver asks. It keeps the turn, which saves a join the update.
        !self.borrows() && is_ours(self.state.get()) || is_ours(self.state.raise(RELEASED))
    }

    /// Gives up the result, now or when it comes. An error goes to the owner.
    #[inline]
    fn abandon_result(&self) {
        if self.release_result()
            // SAFETY: `STORED` came first, so the result is ours.
            && let Some(error) = unsafe { self.body.drop_result() }
        {
            self.pass_on(error, &drop);
        }
    }
}
