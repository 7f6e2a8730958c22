//! The line for room.

use std::pin::Pin;
use std::task::Context;

use shiftwork_pool::rejection::Block;

use super::*;

#[test]
fn threads_maps_and_offers_get_room_in_arrival_order() {
    for builder in with_each_queue(1).into_iter().chain([fixed(1).queue_capacity(0)]) {
        let (pool, log) = (Rig::new(builder.rejection(Block::forever())), Log::default());
        let gate = Gate::holding(&pool, 1);
        _ = pool.try_execute(|| ());
        let mut threads = Vec::new();
        for n in [0, 3, 6] {
            let (handle, task) = (pool.handle(), log.noting(n));
            threads.push(blocked(move || handle.execute(task).unwrap()));
            line_up(&pool, Job::new(log.noting(n + 1)), Waker::noop());
            let (handle, task) = (pool.handle(), log.noting(n + 2));
            threads.push(blocked(move || handle.map([task], |it| it()).for_each(Result::unwrap)));
        }
        drop(gate);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        pool.at_rest();
        assert_eq!(log.take(), Vec::from_iter(0..9));
    }
}

#[test]
fn the_more_urgent_waiter_gets_room_first() {
    let builder = fixed(1).queue_capacity(0).priorities(true).rejection(Block::forever());
    let (pool, log) = (Rig::new(builder), Log::default());
    let gate = Gate::holding(&pool, 1);
    let threads = [(0, 3), (-1, 5), (2, 0), (0, 4), (1, 2), (2, 1)].map(|(priority, turn)| {
        let (pool, task) = (pool.handle(), log.noting(turn));
        blocked(move || pool.task().priority(priority).execute(task).unwrap())
    });
    drop(gate);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    pool.at_rest();
    assert_eq!(log.take(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_freed_place_is_the_first_waiters_before_any_newcomer_can_take_it() {
    for pool in with_each_queue(1).map(Rig::new) {
        let (_gate, queued) = (Gate::holding(&pool, 1), pool.submit(|| ()).unwrap());
        let wakes = [(); 3].map(|()| {
            let (waker, wakes) = counting_waker();
            line_up(&pool, Job::new(|| ()), &waker);
            wakes
        });
        assert_eq!(pool.counts().queued, 1);
        queued.cancel();
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Full);
        assert_eq!(wakes.map(|wakes| wakes.len()), [1, 0, 0]);
    }
}

#[test]
fn a_task_that_keeps_resubmitting_itself_does_not_keep_a_waiter_out() {
    fn again(pool: PoolHandle, served: Log<()>) {
        if served.len() == 0 {
            pool.execute_with(pool.clone(), |pool| again(pool, served)).unwrap();
        }
    }
    for builder in with_each_queue(1).into_iter().chain([fixed(1).queue_capacity(0)]) {
        let pool = Rig::new(builder.rejection(Block::forever()));
        let (served, gate) = (Log::default(), Gate::default());
        let (wait, log) = (gate.task(), served.clone());
        pool.execute_with(pool.handle(), move |pool| (wait(), again(pool, log)).0).unwrap();
        _ = pool.try_execute(|| ());
        (0..3).for_each(|_| line_up(&pool, Job::new(|| ()), Waker::noop()));
        line_up(&pool, Job::new(served.noting(())), Waker::noop());
        drop(gate);
        assert!(pool.at_rest().completed < 100);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn one_place_wakes_one_of_many_blocked_submitters() {
    let builder = fixed(1).queue_capacity(1).priorities(true).rejection(Block::forever());
    let (pool, files) = (Rig::new(builder), Log::default());
    let (first, rest) = (Gate::holding(&pool, 1), Gate::default());
    pool.execute(rest.task()).unwrap();
    let threads = Vec::from_iter((0..20).map(|n| {
        let (pool, files) = (pool.handle(), files.clone());
        blocked(move || {
            files.push(status_file().unwrap());
            pool.task().priority(n % 3).execute(|| ()).unwrap();
        })
    }));
    let files = files.take();
    let before = Vec::from_iter(files.iter().map(|file| await_sleep(file)));
    drop(first);
    eventually(|| threads[2].is_finished());
    let woken = (0..20).filter(|&n| scheduling(&files[n]) != before[n]);
    assert_eq!(Vec::from_iter(woken), [2]);
    drop(rest);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn a_handle_keeps_only_its_latest_waker_and_none_after_its_drop() {
    let pool = Rig::new(fixed(1));
    let (gate, alive) = (Gate::holding(&pool, 1), std::sync::Arc::new(()));
    let [mut kept, mut dropped] = [(); 2].map(|()| pool.submit(|| ()).unwrap());
    let woken = Log::default();
    for n in 0..1000 {
        let (share, woken) = (alive.clone(), woken.clone());
        let waker = waker(move || (woken.push(n), &share).0);
        let handle = if n % 2 == 0 { &mut kept } else { &mut dropped };
        assert!(Pin::new(handle).poll(&mut Context::from_waker(&waker)).is_pending());
    }
    assert_eq!(std::sync::Arc::strong_count(&alive), 3);
    drop(dropped);
    assert_eq!(std::sync::Arc::strong_count(&alive), 2);
    drop((gate, pool));
    assert_eq!(woken.take(), [998]);
}
