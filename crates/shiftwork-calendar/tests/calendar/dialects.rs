//! Lines from Spring, Quartz and Kubernetes run when they would there.

use crate::{cron, read, runs};

const START: &str = "2027-01-01T00:00Z";

/// Each line of `dialects.tsv` has four fields, separated by tabs: a dialect, an expression, an
/// instant, and the next five runs after it in UTC, or fewer if a year ends the schedule.
///
/// The expressions are generated. The runs were recorded from Spring 4.3.30, Quartz 2.3.2 and
/// robfig/cron 3.0.1, which is the parser that Kubernetes uses. None lies at a change of the clocks.
#[test]
fn the_runs_are_those_recorded_from_each_system() {
    let cases = include_str!("dialects.tsv");
    assert_eq!(cases.lines().count(), 299);
    for case in cases.lines() {
        let fields: Vec<_> = case.split('\t').collect();
        let [dialect, line, start, expected] = fields[..] else { panic!("malformed: {case}") };
        let schedule = read(dialect, line, "UTC").unwrap();
        assert_eq!(runs(&schedule, start, 5).join(","), expected, "{case}");
    }
}

#[test]
fn the_same_day_fields_mean_what_they_do_in_each_system() {
    let in_2027 = |dialect, line| {
        let runs = runs(&read(dialect, line, "UTC").unwrap(), "2026-12-31T23:59Z", 366);
        runs.iter().filter(|run| run.starts_with("2027")).count()
    };
    assert_eq!([in_2027("spring", "0 0 9 1-7 * MON"), in_2027("cron", "0 9 1-7 * MON")], [12, 124]);
    assert_eq!(["kubernetes", "cron"].map(|it| in_2027(it, "0 0 */2 * MON")), [211, 27]);
}

#[test]
fn forms_that_the_records_lack_agree_with_plain_cron() {
    for (dialect, line, plain) in [
        ("spring", "@weekly", "0 0 * * 0"),
        ("spring", "-", "0 0 31 2 *"),
        ("spring", "0 0 0 * * */2", "0 0 * * MON,WED,FRI,SUN"),
        ("spring", "0 0 0 * * SUN-TUE", "0 0 * * 0-2"),
        ("spring", "0 0 0 * * sat-sun", "0 0 * * 0,6"),
        ("spring", "0 0 0 ? * THUL", "0 0 * * 4L"),
        ("spring", "0 0 0 ? * 7#1", "0 0 * * 0#1"),
        ("spring", "0 0 0 1W,LW * *", "0 0 1W,LW * *"),
        ("quartz", "0 /20 * * * ?", "*/20 * * * *"),
        ("quartz", "0 0 0 ? * L", "0 0 * * SAT"),
        ("quartz", "0 0 0 ? * */2", "0 0 * * SUN,TUE,THU,SAT"),
        ("quartz", "0 0 0 ? * 6-3/2", "0 0 * * FRI,SUN,TUE"),
        ("quartz", "0 0 0 L-0 * ?", "0 0 L * *"),
        ("kubernetes", "? 0 * * 1/2", "* 0 * * MON,WED,FRI"),
        ("kubernetes", "0 0 1,* * MON", "0 0 * * MON"),
        ("kubernetes", "tz=UTC @daily", "0 0 * * *"),
    ] {
        let schedule = read(dialect, line, "UTC").unwrap();
        assert_eq!(runs(&schedule, START, 70), runs(&cron(plain, "UTC"), START, 70), "{line}");
    }
}

#[test]
fn days_are_counted_back_from_the_end_of_each_month() {
    for (days, expected) in [
        ("L-2", ["01-29", "02-27", "03-29", "04-28"]),
        ("L-2W", ["01-28", "02-28", "03-29", "04-28"]),
        ("l-29", ["01-02", "03-02", "04-01", "05-02"]),
        ("15,L-1", ["01-15", "01-30", "02-15", "02-28"]),
    ] {
        let schedule = read("quartz", &format!("0 0 0 {days} * ?"), "UTC").unwrap();
        let expected = expected.map(|day| format!("2028-{day}T00:00:00Z"));
        assert_eq!(runs(&schedule, "2028-01-01T00:00Z", 4), expected, "{days}");
    }
}

#[test]
fn every_dialect_keeps_our_rule_for_changes_of_the_clocks() {
    // Berlin skips from 02:00 to 03:00 on 28 March 2027, and has that hour twice on 31 October.
    for (dialect, fixed, paced) in [
        ("spring", "15,45 30 2 * * *", "0 */60 2 * * *"),
        ("quartz", "15,45 30 2 * * ?", "0 /60 2 * * ?"),
        ("kubernetes", "15,45 2 * * *", "?/60 2 * * *"),
    ] {
        let count_on = |line, day: &str| {
            let schedule = read(dialect, line, "Europe/Berlin").unwrap();
            let runs = runs(&schedule, &format!("{day}T00:00+03"), 5);
            runs.iter().filter(|run| run.starts_with(day)).count()
        };
        assert_eq!([fixed, paced].map(|line| count_on(line, "2027-03-28")), [1, 0], "{dialect}");
        assert_eq!([fixed, paced].map(|line| count_on(line, "2027-10-31")), [2, 2], "{dialect}");
    }
}

#[test]
fn a_prefix_wins_over_the_zone_and_is_printed() {
    let schedule = read("kubernetes", "CRON_TZ=Asia/Tokyo 0 9 * * *", "Europe/Berlin").unwrap();
    assert_eq!(runs(&schedule, START, 1), ["2027-01-02T00:00:00Z"]);
    assert_eq!(schedule.to_string(), "CRON_TZ=Asia/Tokyo 0 9 * * * (Asia/Tokyo)");
}
