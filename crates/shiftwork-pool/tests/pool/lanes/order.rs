//! The cap, the order of a serial lane, and the tasks that they hold back.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Waker};
use std::thread;

use super::*;
use crate::factories::failing;

#[test]
fn by_default_a_key_may_have_every_worker() {
    let (pool, gate) = (Rig::new(fixed(4)), Gate::default());
    let lanes = pool.lanes().build().unwrap();
    (0..5).for_each(|_| lanes.task('a').execute(gate.task()).unwrap());
    gate.await_arrivals(4);
    assert_eq!(counts(&lanes, 'a'), (1, 4));
}

#[test]
fn the_cap_holds_for_each_key_and_held_tasks_start_no_thread() {
    for growth in GROWTHS {
        let (pool, gate) = (Rig::new(fixed(16).growth(growth)), Gate::default());
        let lanes = capped(&pool, 2);
        "aaaaabbb".chars().for_each(|key| lanes.task(key).execute(gate.task()).unwrap());
        gate.await_arrivals(4);
        assert_eq!(['a', 'b', 'c'].map(|key| counts(&lanes, key)), [(3, 2), (1, 2), (0, 0)]);
        let stats = pool.counts();
        assert_eq!((stats.threads, stats.active, stats.queued), (4, 4, 4));
        drop(gate);
        assert_eq!((pool.at_rest().completed, counts(&lanes, 'a')), (8, (0, 0)));
    }
}

#[test]
fn serial_tasks_never_overlap_and_each_sees_the_one_before() {
    let pool = Rig::in_real_time(fixed(4));
    let lanes = pool.lanes().max_running(1).build().unwrap();
    let done = Arc::new([const { AtomicUsize::new(0) }; 6]);
    let submit = |key: usize, number| {
        let done = Arc::clone(&done);
        let task = move || {
            assert_eq!(done[key].load(Relaxed), number);
            (number % 500 == 0).then(thread::yield_now);
            done[key].store(number + 1, Relaxed);
        };
        lanes.task(key).execute(task).unwrap();
    };
    thread::scope(|scope| {
        for keys in [0..1, 1..6] {
            scope
                .spawn(move || (0..2000).for_each(|n| keys.clone().for_each(|key| submit(key, n))));
        }
    });
    assert_eq!(pool.at_rest().completed, 12_000);
}

#[test]
fn priority_orders_the_tasks_of_a_lane_unless_it_is_serial() {
    for (cap, order) in [(1, [0, 2, -1, 1, 2, 0]), (2, [2, 2, 1, 0, 0, -1])] {
        let (pool, log) = (Rig::new(fixed(1).priorities(true)), Log::default());
        let (lanes, gate) = (capped(&pool, cap), Gate::holding(&pool, 1));
        for priority in [0, 2, -1, 1, 2, 0] {
            lanes.task('a').priority(priority).execute(log.noting(priority)).unwrap();
        }
        drop(gate);
        pool.at_rest();
        assert_eq!(log.take(), order);
    }
}

#[test]
fn a_head_that_panics_expires_or_is_cancelled_lets_the_next_one_go() {
    let pool = Rig::new(fixed(1));
    let (lanes, gate) = (capped(&pool, 1), Gate::holding(&pool, 1));
    let cancelled = lanes.task('a').submit(|| ()).unwrap();
    let expired = lanes.task('a').start_within(SECOND).submit(|| ()).unwrap();
    let panicked = lanes.task('a').submit(|| fail("head")).unwrap();
    let last = lanes.task('a').submit(|| 7).unwrap();
    assert!(cancelled.cancel());
    pool.clock.advance(2 * SECOND);
    assert_eq!((why(expired), counts(&lanes, 'a')), (DropReason::Expired, (2, 0)));
    drop(gate);
    assert_eq!(last.join().unwrap(), 7);
    assert!(panicked.join().unwrap_err().is_panic());
}

#[test]
fn a_head_that_is_cancelled_on_its_way_to_a_worker_lets_the_next_one_go() {
    let start = Gate::default();
    let pool = Rig::in_real_time(fixed(1).on_thread_start(start.task()));
    let lanes = capped(&pool, 1);
    let [head, next] = [1, 2].map(|n| lanes.task('a').submit(move || n).unwrap());
    assert_eq!(counts(&lanes, 'a'), (1, 1));
    assert!(head.cancel());
    drop(start);
    assert_eq!(next.join().unwrap(), 2);
}

#[test]
fn wait_idle_and_a_graceful_shutdown_wait_for_held_tasks() {
    let (pool, log) = (Rig::new(fixed(3)), Log::default());
    pool.prestart().unwrap();
    let lanes = capped(&pool, 1);
    let gate = holding(&lanes, 'a');
    (0..5).for_each(|n| lanes.task('a').execute(log.noting(n)).unwrap());
    pool.shutdown();
    assert_eq!(refusal(lanes.task('a').execute(|| ())), RejectReason::ShutDown);
    assert!(!pool.wait_idle_timeout(MILLI) && !pool.await_termination(MILLI));
    drop(gate);
    assert!(pool.wait_idle());
    assert_eq!(log.take(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_task_held_behind_one_on_its_caller_outlasts_the_last_worker() {
    let pool = Rig::new(fixed(1).queue_capacity(1).rejection(rejection::CallerRuns));
    let (lanes, worker, caller) = (capped(&pool, 1), Gate::holding(&pool, 1), Gate::default());
    let filler = pool.submit(|| ()).unwrap();
    let (task, same) = (caller.task(), lanes.clone());
    let submitter = thread::spawn(move || same.task('a').execute(task).unwrap());
    caller.await_arrivals(1);
    filler.cancel();
    let held = lanes.task('a').submit(|| 7).unwrap();
    pool.shutdown();
    drop(worker);
    assert!(!pool.await_termination(10 * MILLI) && !held.is_finished());
    drop(caller);
    assert_eq!(held.join().unwrap(), 7);
    submitter.join().unwrap();
}

#[test]
fn shutdown_now_returns_held_tasks_in_their_lanes_order() {
    let (pool, log) = (Rig::new(fixed(4)), Log::default());
    let lanes = capped(&pool, 1);
    let _gates = ['a', 'b'].map(|key| holding(&lanes, key));
    for (n, key) in "ababa".char_indices() {
        lanes.task(key).execute(log.noting((key, n))).unwrap();
    }
    pool.shutdown_now().into_iter().for_each(Job::run);
    let mut ran = log.take();
    ran.sort_by_key(|&(key, _)| key);
    assert_eq!(ran, [('a', 0), ('a', 2), ('a', 4), ('b', 1), ('b', 3)]);
    assert_eq!((pool.counts().returned, counts(&lanes, 'a')), (5, (0, 1)));
}

#[test]
fn tasks_that_were_there_before_the_lanes_keep_their_order() {
    let (pool, log) = (Rig::new(fixed(1)), Log::default());
    let gate = Gate::holding(&pool, 1);
    (0..3).for_each(|n| pool.execute(log.noting(n)).unwrap());
    let _lanes = capped(&pool, 1);
    (3..6).for_each(|n| pool.execute(log.noting(n)).unwrap());
    drop(gate);
    pool.at_rest();
    assert_eq!(log.take(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_token_or_a_dropped_future_takes_a_held_task_out_of_its_lane() {
    let (pool, log, source) = (Rig::new(fixed(2)), Log::default(), CancelSource::new());
    let lanes = capped(&pool, 1);
    let (head, mut context) = (holding(&lanes, 'a'), Context::from_waker(Waker::noop()));
    let tied = lanes.task('a').token(&source.token()).submit(log.noting(0)).unwrap();
    let mut runs = [1, 2].map(|n| Box::pin(lanes.task('a').run(log.noting(n))));
    assert!(runs.iter_mut().all(|run| run.as_mut().poll(&mut context).is_pending()));
    assert_eq!(counts(&lanes, 'a'), (3, 1));
    let [dropped, mut kept] = runs;
    drop(dropped);
    source.cancel();
    assert_eq!((why(tied), counts(&lanes, 'a')), (DropReason::Cancelled, (1, 1)));
    drop(head);
    while kept.as_mut().poll(&mut context).is_pending() {
        std::thread::yield_now();
    }
    assert_eq!(log.take(), [2]);
}

#[test]
fn a_task_whose_thread_fails_to_start_is_queued_again_where_it_was() {
    for (cap, priorities, order) in [
        (1, [3, 1, 5], "0-12"),
        (1, [1, 5, 1], "-012"),
        (2, [3, 1, 1], "0-12"),
        (2, [1, 1, 1], "-012"),
    ] {
        let builder = fixed(1).priorities(true).timings(true);
        let pool = Rig::new(builder.thread_factory(failing(|call| call > 1)));
        let (lanes, gate, log) = (capped(&pool, cap), Gate::holding(&pool, 1), Log::default());
        for (name, priority) in "012".chars().zip(priorities) {
            lanes.task('a').priority(priority).execute(log.noting(name)).unwrap();
            pool.clock.advance(SECOND);
        }
        pool.resize(2, 2).unwrap();
        assert_eq!((counts(&lanes, 'a'), pool.stats().oldest_queued), ((3, 0), Some(3 * SECOND)));
        pool.resize(1, 1).unwrap();
        pool.task().priority(2).execute(log.noting('-')).unwrap();
        drop(gate);
        assert_eq!(pool.at_rest().failed_starts, 1);
        assert_eq!(String::from_iter(log.take()), order, "{cap}, {priorities:?}");
    }
}

#[test]
fn a_task_that_is_queued_again_does_not_inherit_the_priority_of_one_that_has_left() {
    let later = Arc::new(OnceLock::<Lanes<char>>::new());
    let known = Arc::downgrade(&later);
    let factory = move |new: NewThread| {
        let Some(lanes) = known.upgrade().and_then(|it| it.get().cloned()) else {
            return thread::Builder::new().spawn(|| new.run());
        };
        assert!(lanes.task('a').priority(9).submit(|| ()).unwrap().cancel());
        Err(std::io::Error::other("no luck"))
    };
    let pool = Rig::new(fixed(1).priorities(true).thread_factory(factory));
    let (gate, log) = (Gate::holding(&pool, 1), Log::default());
    let lanes = later.get_or_init(|| capped(&pool, 2));
    lanes.task('a').priority(1).execute(log.noting(1)).unwrap();
    pool.resize(2, 2).unwrap();
    pool.resize(1, 1).unwrap();
    pool.task().priority(2).execute(log.noting(2)).unwrap();
    drop(gate);
    assert_eq!((pool.at_rest().cancelled, log.take()), (1, vec![2, 1]));
}
