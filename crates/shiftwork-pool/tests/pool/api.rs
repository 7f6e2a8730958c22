//! Settings, their defaults and their errors, and what the types implement.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;
use std::{thread, vec};

use shiftwork_blocking_queue::ArrayQueue;
use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

#[test]
fn a_missing_size_follows_the_other_and_the_cpus() {
    let cpus = thread::available_parallelism().unwrap().get();
    let new = ThreadPool::builder;
    for (builder, size) in [
        (new(), (cpus, cpus)),
        (new().core_threads(0), (0, 1)),
        (new().core_threads(cpus + 5), (cpus + 5, cpus + 5)),
        (new().max_threads(1), (1, 1)),
        (new().max_threads(cpus + 5), (cpus, cpus + 5)),
    ] {
        let stats = builder.build().unwrap().stats();
        assert_eq!((stats.core_threads, stats.max_threads), size);
        assert_eq!(stats.threads, 0);
    }
}

#[test]
fn by_default_threads_come_first_the_queue_is_unbounded_and_keep_alive_is_a_minute() {
    let pool = Rig::new(sized(1, 2));
    let gate = Gate::holding(&pool, 2);
    (0..5000).for_each(|_| pool.execute(|| ()).unwrap());
    drop(gate);
    let stats = pool.at_rest();
    assert_eq!((stats.completed, stats.queue_wait, stats.run_time), (5002, None, None));
    assert_eq!(pool.threads_after(60 * SECOND - NANO), 2);
    assert_eq!(pool.threads_after(NANO), 1);
}

#[test]
fn threads_are_named_and_numbered() {
    for (builder, name) in [(fixed(1), "shiftwork-1"), (fixed(1).name("büro"), "büro-1")] {
        assert_eq!(on_worker(&Rig::new(builder), |_| thread_name()), name);
    }
}

#[test]
fn a_larger_stack_holds_a_larger_frame() {
    let pool = Rig::new(fixed(1).stack_size(32 << 20));
    assert_eq!(on_worker(&pool, |_| std::hint::black_box(&mut [7_u8; 4 << 20])[9]), 7);
}

#[test]
fn a_bad_setting_is_an_error_that_names_it() {
    let factory = |new: NewThread| thread::Builder::new().spawn(|| new.run());
    let used = ArrayQueue::new(1);
    used.try_push(Job::new(|| ())).unwrap();
    let new = ThreadPool::builder;
    for (builder, message) in [
        (sized(3, 2), "`core_threads` (3) is above `max_threads` (2)"),
        (sized(0, 0), "`max_threads` must not be zero"),
        (new().max_threads(0), "`max_threads` must not be zero"),
        (new().name("a\0b"), "`name` must not contain a NUL character"),
        (new().queue(used), "`queue` must be given an empty queue"),
        (
            new().queue(ArrayQueue::new(1)).queue_capacity(1),
            "`queue` cannot be combined with `queue_capacity`",
        ),
        (
            new().name("a").thread_factory(factory),
            "`thread_factory` cannot be combined with `name`",
        ),
        (
            new().thread_factory(factory).stack_size(1 << 20),
            "`thread_factory` cannot be combined with `stack_size`",
        ),
        (
            new().shedding(Shedding::new().target(Duration::ZERO)),
            "`Shedding::target` must not be zero",
        ),
        (
            new().shedding(Shedding::new().interval(Duration::ZERO)),
            "`Shedding::interval` must not be zero",
        ),
    ] {
        assert_eq!(builder.build().unwrap_err().to_string(), message);
    }
}

#[test]
fn the_short_constructor_panics_with_the_error_of_its_twin() {
    let error = ThreadPool::try_new(0).unwrap_err();
    assert!(panic_of(|| ThreadPool::new(0)).ends_with(&error.to_string()));
    let stats = ThreadPool::new(3).stats();
    assert_eq!((stats.core_threads, stats.max_threads), (3, 3));
}

#[test]
fn a_duration_too_large_means_never() {
    for huge in [Duration::MAX, Duration::from_secs(1 << 62)] {
        let shedding = Shedding::new().target(huge).interval(huge);
        let builder = || {
            let builder = sized(0, 1).keep_alive(huge).start_within(huge).shedding(shedding);
            builder.queue_capacity(1).rejection(Block::at_most(huge))
        };
        for pool in [Rig::new(builder()), Rig::in_real_time(builder())] {
            let gate = Gate::holding(&pool, 1);
            let queued = pool.submit(|| 1).unwrap();
            let handle = pool.handle();
            let submitter = blocked(move || handle.task().start_within(huge).submit(|| 2));
            pool.clock.advance(100_000 * HOUR);
            drop(gate);
            assert_eq!(queued.join_timeout(huge).unwrap().unwrap(), 1);
            assert_eq!(submitter.join().unwrap().unwrap().join().unwrap(), 2);
            assert!(pool.wait_idle_timeout(huge));
            assert_eq!(pool.threads_after(100_000 * HOUR), 1);
            pool.shutdown();
            assert!(pool.await_termination(huge));
        }
    }
}

#[test]
fn extreme_limits_allocate_nothing_in_advance() {
    for growth in GROWTHS {
        let pool = Rig::new(fixed(usize::MAX).growth(growth).queue_capacity(usize::MAX));
        assert_eq!(pool.map(0..3, |n| n).map(Result::unwrap).sum::<i32>(), 3);
    }
}

#[test]
fn types_can_be_shared_and_survive_a_panic() {
    fn shared<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Debug>() {}
    fn error<T: Error + Send + Sync + UnwindSafe + RefUnwindSafe + 'static>() {}
    fn sendable<T: Send + Sync + Debug>() {}

    shared::<(ThreadPool, PoolHandle, PoolStats, ShutdownReport, RunningTasks, RunningTask)>();
    shared::<(Growth, Shedding, Abort, CallerRuns, Discard, DiscardOldest, Block, Verdict)>();
    shared::<(Scope<'_, '_>, ScopedHandle<'_, Cell<u8>>, TaskHandle<Cell<u8>>, ManualClock)>();
    sendable::<(PoolBuilder, TaskBuilder<'_>, Map<'_, vec::IntoIter<u8>, u8>)>();
    error::<Rejected>();
    error::<TaskError>();
    error::<ConfigError>();
}

#[test]
fn debug_shows_the_state() {
    fn shows(value: &impl Debug, part: &str) {
        assert!(format!("{value:?}").contains(part), "no `{part}` in {value:?}");
    }
    shows(&sized(2, 9).name("http"), "max_threads: Some(9)");
    let pool = Rig::new(sized(2, 9));
    shows(&*pool, "max_threads: 9");
    shows(&pool.handle(), "core_threads: 2");
    shows(&pool.task().name("report"), "report");
    shows(&pool.task().name("report").submit(|| ()).unwrap(), "report");
    shows(&pool.map(0..1, |n| n).window(5), "window: 5");
    pool.scope(|scope| shows(&scope.submit(|| ()).unwrap(), "is_finished")).unwrap();
}
