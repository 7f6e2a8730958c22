//! What a pool costs in memory and in wake-ups.

use std::thread;

use allocation_counter::measure;
use shiftwork_pool::*;

use crate::rig::*;

#[test]
fn executing_a_small_closure_allocates_nothing_in_the_steady_state() {
    let on_workers = Log::default();
    let log = on_workers.clone();
    let pool = Rig::in_real_time(fixed(2).thread_factory(move |new: NewThread| {
        let log = log.clone();
        thread::Builder::new().spawn(move || log.push(measure(|| new.run()).count_total))
    }));
    let burst = || {
        for n in 0..500_usize {
            let words = [n; 3];
            pool.execute(move || _ = std::hint::black_box(words)).unwrap();
        }
    };
    drop(Gate::holding(&pool, 2));
    // Two buffers double a few times each until they hold a burst.
    let round = || measure(|| (0..10).for_each(|_| (burst(), pool.wait_idle()).0)).count_total;
    assert!((0..20).any(|_| round() == 0), "5,000 tasks allocate {} times", round());
    drop(pool);
    let on_workers = on_workers.take();
    assert!(on_workers.iter().all(|&count| count < 20), "{on_workers:?}");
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
