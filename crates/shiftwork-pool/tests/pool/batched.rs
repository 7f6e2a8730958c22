//! The batched map. Batches follow real time, so the tests hold for any size of batch.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier, mpsc};

use shiftwork_pool::*;

use crate::rig::*;

/// Enough cheap items for the batches to have grown.
const MANY: usize = 20_000;

#[test]
fn every_item_gives_its_result_in_order_under_every_policy() {
    for capacity in [0, 1, 100] {
        for pool in with_each_policy(|| fixed(2).queue_capacity(capacity)).map(Rig::new) {
            assert!(pool.map(0..3_000, |n| n).batched().map(Result::unwrap).eq(0..3_000));
        }
    }
}

#[test]
fn cheap_items_share_tasks_and_slow_ones_do_not() {
    let pool = Rig::new(fixed(2));
    assert_eq!(pool.map(0..MANY, |n| n).batched().count(), MANY);
    let tasks = pool.at_rest().submitted;
    assert!(tasks < MANY as u64 / 10, "{tasks} tasks");
    assert_eq!(pool.map(0..30, |_| std::thread::sleep(MILLI)).batched().count(), 30);
    assert_eq!(pool.at_rest().submitted, tasks + 30);
}

#[test]
fn items_behind_a_stuck_one_go_to_other_workers() {
    for is_ordered in [true, false] {
        let (pool, meeting) = (Rig::new(fixed(3)), Barrier::new(3));
        let meet = move |n| ((n >= MANY).then(|| meeting.wait()), n).1;
        let map = pool.map(0..MANY + 3, meet).batched();
        let mut results = Vec::from_iter(if is_ordered { map } else { map.unordered() }.flatten());
        if !is_ordered {
            results.sort_unstable();
        }
        assert!(results.into_iter().eq(0..MANY + 3));
    }
}

#[test]
fn an_unordered_map_goes_on_past_a_stuck_item() {
    let (pool, gate) = (Rig::new(fixed(2)), Gate::default());
    let wait = gate.task();
    let map = pool.map(0.., move |n| ((n == MANY).then(&wait), n).1).unordered().batched();
    assert!(map.flatten().any(|n| n == 2 * MANY));
}

/// Off the edges of the batches, wherever those fall.
const STUCK_ITEMS: [usize; 3] = [MANY, MANY + 1, MANY + 2];

#[test]
fn results_ahead_of_a_stuck_item_in_its_batch_do_not_wait_for_it() {
    for stuck in STUCK_ITEMS {
        let (pool, gate) = (Rig::new(fixed(2)), Gate::default());
        let wait = gate.task();
        let map = pool.map(0.., move |n| ((n == stuck).then(&wait), n).1).batched();
        assert!(map.flatten().take(stuck).eq(0..stuck));
    }
}

#[test]
fn a_stuck_item_holds_up_no_other_even_if_a_result_is_always_ready() {
    for stuck in STUCK_ITEMS {
        let (pool, gate) = (Rig::new(fixed(2)), Gate::default());
        let wait = gate.task();
        let map = pool.map(0.., move |n| ((n == stuck).then(&wait), n).1).unordered().batched();
        let lag = |n: &usize| {
            if n.is_multiple_of(100) {
                eventually(|| pool.stats().queued == 0);
            }
        };
        let others = map.flatten().inspect(lag).filter(|&n| n < 2 * MANY).take(2 * MANY - 1);
        assert_eq!(others.sum::<usize>() + stuck, (0..2 * MANY).sum());
    }
}

#[test]
fn an_input_that_panics_loses_none_of_the_items_that_it_gave() {
    let pool = Rig::new(fixed(2));
    let is_bad = |n: &usize| n % 1_000 >= 998;
    let items = (0..MANY).inspect(|n| _ = is_bad(n).then(|| fail("input")));
    let (mut map, mut results) = (pool.map(items, |n| n).batched().flatten(), Vec::new());
    while catch_unwind(AssertUnwindSafe(|| map.by_ref().for_each(|n| results.push(n)))).is_err() {}
    assert!(results.into_iter().eq((0..MANY).filter(|n| !is_bad(n))));
}

#[test]
fn a_panic_costs_its_item_alone() {
    let pool = Rig::new(fixed(2));
    let map = pool.map(0..MANY, |n| ((n % 1_000 == 999).then(|| fail("item")), n).1).batched();
    for (n, result) in map.enumerate() {
        assert_eq!(
            result.map_err(|it| it.is_panic()),
            if n % 1_000 == 999 { Err(true) } else { Ok(n) }
        );
    }
}

#[test]
fn a_panic_that_is_never_yielded_goes_to_the_handler_or_the_scope() {
    let pool = Rig::new(fixed(2));
    let (failed, has_failed) = mpsc::channel();
    let second_fails = move |n| {
        if n == 1 {
            (failed.send(()), fail("unseen")).1
        }
    };
    let mut map = pool.map(0..2, second_fails.clone()).batched();
    map.next().unwrap().unwrap();
    has_failed.recv().unwrap();
    drop(map);
    pool.at_rest();
    assert_eq!(pool.panics.take(), ["unseen"]);

    let scoped = pool.scope(|scope| {
        let mut map = scope.map(0..2, second_fails).batched();
        map.next().unwrap().unwrap();
        has_failed.recv().unwrap();
    });
    assert!(scoped.unwrap_err().is_panic());
}

#[test]
fn endless_input_stays_within_the_window() {
    for (window, most) in [(None, 8 * 512), (Some(100), 100), (Some(3), 3), (Some(0), 1)] {
        let (pool, taken) = (Rig::new(fixed(2)), Cell::new(0));
        let mut map = pool.map((0..).inspect(|_| taken.update(|it| it + 1)), |n| n).batched();
        if let Some(window) = window {
            map = map.window(window);
        }
        for (index, result) in map.take(MANY.min(300 * most)).enumerate() {
            assert_eq!(result.unwrap(), index);
            assert!(taken.get() <= index + most, "{} taken at {index}", taken.get());
        }
    }
}

#[test]
fn the_default_window_goes_by_the_cpus_and_not_by_the_most_threads() {
    let (pool, taken) =
        (Rig::in_real_time(ThreadPool::builder().growth(Growth::Adaptive)), Cell::new(0));
    let most = 4 * 512 * std::thread::available_parallelism().unwrap().get();
    let map = pool.map((0..).inspect(|_| taken.update(|it| it + 1)), |n: usize| n).batched();
    for index in map.take(10 * MANY).flatten() {
        assert!(taken.get() <= index + most, "{} taken at {index}", taken.get());
    }
}

#[test]
fn dropping_the_map_starts_no_further_item() {
    let (pool, gate) = (Rig::new(fixed(1)), Gate::default());
    let (wait, started) = (gate.task(), Arc::new(AtomicUsize::new(0)));
    let (count, taken) = (Arc::clone(&started), Arc::new(AtomicUsize::new(usize::MAX)));
    let stuck_at = Arc::clone(&taken);
    let work = move |n| {
        count.fetch_add(1, Relaxed);
        (n >= stuck_at.load(Relaxed)).then(&wait);
    };
    let pulled = Cell::new(0);
    let mut map = pool.map((0..).inspect(|&n| pulled.set(n + 1)), work).batched();
    map.nth(MANY);
    let stuck = pulled.get();
    taken.store(stuck, Relaxed);
    while pulled.get() == stuck {
        map.next();
    }
    gate.await_arrivals(1);
    drop((map, gate));
    pool.at_rest();
    assert_eq!(started.load(Relaxed), stuck + 1);
}

#[test]
fn items_and_results_that_panic_as_they_are_dropped_are_each_reported() {
    let (pool, made) = (Rig::new(fixed(2)), Cell::new(0));
    let items = (0..).map(|n| {
        made.set(n + 1);
        on_drop(move || {
            if n > MANY {
                fail("drop")
            }
        })
    });
    pool.map(items, |item| item).batched().nth(MANY);
    pool.at_rest();
    assert_eq!(pool.panics.take().len(), made.get() - MANY - 1);
}

#[test]
fn each_item_of_a_refused_batch_says_so() {
    let pool = Rig::new(fixed(2));
    let mut map = pool.map(0..2 * MANY, |n| n).batched();
    map.nth(MANY - 1);
    assert_eq!(map.size_hint(), (MANY, Some(MANY)));
    pool.shutdown();
    let rest = Vec::from_iter(map.map(|result| result.map_err(|it| it.drop_reason())));
    assert_eq!(rest.len(), MANY);
    let refused = Err(Some(DropReason::Rejected(RejectReason::ShutDown)));
    assert_eq!(rest[MANY - 1], refused);
    assert!(rest.iter().zip(MANY..).all(|(&result, n)| result == Ok(n) || result == refused));
}

#[test]
fn a_map_can_turn_batched_half_way() {
    let pool = Rig::new(fixed(2));
    let mut map = pool.map(0..1_000, |n| n);
    map.nth(9);
    assert!(map.batched().map(Result::unwrap).eq(10..1_000));
}

#[test]
fn a_worker_can_map_borrowed_items_on_its_own_pool_of_one() {
    let pool = Rig::new(fixed(1).queue_capacity(0));
    let sum = on_worker(&pool, |pool| {
        let numbers = Vec::from_iter(0..MANY);
        pool.scope(|scope| scope.map(&numbers, |n| *n).batched().flatten().sum::<usize>())
    });
    assert_eq!(sum.unwrap(), MANY * (MANY - 1) / 2);
}

#[test]
fn a_batch_that_runs_in_place_stops_after_a_slow_item() {
    let pool = Rig::new(fixed(1));
    let work = |n| {
        if n >= MANY {
            std::thread::sleep(MILLI)
        }
    };
    let tasks_for_slow_items = on_worker(&pool, move |pool| {
        let mut map = pool.map(0..MANY + 20, work).batched();
        map.nth(MANY - 1);
        let before = pool.stats().completed;
        assert_eq!(map.count(), 20);
        pool.stats().completed - before
    });
    assert!(tasks_for_slow_items >= 19, "{tasks_for_slow_items}");
}

#[test]
fn a_ready_result_waits_for_at_most_one_slow_item() {
    let (pool, taken) = (Rig::new(fixed(8)), Cell::new(0));
    let items = (0..).inspect(|_| {
        taken.update(|it| it + 1);
        pool.await_announcements();
        std::thread::sleep(2 * MILLI);
    });
    for (index, _) in pool.map(items, |n: usize| n).batched().take(10).enumerate() {
        assert!(taken.get() <= index + 2, "{} taken at {index}", taken.get());
    }
}
