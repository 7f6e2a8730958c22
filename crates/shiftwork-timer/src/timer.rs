//! The owner of a timer.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::shared::Shared;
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
    waits_on_drop: bool,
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

    pub(crate) fn owning(shared: Arc<Shared>) -> Self {
        Self { scheduler: Scheduler(shared), waits_on_drop: true }
    }

    /// A way for other threads and for tasks to use this timer.
    #[must_use]
    pub fn scheduler(&self) -> Scheduler {
        self.scheduler.clone()
    }

    /// Shuts the timer down without waiting for a run that may be stuck.
    pub fn detach(mut self) {
        self.waits_on_drop = false;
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
        self.shutdown();
        if self.waits_on_drop {
            _ = self.await_termination(Duration::MAX);
        }
    }
}
