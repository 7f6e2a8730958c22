//! Tells a standing queue from a burst, in the manner of CoDel.

use std::time::Duration;

use shiftwork_sync::Tick;

/// The judgement of one queue. It is overloaded once its oldest entry has, for a whole interval,
/// waited longer than the target. Entries that have waited twice the target are then shed.
#[derive(Clone, Copy, Debug)]
pub struct Shedder {
    target: Duration,
    interval: Duration,
    /// Since when its oldest task has been found waiting longer than the target.
    slow_since: Option<Tick>,
    last_look: Tick,
}

impl Shedder {
    /// For a queue that has not been looked at.
    pub fn new(target: Duration, interval: Duration) -> Self {
        Self { target, interval, slow_since: None, last_look: Tick::ZERO }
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
        self.slow_since = (wait > self.target).then_some(slow_since);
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
        self.standing_since(wait, now).is_some_and(|since| now.since(since) >= self.interval)
            && self.is_stale(wait)
    }

    /// Whether a task that has waited `wait` is worth shedding under overload.
    pub(crate) fn is_stale(&self, wait: Duration) -> bool {
        wait > self.target.saturating_mul(2)
    }

    /// The first time at which another look could find something new, while the
    /// oldest task is the one that came at `submitted_at`.
    pub(crate) fn next_change(&self, submitted_at: Tick) -> Tick {
        let Self { target, interval, .. } = *self;
        let is_slow = submitted_at.after(target).after(Duration::from_nanos(1));
        match self.slow_since.filter(|_| submitted_at <= self.last_look) {
            Some(since) => since.after(interval).max(is_slow.after(target)),
            None => is_slow,
        }
    }
}

#[cfg(test)]
mod tests;
