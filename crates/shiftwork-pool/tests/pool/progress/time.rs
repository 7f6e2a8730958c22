//! A deadline acts when it passes, whether or not anyone looks.

use std::pin::Pin;
use std::task::Context;

use shiftwork_pool::rejection::Block;

use super::*;

#[test]
fn every_fallback_runs_at_its_deadline_behind_a_flood_of_urgent_tasks() {
    let pool = Rig::new(fixed(1).priorities(true).start_within(100 * MILLI));
    let (_gate, expiries) = (Gate::holding(&pool, 1), Log::default());
    for _ in 0..50 {
        for _ in 0..20 {
            pool.task().priority(1).start_within(HOUR).execute(|| ()).unwrap();
            let (clock, log, came) = (pool.clock.clone(), expiries.clone(), pool.clock.elapsed());
            pool.execute_or_else((), drop, move |(), why| log.push((why, clock.elapsed() - came)));
        }
        pool.clock.advance(3 * MILLI);
    }
    pool.clock.advance(SECOND);
    assert_eq!(expiries.take(), [(DropReason::Expired, 100 * MILLI + NANO); 1000]);
}

#[test]
fn an_awaited_task_is_woken_at_its_deadline() {
    for pool in with_each_queue(1).map(Rig::new) {
        let (_gate, (waker, wakes)) = (Gate::holding(&pool, 1), counting_waker());
        let mut task = pool.task().start_within(50 * MILLI).submit(|| ()).unwrap();
        assert!(Pin::new(&mut task).poll(&mut Context::from_waker(&waker)).is_pending());
        pool.clock.advance(50 * MILLI);
        assert_eq!(wakes.len(), 0);
        pool.clock.advance(NANO);
        assert_eq!((wakes.len(), why(task)), (1, DropReason::Expired));
    }
}

#[test]
fn the_place_of_an_expired_task_goes_to_a_waiter_at_once() {
    for pool in with_each_queue(1).map(Rig::new) {
        let (_gate, (waker, wakes)) = (Gate::holding(&pool, 1), counting_waker());
        pool.task().start_within(SECOND).execute(|| ()).unwrap();
        line_up(&pool, Job::new(|| ()), &waker);
        pool.clock.advance(SECOND + NANO);
        assert_eq!((wakes.len(), pool.counts().expired, pool.counts().queued), (1, 1, 1));
    }
}

#[test]
fn a_waiter_whose_deadline_passes_in_the_line_gets_an_expired_task() {
    let pool = Rig::new(fixed(1).queue_capacity(0).rejection(Block::forever()));
    let (_gate, handle) = (Gate::holding(&pool, 1), pool.handle());
    let submitter = blocked(move || handle.task().start_within(SECOND).submit(|| ()).unwrap());
    pool.clock.advance(2 * SECOND);
    assert_eq!(why(submitter.join().unwrap()), DropReason::Expired);
}

#[test]
fn the_watch_is_no_worker_and_runs_no_task_that_a_fallback_submits() {
    let hooked = Log::default();
    let log = hooked.clone();
    let builder = fixed(1).name("p").queue_capacity(1).rejection(Block::forever());
    let pool = Rig::new(builder.on_thread_start(move || log.push(thread_name())));
    let (gate, names) = (Gate::holding(&pool, 1), Log::default());
    let log = names.clone();
    pool.task().start_within(SECOND).execute_or_else(pool.handle(), drop, move |pool, _| {
        log.push(thread_name());
        (0..2).for_each(|_| pool.execute_with(log.clone(), |it| it.push(thread_name())).unwrap());
    });
    assert_eq!(pool.threads_after(2 * SECOND), 1);
    drop(gate);
    assert_eq!((pool.at_rest().threads_started, hooked.len()), (1, 1));
    assert_eq!(names.take(), ["p-watch", "p-1", "p-1"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_watch_exits_after_its_keep_alive_and_comes_back_when_needed() {
    let pool = Rig::new(fixed(1).keep_alive(HOUR));
    let (_gate, watches) = (Gate::holding(&pool, 1), Log::default());
    for _ in 0..2 {
        let note = |log: Log<_>, _| log.push(status_file().unwrap());
        pool.task().start_within(SECOND).execute_or_else(watches.clone(), drop, note);
        pool.clock.advance(HOUR);
        let watch = watches.take().pop().unwrap();
        assert!(watch.exists());
        pool.clock.advance(2 * SECOND);
        eventually(|| !watch.exists());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_deadline_of_a_task_that_has_run_does_not_keep_the_watch() {
    let pool = Rig::new(fixed(1).keep_alive(HOUR));
    let (gate, watches) = (Gate::holding(&pool, 1), Log::default());
    let note = |log: Log<_>, _| log.push(status_file().unwrap());
    pool.task().start_within(SECOND).execute_or_else(watches.clone(), drop, note);
    pool.clock.advance(2 * SECOND);
    pool.task().start_within(100 * HOUR).execute(|| ()).unwrap();
    drop(gate);
    pool.wait_idle();
    pool.clock.advance(3 * HOUR);
    let watch = watches.take().pop().unwrap();
    eventually(|| !watch.exists());
}
