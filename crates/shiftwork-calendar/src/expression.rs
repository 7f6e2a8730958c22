//! A cron expression: which readings of a clock it matches. It knows no zone.

use croner::parser::CronParser;
use croner::{Cron, YEAR_UPPER_LIMIT};
use jiff::civil::{DateTime, date};

use crate::dialect::Dialect;
use crate::error::ScheduleError;
use crate::field::{Field, Reader};

/// Where no century ends, 28 years hold every layout of a year. So a date that does not come
/// between here and the end of croner's search never does.
const LAST_FULL_CYCLE: DateTime = date(YEAR_UPPER_LIMIT as i16 - 30, 1, 1).at(0, 0, 0, 0);

pub(crate) struct Expression {
    /// Neither the minute nor the hour starts with `*`.
    pub(crate) has_fixed_times: bool,
    /// Those whose date never comes are left out, which saves searching thousands of years.
    patterns: Vec<Pattern>,
}

/// Most expressions are one pattern. One with a day like `L-2` has one for each length of a month.
struct Pattern {
    cron: Cron,
    month_length: Option<u16>,
}

impl Expression {
    /// `fields` are in the order of [`Field::ALL`].
    pub(crate) fn new(dialect: Dialect, fields: [&str; 7]) -> Result<Self, ScheduleError> {
        let [_, minute, hour, day, _, weekday, _] = fields;
        let parser = CronParser::builder().dom_and_dow(dialect.needs_both([day, weekday])).build();
        let month_lengths: &[_] = match day.contains("L-") || day.contains("l-") {
            true => &[Some(28), Some(29), Some(30), Some(31)],
            false => &[None],
        };
        let mut patterns = Vec::new();
        for &month_length in month_lengths {
            let read = |(field, text)| {
                Reader { dialect, field, month_length: month_length.unwrap_or(31) }.read(text)
            };
            let lists: Vec<_> =
                Field::ALL.into_iter().zip(fields).map(read).collect::<Result<_, _>>()?;
            let pattern = |lists: &[String]| Pattern {
                cron: parser.parse(&lists.join(" ")).expect("each list has been checked"),
                month_length,
            };
            let in_any_year = pattern(&lists[..6]);
            if in_any_year.match_after(LAST_FULL_CYCLE).is_some() {
                patterns.push(if lists[6] == "*" { in_any_year } else { pattern(&lists) });
            }
        }
        if dialect == Dialect::Quartz {
            check_quartz_days(day, weekday)?;
        }
        // Kubernetes may write `?` for that star, and Quartz may leave it out before a step.
        let has_fixed_times = ![minute, hour].iter().any(|it| it.starts_with(['*', '?', '/']));
        Ok(Self { has_fixed_times, patterns })
    }

    /// The first reading that matches and is later than `reading`, which has whole seconds.
    pub(crate) fn match_after(&self, reading: DateTime) -> Option<DateTime> {
        self.patterns.iter().filter_map(|pattern| pattern.match_after(reading)).min()
    }
}

impl Pattern {
    fn match_after(&self, mut reading: DateTime) -> Option<DateTime> {
        loop {
            let found = self.cron.find_next_occurrence(&reading, false).ok()?;
            if i32::from(found.year()) >= YEAR_UPPER_LIMIT {
                return None;
            }
            if self.month_length.is_none_or(|length| length == found.days_in_month() as u16) {
                return Some(found);
            }
            reading = found.date().last_of_month().at(23, 59, 59, 0);
        }
    }
}

/// The `?` also keeps a line from Spring, whose Monday is Quartz's Sunday, from being misread.
fn check_quartz_days(day: &str, weekday: &str) -> Result<(), ScheduleError> {
    let cause = if (day == "?") == (weekday == "?") {
        "exactly one of the two must be ?"
    } else if weekday.contains(',') && weekday.contains(['#', 'L', 'l']) {
        "a day of week with # or L cannot be part of a list"
    } else {
        return Ok(());
    };
    Err(ScheduleError(format!(
        "bad day of month {day:?} and day of week {weekday:?} in a Quartz expression: {cause}"
    )))
}
