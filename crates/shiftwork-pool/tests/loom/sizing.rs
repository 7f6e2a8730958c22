//! Limits that change while the pool runs.

use std::time::Duration;

use shiftwork_pool::rejection::Block;
use shiftwork_pool::{Growth, ManualClock, ThreadPool};
use shiftwork_sync::model::{check, check_with_preemptions};

use crate::{Gate, before_the_drop, meanwhile, sized};

/// Has a worker of `pool` wait at the gate.
fn hold(pool: &ThreadPool) -> Gate {
    let (gate, started) = (Gate::new(1), Gate::new(1));
    let (knock, wait) = (started.knocking(), gate.waiting());
    pool.execute(move || (knock(), wait()).0).unwrap();
    started.wait();
    gate
}

/// A pool with a limit of one, and two workers: one at the gate, and one that rests.
fn with_one_resting(clock: &ManualClock) -> (ThreadPool, Gate) {
    let builder = sized(2, 2).growth(Growth::Adaptive).keep_alive(Duration::MAX);
    let pool = builder.clock(clock).build().unwrap();
    let (first, second) = (hold(&pool), Gate::new(1));
    let ends = pool.submit(second.waiting()).unwrap();
    pool.resize(1, 1).unwrap();
    pool.resize(1, 2).unwrap();
    second.knock();
    ends.join().unwrap();
    (pool, first)
}

/// The watch finds a stall, which only the queued task can end.
#[test]
fn resting_worker_is_woken_by_a_higher_limit() {
    check_with_preemptions(1, [()], || {
        let clock = ManualClock::new();
        let (pool, gate) = with_one_resting(&clock);
        let opener = pool.submit(gate.knocking()).unwrap();
        clock.advance(Duration::from_millis(10));
        // From the watch, time moves in one step, which spares the model twenty samples.
        let leap = |clock: ManualClock, _| clock.advance(Duration::from_millis(300));
        pool.task().start_within(Duration::ZERO).execute_or_else(clock.clone(), drop, leap);
        clock.advance(Duration::from_nanos(1));
        opener.join().unwrap();
        before_the_drop(());
    });
}

#[test]
fn resting_worker_leaves_with_the_last_busy_one() {
    check_with_preemptions(1, [()], || {
        let (pool, gate) = with_one_resting(&ManualClock::new());
        pool.execute(|| ()).unwrap();
        pool.shutdown();
        gate.knock();
        assert!(pool.await_termination(Duration::MAX));
    });
}

#[test]
fn larger_capacity_admits_a_blocked_submitter() {
    check([Some(0), Some(1)], || {
        let pool = sized(1, 1).queue_capacity(0).rejection(Block::forever()).build().unwrap();
        let gate = hold(&pool);
        let changer = meanwhile(&pool, |pool| pool.set_queue_capacity(1).unwrap());
        let capacity = pool.stats().queue_capacity;
        pool.execute(|| ()).unwrap();
        changer.join().unwrap();
        gate.knock();
        capacity
    });
}

#[test]
fn shorter_keep_alive_wakes_a_sleeper() {
    check([()], || {
        let retired = Gate::new(1);
        let builder = sized(0, 1).keep_alive(Duration::MAX).on_thread_stop(retired.knocking());
        let pool = builder.build().unwrap();
        pool.execute(|| ()).unwrap();
        pool.set_keep_alive(Duration::ZERO);
        retired.wait();
    });
}
