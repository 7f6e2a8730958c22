//! The lazy map.

use std::cell::Cell;

use shiftwork_pool::*;

use crate::rig::*;

#[test]
fn every_item_gives_its_result_in_order_under_every_policy() {
    for capacity in [0, 1, 100] {
        for pool in with_each_policy(|| fixed(2).queue_capacity(capacity)).map(Rig::new) {
            assert!(pool.map(0..100, |n| n * 2).map(Result::unwrap).eq((0..200).step_by(2)));
        }
    }
}

#[test]
fn an_endless_map_with_a_slow_first_item_stays_in_its_window() {
    let (pool, gate, taken) = (Rig::new(fixed(3)), Gate::default(), Log::default());
    let (handle, wait, log) = (pool.handle(), gate.task(), taken.clone());
    let consumer = blocked(move || {
        let items = (0..).inspect(|_| log.push(()));
        let results = handle.map(items, move |n| ((n == 0).then(&wait), n).1).window(8);
        for (index, result) in results.take(20).enumerate() {
            assert_eq!(result.unwrap(), index);
            assert!(log.len() <= index + 8, "{} taken at {index}", log.len());
        }
    });
    eventually(|| pool.stats().completed == 7);
    assert_eq!(taken.len(), 8);
    drop(gate);
    consumer.join().unwrap();
    assert_eq!(pool.at_rest().submitted, 27);
}

#[test]
fn a_map_takes_nothing_until_asked_and_then_twice_the_threads() {
    for (window, taken_for_first) in [(None, 6), (Some(0), 1), (Some(usize::MAX), 50)] {
        let (pool, taken) = (Rig::new(fixed(3)), Cell::new(0));
        let mut map = pool.map((0..50).inspect(|_| taken.update(|it| it + 1)), |n| n);
        if let Some(window) = window {
            map = map.window(window);
        }
        assert_eq!((taken.get(), map.size_hint()), (0, (50, Some(50))));
        assert_eq!(map.next().unwrap().unwrap(), 0);
        assert_eq!((taken.get(), map.size_hint()), (taken_for_first, (49, Some(49))));
        assert!(map.by_ref().count() == 49 && map.next().is_none());
    }
}

#[test]
fn dropping_a_map_cancels_the_queued_and_the_running() {
    let (pool, started) = (Rig::new(fixed(1)), Log::default());
    let log = started.clone();
    let work = move |n| (log.push(n), (n > 0).then(|| CancelToken::current().sleep(HOUR))).0;
    let mut map = pool.map(0.., work).window(5);
    map.next().unwrap().unwrap();
    eventually(|| started.len() == 2);
    drop(map);
    assert_eq!((pool.at_rest().cancelled, started.take()), (3, vec![0, 1]));
}

#[test]
fn an_unordered_map_passes_a_slow_item() {
    let (pool, gate) = (Rig::new(fixed(2)), Gate::default());
    let wait = gate.task();
    let map = pool.map(0..50, move |n| ((n == 0).then(&wait), n).1).window(3).unordered();
    let mut results = map.map(Result::unwrap);
    assert!(results.by_ref().take(49).eq(1..50));
    drop(gate);
    assert!(results.eq([0]));
}

#[test]
fn a_panic_is_one_items_result() {
    let pool = Rig::new(fixed(2));
    let results = pool.map(0..4, |n| {
        if n == 1 {
            fail("item")
        }
    });
    assert!(results.map(|result| result.is_ok()).eq([true, false, true, true]));
}

#[test]
fn after_shutdown_each_remaining_item_gives_an_error_in_its_place() {
    let pool = Rig::new(fixed(1));
    let mut map = pool.map(0..5, |n| n).window(3);
    map.next().unwrap().unwrap();
    pool.shutdown();
    let refused = Err(Some(DropReason::Rejected(RejectReason::ShutDown)));
    let rest: Vec<_> = map.map(|it| it.map_err(|error| error.drop_reason())).collect();
    assert_eq!(rest, [Ok(1), Ok(2), refused, refused]);
}

#[test]
fn a_map_on_the_pools_only_worker_makes_progress() {
    for builder in with_each_queue(1).into_iter().chain([fixed(1), fixed(1).queue_capacity(0)]) {
        let sums = on_worker(&Rig::new(builder), |pool| {
            let maps = [pool.map(1..=20, |n| n), pool.map(1..=20, |n| n).unordered()];
            maps.map(|map| map.map(Result::unwrap).sum::<i32>())
        });
        assert_eq!(sums, [210; 2]);
    }
}

#[test]
fn an_unordered_map_yields_a_ready_result_instead_of_waiting_for_room() {
    for pool in with_each_queue(1).map(Rig::new) {
        let gate = Gate::default();
        let wait = gate.task();
        let mut map = pool.map(0.., move |n| ((n > 0).then(&wait), n).1).window(9).unordered();
        assert_eq!(map.next().unwrap().unwrap(), 0);
    }
}

#[test]
fn a_scoped_map_borrows_and_may_be_leaked() {
    let (pool, words) = (Rig::new(fixed(2)), ["one", "three"].map(String::from));
    let (extra, ran) = (10, Log::default());
    let lengths = pool.scope(|scope| {
        let mut leaked = scope.map(0.., |n| ran.push(n)).window(4);
        leaked.next();
        leak(leaked);
        scope.map(&words, |word| word.len() + extra).collect::<Result<Vec<_>, _>>()
    });
    assert_eq!((lengths.unwrap().unwrap(), ran.sorted()), (vec![13, 15], vec![0, 1, 2, 3]));
}

#[test]
fn a_map_that_is_dropped_half_way_fails_no_scope() {
    for is_batched in [false, true] {
        let (pool, started) = (Rig::new(fixed(1)), Log::default());
        let work = |n| (started.push(n), n > 0 && CancelToken::current().sleep(HOUR).is_ok()).1;
        let take_one = |map: Map<'_, _, bool>| {
            let mut map = if is_batched { map.batched() } else { map }.window(5);
            map.next().unwrap().unwrap();
            eventually(|| started.len() == 2);
            started.take()
        };
        assert_eq!(pool.scope(|scope| take_one(scope.map(0.., work))).unwrap(), [0, 1]);
        let tried = pool.try_scope(|scope| {
            take_one(scope.map(0.., |n| Ok::<_, ()>(work(n))));
            Ok(scope.submit(|| Ok("goes on")).join().unwrap())
        });
        assert_eq!(tried.unwrap(), Ok("goes on"));
    }
}

#[test]
fn a_map_can_turn_unordered_half_way() {
    let (pool, gate) = (Rig::new(fixed(2)), Gate::default());
    let wait = gate.task();
    let mut map = pool.map(0..9, move |n| ((n == 1).then(&wait), n).1).window(3);
    assert_eq!(map.next().unwrap().unwrap(), 0);
    let mut results = map.unordered().map(Result::unwrap);
    assert!(results.by_ref().take(7).eq(2..9));
    drop(gate);
    assert!(results.eq([1]));
}

#[test]
fn a_spent_map_does_not_keep_the_panic_handler() {
    let witness = std::sync::Arc::new(());
    let in_handler = witness.clone();
    let pool = fixed(1).on_panic(move |_| _ = in_handler.clone()).build().unwrap();
    let handle = pool.handle();
    let mut map = handle.map(0..1, |_| fail("the last item"));
    assert!(map.next().unwrap().is_err());
    drop(pool);
    assert_eq!(std::sync::Arc::strong_count(&witness), 1);
}
