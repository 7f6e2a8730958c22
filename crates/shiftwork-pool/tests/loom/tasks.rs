//! Handles and scopes on a pool.

use shiftwork_pool::DropReason;
use shiftwork_sync::model::{check, pass_time};

use crate::{Gate, SECOND, before_the_drop, meanwhile, sized};

#[test]
fn cancel_against_start() {
    check([false, true], || {
        let pool = sized(1, 1).build().unwrap();
        pool.execute(|| ()).unwrap();
        let handle = pool.submit(|| ()).unwrap();
        let cancelled = handle.cancel();
        assert_eq!(handle.join().is_err(), cancelled);
        pool.wait_idle();
        let stats = pool.stats();
        assert_eq!((stats.cancelled, stats.completed), if cancelled { (1, 1) } else { (0, 2) });
        cancelled
    });
}

#[test]
fn worker_is_free_by_the_time_the_handle_resolves() {
    check([false, true], || {
        let pool = sized(1, 1).queue_capacity(0).build().unwrap();
        let first = pool.submit(|| ()).unwrap();
        let was_finished = first.is_finished();
        first.join().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(pool.stats().completed, 2);
        before_the_drop(was_finished)
    });
}

#[test]
fn joiner_and_another_worker_never_both_run_a_child() {
    shiftwork_sync::thread_local! {
        static IS_PARENT: std::cell::Cell<bool> = std::cell::Cell::new(false);
    }
    check([false, true], || {
        let pool = sized(2, 2).build().unwrap();
        pool.prestart().unwrap();
        let inner = pool.handle();
        let parent = pool.submit(move || {
            IS_PARENT.with(|it| it.set(true));
            inner.submit(|| IS_PARENT.with(std::cell::Cell::get)).unwrap().join().unwrap()
        });
        let was_taken_back = parent.unwrap().join().unwrap();
        assert_eq!(pool.stats().completed, 2);
        before_the_drop(was_taken_back)
    });
}

#[test]
fn joiner_is_woken_by_the_start_deadline() {
    check([false, true], || {
        let (pool, gate) = (sized(1, 1).build().unwrap(), Gate::new(1));
        pool.execute(gate.waiting()).unwrap();
        let late = pool.task().start_within(SECOND).submit(|| ()).unwrap();
        let time = meanwhile(&pool, |_| pass_time(2 * SECOND));
        let had_expired = late.is_finished();
        assert_eq!(late.join().unwrap_err().drop_reason(), Some(DropReason::Expired));
        time.join().unwrap();
        gate.knock();
        before_the_drop(had_expired)
    });
}
