//! What is refused, and in which words.

use shiftwork_calendar::Schedule;

use crate::{DIALECTS, read};

#[track_caller]
fn assert_refused(expression: &str, zone: &str, words: &str) {
    let message = Schedule::cron(expression, zone).unwrap_err().to_string();
    assert!(message.contains(words), "{expression:?} in {zone:?}: {message}");
}

#[test]
fn a_bad_entry_is_named_with_its_field_and_the_cause() {
    for (expression, entry, cause) in [
        ("60 * * * *", r#"minute "60""#, "out of bounds; it takes 0-59"),
        ("0,15,75 * * * *", r#"minute "75""#, "out of bounds"),
        ("*/0 * * * *", r#"minute "*/0""#, "step cannot be zero"),
        ("/5 * * * *", r#"minute "/5""#, r#"a stray "/""#),
        ("5, * * * *", r#"minute """#, "a comma with nothing on one side"),
        ("? * * * *", r#"minute "?""#, "unknown name or character"),
        ("0 24 * * *", r#"hour "24""#, "out of bounds; it takes 0-23"),
        ("*/90 * * * *", r#"minute "*/90""#, "the step is longer than its field"),
        ("0 */36 * * *", r#"hour "*/36""#, "`schedule_at_fixed_rate`"),
        ("0 0 1-31/32 * *", r#"day of month "1-31/32""#, "longer than its field"),
        ("0 0 1 1/13 *", r#"month "1/13""#, "longer than its field"),
        ("0 0 * * */14", r#"day of week "*/14""#, "longer than its field"),
        ("H * * * *", r#"minute "H""#, "`jitter`"),
        ("0 h(0-7)/2 * * *", r#"hour "h(0-7)/2""#, "`jitter`"),
        ("0~30 * * * *", r#"minute "0~30""#, "`jitter`"),
        ("0 0 L-31 * *", r#"day of month "L-31""#, "out of bounds"),
        ("0 9–17 * * *", r#"hour "9–17""#, "unknown name or character"),
        ("0 0 0 * *", r#"day of month "0""#, "out of bounds; it takes 1-31"),
        ("0 0 mon * *", r#"day of month "mon""#, "unknown name"),
        ("0 0 5L * *", r#"day of month "5L""#, "not allowed"),
        ("0 0 * 13 *", r#"month "13""#, "out of bounds; it takes 1-12"),
        ("0 0 * Okt *", r#"month "Okt""#, "unknown name"),
        ("0 0 * * 8", r#"day of week "8""#, "out of bounds; it takes 0-7"),
        ("0 0 * * 1#6", r#"day of week "1#6""#, "out of bounds"),
        ("0 0 * * 1#2L", r#"day of week "1#2L""#, "both # and L"),
        ("0 0 * * L", r#"day of week "L""#, "must follow a weekday, like 5L"),
        ("0 0 1 * +MON", r#"day of week "+MON""#, r#"a stray "+""#),
    ] {
        assert_refused(expression, "UTC", &format!("bad {entry} in"));
        assert_refused(expression, "UTC", cause);
    }
}

#[test]
fn another_number_of_fields_is_told_that_we_take_five() {
    for (expression, count) in [("0 3 * *", 4), ("0 0 3 * * ?", 6), ("0 0 3 * * ? 2030", 7)] {
        assert_refused(expression, "UTC", "takes five fields (minute, hour, day of month, month");
        assert_refused(expression, "UTC", &format!("this has {count}"));
    }
}

#[test]
fn a_line_from_elsewhere_is_told_the_constructors_that_read_it_and_no_other() {
    for (dialect, line, expected) in [
        ("cron", "0 0 9 1-7 * MON", &["spring"][..]),
        ("cron", "0 0 9 ? * 2-6", &["spring", "quartz"]),
        ("cron", "0 0 22-2 * * ?", &["quartz"]),
        ("cron", "0 0 3 * * ? 2030", &["quartz"]),
        ("cron", "0 0 25 * * *", &["spring", "quartz"]),
        ("cron", "CRON_TZ=UTC 0 3 * * *", &["kubernetes"]),
        ("cron", "? 3 * * *", &["kubernetes"]),
        ("cron", "0 12 * * ? *", &["quartz"]),
        ("cron", "0 24 * * *", &[]),
        ("spring", "0 3 * * *", &["cron", "kubernetes"]),
        ("spring", "0 0 9 ? * FRI-MON", &["quartz"]),
        ("quartz", "0 0 9 * * 1", &["spring"]),
        ("quartz", "0 0 9 ? * 0", &["spring"]),
        ("kubernetes", "0 0 L * *", &["cron"]),
        ("kubernetes", "0 0 * * 7", &["cron"]),
    ] {
        let message = read(dialect, line, "UTC").unwrap_err().to_string();
        let named = DIALECTS.map(|(name, ..)| name).into_iter();
        let named = Vec::from_iter(named.filter(|it| message.contains(&format!("Schedule::{it}"))));
        assert_eq!(named, expected, "{line}: {message}");
    }
}

#[test]
fn what_is_no_schedule_is_told_the_way_forward() {
    assert_refused("@every 5m", "UTC", "`schedule_at_fixed_rate`");
    assert_refused("@reboot", "UTC", "`run_now`");
    assert_refused("0, 30 * * * *", "UTC", "no space beside its commas");
    assert_refused("0 3 * * * /bin/backup", "UTC", r#""/bin/backup" looks like a command"#);
    assert_refused("0 3 * * * # nightly", "UTC", "or a comment");
}

#[test]
fn a_dialect_refuses_what_it_would_misread() {
    for (dialect, line, words) in [
        ("spring", "*/90 * * * * *", r#"bad second "*/90" in a Spring expression: the step is"#),
        ("kubernetes", "*/90 * * * *", "longer than its field"),
        ("kubernetes", "CRON_TZ=Mars/Olympus 0 3 * * *", r#"unknown time zone "Mars/Olympus""#),
        ("kubernetes", "TZ=UTC", "this has 0"),
        ("quartz", "0 0 0 ? * ?", "exactly one of the two must be ?"),
        ("quartz", "0 0 0 1 JAN-DEC/3 ?", "Quartz ignores a step after a name"),
        ("quartz", "0 0 0 ? * 2#1,3", "cannot be part of a list"),
        ("quartz", "0 0 0 1 1 ? 2030-2028", "from low to high"),
        ("quartz", "0 0 0 1 1 ? 30", "it takes 1970-2199"),
    ] {
        let message = read(dialect, line, "UTC").unwrap_err().to_string();
        assert!(message.contains(words), "{line}: {message}");
    }
}

#[test]
fn an_unknown_shorthand_is_told_the_known_ones() {
    for expression in ["@nightly", "@daily 3"] {
        assert_refused(expression, "UTC", &format!("{expression:?}; use one of @hourly, @daily"));
    }
}

#[test]
fn empty_text_says_which() {
    assert_refused(" \r\n", "UTC", "the cron expression is empty");
    assert_refused("@daily", "", "the time zone is empty");
}

#[test]
fn an_unknown_zone_says_so() {
    for zone in ["Europe/Berlim", "Europe", "CEST", "+02:00", "Etc/Unknown", "./Europe/Berlin"] {
        assert_refused("@daily", zone, &format!("unknown time zone {zone:?}"));
    }
}

#[test]
fn text_past_the_limit_is_refused() {
    for (_, constructor, line) in DIALECTS {
        let longest = format!("{line:1000}");
        assert!(constructor(&longest, "UTC").is_ok());
        let message = constructor(&(longest + " "), "UTC").unwrap_err().to_string();
        assert_eq!(message, "the cron expression is too long: 1001 bytes, and the limit is 1000");
    }
    assert_refused("@daily", &"x".repeat(1001), "the time zone is too long");
}

#[test]
fn quoted_text_is_escaped() {
    assert_refused("0\u{1b}[2J * * * *", "UTC", r#""0\u{1b}[2J""#);
    assert_refused("0 3\u{200b} * * *", "UTC", r#"hour "3\u{200b}""#);
    assert_refused("@daily", "UTC\0", r#""UTC\0""#);
}
