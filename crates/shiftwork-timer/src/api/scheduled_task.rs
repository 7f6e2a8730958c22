//! The caller's end of a task that has a result.

use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use shiftwork_delay_heap::Key;
use shiftwork_sync::tally::Relaxed;
use shiftwork_task::internal::{HasTaskHandle, Help, Need, Owner, Task};
use shiftwork_task::{Joinable, TaskError, TaskHandle};

use crate::api::handle::TimerHandle;
use crate::engine::{Engine, control};
use crate::repeat::repeating::Progress;

/// A [`TimerHandle`] that also learns how its task ends: with a value, with a
/// panic, or dropped for a reason.
///
/// It always resolves, and is a [`Future`] for any runtime. Dropping it does not
/// cancel the task. A panic that nobody takes from it goes to
/// [`on_panic`](crate::TimerBuilder::on_panic). The compiler warns if it is not used:
///
/// ```compile_fail
/// #![deny(unused_must_use)]
/// let (timer, soon) = (shiftwork_timer::Timer::new(), std::time::Duration::from_secs(1));
/// timer.submit_after(soon, || std::fs::write("state.json", "{}")).unwrap();
/// ```
#[must_use = "what the task returns is lost with its handle: write `_ =` if that is meant"]
pub struct ScheduledTask<T> {
    handle: TimerHandle,
    result: TaskHandle<T>,
    progress: Option<Arc<Progress>>,
}

impl<T> ScheduledTask<T> {
    /// Only a repeating task has `progress`.
    pub(crate) fn new(
        handle: TimerHandle,
        result: TaskHandle<T>,
        owner: &TaskOwner,
        progress: Option<Arc<Progress>>,
    ) -> Self {
        owner.key.get_or_init(|| handle.key);
        Self { handle, result, progress }
    }

    /// Waits for the task to end.
    ///
    /// It never runs the task.
    ///
    /// # Errors
    ///
    /// If the task panicked, or was dropped before it had a result.
    ///
    /// # Panics
    ///
    /// If the task joins itself, if the timer's own thread would wait for a task that it has yet to
    /// start, or if the handle has already given its result as a future.
    pub fn join(self) -> Result<T, TaskError> {
        let is_inside = self.progress.as_deref().is_some_and(Progress::is_on_this_thread);
        assert!(!is_inside, "a task cannot join itself");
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
        self.progress.as_ref().map_or(0, |progress| progress.missed.load(Relaxed))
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

/// The timer as one task's result sees it, so that a cancel from there finds it on the agenda.
pub(crate) struct TaskOwner {
    engine: Arc<Engine>,
    /// Known once the task is accepted, which is before anyone has its handle.
    key: OnceLock<Key>,
}

impl TaskOwner {
    pub(crate) fn new(engine: &Arc<Engine>) -> Arc<Self> {
        Arc::new(Self { engine: Arc::clone(engine), key: OnceLock::new() })
    }
}

impl Owner for TaskOwner {
    fn withdraw(&self, _task: &Arc<Task>) -> bool {
        self.key.get().is_some_and(|&key| control::cancel(&self.engine, key))
    }

    fn help(&self, _task: &Arc<Task>, need: Need, _ask_again: Option<&Waker>) -> Help {
        let is_endless = self.key.get().is_some_and(|&key| {
            let state = self.engine.state.lock();
            state.thread.is_current() && state.agenda.waits_for_the_thread(key)
        });
        assert!(
            !is_endless || need != Need::ThisTask,
            "a task on the timer's thread cannot join another task of that timer, which starts only after it"
        );
        if is_endless { Help::Never } else { Help::NotNeeded }
    }

    fn unobserved(&self, error: TaskError) {
        if let TaskError::Panicked(panic) = error {
            self.engine.observers.on_panic.report(panic);
        }
    }
}
