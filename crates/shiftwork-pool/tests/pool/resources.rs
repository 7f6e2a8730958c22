//! What a pool costs in memory and in wake-ups.

use std::hint::black_box;
use std::thread;

use allocation_counter::{AllocationInfo, measure};
use shiftwork_pool::*;

use crate::rig::*;

/// Has each worker log what it allocated, as it ends.
fn with_measured_workers(builder: PoolBuilder) -> (PoolBuilder, Log<AllocationInfo>) {
    let on_workers = Log::default();
    let log = on_workers.clone();
    let factory = move |new: NewThread| {
        let log = log.clone();
        thread::Builder::new().spawn(move || log.push(measure(|| new.run())))
    };
    (builder.thread_factory(factory), on_workers)
}

#[test]
fn executing_a_small_closure_allocates_nothing_in_the_steady_state() {
    let (builder, on_workers) = with_measured_workers(fixed(2));
    let pool = Rig::in_real_time(builder);
    let burst = || {
        for n in 0..500_usize {
            let words = [n; 3];
            pool.execute(move || _ = black_box(words)).unwrap();
        }
    };
    drop(Gate::holding(&pool, 2));
    // Two buffers double a few times each until they hold a burst.
    let round = || measure(|| (0..10).for_each(|_| (burst(), pool.wait_idle()).0)).count_total;
    assert!((0..20).any(|_| round() == 0), "5,000 tasks allocate {} times", round());
    drop(pool);
    let on_workers = on_workers.take();
    assert!(on_workers.iter().all(|used| used.count_total < 20), "{on_workers:?}");
}

#[test]
fn a_backlog_grows_by_a_few_allocations_for_each_thousand_tasks() {
    let pool = Rig::new(fixed(1).timings(true));
    let _gate = Gate::holding(&pool, 1);
    let submit_pairs = |count: usize| {
        for words in (0..count).map(|n| [n; 8]) {
            pool.execute(|| ()).unwrap();
            pool.execute(move || _ = black_box(words)).unwrap();
        }
    };
    submit_pairs(1000);
    let used = measure(|| submit_pairs(10_000));
    assert!(used.count_total < 5 * 20, "{used:?}");
}

const BURST: u64 = 250;

/// What all threads allocate for each task, over many bursts that `submit` sends to a busy worker.
fn allocations_per_task(builder: PoolBuilder, submit: impl Fn(&ThreadPool, u64)) -> f64 {
    const BURSTS: u64 = 32;
    let (builder, on_workers) = with_measured_workers(builder);
    let pool = Rig::new(builder);
    let burst = |_| {
        let _gate = Gate::holding(&pool, 1);
        measure(|| (0..BURST).for_each(|n| submit(&pool, n))).count_total
    };
    let here: u64 = (0..BURSTS).map(burst).inspect(|_| _ = pool.wait_idle()).sum();
    assert_eq!(pool.at_rest().completed, BURSTS * (BURST + 1));
    drop(pool);
    let there: u64 = on_workers.take().iter().map(|used| used.count_total).sum();
    (here + there) as f64 / (BURSTS * BURST) as f64
}

/// Each mix of priorities, a start deadline, shedding, timings and tracking, with a bit for each.
fn mixes() -> impl Iterator<Item = (u8, PoolBuilder)> {
    (0..32).map(|mix| {
        let has = |option: u8| mix >> option & 1 == 1;
        let builder = fixed(1).priorities(has(0)).timings(has(1)).track_tasks(has(2));
        let builder = if has(3) { builder.start_within(HOUR) } else { builder };
        (mix, if has(4) { builder.shedding(Shedding::new()) } else { builder })
    })
}

fn nth_task(pool: &ThreadPool, mix: u8, n: u64) -> TaskBuilder<'_> {
    if mix & 1 == 1 { pool.task().priority((n % 5) as i32 - 1) } else { pool.task() }
}

#[test]
fn execute_allocates_nothing_with_any_mix_of_options_and_up_to_128_bytes() {
    for (mix, builder) in mixes() {
        let each = allocations_per_task(builder, |pool, n| {
            let (small, large) = ([n; 3], [n; 16]);
            let task = || nth_task(pool, mix, n);
            match n % 4 {
                0 => pool.execute(move || _ = black_box(small)),
                1 => pool.execute(move || _ = black_box(large)),
                2 => task().execute(move || _ = black_box(small)),
                _ => task().start_within(2 * HOUR).execute(move || _ = black_box(large)),
            }
            .unwrap();
        });
        assert!(each < 0.05, "{each} with mix {mix:05b}");
    }
}

#[test]
fn submit_allocates_once_with_any_mix_of_options() {
    for (mix, builder) in mixes() {
        let each = allocations_per_task(builder, |pool, n| {
            let large = [n; 16];
            drop(nth_task(pool, mix, n).submit(move || large).unwrap());
        });
        assert!((1.0..1.05).contains(&each), "{each} with mix {mix:05b}");
    }
}

#[test]
fn a_queued_bare_task_takes_four_words() {
    const TASKS: usize = 100_000;
    let pool = Rig::new(fixed(1));
    let _gate = Gate::holding(&pool, 1);
    let queue = |n| pool.execute(move || _ = black_box([n; 1])).unwrap();
    let each = measure(|| (0..TASKS).for_each(queue)).bytes_max as f64 / TASKS as f64;
    assert!(each < 4.1 * size_of::<usize>() as f64, "{each}");
}

#[test]
fn cancelled_tasks_do_not_pile_up_behind_a_stuck_worker() {
    for pool in with_each_queue(100_000).map(Rig::new) {
        let _gate = Gate::holding(&pool, 1);
        pool.execute(|| ()).unwrap();
        let churn = || (0..10_000).for_each(|_| assert!(pool.submit(|| ()).unwrap().cancel()));
        let used = measure(churn);
        assert!(used.bytes_max < 100_000, "{used:?}");
    }
}

#[test]
fn a_long_scope_does_not_keep_its_finished_tasks() {
    let pool = Rig::new(fixed(1));
    let used = on_worker(&pool, |pool| {
        let one_by_one = || pool.scope(|scope| scope.map(0..10_000, |n| n).count());
        measure(|| assert_eq!(one_by_one().unwrap(), 10_000))
    });
    assert!(used.bytes_max < 100_000, "{used:?}");
}

#[test]
fn a_long_scope_does_not_keep_its_finished_closures() {
    let (builder, on_workers) = with_measured_workers(fixed(1));
    let pool = Rig::new(builder);
    let scoped = pool.scope(|scope| {
        let used = measure(|| {
            for _ in 0..1000 {
                (0..100).for_each(|_| scope.execute(|| ()).unwrap());
                pool.wait_idle();
            }
        });
        pool.shutdown();
        assert!(pool.await_termination(HOUR));
        let kept = used.bytes_current + on_workers.take()[0].bytes_current;
        assert!(kept < 100_000 && used.count_total < 10_000, "{kept} bytes of {used:?}");
    });
    scoped.unwrap();
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::time::Duration;

    use super::*;

    #[test]
    fn idle_workers_sleep_through_a_trickle_that_one_of_them_serves() {
        for builder in [fixed(16), sized(0, 16).keep_alive(HOUR)] {
            let workers = Log::default();
            let log = workers.clone();
            let builder = builder.on_thread_start(move || log.push(status_file().unwrap()));
            let pool = Rig::in_real_time(builder);
            drop(Gate::holding(&pool, 16));
            pool.wait_idle();
            let workers = workers.take();
            let before: Vec<_> = workers.iter().map(|worker| await_sleep(worker)).collect();
            let woken = || workers.iter().zip(&before).filter(|(it, was)| scheduling(it) != **was);

            thread::sleep(50 * MILLI);
            assert_eq!(woken().count(), 0);
            for _ in 0..5 {
                await_sleep(&on_worker(&pool, |_| status_file().unwrap()));
            }
            assert_eq!(woken().count(), 1);
        }
    }

    /// A thread's stack stays mapped until the thread is joined.
    #[test]
    fn retired_threads_do_not_pile_up() {
        const STACK: usize = 51 << 20;
        let stacks = || {
            let size = |line: &str| {
                let (start, end) = line.split_once(' ')?.0.split_once('-')?;
                Some(usize::from_str_radix(end, 16).ok()? - usize::from_str_radix(start, 16).ok()?)
            };
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            maps.lines().filter_map(size).filter(|size| size.abs_diff(STACK) < 1 << 20).count()
        };
        let pool = Rig::new(sized(0, 1).keep_alive(Duration::ZERO).stack_size(STACK));
        assert!(on_worker(&pool, move |_| stacks()) >= 1);
        while pool.stats().threads_retired < 60 {
            pool.execute(|| ()).unwrap();
            eventually(|| pool.stats().threads == 0);
        }
        eventually(|| stacks() <= 3);
    }
}
