//! Awaiting the end of a pool.

use std::convert::Infallible;

use super::*;

#[test]
fn it_waits_for_the_shutdown_the_tasks_the_stop_hook_and_the_workers_state() {
    let [task, hook, state] = [(); 3].map(|()| Gate::default());
    let pool = Rig::new(fixed(1).on_thread_stop(hook.task()));
    let in_state = std::sync::Arc::new(state.task());
    let local = WorkerLocal::new(move || {
        let wait = in_state.clone();
        Ok::<_, Infallible>(on_drop(move || wait()))
    });
    let mut terminated = Polled::pending(pool.terminated());
    let wait = task.task();
    pool.execute_with(local.clone(), move |local| local.with(|_| wait()).unwrap()).unwrap();
    pool.shutdown();

    for gate in [task, hook, state] {
        gate.await_arrivals(1);
        assert!(!terminated.was_woken() && terminated.poll().is_pending());
    }
    terminated.woken();
    Polled::new(pool.terminated()).ready();
}

#[test]
fn it_waits_for_a_worker_that_retired_before_the_shutdown() {
    let hook = Gate::default();
    let pool = Rig::in_real_time(sized(0, 1).keep_alive(NANO).on_thread_stop(hook.task()));
    pool.execute(|| ()).unwrap();
    hook.await_arrivals(1);
    pool.shutdown();
    let terminated = Polled::pending(pool.terminated());
    drop(hook);
    terminated.woken();
}

#[test]
fn every_waiter_is_woken_even_if_the_pool_never_had_a_thread() {
    let pool = Rig::new(fixed(1));
    let [first, dropped, last] = [(); 3].map(|()| Polled::pending(pool.terminated()));
    assert!(!dropped.drop_leaves_waker() && !pool.is_shutdown());
    pool.shutdown();
    first.woken();
    last.woken();
}

#[test]
fn it_outlives_a_detached_pool_and_waits_for_its_watch() {
    let (_watchdog, pool) = (Watchdog::start(), fixed(1).build().unwrap());
    let (worker, fallback) = (Gate::holding(&pool, 1), Gate::default());
    let wait = fallback.task();
    pool.task().start_within(MILLI).execute_or_else((), drop, move |(), _| wait());
    fallback.await_arrivals(1);
    let (mut terminated, handle) = (Polled::new(pool.terminated()), pool.handle());
    pool.detach();
    drop(worker);
    eventually(|| handle.stats().threads == 0);
    assert!(terminated.poll().is_pending());
    drop((handle, fallback));
    terminated.woken();
}
