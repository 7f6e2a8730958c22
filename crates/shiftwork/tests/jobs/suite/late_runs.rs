//! Stalls, suspends, restarts, jitter, and clocks that are set.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use shiftwork::jobs::{JobBuilder, Retry, every};

use crate::rig::{DAY, HOUR, MINUTE, Process, Seen, at, secs};

/// Starts twenty daily jobs with an hour of jitter.
fn add_fleet(process: &Process, options: fn(JobBuilder<'_>) -> JobBuilder<'_>) {
    for number in 0..20 {
        let job = process.jobs.job(number.to_string(), every(secs(DAY))).jitter(secs(HOUR));
        options(job).start(process.body()).unwrap();
    }
}

#[track_caller]
fn assert_spread(seen: &[Seen], scheduled_for: u64, from: u64, width: u64) {
    assert_eq!(seen.len(), 20, "{seen:?}");
    assert!(seen.iter().all(|it| it.scheduled_for == scheduled_for), "{seen:?}");
    assert!(seen.iter().all(|it| (from..=from + width).contains(&it.started)), "{seen:?}");
    assert!(BTreeSet::from_iter(seen.iter().map(|it| it.started)).len() > 10, "{seen:?}");
}

on_every_store! {
    fn a_first_registration_makes_nothing_up_and_a_restart_the_latest_time(place) {
        assert_eq!(Process::hourly(place, 5 * HOUR + 1).times(MINUTE), []);
        let late = Seen { scheduled_for: 9 * HOUR, attempt: 1, started: 9 * HOUR + 5, missed: 3 };
        assert_eq!(Process::hourly(place, 9 * HOUR + 5).pass(MINUTE), [late]);

        let again = Process::hourly(place, 9 * HOUR + 9);
        assert_eq!((again.times(HOUR), again.status().missed), (vec![10 * HOUR], 3));
    }

    fn after_a_suspend_the_latest_time_runs_once(place) {
        let process = Process::hourly(place, 0);
        process.jump_to(3 * HOUR + 10);
        let seen = process.pass(MINUTE);
        assert_eq!((seen.len(), seen[0].scheduled_for, seen[0].missed), (1, 3 * HOUR, 2));
    }

    fn a_year_of_missed_seconds_still_finds_the_latest(place) {
        for time in [0, 365 * DAY] {
            let process = Process::start(place, time);
            process.jobs.job("job", every(secs(1))).start(process.body()).unwrap();
            let latest = Seen { scheduled_for: time, attempt: 1, started: time, missed: 1000 };
            assert_eq!(process.pass(0), Vec::from_iter((time > 0).then_some(latest)));
        }
    }

    fn a_run_that_outlasts_later_times_is_followed_by_one(place) {
        let process = Process::hourly(place, 0);
        process.during_run(HOUR, |run| run.take(2 * HOUR + 5));
        let next = Seen { scheduled_for: 3 * HOUR, attempt: 1, started: 3 * HOUR + 5, missed: 1 };
        assert_eq!(process.pass(0)[1..], [next]);
        assert_eq!(process.errors(), [""; 0]);
    }

    fn a_clock_that_is_put_back_repeats_nothing(place) {
        let process = Process::hourly(place, 0);
        assert_eq!(process.times(5 * HOUR).len(), 5);
        process.jump_to(10);
        assert_eq!(process.times(6 * HOUR), [6 * HOUR]);
        assert_eq!(Process::hourly(place, HOUR).times(6 * HOUR), [7 * HOUR]);
    }

    fn a_record_that_is_days_ahead_of_the_clock_is_reported(place) {
        drop(Process::hourly(place, 3 * DAY));
        let process = Process::hourly(place, 0);
        process.pass(0);
        assert!(process.errors()[0].starts_with("its record is 72 hours ahead of the clock"));
    }

    fn a_clock_that_was_days_ahead_for_a_moment_is_reported_once_by_every_process(place) {
        let (wrong, right) = (Process::hourly(place, 0), Process::hourly(place, 0));
        right.pass(0);
        wrong.jump_to(9 * DAY);
        assert_eq!(wrong.times(MINUTE), [9 * DAY]);
        wrong.jump_to(MINUTE);
        for process in [wrong, right] {
            assert_eq!(process.times(2 * HOUR), []);
            let errors = process.errors();
            assert!(errors.len() == 1 && errors[0].contains("ahead of the clock"), "{errors:?}");
        }
    }

    fn a_run_that_is_too_late_is_left_out_and_counted(place) {
        for (time, runs, left_out) in [(0, 0, 0), (HOUR + MINUTE, 1, 0), (2 * HOUR + 61, 0, 1)] {
            let process = Process::start(place, time);
            process.add(|job| job.start_within(secs(MINUTE)));
            assert_eq!((process.times(MINUTE).len(), process.status().left_out), (runs, left_out));
        }
    }

    fn start_within_counts_from_the_jittered_time_and_not_for_retries(place) {
        let process = Process::start(place, 0);
        let retry = Retry::times(1).first_delay(secs(MINUTE));
        process.add(|job| job.jitter(secs(30 * MINUTE)).start_within(Duration::ZERO).retry(retry));
        process.fail_next(u32::MAX);
        assert_eq!(process.times(3 * HOUR - 1), [HOUR, HOUR, 2 * HOUR, 2 * HOUR]);
        assert_eq!(process.status().left_out, 0);
    }

    fn jitter_spreads_runs_that_are_on_time_and_late_ones_again(place) {
        let process = Process::start(place, DAY - 1);
        add_fleet(&process, |job| job);
        assert_spread(&process.pass(2 * HOUR), DAY, DAY, HOUR);
        drop(process);

        let process = Process::start(place, 3 * DAY + 5 * HOUR);
        add_fleet(&process, |job| job);
        let seen = process.pass(2 * HOUR);
        assert_spread(&seen, 3 * DAY, 3 * DAY + 5 * HOUR, HOUR);
        assert!(seen.iter().all(|it| it.missed == 1), "{seen:?}");
    }

    fn the_jitter_of_a_late_run_never_takes_it_past_its_deadline(place) {
        add_fleet(&Process::start(place, DAY - 1), |job| job);
        let process = Process::start(place, DAY + 2 * HOUR);
        add_fleet(&process, |job| job.start_within(secs(2 * HOUR + 10 * MINUTE)));
        assert_spread(&process.pass(2 * HOUR), DAY, DAY + 2 * HOUR, HOUR);
    }

    fn jitter_longer_than_the_period_loses_no_time(place) {
        let process = Process::start(place, 0);
        process.add(|job| job.jitter(secs(DAY)));
        let times = process.times(13 * HOUR);
        assert_eq!(times, Vec::from_iter((1..=12).map(|hour| hour * HOUR)));
    }

    fn a_restart_within_the_jitter_keeps_the_time_that_was_drawn(place) {
        let first = Process::start(place, 0);
        first.add(|job| job.jitter(secs(HOUR)));
        let drawn = first.status().next_run.unwrap();
        assert!(drawn > at(HOUR));
        drop(first);

        let process = Process::start(place, HOUR);
        process.add(|job| job.jitter(secs(HOUR)));
        assert_eq!(process.times(HOUR), [HOUR]);
        assert_eq!(process.status().last_start, Some(drawn));
    }

    fn while_the_store_is_down_nothing_runs_and_then_the_job_catches_up(place) {
        let process = Process::hourly(place, HOUR - 1);
        process.pass(0);
        process.link.is_down.store(true, SeqCst);
        assert_eq!(process.times(HOUR + MINUTE), []);
        assert_eq!(process.errors(), ["no store: unplugged"]);
        assert_eq!(process.jobs.run_now("job").unwrap_err().to_string(), "no store: unplugged");

        process.link.is_down.store(false, SeqCst);
        let seen = process.pass(5);
        assert_eq!((seen.len(), seen[0].scheduled_for, seen[0].missed), (1, 2 * HOUR, 1));
    }
}
