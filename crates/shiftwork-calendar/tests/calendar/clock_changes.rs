//! The rule in the README, above all where the clocks change.

use std::time::SystemTime;

use jiff::civil::{DateTime, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::{cron, runs};

/// Each line of `next-runs.tsv` has four fields, separated by tabs: an expression, a zone, an
/// instant, and the next five runs after it, in UTC. Most lie around a change of the clocks
/// between 2020 and 2025.
///
/// The answers are model-written: a program computed them from the rule. They are part of a set of
/// 2,000, which agrees with the Python package cronsim 2.9 except in 29 cases where that answers
/// before the start or misses a run, and with a minute-by-minute simulation in all 979 cases that
/// were walked. No real cron daemon was run.
#[test]
fn the_listed_runs_are_found() {
    let cases = include_str!("next-runs.tsv");
    assert_eq!(cases.lines().count(), 500);
    for case in cases.lines() {
        let fields: Vec<_> = case.split('\t').collect();
        let [expression, zone, start, expected] = fields[..] else { panic!("malformed: {case}") };
        assert_eq!(runs(&cron(expression, zone), start, 5).join(","), expected, "{case}");
    }
}

#[test]
fn a_gap_that_ends_on_another_day_keeps_its_run() {
    // On Saturday 30 March 2024, Nuuk's clocks went from 23:00 to midnight.
    for expression in ["30 23 * * SAT", "30 23 30 * *", "0,59 23 * 3 6L"] {
        let first = runs(&cron(expression, "America/Nuuk"), "2024-03-30T12:00Z", 1);
        assert_eq!(first, ["2024-03-31T01:00:00Z"], "{expression}");
    }
}

type Matches = fn(DateTime) -> bool;

const WALKED: [(&str, Matches); 7] = [
    ("*/20 * * * *", |at| at.minute() % 20 == 0),
    ("* 0,2 * * *", |at| [0, 2].contains(&at.hour())),
    ("30 * * * SAT", |at| at.minute() == 30 && at.weekday() == Weekday::Saturday),
    ("0 0 * * *", |at| (at.hour(), at.minute()) == (0, 0)),
    ("0,30 0-23 * * *", |at| at.minute() % 30 == 0),
    ("15 2,23 * * *", |at| at.minute() == 15 && [2, 23].contains(&at.hour())),
    ("30 23 30 * *", |at| (at.day(), at.hour(), at.minute()) == (30, 23, 30)),
];

/// A zone, and a day before its clocks changed in an unusual way.
const CHANGES: [(&str, &str); 9] = [
    ("America/Nuuk", "2024-03-30T00:00Z"), // A gap up to midnight.
    ("America/Nuuk", "2024-10-26T00:00Z"), // Back from midnight.
    ("America/Havana", "2024-03-09T00:00Z"), // A gap from midnight.
    ("America/St_Johns", "2010-11-06T00:00Z"), // Back from 00:01 into the day before.
    ("Australia/Lord_Howe", "2024-04-05T12:00Z"), // Back by half an hour.
    ("Antarctica/Troll", "2024-10-26T00:00Z"), // Back by two hours.
    ("Pacific/Apia", "2011-12-29T00:00Z"), // A whole day skipped.
    ("Pacific/Kwajalein", "1969-09-29T12:00Z"), // Back by 23 hours, before 1970.
    ("Europe/Berlin", "2400-03-25T00:00Z"), // Past the end of the zone's table.
];

#[test]
fn runs_are_those_of_a_daemon_that_looks_every_minute() {
    const MINUTE: SignedDuration = SignedDuration::from_mins(1);
    let system = |time: Timestamp| SystemTime::try_from(time).unwrap();
    for (name, start) in CHANGES {
        let (zone, start) = (TimeZone::get(name).unwrap(), start.parse::<Timestamp>().unwrap());
        let minutes: Vec<_> = (1..=3 * 24 * 60).map(|count| start + MINUTE * count).collect();
        assert_ne!(zone.to_offset(start), zone.to_offset(minutes[minutes.len() - 1]), "{name}");

        for (expression, matches) in WALKED {
            let schedule = cron(expression, name);
            let is_fixed = !expression.split(' ').take(2).any(|field| field.starts_with('*'));
            let mut reached = zone.to_datetime(start);
            let mut next = schedule.next_after(system(start)).unwrap();
            for (count, &now) in minutes.iter().enumerate() {
                let reading = zone.to_datetime(now);
                let mut passed_a_match = false;
                while reached < reading {
                    reached += MINUTE;
                    passed_a_match |= matches(reached);
                }
                let is_due = if is_fixed { passed_a_match } else { matches(reading) };
                assert_eq!(next == system(now), is_due, "{schedule} at {now}");
                if is_due {
                    next = schedule.next_after(next).unwrap();
                } else if count % 13 == 0 {
                    assert_eq!(schedule.next_after(system(now)), Some(next), "{schedule} at {now}");
                }
            }
        }
    }
}
