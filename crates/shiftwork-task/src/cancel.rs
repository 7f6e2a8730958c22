//! How a running task learns that it should stop.

use std::error::Error;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use shiftwork_sync::{Deadline, Latch, Parker, WakerKey};

use crate::panic::{Report, contain_and_report};
use crate::task::{Event, Task, current};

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
        Self { task: current::task(), stop: current::stop_latch() }
    }

    /// Whether the task has been asked to stop.
    #[must_use]
    pub fn is_cancelled(&self) -> bool {
        self.task.as_deref().is_some_and(Task::is_cancelled)
            || self.stop.as_deref().is_some_and(Latch::is_set)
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
        let parker = Arc::<Parker>::default();
        let _watch = TokenWatch::new(self.clone(), &Waker::from(Arc::clone(&parker)));
        while !self.is_cancelled() && !deadline.has_passed() {
            parker.park_until(deadline);
        }
        self.check()
    }
}

/// A waker's registration with a token. Dropping it takes the waker back.
struct TokenWatch {
    token: CancelToken,
    on_task: Option<WakerKey>,
    on_stop: Option<WakerKey>,
}

impl TokenWatch {
    /// The caller must look at the token after this.
    fn new(token: CancelToken, waker: &Waker) -> Self {
        let on_task = token.task.as_ref().and_then(|task| task.watch(Event::Cancel, waker));
        let on_stop = token.stop.as_ref().and_then(|stop| stop.watch(waker));
        Self { token, on_task, on_stop }
    }
}

impl Drop for TokenWatch {
    fn drop(&mut self) {
        if let Some((task, key)) = self.token.task.as_ref().zip(self.on_task) {
            task.unwatch(Event::Cancel, key);
        }
        if let Some((stop, key)) = self.token.stop.as_ref().zip(self.on_stop) {
            stop.unwatch(key);
        }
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

/// Sets `latch`, and wakes whoever waits for it. No lock may be held.
pub fn set_and_wake(latch: &Latch, report: Report<'_>) {
    latch.set();
    latch.take_wakers().for_each(|waker| contain_and_report(report, || waker.wake()));
}
