//! A pool's own running tasks are still inside it while it ends.

use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread;

use super::*;
use crate::awaiting::Polled;

fn walk(pool: PoolHandle, depth: u32) {
    for _ in 0..2 * u32::from(depth > 0) {
        pool.execute_with(pool.clone(), move |pool| walk(pool, depth - 1)).unwrap();
    }
}

#[test]
fn a_tree_is_walked_whole_however_the_pool_ends() {
    for end in GRACEFUL_ENDS {
        let builders = [
            fixed(1),
            sized(0, 4),
            fixed(2).priorities(true),
            fixed(2).growth(Growth::QueueFirst),
            sized(1, 4).growth(Growth::Adaptive),
            fixed(2).queue_capacity(0).rejection(Block::forever()),
            fixed(2).queue(array(2)).rejection(CallerRuns),
        ];
        for builder in builders {
            let ((), stats) = during_end(builder, end, |pool| walk(pool, 6));
            assert_eq!((stats.submitted, stats.completed), (127, 127));
        }
    }
}

#[test]
fn lanes_maps_scopes_and_futures_work_two_deep_in_a_pool_that_is_ending() {
    fn all_forms(pool: PoolHandle, depth: u32) -> u32 {
        let part = move |pool| if depth == 0 { 1 } else { all_forms(pool, depth - 1) };
        let parts = || [pool.clone(), pool.clone()];
        let lanes = pool.lanes::<u32>().max_running(1).build().unwrap();
        let in_lane = lanes.task(depth).submit_with(pool.clone(), part).unwrap().join();
        let mapped: Result<u32, _> = pool.map(parts(), part).sum();
        let batched: Result<u32, _> = pool.map(parts(), part).batched().sum();
        let scoped = pool.scope(|scope| scope.submit(|| part(pool.clone())).unwrap().join());
        let same = pool.clone();
        let awaited = Polled::new(pool.submit_async(move || part(same))).finish().unwrap().join();
        [in_lane, mapped, batched, scoped.unwrap(), awaited].map(Result::unwrap).iter().sum()
    }
    for end in GRACEFUL_ENDS {
        for builder in [fixed(1), fixed(3)] {
            assert_eq!(during_end(builder, end, |pool| all_forms(pool, 1)).0, 7 * 7);
        }
    }
}

#[test]
fn the_pool_still_grows_for_children_and_keeps_those_threads_until_all_is_done() {
    let ((), stats) = during_end(fixed(3), drop, |pool| {
        for _ in 0..20 {
            drop(Gate::holding(&pool, 2));
            eventually(|| pool.stats().idle == 2);
        }
    });
    assert_eq!((stats.completed, stats.threads_started), (41, 3));
}

#[test]
fn a_child_meets_the_usual_capacity_and_policy() {
    let (refused, _) = during_end(fixed(1).queue_capacity(1), drop, |pool| {
        pool.execute(|| ()).unwrap();
        refusal(pool.execute(|| ()))
    });
    assert_eq!(refused, RejectReason::Full);
}

#[test]
fn everyone_else_is_refused_and_after_shutdown_now_the_pools_own_tasks_too() {
    let (refusals, _) = during_end(fixed(2), drop, |pool| {
        pool.execute(|| ()).unwrap();
        let (stranger, other) = (pool.clone(), pool.clone());
        let from_thread = thread::spawn(move || refusal(stranger.execute(|| ()))).join().unwrap();
        let from_pool = on_worker(&ThreadPool::new(1), move |_| refusal(other.execute(|| ())));
        drop(pool.shutdown_now());
        [from_thread, from_pool, refusal(pool.execute(|| ()))]
    });
    assert_eq!(refusals, [RejectReason::ShutDown; 3]);
}

#[test]
fn a_stop_hook_cannot_keep_the_pool_going() {
    let refusals = Log::default();
    let log = refusals.clone();
    let pool = Rig::reentrant(|pool| {
        fixed(1).on_thread_stop(move || log.push(refusal(pool.execute(|| ()))))
    });
    pool.prestart().unwrap();
    drop(pool);
    assert_eq!(refusals.take(), [RejectReason::ShutDown]);
}

#[test]
fn a_task_that_runs_on_its_submitter_is_inside_the_pool_too() {
    let (pool, inside) =
        (Rig::new(fixed(1).queue_capacity(0).rejection(CallerRuns)), Gate::default());
    let (gate, handle, wait) = (Gate::holding(&pool, 1), pool.handle(), inside.task());
    let parent = move |pool: PoolHandle| (wait(), pool.submit(|| 7).unwrap().join().unwrap()).1;
    let caller = thread::spawn(move || handle.submit_with(handle.clone(), parent).unwrap());
    inside.await_arrivals(1);
    pool.shutdown();
    drop(gate);
    eventually(|| pool.stats().threads == 0);
    assert!(!pool.is_terminated());
    drop(inside);
    assert_eq!(caller.join().unwrap().join().unwrap(), 7);
}

#[test]
fn a_tasks_future_and_an_offer_keep_their_places_in_the_line() {
    let (pool, gate, ran) = (Rig::new(fixed(1).queue_capacity(0)), Gate::default(), Log::default());
    let (wait, note) = (gate.task(), ran.noting("future"));
    let parent =
        pool.submit_with(pool.handle(), move |pool| (Polled::pending(pool.run(note)), wait()).0);
    gate.await_arrivals(1);
    assert!(pool.offer_in_turn(Job::new(ran.noting("offer")), Waker::noop()).is_pending());
    let stranger = Polled::pending(pool.run(ran.noting("stranger")));
    pool.shutdown();
    assert!(stranger.woken().is_err());
    drop(gate);
    assert!(pool.await_termination(HOUR));
    assert_eq!(ran.take(), ["future", "offer"]);
    drop(parent);
}

#[test]
fn a_task_that_resubmits_itself_ends_when_it_looks_or_when_the_time_is_up() {
    fn again(pool: PoolHandle, looks: bool) {
        if !(looks && pool.is_shutdown()) {
            _ = pool.execute_with(pool.clone(), move |pool| again(pool, looks));
        }
    }
    let _watchdog = Watchdog::start();
    for (looks, timeout) in [(true, HOUR), (false, 10 * MILLI)] {
        let pool = ThreadPool::new(2);
        let handle = pool.handle();
        again(pool.handle(), looks);
        assert_eq!(pool.shutdown_timeout(timeout).is_complete(), looks);
        assert!(handle.await_termination(HOUR));
    }
}

#[test]
fn watchers_hear_of_each_more_abrupt_end_while_they_can_still_offer() {
    use ExecutorEnd::*;
    type Watcher = Arc<dyn Fn(ExecutorEnd) + Send + Sync>;
    let (_watchdog, heard) = (Watchdog::start(), Arc::new(Mutex::new(Vec::new())));
    let watch = |pool: PoolHandle| {
        let (heard, same) = (Arc::clone(&heard), pool.clone());
        let watcher: Watcher = Arc::new(move |end| {
            heard.lock().unwrap().push((end, same.offer(Job::new(|| ())).is_ok()))
        });
        pool.watch_end(Arc::downgrade(&watcher));
        watcher
    };
    let (pool, other) = (ThreadPool::new(1), ThreadPool::new(1));
    let (handle, _first) = (pool.handle(), watch(pool.handle()));
    drop((watch(pool.handle()), pool));
    let _late = watch(handle.clone());
    assert_eq!(heard.lock().unwrap().split_off(0), [(Dropped, true), (Dropped, false)]);
    drop(_late);
    handle.shutdown();
    drop(handle.shutdown_now());
    handle.shutdown();
    assert_eq!(heard.lock().unwrap().split_off(0), [(ShutDown, false), (ShutDownNow, false)]);
    let _watcher = watch(other.handle());
    assert!(other.shutdown_timeout(HOUR).is_complete());
    assert_eq!(heard.lock().unwrap().split_off(0), [(ShutDown, true)]);
}

#[test]
fn a_child_does_not_wait_for_good_for_the_factory_that_another_is_in() {
    let (factory, first, second) = (Gate::default(), Gate::default(), Gate::default());
    let wait = factory.task();
    let spawn = move |new: NewThread| {
        if new.number() > 1 {
            wait();
        }
        std::thread::Builder::new().spawn(|| new.run())
    };
    let pool = Rig::new(fixed(1).queue_capacity(0).rejection(CallerRuns).thread_factory(spawn));
    let worker = Gate::holding(&pool, 1);
    let [in_factory, beside_it] = [&first, &second].map(|gate| {
        let (handle, wait) = (pool.handle(), gate.task());
        let parent = move |pool: PoolHandle| (wait(), pool.execute(|| ()).unwrap()).1;
        let guest =
            std::thread::spawn(move || handle.execute_with(handle.clone(), parent).unwrap());
        gate.await_arrivals(1);
        guest
    });
    pool.shutdown();
    drop(worker);
    eventually(|| pool.stats().threads == 0);
    drop(first);
    factory.await_arrivals(1);
    drop(second);
    beside_it.join().unwrap();
    drop(factory);
    in_factory.join().unwrap();
}
