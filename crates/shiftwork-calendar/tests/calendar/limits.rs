//! Dates that are rare or never come, and times at the ends of the range.

use std::fmt::{Debug, Display};
use std::time::{Duration, SystemTime};

use shiftwork_calendar::{Schedule, ScheduleError};

use crate::{cron, runs, time};

/// One for each of the two rules.
const EVERY_MINUTE: [&str; 2] = ["* * * * *", "0-59 0-23 * * *"];

#[test]
fn a_date_that_never_comes_has_no_run() {
    for expression in ["0 0 30 2 *", "* * 31 4,6,9,11 *", "0 0 */20 * 1#2"] {
        assert_eq!(cron(expression, "Europe/Berlin").next_after(SystemTime::UNIX_EPOCH), None);
    }
}

#[test]
fn a_schedule_that_only_matches_in_gaps_has_no_run() {
    let schedule = cron("* 2 * 3 0L", "Europe/Berlin");
    assert_eq!(schedule.next_after(time("2024-01-01T00:00Z")), None);
}

#[test]
fn the_rarest_dates_are_found() {
    // A fifth Sunday in February: 2100 is no leap year, so the wait is 40 years.
    for expression in ["0 0 * 2 0#5", "*/60 0 * 2 0#5"] {
        let found = runs(&cron(expression, "Europe/London"), "2080-01-01T00:00Z", 2);
        assert_eq!(found, ["2088-02-29T00:00:00Z", "2128-02-29T00:00:00Z"]);
    }
    for weekday in 0..7 {
        let schedule = cron(&format!("0 0 * 2 {weekday}#5"), "UTC");
        assert!(schedule.next_after(SystemTime::UNIX_EPOCH).is_some(), "{schedule}");
    }
}

#[test]
fn the_next_run_is_strictly_later_to_a_fraction_of_a_second() {
    let moment = Duration::from_micros(1);
    for schedule in EVERY_MINUTE.map(|expression| cron(expression, "UTC")) {
        for run in ["2024-05-01T12:00Z", "1970-01-01T00:00Z", "1960-05-01T12:00Z"].map(time) {
            let following = Some(run + Duration::from_secs(60));
            assert_eq!(schedule.next_after(run - moment), Some(run));
            assert_eq!(schedule.next_after(run), following);
            assert_eq!(schedule.next_after(run + moment), following);
        }
    }
}

#[test]
fn runs_end_with_the_year_4999() {
    for expression in EVERY_MINUTE {
        let found = runs(&cron(expression, "UTC"), "4999-12-31T23:58Z", 3);
        assert_eq!(found, ["4999-12-31T23:59:00Z"]);
    }
}

#[test]
fn any_time_that_the_system_can_hold_is_answered() {
    let epoch = SystemTime::UNIX_EPOCH;
    let near_the_ends = [253_402_207_200, 253_402_300_799, 377_705_023_201, i64::MAX as u64];
    let spans = (37..64).map(|power| 1 << power).chain(near_the_ends).map(Duration::from_secs);
    for span in spans {
        for expression in EVERY_MINUTE {
            if let Some(late) = epoch.checked_add(span) {
                assert_eq!(cron(expression, "Pacific/Kiritimati").next_after(late), None);
            }
            if let Some(early) = epoch.checked_sub(span) {
                let first = cron(expression, "UTC").next_after(early);
                assert_eq!(first, Some(time("0001-01-01T00:00Z")));
            }
        }
    }
}

#[test]
fn schedules_and_errors_cross_threads() {
    fn shareable<T: Clone + Debug + Display + Send + Sync + 'static>() {}
    shareable::<Schedule>();
    shareable::<ScheduleError>();
}
