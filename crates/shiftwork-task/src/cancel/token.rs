//! How a running task learns that it should stop.

use std::error::Error;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use shiftwork_sync::{Deadline, Latch, Parker, WakerKey};

use super::flag::Flag;
use crate::panic::{Report, contain_and_report};
use crate::task::{Event, Task, Tie, current};

/// Tells a running task that it has been asked to stop, like Java's interrupt.
///
/// A task's own token is set by [`TaskHandle::cancel`](crate::TaskHandle::cancel), by
/// `shutdown_now`, by its run limit, and by a [`CancelSource`](crate::CancelSource) that
/// it is tied to. The next task on the same thread never sees it.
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
pub struct CancelToken(pub(super) Kind);

#[derive(Clone)]
pub(super) enum Kind {
    /// A bare closure has no task, and only a pool or a timer has a latch that stops it.
    Task {
        task: Option<Arc<Task>>,
        stop: Option<Arc<Latch>>,
    },
    Source(Arc<Flag>),
}

impl CancelToken {
    /// The token of the task that is running on this thread. Outside a task, a
    /// token that is never set.
    #[must_use]
    pub fn current() -> Self {
        Self(Kind::Task { task: current::task(), stop: current::stop_latch() })
    }

    /// Whether the task has been asked to stop.
    #[must_use]
    pub fn is_cancelled(&self) -> bool {
        self.task().is_some_and(Task::is_cancelled) || self.latch().is_some_and(Latch::is_set)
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

    fn task(&self) -> Option<&Task> {
        if let Kind::Task { task, .. } = &self.0 { task.as_deref() } else { None }
    }

    fn latch(&self) -> Option<&Latch> {
        match &self.0 {
            Kind::Task { stop, .. } => stop.as_deref(),
            Kind::Source(flag) => Some(&flag.latch),
        }
    }
}

/// A waker's registration with a token. Dropping it takes the waker back.
pub(super) struct TokenWatch {
    token: CancelToken,
    on_task: Option<WakerKey>,
    on_latch: Option<WakerKey>,
}

impl TokenWatch {
    /// The caller must look at the token after this.
    pub(super) fn new(token: CancelToken, waker: &Waker) -> Self {
        let on_task = token.task().and_then(|task| task.watch(Event::Cancel, waker));
        let on_latch = token.latch().and_then(|latch| latch.watch(waker));
        Self { token, on_task, on_latch }
    }
}

impl Drop for TokenWatch {
    fn drop(&mut self) {
        if let Some((task, key)) = self.token.task().zip(self.on_task) {
            task.unwatch(Event::Cancel, key);
        }
        if let Some((latch, key)) = self.token.latch().zip(self.on_latch) {
            latch.unwatch(key);
        }
    }
}

impl Tie for TokenWatch {
    fn is_set(&self) -> bool {
        self.token.is_cancelled()
    }
}

/// Has `task` cancelled when `token` is set, until it ends.
pub(crate) fn tie(task: &Arc<Task>, token: &CancelToken) {
    struct Canceller(Arc<Task>);

    impl Wake for Canceller {
        fn wake(self: Arc<Self>) {
            self.0.cancel();
            self.0.untie();
        }
    }
    let waker = Waker::from(Arc::new(Canceller(Arc::clone(task))));
    task.add_tie(Box::new(TokenWatch::new(token.clone(), &waker)));
    if token.is_cancelled() {
        waker.wake();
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
