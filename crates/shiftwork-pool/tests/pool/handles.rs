//! Joining, awaiting and cancelling.

use std::pin::{Pin, pin};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

fn block_on<F: Future>(future: F) -> F::Output {
    let (mut future, thread) = (pin!(future), thread::current());
    let waker = waker(move || thread.unpark());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

fn on_tokio<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

pub(crate) fn watch<T>(handle: &mut TaskHandle<T>, waker: &Waker) {
    assert!(Pin::new(handle).poll(&mut Context::from_waker(waker)).is_pending());
}

#[test]
fn an_unfinished_handle_comes_back_from_a_limited_wait() {
    let (pool, gate) = (Rig::new(fixed(1)), Gate::default());
    let handle = pool.submit_with(gate.task(), |wait| (wait(), 7).1).unwrap();
    let handle = handle.try_join().unwrap_err().join_timeout(MILLI).unwrap_err();
    let handle = handle.join_timeout(Duration::ZERO).unwrap_err();
    assert!(!handle.is_finished());
    drop(gate);
    pool.wait_idle();
    assert!(handle.is_finished() && !handle.cancel());
    assert_eq!(handle.try_join().unwrap().unwrap(), 7);
}

#[test]
fn a_result_outlives_its_pool() {
    let handle = Rig::new(fixed(1)).submit(|| 7).unwrap();
    assert_eq!(handle.join().unwrap(), 7);
}

#[test]
fn awaiting_on_tokio_leaves_the_runtime_free() {
    let (pool, gate) = (Rig::new(fixed(1)), Gate::default());
    let handle = pool.submit_with(gate.task(), |wait| (wait(), 7).1).unwrap();
    let result = on_tokio(async {
        let waiter = tokio::spawn(handle);
        tokio::spawn(async { drop(gate) });
        waiter.await
    });
    assert_eq!(result.unwrap().unwrap(), 7);
}

#[test]
fn a_minimal_executor_misses_no_wake_up() {
    let pool = Rig::new(fixed(2));
    (0..1000).for_each(|n| assert_eq!(block_on(pool.submit(move || n).unwrap()).unwrap(), n));
}

#[test]
fn every_kind_of_waiter_learns_why_its_task_was_removed() {
    type Wait = fn(&PoolHandle) -> Result<(), TaskError>;
    let waits: [Wait; 8] = [
        |pool| pool.submit(|| ())?.join(),
        |pool| pool.submit(|| ())?.join_timeout(HOUR).unwrap(),
        |pool| block_on(pool.submit(|| ())?),
        |pool| on_tokio(pool.submit(|| ())?),
        |pool| {
            let handles = [pool.submit(|| ())?];
            assert_eq!(wait_any(&handles), Some(0));
            join_all(handles).remove(0)
        },
        |pool| pool.map([()], drop).next().unwrap(),
        |pool| pool.map([()], drop).unordered().next().unwrap(),
        |pool| pool.scope(|scope| scope.execute(|| ()).unwrap()),
    ];
    let removals: [(fn(&Rig), _); 3] = [
        (|pool| pool.task().rejection(DiscardOldest).execute(|| ()).unwrap(), DropReason::Evicted),
        (|pool| drop(pool.shutdown_now()), DropReason::ShutDown),
        (|pool| (pool.clock.advance(HOUR), pool.execute(|| ()).unwrap()).0, DropReason::Expired),
    ];
    for (wait, (remove, reason)) in waits.into_iter().flat_map(|it| removals.map(|how| (it, how))) {
        let pool = Rig::new(fixed(1).queue_capacity(1).start_within(SECOND));
        let (_gate, handle) = (Gate::holding(&pool, 1), pool.handle());
        let waiter = blocked(move || wait(&handle));
        eventually(|| pool.stats().queued == 1);
        remove(&pool);
        assert_eq!(waiter.join().unwrap().unwrap_err().drop_reason(), Some(reason));
    }
}

#[test]
fn cancelling_wakes_a_thread_and_a_future_that_wait() {
    let (pool, woken) = (Rig::new(fixed(1)), Log::default());
    let (_gate, log) = (Gate::holding(&pool, 1), woken.clone());
    let mut handle = pool.submit(|| ()).unwrap();
    watch(&mut handle, &waker(move || log.push(())));
    let handle = Arc::new(handle);
    let shared = [Arc::clone(&handle)];
    let waiter = blocked(move || wait_any(shared.iter().map(|handle| &**handle)));
    assert!(handle.cancel());
    assert_eq!((waiter.join().unwrap(), woken.len()), (Some(0), 1));
}

#[test]
fn cancelling_a_queued_task_frees_its_slot_and_its_closure_at_once() {
    for pool in with_each_queue(4).map(Rig::new) {
        let (_gate, dropped) = (Gate::holding(&pool, 1), Log::default());
        for _ in 0..50 {
            let task = |n| owning(on_drop(dropped.noting(n)));
            let handles = [0, 1, 2, 3].map(|n| pool.submit(task(n)).unwrap());
            assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
            for n in [2, 0, 3, 1] {
                assert!(handles[n].cancel() && !handles[n].cancel());
                assert_eq!(dropped.take(), [n]);
            }
            assert_eq!(handles.map(why), [DropReason::Cancelled; 4]);
        }
        assert_eq!((pool.counts().queued, pool.counts().cancelled), (0, 200));
    }
}

#[test]
fn the_tasks_between_cancelled_ones_keep_their_order() {
    for pool in with_each_queue(3000).map(Rig::new) {
        let (gate, ran) = (Gate::holding(&pool, 1), Log::default());
        let handles: Vec<_> = (0..3000).map(|n| pool.submit(ran.noting(n)).unwrap()).collect();
        let scattered = (0..3000).map(|n| n * 7 % 3000);
        scattered.filter(|n| n % 10 != 0).for_each(|n| assert!(handles[n].cancel()));
        drop(gate);
        pool.wait_idle();
        assert_eq!(ran.take(), Vec::from_iter((0..3000).step_by(10)));
    }
}

#[test]
fn a_cancel_that_races_the_start_tells_the_truth() {
    for pool in with_each_queue(1).map(Rig::new) {
        for round in 0..500 {
            let handle = pool.submit(|| ()).unwrap();
            (0..round % 3).for_each(|_| thread::yield_now());
            let prevented = handle.cancel();
            assert_eq!(handle.join().is_err(), prevented);
        }
    }
}

#[test]
fn cancelling_wakes_a_running_task_and_spares_the_next() {
    let (pool, (tell, told)) = (Rig::new(fixed(1)), mpsc::channel());
    let sleeper = pool.submit(move || {
        tell.send(CancelToken::current()).unwrap();
        CancelToken::current().sleep(Duration::MAX)
    });
    let (sleeper, seen) = (sleeper.unwrap(), Log::default());
    let look = |log: Log<_>| log.push(CancelToken::current().check());
    let log = seen.clone();
    pool.execute(move || look(log)).unwrap();
    pool.execute_with(seen.clone(), look).unwrap();

    let token = told.recv().unwrap();
    assert!(!token.is_cancelled() && !sleeper.cancel() && token.is_cancelled());
    assert_eq!(sleeper.join().unwrap(), Err(Cancelled));
    pool.wait_idle();
    assert_eq!(seen.take(), [Ok(()); 2]);
}

#[test]
fn a_child_run_inside_a_cancelled_parent_has_its_own_token() {
    let pool = Rig::new(fixed(1).queue_capacity(1).rejection(CallerRuns));
    let (gate, seen) = (Gate::default(), Log::default());
    let (wait, log, handle) = (gate.task(), seen.clone(), pool.handle());
    let parent = pool.submit(move || {
        let look = move || log.push(CancelToken::current().is_cancelled());
        wait();
        let queued = handle.submit(look.clone()).unwrap();
        handle.execute(look.clone()).unwrap();
        queued.join().unwrap();
        look();
    });
    let parent = parent.unwrap();
    gate.await_arrivals(1);
    assert!(!parent.cancel());
    drop(gate);
    parent.join().unwrap();
    assert_eq!(seen.take(), [false, false, true]);
}

#[test]
fn parents_on_every_worker_run_their_own_queued_children() {
    for builder in [fixed(3), fixed(3).priorities(true), fixed(3).queue(array(3))] {
        let (pool, barrier) = (Rig::new(builder), Arc::new(Barrier::new(3)));
        let parents = (0..3).map(|_| {
            let (handle, barrier) = (pool.handle(), Arc::clone(&barrier));
            let parent = move || {
                barrier.wait();
                let child = handle.submit(thread_name).unwrap().join().unwrap();
                barrier.wait();
                child == thread_name()
            };
            pool.submit(parent).unwrap()
        });
        assert!(join_all(parents).into_iter().all(Result::unwrap));
    }
}

#[test]
fn recursion_through_joins_needs_no_more_threads() {
    fn fibonacci(pool: PoolHandle, n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let parts =
            [1, 2].map(|less| pool.submit_with(pool.clone(), move |it| fibonacci(it, n - less)));
        parts.map(|part| part.unwrap().join().unwrap()).iter().sum()
    }
    for builder in [fixed(1), fixed(3), fixed(2).queue_capacity(1).rejection(Block::forever())] {
        assert_eq!(on_worker(&Rig::new(builder), |pool| fibonacci(pool, 13)), 233);
    }
}

#[test]
fn a_joiner_never_runs_an_unrelated_task() {
    let (pool, order) = (Rig::new(fixed(1)), Arc::new(Mutex::new(Vec::new())));
    let shared = Arc::clone(&order);
    on_worker(&pool, move |pool| {
        let mut held = shared.lock().unwrap();
        pool.execute_with(Arc::clone(&shared), |it| it.lock().unwrap().push("unrelated")).unwrap();
        held.push(pool.submit(|| "child").unwrap().join().unwrap());
    });
    pool.wait_idle();
    assert_eq!(*order.lock().unwrap(), ["child", "unrelated"]);
}

#[test]
fn only_the_pools_own_workers_run_the_task_they_join() {
    let (pool, other) = (Rig::new(fixed(1).name("home")), Rig::new(fixed(1)));
    let gate = Gate::holding(&pool, 1);
    let [first, second] = [(); 2].map(|()| pool.submit(thread_name).unwrap());
    let foreign_worker = other.submit(|| first.join()).unwrap();
    let outsider = blocked(|| second.join());
    drop(gate);
    assert_eq!(foreign_worker.join().unwrap().unwrap(), "home-1");
    assert_eq!(outsider.join().unwrap().unwrap(), "home-1");
}

#[test]
fn a_timed_join_on_a_worker_keeps_its_limit() {
    let pool = Rig::new(fixed(1));
    assert!(on_worker(&pool, |pool| pool.submit(|| ()).unwrap().join_timeout(MILLI).is_err()));
}

#[test]
fn a_task_that_joins_itself_panics_instead_of_hanging() {
    let (pool, (give, given)) = (Rig::new(fixed(1)), mpsc::channel::<TaskHandle<()>>());
    give.send(pool.submit(move || given.recv().unwrap().join().unwrap()).unwrap()).unwrap();
    pool.wait_idle();
    assert_eq!(pool.panics.take(), ["a task cannot join itself"]);
}

#[test]
fn wait_any_returns_the_task_that_ended() {
    let (pool, slow, quick) = (Rig::new(fixed(3)), Gate::default(), Gate::default());
    let handles = [&slow, &quick, &slow].map(|gate| pool.submit(gate.task()).unwrap());
    let waiter = blocked(move || wait_any(&handles));
    drop(quick);
    assert_eq!(waiter.join().unwrap(), Some(1));
}

#[test]
fn wait_any_on_the_only_worker_runs_one_of_the_tasks() {
    let finished = on_worker(&Rig::new(fixed(1)), |pool| {
        let handles = [(); 3].map(|()| pool.submit(|| ()).unwrap());
        assert_eq!(wait_any(&handles), Some(0));
        handles.each_ref().map(TaskHandle::is_finished)
    });
    assert_eq!(finished, [true, false, false]);
}

#[test]
fn a_waker_that_panics_costs_neither_the_result_nor_the_worker() {
    let (pool, gate) = (Rig::new(fixed(1)), Gate::default());
    let mut handle = pool.submit(gate.task()).unwrap();
    watch(&mut handle, &waker(|| fail("waker")));
    drop(gate);
    handle.join().unwrap();
    assert_eq!(on_worker(&pool, |_| thread_name()), "shiftwork-1");
    assert_eq!(pool.panics.take(), ["waker"]);
}

#[test]
fn a_waker_may_call_back_in() {
    for cancels in [false, true] {
        let (pool, answers) = (Rig::new(fixed(1)), Log::default());
        let (gate, inner, log) = (Gate::holding(&pool, 1), pool.handle(), answers.clone());
        let mut handle = pool.submit(|| ()).unwrap();
        let call_back = move || {
            let stats = inner.stats();
            inner.execute(log.noting(stats.completed + stats.cancelled)).unwrap();
        };
        watch(&mut handle, &waker(call_back));
        assert!(!cancels || handle.cancel());
        drop(gate);
        eventually(|| answers.len() == 1);
        assert_eq!(answers.take(), [if cancels { 1 } else { 2 }]);
    }
}
