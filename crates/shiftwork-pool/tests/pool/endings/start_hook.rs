//! A start hook that panics is a failed start.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;

thread_local!(static IS_SET_UP: Cell<bool> = const { Cell::new(false) });

/// `fails` is asked with the number of each call of the hook, from 0.
fn failing(
    builder: PoolBuilder,
    fails: impl Fn(usize) -> bool + Send + Sync + 'static,
) -> PoolBuilder {
    let calls = AtomicUsize::new(0);
    builder.on_thread_start(move || {
        if fails(calls.fetch_add(1, Relaxed)) {
            fail("set-up");
        }
        IS_SET_UP.set(true);
    })
}

const NO_THREAD: Option<DropReason> = Some(DropReason::Rejected(RejectReason::NoThread));

#[test]
fn no_task_runs_on_its_thread_and_another_takes_its_place() {
    let stops = Log::default();
    let log = stops.clone();
    let builder = fixed(1).on_thread_stop(move || log.push(IS_SET_UP.get()));
    let pool = Rig::in_real_time(failing(builder, |call| call < 4));
    let handles = (0..100).map(|_| pool.submit(|| IS_SET_UP.get()).unwrap());
    assert!(join_all(handles).into_iter().all(Result::unwrap));
    assert_eq!((pool.panics.take().len(), pool.counts().failed_starts), (4, 4));
    drop(pool);
    assert_eq!(stops.take(), [true]);
}

#[test]
fn after_five_attempts_with_no_worker_the_tasks_end_and_a_later_one_tries_again() {
    let gate = Gate::default();
    let wait = gate.task();
    let pool = Rig::in_real_time(failing(fixed(1), move |call| (wait(), call < 5).1));
    let handles = [(); 3].map(|()| pool.submit(|| ()).unwrap());
    drop(gate);
    assert_eq!(handles.map(|it| it.join().unwrap_err().drop_reason()), [NO_THREAD; 3]);
    assert_eq!((pool.panics.take().len(), pool.counts().rejected), (5, 3));
    assert!(on_worker(&pool, |_| IS_SET_UP.get()));
}

#[test]
fn a_stream_of_submitters_does_not_keep_the_tasks_waiting_for_good() {
    let pool = Rig::in_real_time(failing(fixed(4), |_| true));
    let first = pool.submit(|| ()).unwrap();
    eventually(|| (_ = pool.execute(|| fail("it ran")), first.is_finished()).1);
    assert_eq!(first.join().unwrap_err().drop_reason(), NO_THREAD);
    pool.shutdown();
    assert!(pool.await_termination(HOUR) && pool.panics.take().iter().all(|it| it == "set-up"));
}

#[test]
fn a_worker_that_is_set_up_keeps_the_tasks() {
    let pool = Rig::in_real_time(failing(fixed(2), |call| call > 0));
    let gate = Gate::holding(&pool, 1);
    let task = pool.submit(|| IS_SET_UP.get()).unwrap();
    eventually(|| (pool.stats().failed_starts, pool.stats().threads) == (5, 1));
    drop(gate);
    assert!(task.join().unwrap() && pool.panics.take().len() == 5);
}

#[test]
fn a_report_does_not_call_that_a_success() {
    let (_watchdog, gate) = (Watchdog::start(), Gate::default());
    let wait = gate.task();
    let pool = failing(fixed(1), move |_| (wait(), true).1).build().unwrap();
    pool.execute(|| ()).unwrap();
    pool.shutdown();
    drop(gate);
    let report = pool.shutdown_timeout(HOUR);
    assert_eq!((report.is_complete(), report.without_thread), (false, 1));
    assert_eq!(report.to_string(), "1 never ran, 0 still running");
}

#[test]
fn a_worker_that_waits_for_a_set_runs_the_tasks_whose_threads_never_came() {
    let gate = Gate::default();
    let wait = gate.task();
    let pool = Rig::in_real_time(failing(sized(1, 3), move |call| call > 0 && (wait(), true).1));
    let statuses = Log::default();
    let status = statuses.clone();
    let joiner = pool.submit_with(pool.handle(), move |pool| {
        let mut set = TaskSet::new();
        (0..2).for_each(|n| set.insert(pool.submit(move || n).unwrap()));
        status.push(status_file());
        std::iter::from_fn(|| set.join_next()).map(Result::unwrap).sum::<u32>()
    });
    eventually(|| statuses.len() == 1);
    statuses.take().iter().flatten().for_each(|status| _ = await_sleep(status));
    drop(gate);
    assert_eq!(joiner.unwrap().join().unwrap(), 1);
    pool.shutdown();
    assert!(pool.await_termination(HOUR) && pool.panics.take().iter().all(|it| it == "set-up"));
}

#[test]
fn the_pool_is_not_idle_before_the_handles_of_stranded_tasks_have_resolved() {
    let (submitted, dropping) = (Gate::default(), Gate::default());
    let wait = submitted.task();
    let pool = Rig::in_real_time(failing(fixed(1), move |_| (wait(), true).1));
    let task = pool.submit(owning(on_drop(dropping.task()))).unwrap();
    drop(submitted);
    dropping.await_arrivals(1);
    assert!(!pool.wait_idle_timeout(MILLI));
    drop(dropping);
    pool.wait_idle();
    assert_eq!((Some(why(task)), pool.panics.take().len()), (NO_THREAD, 5));
}
