//! Which task runs on this thread, and which token tells it to stop.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;

use super::Task;
use crate::cancel::{CancelToken, Flag};

/// Each pointer is null, or to a value that a caller further up the stack has lent. So they cost
/// no count, and need no destructor.
#[derive(Clone, Copy)]
struct Current {
    task: *const Arc<Task>,
    /// The token of a bare closure, which that of any other task follows.
    outer: *const CancelToken,
    /// Whether the task's own token is hidden.
    is_shielded: bool,
}

shiftwork_sync::thread_local! {
    static CURRENT: Cell<Current> = Cell::new(Current { task: ptr::null(), outer: ptr::null(), is_shielded: false });
}

/// Puts back what was current before, even if the stack unwinds. A closure around the call would
/// do the same, but joins nest, and in a debug build its frames would cost them depth.
struct Restore(Current);

impl Restore {
    #[inline]
    fn after(change: impl FnOnce(Current) -> Current) -> Self {
        Self(CURRENT.with(|slot| slot.replace(change(slot.get()))))
    }
}

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        CURRENT.with(|slot| slot.set(self.0));
    }
}

/// Calls `run_tasks`, in which every token follows `token` and none belongs to a
/// task further up the stack.
#[inline]
pub fn with_token<R>(token: &CancelToken, run_tasks: impl FnOnce() -> R) -> R {
    let _restore =
        Restore::after(|_| Current { task: ptr::null(), outer: token, is_shielded: false });
    run_tasks()
}

/// Calls `run` with no token. It is still inside its task, which so cannot join itself there.
pub(crate) fn shielded<R>(run: impl FnOnce() -> R) -> R {
    let _restore = Restore::after(|it| Current { outer: ptr::null(), is_shielded: true, ..it });
    run()
}

/// Calls `run` with `task` as the current one.
#[inline]
pub(super) fn as_task<R>(task: &Arc<Task>, run: impl FnOnce() -> R) -> R {
    let _restore = Restore::after(|it| Current { task, is_shielded: false, ..it });
    run()
}

/// The task that is running on this thread, unless that is a bare closure.
pub fn task() -> Option<Arc<Task>> {
    // SAFETY: the lender has not returned, or it would have restored the slot.
    unsafe { CURRENT.with(Cell::get).task.as_ref() }.cloned()
}

/// The flag of the current token.
pub(crate) fn flag() -> Option<Flag> {
    let Current { task, outer, is_shielded } = CURRENT.with(Cell::get);
    // SAFETY: as in `task`.
    let (task, outer) = unsafe { (task.as_ref(), outer.as_ref()) };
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
    unsafe { CURRENT.with(Cell::get).task.as_ref() }.is_some_and(|it| Arc::ptr_eq(it, task))
}
