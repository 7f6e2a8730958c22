//! The caller's end of a scheduled task.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use shiftwork_delay_heap::Key;

use crate::api::listing::TimerState;
use crate::engine::{Engine, control};
use crate::run::thread_id::ThreadId;

/// Cancels, moves or pauses a scheduled task.
///
/// Dropping it does not cancel the task; see [`cancel_on_drop`](Self::cancel_on_drop).
#[derive(Clone)]
pub struct TimerHandle {
    engine: Arc<Engine>,
    pub(crate) key: Key,
}

impl TimerHandle {
    #[inline]
    pub(crate) fn new(engine: Arc<Engine>, key: Key) -> Self {
        Self { engine, key }
    }

    /// Prevents every run that has not started, and says whether there was one.
    ///
    /// The closure is dropped before this returns. A run in progress has its
    /// [`CancelToken`](crate::CancelToken) set instead, and the closure is dropped
    /// as that run ends. Each run of a repeating task has a token of its own.
    #[inline]
    pub fn cancel(&self) -> bool {
        control::cancel(&self.engine, self.key)
    }

    /// Like [`cancel`](Self::cancel), but also waits until a run in progress has
    /// ended and its closure is dropped. Inside that run, it does not wait.
    pub fn cancel_and_wait(&self) -> bool {
        let prevented = self.cancel();
        let mut state = self.engine.state.lock();
        while let Some(run) = state.agenda.runs.watch(self.key, ThreadId::current()) {
            run.ended.wait(&mut state);
        }
        prevented
    }

    /// Makes the next run due `delay` from now, and says whether there is one.
    ///
    /// It does not allocate, so it suits idle time-outs and debouncing. A
    /// periodic task goes on from the new deadline. A one-shot that has started
    /// cannot be reset. A timer that is shut down drops a task whose run is put off beyond what
    /// that shutdown waits for.
    ///
    /// After [`run_now`](Self::run_now), it moves a one-shot's only run, and leaves a repeating
    /// task's extra run as it is.
    #[inline]
    pub fn reset(&self, delay: Duration) -> bool {
        control::reset(&self.engine, self.key, self.engine.clock.now().after(delay))
    }

    /// Holds back the task's runs until [`resume`](Self::resume), and says whether it has one to
    /// come. A run in progress finishes.
    ///
    /// The task stays [`Pending`](TimerState::Pending). A timer that is shut down drops it.
    pub fn pause(&self) -> bool {
        control::pause(&self.engine, self.key)
    }

    /// Ends a pause, and says whether the task has a run to come.
    ///
    /// A task at a fixed rate or on a [`WallSchedule`](crate::WallSchedule) leaves out the times
    /// that passed meanwhile, which do not count as missed. If a run was due before the pause, one
    /// follows now. Any other task runs at once if it is overdue.
    pub fn resume(&self) -> bool {
        control::resume(&self.engine, self.key)
    }

    /// Has the task run as soon as it can, even if it is paused, and says whether it will.
    ///
    /// For a repeating task that is an extra run, which follows any run in progress and leaves
    /// the schedule as it was. Calls that come before it starts ask for the same run.
    /// A one-shot has its only run early. A later [`pause`](Self::pause) holds the run back, and
    /// there is none if the run in progress ends the task.
    pub fn run_now(&self) -> bool {
        control::run_now(&self.engine, self.key)
    }

    /// Whether the task is [paused](Self::pause).
    #[must_use]
    pub fn is_paused(&self) -> bool {
        self.engine.state.lock().agenda.is_paused(self.key)
    }

    /// What the wall clock will show when the next run is due, jitter included.
    ///
    /// It is `None` if the task is paused, gone or never due, and during a scheduled run,
    /// whose end decides the next one.
    #[must_use]
    pub fn next_run(&self) -> Option<SystemTime> {
        self.engine.state.lock().agenda.next_run(self.key, self.engine.clock.read())
    }

    /// Whether the task is pending, running or gone.
    #[must_use]
    pub fn state(&self) -> TimerState {
        self.engine.state.lock().agenda.state_of(self.key)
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
