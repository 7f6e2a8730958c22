//! Where the limit goes, and what bounds it.

use std::sync::Barrier;
use std::thread;

use super::*;

fn bounds(pool: &PoolHandle) -> [usize; 3] {
    let stats = pool.stats();
    [stats.core_threads, stats.thread_limit, stats.max_threads]
}

#[test]
fn a_bound_that_is_not_given_takes_its_default() {
    let cpus = thread::available_parallelism().unwrap().get();
    let adaptive = || ThreadPool::builder().growth(Growth::Adaptive);
    for (builder, expected) in [
        (adaptive(), [cpus, cpus, cpus.max(256)]),
        (adaptive().core_threads(0), [0, 1, 256]),
        (adaptive().core_threads(300), [300, 300, 300]),
        (adaptive().max_threads(1), [1, 1, 1]),
        (sized(1, 7), [1, 7, 7]),
        (sized(1, 7).growth(Growth::QueueFirst), [1, 7, 7]),
    ] {
        assert_eq!(bounds(&Rig::new(builder)), expected);
    }
    let error = adaptive().core_threads(3).max_threads(2).build().unwrap_err();
    assert_eq!(error, ConfigError::CoreAboveMax { core: 3, max: 2 });
}

#[test]
fn the_limit_follows_what_the_load_can_use_up_to_max_and_down_to_core() {
    let pool = Rig::new(adaptive(2, 24));
    let tasks = Turnstile::with_tasks(&pool, 20_000);
    for (useful, expected) in [(8, 8..=15), (100, 24..=24), (1, 2..=2)] {
        let on_the_way = tasks.serve(&pool, useful, 4 * SECOND);
        assert!(on_the_way.iter().all(|running| (2..=24).contains(running)), "{on_the_way:?}");
        let running = median(tasks.serve(&pool, useful, SECOND));
        assert!(expected.contains(&running), "{running} run for {useful}, after {on_the_way:?}");
    }
    assert_eq!(pool.stats().peak_threads, 24);
}

#[test]
fn a_hundred_tasks_that_meet_at_one_barrier_finish_within_five_seconds() {
    let (pool, barrier) = (Rig::new(adaptive(1, 256)), Arc::new(Barrier::new(100)));
    (0..100).for_each(|_| pool.execute_with(barrier.clone(), |it| _ = it.wait()).unwrap());
    pool.clock.advance(200 * MILLI);
    assert_eq!(pool.stats().threads, 1);
    pool.clock.advance(4800 * MILLI);
    assert_eq!((pool.at_rest().completed, pool.stats().peak_threads), (100, 100));
}

#[test]
fn quick_tasks_among_the_stuck_ones_do_not_slow_the_rescue() {
    let (pool, stuck) = (Rig::new(adaptive(1, 256)), Gate::default());
    for _ in 0..100 {
        pool.execute(stuck.task()).unwrap();
        pool.execute(|| ()).unwrap();
    }
    for _ in 0..300 {
        pool.clock.advance(TICK);
        eventually(|| {
            let stats = pool.stats();
            stats.completed + 1 >= stats.active as u64
        });
    }
    assert_eq!(pool.stats().queued, 0);
}

#[test]
fn a_stall_stops_at_the_ceiling_and_needs_a_task_that_waits() {
    let pool = Rig::new(adaptive(1, 5));
    let gate = Gate::holding(&pool, 1);
    pool.clock.advance(5 * SECOND);
    assert_eq!(bounds(&pool), [1, 1, 5]);
    (0..9).for_each(|_| pool.execute(gate.task()).unwrap());
    assert_eq!(pool.threads_after(5 * SECOND), 5);
    assert_eq!((bounds(&pool), pool.counts().queued), ([1, 5, 5], 5));
}

#[test]
fn resize_moves_the_limit_only_as_far_as_the_new_bounds_demand() {
    let pool = Rig::new(adaptive(2, 4));
    let tasks = Turnstile::with_tasks(&pool, 30);
    pool.resize(1, 9).unwrap();
    assert_eq!((bounds(&pool), tasks.held(&pool)), ([1, 2, 9], 2));
    pool.resize(6, 9).unwrap();
    assert_eq!((bounds(&pool), tasks.held(&pool)), ([6, 6, 9], 6));
    pool.resize(7, 3).unwrap_err();
    pool.resize(1, 3).unwrap();
    assert_eq!((bounds(&pool), tasks.end(&pool, 6)), ([1, 3, 3], 3));
    assert_eq!(pool.threads_after(NANO), 3);
    pool.resize(1, 8).unwrap();
    assert_eq!(pool.threads_after(5 * SECOND), 8);
}

#[test]
fn a_lower_limit_takes_effect_as_tasks_end() {
    let pool = Rig::new(adaptive(5, 5));
    let tasks = Turnstile::with_tasks(&pool, 21);
    // The workers now have tasks at hand, which they take without a look at the limit.
    tasks.end(&pool, 1);
    lower_limit(&pool, 2);
    assert_eq!([(); 5].map(|()| tasks.end(&pool, 1)), [4, 3, 2, 2, 2]);
    let stats = pool.counts();
    assert_eq!((stats.threads, stats.idle, stats.queued), (5, 3, 13));
}

#[test]
fn a_lower_max_holds_back_idle_workers_at_once() {
    let pool = Rig::new(adaptive(5, 5));
    pool.prestart().unwrap();
    pool.resize(1, 2).unwrap();
    assert_eq!(Turnstile::with_tasks(&pool, 20).held(&pool), 2);
}

#[test]
fn the_largest_core_overflows_nothing() {
    let pool = Rig::new(adaptive(usize::MAX, usize::MAX));
    let tasks = Turnstile::default();
    for _ in 0..100 {
        pool.execute(tasks.task()).unwrap();
        pool.execute(tasks.task()).unwrap();
        tasks.serve(&pool, 2, TICK);
    }
    assert_eq!(pool.stats().thread_limit, usize::MAX);
}

#[test]
fn tasks_that_fail_or_panic_are_no_throughput() {
    let endings: [(fn(), bool); 3] =
        [(|| (), true), (mark_failed, false), (|| fail("task"), false)];
    for (end, grows) in endings {
        let (pool, tasks) = (Rig::new(adaptive(1, 16)), Turnstile::default());
        for _ in 0..6000 {
            pool.execute_with(tasks.task(), move |wait| (wait(), end()).0).unwrap();
        }
        let running = median(tasks.serve(&pool, usize::MAX, 3 * SECOND));
        assert_eq!(running, if grows { 16 } else { 1 });
        pool.shutdown_now();
        drop(tasks);
        assert!(pool.await_termination(HOUR));
        pool.panics.take();
    }
}
