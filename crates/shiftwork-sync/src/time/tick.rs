//! Points in time. All arithmetic saturates, so "too large" means "never".

use std::time::{Duration, Instant};

use crate::primitives;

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

    /// The deadline `timeout` from now.
    #[inline]
    pub fn after(timeout: Duration) -> Self {
        Self(primitives::now().after(timeout))
    }

    /// Whether the time is up. [`Self::NEVER`] reads no clock.
    #[inline]
    pub fn has_passed(self) -> bool {
        self != Self::NEVER && primitives::now() >= self.0
    }

    pub(crate) fn at(tick: Tick) -> Self {
        Self(tick)
    }

    pub(crate) fn tick(self) -> Tick {
        self.0
    }
}
