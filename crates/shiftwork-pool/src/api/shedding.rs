//! The settings for dropping tasks under overload. The backlog judges its queues by them.

use std::time::Duration;

use shiftwork_backlog::Shedder;
use shiftwork_task::ConfigError;

/// Settings for dropping tasks under sustained overload.
///
/// A queue is overloaded once its oldest task has, for a whole `interval`, waited
/// longer than `target`. While that lasts, a task that has waited more than
/// twice the target is dropped as [`Shed`](crate::DropReason::Shed), so that
/// the workers spend their time on tasks whose callers are still there. A burst
/// that clears within the interval loses nothing.
///
/// Each priority of each lane is judged on its own, and so are those that wait for room. The items of a map and the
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

    pub(crate) fn into_shedder(self) -> Result<Shedder, ConfigError> {
        if self.target.is_zero() {
            Err(ConfigError::Zero("Shedding::target"))
        } else if self.interval.is_zero() {
            Err(ConfigError::Zero("Shedding::interval"))
        } else {
            Ok(Shedder::new(self.target, self.interval))
        }
    }
}

impl Default for Shedding {
    fn default() -> Self {
        Self::new()
    }
}

#[test]
fn a_setting_of_zero_is_an_error() {
    let error = |settings: Shedding| settings.into_shedder().unwrap_err();
    let (new, zero) = (Shedding::new(), Duration::ZERO);
    assert_eq!(error(new.target(zero)), ConfigError::Zero("Shedding::target"));
    assert_eq!(error(new.interval(zero)), ConfigError::Zero("Shedding::interval"));
}
