//! Drops and shutdowns.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use shiftwork::jobs::{
    JobError, JobOutcome, JobRow, JobRun, JobState, Jobs, LoadedRow, MemoryStore, Store,
    StoreError, every,
};
use shiftwork::{CancelToken, ManualClock};

use crate::place::Place;
use crate::rig::{HOUR, LIMIT, Process, at, eventually, never, secs, succeed};

fn unfinished() -> Result<(), JobError> {
    Err(JobError::Unfinished(vec!["job".to_owned()]))
}

#[test]
fn a_shutdown_finishes_the_run_and_the_granted_one_and_takes_no_other() {
    let process = Process::hourly(&Place::memory(), 0);
    process.during_run(HOUR, |run| {
        process.jobs.run_now("job").unwrap();
        process.jobs.shutdown();
        assert_eq!(process.jobs.run_now("job"), Err(JobError::ShutDown));
        assert_eq!(process.jobs.job("late", never).start(succeed), Err(JobError::ShutDown));
        run.take(2 * HOUR);
    });
    assert_eq!(process.jobs.shutdown_timeout(LIMIT), Ok(()));
    assert_eq!(process.times(HOUR), [HOUR, HOUR]);
    assert_eq!(process.status().last_success, Some(at(3 * HOUR)));
}

#[test]
fn a_time_out_names_the_job_sets_its_token_and_waits_no_more() {
    let jobs = Jobs::builder().on_failure(|_| ()).build().unwrap();
    let (sender, started) = mpsc::channel();
    let body = move |run: &JobRun| {
        sender.send(()).unwrap();
        run.token().sleep(LIMIT)
    };
    jobs.job("job", never).start(body).unwrap();
    jobs.job("idle", never).start(succeed).unwrap();
    jobs.run_now("job").unwrap();
    started.recv_timeout(LIMIT).unwrap();

    assert_eq!(jobs.shutdown_timeout(Duration::ZERO), unfinished());
    assert_eq!(jobs.shutdown_timeout(LIMIT), Ok(()));
    let status = jobs.status("job").unwrap();
    assert_eq!(status.last_outcome, Some(JobOutcome::Failed));
    assert_eq!(status.last_error.unwrap(), "stopped by a shutdown: the task was cancelled");
}

#[test]
fn a_drop_after_a_time_out_does_not_wait_for_a_stuck_run() {
    let jobs = Jobs::builder().build().unwrap();
    let ((sender, started), (release, gate)) = (mpsc::channel(), mpsc::channel());
    let body = move |_: &JobRun| {
        sender.send(()).unwrap();
        gate.recv_timeout(LIMIT)
    };
    jobs.job("job", never).start(body).unwrap();
    jobs.run_now("job").unwrap();
    started.recv_timeout(LIMIT).unwrap();
    assert_eq!(jobs.shutdown_timeout(Duration::ZERO), unfinished());
    drop(jobs);
    release.send(()).expect("the run is still there");
}

#[test]
fn a_shutdown_never_claims_success_for_a_granted_run_that_was_not_made() {
    for _ in 0..100 {
        let process = Process::hourly(&Place::memory(), 0);
        process.jobs.run_now("job").unwrap();
        let result = process.jobs.shutdown_timeout(Duration::ZERO);
        assert!(result == unfinished() || process.status().last_success.is_some());
        let result = process.jobs.shutdown_timeout(LIMIT);
        assert_eq!(result.is_ok(), process.status().last_success.is_some(), "{result:?}");
    }
}

#[test]
fn a_granted_run_behind_that_of_another_process_is_waited_for_or_named() {
    let place = Place::memory();
    let first = Process::with(&place, 0, |jobs| jobs.lease(Duration::MAX));
    first.add(|job| job);
    let on_a_manual_clock = Process::start(&place, 0).jobs;
    let on_the_real_clock = Jobs::builder().store(place.open().unwrap()).on_failure(|_| ());
    let on_the_real_clock = on_the_real_clock.build().unwrap();
    first.during_run(HOUR, |_| {
        first.jobs.shutdown();
        for jobs in [&on_a_manual_clock, &on_the_real_clock] {
            jobs.job("job", never).start(first.body()).unwrap();
            jobs.run_now("job").unwrap();
            jobs.shutdown();
        }
        assert_eq!(on_a_manual_clock.shutdown_timeout(LIMIT), unfinished());
    });
    drop(on_the_real_clock);
    assert_eq!(first.script.take_seen().len(), 2);
}

#[test]
fn an_end_without_the_store_comes_all_the_same_and_says_what_is_not_recorded() {
    let process = Process::hourly(&Place::memory(), 0);
    process.during_run(HOUR, |_| process.link.is_down.store(true, SeqCst));
    assert_eq!(process.jobs.shutdown_timeout(LIMIT), unfinished());
    assert!(
        process.errors().contains(&"it ends without its store: no store: unplugged".to_owned())
    );
}

#[test]
fn a_drop_lets_go_of_the_bodies_the_hook_and_the_store() {
    let Process { jobs, link, script, clock } = Process::hourly(&Place::memory(), 0);
    clock.advance(secs(HOUR));
    drop(jobs);
    assert_eq!((Arc::strong_count(&link), Arc::strong_count(&script)), (1, 1));
}

#[test]
fn a_body_whose_destructor_panics_does_not_keep_the_jobs_from_ending() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    let jobs = Jobs::builder().build().unwrap();
    for (name, bomb) in [("one", Bomb), ("two", Bomb)] {
        let body = move |run: &JobRun| {
            let _captured = &bomb;
            succeed(run)
        };
        jobs.job(name, never).start(body).unwrap();
    }
    assert_eq!(jobs.shutdown_timeout(LIMIT), Ok(()));
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    assert!(std::pin::pin!(jobs.terminated()).poll(&mut context).is_ready());
}

#[test]
fn the_hook_is_not_cancelled_with_the_run_that_it_hears_of() {
    let (sender, tokens) = mpsc::channel();
    let hook = move |_: &_| sender.send(CancelToken::current().is_cancelled()).unwrap();
    let jobs = Jobs::builder().on_failure(hook).build().unwrap();
    let job = jobs.job("job", never).run_within(Duration::ZERO);
    job.start(|run| run.token().sleep(LIMIT)).unwrap();
    jobs.run_now("job").unwrap();
    assert_eq!(tokens.recv_timeout(LIMIT), Ok(false));
}

#[test]
fn a_body_may_drop_its_own_jobs() {
    let place = Place::memory();
    let Process { jobs, clock, link, .. } = Process::start(&place, 0);
    let owner = Arc::new(Mutex::new(None));
    let inner = Arc::clone(&owner);
    let body = move |run: &JobRun| {
        drop::<Option<Jobs>>(inner.lock().unwrap().take());
        succeed(run)
    };
    jobs.job("job", every(secs(HOUR))).start(body).unwrap();
    *owner.lock().unwrap() = Some(jobs);
    clock.advance(secs(HOUR));
    assert_eq!(Process::hourly(&place, HOUR).status().last_success, Some(at(HOUR)));
    eventually(|| Arc::strong_count(&link) == 1);
}

#[test]
fn the_default_store_forgets_a_removed_job_after_an_hour() {
    let clock = ManualClock::new();
    let jobs = Jobs::builder().clock(&clock).build().unwrap();
    jobs.job("job", never).start(succeed).unwrap();
    jobs.pause("job").unwrap();
    for (absence, is_remembered) in [(HOUR - 1, true), (HOUR, false)] {
        clock.advance(secs(HOUR));
        jobs.remove("job").unwrap();
        clock.advance(secs(absence));
        jobs.job("job", never).start(succeed).unwrap();
        assert_eq!(jobs.status("job").unwrap().is_paused, is_remembered);
    }
}

#[test]
fn a_granted_run_that_was_claimed_before_run_now_returned_is_not_called_unfinished() {
    /// Holds up the caller of `run_now` until its run has started.
    struct Slow(MemoryStore, Arc<AtomicBool>);

    impl Store for Slow {
        fn load(&self, name: &str) -> Result<LoadedRow, StoreError> {
            self.0.load(name)
        }

        fn save(&self, name: &str, row: &JobRow) -> Result<bool, StoreError> {
            let is_saved = self.0.save(name, row);
            if row.revision == 2 {
                eventually(|| self.1.load(SeqCst));
            }
            is_saved
        }
    }
    let has_started = Arc::new(AtomicBool::new(false));
    let store = Slow(MemoryStore::new(), Arc::clone(&has_started));
    let (jobs, inner) = (Jobs::builder().store(store).build().unwrap(), Arc::clone(&has_started));
    let body = move |run: &JobRun| {
        inner.store(true, SeqCst);
        _ = run.token().sleep(LIMIT);
        succeed(run)
    };
    jobs.job("job", never).start(body).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| jobs.run_now("job").unwrap());
        eventually(|| jobs.status("job").unwrap().state == JobState::Running);
    });
    assert_eq!(jobs.shutdown_timeout(Duration::ZERO), unfinished());
    assert_eq!(jobs.shutdown_timeout(LIMIT), Ok(()));
}
