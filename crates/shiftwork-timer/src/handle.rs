//! The caller's end of a scheduled task.

use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use shiftwork_delay_heap::Key;
use shiftwork_sync::Tick;
use shiftwork_sync::tally::Relaxed;
use shiftwork_task::internal::{HasTaskHandle, Task};
use shiftwork_task::{DropReason, Joinable, TaskError, TaskHandle};

use crate::engine::Engine;
use crate::owner::TaskOwner;
use crate::thread::ThreadId;

/// Cancels or moves a scheduled task.
///
/// Dropping it does not cancel the task; see [`cancel_on_drop`](Self::cancel_on_drop).
#[derive(Clone)]
pub struct TimerHandle {
    timer: Arc<Engine>,
    key: Key,
}

/// Where a scheduled task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimerState {
    /// It waits for its deadline, or for a thread of the executor.
    Pending,
    /// A run is in progress.
    Running,
    /// It will not run again.
    Gone,
}

impl TimerHandle {
    #[inline]
    pub(crate) fn new(timer: Arc<Engine>, key: Key) -> Self {
        Self { timer, key }
    }

    /// Prevents every run that has not started, and says whether there was one.
    ///
    /// The closure is dropped before this returns. A run in progress has its
    /// [`CancelToken`](crate::CancelToken) set instead, and the closure is dropped
    /// as that run ends. Each run of a repeating task has a token of its own.
    #[inline]
    pub fn cancel(&self) -> bool {
        self.timer.cancel(self.key)
    }

    /// Like [`cancel`](Self::cancel), but also waits until a run in progress has
    /// ended and its closure is dropped. Inside that run, it does not wait.
    pub fn cancel_and_wait(&self) -> bool {
        let prevented = self.cancel();
        let me = ThreadId::current();
        let mut state = self.timer.state.lock();
        while state.agenda.runs.thread_of(self.key).is_some_and(|thread| thread != me) {
            self.timer.settled.wait(&mut state);
        }
        prevented
    }

    /// Makes the next run due `delay` from now, and says whether there is one.
    ///
    /// It does not allocate, so it suits idle time-outs and debouncing. A
    /// periodic task goes on from the new deadline. A one-shot that has started
    /// cannot be reset. On a timer that is shut down, a reset to never drops the task.
    #[inline]
    pub fn reset(&self, delay: Duration) -> bool {
        let due = self.timer.clock.now().after(delay);
        if due == Tick::NEVER {
            return self.reset_to_never();
        }
        self.timer.change(|state| state.agenda.reset(self.key, due))
    }

    #[cold]
    fn reset_to_never(&self) -> bool {
        let (has_run, abandoned) = self.timer.change(|state| {
            // It would keep the timer from terminating.
            let abandoned = state.is_shutdown.then(|| state.agenda.abandon(self.key)).flatten();
            (state.agenda.reset(self.key, Tick::NEVER), abandoned)
        });
        if let Some(work) = abandoned {
            work.discard(DropReason::ShutDown, &self.timer);
        }
        has_run
    }

    /// Whether the task is pending, running or gone.
    #[must_use]
    pub fn state(&self) -> TimerState {
        self.timer.state.lock().agenda.state_of(self.key)
    }

    /// A guard that cancels the task when it is dropped.
    ///
    /// ```
    /// use std::time::Duration;
    /// use shiftwork_timer::Timer;
    ///
    /// let timer = Timer::new();
    /// let limit = Duration::from_secs(30);
    /// let idle = timer.schedule(limit, || println!("closing the connection"))?.cancel_on_drop();
    /// for _request in 0..3 {
    ///     idle.reset(limit);
    /// }
    /// drop(idle);
    /// assert_eq!(timer.pending(), 0);
    /// # Ok::<(), shiftwork_timer::Rejected>(())
    /// ```
    pub fn cancel_on_drop(&self) -> TimerGuard {
        TimerGuard { handle: self.clone(), is_armed: true }
    }
}

impl fmt::Debug for TimerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerHandle").field("state", &self.state()).finish_non_exhaustive()
    }
}

/// A [`TimerHandle`] that cancels its task when it is dropped, without waiting for a run.
#[derive(Debug)]
#[must_use = "dropping the guard cancels the task"]
pub struct TimerGuard {
    handle: TimerHandle,
    is_armed: bool,
}

impl TimerGuard {
    /// Lets the task outlive the guard.
    pub fn disarm(mut self) -> TimerHandle {
        self.is_armed = false;
        self.handle.clone()
    }
}

impl Deref for TimerGuard {
    type Target = TimerHandle;

    fn deref(&self) -> &TimerHandle {
        &self.handle
    }
}

impl Drop for TimerGuard {
    fn drop(&mut self) {
        if self.is_armed {
            self.handle.cancel();
        }
    }
}

/// A [`TimerHandle`] that also learns how its task ends: with a value, with a
/// panic, or dropped for a reason.
///
/// It always resolves, and is a [`Future`] for any runtime. Dropping it does not
/// cancel the task. A panic that nobody takes from it goes to
/// [`on_panic`](crate::TimerBuilder::on_panic).
pub struct ScheduledTask<T> {
    handle: TimerHandle,
    result: TaskHandle<T>,
    owner: Arc<TaskOwner>,
}

impl<T> ScheduledTask<T> {
    pub(crate) fn new(handle: TimerHandle, result: TaskHandle<T>, owner: Arc<TaskOwner>) -> Self {
        *owner.key.lock() = Some(handle.key);
        Self { handle, result, owner }
    }

    /// Waits for the task to end.
    ///
    /// It never runs the task, so do not call it on the only thread that could.
    ///
    /// # Errors
    ///
    /// If the task panicked, or was dropped before it had a result.
    ///
    /// # Panics
    ///
    /// If the task joins itself, or the handle has already given its result as a future.
    pub fn join(self) -> Result<T, TaskError> {
        assert!(!self.owner.is_inside(), "a task cannot join itself");
        self.result.join()
    }

    /// Like [`join`](Self::join), but waits at most `timeout` of real time.
    ///
    /// # Errors
    ///
    /// Gives the handle back if the task has not ended by then.
    ///
    /// # Panics
    ///
    /// If the handle has already given its result as a future.
    pub fn join_timeout(self, timeout: Duration) -> Result<Result<T, TaskError>, Self> {
        self.result.join_timeout(timeout).map_err(|result| Self { result, ..self })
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
    pub fn try_join(self) -> Result<Result<T, TaskError>, Self> {
        self.result.try_join().map_err(|result| Self { result, ..self })
    }

    /// Whether the task has ended, so that `join` would not wait.
    #[must_use]
    pub fn is_finished(&self) -> bool {
        self.result.is_finished()
    }

    /// How many ticks this task has [`missed`](crate::TimerStats::missed) so far.
    #[must_use]
    pub fn missed(&self) -> u64 {
        self.owner.missed.load(Relaxed)
    }
}

impl<T> Deref for ScheduledTask<T> {
    type Target = TimerHandle;

    fn deref(&self) -> &TimerHandle {
        &self.handle
    }
}

impl<T> HasTaskHandle<T> for ScheduledTask<T> {
    fn task(&self) -> &Arc<Task> {
        self.result.task()
    }
}

impl<T> Joinable for ScheduledTask<T> {
    type Output = T;

    fn join(self) -> Result<T, TaskError> {
        Self::join(self)
    }
}

impl<T> Future for ScheduledTask<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.result).poll(context)
    }
}

impl<T> fmt::Debug for ScheduledTask<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScheduledTask")
            .field("state", &self.state())
            .field("missed", &self.missed())
            .finish_non_exhaustive()
    }
}
