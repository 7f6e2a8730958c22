//! The limit, together with the other features.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use shiftwork_pool::rejection::*;

use super::*;

#[test]
fn a_pool_at_its_limit_with_a_full_queue_is_full_under_every_policy() {
    let outcomes = with_each_policy(|| adaptive(2, 9).queue_capacity(1)).map(|builder| {
        let pool = Rig::new(builder);
        let _gate = Gate::holding(&pool, 2);
        pool.execute(|| ()).unwrap();
        let handle = pool.handle();
        let submitter = thread::spawn(move || handle.execute(|| ()));
        eventually(|| submitter.is_finished() || pool.stats().waiting_for_room == 1);
        let it = pool.stats();
        assert_eq!((it.threads, it.queued), (2, 1));
        [it.rejected + it.waiting_for_room as u64, it.completed, it.discarded, it.evicted]
    });
    let [refused_or_waits, ran, discarded, evicted] =
        [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]];
    assert_eq!(outcomes[..5], [refused_or_waits, ran, discarded, evicted, refused_or_waits]);
}

#[test]
fn resting_threads_make_no_room() {
    let pool = Rig::new(adaptive(3, 3).queue_capacity(0));
    let tasks = Turnstile::with_tasks(&pool, 3);
    lower_limit(&pool, 1);
    assert_eq!(tasks.end(&pool, 2), 1);
    assert_eq!((refusal(pool.execute(|| ())), pool.counts().idle), (RejectReason::Full, 2));
}

#[test]
fn refused_tasks_raise_the_limit_though_nothing_is_queued() {
    let (pool, tasks) = (Rig::new(adaptive(1, 16).queue_capacity(0)), Turnstile::default());
    for _ in 0..200 {
        while pool.execute(tasks.task()).is_ok() {}
        pool.clock.advance(TICK);
        tasks.end(&pool, usize::MAX);
    }
    assert_eq!(pool.stats().peak_threads, 16);
}

#[test]
fn blocked_submitters_raise_the_limit_and_get_the_new_room() {
    for queue in [|it: PoolBuilder| it.queue_capacity(1), |it: PoolBuilder| it.queue(array(1))] {
        let pool = Rig::new(queue(adaptive(1, 4).rejection(Block::forever())));
        let tasks = Turnstile::with_tasks(&pool, 2);
        let submit = |(pool, task): (PoolHandle, _)| thread::spawn(move || pool.execute(task));
        let submitters = [(); 3].map(|()| submit((pool.handle(), tasks.task())));
        eventually(|| pool.stats().waiting_for_room == 3);
        pool.clock.advance(5 * SECOND);
        submitters.into_iter().for_each(|it| it.join().unwrap().unwrap());
        assert_eq!((tasks.held(&pool), pool.counts().queued), (4, 1));
    }
}

#[test]
fn a_future_that_waits_for_room_raises_the_limit() {
    let pool = Rig::new(adaptive(1, 2).queue_capacity(0));
    let (_gate, mut context) = (Gate::holding(&pool, 1), Context::from_waker(Waker::noop()));
    let mut answer = pin!(pool.run(|| 42));
    assert!(answer.as_mut().poll(&mut context).is_pending());
    assert_eq!(pool.threads_after(SECOND), 2);
    loop {
        match answer.as_mut().poll(&mut context) {
            Poll::Ready(answer) => break assert_eq!(answer.unwrap(), 42),
            Poll::Pending => thread::yield_now(),
        }
    }
}

#[test]
fn a_map_with_the_default_window_can_reach_the_ceiling() {
    let (pool, gate) = (Rig::new(adaptive(1, 12).queue_capacity(2)), Gate::default());
    let (handle, wait) = (pool.handle(), gate.task());
    let mapper = thread::spawn(move || {
        Vec::from_iter(handle.map(0..40, move |item| (wait(), item).1).map(Result::unwrap))
    });
    while pool.stats().active < 12 {
        eventually(|| pool.stats().waiting_for_room == 1);
        pool.clock.advance(100 * MILLI);
        assert!(pool.clock.elapsed() < 5 * SECOND);
    }
    drop(gate);
    assert_eq!(mapper.join().unwrap(), Vec::from_iter(0..40));
}

#[test]
fn tasks_that_their_lane_holds_back_do_not_raise_the_limit() {
    let (pool, gate) = (Rig::new(adaptive(1, 4)), Gate::default());
    let lanes = pool.lanes::<u8>().max_running(1).max_queued(3).build().unwrap();
    (0..4).for_each(|_| lanes.task(0).execute(gate.task()).unwrap());
    for _ in 0..100 {
        assert_eq!(refusal(lanes.task(0).execute(|| ())), RejectReason::Full);
        pool.clock.advance(TICK);
    }
    assert_eq!(pool.stats().thread_limit, 1);

    (1..9).for_each(|key| lanes.task(key).execute(gate.task()).unwrap());
    assert_eq!((pool.threads_after(5 * SECOND), lanes.running(&0)), (4, 1));
}

#[test]
fn a_pool_that_sheds_grows_until_it_need_not() {
    let (pool, tasks) = (Rig::new(adaptive(1, 64).shedding(Shedding::new())), Turnstile::default());
    let shed_in_two_seconds = || {
        let before = pool.stats().shed;
        for _ in 0..200 {
            (0..12).for_each(|_| pool.execute(tasks.task()).unwrap());
            tasks.held(&pool);
            pool.clock.advance(TICK);
            tasks.end(&pool, usize::MAX);
        }
        pool.stats().shed - before
    };
    assert!(shed_in_two_seconds() > 0);
    assert_eq!(shed_in_two_seconds(), 0);
}
