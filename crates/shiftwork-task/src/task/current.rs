//! Which task runs on this thread, and which token tells it to stop.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;

use shiftwork_sync::Latch;

use super::Task;
use crate::cancel::{CancelReason, CancelSource, CancelToken, Flag, set_source};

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

/// Puts back what a slot held before, even if the stack unwinds.
struct Restore<'a, T>(&'a Cell<*const T>, *const T);

impl<T> Drop for Restore<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

#[inline]
fn lending<T, R>(slot: &Cell<*const T>, value: *const T, call: impl FnOnce() -> R) -> R {
    let _restore = Restore(slot, slot.replace(value));
    call()
}

/// Calls `run_tasks`, in which every token follows `token` and none belongs to a
/// task further up the stack.
#[inline]
pub fn with_token<R>(token: &CancelToken, run_tasks: impl FnOnce() -> R) -> R {
    OUTER.with(|slot| {
        lending(slot, token, || TASK.with(|slot| lending(slot, ptr::null(), run_tasks)))
    })
}

/// Like [`with_token`], for a latch.
pub fn with_stop_latch<R>(stop: &Arc<Latch>, run_tasks: impl FnOnce() -> R) -> R {
    struct Setter(CancelSource);

    impl std::task::Wake for Setter {
        fn wake(self: Arc<Self>) {
            set_source(&self.0, CancelReason::ShutDown).wake(&drop);
        }
    }
    let source = CancelSource::new();
    let waker = std::task::Waker::from(Arc::new(Setter(source.clone())));
    let key = stop.watch(&waker);
    if key.is_none() {
        waker.wake();
    }
    let result = with_token(&source.token(), run_tasks);
    drop(key.and_then(|key| stop.unwatch(key)));
    result
}

/// Calls `run` with no token. It is still inside its task, which so cannot join itself there.
pub(crate) fn shielded<R>(run: impl FnOnce() -> R) -> R {
    let task = TASK.with(Cell::get);
    OUTER.with(|slot| lending(slot, ptr::null(), || SHIELDED.with(|slot| lending(slot, task, run))))
}

/// Calls `run` with `task` as the current one.
#[inline]
pub(super) fn as_task<R>(task: &Arc<Task>, run: impl FnOnce() -> R) -> R {
    TASK.with(|slot| lending(slot, task, run))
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
