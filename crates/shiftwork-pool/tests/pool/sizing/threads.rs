//! The threads above the limit, those that cannot start, and the pool's end.

use std::sync::Barrier;

use super::*;
use crate::factories::failing;

/// Four threads, of which one runs a task and three rest, and ten more tasks that wait.
fn with_three_resting(builder: PoolBuilder) -> (Rig, Turnstile) {
    let pool = Rig::new(builder.growth(Growth::Adaptive).core_threads(4).max_threads(4));
    let tasks = Turnstile::with_tasks(&pool, 14);
    lower_limit(&pool, 1);
    assert_eq!(tasks.end(&pool, 3), 1);
    (pool, tasks)
}

#[test]
fn a_higher_limit_uses_the_threads_that_rest_before_it_starts_any() {
    let (pool, tasks) = with_three_resting(ThreadPool::builder());
    pool.clock.advance(5 * SECOND);
    assert_eq!((tasks.held(&pool), pool.counts().threads_started), (4, 4));
}

#[test]
fn threads_above_the_limit_retire_by_keep_alive_while_tasks_wait() {
    let (pool, tasks) = with_three_resting(ThreadPool::builder().keep_alive(100 * MILLI));
    assert_eq!(pool.threads_after(100 * MILLI - NANO), 4);
    assert_eq!((pool.threads_after(NANO), pool.counts().queued), (1, 10));
    assert_eq!(tasks.end(&pool, 1), 1);
}

#[test]
fn a_lower_max_dismisses_resting_threads_at_once() {
    let (pool, tasks) = with_three_resting(ThreadPool::builder());
    pool.resize(1, 2).unwrap();
    eventually(|| pool.stats().threads_retired == 2);
    assert_eq!((pool.counts().threads, tasks.held(&pool)), (2, 1));
}

#[test]
fn an_idle_pool_shrinks_to_its_core() {
    for core in [0, 2] {
        let pool = Rig::new(adaptive(core, 8).keep_alive(HOUR));
        let tasks = Turnstile::with_tasks(&pool, 8);
        assert_eq!(pool.threads_after(5 * SECOND), 8);
        drop(tasks);
        pool.wait_idle();
        assert_eq!(pool.threads_after(HOUR), core);
        on_worker(&pool, drop);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_pool_never_wakes_and_adapts_again_when_work_comes() {
    let files = Log::default();
    let note = |log: Log<_>| move || log.push(status_file().unwrap());
    let (note_worker, note_watch) = (note(files.clone()), note(files.clone()));
    let builder = adaptive(1, 4).keep_alive(Duration::MAX).on_thread_start(note_worker);
    let pool = Rig::new(builder.thread_factory(move |new: NewThread| {
        (new.number() == 2).then(&note_watch);
        std::thread::Builder::new().spawn(|| new.run())
    }));
    let tasks = Turnstile::with_tasks(&pool, 2);
    assert_eq!(pool.threads_after(SECOND), 2);
    drop(tasks);
    pool.wait_idle();
    pool.clock.advance(SECOND);

    let files = files.take();
    let before = Vec::from_iter(files.iter().map(|file| await_sleep(file)));
    pool.clock.advance(10 * SECOND);
    assert_eq!(
        (Vec::from_iter(files.iter().map(|file| scheduling(file))), files.len()),
        (before, 3)
    );

    let _tasks = Turnstile::with_tasks(&pool, 4);
    assert_eq!(pool.threads_after(5 * SECOND), 4);
}

#[test]
fn a_stall_is_rescued_once_threads_can_start_again() {
    let pool = Rig::new(adaptive(1, 2).thread_factory(failing(|call| (2..=3).contains(&call))));
    let gate = Gate::holding(&pool, 1);
    pool.execute(gate.task()).unwrap();
    assert_eq!((pool.threads_after(5 * SECOND), pool.counts().failed_starts), (2, 2));
}

#[test]
fn failed_starts_lose_no_task_and_neither_inflate_the_limit_nor_come_in_floods() {
    let pool = Rig::new(adaptive(1, 256).thread_factory(failing(|call| call > 3)));
    let tasks = Turnstile::with_tasks(&pool, 2000);
    for ending_each_tick in [usize::MAX, 0] {
        let before = pool.stats().failed_starts;
        for _ in 0..50 {
            tasks.serve(&pool, ending_each_tick, 100 * MILLI);
            assert!(pool.stats().thread_limit <= 6, "{:?}", pool.stats());
        }
        assert!((1..=15).contains(&(pool.stats().failed_starts - before)), "{:?}", pool.stats());
    }
    assert_eq!(tasks.held(&pool), 3);
    drop(tasks);
    assert_eq!(pool.at_rest().completed, 2000);
}

#[test]
fn a_stall_is_rescued_after_shutdown() {
    let (pool, barrier) = (Rig::new(adaptive(1, 8)), Arc::new(Barrier::new(8)));
    (0..8).for_each(|_| pool.execute_with(barrier.clone(), |it| _ = it.wait()).unwrap());
    pool.shutdown();
    pool.clock.advance(5 * SECOND);
    assert_eq!(pool.at_rest().completed, 8);
}

#[test]
fn shutdown_keeps_to_the_limit_and_ends_the_resting_threads() {
    let (pool, tasks) = with_three_resting(ThreadPool::builder());
    pool.shutdown();
    assert_eq!([(); 11].map(|()| tasks.end(&pool, 1)), [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0]);
    assert!(pool.await_termination(HOUR));
}

#[test]
fn shutdown_now_returns_the_tasks_that_the_limit_held_back() {
    let (pool, tasks) = with_three_resting(ThreadPool::builder());
    assert_eq!(pool.shutdown_now().len(), 10);
    eventually(|| pool.stats().threads == 1);
    drop(tasks);
    assert_eq!(pool.at_rest().completed, 4);
}
