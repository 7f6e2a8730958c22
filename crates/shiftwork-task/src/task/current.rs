//! Which task runs on this thread, and which latch tells it to stop.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;

use shiftwork_sync::Latch;

use super::Task;

// Each is null, or points to an `Arc` that a caller further up the stack has lent.
// So they cost no count, and need no destructor.
shiftwork_sync::thread_local! {
    static TASK: Cell<*const Arc<Task>> = Cell::new(ptr::null());
}
shiftwork_sync::thread_local! {
    static STOP: Cell<*const Arc<Latch>> = Cell::new(ptr::null());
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

/// Calls `run_tasks`, in which every token follows `stop` and none belongs to a
/// task further up the stack.
pub fn with_stop_latch<R>(stop: &Arc<Latch>, run_tasks: impl FnOnce() -> R) -> R {
    STOP.with(|slot| {
        lending(slot, stop, || TASK.with(|slot| lending(slot, ptr::null(), run_tasks)))
    })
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

pub(crate) fn stop_latch() -> Option<Arc<Latch>> {
    // SAFETY: as in `task`.
    unsafe { STOP.with(Cell::get).as_ref() }.cloned()
}

/// Whether `task` is the one that is running on this thread.
#[inline]
pub(crate) fn is(task: &Arc<Task>) -> bool {
    // SAFETY: as in `task`.
    unsafe { TASK.with(Cell::get).as_ref() }.is_some_and(|current| Arc::ptr_eq(current, task))
}
