//! The public type: a line and its zone.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;
use shiftwork_timer::WallSchedule;

use crate::clock_changes::InZone;
use crate::dialect::Dialect;
use crate::error::ScheduleError;
use crate::expression::Expression;
use crate::line::Line;
use crate::zone::Zone;

/// Before the year 1 began in any zone.
const EARLIEST: Timestamp = Timestamp::constant(-62_136_000_000, 0);

/// The times at which a cron expression runs in a time zone. Clones are cheap.
///
/// [`schedule_on`](shiftwork_timer::Scheduler::schedule_on) runs a task at those times.
/// It prints as it was written, with its zone: `0 3 * * * (Europe/Berlin)`.
#[derive(Clone)]
pub struct Schedule(Arc<Parts>);

struct Parts {
    text: String,
    expression: Expression,
    zone: Zone,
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
        Self::new(Dialect::Cron, expression, zone)
    }

    /// Reads `expression` as Spring's `@Scheduled(cron = …)` does: seconds come first, and a day
    /// must match both day fields.
    ///
    /// # Errors
    ///
    /// As for [`cron`](Self::cron).
    ///
    /// ```
    /// # use shiftwork_calendar::Schedule;
    /// let first_monday = Schedule::spring("0 0 9 1-7 * MON", "Europe/Berlin")?;
    /// # Ok::<(), shiftwork_calendar::ScheduleError>(())
    /// ```
    pub fn spring(expression: &str, zone: &str) -> Result<Self, ScheduleError> {
        Self::new(Dialect::Spring, expression, zone)
    }

    /// Reads `expression` as Quartz does: seconds come first, a year may come last, one day field
    /// is `?`, and Sunday is 1.
    ///
    /// # Errors
    ///
    /// As for [`cron`](Self::cron).
    ///
    /// ```
    /// # use shiftwork_calendar::Schedule;
    /// let monday_to_friday = Schedule::quartz("0 30 9 ? * 2-6", "America/New_York")?;
    /// # Ok::<(), shiftwork_calendar::ScheduleError>(())
    /// ```
    pub fn quartz(expression: &str, zone: &str) -> Result<Self, ScheduleError> {
        Self::new(Dialect::Quartz, expression, zone)
    }

    /// Reads `expression` as a Kubernetes CronJob does: a day may match either day field, even if
    /// one is a step such as `*/2`. A prefix `CRON_TZ=` or `TZ=` takes the place of `zone`.
    ///
    /// # Errors
    ///
    /// As for [`cron`](Self::cron).
    ///
    /// ```
    /// # use shiftwork_calendar::Schedule;
    /// let in_tokyo = Schedule::kubernetes("CRON_TZ=Asia/Tokyo 0 3 * * *", "UTC")?;
    /// # Ok::<(), shiftwork_calendar::ScheduleError>(())
    /// ```
    pub fn kubernetes(expression: &str, zone: &str) -> Result<Self, ScheduleError> {
        Self::new(Dialect::Kubernetes, expression, zone)
    }

    fn new(dialect: Dialect, expression: &str, zone: &str) -> Result<Self, ScheduleError> {
        let Line { text, zone: prefix, expression } = Line::parse(dialect, expression)?;
        // A mistake in `zone` shows now, and not when somebody takes the prefix away.
        let zone = Zone::new(zone)?;
        let zone = prefix.map_or(Ok(zone), Zone::new)?;
        Ok(Self(Arc::new(Parts { text, expression, zone })))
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
        let in_zone = InZone { expression: &self.0.expression, zone: self.0.zone.rules().zone };
        in_zone.run_after(time)?.try_into().ok()
    }
}

impl WallSchedule for Schedule {
    fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        Self::next_after(self, time)
    }

    fn has_fixed_times(&self) -> bool {
        self.0.expression.has_fixed_times
    }

    fn revision(&self) -> u64 {
        self.0.zone.rules().revision
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let zone = self.0.zone.rules().zone;
        // Only the system's own zone can lack a name.
        f.pad(&format!("{} ({})", self.0.text, zone.iana_name().unwrap_or("local")))
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schedule").field(&format_args!("{self}")).finish()
    }
}
