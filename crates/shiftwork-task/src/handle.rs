//! The submitter's end of a task.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use shiftwork_sync::WakerKey;

use crate::error::TaskError;
use crate::task::{Receiver, Task, current};
use crate::wait::{sleep_for_any, wait_for, wait_for_any};

/// Waits for a task's result, or cancels the task.
///
/// A handle always resolves: with the value, with the panic, or with the reason
/// why the task never ran. It is also a [`Future`], for any runtime.
///
/// Dropping it does not cancel the task, unless it was told to
/// [`cancel_on_drop`](Self::cancel_on_drop). A panic that nobody takes from the handle
/// goes to the panic handler.
#[must_use = "its result, even an error, is lost with it: join it, or use `execute`"]
pub struct TaskHandle<T> {
    receiver: Receiver<T>,
    /// The waker of the last `poll`.
    waker: Option<WakerKey>,
    cancels_on_drop: bool,
}

impl<T> TaskHandle<T> {
    #[inline]
    pub(crate) fn new(receiver: Receiver<T>) -> Self {
        Self { receiver, waker: None, cancels_on_drop: false }
    }

    /// Waits for the task to end.
    ///
    /// A worker that joins a task still queued on its own pool runs that task
    /// itself, so nested joins cannot starve the pool. It runs no other, but for
    /// those ahead of it in a serial lane.
    ///
    /// # Errors
    ///
    /// If the task panicked or never ran.
    ///
    /// # Panics
    ///
    /// If the task joins itself, or the handle has already given its result as a future.
    pub fn join(mut self) -> Result<T, TaskError> {
        assert!(!current::is(self.task()), "a task cannot join itself");
        wait_for(self.task());
        self.take_result()
    }

    /// Like [`join`](Self::join), but waits at most `timeout` of real time, and
    /// never runs the task itself.
    ///
    /// # Errors
    ///
    /// Gives the handle back if the task has not ended by then.
    ///
    /// # Panics
    ///
    /// If the handle has already given its result as a future.
    pub fn join_timeout(self, timeout: Duration) -> Result<Result<T, TaskError>, Self> {
        if !self.is_finished() {
            sleep_for_any(std::iter::once(self.task()), Some(timeout));
        }
        self.try_join()
    }

    /// Like [`join`](Self::join), but does not wait.
    ///
    /// # Errors
    ///
    /// Gives the handle back if the task has not ended.
    ///
    /// # Panics
    ///
    /// If the handle has already given its result as a future.
    pub fn try_join(mut self) -> Result<Result<T, TaskError>, Self> {
        if self.is_finished() { Ok(self.take_result()) } else { Err(self) }
    }

    /// Whether the task has ended, so that `join` would not wait.
    #[must_use]
    pub fn is_finished(&self) -> bool {
        self.task().has_ended()
    }

    /// Cancels the task, and says whether this call kept it from running.
    ///
    /// A queued task gives up its slot, and its closure is dropped before this
    /// returns. A running task has its [`CancelToken`](crate::CancelToken) set,
    /// and the handle still gets whatever it returns.
    pub fn cancel(&self) -> bool {
        self.task().cancel_for_handle()
    }

    /// Makes dropping the handle [`cancel`](Self::cancel) the task, if that has not ended.
    #[must_use = "dropping the handle now cancels the task"]
    #[inline]
    pub fn cancel_on_drop(mut self) -> Self {
        self.cancels_on_drop = true;
        self
    }

    #[inline]
    fn take_result(&mut self) -> Result<T, TaskError> {
        // The task's end has taken the waker.
        self.waker = None;
        self.receiver.take()
    }

    #[inline]
    fn forget_waker(&mut self) {
        drop(self.waker.take().and_then(|key| self.task().unwatch(key)));
    }
}

/// Awaiting never runs the task.
impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if !self.is_finished() {
            self.forget_waker();
            self.waker = self.task().watch(context.waker());
            if self.waker.is_some() {
                return Poll::Pending;
            }
        }
        Poll::Ready(self.take_result())
    }
}

impl<T> Drop for TaskHandle<T> {
    #[inline]
    fn drop(&mut self) {
        self.forget_waker();
        if self.cancels_on_drop && !self.is_finished() {
            self.cancel();
        }
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle")
            .field("name", &self.task().info().name())
            .field("is_finished", &self.is_finished())
            .finish()
    }
}

// As with `std::thread::JoinHandle`, a panic is all that the handle shows of a
// task that broke off.
impl<T> UnwindSafe for TaskHandle<T> {}
impl<T> RefUnwindSafe for TaskHandle<T> {}

/// Seals [`Joinable`].
pub trait HasTaskHandle<T> {
    /// The state that the handle shares with its job.
    #[doc(hidden)]
    fn task(&self) -> &Arc<Task>;
}

/// Any handle to a task's result, for [`join_all`] and [`wait_any`].
///
/// It is sealed: only shiftwork's own handles implement it.
pub trait Joinable: HasTaskHandle<<Self as Joinable>::Output> {
    /// What the task returns.
    type Output;

    /// Waits for the task to end.
    ///
    /// # Errors
    ///
    /// If the task panicked or was dropped.
    fn join(self) -> Result<Self::Output, TaskError>;
}

impl<T> HasTaskHandle<T> for TaskHandle<T> {
    #[inline]
    fn task(&self) -> &Arc<Task> {
        self.receiver.task()
    }
}

impl<T> Joinable for TaskHandle<T> {
    type Output = T;

    fn join(self) -> Result<T, TaskError> {
        Self::join(self)
    }
}

/// Waits for every task, and returns their results in the handles' order.
pub fn join_all<H: Joinable>(
    handles: impl IntoIterator<Item = H>,
) -> Vec<Result<H::Output, TaskError>> {
    // A lazy iterator may submit as it goes: let it finish before the first wait.
    let handles = Vec::from_iter(handles);
    handles.into_iter().map(H::join).collect()
}

/// Waits until one of the tasks has ended, and returns its index. It returns
/// `None` only if there are no handles.
///
/// Like [`TaskHandle::join`], a worker may run one of these tasks itself. A task
/// that passes its own handle can only be woken by one of the others.
pub fn wait_any<'a, H: Joinable + 'a>(
    handles: impl IntoIterator<Item = &'a H, IntoIter: Clone>,
) -> Option<usize> {
    let tasks = handles.into_iter().map(H::task);
    tasks.clone().next()?;
    wait_for_any(tasks)
}
