//! Every ordinary way to write a schedule gives the same runs.

use std::env;
use std::process::Command;

use shiftwork_calendar::Schedule;

use crate::{DIALECTS, cron, runs};

const START: &str = "2024-01-01T00:00Z";

#[track_caller]
fn assert_same(typed: &Schedule, plain: &Schedule) {
    assert_eq!(runs(typed, START, 20), runs(plain, START, 20), "{typed} and {plain}");
}

#[test]
fn an_expression_is_read_as_people_type_it() {
    for typed in [
        "  5   3 *  1,3 1-5 ",
        "\t5\t3 \t*\t1,3\t1-5\t",
        "5 3 * 1,3 1-5\n",
        "5 3 * 1,3 1-5\r\n",
        "\u{feff}5 3 * 1,3 1-5\r\n",
        "5\u{a0}3\u{202f}*\u{3000}1,3 1-5",
        "05 003 * 01,03 01-05",
        "5 3 * jan,Mar mON-FRI",
        "5 3 * January,march Monday-FRIDAY",
        "5 3 ? 1,3 1-5",
    ] {
        assert_same(&cron(typed, "UTC"), &cron("5 3 * 1,3 1-5", "UTC"));
    }
}

#[test]
fn every_dialect_is_read_as_people_save_it() {
    for (_, constructor, line) in DIALECTS {
        let padded = line.replace('0', "00").replace('3', "03");
        let spaced = ["\t", "  ", "\u{a0}", "\r\n"].map(|space| line.replace(' ', space));
        for typed in spaced.into_iter().chain([padded, format!("\u{feff} {line} \r\n")]) {
            assert_same(&constructor(&typed, "UTC").unwrap(), &cron("0 3 * * *", "UTC"));
        }
        let shown = constructor(line, "Europe/Berlin").unwrap().to_string();
        assert_eq!(shown, format!("{line} (Europe/Berlin)"));
    }
}

#[test]
fn equivalent_forms_agree() {
    for (typed, plain) in [
        ("@hourly", "0 * * * *"),
        (" @Daily\r\n", "0 0 * * *"),
        ("@MIDNIGHT", "0 0 * * *"),
        ("@weekly", "0 0 * * SUN"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 JAN *"),
        ("@annually", "0 0 1 JAN *"),
        ("*/015 * * * *", "0,15,30,45 * * * *"),
        ("*/60 */24 */31 */12 *", "0 0 1 1 *"),
        ("50-10/10 22-2 * * *", "0,10,50 0,1,2,22,23 * * *"),
        ("0 0 30-2 nov-feb *", "0 0 1,2,30,31 1,2,11,12 *"),
        ("0 0 * * FRI-MON", "0 0 * * 0,1,5,6"),
        ("0 0 * * 5-2/2", "0 0 * * 0,2,5"),
        ("0 0 * * 7-1", "0 0 * * 0,1"),
        ("0 0 * * 1-2#L", "0 0 * * 1L,2L"),
        ("0 0 l * ?", "0 0 L * *"),
        ("0 0 * * fridayl", "0 0 * * 5L"),
        ("0 0 * * sun#02", "0 0 * * 7#2"),
        ("0 0 * Sept Tues-Thurs", "0 0 * 9 2-4"),
        ("0 0 * * sat-sun", "0 0 * * 0,6"),
        ("0 0 ?/2 * 1", "0 0 */2 * 1"),
    ] {
        assert_same(&cron(typed, "Europe/Berlin"), &cron(plain, "Europe/Berlin"));
    }
}

#[test]
fn w_moves_a_day_off_the_weekend() {
    let found = runs(&cron("0 0 15w,lw * *", "UTC"), "2024-06-01T00:00Z", 3);
    assert_eq!(found, ["2024-06-14T00:00:00Z", "2024-06-28T00:00:00Z", "2024-07-15T00:00:00Z"]);
}

#[test]
fn a_zone_is_read_as_people_type_it() {
    for typed in ["america/new_york", "AMERICA/NEW_YORK\r\n", "\u{feff} America/New York\u{a0}"] {
        assert_eq!(runs(&cron("@daily", typed), START, 1), ["2024-01-01T05:00:00Z"], "{typed:?}");
    }
}

#[test]
fn a_schedule_prints_on_one_line() {
    let schedule = cron(" 0\t3 * *  Mon\r\n", "europe/berlin\n");
    assert_eq!(format!("{schedule:29}|"), "0 3 * * Mon (Europe/Berlin)  |");
    assert_eq!(format!("{schedule:?}"), "Schedule(0 3 * * Mon (Europe/Berlin))");
}

/// Runs itself again for each `TZ`, since a process cannot safely change its own.
#[test]
fn local_is_the_zone_of_the_system() {
    const IS_CHILD: &str = "SHIFTWORK_PRINT_LOCAL_RUN";
    if env::var_os(IS_CHILD).is_some() {
        match Schedule::cron("@daily", "Local") {
            Ok(schedule) => println!("{schedule} {:?}", runs(&schedule, START, 1)),
            Err(error) => println!("{error}"),
        }
        return;
    }
    for (zone, expected) in [
        ("Asia/Tokyo", r#"@daily (Asia/Tokyo) ["2024-01-01T15:00:00Z"]"#),
        ("EST5", r#"@daily (local) ["2024-01-01T05:00:00Z"]"#),
        ("Nowhere/Special", "the system's time zone is not known"),
    ] {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["local_is_the_zone_of_the_system", "--nocapture"]);
        let output = child.env(IS_CHILD, "1").env("TZ", zone).output().unwrap();
        let output = String::from_utf8(output.stdout).unwrap();
        assert!(output.contains(expected), "{zone}: {output}");
    }
}
