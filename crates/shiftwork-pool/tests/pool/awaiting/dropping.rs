//! Dropping a future at each point of its life.

use std::time::Duration;

use super::*;

/// A task that notes whether it ran or was dropped unrun.
fn witness(log: &Log<&'static str>) -> impl FnOnce() + Send + use<> {
    let (ran, dropped) = (log.noting("ran"), on_drop(log.noting("gone")));
    move || (ran(), drop(dropped)).0
}

/// A task that ends when its token is set.
fn until_cancelled(started: &Log<()>) -> impl FnOnce() + Send + use<> {
    let note = started.noting(());
    || (note(), CancelToken::current().sleep(Duration::MAX).unwrap_err()).0
}

#[test]
fn dropped_in_the_line_it_frees_its_closure_and_waker_and_the_next_moves_up() {
    for (pool, capacity) in queues_of_one_and_none() {
        let (gate, log) = (fill(&pool, capacity), Log::default());
        let run = Polled::pending(pool.run(witness(&log)));
        let submit = Polled::pending(pool.submit_async(witness(&log)));
        let next = Polled::pending(pool.run(|| ()));
        assert!(!run.drop_leaves_waker() && !submit.drop_leaves_waker());
        assert_eq!(pool.counts().cancelled, 2);
        pool.await_aides();
        assert_eq!(log.take(), ["gone"; 2]);
        drop(gate);
        next.woken().unwrap();
        assert_eq!(log.len(), 0);
    }
}

#[test]
fn dropped_in_the_queue_it_gives_its_place_to_the_next() {
    for pool in with_each_queue(1).map(Rig::new) {
        let (_gate, log) = (Gate::holding(&pool, 1), Log::default());
        let run = Polled::pending(pool.run(witness(&log)));
        let submit = Polled::pending(pool.submit_async(witness(&log)));
        let next = Polled::pending(pool.submit_async(|| ()));

        assert!(!run.drop_leaves_waker());
        pool.await_aides();
        assert_eq!((log.take(), submit.was_woken(), next.was_woken()), (vec!["gone"], true, false));
        drop(submit);
        pool.await_aides();
        assert_eq!(log.take(), ["gone"]);
        _ = next.woken().unwrap();
        assert_eq!((pool.counts().cancelled, pool.counts().queued), (2, 1));
    }
}

#[test]
fn dropped_in_its_lane_it_gives_its_place_to_the_next() {
    let pool = Rig::new(fixed(2));
    let lanes = pool.lanes().max_running(1).max_queued(1).build().unwrap();
    let (gate, log) = (Gate::default(), Log::default());
    lanes.task(0).execute(gate.task()).unwrap();
    let [queued, waiting] = [(); 2].map(|()| Polled::pending(lanes.task(0).run(witness(&log))));
    let next = Polled::pending(lanes.task(0).submit_async(|| ()));
    drop((waiting, queued));
    pool.await_aides();
    _ = next.woken().unwrap();
    assert_eq!((log.take(), lanes.queued(&0)), (vec!["gone"; 2], 1));
}

#[test]
fn dropped_while_its_task_runs_it_sets_the_token() {
    for (pool, capacity) in queues_of_one_and_none() {
        let (gate, started) = (fill(&pool, capacity), Log::default());
        let run = Polled::pending(pool.run(until_cancelled(&started)));
        let submit = Polled::pending(pool.submit_async(until_cancelled(&started)));
        let next = Polled::pending(pool.run(|| CancelToken::current().is_cancelled()));
        drop(gate);
        eventually(|| started.len() == 1);
        drop(run);
        eventually(|| started.len() == 2);
        drop(submit);
        assert!(!next.woken().unwrap());
        assert_eq!(pool.at_rest().cancelled, 0);
    }
}

#[test]
fn dropped_after_its_task_it_drops_the_value_or_reports_the_panic() {
    let pool = Rig::new(fixed(1).queue_capacity(0));
    let (gate, log) = (fill(&pool, 0), Log::default());
    let value = on_drop(log.noting(()));
    let run = Polled::pending(pool.run(|| value));
    let submit = Polled::pending(pool.submit_async(|| fail("unseen")));
    drop(gate);
    assert_eq!((pool.at_rest().panicked, log.len(), pool.panics.len()), (1, 0, 0));
    drop((run, submit));
    assert_eq!((log.len(), pool.panics.take()), (1, vec!["unseen".to_owned()]));
}

#[test]
fn dropped_after_a_shutdown_refused_it_it_is_counted_once() {
    let pool = Rig::new(fixed(1).queue_capacity(0));
    let (_gate, log) = (fill(&pool, 0), Log::default());
    let run = Polled::pending(pool.run(witness(&log)));
    let submit = Polled::pending(pool.submit_async(witness(&log)));
    pool.shutdown();
    assert_eq!(log.take(), ["gone"; 2]);
    drop((run, submit));
    assert_eq!((pool.counts().rejected, pool.counts().cancelled), (2, 0));
}

#[test]
fn a_handle_cancels_on_drop_only_if_it_was_told_to() {
    let pool = Rig::new(fixed(1).queue_capacity(1));
    let (gate, log) = (Gate::holding(&pool, 1), Log::default());
    let queued = pool.submit(witness(&log)).unwrap().cancel_on_drop();
    let submit = Polled::pending(pool.submit_async(witness(&log)));
    drop(queued);
    assert_eq!(log.take(), ["gone"]);
    drop((submit.woken().unwrap(), gate));
    pool.at_rest();
    assert_eq!(log.take(), ["ran", "gone"]);

    let started = Log::default();
    let running = pool.submit(until_cancelled(&started)).unwrap().cancel_on_drop();
    eventually(|| started.len() == 1);
    drop(running);
    assert_eq!(pool.at_rest().completed, 3);

    let ended = pool.submit(CancelToken::current).unwrap().cancel_on_drop();
    assert!(!ended.join().unwrap().is_cancelled());
}

/// A task that notes the name of the thread that drops it unrun.
fn noting_its_dropper(names: &Log<String>) -> impl FnOnce() + Send + use<> {
    let names = names.clone();
    owning(on_drop(move || names.push(thread_name())))
}

#[test]
fn a_closure_that_never_runs_is_dropped_on_a_thread_of_the_pool() {
    let (pool, names) = (Rig::new(fixed(1).queue_capacity(1).name("p")), Log::default());
    let (_gate, task) = (Gate::holding(&pool, 1), || noting_its_dropper(&names));
    drop(pool.run(task()));
    let queued = Polled::pending(pool.run(task()));
    drop(Polled::pending(pool.run(task())));
    assert!(Polled::new(pool.task().rejection(rejection::Abort).run(task())).ready().is_err());
    let source = CancelSource::new();
    source.cancel();
    assert!(Polled::new(pool.task().token(&source.token()).run(task())).finish().is_err());
    drop(queued);
    pool.await_aides();
    assert_eq!(names.take(), ["p-watch"; 5]);
}

#[test]
fn a_poll_leaves_the_fallback_of_the_task_that_it_evicts_to_the_pool() {
    let (pool, names) = (Rig::new(fixed(1).queue_capacity(1).name("p")), Log::default());
    let _gate = Gate::holding(&pool, 1);
    pool.execute_or_else(names.clone(), drop, |names, _| names.push(thread_name()));
    let _run = Polled::pending(pool.task().rejection(rejection::DiscardOldest).run(|| ()));
    pool.await_aides();
    assert_eq!(names.take(), ["p-watch"]);
}

#[test]
fn a_pool_that_has_ended_leaves_the_closure_to_the_thread_that_drops_it() {
    let (pool, names) = (Rig::new(fixed(1)), Log::default());
    let (unpolled, refused) =
        (pool.run(noting_its_dropper(&names)), pool.run(noting_its_dropper(&names)));
    drop((pool, unpolled));
    assert!(Polled::new(refused).ready().is_err());
    assert_eq!(names.take(), [thread_name(), thread_name()]);
}

#[test]
fn dropped_while_its_task_runs_it_leaves_the_tied_children_to_the_pool() {
    let (pool, gate, threads) = (Rig::new(fixed(1)), Gate::default(), Log::default());
    let (handle, wait, log) = (pool.handle(), gate.task(), threads.clone());
    let run = Polled::pending(pool.run(move || {
        let child = handle.task().token(&CancelToken::current());
        child.execute(owning(on_drop(move || log.push(thread_name())))).unwrap();
        wait();
    }));
    gate.await_arrivals(1);
    drop(run);
    pool.await_aides();
    assert_eq!(threads.take(), ["shiftwork-watch"]);
    drop(gate);
}
