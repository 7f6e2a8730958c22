//! Models of a task, its handle and its token.

#![cfg(shiftwork_loom)]

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use shiftwork_sync::atomic::{AtomicUsize, Ordering::Relaxed};
use shiftwork_sync::model::{check, check_with_preemptions, pass_time};
use shiftwork_sync::{Deadline, Parker, thread};
use shiftwork_task::{CancelSource, CancelToken, Cancelled, DropReason, Job, TaskSet, wait_any};

#[test]
fn join_is_woken_by_the_result() {
    check([false, true], || {
        let (job, handle) = Job::with_handle(|| 7);
        let runner = thread::spawn(|| job.run());
        let was_ready = handle.is_finished();
        assert_eq!(handle.join().unwrap(), 7);
        runner.join().unwrap();
        was_ready
    });
}

#[test]
fn finished_task_shows_its_effects() {
    check([false, true], || {
        let effect = Arc::new(AtomicUsize::new(0));
        let seen = Arc::clone(&effect);
        let (job, handle) = Job::with_handle(move || effect.store(1, Relaxed));
        let runner = thread::spawn(|| job.run());
        let is_finished = handle.is_finished();
        assert!(!is_finished || seen.load(Relaxed) == 1);
        runner.join().unwrap();
        is_finished
    });
}

#[test]
fn future_is_woken_through_its_latest_waker() {
    check([1, 2, 3], || {
        let (job, handle) = Job::with_handle(|| 7);
        let runner = thread::spawn(|| job.run());
        let mut handle = pin!(handle);
        let parker = Arc::<Parker>::default();
        let wakers = [Waker::noop().clone(), Waker::from(Arc::clone(&parker))];
        let mut polls = 0;
        let result = loop {
            let waker = &wakers[polls.min(1)];
            polls += 1;
            match handle.as_mut().poll(&mut Context::from_waker(waker)) {
                Poll::Ready(result) => break result,
                Poll::Pending if polls > 1 => _ = parker.park_until(Deadline::NEVER),
                Poll::Pending => {}
            }
        };
        assert_eq!(result.unwrap(), 7);
        runner.join().unwrap();
        polls
    });
}

#[test]
fn time_out_against_the_result_loses_nothing() {
    check([false, true], || {
        let (job, handle) = Job::with_handle(|| 7);
        let runner = thread::spawn(|| {
            pass_time(Duration::from_secs(1));
            job.run();
        });
        let first_try = handle.join_timeout(Duration::from_secs(1));
        let timed_out = first_try.is_err();
        assert_eq!(first_try.unwrap_or_else(|handle| handle.join()).unwrap(), 7);
        runner.join().unwrap();
        timed_out
    });
}

#[test]
fn cancel_and_start_never_both_win() {
    check([false, true], || {
        let (job, handle) = Job::with_handle(|| 7);
        let runner = thread::spawn(|| job.run());
        let cancelled = handle.cancel();
        let expected = if cancelled { Err(Some(DropReason::Cancelled)) } else { Ok(7) };
        assert_eq!(handle.join().map_err(|error| error.drop_reason()), expected);
        runner.join().unwrap();
        cancelled
    });
}

#[test]
fn cancel_wakes_a_task_that_sleeps_on_its_token() {
    check([false, true], || {
        let (job, handle) = Job::with_handle(|| CancelToken::current().sleep(Duration::MAX));
        let runner = thread::spawn(|| job.run());
        let never_ran = handle.cancel();
        assert_eq!(handle.join().ok(), (!never_ran).then_some(Err(Cancelled)));
        runner.join().unwrap();
        never_ran
    });
}

#[test]
fn wait_any_is_woken_by_either_task() {
    check_with_preemptions(1, [0, 1], || {
        let (jobs, handles): (Vec<_>, Vec<_>) = (0..2).map(|_| Job::with_handle(|| ())).unzip();
        let runners = Vec::from_iter(jobs.into_iter().map(|job| thread::spawn(|| job.run())));
        let first = wait_any(&handles).unwrap();
        assert!(handles[first].is_finished());
        runners.into_iter().for_each(|runner| runner.join().unwrap());
        first
    });
}

#[test]
fn result_is_dropped_once_when_the_handle_goes() {
    check([false, true], || {
        let result = Arc::new(());
        let (job, handle) = Job::with_handle({
            let result = Arc::clone(&result);
            || result
        });
        let runner = thread::spawn(|| job.run());
        let was_finished = handle.is_finished();
        drop(handle);
        runner.join().unwrap();
        assert_eq!(Arc::strong_count(&result), 1);
        was_finished
    });
}

#[test]
fn set_is_woken_by_either_task() {
    check_with_preemptions(1, [[0, 1], [1, 0]], || {
        let mut set = TaskSet::new();
        let runners = [0, 1].map(|n| {
            let (job, handle) = Job::with_handle(move || n);
            set.insert(handle);
            thread::spawn(|| job.run())
        });
        let order = [(); 2].map(|()| set.join_next().unwrap().unwrap());
        runners.into_iter().for_each(|runner| runner.join().unwrap());
        order
    });
}

#[test]
fn set_future_is_woken_by_a_result() {
    check([false, true], || {
        let (job, handle) = Job::with_handle(|| 7);
        let (mut set, parker) = (TaskSet::from_iter([handle]), Arc::<Parker>::default());
        let runner = thread::spawn(|| job.run());
        let (mut next, waker) = (pin!(set.join_next_async()), Waker::from(Arc::clone(&parker)));
        let mut poll = || next.as_mut().poll(&mut Context::from_waker(&waker));
        let has_waited = poll().is_pending();
        if has_waited {
            parker.park_until(Deadline::NEVER);
            assert!(matches!(poll(), Poll::Ready(Some(Ok(7)))));
        }
        runner.join().unwrap();
        has_waited
    });
}

#[test]
fn child_made_during_a_cancel_is_cancelled() {
    check([false, true], || {
        let parent = CancelSource::new();
        let token = parent.token();
        let canceller = thread::spawn(move || parent.cancel());
        let child = CancelSource::child_of(&token).token();
        let was_set = child.is_cancelled();
        canceller.join().unwrap();
        assert!(child.is_cancelled());
        was_set
    });
}

#[test]
fn second_cancel_returns_only_once_the_children_are_set() {
    check([()], || {
        let parent = CancelSource::new();
        let (child, clone) = (CancelSource::child_of(&parent.token()).token(), parent.clone());
        let other = thread::spawn(move || clone.cancel());
        parent.cancel();
        assert!(child.is_cancelled());
        other.join().unwrap();
    });
}

#[test]
fn callback_registered_during_a_cancel_runs_once() {
    check([0, 1], || {
        let (source, calls) = (CancelSource::new(), Arc::new(AtomicUsize::new(0)));
        let (token, counted) = (source.token(), Arc::clone(&calls));
        let canceller = thread::spawn(move || source.cancel());
        let _guard = token.on_cancel(move || _ = counted.fetch_add(1, Relaxed));
        let calls_so_far = calls.load(Relaxed);
        canceller.join().unwrap();
        assert_eq!(calls.load(Relaxed), 1);
        calls_so_far
    });
}

#[test]
fn callback_is_not_running_after_its_guard() {
    check([0, 2], || {
        let (source, steps) = (CancelSource::new(), Arc::new(AtomicUsize::new(0)));
        let taken = Arc::clone(&steps);
        let guard = source.token().on_cancel(move || (1..=2).for_each(|n| taken.store(n, Relaxed)));
        let canceller = thread::spawn(move || source.cancel());
        drop(guard);
        let steps_by_then = steps.load(Relaxed);
        canceller.join().unwrap();
        assert_eq!(steps.load(Relaxed), steps_by_then);
        steps_by_then
    });
}

#[test]
fn cancel_reaches_a_child_whose_parent_is_being_dropped() {
    check([()], || {
        let root = CancelSource::new();
        let parent = CancelSource::child_of(&root.token());
        let child = CancelSource::child_of(&parent.token()).token();
        let dropper = thread::spawn(move || drop(parent));
        root.cancel();
        assert!(child.is_cancelled());
        dropper.join().unwrap();
    });
}

#[test]
fn cancel_reaches_a_child_whose_two_ancestors_are_being_dropped() {
    check([()], || {
        let root = CancelSource::new();
        let upper = CancelSource::child_of(&root.token());
        let lower = CancelSource::child_of(&upper.token());
        let child = CancelSource::child_of(&lower.token()).token();
        let droppers = [upper, lower].map(|source| thread::spawn(move || drop(source)));
        root.cancel();
        assert!(child.is_cancelled());
        droppers.into_iter().for_each(|dropper| dropper.join().unwrap());
    });
}

#[test]
fn awaited_token_is_woken_by_a_cancel() {
    check([false, true], || {
        let (source, parker) = (CancelSource::new(), Arc::<Parker>::default());
        let mut cancelled = pin!(source.token().cancelled());
        let canceller = thread::spawn(move || source.cancel());
        let waker = Waker::from(Arc::clone(&parker));
        let mut poll = || cancelled.as_mut().poll(&mut Context::from_waker(&waker));
        let has_waited = poll().is_pending();
        if has_waited {
            parker.park_until(Deadline::NEVER);
            assert!(poll().is_ready());
        }
        canceller.join().unwrap();
        has_waited
    });
}
