//! Which task runs on this thread, and which token tells it to stop.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;

use super::Task;
use crate::cancel::{CancelToken, Flag};

// Each is null, or points to a value that a caller further up the stack has lent.
// So they cost no count, and need no destructor.
shiftwork_sync::thread_local! {
    static TASK: Cell<*const Arc<Task>> = Cell::new(ptr::null());
}
shiftwork_sync::thread_local! {
    /// The token of a bare closure, which that of any other task follows.
    static OUTER: Cell<*const CancelToken> = Cell::new(ptr::null());
}
shiftwork_sync::thread_local! {
    /// What `TASK` was when the innermost shield began. It is only compared.
    static SHIELDED: Cell<*const Arc<Task>> = Cell::new(ptr::null());
}

// Each puts back what its slot held before, even if the stack unwinds. A closure around the call
// would do the same, but joins nest, and in a debug build its frames would cost them depth.
struct RestoreTask(*const Arc<Task>);
struct RestoreOuter(*const CancelToken);
struct RestoreShielded(*const Arc<Task>);

impl Drop for RestoreTask {
    #[inline]
    fn drop(&mut self) {
        TASK.with(|slot| slot.set(self.0));
    }
}

impl Drop for RestoreOuter {
    #[inline]
    fn drop(&mut self) {
        OUTER.with(|slot| slot.set(self.0));
    }
}

impl Drop for RestoreShielded {
    fn drop(&mut self) {
        SHIELDED.with(|slot| slot.set(self.0));
    }
}

/// Calls `run_tasks`, in which every token follows `token` and none belongs to a
/// task further up the stack.
#[inline]
pub fn with_token<R>(token: &CancelToken, run_tasks: impl FnOnce() -> R) -> R {
    let _outer = RestoreOuter(OUTER.with(|slot| slot.replace(token)));
    let _task = RestoreTask(TASK.with(|slot| slot.replace(ptr::null())));
    run_tasks()
}

/// Calls `run` with no token. It is still inside its task, which so cannot join itself there.
pub(crate) fn shielded<R>(run: impl FnOnce() -> R) -> R {
    let task = TASK.with(Cell::get);
    let _outer = RestoreOuter(OUTER.with(|slot| slot.replace(ptr::null())));
    let _shielded = RestoreShielded(SHIELDED.with(|slot| slot.replace(task)));
    run()
}

/// Calls `run` with `task` as the current one.
#[inline]
pub(super) fn as_task<R>(task: &Arc<Task>, run: impl FnOnce() -> R) -> R {
    let _task = RestoreTask(TASK.with(|slot| slot.replace(task)));
    run()
}

/// The task that is running on this thread, unless that is a bare closure.
pub fn task() -> Option<Arc<Task>> {
    // SAFETY: the lender has not returned, or it would have restored the slot.
    unsafe { TASK.with(Cell::get).as_ref() }.cloned()
}

/// The flag of the current token.
pub(crate) fn flag() -> Option<Flag> {
    let task = TASK.with(Cell::get);
    let is_shielded = task == SHIELDED.with(Cell::get);
    // SAFETY: as in `task`.
    let (task, outer) = unsafe { (task.as_ref(), OUTER.with(Cell::get).as_ref()) };
    let outer = outer.and_then(|token| token.0.as_ref());
    match task {
        Some(task) if !is_shielded => Some(task.flag_within(outer)),
        _ => outer.cloned(),
    }
}

/// Whether `task` is the one that is running on this thread.
#[inline]
pub(crate) fn is(task: &Arc<Task>) -> bool {
    // SAFETY: as in `task`.
    unsafe { TASK.with(Cell::get).as_ref() }.is_some_and(|current| Arc::ptr_eq(current, task))
}
