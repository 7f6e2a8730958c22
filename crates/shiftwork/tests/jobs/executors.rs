//! Where the bodies run.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use shiftwork::jobs::{JobError, JobRun, JobState, Jobs, Retry, every};
use shiftwork::{ManualClock, ThreadPool, WallSchedule};

use crate::place::Place;
use crate::rig::{HOUR, LIMIT, Link, MINUTE, Process, at, eventually, never, secs, succeed};

/// Keeps the only thread of `pool` busy until the sender is dropped.
fn occupy(pool: &ThreadPool) -> mpsc::Sender<()> {
    let ((sender, started), (release, gate)) = (mpsc::channel(), mpsc::channel());
    pool.execute(move || _ = (sender.send(()), gate.recv())).unwrap();
    started.recv().unwrap();
    release
}

#[test]
fn by_default_no_job_waits_for_another() {
    let (process, everyone) = (Process::start(&Place::memory(), 0), Arc::new(Barrier::new(40)));
    for number in 0..40 {
        let everyone = Arc::clone(&everyone);
        let body = move |run: &JobRun| {
            everyone.wait();
            succeed(run)
        };
        process.jobs.job(number.to_string(), every(secs(HOUR))).start(body).unwrap();
    }
    process.pass(HOUR);
    assert!(process.jobs.list().unwrap().iter().all(|job| job.last_success.is_some()));
}

#[test]
fn the_executor_counts_a_failed_attempt_and_has_its_thread_back_until_the_retry() {
    let pool = ThreadPool::new(1);
    let process = Process::with(&Place::memory(), 0, |jobs| jobs.executor(pool.handle()));
    process.add(|job| job.retry(Retry::times(1)));
    process.fail_next(1);
    process.pass(HOUR);
    assert_eq!((process.status().state, pool.stats().active), (JobState::Retrying, 0));
    process.pass(MINUTE);
    assert_eq!((pool.stats().completed, pool.stats().failed), (2, 1));
}

#[test]
fn claims_and_renewals_go_on_while_the_executor_is_busy() {
    let pool = ThreadPool::new(1);
    let release = occupy(&pool);
    let link = Process::start(&Place::memory(), 0).link;
    let jobs = Jobs::builder().store(Arc::clone(&link)).executor(pool.handle());
    let jobs = jobs.lease(Duration::from_millis(100)).build().unwrap();
    jobs.job("job", never).start(succeed).unwrap();
    jobs.run_now("job").unwrap();

    eventually(|| link.writes.load(SeqCst) > 6);
    drop(release);
    eventually(|| jobs.status("job").unwrap().last_success.is_some());
}

#[test]
fn a_run_that_its_executor_gets_to_too_late_is_left_out() {
    let pool = ThreadPool::new(1);
    let process = Process::with(&Place::memory(), 0, |jobs| jobs.executor(pool.handle()));
    process.add(|job| job.start_within(secs(MINUTE)));
    let release = occupy(&pool);
    thread::scope(|scope| {
        let times = scope.spawn(|| process.times(HOUR));
        eventually(|| process.status().state == JobState::Running);
        process.clock.set_wall_time(process.clock.wall_time() + secs(2 * MINUTE));
        drop(release);
        assert_eq!(times.join().unwrap(), []);
    });
    assert_eq!((process.status().left_out, process.status().last_start), (1, None));
}

#[test]
fn a_run_that_the_executor_hands_back_goes_to_another_process() {
    let (pool, place) = (ThreadPool::new(1), Place::memory());
    let first = Process::with(&place, 0, |jobs| jobs.executor(pool.handle()));
    first.add(|job| job);
    let release = occupy(&pool);
    first.jobs.run_now("job").unwrap();
    eventually(|| pool.stats().queued == 1);
    drop((pool.shutdown_now(), release));

    eventually(|| first.status().state == JobState::Idle);
    assert_eq!(first.jobs.run_now("job"), Err(JobError::ShutDown));
    assert!(first.jobs.shutdown_timeout(LIMIT).is_err());
    let seen = Process::hourly(&place, 0).pass(MINUTE);
    assert_eq!(Vec::from_iter(seen.iter().map(|it| (it.scheduled_for, it.attempt))), [(0, 1)]);
}

#[test]
fn a_process_whose_executor_is_shut_down_claims_nothing_and_says_so() {
    let (pool, place) = (ThreadPool::new(1), Place::memory());
    let first = Process::with(&place, 0, |jobs| jobs.executor(pool.handle()));
    first.add(|job| job);
    pool.shutdown();
    assert_eq!(first.times(HOUR), []);
    assert_eq!(first.errors(), ["its executor was shut down, so the jobs end"]);
    assert_eq!(Process::hourly(&place, HOUR).times(0), [HOUR]);
    assert_eq!(Jobs::builder().executor(pool.handle()).build().unwrap_err(), JobError::ShutDown);
}

#[test]
fn an_executor_that_is_dropped_first_loses_no_run() {
    let pool = ThreadPool::new(1);
    let process = Process::with(&Place::memory(), 0, |jobs| jobs.executor(pool.handle()));
    process.add(|job| job);
    drop(pool);
    assert_eq!(process.times(2 * HOUR), [HOUR, 2 * HOUR]);
}

#[test]
fn a_hook_that_blocks_holds_up_no_job() {
    let (release, gate) = mpsc::channel::<()>();
    let (gate, pool) = (Mutex::new(gate), ThreadPool::new(1));
    let hook = move |_: &_| _ = gate.lock().unwrap().recv();
    let jobs = Jobs::builder().executor(pool.handle()).on_failure(hook).build().unwrap();
    let job = jobs.job("job", never).retry(Retry::times(2).first_delay(Duration::ZERO));
    job.start(|run| if run.attempt() < 3 { Err("no") } else { Ok(()) }).unwrap();
    let _release = release;
    jobs.run_now("job").unwrap();
    eventually(|| jobs.status("job").unwrap().last_success.is_some());
}

#[test]
fn a_schedule_that_is_slow_to_give_its_revision_holds_up_no_renewal() {
    struct Slow(ManualClock, Arc<Link>, mpsc::Sender<()>);

    impl WallSchedule for Slow {
        fn next_after(&self, _: SystemTime) -> Option<SystemTime> {
            None
        }

        fn revision(&self) -> u64 {
            let Self(clock, link, renewed) = self;
            if clock.elapsed() == secs(4 * MINUTE) {
                let writes = link.writes.load(SeqCst);
                clock.advance(secs(HOUR));
                eventually(|| link.writes.load(SeqCst) > writes);
                renewed.send(()).unwrap();
            }
            0
        }
    }
    let process = Process::with(&Place::memory(), 0, |jobs| jobs.lease(secs(3 * HOUR)));
    let (sender, renewed) = mpsc::channel();
    let schedule = Slow(process.clock.clone(), Arc::clone(&process.link), sender);
    process.jobs.job("slow", schedule).start(succeed).unwrap();
    let once = |now| Some(at(4 * MINUTE - 1)).filter(|&time| time > now);
    process.jobs.job("job", once).start(process.body()).unwrap();
    process.during_run(4 * MINUTE - 1, |run| {
        run.take(1);
        renewed.recv_timeout(LIMIT).unwrap();
    });
}

#[test]
fn a_lease_too_short_to_renew_is_refused() {
    let error = Jobs::builder().lease(Duration::ZERO).build().unwrap_err();
    assert_eq!(error.to_string(), "a lease must be at least 100ms");
}

#[test]
fn a_task_of_the_executor_may_drop_the_jobs_with_a_run_queued_behind_it() {
    let pool = ManuallyDrop::new(ThreadPool::new(1)); // After a hang, its drop would hang too.
    let jobs = Jobs::builder().executor(pool.handle()).build().unwrap();
    let (sender, done) = mpsc::channel();
    jobs.job("job", never).start(move |_| sender.send(())).unwrap();
    pool.execute(move || jobs.run_now("job").unwrap()).unwrap();
    assert_eq!(done.recv_timeout(LIMIT), Ok(()));
    drop(ManuallyDrop::into_inner(pool));
}
