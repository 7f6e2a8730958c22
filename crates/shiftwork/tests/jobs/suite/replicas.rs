//! Several processes on one store.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use shiftwork::jobs::{JobOutcome, JobState, Retry};

use crate::place::Place;
use crate::rig::{HOUR, LIMIT, MINUTE, Process, Seen, at, eventually};

fn with_a_retry(place: &Place, runner: &str) -> Process {
    let process = Process::with(place, 0, |jobs| jobs.runner(runner));
    process.add(|job| job.retry(Retry::times(1)));
    process.pass(0);
    process
}

on_every_store! {
    fn each_time_is_claimed_by_exactly_one_of_those_who_race(place) {
        let processes = [(); 4].map(|()| Process::hourly(place, 0));
        let mut times = Vec::new();
        for _ in 0..20 {
            thread::scope(|scope| {
                let racers = processes.each_ref().map(|it| scope.spawn(|| it.times(HOUR)));
                times.extend(racers.into_iter().flat_map(|racer| racer.join().unwrap()));
            });
        }
        assert_eq!(times, Vec::from_iter((1..=20).map(|hour| hour * HOUR)));
    }

    fn a_job_does_not_overlap_itself_across_processes(place) {
        let (first, second) = (with_a_retry(place, "first"), with_a_retry(place, "second"));
        first.during_run(HOUR, |_| {
            second.pass(HOUR);
            second.jobs.run_now("job").unwrap();
            assert_eq!(second.times(29), []);
            let status = second.status();
            assert_eq!((status.state, status.runner.as_deref()), (JobState::Running, Some("first")));
        });
        assert_eq!((first.times(0), second.times(MINUTE)), (vec![HOUR, HOUR], vec![]));
    }

    fn a_pause_holds_for_all_and_outlasts_a_restart(place) {
        let (first, second) = (Process::hourly(place, 0), Process::hourly(place, 0));
        first.jobs.pause("job").unwrap();
        drop(first);
        assert_eq!(second.times(2 * HOUR), []);

        let restarted = Process::hourly(place, 2 * HOUR + 1);
        assert_eq!((restarted.times(0), restarted.status().is_paused), (vec![], true));
        restarted.jobs.resume("job").unwrap();
        drop(restarted);
        assert_eq!(second.times(HOUR), [3 * HOUR]);
    }

    fn a_lease_is_renewed_for_as_long_as_the_run_takes(place) {
        let (first, second) = (with_a_retry(place, "first"), with_a_retry(place, "second"));
        first.during_run(HOUR, |run| {
            second.pass(HOUR);
            for _ in 0..9 {
                let writes = first.link.writes.load(SeqCst);
                run.take(10);
                eventually(|| first.link.writes.load(SeqCst) > writes);
                assert_eq!(second.times(10), []);
            }
            assert!(!run.token.is_cancelled());
        });
        assert_eq!(second.status().last_success, Some(at(HOUR + 90)));
        assert_eq!((first.errors(), second.errors()), (vec![], vec![]));
    }

    fn a_lost_run_is_retried_elsewhere_and_its_process_overwrites_nothing(place) {
        let (first, second) = (with_a_retry(place, "first"), with_a_retry(place, "second"));
        first.during_run(HOUR, |run| {
            assert_eq!((second.times(HOUR + 29), second.errors()), (vec![], vec![]));
            second.pass(1);
            let status = second.status();
            assert_eq!((status.last_outcome, status.failures_in_a_row), (Some(JobOutcome::Lost), 1));
            assert_eq!(second.errors(), ["the lease of first ran out"]);

            second.fail_next(1);
            let retry = Seen { scheduled_for: HOUR, attempt: 2, started: HOUR + 40, missed: 0 };
            assert_eq!(second.pass(10), [retry]);
            run.take(45);
            assert!(run.token.sleep(LIMIT).is_err());
        });
        let status = first.status();
        assert_eq!((status.last_success, status.failures_in_a_row), (None, 2));
        assert_eq!(first.errors(), ["lost its lease, so its success is not recorded"]);
        assert_eq!(first.times(HOUR), [HOUR, 2 * HOUR]);
    }

    fn a_run_that_cannot_renew_is_stopped_before_its_lease_is_over(place) {
        let process = with_a_retry(place, "first");
        process.during_run(HOUR, |run| {
            process.link.is_down.store(true, SeqCst);
            run.take(10);
            eventually(|| process.errors() == ["no store: unplugged"]);
            assert!(!run.token.is_cancelled());
            run.take(15);
            assert!(run.token.sleep(LIMIT).is_err());
        });
        // Nobody took over, so the result still counts once the store is back.
        process.pass(MINUTE);
        process.link.is_down.store(false, SeqCst);
        assert_eq!((process.times(5), process.status().last_success), (vec![], Some(at(HOUR + 25))));
    }

    fn a_write_whose_answer_is_lost_counts_once(place) {
        let process = with_a_retry(place, "first");
        process.link.loses_answer.store(true, SeqCst);
        process.during_run(HOUR + 1, |_| process.link.loses_answer.store(true, SeqCst));
        assert_eq!(process.times(MINUTE), [HOUR]);
        assert_eq!(process.status().last_outcome, Some(JobOutcome::Succeeded));
        assert_eq!(process.errors(), ["no store: the answer was lost"; 2]);
    }

    fn a_retry_that_waits_stays_in_the_store(place) {
        let (first, second) = (with_a_retry(place, "first"), with_a_retry(place, "second"));
        first.fail_next(1);
        assert_eq!(first.times(HOUR), [HOUR]);
        drop(first);
        let retry = Seen { scheduled_for: HOUR, attempt: 2, started: HOUR + 10, missed: 0 };
        assert_eq!(second.pass(HOUR + MINUTE), [retry]);
    }

    fn a_drop_finishes_a_granted_run_and_leaves_no_lease(place) {
        let first = Process::hourly(place, 5);
        first.jobs.run_now("job").unwrap();
        drop(first.jobs);
        assert_eq!(first.script.take_seen().len(), 1);
        let status = Process::hourly(place, 6).status();
        assert_eq!((status.state, status.last_success), (JobState::Idle, Some(at(5))));
    }
}
