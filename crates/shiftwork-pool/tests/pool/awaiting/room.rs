//! Waiting for room in the pool's one line.

use shiftwork_pool::rejection::Block;

use super::*;

#[test]
fn a_future_waits_for_room_whatever_the_policy_and_is_no_rejection() {
    for capacity in [0, 1] {
        for pool in with_each_policy(|| fixed(1).name("p").queue_capacity(capacity)).map(Rig::new) {
            let gate = fill(&pool, capacity);
            let run = Polled::pending(pool.run(thread_name));
            let submit = Polled::pending(pool.submit_async(thread_name));
            pool.clock.advance(HOUR);
            assert!(!run.was_woken() && !submit.was_woken());
            assert_eq!(pool.counts().queued, capacity);

            drop(gate);
            assert_eq!(run.woken().unwrap(), "p-1");
            assert_eq!(submit.woken().unwrap().join().unwrap(), "p-1");
            let end = pool.at_rest();
            assert_eq!((end.submitted, end.completed), (3 + capacity as u64, end.submitted));
        }
    }
}

#[test]
fn futures_do_nothing_until_polled_and_outlive_their_handle() {
    fn spawnable<F: Future + Send + 'static>(future: F) -> F {
        future
    }
    let pool = Rig::new(fixed(1));
    let (run, submit) = {
        let handle = pool.handle();
        (spawnable(handle.task().name("n").run(|| 1)), spawnable(handle.submit_async(|| 2)))
    };
    drop((spawnable(pool.terminated()), pool.run(|| 3), pool.submit_async(|| 4)));
    assert_eq!((pool.counts().submitted, pool.counts().threads), (0, 0));
    assert_eq!(Polled::new(run).finish().unwrap(), 1);
    assert_eq!(Polled::new(submit).ready().unwrap().join().unwrap(), 2);
}

#[test]
fn submit_async_resolves_when_the_task_is_accepted_not_when_it_runs() {
    for pool in with_each_queue(1).map(Rig::new) {
        let _gate = Gate::holding(&pool, 1);
        let queued = Polled::new(pool.submit_async(|| ())).ready().unwrap();
        let waiting = Polled::pending(pool.submit_async(|| ()));
        assert!(queued.cancel());
        assert!(!waiting.woken().unwrap().is_finished());
        assert_eq!(pool.counts().queued, 1);
    }
}

#[test]
fn a_panic_is_the_result_of_run() {
    let pool = Rig::new(fixed(1));
    assert!(Polled::new(pool.run(|| fail("oops"))).finish().unwrap_err().is_panic());
}

#[test]
fn futures_that_nobody_polls_keep_their_turn_and_hold_up_nobody() {
    for (pool, capacity) in queues_of_one_and_none() {
        let (gate, order) = (fill(&pool, capacity), Log::default());
        let _first = Polled::pending(pool.run(order.noting(1)));
        let (handle, second) = (pool.handle(), order.noting(2));
        let thread = blocked(move || handle.task().rejection(Block::forever()).execute(second));
        let _third = Polled::pending(pool.submit_async(order.noting(3)));
        let last = Polled::pending(pool.run(order.noting(4)));
        drop(gate);
        last.woken().unwrap();
        thread.join().unwrap().unwrap();
        assert_eq!(order.take(), [1, 2, 3, 4]);
    }
}

#[test]
fn one_place_wakes_one_future() {
    let pool = Rig::new(fixed(1).queue_capacity(1));
    let (_gate, queued) = (Gate::holding(&pool, 1), pool.submit(|| ()).unwrap());
    let waiting = [(); 3].map(|()| Polled::pending(pool.submit_async(|| ())));
    queued.cancel();
    assert_eq!(waiting.each_ref().map(Polled::was_woken), [true, false, false]);
}

#[test]
fn an_urgent_future_passes_the_others_in_the_line() {
    let pool = Rig::new(fixed(1).queue_capacity(0).priorities(true));
    let (gate, order) = (fill(&pool, 0), Log::default());
    let runs = [0, 2, 1].map(|n| Polled::pending(pool.task().priority(n).run(order.noting(n))));
    drop(gate);
    runs.into_iter().for_each(|run| run.woken().unwrap());
    assert_eq!(order.take(), [2, 1, 0]);
}

#[test]
fn a_task_that_can_never_be_taken_is_an_error_at_once() {
    let pool = Rig::new(fixed(1));
    let run = Polled::new(pool.task().priority(1).run(|| ())).ready().unwrap_err();
    assert_eq!(run.drop_reason(), Some(DropReason::Rejected(RejectReason::NoPriorities)));
    let submit = Polled::new(pool.task().priority(1).submit_async(|| ())).ready();
    assert_eq!((refusal(submit), pool.counts().rejected), (RejectReason::NoPriorities, 2));

    let threadless = Rig::new(fixed(1).thread_factory(|_| Err(std::io::Error::other("none"))));
    let submit = Polled::new(threadless.submit_async(|| ())).ready();
    assert_eq!(refusal(submit), RejectReason::NoThread);
}

#[test]
fn a_future_that_waits_for_its_lane_holds_up_no_other_lane() {
    let pool = Rig::new(fixed(2));
    let lanes = pool.lanes().max_running(1).max_queued(0).build().unwrap();
    let gate = Gate::default();
    lanes.task('a').execute(gate.task()).unwrap();
    let held = Polled::pending(lanes.task('a').run(|| 'a'));
    assert_eq!(Polled::new(lanes.task('b').run(|| 'b')).finish().unwrap(), 'b');
    assert!(!held.was_woken());
    drop(gate);
    assert_eq!(held.woken().unwrap(), 'a');
}

#[test]
fn a_start_deadline_counts_from_the_first_poll_and_acts_in_the_line() {
    for (pool, capacity) in queues_of_one_and_none() {
        let _gate = fill(&pool, capacity);
        let hasty = || pool.task().start_within(SECOND);
        let futures = (hasty().run(|| ()), hasty().submit_async(|| ()));
        pool.clock.advance(HOUR);
        let (run, submit) = (Polled::pending(futures.0), Polled::pending(futures.1));
        pool.clock.advance(SECOND);
        assert!(!run.was_woken() && !submit.was_woken());
        pool.clock.advance(NANO);
        assert_eq!(run.woken().unwrap_err().drop_reason(), Some(DropReason::Expired));
        assert_eq!((why(submit.woken().unwrap()), pool.counts().expired), (DropReason::Expired, 2));
    }
}

#[test]
fn a_token_ends_the_wait_of_a_future() {
    for (pool, capacity) in queues_of_one_and_none() {
        let (_gate, source) = (fill(&pool, capacity), CancelSource::new());
        let run = Polled::pending(pool.task().token(&source.token()).run(|| ()));
        let submit = Polled::pending(pool.task().token(&source.token()).submit_async(|| ()));
        source.cancel();
        assert!(run.woken().unwrap_err().is_cancelled());
        assert_eq!(why(submit.woken().unwrap()), DropReason::Cancelled);
        assert_eq!(pool.counts().cancelled, 2);
    }
}

#[test]
fn either_shutdown_wakes_every_waiter_with_an_error() {
    let shut_down = Some(DropReason::Rejected(RejectReason::ShutDown));
    for stop in [PoolHandle::shutdown, |pool: &PoolHandle| drop(pool.shutdown_now())] {
        for (pool, capacity) in queues_of_one_and_none() {
            let _gate = fill(&pool, capacity);
            let run = Polled::pending(pool.run(|| ()));
            let submit = Polled::pending(pool.submit_async(|| ()));
            stop(&pool);
            assert_eq!(run.woken().unwrap_err().drop_reason(), shut_down);
            assert_eq!(refusal(submit.woken()), RejectReason::ShutDown);

            assert_eq!(Polled::new(pool.run(|| ())).ready().unwrap_err().drop_reason(), shut_down);
            assert_eq!(
                refusal(Polled::new(pool.submit_async(|| ())).ready()),
                RejectReason::ShutDown
            );
            assert_eq!(pool.counts().rejected, 4);
        }
    }
}

#[test]
fn a_waker_may_call_the_pool_and_panic() {
    let pool = Rig::new(fixed(1).queue_capacity(0));
    let (gate, handle) = (fill(&pool, 0), pool.handle());
    let hostile = waker(move || (handle.stats(), fail("waker")).1);
    let (mut run, mut submit) = (Polled::new(pool.run(|| 1)), Polled::new(pool.submit_async(|| 2)));
    assert!(run.poll_with(&hostile).is_pending() && submit.poll_with(&hostile).is_pending());
    drop(gate);
    eventually(|| pool.panics.len() == 2);
    assert_eq!((run.ready().unwrap(), submit.ready().unwrap().join().unwrap()), (1, 2));
    assert_eq!(pool.panics.take(), ["waker"; 2]);
}

#[test]
fn many_async_tasks_share_a_short_queue() {
    let pool = Rig::in_real_time(fixed(2).queue_capacity(2));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let tasks = Vec::from_iter((0..500).map(|n| runtime.spawn(pool.run(move || n))));
    for (task, n) in tasks.into_iter().zip(0..) {
        assert_eq!(runtime.block_on(task).unwrap().unwrap(), n);
    }
}
