//! A cron expression: which readings of a clock it matches. It knows no zone.

use croner::parser::CronParser;
use croner::{Cron, CronError, YEAR_UPPER_LIMIT};
use jiff::civil::{DateTime, date};

use crate::error::ScheduleError;
use crate::text;

/// Each field's name, and the values that it takes.
const FIELDS: [(&str, &str); 5] = [
    ("minute", "0-59"),
    ("hour", "0-23"),
    ("day of month", "1-31, L and forms like 15W"),
    ("month", "1-12 or JAN-DEC"),
    ("day of week", "0-7 or SUN-SAT, and forms like 5L or 1#2"),
];

const SHORTHANDS: [(&str, [&str; 5]); 7] = [
    ("@hourly", ["0", "*", "*", "*", "*"]),
    ("@daily", ["0", "0", "*", "*", "*"]),
    ("@midnight", ["0", "0", "*", "*", "*"]),
    ("@weekly", ["0", "0", "*", "*", "0"]),
    ("@monthly", ["0", "0", "1", "*", "*"]),
    ("@yearly", ["0", "0", "1", "1", "*"]),
    ("@annually", ["0", "0", "1", "1", "*"]),
];

/// croner knows these by their first three letters only.
const FULL_NAMES: &str = "JANUARY FEBRUARY MARCH APRIL JUNE JULY AUGUST SEPTEMBER OCTOBER \
    NOVEMBER DECEMBER SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY";

/// Where no century ends, 28 years hold every layout of a year. So a date that does not come
/// between here and the end of croner's search never does.
const LAST_FULL_CYCLE: DateTime = date(YEAR_UPPER_LIMIT as i16 - 30, 1, 1).at(0, 0, 0, 0);

#[derive(Clone)]
pub(crate) struct Expression {
    /// As typed, with single spaces.
    pub(crate) text: String,
    /// Neither the minute nor the hour starts with `*`.
    pub(crate) has_fixed_times: bool,
    /// `None` if its date never comes, which saves searching thousands of years.
    cron: Option<Cron>,
}

impl Expression {
    pub(crate) fn parse(text: &str) -> Result<Self, ScheduleError> {
        let words = text::words(text, "cron expression")?;
        let fields = five_fields(&words)?;
        // croner does not say where an error lies, so it sees each entry alone first.
        for (index, field) in fields.iter().enumerate() {
            field.split(',').try_for_each(|entry| check_entry(index, entry))?;
        }
        let cron = compile(fields).map_err(|cause| ScheduleError(describe(cause)))?;
        let ever_comes = cron.find_next_occurrence(&LAST_FULL_CYCLE, true).is_ok();
        Ok(Self {
            text: words.join(" "),
            has_fixed_times: !fields[..2].iter().any(|field| field.starts_with('*')),
            cron: ever_comes.then_some(cron),
        })
    }

    /// The first reading that matches and is later than `reading`, which has whole seconds.
    pub(crate) fn match_after(&self, reading: DateTime) -> Option<DateTime> {
        let found = self.cron.as_ref()?.find_next_occurrence(&reading, false).ok()?;
        (i32::from(found.year()) < YEAR_UPPER_LIMIT).then_some(found)
    }
}

fn five_fields<'a>(words: &[&'a str]) -> Result<[&'a str; 5], ScheduleError> {
    match words {
        [word, rest @ ..] if word.starts_with('@') => {
            let known = SHORTHANDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
            known.filter(|_| rest.is_empty()).map(|(_, fields)| *fields).ok_or_else(|| {
                let (text, names) = (words.join(" "), SHORTHANDS.map(|(name, _)| name).join(", "));
                ScheduleError(format!("unknown cron shorthand {text:?}; use one of {names}"))
            })
        }
        _ => words.try_into().map_err(|_| {
            let (count, names) = (words.len(), FIELDS.map(|(name, _)| name).join(", "));
            let hint = if count > 5 { ", with no seconds, year or command" } else { "" };
            ScheduleError(format!(
                "a cron expression takes five fields ({names}){hint}, and this has {count}"
            ))
        }),
    }
}

/// Checks one entry of the list in the field at `index`.
fn check_entry(index: usize, entry: &str) -> Result<(), ScheduleError> {
    let is_last_and_nth = entry.contains('#') && entry.ends_with(['L', 'l']);
    let cause = if entry.is_empty() {
        "a comma with nothing on one side".to_owned()
    } else if entry.starts_with(['/', '+']) {
        // croner has meanings of its own for these, which would change the rules for `*`.
        format!("a stray {:?}", &entry[..1])
    } else if is_last_and_nth {
        // croner would ignore all that lies between the two.
        "both # and L".to_owned()
    } else {
        let mut alone = ["*"; 5];
        alone[index] = entry;
        let Err(cause) = compile(alone) else { return Ok(()) };
        describe(cause)
    };
    let (name, values) = FIELDS[index];
    Err(ScheduleError(format!(
        "bad {name} {entry:?} in a cron expression: {cause}; \
         it takes {values}, with ranges from low to high"
    )))
}

fn compile(fields: [&str; 5]) -> Result<Cron, CronError> {
    let [_, _, day_of_month, _, day_of_week] = fields;
    let needs_both = [day_of_month, day_of_week].iter().any(|day| day.starts_with(['*', '?']));
    let text = fields.join(" ").to_ascii_uppercase();
    let text = FULL_NAMES.split(' ').fold(text, |text, name| text.replace(name, &name[..3]));
    CronParser::builder().sloppy_ranges(true).dom_and_dow(needs_both).build().parse(&text)
}

fn describe(cause: CronError) -> String {
    match cause {
        CronError::ComponentError(sentence) => {
            let mut cause = sentence.trim_end_matches('.').to_owned();
            // A first letter on its own is the `L` or `W` of the syntax.
            if !cause.starts_with("L ") && !cause.starts_with("W ") {
                cause.make_ascii_lowercase();
            }
            cause
        }
        // croner's own words for these quote the text without escaping it.
        _ => "an unknown name or character".to_owned(),
    }
}
