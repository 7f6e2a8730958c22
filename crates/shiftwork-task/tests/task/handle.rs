//! Handles and tokens.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use shiftwork_task::*;

use crate::support::*;

const MOMENT: Duration = Duration::from_millis(2);

fn poll<T>(handle: &mut TaskHandle<T>, waker: &Waker) -> Poll<Result<T, TaskError>> {
    Pin::new(handle).poll(&mut Context::from_waker(waker))
}

#[test]
fn a_joiner_gets_the_value_from_another_thread() {
    for n in 0..100 {
        let (job, handle) = Job::with_handle(move || n);
        let joined = elsewhere(|| handle.join());
        job.run();
        assert_eq!(joined().unwrap(), n);
    }
}

#[test]
fn a_timed_join_waits_its_time_and_gives_the_handle_back() {
    let ((job, handle), started) = (Job::with_handle(|| 7), Instant::now());
    let handle = elsewhere(|| handle.join_timeout(MOMENT))().unwrap_err();
    assert!(started.elapsed() >= MOMENT);
    job.run();
    assert_eq!(handle.join_timeout(Duration::ZERO).unwrap().unwrap(), 7);
}

#[test]
fn cancelling_drops_the_closure_and_leaves_a_job_that_does_nothing() {
    let drops = Count::new();
    let guard = drops.guard();
    let (job, handle) = Job::with_handle(move || fail(guard));
    assert!(handle.cancel() && !handle.cancel());
    assert_eq!(drops.get(), 1);
    job.run();
    assert_eq!(drop_reason(handle), Some(DropReason::Cancelled));
}

#[test]
fn a_result_is_dropped_with_the_later_of_run_and_handle() {
    let drops = Count::new();
    let [(early_job, early), (late_job, late)] =
        [drops.guard(), drops.guard()].map(|result| Job::with_handle(|| result));
    drop(early);
    assert_eq!(drops.get(), 0);
    early_job.run();
    late_job.run();
    assert_eq!(drops.get(), 1);
    drop(late);
    assert_eq!(drops.get(), 2);
}

#[test]
fn only_the_latest_waker_is_woken_and_only_once() {
    let ((job, mut handle), old, new) = (Job::with_handle(|| 7), Count::new(), Count::new());
    for count in [&old, &new, &new, &new] {
        assert!(poll(&mut handle, &count.waker()).is_pending());
    }
    assert_eq!(Arc::strong_count(&old), 1);
    job.run();
    assert_eq!((old.get(), new.get()), (0, 1));
    assert!(matches!(poll(&mut handle, Waker::noop()), Poll::Ready(Ok(7))));
}

#[test]
fn a_dropped_handle_lets_go_of_its_waker() {
    let ((job, mut handle), count) = (Job::with_handle(|| ()), Count::new());
    assert!(poll(&mut handle, &count.waker()).is_pending());
    drop(handle);
    assert_eq!(Arc::strong_count(&count), 1);
    job.run();
    assert_eq!(count.get(), 0);
}

#[test]
fn taking_a_result_twice_panics_with_the_cause() {
    let (job, mut handle) = Job::with_handle(|| ());
    job.run();
    assert!(poll(&mut handle, Waker::noop()).is_ready());
    assert_eq!(caught(|| _ = handle.join()).message(), Some("the task's result was already taken"));
}

#[test]
fn join_all_takes_every_handle_before_it_waits_and_keeps_their_order() {
    let (mut jobs, handles): (Vec<_>, Vec<_>) = (0..3).map(|n| Job::with_handle(move || n)).unzip();
    drop(jobs.remove(1));
    let run_at_the_end = std::iter::from_fn(move || {
        jobs.drain(..).rev().for_each(Job::run);
        None
    });
    let results = elsewhere(|| join_all(handles.into_iter().chain(run_at_the_end)))();
    assert!(results.into_iter().map(Result::ok).eq([Some(0), None, Some(2)]));
}

#[test]
fn wait_any_finds_the_task_that_ended() {
    assert_eq!(wait_any(&[] as &[TaskHandle<()>]), None);
    let (mut jobs, handles): (Vec<_>, Vec<_>) = (0..3).map(|_| Job::with_handle(|| ())).unzip();
    let first = elsewhere(move || wait_any(&handles));
    jobs.remove(1).run();
    assert_eq!(first(), Some(1));
}

#[test]
fn outside_a_task_the_token_is_never_set_and_sleeps_its_time() {
    let (token, started) = (CancelToken::current(), Instant::now());
    assert_eq!((token.check(), token.sleep(MOMENT)), (Ok(()), Ok(())));
    assert!(started.elapsed() >= MOMENT && !token.is_cancelled());
}

#[test]
fn cancelling_a_running_task_wakes_every_holder_of_its_token_and_no_later_task() {
    let (send, receive) = mpsc::channel();
    let (job, handle) = Job::with_handle(move || {
        send.send(CancelToken::current()).unwrap();
        CancelToken::current().sleep(Duration::MAX)
    });
    let afterwards = elsewhere(|| {
        job.run();
        CancelToken::current().check()
    });
    let token = receive.recv_timeout(HANG).unwrap();
    let helper = elsewhere(move || token.sleep(Duration::MAX));
    assert!(!handle.cancel());
    assert_eq!((helper(), afterwards()), (Err(Cancelled), Ok(())));
    assert_eq!(handle.join().unwrap(), Err(Cancelled));
}
