//! Points in time. All arithmetic saturates, so "too large" means "never".

use std::time::{Duration, Instant, SystemTime};

/// The origin of a clock that starts at `start`. It lies 34 years earlier, or less if
/// the system cannot count that far back, so that deadlines in the past keep their order.
pub(crate) fn origin_before(start: Instant) -> Instant {
    let mut leads = (0..=30).rev().map(|power| Duration::from_secs(1 << power));
    leads.find_map(|lead| start.checked_sub(lead)).unwrap_or(start)
}

/// Nanoseconds since a [`Clock`](crate::Clock)'s origin: 584 years fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tick(pub u64);

impl Tick {
    /// The origin.
    pub const ZERO: Self = Self(0);
    /// A time that no clock reaches.
    pub const NEVER: Self = Self(u64::MAX);

    /// The tick `delay` later.
    #[inline]
    #[must_use]
    pub fn after(self, delay: Duration) -> Self {
        let nanos = u64::try_from(delay.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }

    /// The tick `lead` earlier, or the origin.
    #[inline]
    #[must_use]
    pub fn before(self, lead: Duration) -> Self {
        Self(self.0.saturating_sub(Self::ZERO.after(lead).0))
    }

    /// The time since `earlier`, or zero if that is later.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    #[cfg_attr(shiftwork_loom, allow(dead_code))]
    pub(crate) fn to_instant(self, origin: Instant) -> Option<Instant> {
        (self != Self::NEVER).then(|| origin.checked_add(self.since(Self::ZERO)))?
    }
}

/// The end of a caller's own time-out, which is real time under any clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Tick);

impl Deadline {
    /// No time limit.
    pub const NEVER: Self = Self(Tick::NEVER);

    pub(crate) fn at(tick: Tick) -> Self {
        Self(tick)
    }

    pub(crate) fn tick(self) -> Tick {
        self.0
    }
}

/// What the monotonic clock and the wall clock showed at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The monotonic clock.
    pub tick: Tick,
    /// The wall clock.
    pub wall: SystemTime,
}

impl Reading {
    /// What the wall clock shows at `tick`, unless it is set in between.
    pub fn wall_time_at(self, tick: Tick) -> Option<SystemTime> {
        let wall = self.wall.checked_sub(self.tick.since(tick)).filter(|_| tick != Tick::NEVER);
        wall?.checked_add(tick.since(self.tick))
    }

    /// When the wall clock shows `time`, unless it is set in between.
    pub fn tick_at(self, time: SystemTime) -> Tick {
        match time.duration_since(self.wall) {
            Ok(later) => self.tick.after(later),
            Err(earlier) => self.tick.before(earlier.duration()),
        }
    }
}
