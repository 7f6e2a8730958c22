//! Tells a standing queue from a burst, in the manner of CoDel.

use std::time::Duration;

use shiftwork_sync::Tick;
use shiftwork_task::ConfigError;

/// Settings for dropping tasks under sustained overload.
///
/// A queue is overloaded once its oldest task has, for a whole `interval`, waited
/// longer than `target`. While that lasts, a task that has waited more than
/// twice the target is dropped as [`Shed`](crate::DropReason::Shed), so that
/// the workers spend their time on tasks whose callers are still there. A burst
/// that clears within the interval loses nothing.
///
/// Each priority of each lane is judged on its own. The items of a map and the
/// runs of a timer are held back already, so they are neither shed nor counted.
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

/// The judgement of one queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shedder {
    settings: Shedding,
    /// Since when its oldest task has been found waiting longer than the target.
    slow_since: Option<Tick>,
    last_look: Tick,
}

impl Shedder {
    pub(crate) fn new(settings: Shedding) -> Result<Self, ConfigError> {
        if settings.target.is_zero() {
            Err(ConfigError::Zero("Shedding::target"))
        } else if settings.interval.is_zero() {
            Err(ConfigError::Zero("Shedding::interval"))
        } else {
            Ok(Self { settings, slow_since: None, last_look: Tick::ZERO })
        }
    }

    /// Looks at a queue whose oldest task has waited `wait`, and says whether to shed that.
    #[inline]
    pub(crate) fn judge(&mut self, wait: Duration, now: Tick) -> bool {
        self.observe(wait, now);
        self.sheds(wait, now)
    }

    #[inline]
    fn observe(&mut self, wait: Duration, now: Tick) {
        let slow_since = self.standing_since(wait, now).unwrap_or(now);
        self.slow_since = (wait > self.settings.target).then_some(slow_since);
        self.last_look = now;
    }

    /// If the oldest task came after the last look, the queue was empty in
    /// between, and this is a new burst.
    #[inline]
    fn standing_since(&self, wait: Duration, now: Tick) -> Option<Tick> {
        self.slow_since.filter(|_| wait >= now.since(self.last_look))
    }

    #[inline]
    fn sheds(&self, wait: Duration, now: Tick) -> bool {
        self.standing_since(wait, now)
            .is_some_and(|since| now.since(since) >= self.settings.interval)
            && self.is_stale(wait)
    }

    /// Whether a task that has waited `wait` is worth shedding under overload.
    pub(crate) fn is_stale(&self, wait: Duration) -> bool {
        wait > self.settings.target.saturating_mul(2)
    }

    /// The first time at which another look could find something new, while the
    /// oldest task is the one that came at `submitted_at`.
    pub(crate) fn next_change(&self, submitted_at: Tick) -> Tick {
        let Shedding { target, interval } = self.settings;
        let is_slow = submitted_at.after(target).after(Duration::from_nanos(1));
        match self.slow_since.filter(|_| submitted_at <= self.last_look) {
            Some(since) => since.after(interval).max(is_slow.after(target)),
            None => is_slow,
        }
    }
}

#[cfg(test)]
mod tests;
