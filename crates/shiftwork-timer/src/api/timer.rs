//! The owner of a timer.

use std::ops::Deref;
use std::time::Duration;

use crate::api::report::TimerShutdownReport;
use crate::api::scheduler::Scheduler;
use crate::engine::shutdown;

/// A thread that runs tasks at their deadlines, or hands them to an
/// [`executor`](crate::TimerBuilder::executor).
///
/// It has all the methods of [`Scheduler`], the cloneable form that other
/// threads and tasks use.
///
/// Dropping it does what [`shutdown`](Scheduler::shutdown) does, and waits for the runs in progress
/// and those that are due on its own thread. Runs that are due on an executor are left for that to
/// finish. It does not wait when one of its own tasks drops it, and after
/// [`shutdown_after_pending`](Scheduler::shutdown_after_pending) it acts as [`detach`](Self::detach).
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
    pub(super) scheduler: Scheduler,
}

impl Timer {
    /// A way for other threads and for tasks to use this timer.
    #[must_use]
    pub fn scheduler(&self) -> Scheduler {
        self.scheduler.clone()
    }

    /// Shuts down, and gives the runs in progress and the one-shots that are due within `timeout`
    /// that long to finish. Then it does what [`shutdown_now`](Scheduler::shutdown_now) does, and
    /// leaves without waiting any longer.
    ///
    /// A repeating task gets one more run if that is due now, and ends. A one-shot that is due too
    /// late is not waited for. In one of the timer's own tasks it does not wait at all.
    pub fn shutdown_timeout(self, timeout: Duration) -> TimerShutdownReport {
        shutdown::within(&self.scheduler.0, timeout)
    }

    /// Calls [`shutdown_after_pending`](Scheduler::shutdown_after_pending), and leaves
    /// without waiting. To drop what is not due instead, call [`shutdown`](Scheduler::shutdown) first.
    pub fn detach(self) {
        self.shutdown_after_pending();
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
        shutdown::on_drop(&self.scheduler.0);
    }
}
