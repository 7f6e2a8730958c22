//! The owner of a timer.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::Engine;
use crate::{Scheduler, TimerBuilder};

/// A thread that runs tasks at their deadlines, or hands them to an
/// [`executor`](TimerBuilder::executor).
///
/// It has all the methods of [`Scheduler`], the cloneable form that other
/// threads and tasks use.
///
/// Dropping it discards what is pending, and waits for the runs in progress. It
/// does not wait when one of its own tasks drops it.
///
/// # Examples
///
/// ```
/// use std::sync::mpsc;
/// use std::time::Duration;
/// use shiftwork_timer::{ManualClock, Timer};
///
/// let clock = ManualClock::new();
/// let timer = Timer::builder().clock(&clock).build()?;
/// let (sender, ticks) = mpsc::channel();
/// let minute = Duration::from_secs(60);
/// timer.schedule_at_fixed_rate(minute, minute, move || _ = sender.send(()))?;
///
/// clock.advance(60 * minute);
/// assert_eq!(ticks.try_iter().count(), 60);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Timer {
    scheduler: Scheduler,
    is_detached: bool,
}

impl Timer {
    /// Creates a timer that runs tasks on its own thread, which starts with the first task.
    #[must_use]
    pub fn new() -> Self {
        Self::builder().build().unwrap_or_else(|error| unreachable!("default settings: {error}"))
    }

    /// Starts to configure a timer.
    pub fn builder() -> TimerBuilder {
        TimerBuilder::default()
    }

    pub(crate) fn owning(engine: Arc<Engine>) -> Self {
        Self { scheduler: Scheduler(engine), is_detached: false }
    }

    /// A way for other threads and for tasks to use this timer.
    #[must_use]
    pub fn scheduler(&self) -> Scheduler {
        self.scheduler.clone()
    }

    /// Calls [`shutdown_after_pending`](Scheduler::shutdown_after_pending), and leaves
    /// without waiting. To drop what is pending instead, call [`shutdown`](Scheduler::shutdown) first.
    pub fn detach(mut self) {
        self.is_detached = true;
        self.shutdown_after_pending();
    }
}

impl Default for Timer {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for Timer {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if !self.is_detached {
            self.shutdown();
            _ = self.await_termination(Duration::MAX);
        }
    }
}
