//! Tells a standing queue from a burst, in the manner of CoDel.

use std::time::Duration;

use shiftwork_sync::Tick;
use shiftwork_task::ConfigError;

/// Settings for dropping tasks under sustained overload.
///
/// The pool is overloaded once every task for a whole `interval` has waited
/// longer than `target`. While that lasts, a task that has waited more than
/// twice the target is dropped as [`Shed`](crate::DropReason::Shed), so that
/// the workers spend their time on tasks whose callers are still there. A burst
/// that clears within the interval loses nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Shedding {
    target: Duration,
    interval: Duration,
}

impl Shedding {
    /// A target of 5 ms and an interval of 100 ms.
    pub const fn new() -> Self {
        Self { target: Duration::from_millis(5), interval: Duration::from_millis(100) }
    }

    /// Sets the queue wait that is acceptable for good.
    pub const fn target(self, target: Duration) -> Self {
        Self { target, ..self }
    }

    /// Sets how long a burst may last.
    pub const fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }
}

impl Default for Shedding {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Debug)]
pub(crate) struct Shedder {
    settings: Shedding,
    /// Since when no task has left the queue within the target.
    slow_since: Option<Tick>,
}

impl Shedder {
    pub(crate) fn new(settings: Shedding) -> Result<Self, ConfigError> {
        if settings.target.is_zero() {
            Err(ConfigError::Zero("Shedding::target"))
        } else if settings.interval.is_zero() {
            Err(ConfigError::Zero("Shedding::interval"))
        } else {
            Ok(Self { settings, slow_since: None })
        }
    }

    /// Notes that a task leaves the queue at `now`, having waited `wait`.
    pub(crate) fn observe(&mut self, wait: Duration, now: Tick) {
        self.slow_since = (wait > self.settings.target).then(|| self.slow_since.unwrap_or(now));
    }

    /// Notes that the queue is empty: a task that came now would not wait.
    pub(crate) fn observe_empty_queue(&mut self) {
        self.slow_since = None;
    }

    pub(crate) fn sheds(&self, wait: Duration, now: Tick) -> bool {
        self.slow_since.is_some_and(|since| now.since(since) >= self.settings.interval)
            && wait > self.settings.target.saturating_mul(2)
    }
}
