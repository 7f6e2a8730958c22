//! Lanes: handing a place over, and a joiner that waits until it may help.

use std::sync::Arc;

use shiftwork_pool::rejection::CallerRuns;
use shiftwork_pool::{Lanes, ThreadPool};
use shiftwork_sync::atomic::{AtomicUsize, Ordering::Relaxed};
use shiftwork_sync::model::{check, check_with_preemptions};

use crate::{Gate, before_the_drop, sized};

fn serial(pool: &ThreadPool) -> Lanes<()> {
    pool.lanes().max_running(1).build().unwrap()
}

#[test]
fn serial_lane_hands_over_what_its_task_wrote() {
    check([false, true], || {
        let pool = sized(2, 2).build().unwrap();
        let (lanes, written) = (serial(&pool), Arc::new(AtomicUsize::new(0)));
        let add_one = |written: Arc<AtomicUsize>| written.store(written.load(Relaxed) + 1, Relaxed);
        let first = lanes.task(()).submit_with(Arc::clone(&written), add_one).unwrap();
        let had_ended = first.is_finished();
        lanes.task(()).submit_with(Arc::clone(&written), add_one).unwrap().join().unwrap();
        assert_eq!(written.load(Relaxed), 2);
        had_ended
    });
}

#[test]
fn key_that_comes_back_as_its_lane_goes_has_one_lane() {
    check([false, true], || {
        let pool = sized(1, 1).build().unwrap();
        let lanes = serial(&pool);
        let had_ended = lanes.task(()).submit(|| ()).unwrap().is_finished();
        let running = lanes.task(()).submit_with(lanes.clone(), |lanes| lanes.running(&()));
        assert_eq!(running.unwrap().join().unwrap(), 1);
        before_the_drop(had_ended)
    });
}

#[test]
fn task_on_its_caller_hands_over_to_a_sleeping_worker() {
    check([false, true], || {
        let pool = sized(1, 1).queue_capacity(1).rejection(CallerRuns).build().unwrap();
        let (lanes, gate) = (serial(&pool), Gate::new(1));
        pool.execute(gate.waiting()).unwrap();
        let (filler, same) = (pool.submit(|| ()).unwrap(), lanes.clone());
        let on_caller = lanes.task(()).submit(move || {
            filler.cancel();
            let held = same.task(()).submit(|| ()).unwrap();
            gate.knock();
            held
        });
        let held = on_caller.unwrap().join().unwrap();
        let had_ended = held.is_finished();
        held.join().unwrap();
        before_the_drop(had_ended)
    });
}

/// The worker that leaves the lane goes on to a task that waits for the joiner.
#[test]
fn joiner_is_called_when_its_task_may_start() {
    check_with_preemptions(1, [()], || {
        let pool = sized(2, 2).priorities(true).build().unwrap();
        let (lanes, head, joined) = (serial(&pool), Gate::new(1), Gate::new(1));
        lanes.task(()).execute(head.waiting()).unwrap();
        let (inner, knock, wait) = (pool.handle(), joined.knocking(), joined.waiting());
        let joiner = move || {
            let child = lanes.task(()).submit(|| ()).unwrap();
            inner.task().priority(1).execute(wait).unwrap();
            head.knock();
            child.join().unwrap();
            knock();
        };
        pool.execute(joiner).unwrap();
        joined.wait();
    });
}
