//! Names, schedules, and what an operator does.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use shiftwork::calendar::Schedule;
use shiftwork::jobs::{JobError, JobOutcome, JobState, Retry, every};

use crate::rig::{DAY, HOUR, MINUTE, Process, Seen, at, never, secs, succeed};

fn daily_at(hour: u32) -> Schedule {
    Schedule::cron(&format!("0 {hour} * * *"), "UTC").unwrap()
}

on_every_store! {
    fn each_time_gets_one_run_which_is_recorded_when_advance_returns(place) {
        let process = Process::with(place, 10, |jobs| jobs.runner("here"));
        process.add(|job| job);
        assert_eq!((process.status().next_run, process.status().last_start), (Some(at(HOUR)), None));

        let seen = |time| Seen { scheduled_for: time, attempt: 1, started: time, missed: 0 };
        assert_eq!(process.pass(2 * HOUR - 10), [seen(HOUR), seen(2 * HOUR)]);
        let status = process.status();
        assert_eq!((status.state, status.next_run), (JobState::Idle, Some(at(3 * HOUR))));
        assert_eq!([status.last_start, status.last_success], [Some(at(2 * HOUR)); 2]);
        assert_eq!(status.last_outcome, Some(JobOutcome::Succeeded));
        assert_eq!((status.runner.as_deref(), status.last_error), (Some("here"), None));
    }

    fn a_time_keeps_its_nanoseconds(place) {
        let process = Process::start(place, 0);
        let time = at(MINUTE) + Duration::from_nanos(100);
        let once = move |now| (now < time).then_some(time);
        let check = move |run: &shiftwork::jobs::JobRun| {
            assert_eq!(run.scheduled_for(), time);
            succeed(run)
        };
        process.jobs.job("job", once).start(check).unwrap();
        process.pass(HOUR);
        assert_eq!((process.status().last_success, process.status().next_run), (Some(time), None));
    }

    fn bad_names_and_schedules_are_errors_that_change_nothing(place) {
        let process = Process::hourly(place, 0);
        let jobs = &process.jobs;
        let refusal = |name: &str, period| {
            jobs.job(name, every(period)).start(succeed).unwrap_err().to_string()
        };
        assert_eq!(refusal("job", secs(7)), r#"there is already a job named "job""#);
        assert!(refusal("", secs(7)).contains("must not be empty"));
        assert!(refusal("a\0b", secs(7)).contains("NUL"));
        assert!(refusal(&"x".repeat(1001), secs(7)).contains("1000 bytes, not 1001"));
        assert!(refusal("still", Duration::ZERO).contains("cannot be zero"));
        let broken = jobs.job("broken", |_| panic!("no calendar")).start(succeed).unwrap_err();
        assert!(broken.to_string().ends_with("its schedule panicked: no calendar"), "{broken}");

        let unknown = Err(JobError::Unknown("jbo".to_owned()));
        let calls = [jobs.run_now("jbo"), jobs.pause("jbo"), jobs.resume("jbo"), jobs.remove("jbo")];
        assert!(calls.iter().all(|result| *result == unknown), "{calls:?}");
        assert_eq!(jobs.status("jbo").unwrap_err().to_string(), r#"there is no job named "jbo""#);
        assert_eq!((jobs.list().unwrap().len(), process.times(HOUR)), (1, vec![HOUR]));
    }

    fn a_job_whose_date_never_comes_stays_to_be_run_by_hand(place) {
        let process = Process::start(place, 0);
        let parked = Schedule::cron("0 0 31 2 *", "UTC").unwrap();
        process.jobs.job("job", parked).start(process.body()).unwrap();
        assert_eq!((process.times(DAY), process.status().next_run), (vec![], None));
        process.jobs.run_now("job").unwrap();
        assert_eq!(process.times(0), [DAY]);
    }

    fn durations_that_are_too_large_mean_never(place) {
        let process = Process::with(place, 0, |jobs| jobs.lease(Duration::MAX - secs(1)));
        let retry = Retry::times(u32::MAX).first_delay(Duration::MAX);
        let job = process.jobs.job("job", every(Duration::MAX)).retry(retry).jitter(Duration::MAX);
        let job = job.run_within(Duration::MAX - secs(1)).start_within(Duration::MAX);
        job.start(process.body()).unwrap();
        process.fail_next(1);
        process.jobs.run_now("job").unwrap();
        assert_eq!((process.times(DAY), process.status().next_run), (vec![0], None));
    }

    fn requests_during_a_run_share_one_more_and_leave_the_schedule(place) {
        let process = Process::hourly(place, 0);
        process.during_run(HOUR, |_| {
            (0..3).for_each(|_| process.jobs.run_now("job").unwrap());
            let status = process.status();
            assert_eq!((status.state, status.running_since), (JobState::Running, Some(at(HOUR))));
            assert_eq!(process.script.take_seen().len(), 1);
        });
        assert_eq!(process.times(HOUR), [HOUR, 2 * HOUR]);
    }

    fn a_resume_makes_nothing_up_and_a_pause_still_runs_by_hand(place) {
        let process = Process::hourly(place, 0);
        process.jobs.pause("job").unwrap();
        assert_eq!(process.times(3 * HOUR + MINUTE), []);
        assert_eq!((process.status().state, process.status().next_run), (JobState::Paused, None));
        process.jobs.run_now("job").unwrap();
        assert_eq!(process.times(0), [3 * HOUR + MINUTE]);

        process.jobs.resume("job").unwrap();
        assert_eq!((process.times(HOUR), process.status().missed), (vec![4 * HOUR], 0));
    }

    fn a_resume_without_a_pause_loses_no_run(place) {
        let process = Process::hourly(place, 0);
        process.jump_to(2 * HOUR + 10);
        process.jobs.resume("job").unwrap();
        assert_eq!(process.times(MINUTE), [2 * HOUR]);
    }

    fn a_run_that_was_due_before_a_pause_follows_the_resume(place) {
        let process = Process::hourly(place, 0);
        process.jump_to(2 * HOUR + 10);
        process.jobs.pause("job").unwrap();
        assert_eq!(process.times(HOUR), []);
        process.jobs.resume("job").unwrap();
        let owed = Seen { scheduled_for: 2 * HOUR, attempt: 1, started: 3 * HOUR + 10, missed: 1 };
        assert_eq!(process.pass(0), [owed]);
        assert_eq!((process.times(HOUR), process.status().missed), (vec![4 * HOUR], 1));
    }

    fn a_pause_holds_a_retry_until_the_resume_or_the_next_time(place) {
        let process = Process::start(place, 0);
        process.add(|job| job.retry(Retry::times(9)));
        process.fail_next(2);
        assert_eq!(process.times(HOUR), [HOUR]);
        for (pause, retries) in [(MINUTE, vec![HOUR]), (HOUR, vec![])] {
            process.jobs.pause("job").unwrap();
            assert_eq!(process.times(pause), []);
            process.jobs.resume("job").unwrap();
            assert_eq!(process.times(0), retries);
        }
    }

    fn a_replacement_waits_for_the_run_and_neither_repeats_nor_loses_one(place) {
        let (process, new) = (Process::hourly(place, 0), Process::start(place, 0));
        process.during_run(HOUR, |_| {
            process.jobs.run_now("job").unwrap();
            process.jobs.job("job", every(secs(HOUR))).replace().start(new.body()).unwrap();
            assert_eq!(process.status().state, JobState::Running);
            assert_eq!(new.script.take_seen(), []);
        });
        assert_eq!(process.times(HOUR), [HOUR]);
        assert_eq!(new.times(0), [HOUR, 2 * HOUR]);
    }

    fn a_new_schedule_makes_up_none_of_its_own_past_times(place) {
        let process = Process::start(place, 0);
        process.jobs.job("job", daily_at(3)).start(process.body()).unwrap();
        assert_eq!(process.times(12 * HOUR), [3 * HOUR]);
        process.jobs.job("job", daily_at(5)).replace().start(process.body()).unwrap();
        assert_eq!(process.times(DAY), [DAY + 5 * HOUR]);
    }

    fn a_new_schedule_still_makes_the_run_that_the_old_one_owed(place) {
        Process::start(place, 0).jobs.job("job", daily_at(3)).start(succeed).unwrap();
        let process = Process::start(place, 4 * HOUR);
        process.jobs.job("job", daily_at(1)).start(process.body()).unwrap();
        assert_eq!(process.times(DAY), [3 * HOUR, DAY + HOUR]);
    }

    fn a_removed_job_finishes_its_run_and_has_no_more(place) {
        let process = Process::hourly(place, 0);
        process.during_run(HOUR, |_| process.jobs.remove("job").unwrap());
        assert_eq!((process.times(2 * HOUR), process.jobs.list().unwrap().len()), (vec![HOUR], 0));
        process.jobs.job("job", never).start(succeed).unwrap();
        assert_eq!(process.status().last_success, Some(at(HOUR)));
    }

    fn a_job_at_rest_costs_no_query_between_its_times(place) {
        let processes = [Process::hourly(place, 0), Process::hourly(place, 0)];
        // Else the second's first look may come so late that it finds the first's run under way.
        assert_eq!(processes[1].times(0), []);
        for process in &processes {
            process.pass(HOUR);
            let calls = process.link.calls.load(SeqCst);
            process.pass(HOUR - 1);
            assert_eq!(process.link.calls.load(SeqCst), calls);
        }
    }

    fn a_job_follows_a_revision_of_its_schedule(place) {
        struct Movable(shiftwork::CancelToken);

        impl shiftwork::WallSchedule for Movable {
            fn next_after(&self, time: std::time::SystemTime) -> Option<std::time::SystemTime> {
                daily_at(if self.0.is_cancelled() { 2 } else { 3 }).next_after(time)
            }

            fn revision(&self) -> u64 {
                self.0.is_cancelled().into()
            }
        }
        let (process, new_rules) = (Process::start(place, 0), shiftwork::CancelSource::new());
        process.jobs.job("job", Movable(new_rules.token())).start(process.body()).unwrap();
        process.pass(HOUR);
        new_rules.cancel();
        assert_eq!(process.times(HOUR), [2 * HOUR]);
    }
}
