//! The clock that a pool, timer or delay queue runs on.

use std::sync::Weak;
use std::time::Instant;

use super::{Deadline, Follower, ManualClock, Tick};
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

    /// The tick of `instant`, or zero if it precedes the origin.
    pub fn tick_at(&self, instant: Instant) -> Tick {
        let origin = self.0.as_ref().map_or_else(primitives::origin, ManualClock::origin);
        Tick::ZERO.after(instant.saturating_duration_since(origin))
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
