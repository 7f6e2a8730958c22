//! Running in place does not confuse who holds what, and slow user code holds up no deadline.

use std::sync::mpsc;
use std::thread;

use shiftwork_pool::rejection::*;

use super::*;

#[test]
fn a_plain_task_that_a_serial_lanes_task_lets_go_may_join_that_lane() {
    for builder in [fixed(1).rejection(Block::forever()), fixed(1).rejection(CallerRuns)] {
        let pool = Rig::new(builder.queue_capacity(0));
        let (lanes, handle) = (pool.lanes().max_running(1).build().unwrap(), pool.handle());
        let join_lane = |lanes: Lanes<u8>| lanes.task(0).submit(|| 7).unwrap().join().unwrap();
        let parent = move |lanes| handle.submit_with(lanes, join_lane).unwrap();
        let child = lanes.task(0).submit_with(lanes.clone(), parent).unwrap().join().unwrap();
        assert_eq!(child.join().unwrap(), 7);
    }
}

#[test]
fn a_lanes_task_on_its_submitter_never_waits_for_room_in_its_own_lane() {
    let pool = Rig::new(fixed(1).queue_capacity(0).rejection(Block::forever()));
    let (gate, ran) = (Gate::holding(&pool, 1), Log::default());
    let lanes = pool.lanes().max_running(1).max_queued(1).build().unwrap();
    let follow_ups = [ran.noting(1), ran.noting(2)];
    let parent =
        |lanes: Lanes<u8>| follow_ups.into_iter().for_each(|it| lanes.task(0).execute(it).unwrap());
    lanes.task(0).rejection(CallerRuns).execute_with(lanes.clone(), parent).unwrap();
    drop(gate);
    pool.wait_idle();
    assert_eq!(ran.take(), [1, 2]);
}

fn overflowing_into(spare: &Rig) -> Rig {
    let spare = spare.handle();
    let overflow = move |job, pool: &FullPool<'_>| {
        spare.offer(job).or_else(|rejected| pool.evict_for(rejected.into_inner())).into()
    };
    Rig::new(fixed(1).queue_capacity(1).rejection(overflow))
}

#[test]
fn a_forwarded_task_is_run_by_a_joiner_and_cancelled_in_the_pool_that_has_it() {
    let spare = Rig::new(fixed(1).queue_capacity(1));
    let pool = overflowing_into(&spare);
    let _gate = Gate::holding(&pool, 1);
    pool.execute(|| ()).unwrap();
    assert_eq!(on_worker(&pool, |pool| on_handle(&pool)), 7);

    let _spare_gate = Gate::holding(&spare, 1);
    let forwarded = pool.submit(|| ()).unwrap();
    let turned_back = pool.submit(|| ()).unwrap();
    assert_eq!((spare.counts().queued, pool.counts().queued), (1, 1));
    assert!(forwarded.cancel() && turned_back.cancel());
    assert_eq!((spare.counts().queued, pool.counts().queued), (0, 0));
}

fn on_handle(pool: &PoolHandle) -> u8 {
    pool.submit(|| 7).unwrap().join().unwrap()
}

#[test]
fn stuck_fallbacks_and_callbacks_hold_up_no_other_tasks_deadline() {
    let (pool, stuck) = (Rig::in_real_time(fixed(2)), Gate::default());
    // If the limit passes before the callback is there, that runs on the worker. So this tries again.
    let is_in_time = |doublings: u32| {
        let (callback, hold) = (stuck.task(), stuck.task());
        let ((tell, told), (pass_on, verdict)) = (mpsc::channel(), mpsc::channel());
        let with_callback = move || {
            let worker = thread::current().id();
            let _watch = CancelToken::current().on_cancel(move || {
                let is_elsewhere = thread::current().id() != worker;
                [tell, pass_on].iter().for_each(|it| it.send(is_elsewhere).unwrap());
                is_elsewhere.then(callback);
            });
            told.recv().unwrap().then(hold);
        };
        pool.task().run_within(MILLI * (1 << doublings)).execute(with_callback).unwrap();
        verdict.recv().unwrap()
    };
    assert!((0..15).any(is_in_time));
    stuck.await_arrivals(2);

    let other_worker = Gate::holding(&pool, 1);
    for _ in 0..5 {
        pool.task().start_within(MILLI).execute_or_else(stuck.task(), drop, |wait, _| wait());
    }
    let expiring = pool.task().start_within(2 * MILLI).submit(|| ()).unwrap();
    assert_eq!(expiring.join().unwrap_err().drop_reason(), Some(DropReason::Expired));
    stuck.await_arrivals(7);
    drop(other_worker);
    let sleep = || (CancelToken::current().sleep(HOUR), CancelToken::current().reason()).1;
    let limited = pool.task().run_within(MILLI).submit(sleep).unwrap();
    assert_eq!(limited.join().unwrap(), Some(CancelReason::RunLimit));
    drop(stuck);
}
