//! Seeing how near a running pool is to its limits, and moving them.

use std::task::Waker;
use std::time::Duration;

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

/// Has `task` stand in the line for room.
#[track_caller]
pub(crate) fn line_up(pool: &PoolHandle, task: impl FnOnce() + Send + 'static) {
    assert!(pool.offer_in_turn(Job::new(task), Waker::noop()).is_pending());
}

#[test]
fn stats_show_the_capacity_and_who_waits_for_room() {
    assert_eq!(Rig::new(fixed(1)).stats().queue_capacity, None);
    for pool in with_each_queue(2).map(Rig::new) {
        let gate = Gate::holding(&pool, 1);
        (0..2).for_each(|_| pool.execute(|| ()).unwrap());
        (0..3).for_each(|_| line_up(&pool, || ()));
        let it = pool.counts();
        assert_eq!((it.queue_capacity, it.queued, it.waiting_for_room), (Some(2), 2, 3));
        drop(gate);
        assert_eq!(pool.at_rest().waiting_for_room, 0);
    }
}

#[test]
fn stats_show_the_age_of_the_oldest_queued_task_where_tasks_are_timed() {
    assert_eq!(Rig::new(fixed(1)).stats().oldest_queued, None);
    let timed: [fn(PoolBuilder) -> PoolBuilder; 3] = [
        |it| it.timings(true),
        |it| it.start_within(HOUR),
        |it| it.shedding(Shedding::new().target(HOUR)),
    ];
    for builder in timed.into_iter().flat_map(|timed| with_each_queue(9).map(timed)) {
        let pool = Rig::new(builder);
        let (gate, age) = (Gate::holding(&pool, 1), || pool.stats().oldest_queued.unwrap());
        pool.clock.advance(SECOND);
        assert_eq!(age(), Duration::ZERO);
        let first = pool.submit(|| ()).unwrap();
        pool.clock.advance(2 * SECOND);
        pool.execute(|| ()).unwrap();
        pool.clock.advance(3 * SECOND);
        assert_eq!(age(), 5 * SECOND);
        assert!(first.cancel());
        assert_eq!(age(), 3 * SECOND);
        drop(gate);
        assert_eq!(pool.at_rest().oldest_queued, Some(Duration::ZERO));
    }
}

#[test]
fn the_oldest_task_need_not_be_the_next() {
    let pool = Rig::new(fixed(1).priorities(true).timings(true));
    let _gate = Gate::holding(&pool, 1);
    for priority in [0, -1, 1] {
        pool.task().priority(priority).execute(|| ()).unwrap();
        pool.clock.advance(SECOND);
    }
    assert_eq!(pool.stats().oldest_queued, Some(3 * SECOND));
}

#[test]
fn a_new_keep_alive_holds_for_workers_that_are_already_asleep() {
    for (before, after) in [(HOUR, 3 * SECOND), (3 * SECOND, HOUR), (Duration::MAX, HOUR)] {
        let pool = Rig::new(sized(1, 3).keep_alive(before));
        drop(Gate::holding(&pool, 3));
        pool.wait_idle();
        pool.clock.advance(SECOND);
        pool.set_keep_alive(after);
        assert_eq!(pool.threads_after(after - SECOND - NANO), 3);
        assert_eq!(pool.threads_after(NANO), 1);
    }
}

#[test]
fn a_keep_alive_that_has_already_passed_retires_workers_at_once() {
    let pool = Rig::in_real_time(sized(1, 3).keep_alive(HOUR));
    drop(Gate::holding(&pool, 3));
    pool.wait_idle();
    pool.set_keep_alive(Duration::ZERO);
    eventually(|| pool.stats().threads == 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_shorter_keep_alive_also_retires_the_watch() {
    let (pool, watches) = (Rig::new(fixed(1).keep_alive(HOUR)), Log::default());
    let _gate = Gate::holding(&pool, 1);
    let note = |log: Log<_>, _| log.push(status_file().unwrap());
    pool.task().start_within(SECOND).execute_or_else(watches.clone(), drop, note);
    pool.clock.advance(10 * SECOND);
    let watch = watches.take().pop().unwrap();
    assert!(watch.exists());
    pool.set_keep_alive(SECOND);
    eventually(|| !watch.exists());
}

#[test]
fn a_smaller_capacity_drops_nothing_and_refuses_until_the_queue_has_shrunk() {
    for builder in [fixed(1), fixed(1).queue_capacity(9), fixed(1).priorities(true)] {
        let pool = Rig::new(builder);
        let gates = [Gate::holding(&pool, 1), Gate::default(), Gate::default(), Gate::default()];
        gates[1..].iter().for_each(|gate| pool.execute(gate.task()).unwrap());
        pool.set_queue_capacity(2).unwrap();
        assert_eq!((pool.counts().queued, pool.stats().queue_capacity), (3, Some(2)));

        let has_room = gates.map(|gate| {
            gate.await_arrivals(1);
            pool.execute(|| ()).is_ok()
        });
        assert_eq!((has_room, pool.at_rest().completed), ([false, false, true, true], 6));
    }
}

#[test]
fn above_a_smaller_capacity_one_task_evicts_one() {
    let pool = Rig::new(fixed(1).rejection(DiscardOldest));
    let _gate = Gate::holding(&pool, 1);
    (0..5).for_each(|_| pool.execute(|| ()).unwrap());
    pool.set_queue_capacity(1).unwrap();
    pool.execute(|| ()).unwrap();
    assert_eq!((pool.counts().evicted, pool.counts().queued), (1, 5));
}

#[test]
fn a_larger_capacity_admits_as_many_waiters_as_fit_in_their_order() {
    let (pool, ran) =
        (Rig::new(fixed(1).queue_capacity(0).rejection(Block::forever())), Log::default());
    let gate = Gate::holding(&pool, 1);
    (0..3).for_each(|number| line_up(&pool, ran.noting(number)));
    let (handle, last) = (pool.handle(), ran.noting(3));
    let submitter = std::thread::spawn(move || handle.execute(last));
    eventually(|| pool.stats().waiting_for_room == 4);

    pool.set_queue_capacity(2).unwrap();
    assert_eq!((pool.counts().queued, pool.counts().waiting_for_room), (2, 2));
    pool.set_queue_capacity(usize::MAX).unwrap();
    submitter.join().unwrap().unwrap();
    assert_eq!((pool.counts().queued, pool.counts().queue_capacity), (4, None));
    drop(gate);
    pool.wait_idle();
    assert_eq!(ran.take(), [0, 1, 2, 3]);
}

#[test]
fn a_custom_queue_keeps_its_own_capacity() {
    let pool = Rig::new(fixed(1).queue(array(1)));
    assert_eq!(pool.set_queue_capacity(5), Err(ConfigError::Conflict("queue", "queue_capacity")));
    let _gate = Gate::holding(&pool, 1);
    pool.execute(|| ()).unwrap();
    assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
}
