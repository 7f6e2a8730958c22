//! Any text gives an error on one line, or a schedule that moves forward.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRunner};

use crate::{Constructor, DIALECTS};

const CASES: u32 = 2000;

/// A bare pattern would be compiled again for each case.
fn text(pattern: &str) -> impl Strategy<Value = String> + use<> {
    proptest::string::string_regex(pattern).unwrap()
}

fn field() -> impl Strategy<Value = String> {
    prop_oneof![
        6 => text(r"\*|\*/[1-9]|[1-7]|[1-3]-[4-7](/[1-3])?|[1-7],[1-7]"),
        1 => text(r"(\*|[0-9]{1,2}|6553[56]|[-,/#?+@LWlwH~]|L-|mon|Sunday|FEB|ß|ſ){1,5}"),
    ]
}

fn line(dialect: &str) -> impl Strategy<Value = String> + use<> {
    let (before, after) = match dialect {
        "spring" => (r"(\*|[0-9]{1,2}|\*/7) ", ""),
        "quartz" => (r"(\*|[0-9]|/7) ", r"( \*| 2[01][0-9]{2}(/[1-4])?)?"),
        "kubernetes" => ("((CRON_)?TZ=(Asia/Tokyo|.?) )?", ""),
        _ => ("", ""),
    };
    let needs_question_mark = dialect == "quartz";
    let day = prop_oneof![6 => field(), 1 => text("L(-[12]?[0-9])?W?")];
    let fields = ([field(), field()], day, [field(), field()], any::<bool>());
    (text(before), fields, text(after)).prop_map(move |(before, fields, after)| {
        let ([minute, hour], mut day, [month, mut weekday], by_day) = fields;
        if needs_question_mark {
            *(if by_day { &mut weekday } else { &mut day }) = "?".to_owned();
        }
        format!("{before}{minute} {hour} {day} {month} {weekday}{after}")
    })
}

fn expression(dialect: &str) -> impl Strategy<Value = String> + use<> {
    prop_oneof![
        8 => line(dialect),
        1 => text(r"(?s)(.{1,3}[ \t\r\n\u{a0}]){0,7}"),
        1 => text(r"(?s)@?.{0,400}"),
    ]
}

fn zone() -> impl Strategy<Value = String> {
    prop_oneof![9 => text("UTC|Europe/Berlin|America/Nuuk|Pacific/Apia"), 1 => text("(?s)(Europe/)?.{0,9}")]
}

#[test]
fn no_text_panics_or_hangs() {
    for (dialect, constructor, _) in DIALECTS {
        fuzz(dialect, constructor);
    }
}

fn fuzz(dialect: &str, constructor: Constructor) {
    let config = Config {
        cases: CASES,
        // The default takes as long as all the rest, in a debug build.
        rng_algorithm: RngAlgorithm::XorShift,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let accepted = Cell::new(0);
    let inputs = (expression(dialect), zone(), 0..1_u64 << 33);
    let outcome = TestRunner::new(config).run(&inputs, |(expression, zone, seconds)| {
        let shown = match constructor(&expression, &zone) {
            Ok(schedule) => {
                accepted.set(accepted.get() + 1);
                let start = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
                if let Some(run) = schedule.next_after(start) {
                    prop_assert!(run > start);
                    prop_assert_eq!(schedule.next_after(run - Duration::from_secs(1)), Some(run));
                }
                schedule.to_string()
            }
            Err(error) => error.to_string(),
        };
        prop_assert!(!shown.contains(char::is_control), "{shown:?}");
        Ok(())
    });
    outcome.unwrap();
    assert!((CASES / 8..CASES * 3 / 4).contains(&accepted.get()), "{dialect} took {accepted:?}");
}
