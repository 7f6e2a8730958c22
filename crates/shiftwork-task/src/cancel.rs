//! How a running task learns that it should stop.

use std::cell::Cell;
use std::error::Error;
use std::fmt;
use std::mem::ManuallyDrop;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{Deadline, Latch};

use crate::task::Task;
use crate::wait::{Sleeper, set_and_wake};

/// It has no destructor, so it outlives the thread's other thread-locals.
type Slot<T> = Cell<Option<ManuallyDrop<Arc<T>>>>;

shiftwork_sync::thread_local! {
    static TASK: Slot<Task> = Cell::new(None);
}
shiftwork_sync::thread_local! {
    static STOP: Slot<Latch> = Cell::new(None);
}

/// Tells a running task that it has been asked to stop, like Java's interrupt.
///
/// [`TaskHandle::cancel`](crate::TaskHandle::cancel) and `shutdown_now` set it.
/// It belongs to the task, so the next task on the same thread never sees it.
/// Nothing stops a task that does not look.
///
/// ```
/// use std::time::Duration;
/// use shiftwork_task::{CancelToken, Cancelled};
///
/// fn poll_until_cancelled(mut poll: impl FnMut()) -> Result<(), Cancelled> {
///     let token = CancelToken::current();
///     loop {
///         poll();
///         token.sleep(Duration::from_secs(5))?;
///     }
/// }
/// ```
#[derive(Clone)]
pub struct CancelToken {
    task: Option<Arc<Task>>,
    stop: Option<Arc<Latch>>,
}

impl CancelToken {
    /// The token of the task that is running on this thread. Outside a task, a
    /// token that is never set.
    #[must_use]
    pub fn current() -> Self {
        Self { task: TASK.with(peek), stop: STOP.with(peek) }
    }

    /// Whether the task has been asked to stop.
    #[must_use]
    pub fn is_cancelled(&self) -> bool {
        self.latches().any(Latch::is_set)
    }

    /// [`is_cancelled`](Self::is_cancelled), for use with `?`.
    ///
    /// # Errors
    ///
    /// If the task has been asked to stop.
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }

    /// Sleeps for `duration` of real time.
    ///
    /// # Errors
    ///
    /// As soon as the task is asked to stop.
    pub fn sleep(&self, duration: Duration) -> Result<(), Cancelled> {
        let deadline = Deadline::after(duration);
        let sleeper = Sleeper::watching(self.latches());
        while !self.is_cancelled() && !deadline.has_passed() {
            sleeper.sleep_until(deadline);
        }
        self.check()
    }

    fn latches(&self) -> impl Iterator<Item = &Latch> + Clone {
        self.task.iter().map(|task| &task.cancelled).chain(self.stop.as_deref())
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").field("is_cancelled", &self.is_cancelled()).finish()
    }
}

// A token only reads flags.
impl UnwindSafe for CancelToken {}
impl RefUnwindSafe for CancelToken {}

/// The running task has been asked to stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the task was cancelled")
    }
}

impl Error for Cancelled {}

/// Calls `run_tasks`, in which every token follows `stop` and none belongs to a
/// task further up the stack. `run_tasks` must not unwind.
pub fn with_stop_signal<R>(stop: &Arc<Latch>, run_tasks: impl FnOnce() -> R) -> R {
    STOP.with(|slot| {
        holding(slot, Some(Arc::clone(stop)), || TASK.with(|slot| holding(slot, None, run_tasks)))
    })
}

/// Sets `stop`, and wakes the tasks that sleep on it.
pub fn stop_tasks(stop: &Latch) {
    set_and_wake(stop);
}

/// Calls `run` with `task` as the current one. `run` must not unwind.
pub(crate) fn as_task<R>(task: &Arc<Task>, run: impl FnOnce() -> R) -> R {
    TASK.with(|slot| holding(slot, Some(Arc::clone(task)), run))
}

/// Whether `task` is the one that is running on this thread.
pub(crate) fn is_current<B: ?Sized>(task: &Arc<Task<B>>) -> bool {
    TASK.with(peek).is_some_and(|current| std::ptr::addr_eq(&*current, &**task))
}

fn holding<T: ?Sized, R>(slot: &Slot<T>, value: Option<Arc<T>>, call: impl FnOnce() -> R) -> R {
    let outer = slot.replace(value.map(ManuallyDrop::new));
    let result = call();
    drop(slot.replace(outer).map(ManuallyDrop::into_inner));
    result
}

fn peek<T: ?Sized>(slot: &Slot<T>) -> Option<Arc<T>> {
    let held = slot.take();
    let copy = held.as_deref().cloned();
    slot.set(held);
    copy
}
