//! The watch, while the only worker is held.

use std::task::Waker;
use std::time::Duration;

use shiftwork_pool::{DropReason, Executor, ManualClock, PoolBuilder, TaskHandle, ThreadPool};
use shiftwork_sync::model::{check, check_with_preemptions, pass_time};

use crate::{Gate, SECOND, sized};

fn held(builder: PoolBuilder) -> (ThreadPool, Gate) {
    let (pool, gate, started) = (builder.build().unwrap(), Gate::new(1), Gate::new(1));
    let (knock, wait) = (started.knocking(), gate.waiting());
    pool.execute(move || (knock(), wait()).0).unwrap();
    started.wait();
    (pool, gate)
}

fn within(pool: &ThreadPool, limit: Duration) -> TaskHandle<()> {
    pool.task().start_within(limit).submit(|| ()).unwrap()
}

fn expires(task: TaskHandle<()>) -> bool {
    let had_expired = task.is_finished();
    assert_eq!(task.join().unwrap_err().drop_reason(), Some(DropReason::Expired));
    had_expired
}

/// The deadline has passed when it comes, since moving time wakes the watch by itself.
#[test]
fn an_earlier_deadline_wakes_the_watch() {
    check_with_preemptions(1, [()], || {
        let expired = Gate::new(1);
        let knock = expired.knocking();
        let note = move |_: &_, reason| _ = (reason == DropReason::Expired).then(&knock);
        let (pool, gate) = held(sized(1, 1).queue_capacity(0).on_task_dropped(note));
        let job = |limit| pool.task().start_within(limit).try_execute(|| ()).unwrap_err();
        let (patient, late) = (job(100 * SECOND).into_inner(), job(SECOND).into_inner());
        pass_time(2 * SECOND);
        for job in [patient, late] {
            assert!(pool.offer_in_turn(job, Waker::noop()).is_pending());
        }
        expired.wait();
        gate.knock();
    });
}

#[test]
fn an_earlier_deadline_passes_first() {
    check_with_preemptions(1, [()], || {
        let clock = ManualClock::new();
        let (pool, gate) = held(sized(1, 1).clock(&clock));
        let _patient = within(&pool, 100 * SECOND);
        let hasty = within(&pool, SECOND);
        clock.advance(2 * SECOND);
        assert!(expires(hasty));
        gate.knock();
    });
}

#[test]
fn advance_returns_once_the_watch_has_acted() {
    check_with_preemptions(1, [()], || {
        let clock = ManualClock::new();
        let (pool, gate) = held(sized(1, 1).clock(&clock));
        let task = within(&pool, SECOND);
        clock.advance(2 * SECOND);
        assert!(expires(task));
        gate.knock();
    });
}

#[test]
fn deadline_against_the_watch_retiring() {
    check_with_preemptions(1, [false, true], || {
        let (pool, gate) = held(sized(1, 1).keep_alive(Duration::ZERO));
        assert!(within(&pool, SECOND).cancel());
        let task = within(&pool, SECOND);
        pass_time(2 * SECOND);
        let had_expired = pool.stats().expired == 1;
        expires(task);
        gate.knock();
        had_expired
    });
}

#[test]
fn shutdown_ends_the_watch() {
    check([false, true], || {
        let pool = sized(1, 1).build().unwrap();
        within(&pool, SECOND).is_finished()
    });
}
