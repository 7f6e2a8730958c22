//! How often, and how soon, a failed run is tried again.

use std::time::Duration;

const DEFAULT_FIRST_DELAY: Duration = Duration::from_secs(10);

/// How many first delays the ceiling is by default.
const DEFAULT_CEILING: u32 = 64;

/// More attempts after a failure, with a delay that doubles up to a ceiling.
///
/// A retry holds no thread while it waits, and gives way to the job's next scheduled time.
///
/// ```
/// use std::time::Duration;
/// use shiftwork_jobs::Retry;
///
/// // After 1, 2, 4, 5 and 5 minutes.
/// let minute = Duration::from_secs(60);
/// let retry = Retry::times(5).first_delay(minute).max_delay(5 * minute);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Retry {
    times: u32,
    first_delay: Duration,
    max_delay: Option<Duration>,
}

impl Retry {
    /// Up to `times` attempts after the first.
    pub const fn times(times: u32) -> Self {
        Self { times, first_delay: DEFAULT_FIRST_DELAY, max_delay: None }
    }

    /// Sets the delay from the end of the first attempt to the second. The default is 10 seconds.
    pub const fn first_delay(self, delay: Duration) -> Self {
        Self { first_delay: delay, ..self }
    }

    /// Sets the longest delay. The default is 64 times the first.
    pub const fn max_delay(self, delay: Duration) -> Self {
        Self { max_delay: Some(delay), ..self }
    }

    /// The delay after the attempt of this number has failed, unless that was the last.
    pub(crate) fn delay_after(self, attempt: u32) -> Option<Duration> {
        let ceiling = self.max_delay.unwrap_or(self.first_delay.saturating_mul(DEFAULT_CEILING));
        let factor = 2_u32.saturating_pow(attempt.saturating_sub(1));
        (attempt <= self.times).then(|| self.first_delay.saturating_mul(factor).min(ceiling))
    }
}
