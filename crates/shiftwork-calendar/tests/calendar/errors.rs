//! What is refused, and in which words.

use shiftwork_calendar::Schedule;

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
        ("0 22-2 * * *", r#"hour "22-2""#, "ranges from low to high"),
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
    assert_refused("0 0 3 * * *", "UTC", "no seconds");
}

#[test]
fn an_unknown_shorthand_is_told_the_known_ones() {
    for expression in ["@reboot", "@every 5m", "@daily 3"] {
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
    let longest = format!("{:1000}", "0 3 * * *");
    assert!(Schedule::cron(&longest, "UTC").is_ok());
    let words = "the cron expression is too long: 1001 bytes, and the limit is 1000";
    assert_refused(&(longest + " "), "UTC", words);
    assert_refused("@daily", &"x".repeat(1001), "the time zone is too long");
}

#[test]
fn quoted_text_is_escaped() {
    assert_refused("0\u{1b}[2J * * * *", "UTC", r#""0\u{1b}[2J""#);
    assert_refused("0 3\u{200b} * * *", "UTC", r#"hour "3\u{200b}""#);
    assert_refused("@daily", "UTC\0", r#""UTC\0""#);
}
