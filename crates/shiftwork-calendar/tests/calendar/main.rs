//! `Schedule`, through its public API.

mod clock_changes;
mod dialects;
mod errors;
mod fuzz;
mod limits;
mod on_a_timer;
mod spellings;

use std::iter::successors;
use std::time::SystemTime;

use jiff::Timestamp;
use shiftwork_calendar::{Schedule, ScheduleError};

type Constructor = fn(&str, &str) -> Result<Schedule, ScheduleError>;

/// Each dialect, with a line for three in the morning.
const DIALECTS: [(&str, Constructor, &str); 4] = [
    ("cron", Schedule::cron, "0 3 * * *"),
    ("spring", Schedule::spring, "0 0 3 * * *"),
    ("quartz", Schedule::quartz, "0 0 3 * * ?"),
    ("kubernetes", Schedule::kubernetes, "0 3 * * *"),
];

fn read(dialect: &str, expression: &str, zone: &str) -> Result<Schedule, ScheduleError> {
    DIALECTS.iter().find(|(name, ..)| *name == dialect).unwrap().1(expression, zone)
}

fn time(text: &str) -> SystemTime {
    text.parse::<Timestamp>().unwrap().try_into().unwrap()
}

/// The first `count` runs after `start`, in UTC.
fn runs(schedule: &Schedule, start: &str, count: usize) -> Vec<String> {
    let runs = successors(Some(time(start)), |last| schedule.next_after(*last)).skip(1);
    runs.take(count).map(|run| Timestamp::try_from(run).unwrap().to_string()).collect()
}

#[track_caller]
fn cron(expression: &str, zone: &str) -> Schedule {
    Schedule::cron(expression, zone).unwrap()
}
