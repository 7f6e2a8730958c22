//! One field of an expression, from a dialect's spelling to a list that croner reads the same way.
//!
//! The dialects disagree on where a range or a step starts and ends, so those are spelled out.

use std::collections::BTreeSet;

use crate::dialect::Dialect;
use crate::error::ScheduleError;

const MONTHS: &str =
    "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER";
const WEEKDAYS: &str = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY";

const UNKNOWN: &str = "an unknown name or character";
const OUT_OF_BOUNDS: &str = "a number is out of bounds";

/// Why an entry cannot be read.
type Cause = &'static str;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    Second,
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
    Year,
}

impl Field {
    pub(crate) const ALL: [Self; 7] =
        [Self::Second, Self::Minute, Self::Hour, Self::Day, Self::Month, Self::Weekday, Self::Year];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Second => "second",
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::Day => "day of month",
            Self::Month => "month",
            Self::Weekday => "day of week",
            Self::Year => "year",
        }
    }
}

/// Reads one field in one dialect.
pub(crate) struct Reader {
    pub(crate) dialect: Dialect,
    pub(crate) field: Field,
    /// What `L-2` counts back from. croner does not know that form.
    pub(crate) month_length: u16,
}

impl Reader {
    pub(crate) fn read(&self, text: &str) -> Result<String, ScheduleError> {
        if (self.field, text) == (Field::Year, "*") {
            // Also the years that Quartz cannot name.
            return Ok(text.to_owned());
        }
        let mut list = BTreeSet::new();
        for entry in text.split(',') {
            list.extend(self.entry(&entry.to_ascii_uppercase()).map_err(|cause| {
                let (name, noun, values) = (self.field.name(), self.dialect.noun(), self.values());
                ScheduleError(format!("bad {name} {entry:?} in {noun}: {cause}; it takes {values}"))
            })?);
        }
        Ok(Vec::from_iter(list).join(","))
    }

    fn entry(&self, entry: &str) -> Result<Vec<String>, Cause> {
        if entry.is_empty() {
            return Err("a comma with nothing on one side");
        }
        if entry.starts_with('+') {
            // Some libraries read it as "both day fields must match".
            return Err(r#"a stray "+""#);
        }
        // Jenkins writes `H`, `H/15` or `H(0-7)`, and OpenBSD `0~30`.
        if entry.split(['/', '(']).next() == Some("H") || entry.contains('~') {
            return Err("to spread runs out, write a fixed time and use the option `jitter`");
        }
        let has_suffixes = self.dialect != Dialect::Kubernetes;
        let (range, suffix) = match self.field {
            Field::Day if has_suffixes && entry.contains(['L', 'W']) => {
                return Ok(vec![self.moving_day(entry)?]);
            }
            Field::Weekday if has_suffixes => self.split_week_of_month(entry)?,
            _ => (entry, String::new()),
        };
        Ok(self.range(range)?.map(|value| format!("{value}{suffix}")).collect())
    }

    /// `L` or `L-2`, or one of those or a day with a `W`.
    fn moving_day(&self, entry: &str) -> Result<String, Cause> {
        let (day, nearest) = entry.strip_suffix('W').map_or((entry, ""), |day| (day, "W"));
        let day = match day.strip_prefix("L-").map(number).transpose()? {
            Some(31..) => return Err(OUT_OF_BOUNDS),
            // Only a short month lacks the day, and it lacks the 31st too.
            Some(back) if back >= self.month_length => 31,
            Some(back) => self.month_length - back,
            None if day == "L" => return Ok(entry.to_owned()),
            None if day.contains('L') => return Err("L is not allowed there"),
            None => self.value(day)?,
        };
        Ok(format!("{day}{nearest}"))
    }

    /// Splits the `L` off `5L`, or the `#2` off `1#2`.
    fn split_week_of_month<'a>(&self, entry: &'a str) -> Result<(&'a str, String), Cause> {
        match (entry.split_once('#'), entry.strip_suffix('L')) {
            (None, None) => Ok((entry, String::new())),
            // There, it is the last day of the week.
            (None, Some("")) if self.dialect == Dialect::Quartz => Ok(("SAT", String::new())),
            (None, Some("")) => Err("L must follow a weekday, like 5L"),
            (None, Some(day)) if day.contains(['-', '/', '*', '?']) => Err("L must follow one day"),
            (None, Some(days)) | (Some((days, "L")), _) => Ok((days, "#L".to_owned())),
            (Some(_), Some(_)) => Err("both # and L"),
            (Some((days, week)), None) => match number(week)? {
                week @ 1..=5 => Ok((days, format!("#{week}"))),
                _ => Err(OUT_OF_BOUNDS),
            },
        }
    }

    /// The values of `*`, `5` or `9-17`, with or without a step. Sunday comes out as 0.
    fn range(&self, entry: &str) -> Result<impl Iterator<Item = u16>, Cause> {
        let (dialect, field, (low, high)) = (self.dialect, self.field, self.bounds());
        let is_spring_weekday = (dialect, field) == (Dialect::Spring, Field::Weekday);
        let takes_question_mark =
            matches!(field, Field::Day | Field::Weekday) || dialect == Dialect::Kubernetes;
        let length = if field == Field::Weekday { 7 } else { high - low + 1 };

        let (range, step) = entry.split_once('/').map_or((entry, None), |(a, b)| (a, Some(b)));
        let (first, last) = match (range, range.split_once('-')) {
            ("", _) if step.is_none() => return Err("a number is missing"),
            ("", _) if dialect != Dialect::Quartz => return Err(r#"a stray "/""#),
            ("?", _) if !takes_question_mark => return Err(UNKNOWN),
            // Spring's week starts on Monday, which shows in `*/2`.
            ("*" | "?" | "", _) => (low + u16::from(is_spring_weekday), high),
            (_, Some((first, last))) => match (self.value(first)?, self.value(last)?) {
                (7, last) if is_spring_weekday => (0, last),
                both => both,
            },
            _ if step.is_some() => (self.value(range)?, high),
            _ => self.value(range).map(|value| (value, value))?,
        };
        let has_name = range.starts_with(char::is_alphabetic);
        let step = match step.map(number).transpose()? {
            None => 1,
            Some(0) => return Err("the step cannot be zero"),
            Some(step) if step > length => {
                return Err("the step is longer than its field, so only the first value would \
                    match; for a plain interval, use `schedule_at_fixed_rate`");
            }
            Some(_) if has_name && dialect == Dialect::Quartz => {
                return Err("Quartz ignores a step after a name, so write numbers or no step");
            }
            Some(step) => step,
        };
        let wraps = matches!(dialect, Dialect::Cron | Dialect::Quartz) && field != Field::Year;
        if first > last && !wraps {
            return Err("the range must go from low to high");
        }
        let last = if first > last { last + length } else { last };
        let origin = if field == Field::Weekday { 0 } else { low };
        Ok((first..=last).step_by(step.into()).map(move |value| origin + (value - low) % length))
    }

    /// A number or a name, in the dialect's own numbering.
    fn value(&self, text: &str) -> Result<u16, Cause> {
        let (low, high) = self.bounds();
        let names = match self.field {
            Field::Month => MONTHS,
            Field::Weekday => WEEKDAYS,
            _ => "",
        };
        let mut names = (low..).zip(names.split_whitespace());
        match names.find(|(_, name)| text.len() >= 3 && name.starts_with(text)) {
            Some((_, "SUNDAY")) if self.dialect == Dialect::Spring => Ok(7),
            Some((value, _)) => Ok(value),
            None => Some(number(text)?).filter(|it| (low..=high).contains(it)).ok_or(OUT_OF_BOUNDS),
        }
    }

    fn bounds(&self) -> (u16, u16) {
        match (self.field, self.dialect) {
            (Field::Second | Field::Minute, _) => (0, 59),
            (Field::Hour, _) => (0, 23),
            (Field::Day, _) => (1, 31),
            (Field::Month, _) => (1, 12),
            (Field::Weekday, Dialect::Cron | Dialect::Spring) => (0, 7),
            (Field::Weekday, Dialect::Quartz) => (1, 7),
            (Field::Weekday, Dialect::Kubernetes) => (0, 6),
            (Field::Year, _) => (1970, 2199),
        }
    }

    /// What the field takes, for a message.
    fn values(&self) -> String {
        let (low, high) = self.bounds();
        let more = match (self.field, self.dialect) {
            (Field::Month, _) => " or JAN-DEC",
            (Field::Day, Dialect::Kubernetes) => "",
            (Field::Day, _) => ", and forms like L, L-2 or 15W",
            (Field::Weekday, Dialect::Kubernetes) => " or SUN-SAT",
            (Field::Weekday, _) => " or SUN-SAT, and forms like 5L or 1#2",
            _ => "",
        };
        format!("{low}-{high}{more}")
    }
}

/// Digits alone: `parse` would also take a plus sign.
fn number(text: &str) -> Result<u16, Cause> {
    if text.is_empty() {
        Err("a number is missing")
    } else if text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().map_err(|_| OUT_OF_BOUNDS)
    } else {
        Err(UNKNOWN)
    }
}
