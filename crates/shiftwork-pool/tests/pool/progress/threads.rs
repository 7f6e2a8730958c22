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
        assert_eq!((report.is_complete(), report.threads_alive), (true, 3));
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
