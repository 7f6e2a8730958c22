//! `Schedule`, through its public API.

mod clock_changes;
mod errors;
mod fuzz;
mod limits;
mod spellings;

use std::iter::successors;
use std::time::SystemTime;

use jiff::Timestamp;
use shiftwork_calendar::Schedule;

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
