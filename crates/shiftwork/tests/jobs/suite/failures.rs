//! Errors, panics, limits and retries.

use std::io;

use anyhow::Context;
use shiftwork::jobs::{JobOutcome, JobRun, JobState, Retry, every};
use shiftwork::{CancelToken, Cancelled, mark_failed};

use crate::rig::{HOUR, LIMIT, MINUTE, Process, at, never, secs, succeed};

/// The attempt's number and its start.
fn attempts(process: &Process, seconds: u64) -> Vec<(u32, u64)> {
    Vec::from_iter(process.pass(seconds).iter().map(|it| (it.attempt, it.started)))
}

on_every_store! {
    fn an_error_a_panic_and_a_mark_each_fail_an_attempt(place) {
        let process = Process::start(place, 0);
        let body = |run: &JobRun| match run.attempt() {
            1 => Err(io::Error::other("disk full")).context("cannot write"),
            2 => panic!("out of {}", "tape"),
            3 => {
                mark_failed();
                Ok(())
            }
            _ => Ok(()),
        };
        process.jobs.job("job", never).retry(Retry::times(3)).start(body).unwrap();
        process.jobs.run_now("job").unwrap();

        let errors = ["cannot write: disk full", "panicked: out of tape", "it marked itself as failed"];
        for (count, (delay, error)) in (1..).zip([0, 10, 20].into_iter().zip(errors)) {
            process.pass(delay);
            let status = process.status();
            assert_eq!((status.state, status.failures_in_a_row), (JobState::Retrying, count));
            assert_eq!((status.last_outcome, status.last_success), (Some(JobOutcome::Failed), None));
            assert_eq!(status.last_error.as_deref(), Some(error));
            assert_eq!(process.errors(), [error]);
        }
        process.pass(40);
        let status = process.status();
        assert_eq!((status.last_success, status.failures_in_a_row), (Some(at(70)), 0));
        assert_eq!(status.last_error.as_deref(), Some(errors[2]));
    }

    fn retries_are_for_the_same_time_and_double_up_to_their_ceiling(place) {
        let process = Process::start(place, 0);
        process.add(|job| job.retry(Retry::times(4).first_delay(secs(5)).max_delay(secs(15))));
        process.fail_next(u32::MAX);
        let seen = process.pass(2 * HOUR - 1);
        assert!(seen.iter().all(|it| it.scheduled_for == HOUR), "{seen:?}");
        let starts = Vec::from_iter(seen.iter().map(|it| (it.attempt, it.started - HOUR)));
        assert_eq!(starts, [(1, 0), (2, 5), (3, 15), (4, 30), (5, 45)]);

        let told = process.script.take_failures();
        let left = Vec::from_iter(told.iter().map(|it| it.will_retry));
        assert_eq!(left, [true, true, true, true, false]);
        assert_eq!(told[4].to_string(), r#"job "job" failed on attempt 5: "disk full""#);
        assert_eq!((told[4].scheduled_for, process.status().state), (Some(at(HOUR)), JobState::Idle));
    }

    fn the_default_ceiling_is_64_first_delays(place) {
        let process = Process::start(place, 0);
        process.add(|job| job.retry(Retry::times(9).first_delay(secs(1))));
        process.fail_next(9);
        assert_eq!(attempts(&process, 2 * HOUR - 1).last(), Some(&(10, HOUR + 127 + 2 * 64)));
    }

    fn a_retry_gives_way_to_the_next_time(place) {
        let process = Process::start(place, 0);
        process.add(|job| job.retry(Retry::times(5).first_delay(secs(20 * MINUTE))));
        process.fail_next(2);
        assert_eq!(attempts(&process, 2 * HOUR - 1), [(1, HOUR), (2, HOUR + 20 * MINUTE)]);
        assert_eq!(process.status().state, JobState::Idle);
        // Whoever pages only for a run's last failure must hear of this one.
        let told = process.script.take_failures();
        assert_eq!(Vec::from_iter(told.iter().map(|it| it.will_retry)), [true, false]);
        assert_eq!(attempts(&process, HOUR), [(1, 2 * HOUR)]);
    }

    fn a_limit_sets_the_token_of_its_own_attempt_alone(place) {
        let process = Process::start(place, 0);
        let clock = process.clock.clone();
        let body = move |run: &JobRun| -> Result<(), Cancelled> {
            if run.attempt() == 1 {
                clock.advance(secs(7));
                CancelToken::current().sleep(LIMIT)?;
            }
            run.token().check()
        };
        let job = process.jobs.job("job", every(secs(HOUR))).run_within(secs(7));
        job.retry(Retry::times(1)).start(body).unwrap();

        process.pass(HOUR);
        let status = process.status();
        assert_eq!((status.last_outcome, status.last_duration), (Some(JobOutcome::TimedOut), Some(secs(7))));
        assert_eq!(process.errors(), ["ran over its limit of 7s: the task was cancelled"]);
        process.pass(MINUTE);
        assert_eq!(process.status().last_success, Some(at(HOUR + 17)));
    }

    fn names_and_errors_stay_text(place) {
        let process = Process::with(place, 0, |jobs| jobs.runner("a\tb"));
        let name = "x'); DROP TABLE shiftwork_jobs; --\n$1 ? é";
        let error = format!("'\0\n\x1b[2J{}", "é".repeat(5000));
        process.jobs.job(name, never).start(move |_| Err(error.clone())).unwrap();
        process.jobs.job(name.to_uppercase(), never).start(succeed).unwrap();
        process.jobs.run_now(name).unwrap();
        process.pass(0);

        let stored = process.jobs.status(name).unwrap().last_error.unwrap();
        assert!(stored.starts_with("'\u{fffd}\n\x1b[2Jé") && stored.ends_with("é…"), "{stored}");
        assert!(stored.len() < 2010);
        let list = process.jobs.list().unwrap();
        assert_eq!(Vec::from_iter(list.clone().into_iter().map(|job| job.failures_in_a_row)), [0, 1]);
        let table = list.to_string();
        assert_eq!(table.lines().count(), 3, "{table}");
        assert!(!table.contains(['\x1b', '\t']), "{table}");
    }

    fn a_schedule_that_starts_to_panic_is_reported_once_and_harms_no_run(place) {
        let process = Process::start(place, 0);
        let schedule = |time| if time < at(HOUR) { Some(at(HOUR)) } else { panic!("no calendar") };
        process.jobs.job("job", schedule).start(process.body()).unwrap();
        assert_eq!(process.times(3 * HOUR), [HOUR]);
        assert_eq!(process.status().last_success, Some(at(HOUR)));
        assert_eq!(process.errors(), ["its schedule panicked: no calendar"]);
    }
}
