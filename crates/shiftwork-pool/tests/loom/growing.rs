//! Starting and waking workers.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use shiftwork_pool::rejection::Block;
use shiftwork_pool::{NewThread, RejectReason};
use shiftwork_sync::model::{check, check_with_preemptions, pass_time};
use shiftwork_sync::thread;

use crate::{Gate, SECOND, before_the_drop, meanwhile, sized};

#[test]
fn growth_never_passes_max() {
    check([false, true], || {
        let pool = sized(0, 1).queue_capacity(0).build().unwrap();
        let gate = Gate::new(1);
        let task = gate.waiting();
        let other = meanwhile(&pool, |pool| pool.execute(task).is_ok());
        let accepted = pool.execute(gate.waiting()).is_ok();
        assert_ne!(accepted, other.join().unwrap());
        gate.knock();
        accepted
    });
}

#[test]
fn job_submitted_while_the_worker_dozes_off_runs() {
    check([0, 1], || {
        let pool = sized(1, 1).build().unwrap();
        let done = Gate::new(2);
        pool.execute(done.knocking()).unwrap();
        let idle = pool.stats().idle;
        pool.execute(done.knocking()).unwrap();
        done.wait();
        idle
    });
}

/// A worker spins only once it has slept.
#[test]
fn job_submitted_while_the_worker_spins_runs() {
    check([0, 1], || {
        let pool = sized(1, 1).build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        let done = Gate::new(2);
        pool.execute(done.knocking()).unwrap();
        let idle = pool.stats().idle;
        pool.execute(done.knocking()).unwrap();
        done.wait();
        before_the_drop(idle)
    });
}

#[test]
fn one_idle_worker_serves_one_of_two_submitters() {
    check([false, true], || {
        let pool = sized(1, 2).queue_capacity(0).build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        let gate = Gate::new(2);
        let task = gate.meeting();
        let other = meanwhile(&pool, |pool| drop(pool.submit(task).unwrap()));
        let was_last = pool.submit(gate.meeting()).unwrap().join().unwrap();
        other.join().unwrap();
        before_the_drop(was_last)
    });
}

#[test]
fn the_last_idle_worker_is_promised_once() {
    check([false, true], || {
        let pool = sized(1, 1).queue_capacity(0).build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        let gate = Gate::new(1);
        let task = gate.waiting();
        let other = meanwhile(&pool, |pool| pool.execute(task).is_ok());
        let is_accepted = pool.execute(gate.waiting()).is_ok();
        assert_ne!(other.join().unwrap(), is_accepted);
        gate.knock();
        before_the_drop(is_accepted)
    });
}

#[test]
fn searcher_calls_the_next_worker() {
    check([false, true], || {
        let pool = sized(2, 2).priorities(true).build().unwrap();
        pool.prestart().unwrap();
        let gate = Gate::new(2);
        let first = pool.submit(gate.meeting()).unwrap();
        // Unlike a plain submit, this leaves the second sleeper to the first.
        drop(pool.task().priority(1).submit(gate.meeting()).unwrap());
        before_the_drop(first.join().unwrap())
    });
}

#[test]
fn job_is_not_queued_behind_a_failing_start() {
    // The one whose thread failed may still find the other's.
    check([(false, true), (true, false), (true, true)], || {
        let has_failed = AtomicBool::new(false);
        let fails_once = move |new: NewThread| {
            if has_failed.swap(true, Relaxed) {
                Ok(thread::spawn(|| new.run()))
            } else {
                Err(io::ErrorKind::OutOfMemory.into())
            }
        };
        let pool = sized(0, 1).thread_factory(fails_once).build().unwrap();
        let submit = |pool: shiftwork_pool::PoolHandle| match pool.submit(|| ()) {
            Ok(handle) => handle.join().map(|()| true).unwrap(),
            Err(rejected) => {
                assert_eq!(rejected.reason(), RejectReason::NoThread);
                false
            }
        };
        let other = meanwhile(&pool, submit);
        (submit(pool.handle()), other.join().unwrap())
    });
}

#[test]
fn submitter_need_not_wait_for_the_factory_once_the_thread_is_there() {
    check([false, true], || {
        let second_is_in = Gate::new(1);
        let wait = second_is_in.waiting();
        let slow = move |new: NewThread| {
            let spawned = thread::spawn(|| new.run());
            wait();
            Ok(spawned)
        };
        let pool = sized(0, 1).thread_factory(slow).build().unwrap();
        let other = meanwhile(&pool, |pool| pool.execute(|| ()).unwrap());
        let came_second = pool.stats().threads == 1;
        if came_second {
            pool.execute(|| ()).unwrap();
        }
        second_is_in.knock();
        other.join().unwrap();
        came_second
    });
}

#[test]
fn blocked_submitter_learns_that_the_only_thread_failed() {
    check_with_preemptions(3, [0, 1], || {
        let slow_failure = |_: NewThread| {
            // The submitter waits for the first thread before and after it asks the policy.
            pass_time(SECOND);
            pass_time(SECOND);
            Err(io::ErrorKind::OutOfMemory.into())
        };
        let builder = sized(0, 1).queue_capacity(0).rejection(Block::forever());
        let pool = builder.thread_factory(slow_failure).build().unwrap();
        let other = meanwhile(&pool, |pool| pool.execute(|| ()).unwrap_err().reason());
        let being_started = pool.stats().threads;
        assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::NoThread);
        assert_eq!(other.join().unwrap(), RejectReason::NoThread);
        being_started
    });
}

#[test]
fn submitter_waiting_for_the_first_thread_sees_the_shutdown() {
    check([false, true], || {
        let refused = Gate::new(1);
        let wait = refused.waiting();
        let stuck = move |_: NewThread| {
            wait();
            Err(io::ErrorKind::OutOfMemory.into())
        };
        let pool = sized(1, 1).thread_factory(stuck).build().unwrap();
        let starter = meanwhile(&pool, |pool| drop(pool.prestart()));
        let came_second = pool.stats().threads == 1;
        if came_second {
            let closer = meanwhile(&pool, |pool| pool.shutdown());
            assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::ShutDown);
            closer.join().unwrap();
        }
        refused.knock();
        starter.join().unwrap();
        came_second
    });
}
