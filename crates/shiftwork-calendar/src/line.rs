//! A line as people copy it: a zone's prefix, and then a shorthand or the fields.
//!
//! A line that one dialect refuses is tried in the others, so that the message can name the
//! constructor that reads it.

use crate::dialect::Dialect;
use crate::error::ScheduleError;
use crate::expression::Expression;
use crate::text;

const SHORTHANDS: [(&str, [&str; 5]); 7] = [
    ("@hourly", ["0", "*", "*", "*", "*"]),
    ("@daily", ["0", "0", "*", "*", "*"]),
    ("@midnight", ["0", "0", "*", "*", "*"]),
    ("@weekly", ["0", "0", "*", "*", "0"]),
    ("@monthly", ["0", "0", "1", "*", "*"]),
    ("@yearly", ["0", "0", "1", "1", "*"]),
    ("@annually", ["0", "0", "1", "1", "*"]),
];

const NEVER: [&str; 5] = ["0", "0", "31", "2", "*"];

pub(crate) struct Line<'a> {
    /// As typed, with single spaces.
    pub(crate) text: String,
    /// What its prefix names.
    pub(crate) zone: Option<&'a str>,
    pub(crate) expression: Expression,
}

impl<'a> Line<'a> {
    pub(crate) fn parse(dialect: Dialect, text: &'a str) -> Result<Self, ScheduleError> {
        let all_words = text::words(text, "cron expression")?;
        let zone = zone_prefix(all_words[0]);
        if zone.is_some() && dialect != Dialect::Kubernetes {
            return Err(ScheduleError(format!(
                "{} cannot name its zone with {:?}; pass the zone beside it, or use {}",
                dialect.noun(),
                all_words[0],
                Dialect::Kubernetes.advice(),
            )));
        }
        let words = &all_words[usize::from(zone.is_some())..];
        let expression =
            read(dialect, words).map_err(|error| match way_forward(dialect, words) {
                Some(advice) => ScheduleError(format!("{error}; {advice}")),
                None => error,
            })?;
        Ok(Self { text: all_words.join(" "), zone, expression })
    }
}

fn zone_prefix(word: &str) -> Option<&str> {
    let (key, zone) = word.split_once('=')?;
    ["CRON_TZ", "TZ"].iter().any(|it| it.eq_ignore_ascii_case(key)).then_some(zone)
}

fn read(dialect: Dialect, words: &[&str]) -> Result<Expression, ScheduleError> {
    match words {
        // Spring's way to switch a job off.
        ["-"] if dialect == Dialect::Spring => read(Dialect::Cron, &NEVER),
        [first, ..] if first.starts_with('@') => read(Dialect::Cron, &shorthand(words)?),
        _ => {
            let fields = dialect.fields(words).ok_or_else(|| {
                let (noun, layout, count) = (dialect.noun(), dialect.layout(), words.len());
                ScheduleError(format!("{noun} takes {layout}, and this has {count}"))
            })?;
            Expression::new(dialect, fields)
        }
    }
}

fn shorthand(words: &[&str]) -> Result<[&'static str; 5], ScheduleError> {
    let text = words.join(" ");
    let known = SHORTHANDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
    known.map(|(_, fields)| *fields).ok_or_else(|| {
        ScheduleError(match words[0].to_ascii_lowercase().as_str() {
            "@every" => format!(
                "{text:?} is an interval, and names no time on the clock; use the timer's \
                 `schedule_at_fixed_rate`, or fields such as */5 in the minute"
            ),
            "@reboot" => format!(
                "{text:?} names no time on the clock; call `execute` or `run_now` as the program \
                 starts"
            ),
            _ => {
                let names = SHORTHANDS.map(|(name, _)| name).join(", ");
                format!("unknown cron shorthand {text:?}; use one of {names}")
            }
        })
    })
}

/// What to do with `words`, which `dialect` has refused. It never says to leave a field out,
/// since the rest would then be read by other rules.
fn way_forward(dialect: Dialect, words: &[&str]) -> Option<String> {
    let reads = |dialect: Dialect, words: &[&str]| read(dialect, words).is_ok();
    let use_one_that = |fits: &dyn Fn(Dialect) -> bool| {
        let advice =
            Vec::from_iter(Dialect::ALL.into_iter().filter(|it| fits(*it)).map(Dialect::advice));
        (!advice.is_empty()).then(|| format!("use {}", advice.join(", or ")))
    };
    if let Some(advice) = use_one_that(&|other| reads(other, words)) {
        return Some(advice);
    }
    if words.len() == 6 && reads(Dialect::Quartz, &[&["0"], words].concat()) {
        return Some(
            r#"if it ends with a year, as in AWS, put "0 " before it and use `Schedule::quartz`"#
                .to_owned(),
        );
    }
    if dialect.fields(words).is_some() || words.first()?.starts_with('@') {
        return None;
    }
    if words.iter().any(|word| word.starts_with(',') || word.ends_with(',')) {
        return Some("a list has no space beside its commas".to_owned());
    }
    let is_no_field = |word: &&&str| word.starts_with(['/', '#', '.', '~']) || word.contains('=');
    if let Some(word) = words.iter().skip(5).find(is_no_field) {
        return Some(format!("{word:?} looks like a command or a comment, which is no part of it"));
    }
    use_one_that(&|other| other.fields(words).is_some())
}
