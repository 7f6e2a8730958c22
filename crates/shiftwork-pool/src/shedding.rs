//! Tells a standing queue from a burst, in the manner of CoDel.

use std::time::Duration;

use shiftwork_sync::Tick;
use shiftwork_task::ConfigError;

/// Settings for dropping tasks under sustained overload.
///
/// The pool is overloaded once every task for a whole `interval` has waited
/// longer than `target`, and the queue has not run empty. While that lasts, a task that has waited more than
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
    last_departure: Tick,
}

impl Shedder {
    pub(crate) fn new(settings: Shedding) -> Result<Self, ConfigError> {
        if settings.target.is_zero() {
            Err(ConfigError::Zero("Shedding::target"))
        } else if settings.interval.is_zero() {
            Err(ConfigError::Zero("Shedding::interval"))
        } else {
            Ok(Self { settings, slow_since: None, last_departure: Tick::ZERO })
        }
    }

    /// Notes that a task leaves the queue at `now`, having waited `wait`.
    pub(crate) fn observe(&mut self, wait: Duration, now: Tick) {
        let slow_since = self.standing_since(wait, now).unwrap_or(now);
        self.slow_since = (wait > self.settings.target).then_some(slow_since);
        self.last_departure = now;
    }

    /// If the head of the queue came after the last departure, the queue was
    /// empty in between, and this is a new burst.
    fn standing_since(&self, wait: Duration, now: Tick) -> Option<Tick> {
        self.slow_since.filter(|_| wait >= now.since(self.last_departure))
    }

    pub(crate) fn sheds(&self, wait: Duration, now: Tick) -> bool {
        self.standing_since(wait, now)
            .is_some_and(|since| now.since(since) >= self.settings.interval)
            && wait > self.settings.target.saturating_mul(2)
    }
}

#[cfg(test)]
mod tests;
