//! A submitter that waits for room.

use shiftwork_blocking_queue::ArrayQueue;
use shiftwork_pool::rejection::Block;
use shiftwork_pool::{PoolBuilder, RejectReason, ThreadPool};
use shiftwork_sync::model::{check, pass_time};

use crate::{Gate, SECOND, before_the_drop, meanwhile, sized};

/// A pool whose one worker is held until the gate opens.
fn held(builder: PoolBuilder) -> (ThreadPool, Gate) {
    let (pool, gate) = (builder.rejection(Block::forever()).build().unwrap(), Gate::new(1));
    pool.execute(gate.waiting()).unwrap();
    (pool, gate)
}

/// The worker takes the second of three queued jobs from its own chunk, and is
/// then held until the submitter has got in.
#[test]
fn blocked_submitter_is_woken_by_a_pop() {
    check([false, true], || {
        let (pool, first) = held(sized(1, 1).queue_capacity(2));
        let (second, third) = (Gate::new(1), Gate::new(1));
        pool.execute(second.waiting()).unwrap();
        pool.execute(third.waiting()).unwrap();
        first.knock();
        pool.execute(|| ()).unwrap();
        second.knock();
        let was_full = pool.stats().queued == 2;
        pool.execute(|| ()).unwrap();
        third.knock();
        was_full
    });
}

#[test]
fn blocked_submitter_is_woken_by_a_pop_from_a_custom_queue() {
    check([false, true], || {
        let (pool, first) = held(sized(1, 1).queue(ArrayQueue::new(1)));
        let second = Gate::new(1);
        pool.execute(second.waiting()).unwrap();
        first.knock();
        let was_full = pool.stats().queued == 1;
        pool.execute(|| ()).unwrap();
        second.knock();
        was_full
    });
}

#[test]
fn blocked_submitter_is_woken_by_a_cancel() {
    check([false, true], || {
        let (pool, gate) = held(sized(1, 1).queue_capacity(1));
        let queued = pool.submit(|| ()).unwrap();
        let canceller = meanwhile(&pool, move |_| assert!(queued.cancel()));
        let was_full = pool.stats().queued == 1;
        pool.execute(|| ()).unwrap();
        canceller.join().unwrap();
        gate.knock();
        was_full
    });
}

#[test]
fn blocked_submitter_against_resize() {
    check([1, 2], || {
        let (pool, gate) = held(sized(1, 1).queue_capacity(0));
        let resizer = meanwhile(&pool, |pool| pool.resize(1, 2).unwrap());
        let max = pool.stats().max_threads;
        pool.execute(gate.knocking()).unwrap();
        resizer.join().unwrap();
        before_the_drop(max)
    });
}

#[test]
fn blocked_submitter_against_shutdown() {
    check([false, true], || {
        let (pool, gate) = held(sized(1, 1).queue_capacity(0));
        let closer = meanwhile(&pool, |pool| pool.shutdown());
        let came_late = pool.is_shutdown();
        assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::ShutDown);
        closer.join().unwrap();
        gate.knock();
        came_late
    });
}

#[test]
fn time_out_against_room_loses_no_job() {
    check([false, true], || {
        let (pool, gate) = held(sized(1, 1).queue_capacity(0));
        let opener = meanwhile(&pool, move |_| {
            pass_time(SECOND);
            gate.knock();
        });
        let submitted = pool.task().rejection(Block::at_most(SECOND)).submit(|| ());
        let accepted = match submitted {
            Ok(handle) => handle.join().map(|()| true).unwrap(),
            Err(rejected) => {
                assert_eq!(rejected.reason(), RejectReason::TimedOut);
                false
            }
        };
        opener.join().unwrap();
        before_the_drop(accepted)
    });
}

/// In a lane, a waiter that is let in keeps its place in the backlog.
#[test]
fn time_out_against_room_in_a_lane_loses_no_job() {
    check([false, true], || {
        let (pool, gate) = held(sized(1, 1).queue_capacity(1));
        let queued = pool.submit(|| ()).unwrap();
        let opener = meanwhile(&pool, move |_| {
            pass_time(SECOND);
            queued.cancel();
        });
        let lanes = pool.lanes().build().unwrap();
        let accepted = lanes.task(()).rejection(Block::at_most(SECOND)).execute(|| ()).is_ok();
        opener.join().unwrap();
        let stats = before_the_drop(pool.stats());
        assert_eq!((stats.submitted, stats.queued), (3, accepted.into()));
        gate.knock();
        accepted
    });
}

#[test]
fn blocked_submitter_against_the_worker_retiring() {
    check([0, 1], || {
        let (pool, gate) =
            held(sized(0, 1).queue_capacity(0).keep_alive(std::time::Duration::ZERO));
        gate.knock();
        let threads = pool.stats().threads;
        pool.submit(|| ()).unwrap().join().unwrap();
        threads
    });
}
