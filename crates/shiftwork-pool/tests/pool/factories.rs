//! Thread factories, sound and faulty.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::{io, thread};

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

fn start(new: NewThread) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().spawn(|| new.run())
}

/// A factory that fails on the calls that `fails` picks, counted from 1.
pub(crate) fn failing(fails: fn(usize) -> bool) -> impl ThreadFactory {
    let calls = AtomicUsize::new(1);
    move |new| {
        if fails(calls.fetch_add(1, Relaxed)) {
            Err(io::Error::other("no luck"))
        } else {
            start(new)
        }
    }
}

#[test]
fn the_factory_learns_each_threads_number_and_kind_on_the_submitters_thread() {
    let (calls, submitter) = (Log::default(), thread::current().id());
    let log = calls.clone();
    let pool = Rig::new(sized(2, 3).thread_factory(move |new: NewThread| {
        log.push((new.number(), new.is_above_core(), thread::current().id() == submitter));
        start(new)
    }));
    let _gate = Gate::holding(&pool, 3);
    assert_eq!(calls.take(), [(1, false, true), (2, false, true), (3, true, true)]);
}

#[test]
fn without_any_thread_the_task_comes_back_under_every_policy() {
    for growth in GROWTHS {
        let builder = || sized(1, 4).growth(growth).thread_factory(failing(|_| true));
        for pool in with_each_policy(builder).map(Rig::new) {
            let ran = Log::default();
            let rejected = pool.execute(ran.noting(())).unwrap_err();
            assert_eq!(rejected.to_string(), "task rejected: no thread could be started: no luck");
            assert_eq!((rejected.reason(), ran.len()), (RejectReason::NoThread, 0));
            rejected.into_inner().run();
            assert_eq!(ran.len(), 1);
            let stats = pool.counts();
            assert_eq!((stats.failed_starts, stats.rejected, stats.peak_threads), (1, 1, 0));
        }
    }
}

#[test]
fn the_one_thread_that_started_drains_the_queue() {
    for growth in GROWTHS {
        let pool = Rig::new(fixed(4).growth(growth).thread_factory(failing(|call| call > 1)));
        let gate = Gate::holding(&pool, 1);
        (0..10).for_each(|_| pool.execute(|| ()).unwrap());
        drop(gate);
        let stats = pool.at_rest();
        assert_eq!((stats.completed, stats.threads, stats.failed_starts), (11, 1, 10));
    }
}

#[test]
fn the_pool_recovers_fully_from_failed_starts() {
    let pool = Rig::new(fixed(4).thread_factory(failing(|call| call <= 3)));
    (0..3).for_each(|_| assert_eq!(refusal(pool.execute(|| ())), RejectReason::NoThread));
    let _gate = Gate::holding(&pool, 4);
    let stats = pool.counts();
    assert_eq!((stats.threads, stats.max_threads, stats.failed_starts), (4, 4, 3));
}

#[test]
fn a_pool_that_cannot_grow_asks_its_policy_and_names_the_cause() {
    let pool = Rig::new(fixed(2).queue_capacity(0).thread_factory(failing(|call| call > 1)));
    let gate = Gate::holding(&pool, 1);
    assert_eq!(pool.execute(|| ()).unwrap_err().io_error().unwrap().to_string(), "no luck");
    assert!(pool.task().rejection(CallerRuns).submit(|| ()).unwrap().is_finished());

    let handle = pool.handle();
    let submitter = blocked(move || handle.task().rejection(Block::forever()).execute(|| ()));
    drop(gate);
    submitter.join().unwrap().unwrap();
    assert!(pool.at_rest().failed_starts < 10, "the submitter spun: {:?}", pool.stats());
}

#[test]
fn a_failed_prestart_keeps_the_threads_before_it() {
    let pool = Rig::new(fixed(4).thread_factory(failing(|call| call == 3)));
    assert_eq!(pool.prestart().unwrap_err().to_string(), "no luck");
    assert_eq!(pool.counts().threads, 2);
    assert_eq!(pool.prestart().unwrap(), 2);
}

#[test]
fn a_resize_whose_threads_fail_leaves_the_backlog_to_the_others() {
    let pool = Rig::new(fixed(1).thread_factory(failing(|call| call > 1)));
    let gate = Gate::holding(&pool, 1);
    (0..3).for_each(|_| pool.execute(|| ()).unwrap());
    pool.resize(4, 4).unwrap();
    assert_eq!((pool.counts().queued, pool.counts().failed_starts), (3, 1));
    drop(gate);
    assert_eq!(pool.at_rest().completed, 4);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_stack_that_cannot_be_allocated_is_an_error() {
    let pool = Rig::new(fixed(1).stack_size(1 << 60));
    let rejected = pool.execute_with("mine", drop).unwrap_err();
    assert!(rejected.io_error().is_some());
    assert_eq!(rejected.into_inner(), "mine");
    pool.prestart().unwrap_err();
}

#[test]
fn a_factory_that_panics_has_failed() {
    let pool = Rig::new(fixed(1).thread_factory(|new: NewThread| {
        if new.number() == 1 {
            fail("no staff");
        }
        start(new)
    }));
    let message = pool.execute(|| ()).unwrap_err().to_string();
    assert!(message.ends_with("the thread factory panicked: no staff"), "{message}");
    assert_eq!(on_worker(&pool, |_| 7), 7);
}

#[test]
fn a_factory_that_drops_the_threads_work_has_failed() {
    let pool =
        Rig::new(fixed(1).thread_factory(|_: NewThread| thread::Builder::new().spawn(|| ())));
    let message = pool.execute(|| ()).unwrap_err().to_string();
    assert!(message.ends_with("dropped the thread without running it"), "{message}");
}

/// Its thread `number` ends without running, once the gate is dropped.
fn deserting(number: u64, gate: &Gate) -> impl ThreadFactory {
    let wait = Arc::new(gate.task());
    move |new: NewThread| {
        let wait = Arc::clone(&wait);
        thread::Builder::new()
            .spawn(move || if new.number() == number { wait() } else { new.run() })
    }
}

#[test]
fn tasks_behind_the_only_thread_resolve_if_it_never_runs() {
    let gate = Gate::default();
    let pool = Rig::new(fixed(1).thread_factory(deserting(1, &gate)));
    let handles = [(); 2].map(|()| pool.submit(|| ()).unwrap());
    drop(gate);
    for result in join_all(handles) {
        let reason = result.unwrap_err().drop_reason();
        assert_eq!(reason, Some(DropReason::Rejected(RejectReason::NoThread)));
    }
    assert_eq!(on_worker(&pool, |_| 7), 7);
}

#[test]
fn another_worker_takes_the_task_of_a_thread_that_never_runs() {
    let gate = Gate::default();
    let pool = Rig::new(fixed(2).thread_factory(deserting(2, &gate)));
    let busy = Gate::holding(&pool, 1);
    let orphan = pool.submit(|| 7).unwrap();
    drop((busy, gate));
    assert_eq!(orphan.join().unwrap(), 7);
}

#[test]
fn a_factory_that_starts_the_thread_and_still_fails_loses_no_task() {
    let strays = Log::default();
    let log = strays.clone();
    let pool = Rig::new(fixed(1).thread_factory(move |new| {
        log.push(start(new)?);
        Err(io::Error::other("second thoughts"))
    }));
    let ran = Log::default();
    let refused = (0..20).filter(|_| pool.execute(ran.noting(())).is_err()).count();
    pool.shutdown();
    strays.take().into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(ran.len() + refused, 20);
}

#[test]
fn a_factory_may_call_back_in() {
    let answers = Log::default();
    let log = answers.clone();
    let pool = Rig::reentrant(|pool| {
        fixed(1).thread_factory(move |new| {
            pool.resize(1, 1).unwrap();
            let threads = pool.submit_with(pool.clone(), |pool| pool.stats().threads).unwrap();
            log.push((threads.join().unwrap(), pool.wait_idle(), pool.await_termination(HOUR)));
            start(new)
        })
    });
    assert_eq!(on_worker(&pool, |_| 7), 7);
    assert_eq!(answers.take(), [(1, false, false)]);
}

#[test]
fn a_factory_that_shuts_the_pool_down_still_gets_its_task_run() {
    let pool = Rig::reentrant(|pool| {
        fixed(1).thread_factory(move |new| {
            pool.shutdown();
            start(new)
        })
    });
    assert!(on_worker(&pool, |pool| pool.is_shutdown()));
}

#[test]
fn a_slow_factory_holds_up_only_its_own_submitter() {
    let gate = Gate::default();
    let wait = gate.task();
    let pool = Rig::new(fixed(2).thread_factory(move |new: NewThread| {
        if new.number() == 2 {
            wait();
        }
        start(new)
    }));
    let (busy, handle) = (Gate::holding(&pool, 1), pool.handle());
    let submitter = thread::spawn(move || handle.execute(|| ()));
    gate.await_arrivals(1);
    drop(busy);
    assert_eq!(on_worker(&pool, |_| 7), 7);
    drop(gate);
    submitter.join().unwrap().unwrap();
}

#[test]
fn a_task_cancelled_while_its_thread_starts_never_runs() {
    let held = Arc::new(Mutex::new(()));
    let lock = Arc::clone(&held);
    let pool = Rig::new(fixed(1).thread_factory(move |new: NewThread| {
        let lock = Arc::clone(&lock);
        thread::Builder::new().spawn(move || (drop(lock.lock()), new.run()).1)
    }));
    let guard = held.lock().unwrap();
    let handle = pool.submit(|| fail("it ran")).unwrap();
    assert!(handle.cancel());
    assert_eq!(why(handle), DropReason::Cancelled);
    drop(guard);
    assert_eq!(pool.at_rest().cancelled, 1);
}

#[test]
fn pools_can_share_a_factory_that_is_chosen_at_run_time() {
    let boxed: Box<dyn ThreadFactory> = Box::new(failing(|call| call == 2));
    let shared: Arc<dyn ThreadFactory> = Arc::new(boxed);
    let accepts = || {
        let pool = ThreadPool::builder().thread_factory(Arc::clone(&shared)).build().unwrap();
        pool.execute(|| ()).is_ok()
    };
    assert_eq!([accepts(), accepts(), accepts()], [true, false, true]);
}
