//! An expression in a zone: what becomes of its matches when the clocks change.
//!
//! croner can do this too, but loses a run whose gap ends on a day that does not match.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::civil::DateTime;
use jiff::tz::{self, AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use shiftwork_timer::WallSchedule;

use crate::error::ScheduleError;
use crate::expression::Expression;
use crate::zone;

/// Before the year 1 began in any zone.
const EARLIEST: Timestamp = Timestamp::constant(-62_136_000_000, 0);

/// The times at which a cron expression runs in a time zone. Clones are cheap.
///
/// [`schedule_on`](shiftwork_timer::Scheduler::schedule_on) runs a task at those times.
/// It prints as `0 3 * * * (Europe/Berlin)`.
#[derive(Clone)]
pub struct Schedule {
    expression: Arc<Expression>,
    zone: TimeZone,
}

impl Schedule {
    /// Reads a five-field cron `expression`, or a shorthand such as `@daily`.
    ///
    /// `zone` is an IANA name such as `Europe/Berlin`, or `UTC`, or `local` for the system's own.
    /// The [crate's page](crate) has the syntax, and the rule for changes of the clocks.
    ///
    /// # Errors
    ///
    /// If the expression is malformed, if either text has more than 1,000 bytes, if the zone is
    /// unknown, or if the system has no zone data.
    ///
    /// ```
    /// # use shiftwork_calendar::Schedule;
    /// let error = Schedule::cron("0 24 * * *", "UTC").unwrap_err();
    /// assert!(error.to_string().starts_with(r#"bad hour "24""#));
    /// ```
    pub fn cron(expression: &str, zone: &str) -> Result<Self, ScheduleError> {
        let expression = Arc::new(Expression::parse(expression)?);
        Ok(Self { expression, zone: zone::find(zone, tz::db())? })
    }

    /// The first run that is strictly later than `time`, or `None` if there is none before the
    /// year 5000.
    pub fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        let time = match Timestamp::try_from(time) {
            Ok(time) => time.max(EARLIEST),
            Err(_) if time < SystemTime::UNIX_EPOCH => EARLIEST,
            Err(_) => return None,
        };
        // Runs fall on whole seconds. Before 1970, `as_second` rounds up.
        let second = time.as_second() - i64::from(time.subsec_nanosecond() < 0);
        let time = Timestamp::from_second(second).ok()?;
        let run = if self.expression.has_fixed_times {
            self.next_match_reached(time)
        } else {
            self.next_match_shown(time)
        };
        run?.try_into().ok()
    }

    /// The next moment at which the clock first reaches or passes a match.
    fn next_match_reached(&self, time: Timestamp) -> Option<Timestamp> {
        let mut reading = self.zone.to_datetime(time);
        loop {
            reading = self.expression.match_after(reading)?;
            let run = self.first_reached(reading)?;
            // Otherwise `time` lies in the second pass of a repeated hour.
            if run > time {
                return Some(run);
            }
        }
    }

    fn first_reached(&self, reading: DateTime) -> Option<Timestamp> {
        match self.zone.to_ambiguous_timestamp(reading).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => offset.to_timestamp(reading).ok(),
            AmbiguousOffset::Gap { after, .. } => {
                let before_the_gap = after.to_timestamp(reading).ok()?;
                Some(self.zone.following(before_the_gap).next()?.timestamp())
            }
        }
    }

    /// The next moment at which the clock shows a match.
    fn next_match_shown(&self, mut time: Timestamp) -> Option<Timestamp> {
        let mut offset = self.zone.to_offset(time);
        let mut changes = self.zone.following(time);
        loop {
            let reading = self.expression.match_after(offset.to_datetime(time))?;
            let run = offset.to_timestamp(reading).ok()?;
            let Some(change) = changes.next().filter(|change| change.timestamp() <= run) else {
                return Some(run);
            };
            // The clocks change first, so look again from there.
            offset = change.offset();
            time = change.timestamp().checked_sub(SignedDuration::from_secs(1)).ok()?;
        }
    }
}

impl WallSchedule for Schedule {
    fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        Self::next_after(self, time)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Only the system's own zone can lack a name.
        let zone = self.zone.iana_name().unwrap_or("local");
        f.pad(&format!("{} ({zone})", self.expression.text))
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schedule").field(&format_args!("{self}")).finish()
    }
}
