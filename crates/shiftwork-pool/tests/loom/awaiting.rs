//! Futures and tokens, against room, a shutdown and each other.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use shiftwork_pool::{CancelSource, CancelToken, DropReason, RejectReason, ThreadPool};
use shiftwork_sync::atomic::{AtomicUsize, Ordering::Relaxed};
use shiftwork_sync::model::{check, check_with_preemptions};
use shiftwork_sync::{Deadline, Parker, thread};

use crate::{Gate, meanwhile, sized};

/// Polls with a waker that nobody listens to.
fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Polls with a new waker, and again only after that is woken. Says whether it had to wait.
fn block_on<F: Future>(mut future: Pin<&mut F>) -> (F::Output, bool) {
    let (parker, mut has_waited) = (Arc::<Parker>::default(), false);
    let waker = Waker::from(Arc::clone(&parker));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return (output, has_waited),
            Poll::Pending => has_waited = parker.park_until(Deadline::NEVER),
        }
    }
}

/// A pool whose only worker is held until the gate is knocked on.
fn held(capacity: usize) -> (ThreadPool, Gate) {
    let pool = sized(1, 1).queue_capacity(capacity).build().unwrap();
    let (gate, started) = (Gate::new(1), Gate::new(1));
    let (knock, wait) = (started.knocking(), gate.waiting());
    pool.execute(move || (knock(), wait()).0).unwrap();
    started.wait();
    (pool, gate)
}

#[test]
fn future_in_the_line_is_woken_by_room_through_its_latest_waker() {
    check([false, true], || {
        let (pool, gate) = held(0);
        let mut submit = pin!(pool.submit_async(|| 7));
        assert!(poll_once(submit.as_mut()).is_pending());
        gate.knock();
        let (handle, has_waited) = block_on(submit);
        assert_eq!(handle.unwrap().join().unwrap(), 7);
        has_waited
    });
}

/// The first task ends only if it is cancelled. Says whether that came before its start.
fn dropped_as_room_appears<F: Future>(first: impl Fn(&ThreadPool, fn()) -> F) -> bool {
    let (pool, gate) = held(0);
    let sleep = || _ = CancelToken::current().sleep(Duration::MAX);
    let (mut first, mut next) = (Box::pin(first(&pool, sleep)), pin!(pool.run(|| 7)));
    assert!(poll_once(first.as_mut()).is_pending() && poll_once(next.as_mut()).is_pending());
    gate.knock();
    drop(first);
    assert_eq!(block_on(next).0.unwrap(), 7);
    let stats = pool.stats();
    assert_eq!((stats.submitted, stats.completed + stats.cancelled), (3, 3));
    stats.cancelled == 1
}

#[test]
fn run_dropped_as_room_appears_is_cancelled_and_the_next_goes_on() {
    check([false, true], || dropped_as_room_appears(|pool, task| pool.run(task)));
}

#[test]
fn submit_dropped_as_room_appears_is_cancelled_and_the_next_goes_on() {
    check([false, true], || dropped_as_room_appears(|pool, task| pool.submit_async(task)));
}

#[test]
fn waiting_future_gets_room_or_hears_of_the_shutdown() {
    check_with_preemptions(1, [false, true], || {
        let (pool, gate) = held(0);
        let mut submit = pin!(pool.submit_async(|| 7));
        assert!(poll_once(submit.as_mut()).is_pending());
        gate.knock();
        let closer = meanwhile(&pool, |pool| pool.shutdown());
        let result = block_on(submit).0.map(|handle| handle.join().unwrap());
        let result = result.map_err(|rejected| rejected.reason());
        assert!(matches!(result, Ok(7) | Err(RejectReason::ShutDown)));
        closer.join().unwrap();
        result.is_ok()
    });
}

#[test]
fn run_dropped_during_a_shutdown_is_counted_once() {
    check([(0, 1), (1, 0)], || {
        let (pool, gate) = held(0);
        let mut run = Box::pin(pool.run(|| ()));
        assert!(poll_once(run.as_mut()).is_pending());
        let closer = meanwhile(&pool, |pool| pool.shutdown());
        drop(run);
        closer.join().unwrap();
        let stats = pool.stats();
        gate.knock();
        (stats.cancelled, stats.rejected)
    });
}

#[test]
fn token_set_during_a_submit_frees_the_place() {
    check([false, true], || {
        let ((pool, gate), source) = (held(1), CancelSource::new());
        let token = source.token();
        let canceller = thread::spawn(move || source.cancel());
        let task = pool.task().token(&token).submit(|| ()).unwrap();
        let had_ended = task.is_finished();
        canceller.join().unwrap();
        assert_eq!((pool.stats().queued, pool.stats().cancelled), (0, 1));
        let error = task.try_join().unwrap().unwrap_err();
        assert_eq!(error.drop_reason(), Some(DropReason::Cancelled));
        gate.knock();
        had_ended
    });
}

#[test]
fn token_set_as_its_task_starts_stops_it_either_way() {
    check([false, true], || {
        let ((pool, gate), source) = (held(1), CancelSource::new());
        let sleep = || CancelToken::current().sleep(Duration::MAX);
        let task = pool.task().token(&source.token()).submit(sleep).unwrap();
        gate.knock();
        source.cancel();
        let has_run = task.join().is_ok();
        assert!(pool.wait_idle());
        assert_eq!(pool.stats().cancelled, u64::from(!has_run));
        has_run
    });
}

#[test]
fn worker_that_joins_a_task_as_its_token_is_set_gets_a_result() {
    check([false, true], || {
        let (pool, source) = (sized(1, 1).build().unwrap(), CancelSource::new());
        let (handle, token) = (pool.handle(), source.token());
        let child = move || handle.task().token(&token).submit(|| ()).unwrap().join().is_ok();
        let parent = pool.submit(child).unwrap();
        source.cancel();
        parent.join().unwrap()
    });
}

#[test]
fn terminated_resolves_after_the_stop_hook() {
    check([false, true], || {
        let stops = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&stops);
        let pool = sized(1, 1).on_thread_stop(move || counted.store(1, Relaxed)).build().unwrap();
        pool.prestart().unwrap();
        pool.shutdown();
        let ((), has_waited) = block_on(pin!(pool.terminated()));
        assert_eq!(stops.load(Relaxed), 1);
        has_waited
    });
}
