//! Schedules on a timer, as the clock and the zone's rules change under them.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, SystemTime};

use shiftwork_calendar::Schedule;
use shiftwork_timer::{ManualClock, ScheduledTask, Timer};

use crate::{cron, time};

const HOUR: Duration = Duration::from_secs(3600);

fn timer_at(start: &str) -> (ManualClock, Timer) {
    let clock = ManualClock::new();
    clock.set_wall_time(time(start));
    let timer = Timer::builder().clock(&clock).build().unwrap();
    (clock, timer)
}

/// The task's handle, and when it runs.
fn record(
    timer: &Timer,
    clock: &ManualClock,
    on: Schedule,
) -> (ScheduledTask<()>, Receiver<SystemTime>) {
    let ((sender, runs), clock) = (mpsc::channel(), clock.clone());
    let task = timer.schedule_on(on, move |_| _ = sender.send(clock.wall_time())).unwrap();
    (task, runs)
}

#[test]
fn a_clock_that_is_put_back_repeats_all_but_fixed_times() {
    let (clock, timer) = timer_at("2027-01-01T10:00Z");
    let (_, each_minute) = record(&timer, &clock, cron("* * * * *", "UTC"));
    let (_, fixed) = record(&timer, &clock, cron("30 11 * * *", "UTC"));
    clock.advance(2 * HOUR);
    assert_eq!([&each_minute, &fixed].map(|runs| runs.try_iter().count()), [120, 1]);
    clock.set_wall_time(time("2027-01-01T10:00Z"));
    clock.advance(2 * HOUR);
    assert_eq!([&each_minute, &fixed].map(|runs| runs.try_iter().count()), [120, 0]);
}

#[test]
fn a_task_on_a_date_that_never_comes_can_be_run_by_hand() {
    let (clock, timer) = timer_at("2027-01-01T10:00Z");
    let (task, runs) = record(&timer, &clock, cron("0 0 31 2 *", "UTC"));
    for _ in 0..2 {
        assert!(task.run_now());
        clock.advance(HOUR);
        assert_eq!(runs.try_iter().count(), 1);
    }
}

/// Writes a zone that is always `hours` ahead of UTC, in the first version of the TZif format.
#[cfg(unix)]
fn write_zone(path: &std::path::Path, hours: i32) {
    let counts = [0, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    let only_offset = [&(hours * 3600).to_be_bytes()[..], b"\0\0ABC\0"].concat();
    std::fs::write(path, [&b"TZif"[..], &[0; 16], &counts, &only_offset].concat()).unwrap();
}

/// Runs itself again with a `TZDIR` of its own, since a process cannot safely change that.
#[test]
#[cfg(unix)]
fn a_waiting_task_follows_new_rules_for_its_zone() {
    use std::path::Path;
    use std::process::{self, Command};
    use std::{env, fs};

    const MINUTE: Duration = Duration::from_secs(60);
    const IS_CHILD: &str = "SHIFTWORK_CHANGE_ZONE";
    if env::var_os(IS_CHILD).is_none() {
        let zones = env::temp_dir().join(format!("shiftwork-zones-{}", process::id()));
        fs::create_dir_all(zones.join("Far")).unwrap();
        let mut child = Command::new(env::current_exe().unwrap());
        child.arg("a_waiting_task_follows_new_rules_for_its_zone");
        let output = child.env(IS_CHILD, "1").env("TZDIR", &zones).output().unwrap();
        fs::remove_dir_all(zones).unwrap();
        let output = String::from_utf8_lossy(&output.stdout);
        assert!(output.contains("1 passed"), "{output}");
        return;
    }
    let file = Path::new(&env::var_os("TZDIR").unwrap()).join("Far/Away");
    write_zone(&file, 1);
    let (clock, timer) = timer_at("2027-01-01T00:00Z");
    let (_, runs) = record(&timer, &clock, cron("0 12 * * *", "Far/Away"));
    clock.advance(8 * HOUR + 55 * MINUTE);

    write_zone(&file, 3);
    // As five minutes of real time would. The timer has the other five.
    jiff::tz::db().reset();
    clock.advance(12 * HOUR);
    assert_eq!(Vec::from_iter(runs.try_iter()), [time("2027-01-01T09:00Z")]);

    fs::remove_file(file).unwrap();
    jiff::tz::db().reset();
    clock.advance(24 * HOUR);
    assert_eq!(Vec::from_iter(runs.try_iter()), [time("2027-01-02T09:00Z")]);
}
