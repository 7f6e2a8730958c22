//! A trace is text that people edit, so a mistake in one must be easy to find.

use super::replay;

const TRACE: &str = "\
scenario small-pool
pool core=1 max=1 queue=1 growth=queue-first reject=abort core_timeout=false
execute 0 => accepted | threads=1 running=0 queued= state=running
finish 0 => ok | threads=1 running= queued= state=running

scenario small-timer
timer horizon=12
schedule 0 kind=fixed-rate delay=1 period=3 durations=7,0
schedule 1 kind=once delay=11 period=0 durations=1
cancel 1 at=9 => cancelled
starts 1:0 8:0 8:0 10:0
";

/// Replaces the first `right` with `wrong`.
#[track_caller]
fn assert_blames(right: &str, wrong: &str, line: usize, cause: &str) {
    for ending in ["\n", "\r\n"] {
        let text = TRACE.replacen(right, wrong, 1).replace('\n', ending);
        let message = format!("{:#}", replay(&text).expect_err("the mistake went unnoticed"));
        let place = message.split([',', ':']).next();
        assert_eq!(place, Some(&*format!("line {line}")), "{message}");
        assert!(message.ends_with(cause), "{message}");
    }
}

#[test]
fn a_malformed_line_is_reported_with_its_number() {
    assert_eq!(replay(TRACE).unwrap(), 2);
    assert_blames("scenario small-timer", "senario x", 6, "found `senario x`");
    assert_blames("small-timer\n", "small-timer\n\n", 6, "a header must follow");
    assert_blames("running\n\n", "running\n", 5, "`scenario` is not a step");
    assert_blames("pool core", "poll core", 2, "expected `pool` or `timer`, found `poll`");
    assert_blames("max=1", "max=-1", 2, "found `-1`");
    assert_blames("max=1", "max=99999999999999999999", 2, "found `99999999999999999999`");
    assert_blames("core=1", "core=2", 2, "is above `max_threads` (1)");
    assert_blames("queue=1 ", "", 2, "expected `queue=`, found `growth=queue-first`");
    assert_blames("=false", "=false extra", 2, "found `extra`");
    assert_blames("execute 0", "execute 3", 3, "expected task 0, found task 3");
    assert_blames("accepted", "ok", 3, "`ok` is not an outcome of this step");
    assert_blames("accepted", "evicted:4", 3, "there is no task 4");
    assert_blames("running=0", "running=0,0", 3, "must list each of [0] once");
    assert_blames(" state=running", "", 3, "the line ends too early");
    assert_blames("finish 0", "finish 9", 4, "there is no task 9");
    assert_blames("period=3", "period=0", 8, "must not be zero");
    assert_blames("durations=7,0", "durations=", 8, "must not be empty");
    assert_blames("durations=7,0", "durations=7,", 8, "found ``");
    assert_blames("cancel 1", "cancel 2", 10, "there is no task 2");
    assert_blames("at=9", "at=13", 10, "after the horizon");
    assert_blames("10:0", "10", 11, "expected `TICK:ID`, found `10`");
    assert_blames("starts 1:0 8:0 8:0 10:0\n", "", 10, "expected `starts`, found `cancel`");
}

#[test]
fn a_wrong_prediction_is_reported_with_its_line_number() {
    assert_blames(
        "accepted | threads=1 running=0",
        "rejected | threads=1 running=",
        3,
        "but the pool replied Ok",
    );
    assert_blames("=> cancelled", "=> too-late", 10, "`cancel` returned true");
    assert_blames("8:0 10:0", "10:0", 11, "the starts were `1:0 8:0 8:0 10:0`");
}
