//! Async bodies.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use shiftwork::ThreadPool;
use shiftwork::jobs::{JobOutcome, JobRun, JobState, Jobs, MemoryStore, Retry, every};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Barrier, mpsc};

use crate::place::Place;
use crate::rig::{HOUR, MINUTE, Process, at, eventually, never, secs, succeed};

fn current_thread() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

fn one_worker() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap()
}

/// Jobs on `store` with a granted run, which takes a moment of its runtime's timer.
fn with_a_nap(store: &MemoryStore) -> Jobs {
    let jobs = Jobs::builder().store(store.clone()).build().unwrap();
    let nap = |_| async {
        tokio::time::sleep(Duration::from_millis(5)).await;
        io::Result::Ok(())
    };
    jobs.job("job", never).start_async(nap).unwrap();
    jobs.run_now("job").unwrap();
    jobs
}

fn onlooker(store: &MemoryStore) -> Jobs {
    let jobs = Jobs::builder().store(store.clone()).build().unwrap();
    jobs.job("job", never).start(succeed).unwrap();
    jobs
}

fn has_succeeded(store: &MemoryStore) -> bool {
    onlooker(store).status("job").unwrap().last_success.is_some()
}

#[test]
fn async_runs_hold_no_thread_and_their_end_can_be_awaited() {
    current_thread().block_on(async {
        let (pool, everyone) = (ThreadPool::new(1), Arc::new(Barrier::new(200)));
        let jobs = Jobs::builder().executor(pool.handle()).build().unwrap();
        let runtime_thread = std::thread::current().id();
        for name in (0..200).map(|number| number.to_string()) {
            let everyone = Arc::clone(&everyone);
            let body = move |_| {
                let everyone = Arc::clone(&everyone);
                async move {
                    everyone.wait().await;
                    assert_eq!(std::thread::current().id(), runtime_thread);
                    io::Result::Ok(())
                }
            };
            jobs.job(&name, never).start_async(body).unwrap();
            jobs.run_now(&name).unwrap();
        }
        jobs.shutdown();
        jobs.terminated().await;
        assert!(jobs.list().unwrap().iter().all(|job| job.last_success.is_some()));
        assert_eq!(pool.stats().completed, 0);
    });
}

#[test]
fn an_async_run_is_dropped_at_its_limit() {
    current_thread().block_on(async {
        let jobs = Jobs::builder().on_failure(|_| ()).build().unwrap();
        let (sender, mut receiver) = mpsc::channel::<()>(1);
        let mut sender = Some(sender);
        let body = move |_| {
            let held = sender.take();
            async move {
                let _held = held;
                pending::<io::Result<()>>().await
            }
        };
        jobs.job("job", never).run_within(Duration::from_millis(5)).start_async(body).unwrap();
        jobs.run_now("job").unwrap();
        assert_eq!(receiver.recv().await, None);
        jobs.shutdown();
        jobs.terminated().await;
        assert_eq!(jobs.status("job").unwrap().last_outcome, Some(JobOutcome::TimedOut));
    });
}

#[test]
fn a_manual_clock_waits_for_async_runs_and_their_retries() {
    current_thread().block_on(async {
        let process = Process::start(&Place::memory(), 0);
        let body = |run: JobRun| async move {
            tokio::task::yield_now().await;
            assert!(run.attempt() > 1, "too early");
            if run.attempt() == 2 { Err("not yet") } else { Ok(()) }
        };
        process
            .jobs
            .job("job", every(secs(HOUR)))
            .retry(Retry::times(2))
            .start_async(body)
            .unwrap();
        process.pass(HOUR + MINUTE);
        assert_eq!(process.status().last_success, Some(at(HOUR + 30)));
        assert_eq!(process.errors(), ["panicked: too early", "not yet"]);
    });
}

#[test]
fn a_drop_never_blocks_the_runtime_that_a_run_needs_and_the_run_goes_on() {
    for runtime in [current_thread(), one_worker()] {
        let store = MemoryStore::new();
        let task = runtime.spawn(async move {
            drop(with_a_nap(&store));
            while !has_succeeded(&store) {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        });
        runtime.block_on(task).unwrap();
    }
    // Nobody drives this one any more.
    let (runtime, store) = (current_thread(), MemoryStore::new());
    drop(runtime.block_on(async { with_a_nap(&store) }));
    assert_eq!(onlooker(&store).status("job").unwrap().state, JobState::Running);
}

#[test]
fn a_drop_beside_a_runtime_with_workers_waits_for_the_run() {
    let store = MemoryStore::new();
    one_worker().block_on(async { drop(with_a_nap(&store)) });
    assert!(has_succeeded(&store));
}

#[test]
fn a_drop_that_leaves_an_async_run_still_finishes_the_blocking_ones() {
    current_thread().block_on(async {
        let jobs = with_a_nap(&MemoryStore::new());
        let (sender, done) = std::sync::mpsc::channel();
        jobs.job("blocking", never).start(move |_| sender.send(())).unwrap();
        jobs.run_now("blocking").unwrap();
        drop(jobs);
        assert_eq!(done.try_recv(), Ok(()));
    });
}

#[test]
fn a_run_that_its_runtime_drops_counts_as_failed() {
    let (runtime, jobs) = (current_thread(), Jobs::builder().on_failure(|_| ()).build().unwrap());
    runtime.block_on(async {
        let (sender, mut started) = mpsc::unbounded_channel();
        let body = move |_| {
            sender.send(()).unwrap();
            pending::<io::Result<()>>()
        };
        jobs.job("job", never).start_async(body).unwrap();
        jobs.run_now("job").unwrap();
        started.recv().await;
    });
    drop(runtime);
    eventually(|| jobs.status("job").unwrap().state == JobState::Idle);
    assert_eq!(jobs.status("job").unwrap().last_error.unwrap(), "its runtime was shut down");
}

#[test]
fn an_async_body_outside_a_runtime_is_an_error() {
    let jobs = Jobs::builder().build().unwrap();
    let error = jobs.job("job", never).start_async(|_| pending::<io::Result<()>>()).unwrap_err();
    assert!(error.to_string().ends_with("needs a tokio runtime"), "{error}");
}
