//! No thread waits for another's slow start or slow end.

use std::cell::RefCell;

use super::*;

/// Has `action` called by the destructor of one of this thread's thread-locals.
fn at_exit(action: impl FnOnce() + 'static) {
    type Action = OnDrop<Box<dyn FnOnce()>>;
    thread_local!(static AT_EXIT: RefCell<Option<Action>> = const { RefCell::new(None) });
    AT_EXIT.set(Some(on_drop(Box::new(action))));
}

fn slow_to_exit(builder: PoolBuilder, exit: &Gate) -> PoolBuilder {
    let wait = std::sync::Arc::new(exit.task());
    builder.on_thread_start(move || {
        let wait = wait.clone();
        at_exit(move || wait());
    })
}

#[test]
fn a_burst_wakes_more_sleepers_than_may_be_on_their_way_at_once() {
    let pool = Rig::new(fixed(100));
    pool.prestart().unwrap();
    for _ in 0..3 {
        pool.at_rest();
        let gate = Gate::default();
        (0..100).for_each(|_| pool.execute(gate.task()).unwrap());
        gate.await_arrivals(100);
    }
}

/// Windows runs the destructors of one thread at a time.
#[cfg(not(windows))]
#[test]
fn threads_end_side_by_side() {
    for shuts_down in [false, true] {
        let exit = Gate::default();
        let pool = Rig::new(slow_to_exit(sized(0, 16).keep_alive(SECOND), &exit));
        drop(Gate::holding(&pool, 16));
        pool.at_rest();
        if shuts_down {
            pool.shutdown()
        } else {
            pool.clock.advance(SECOND)
        }
        exit.await_arrivals(16);
        drop(exit);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_that_is_slow_to_exit_keeps_no_later_one_alive() {
    let (pool, exit) = (Rig::new(sized(0, 1).keep_alive(SECOND)), Gate::default());
    let wait = exit.task();
    on_worker(&pool, |_| at_exit(wait));
    for _ in 0..5 {
        assert_eq!(pool.threads_after(SECOND), 0);
        let thread = on_worker(&pool, |_| status_file().unwrap());
        pool.clock.advance(SECOND);
        eventually(|| !thread.exists());
    }
}

#[test]
fn shutdown_timeout_returns_and_counts_the_threads_that_have_not_exited() {
    let _watchdog = Watchdog::start();
    let (hook, destructor) = (Gate::default(), Gate::default());
    let slow_hook = fixed(3).on_thread_stop(hook.task());
    let slow_destructor = cfg!(not(windows)).then(|| slow_to_exit(fixed(3), &destructor));
    for (builder, gate) in [(Some(slow_hook), hook), (slow_destructor, destructor)] {
        let Some(pool) = builder.map(|it| it.build().unwrap()) else { continue };
        let handle = pool.handle();
        pool.prestart().unwrap();
        pool.shutdown();
        gate.await_arrivals(3);
        let report = pool.shutdown_timeout(MILLI);
        assert_eq!((report.is_complete(), report.threads_alive), (false, 3));
        drop(gate);
        assert!(handle.await_termination(HOUR));
    }
}

#[test]
fn a_worker_that_falls_idle_takes_the_task_of_a_thread_that_is_slow_to_start() {
    for builder in [fixed(2), fixed(2).priorities(true), fixed(2).queue(array(1))] {
        let start = Gate::default();
        let wait = start.task();
        let slow_second = move || _ = thread_name().ends_with('2').then(&wait);
        let pool = Rig::in_real_time(builder.name("p").on_thread_start(slow_second));
        let first = Gate::holding(&pool, 1);
        let task = pool.submit(thread_name).unwrap();
        start.await_arrivals(1);
        drop(first);
        assert_eq!(task.join().unwrap(), "p-1");
        drop(start);
    }
}

#[test]
fn shutdown_timeout_counts_neither_the_watch_nor_a_thread_that_never_was() {
    let pool = fixed(1).on_slow_task(HOUR, |_| ()).build().unwrap();
    let _gate = Gate::holding(&pool, 1);
    assert_eq!(pool.shutdown_timeout(MILLI).threads_alive, 1);

    let spawn = |new: NewThread| std::thread::Builder::new().spawn(|| new.run());
    let unused = fixed(1).thread_factory(spawn).build().unwrap();
    assert_eq!(unused.shutdown_timeout(std::time::Duration::ZERO).threads_alive, 0);
}

#[test]
fn one_watch_serves_a_pool_that_drains() {
    let (pool, watches) = (Rig::new(fixed(1)), Log::default());
    let gate = Gate::holding(&pool, 1);
    for _ in 0..3 {
        let (clock, log) = (pool.clock.clone(), watches.clone());
        let overrun = move || {
            let note = move || log.push(std::thread::current().id());
            let _guard = CancelToken::current().on_cancel(note);
            clock.advance(2 * SECOND);
        };
        pool.task().run_within(SECOND).execute(overrun).unwrap();
        // This waits until the watch has fallen asleep, or gone.
        pool.execute_with(pool.clock.clone(), |clock| clock.advance(NANO)).unwrap();
    }
    pool.shutdown();
    drop(gate);
    pool.at_rest();
    let watches = watches.take();
    assert_eq!(watches, [watches[0]; 3]);
}

#[test]
fn a_lanes_next_task_gets_a_worker_after_a_graceful_shutdown() {
    let (pool, first) = (Rig::new(fixed(2)), Gate::default());
    let lanes = pool.lanes::<()>().max_running(1).build().unwrap();
    let (other, wait) = (Gate::holding(&pool, 1), first.task());
    let parent = pool.submit(move || {
        let (send, sent) = std::sync::mpsc::channel();
        let head = lanes.task(()).submit(wait).unwrap();
        lanes.task(()).execute(move || send.send(()).unwrap()).unwrap();
        head.join().unwrap();
        sent.recv().unwrap();
    });
    first.await_arrivals(1);
    eventually(|| pool.stats().queued == 1);
    pool.shutdown();
    drop(other);
    eventually(|| pool.stats().threads == 1);
    drop(first);
    parent.unwrap().join().unwrap();
}

#[test]
fn a_new_thread_takes_its_own_task_before_that_of_a_slower_one() {
    let (start, tasks) = (Gate::default(), Gate::default());
    let wait = start.task();
    let slow_first = move || _ = thread_name().ends_with('1').then(&wait);
    let pool = Rig::in_real_time(fixed(2).name("p").on_thread_start(slow_first));
    let submit =
        |wait| pool.submit_with(wait, |wait: Box<dyn Fn() + Send>| (wait(), thread_name()).1);
    let handles = [(); 2].map(|()| submit(Box::new(tasks.task())).unwrap());
    tasks.await_arrivals(1);
    drop(start);
    tasks.await_arrivals(2);
    drop(tasks);
    assert_eq!(handles.map(|handle| handle.join().unwrap()), ["p-1", "p-2"]);
}
