//! The clock that a pool, timer or delay queue runs on.

use std::sync::Weak;
use std::time::{Duration, Instant, SystemTime};

use super::{Deadline, Follower, ManualClock, Reading, Tick};
use crate::primitives;

/// The system's monotonic clock (the default), or a [`ManualClock`].
///
/// To sleep until `tick`, wait on a condition variable until
/// `clock.deadline(tick)`. On a manual clock that wait has no limit, and the
/// sleeper's [`Follower`] ends it.
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<ManualClock>);

impl Clock {
    /// The clock that follows `clock`.
    pub fn manual(clock: &ManualClock) -> Self {
        Self(Some(clock.clone()))
    }

    /// Whether this is a [`ManualClock`].
    #[inline]
    pub fn is_manual(&self) -> bool {
        self.0.is_some()
    }

    /// The current time, which is never [`Tick::NEVER`].
    #[inline]
    pub fn now(&self) -> Tick {
        match &self.0 {
            None => primitives::now(),
            Some(manual) => manual.tick(),
        }
    }

    /// The current time, together with the wall clock's.
    pub fn read(&self) -> Reading {
        match &self.0 {
            None => Reading { tick: primitives::now(), wall: SystemTime::now() },
            Some(manual) => manual.read(),
        }
    }

    /// The tick of `instant`, or zero if it precedes the origin.
    pub fn tick_at(&self, instant: Instant) -> Tick {
        Tick::ZERO.after(instant.saturating_duration_since(self.origin()))
    }

    /// The instant of a tick that this clock has reached.
    pub fn instant_at(&self, tick: Tick) -> Instant {
        self.origin() + tick.since(Tick::ZERO)
    }

    fn origin(&self) -> Instant {
        self.0.as_ref().map_or_else(primitives::origin, ManualClock::origin)
    }

    /// How long to wait in real time for this clock to reach `tick`.
    #[inline]
    pub fn deadline(&self, tick: Tick) -> Deadline {
        if self.is_manual() { Deadline::NEVER } else { Deadline::at(tick) }
    }

    /// Has a manual clock drive `follower` for as long as that lives.
    pub fn add_follower(&self, follower: Weak<dyn Follower>) {
        if let Some(manual) = &self.0 {
            manual.add_follower(follower);
        }
    }

    /// Tells a manual clock that a follower may have stopped being
    /// [`Busy`](super::Standing::Busy). Call it under the lock that
    /// [`Follower::catch_up`] takes.
    #[inline]
    pub fn report_progress(&self) {
        if let Some(manual) = &self.0 {
            manual.report_progress();
        }
    }

    /// Calls `work`, which [`ManualClock::advance`] may be waiting for. Inside
    /// it, `advance` only moves time.
    #[inline]
    pub fn awaited<R>(&self, work: impl FnOnce() -> R) -> R {
        let _inside = self.0.as_ref().map(ManualClock::enter_awaited);
        work()
    }
}

impl Deadline {
    /// The deadline `timeout` from now.
    #[inline]
    pub fn after(timeout: Duration) -> Self {
        Self::at(primitives::now().after(timeout))
    }

    /// Whether the time is up. [`Self::NEVER`] reads no clock.
    #[inline]
    pub fn has_passed(self) -> bool {
        self != Self::NEVER && primitives::now() >= self.tick()
    }
}
