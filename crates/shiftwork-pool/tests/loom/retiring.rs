//! Workers leaving a pool that goes on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use shiftwork_pool::{Growth, ManualClock, PoolBuilder};
use shiftwork_sync::model::{check, check_with_preemptions, pass_time};
use shiftwork_sync::thread;

use crate::{Gate, SECOND, before_the_drop, sized};

/// The gate opens when a thread stops.
fn telling_of_a_stop(builder: PoolBuilder) -> (PoolBuilder, Gate) {
    let stopped = Gate::new(1);
    let (knock, first) = (stopped.knocking(), AtomicBool::new(true));
    let hook = move || {
        first.swap(false, Relaxed).then(&knock);
    };
    (builder.on_thread_stop(hook), stopped)
}

#[test]
fn submit_against_the_last_worker_retiring() {
    check([1, 2], || {
        let pool = sized(0, 1).keep_alive(SECOND).build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        let time = thread::spawn(|| pass_time(SECOND));
        pool.submit(|| ()).unwrap().join().unwrap();
        time.join().unwrap();
        before_the_drop(pool.stats().threads_started)
    });
}

#[test]
fn advance_returns_once_the_expired_worker_has_retired() {
    check([0, 1], || {
        let clock = ManualClock::new();
        let pool = sized(1, 1).core_timeout(true).keep_alive(SECOND).clock(&clock).build().unwrap();
        pool.prestart().unwrap();
        let had_started = pool.stats().threads_started;
        clock.advance(SECOND);
        assert_eq!(pool.stats().threads, 0);
        had_started
    });
}

#[test]
fn core_timeout_reaches_a_sleeping_worker() {
    check([0, 1], || {
        let (builder, stopped) = telling_of_a_stop(sized(1, 1).keep_alive(Duration::ZERO));
        let pool = builder.build().unwrap();
        pool.prestart().unwrap();
        let had_started = pool.stats().threads_started;
        pool.set_core_timeout(true);
        stopped.wait();
        had_started
    });
}

#[test]
fn lowering_core_reaches_a_sleeping_worker() {
    check([0, 1], || {
        let (builder, stopped) = telling_of_a_stop(sized(1, 1).keep_alive(Duration::ZERO));
        let pool = builder.build().unwrap();
        pool.prestart().unwrap();
        let had_started = pool.stats().threads_started;
        pool.resize(0, 1).unwrap();
        stopped.wait();
        had_started
    });
}

#[test]
fn lowering_max_under_two_busy_workers_leaves_exactly_one() {
    check([0, 1], || {
        let (builder, stopped) = telling_of_a_stop(sized(2, 2).growth(Growth::QueueFirst));
        let pool = builder.build().unwrap();
        let gate = Gate::new(1);
        pool.execute(gate.waiting()).unwrap();
        pool.execute(gate.waiting()).unwrap();
        let backlog = pool.submit(|| ()).unwrap();
        gate.knock();
        let queued = pool.stats().queued;
        pool.resize(1, 1).unwrap();
        backlog.join().unwrap();
        stopped.wait();
        assert_eq!(pool.stats().threads, 1);
        before_the_drop(queued)
    });
}

/// The job that was promised to a sleeper is cancelled, so that sleeper is the one to retire.
#[test]
fn growing_past_core_reaches_a_sleeping_worker() {
    check_with_preemptions(1, [false, true], || {
        let (builder, stopped) = telling_of_a_stop(sized(2, 3).keep_alive(Duration::ZERO));
        let pool = builder.priorities(true).build().unwrap();
        pool.prestart().unwrap();
        let (started, gate) = (Gate::new(1), Gate::new(1));
        pool.execute(started.knocking()).unwrap();
        started.wait();
        pool.wait_idle();
        pool.execute(gate.waiting()).unwrap();
        // Unlike a plain submit, this leaves the second sleeper asleep.
        let promised = pool.task().priority(1).submit(gate.waiting()).unwrap();
        pool.execute(gate.waiting()).unwrap();
        let is_one_too_many = promised.cancel();
        let all_had_started = pool.stats().threads_started == 3;
        if is_one_too_many {
            stopped.wait();
        }
        gate.knock();
        before_the_drop(all_had_started)
    });
}
