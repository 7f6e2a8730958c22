//! When threads start and when they retire.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

/// Submits 16 blocking tasks to core 3, max 10 and capacity 5. Returns those that run.
fn running_of_sixteen(growth: Growth) -> Vec<i32> {
    let pool = Rig::new(sized(3, 10).queue_capacity(5).growth(growth));
    let (gate, started) = (Gate::default(), Log::default());
    for id in 0..15 {
        let (note, wait) = (started.noting(id), gate.task());
        pool.execute(move || (note(), wait()).0).unwrap();
    }
    assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
    gate.await_arrivals(10);
    let stats = pool.counts();
    assert_eq!((stats.threads, stats.active, stats.queued, stats.peak_threads), (10, 10, 5, 10));
    started.sorted()
}

#[test]
fn queue_first_fills_core_then_queue_then_max() {
    assert_eq!(running_of_sixteen(Growth::QueueFirst), [0, 1, 2, 8, 9, 10, 11, 12, 13, 14]);
}

#[test]
fn threads_first_fills_max_then_queue() {
    assert_eq!(running_of_sixteen(Growth::ThreadsFirst), Vec::from_iter(0..10));
}

#[test]
fn threads_first_reaches_max_with_an_unbounded_queue() {
    let (pool, barrier) = (Rig::new(sized(2, 8)), Arc::new(Barrier::new(8)));
    (0..8).for_each(|_| pool.execute_with(barrier.clone(), |it| _ = it.wait()).unwrap());
    assert_eq!(pool.at_rest().threads, 8);
}

#[test]
fn queue_first_stays_at_core_with_an_unbounded_queue() {
    for (core, threads) in [(2, 2), (0, 1)] {
        let (pool, gate) = (Rig::new(sized(core, 8).growth(Growth::QueueFirst)), Gate::default());
        (0..8).for_each(|_| pool.execute(gate.task()).unwrap());
        gate.await_arrivals(threads);
        assert_eq!((pool.stats().threads, pool.stats().queued), (threads, 8 - threads));
    }
}

#[test]
fn only_queue_first_starts_a_core_thread_while_one_is_idle() {
    for (growth, threads) in [(Growth::QueueFirst, 3), (Growth::ThreadsFirst, 1)] {
        let pool = Rig::new(sized(3, 5).growth(growth));
        (0..10).for_each(|_| on_worker(&pool, drop));
        assert_eq!(pool.stats().threads, threads);
    }
}

#[test]
fn a_task_that_races_the_last_workers_retirement_runs() {
    for growth in GROWTHS {
        for keep_alive in [Duration::ZERO, MILLI / 20] {
            let pool = Rig::in_real_time(sized(0, 1).keep_alive(keep_alive).growth(growth));
            for round in 0..150 {
                assert_eq!(on_worker(&pool, move |_| round), round);
                std::thread::sleep(keep_alive * (round % 5) / 4);
            }
        }
    }
}

#[test]
fn one_idle_worker_is_promised_to_only_one_task() {
    let pool = Rig::new(sized(1, 4).keep_alive(SECOND));
    for _ in 0..20 {
        drop(Gate::holding(&pool, 4));
        pool.wait_idle();
        assert_eq!(pool.threads_after(SECOND), 1);
        let barrier = Arc::new(Barrier::new(2));
        (0..2).for_each(|_| pool.execute_with(barrier.clone(), |it| _ = it.wait()).unwrap());
        assert_eq!(pool.at_rest().threads, 2);
    }
}

#[test]
fn tasks_that_follow_each_other_share_one_thread() {
    let pool = Rig::new(sized(0, 50));
    (0..1000).for_each(|_| on_worker(&pool, drop));
    assert_eq!(pool.stats().threads_started, 1);
}

#[test]
fn tasks_that_block_get_exactly_one_thread_each() {
    let pool = Rig::new(sized(0, 50));
    let _gate = Gate::holding(&pool, 30);
    assert_eq!((pool.stats().threads, pool.stats().threads_started), (30, 30));
}

#[test]
fn surplus_threads_retire_under_a_trickle() {
    for growth in GROWTHS {
        let pool = Rig::new(sized(0, 64).queue_capacity(0).growth(growth).keep_alive(200 * MILLI));
        drop(Gate::holding(&pool, 64));
        pool.wait_idle();
        for _ in 0..110 {
            pool.clock.advance(2 * MILLI);
            on_worker(&pool, drop);
        }
        assert_eq!((pool.stats().threads, pool.stats().threads_started), (1, 64));
    }
}

#[test]
fn each_worker_retires_by_its_own_idle_time_down_to_core() {
    let pool = Rig::new(sized(1, 3).keep_alive(10 * SECOND));
    let gates = [(); 3].map(|()| Gate::holding(&pool, 1));
    for (idle, gate) in (1..).zip(gates) {
        drop(gate);
        eventually(|| pool.stats().idle == idle);
        pool.clock.advance(3 * SECOND);
    }
    assert_eq!(pool.threads_after(SECOND - NANO), 3);
    assert_eq!(pool.threads_after(NANO), 2);
    assert_eq!(pool.threads_after(3 * SECOND - NANO), 2);
    assert_eq!(pool.threads_after(NANO), 1);
    assert_eq!(pool.threads_after(HOUR), 1);
    assert_eq!((pool.stats().threads_retired, pool.stats().peak_threads), (2, 3));
}

#[test]
fn a_task_starts_its_workers_idle_time_anew() {
    let pool = Rig::new(sized(0, 1).keep_alive(10 * SECOND));
    for _ in 0..3 {
        on_worker(&pool, drop);
        assert_eq!(pool.threads_after(9 * SECOND), 1);
    }
    assert_eq!(pool.threads_after(SECOND), 0);
}

#[test]
fn the_first_thread_retires_if_a_later_one_is_busy() {
    let pool = Rig::new(sized(1, 2).keep_alive(SECOND));
    let (first, _second) = (Gate::holding(&pool, 1), Gate::holding(&pool, 1));
    drop(first);
    eventually(|| pool.stats().idle == 1);
    assert_eq!(pool.threads_after(SECOND), 1);
}

#[test]
fn keep_alive_works_in_real_time() {
    let pool = Rig::in_real_time(sized(1, 4).keep_alive(5 * MILLI));
    drop(Gate::holding(&pool, 4));
    eventually(|| pool.stats().threads_retired == 3);
    assert_eq!(pool.at_rest().threads, 1);
}

#[test]
fn with_core_timeout_the_pool_empties_and_grows_again() {
    let pool = Rig::new(fixed(2).core_timeout(true).keep_alive(SECOND));
    for _ in 0..2 {
        drop(Gate::holding(&pool, 2));
        pool.wait_idle();
        assert_eq!(pool.threads_after(SECOND), 0);
    }
}

#[test]
fn switching_core_timeout_on_starts_the_idle_time_anew() {
    let pool = Rig::new(fixed(2).keep_alive(10 * SECOND));
    pool.prestart().unwrap();
    assert_eq!(pool.threads_after(HOUR), 2);
    pool.set_core_timeout(true);
    assert_eq!(pool.threads_after(9 * SECOND), 2);
    pool.set_core_timeout(false);
    assert_eq!(pool.threads_after(HOUR), 2);
    pool.set_core_timeout(true);
    assert_eq!(pool.threads_after(9 * SECOND), 2);
    pool.set_core_timeout(true);
    assert_eq!(pool.threads_after(SECOND), 0);
}

#[test]
fn prestart_starts_the_missing_core_threads() {
    let pool = Rig::new(sized(3, 5));
    let _gate = Gate::holding(&pool, 1);
    assert_eq!(pool.prestart().unwrap(), 2);
    assert_eq!(pool.prestart().unwrap(), 0);
    assert_eq!((pool.counts().threads, pool.counts().idle), (3, 2));
    pool.shutdown();
    pool.resize(5, 5).unwrap();
    assert_eq!(pool.prestart().unwrap(), 0);
}

#[test]
fn prestart_ends_although_its_threads_retire_at_once() {
    let pool = Rig::new(fixed(3).core_timeout(true).keep_alive(Duration::ZERO));
    assert_eq!(pool.prestart().unwrap(), 3);
    assert_eq!(pool.threads_after(Duration::ZERO), 0);
}

#[test]
fn resize_is_one_step_and_a_bad_pair_changes_nothing() {
    let pool = Rig::new(sized(2, 4));
    let size = || (pool.stats().core_threads, pool.stats().max_threads);
    for (core, max) in [(8, 16), (1, 2)] {
        pool.resize(core, max).unwrap();
        assert_eq!(size(), (core, max));
    }
    assert_eq!(pool.resize(9, 8), Err(ConfigError::CoreAboveMax { core: 9, max: 8 }));
    assert_eq!(pool.resize(0, 0), Err(ConfigError::Zero("max_threads")));
    assert_eq!((size(), pool.stats().threads), ((1, 2), 0));
}

#[test]
fn after_shrinking_to_one_exactly_one_busy_worker_carries_on() {
    for _ in 0..20 {
        let pool = Rig::new(fixed(2));
        let (busy, backlog) = (Gate::holding(&pool, 2), Gate::default());
        (0..4).for_each(|_| pool.execute(backlog.task()).unwrap());
        pool.resize(1, 1).unwrap();
        drop(busy);
        backlog.await_arrivals(1);
        eventually(|| pool.stats().completed == 2 && pool.stats().threads == 1);
        assert_eq!(pool.counts().queued, 3);
        drop(backlog);
        assert_eq!(pool.at_rest().completed, 6);
    }
}

#[test]
fn raising_max_lets_a_blocked_submitter_through() {
    for (growth, capacity) in GROWTHS.into_iter().flat_map(|it| [(it, 0), (it, 1)]) {
        let builder = fixed(1).growth(growth).queue_capacity(capacity);
        let pool = Rig::new(builder.rejection(Block::forever()));
        let gate = Gate::holding(&pool, 1);
        (0..capacity).for_each(|_| pool.execute(gate.task()).unwrap());
        let (handle, task) = (pool.handle(), gate.task());
        let submitter = blocked(move || handle.execute(task));
        pool.resize(1, 2).unwrap();
        submitter.join().unwrap().unwrap();
        gate.await_arrivals(2);
        assert_eq!(pool.counts().queued, capacity);
    }
}

#[test]
fn raising_the_limits_starts_threads_for_the_backlog_by_the_growth_rule() {
    for (growth, threads) in [(Growth::ThreadsFirst, 4), (Growth::QueueFirst, 2)] {
        let pool = Rig::new(fixed(1).growth(growth));
        let gate = Gate::holding(&pool, 1);
        (0..3).for_each(|_| pool.execute(gate.task()).unwrap());
        pool.resize(2, 9).unwrap();
        gate.await_arrivals(threads);
        assert_eq!((pool.counts().threads, pool.counts().queued), (threads, 4 - threads));
    }
}

#[test]
fn idle_threads_above_max_leave_at_once_and_those_above_core_by_keep_alive() {
    let pool = Rig::new(fixed(5).keep_alive(SECOND));
    pool.prestart().unwrap();
    pool.resize(1, 3).unwrap();
    assert_eq!(pool.stats().threads, 3);
    assert_eq!(pool.threads_after(SECOND - NANO), 3);
    assert_eq!(pool.threads_after(NANO), 1);
}

#[test]
fn raising_core_keeps_threads_that_were_about_to_retire() {
    let pool = Rig::new(sized(0, 3).keep_alive(SECOND));
    drop(Gate::holding(&pool, 3));
    pool.wait_idle();
    pool.resize(2, 3).unwrap();
    assert_eq!(pool.threads_after(HOUR), 2);
}
