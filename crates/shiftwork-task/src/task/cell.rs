//! Where a task's work waits to run, and its result to be taken.
//!
//! The cell has no lock. The state word says whose turn it is: first the winner
//! of the claim's, and from `STORED` on that of the result's owner.

#![allow(unsafe_code)]

use std::mem;

use shiftwork_sync::UnsafeCell;

use crate::context::Context;
use crate::error::{DropReason, TaskError};
use crate::failure::FailureMark;
use crate::info::{Ending, TaskInfo};
use crate::panic::{Panic, contain};
use crate::work::Work;

/// A cell, with its types erased. No method unwinds.
///
/// # Safety
///
/// To call any of them, it must be the caller's turn at the cell.
#[allow(clippy::missing_safety_doc)]
pub trait Body: Send + Sync {
    /// Runs the work, and puts its result in the cell.
    unsafe fn run(&self, info: &TaskInfo) -> Ending;

    /// Drops the work, and puts the reason in the cell. Returns a panic on the way.
    unsafe fn discard(&self, reason: DropReason) -> Option<Panic>;

    /// Drops the result. Returns its error, or the panic of its value's destructor.
    unsafe fn drop_result(&self) -> Option<TaskError>;

    /// Moves the result to `out`, which must have room for a `Result<Output, TaskError>`. Says
    /// whether there was one.
    unsafe fn move_result(&self, out: *mut ()) -> bool;
}

pub(crate) struct Cell<W: Work>(UnsafeCell<Stage<W>>);

// SAFETY: one thread at a time has its turn, and the work and its result are `Send`.
unsafe impl<W: Work> Sync for Cell<W> {}

enum Stage<W: Work> {
    Ready(W, Context),
    Ended(Result<W::Output, TaskError>),
    Empty,
}

impl<W: Work> Cell<W> {
    #[inline]
    pub(crate) fn new(work: W, context: Context) -> Self {
        Self(UnsafeCell::new(Stage::Ready(work, context)))
    }

    /// A cell with no work, whose result comes from outside.
    pub(super) fn empty() -> Self {
        Self(UnsafeCell::new(Stage::Empty))
    }

    /// # Safety
    ///
    /// It is the caller's turn.
    #[inline]
    unsafe fn take(&self) -> Stage<W> {
        // SAFETY: nobody else touches the cell during the caller's turn.
        self.0.with_mut(|stage| mem::replace(unsafe { &mut *stage }, Stage::Empty))
    }

    /// # Safety
    ///
    /// The caller has won the claim, and has not raised `STORED`.
    #[inline]
    pub(super) unsafe fn take_work(&self) -> (W, Context) {
        // SAFETY: the claim gives the first turn.
        let Stage::Ready(work, context) = (unsafe { self.take() }) else {
            unreachable!("a task is claimed only once")
        };
        (work, context)
    }

    /// # Safety
    ///
    /// As for [`Self::take_work`], and the cell is empty.
    #[inline]
    pub(super) unsafe fn put_result(&self, result: Result<W::Output, TaskError>) {
        // SAFETY: the claim gives the first turn, and an empty stage needs no drop.
        self.0.with_mut(|stage| unsafe { stage.write(Stage::Ended(result)) });
    }
}

impl<W: Work> Body for Cell<W> {
    unsafe fn run(&self, info: &TaskInfo) -> Ending {
        let mark = FailureMark::begin();
        let result = contain(|| {
            // SAFETY: it is our turn, and the work is still there.
            let (work, context) = unsafe { self.take_work() };
            context.enter(|| work.run())
        });
        let ending = mark.end(result.is_ok());
        let result = result.map_err(|panic| TaskError::Panicked(panic.in_task(info.name())));
        // SAFETY: it is still our turn, and the work is gone.
        unsafe { self.put_result(result) };
        ending
    }

    unsafe fn discard(&self, reason: DropReason) -> Option<Panic> {
        // SAFETY: it is our turn, and the work is still there.
        let (work, context) = unsafe { self.take_work() };
        let discarded = contain(move || context.enter(|| work.discard(reason)));
        // SAFETY: it is still our turn, and the work is gone.
        unsafe { self.put_result(Err(TaskError::Dropped(reason))) };
        discarded.err()
    }

    unsafe fn drop_result(&self) -> Option<TaskError> {
        // SAFETY: it is our turn.
        let Stage::Ended(result) = (unsafe { self.take() }) else { return None };
        result.and_then(|value| contain(|| drop(value)).map_err(TaskError::Panicked)).err()
    }

    unsafe fn move_result(&self, out: *mut ()) -> bool {
        // SAFETY: it is our turn, the caller vouches for the type, and the copy that stays behind
        // is overwritten. Moving it through a `Stage` would split it up, and stall the reader.
        self.0.with_mut(|stage| unsafe {
            let Stage::Ended(result) = &*stage else { return false };
            out.cast::<Result<W::Output, TaskError>>().copy_from_nonoverlapping(result, 1);
            stage.write(Stage::Empty);
            true
        })
    }
}
