//! Falling idle, shutting down and ending.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

#[test]
fn shutdown_runs_the_accepted_tasks_and_refuses_others_under_every_policy() {
    for pool in with_each_policy(|| fixed(1).queue_capacity(1)).map(Rig::new) {
        let gate = Gate::holding(&pool, 1);
        let queued = pool.submit(|| CancelToken::current().check()).unwrap();
        assert!(!pool.is_shutdown());
        pool.shutdown();
        pool.shutdown();
        assert_eq!(refusal(pool.execute(|| fail("it ran"))), RejectReason::ShutDown);
        assert_eq!(refusal(pool.offer(Job::new(|| ()))), RejectReason::ShutDown);
        assert!(pool.is_shutdown() && !pool.is_terminated() && !pool.await_termination(MILLI));
        drop(gate);
        assert_eq!(queued.join().unwrap(), Ok(()));
        eventually(|| pool.is_terminated());
    }
}

#[test]
fn a_pool_ends_only_after_shutdown_and_at_once_if_it_has_no_thread() {
    let pool = Rig::new(fixed(1));
    assert!(pool.wait_idle() && !pool.is_terminated() && !pool.await_termination(MILLI));
    pool.shutdown();
    assert!(pool.is_terminated() && pool.await_termination(Duration::ZERO));
}

#[test]
fn shutdown_now_returns_the_queue_in_order_and_its_handles_follow_the_jobs() {
    for pool in with_each_queue(4).map(Rig::new) {
        let (_gate, ran) = (Gate::holding(&pool, 1), Log::default());
        pool.execute(ran.noting(0)).unwrap();
        let [run, cancelled, dropped] = [1, 2, 3].map(|n| pool.submit(ran.noting(n)).unwrap());
        assert!(cancelled.cancel());
        pool.shutdown();
        let mut jobs = pool.shutdown_now();
        assert!(jobs.len() == 3 && !run.is_finished() && pool.shutdown_now().is_empty());
        drop(jobs.pop());
        jobs.into_iter().for_each(Job::run);
        assert_eq!((ran.take(), why(dropped)), (vec![0, 1], DropReason::ShutDown));
        assert!(run.join().is_ok());
        assert_eq!(pool.counts().returned, 3);
    }
}

#[test]
fn shutdown_now_wakes_running_tasks_but_does_not_cancel_those_it_returns() {
    let (pool, gate, woken) = (Rig::new(fixed(2)), Gate::default(), Log::default());
    let sleeper = || {
        let (wait, log) = (gate.task(), woken.clone());
        move || (wait(), log.push(CancelToken::current().sleep(HOUR))).0
    };
    pool.execute(sleeper()).unwrap();
    _ = pool.submit(sleeper()).unwrap();
    let queued = pool.submit(|| CancelToken::current().check()).unwrap();
    gate.await_arrivals(2);
    drop(gate);
    pool.shutdown_now().into_iter().for_each(Job::run);
    assert!(pool.await_termination(HOUR));
    assert_eq!((woken.take(), queued.join().unwrap()), (vec![Err(Cancelled); 2], Ok(())));
}

#[test]
fn a_submit_that_races_shutdown_ends_in_exactly_one_way() {
    for (is_immediate, capacity) in [(false, 0), (false, 2), (true, 2), (true, 200)] {
        for builder in with_each_policy(|| sized(0, 2).queue_capacity(capacity)) {
            let (ran, dropped) = (Log::default(), Log::default());
            let log = dropped.clone();
            let pool = Rig::new(builder.on_task_dropped(move |_, reason| log.push(reason)));
            let submit_until_closed = || {
                let reasons = std::iter::repeat_with(|| pool.execute(ran.noting(())).err());
                let open = reasons.map(|it| it.map(|it| it.reason()));
                let open =
                    Vec::from_iter(open.take_while(|it| *it != Some(RejectReason::ShutDown)));
                (open.len() + 1, open.iter().flatten().count() + 1)
            };
            let (tallies, returned) = thread::scope(|scope| {
                let submitters = [(); 4].map(|()| scope.spawn(submit_until_closed));
                eventually(|| ran.len() > 10);
                let returned = if is_immediate { pool.shutdown_now().len() } else { 0 };
                pool.shutdown();
                (submitters.map(|submitter| submitter.join().unwrap()), returned)
            });
            assert!(pool.await_termination(HOUR));
            let submitted: usize = tallies.iter().map(|it| it.0).sum();
            let refused: usize = tallies.iter().map(|it| it.1).sum();
            assert_eq!(ran.len() + refused + returned + dropped.len(), submitted);
            assert_eq!(pool.counts().submitted, submitted as u64);
        }
    }
}

#[test]
fn either_shutdown_gives_blocked_submitters_their_tasks_back() {
    for shut_down in [PoolHandle::shutdown, |pool: &PoolHandle| drop(pool.shutdown_now())] {
        let pool = Rig::new(fixed(1).queue_capacity(0).rejection(Block::forever()));
        let _gate = Gate::holding(&pool, 1);
        let submitters = [1, 2].map(|n| {
            let pool = pool.handle();
            blocked(move || pool.execute_with(n, drop).unwrap_err())
        });
        shut_down(&pool);
        let refusals = submitters.map(|it| it.join().unwrap());
        let refusals = refusals.map(|it| (it.reason(), it.into_inner()));
        assert_eq!(refusals, [1, 2].map(|n| (RejectReason::ShutDown, n)));
    }
}

#[test]
fn dropping_the_owner_waits_for_accepted_work_and_closes_its_handles() {
    let (_watchdog, pool, ran) = (Watchdog::start(), ThreadPool::new(1), Log::default());
    let (gate, handle) = (Gate::holding(&pool, 1), pool.handle());
    drop(pool.handle());
    pool.execute(ran.noting(())).unwrap();
    let dropper = blocked(move || (drop(pool), ran.len()).1);
    drop(gate);
    assert_eq!(dropper.join().unwrap(), 1);
    assert!(handle.is_terminated());
    assert_eq!(refusal(handle.execute(|| ())), RejectReason::ShutDown);
}

#[test]
fn a_worker_may_drop_the_owner_while_another_thread_awaits_the_end() {
    let _watchdog = Watchdog::start();
    let leavings: [fn(ThreadPool); 3] =
        [drop, ThreadPool::detach, |pool| assert_eq!(pool.shutdown_timeout(HOUR).still_running, 1)];
    for leave in leavings {
        let pool = ThreadPool::new(2);
        pool.prestart().unwrap();
        let (handle, other) = (pool.handle(), pool.handle());
        let waiter = blocked(move || other.await_termination(HOUR));
        handle.submit_with(pool, leave).unwrap().join().unwrap();
        assert!(waiter.join().unwrap());
    }
}

#[test]
fn a_worker_may_resize_and_shut_down_but_never_waits_for_its_own_pool() {
    let pool = Rig::new(fixed(3));
    pool.prestart().unwrap();
    let waits = on_worker(&pool, |pool| {
        pool.resize(1, 1).unwrap();
        drop(pool.shutdown_now());
        assert_eq!(panic_of(|| pool.wait_idle()), "a task cannot wait for its own pool to be idle");
        [pool.wait_idle_timeout(HOUR), pool.await_termination(HOUR)]
    });
    assert_eq!(waits, [false; 2]);
}

#[test]
fn a_worker_may_wait_for_another_pool() {
    assert!(on_worker(&Rig::new(fixed(1)), |_| {
        let inner = ThreadPool::new(1);
        inner.execute(|| ()).unwrap();
        inner.wait_idle() && inner.shutdown_timeout(HOUR).is_complete()
    }));
}

#[test]
#[cfg(not(windows))] // There, no thread can start or exit while such a destructor runs.
fn termination_waits_for_thread_local_destructors_of_early_retirees_too() {
    use std::cell::RefCell;
    thread_local!(static SLOW: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });
    for slow_one in 0..3 {
        let (destructor, ended) = (Gate::default(), Log::default());
        let pool = Rig::new(sized(1, 3).keep_alive(SECOND));
        let workers = [0, 1, 2].map(|n| {
            let (gate, stall, note) = (Gate::default(), destructor.task(), ended.noting(n));
            let local = on_drop(move || ((n == slow_one).then(stall), note()).1);
            pool.execute_with(gate.task(), |wait| (SLOW.set(Some(Box::new(local))), wait()).0)
                .unwrap();
            gate.await_arrivals(1);
            gate
        });
        for (done, gate) in (1..).zip(workers) {
            drop(gate);
            eventually(|| pool.stats().completed == done);
            pool.clock.advance(SECOND);
        }
        assert_eq!(pool.stats().threads, 1);
        pool.shutdown();
        destructor.await_arrivals(1);
        eventually(|| pool.is_terminated());

        assert!(!pool.await_termination(MILLI));
        let waiters = [(); 2]
            .map(|()| (pool.handle(), ended.clone()))
            .map(|(pool, ended)| blocked(move || (pool.await_termination(HOUR), ended.len())));
        drop(destructor);
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [(true, 3); 2]);
    }
}

#[test]
fn shutdown_timeout_reports_a_stuck_task_and_leaves_it_behind() {
    let _watchdog = Watchdog::start();
    let (pool, gate) = (fixed(1).track_tasks(true).build().unwrap(), Gate::default());
    let stuck = pool.task().name("stuck");
    let stuck = stuck.submit_with(gate.task(), |wait| (wait(), CancelToken::current().check()).1);
    pool.task().name("next").execute(|| ()).unwrap();
    gate.await_arrivals(1);

    let report = pool.shutdown_timeout(10 * MILLI);
    assert!(!report.is_complete());
    assert_eq!(report.never_ran[0].info().name(), Some("next"));
    assert_eq!(report.running_tasks[0].info.name(), Some("stuck"));
    let text = report.to_string();
    assert!(text.starts_with("1 never ran, 1 still running\nTHREAD") && text.contains("stuck"));
    drop(gate);
    assert_eq!(stuck.unwrap().join().unwrap(), Err(Cancelled));
}

#[test]
fn shutdown_timeout_lets_what_fits_finish() {
    let (_watchdog, pool, ran) = (Watchdog::start(), ThreadPool::new(2), Log::default());
    (0..100).for_each(|_| pool.execute(ran.noting(())).unwrap());
    assert_eq!(pool.shutdown_timeout(HOUR).to_string(), "all tasks ended in time");
    assert_eq!(ran.len(), 100);
}

#[test]
fn a_detached_pool_finishes_its_work_in_the_background() {
    let (_watchdog, pool) = (Watchdog::start(), ThreadPool::new(1));
    let (gate, handle) = (Gate::holding(&pool, 1), pool.handle());
    let queued = pool.submit(|| CancelToken::current().check()).unwrap();
    pool.detach();
    drop(gate);
    assert_eq!(queued.join().unwrap(), Ok(()));
    assert!(handle.await_termination(HOUR));
}

#[test]
fn the_first_idle_moment_releases_every_waiter() {
    let pool = Rig::new(fixed(2));
    let (earlier, later) = (Gate::holding(&pool, 1), Gate::default());
    assert!(!pool.wait_idle_timeout(MILLI));
    let waiters = [(); 8].map(|()| (pool.handle(), later.task())).map(|(pool, task)| {
        blocked(move || {
            assert!(pool.wait_idle() && pool.stats().completed == 2);
            pool.execute(task).unwrap();
        })
    });
    on_worker(&pool, drop);
    assert!(!waiters.iter().any(|waiter| waiter.is_finished()));
    drop(earlier);
    waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
}

#[test]
fn wait_idle_covers_the_tasks_that_tasks_submit() {
    fn chain(pool: PoolHandle, links: u32) {
        if links > 1 {
            pool.execute_with(pool.clone(), move |pool| chain(pool, links - 1)).unwrap();
        }
    }
    let pool = Rig::new(fixed(3));
    pool.execute_with(pool.handle(), |pool| chain(pool, 500)).unwrap();
    assert_eq!(pool.at_rest().completed, 500);
}

#[test]
fn an_ended_pool_frees_its_settings_although_tasks_were_cancelled() {
    let _watchdog = Watchdog::start();
    for builder in with_each_queue(3) {
        let held = Arc::new(());
        let in_hook = Arc::clone(&held);
        let pool = builder.on_thread_stop(move || _ = &in_hook).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        (0..3).for_each(|_| assert!(pool.submit(|| ()).unwrap().cancel()));
        drop((gate, pool));
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
