//! Starting and ending the timer's thread.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier, OnceLock};
use std::{io, thread};

use shiftwork_timer::*;

use crate::rig::*;

thread_local! {
    static AT_EXIT: RefCell<Option<OnDrop>> = const { RefCell::new(None) };
}

fn spawn(new: NewThread) -> io::Result<thread::JoinHandle<()>> {
    thread::Builder::new().spawn(|| new.run())
}

fn on_timer<T: Send + 'static>(timer: &Timer, task: impl FnOnce() -> T + Send + 'static) -> T {
    timer.submit_after(NOW, task).unwrap().join().unwrap()
}

#[test]
fn one_thread_starts_with_the_first_tasks() {
    let starts = Log::default();
    let log = starts.clone();
    let factory = move |new: NewThread| (log.push(new.number()), spawn(new)).1;
    let rig = Rig::with(Timer::builder().thread_factory(factory));
    rig.advance(HOUR);
    assert_eq!(starts.take(), []);

    let together = Barrier::new(4);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (together.wait(), on_timer(&rig.timer, || ())));
        }
    });
    assert_eq!(starts.take(), [1]);
}

#[test]
fn the_thread_has_the_name_it_was_given() {
    let rig = Rig::with(Timer::builder().name("leases"));
    assert_eq!(on_timer(&rig.timer, thread::current).name(), Some("leases-1"));
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn a_stack_that_cannot_be_had_is_an_error() {
    let rig = Rig::with(Timer::builder().stack_size(1 << 50));
    assert!(rig.timer.schedule(NOW, || ()).unwrap_err().io_error().is_some());
}

#[test]
fn a_failed_start_hands_the_task_back_and_the_next_call_tries_again() {
    let rig = Rig::with(Timer::builder().thread_factory(|new: NewThread| match new.number() {
        1 => Err(io::Error::other("no threads today")),
        2 => (fail("factory"), spawn(new)).1,
        3 => thread::Builder::new().spawn(|| ()),
        _ => spawn(new),
    }));
    for cause in ["no threads today", "factory panicked", "did not run"] {
        let rejected = rig.timer.schedule(SECOND, rig.task('r')).unwrap_err();
        assert_eq!(rejected.reason(), RejectReason::NoThread);
        assert!(rejected.to_string().contains(cause), "{rejected}");
        rejected.into_inner().run();
        assert_eq!(rig.advance(NOW), [('r', 0)]);
    }
    rig.timer.schedule(SECOND, rig.task('a')).unwrap();
    assert_eq!(rig.advance(SECOND), [('a', 1)]);
}

#[test]
fn a_factory_may_schedule_and_its_task_shares_the_fate_of_the_start() {
    let (scheduler, tasks) = (Arc::new(OnceLock::<Scheduler>::new()), Log::default());
    let (inside, log) = (Arc::clone(&scheduler), tasks.clone());
    let rig = Rig::with(Timer::builder().thread_factory(move |new: NewThread| {
        log.push(inside.get().unwrap().submit_after(NOW, || ()).unwrap());
        if new.number() == 1 { Err(io::Error::other("not yet")) } else { spawn(new) }
    }));
    scheduler.set(rig.timer.scheduler()).unwrap();
    assert!(rig.timer.schedule(NOW, || ()).is_err() && rig.timer.schedule(NOW, || ()).is_ok());
    rig.advance(NOW);
    let reasons = Vec::from_iter(tasks.take().into_iter().map(drop_reason));
    assert_eq!(reasons, [Some(DropReason::Rejected(RejectReason::NoThread)), None]);
}

#[test]
fn every_waiter_for_termination_outlasts_the_thread_local_destructors() {
    let (rig, (gate, stop_at_gate)) = (Rig::new(), Gate::new());
    let (scheduler, destroyed) = (rig.timer.scheduler(), Arc::new(AtomicBool::new(false)));
    let done = Arc::clone(&destroyed);
    let destructor = on_drop(move || {
        stop_at_gate();
        done.store(!scheduler.await_termination(HOUR), SeqCst);
    });
    on_timer(&rig.timer, || AT_EXIT.set(Some(destructor)));

    // `every_waiter_for_termination_outlasts_the_thread` models the orders that this may miss.
    let (scheduler, [started, about_to_wait]) = (rig.timer.scheduler(), [3; 2].map(Barrier::new));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                started.wait();
                about_to_wait.wait();
                assert!(scheduler.await_termination(HOUR) && destroyed.load(SeqCst));
            });
        }
        // On Windows, no thread can start while the destructor runs.
        started.wait();
        rig.timer.shutdown();
        gate.await_task();
        assert!(rig.timer.is_terminated());
        assert!(!rig.timer.await_termination(MILLI));
        let report = rig.timer.shutdown_timeout(NOW);
        assert_eq!((report.threads_alive, report.is_complete()), (1, false));
        assert_eq!(report.to_string(), "no task was left, but the thread had not exited");
        about_to_wait.wait();
        drop(gate);
    });
}

#[test]
fn a_thread_local_destructor_may_drop_a_timer_that_has_a_thread() {
    let (_watchdog, results) = (Watchdog::start(), Log::default());
    let log = results.clone();
    let user = thread::spawn(|| {
        let timer = Timer::new();
        on_timer(&timer, || ());
        AT_EXIT.set(Some(on_drop(move || {
            let scheduler = timer.scheduler();
            drop(timer);
            log.push(scheduler.is_terminated());
        })));
    });
    user.join().unwrap();
    assert_eq!(results.take(), [true]);
}

#[test]
#[cfg(not(windows))] // There, no thread can start while such a destructor runs.
fn a_thread_local_destructor_may_use_and_drop_a_timer() {
    let (_watchdog, results) = (Watchdog::start(), Log::default());
    let log = results.clone();
    let user = thread::spawn(|| {
        let timer = Timer::new();
        AT_EXIT.set(Some(on_drop(move || log.push(on_timer(&timer, || 7)))));
    });
    user.join().unwrap();
    assert_eq!(results.take(), [7]);
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;

    use super::*;

    #[test]
    fn a_timer_with_nothing_due_never_wakes() {
        let _watchdog = Watchdog::start();
        for precise in [false, true] {
            let timer = Timer::builder().precise(precise).build().unwrap();
            timer.schedule(HOUR, || ()).unwrap();
            let paused = timer.schedule_at_fixed_rate(MILLI, MILLI, || ()).unwrap();
            assert!(paused.pause());
            let task = on_timer(&timer, || fs::canonicalize("/proc/thread-self").unwrap());
            let activity = || {
                let status = fs::read_to_string(task.join("status")).unwrap();
                let lines = status.lines().filter(|l| l.contains("ctxt") || l.contains("State"));
                lines.collect::<String>()
            };
            // The thread may still be on its way to sleep, so one quiet spell is enough.
            await_that(|| {
                let before = activity();
                timer.schedule(2 * HOUR, || ()).unwrap().cancel();
                thread::sleep(150 * MILLI);
                before.contains("sleeping") && before == activity()
            });
        }
    }

    #[test]
    #[cfg(not(shiftwork_portable))]
    fn a_thread_started_by_a_task_keeps_the_usual_timer_slack() {
        let slack = || rustix::thread::current_timer_slack().unwrap();
        let (_watchdog, timer) = (Watchdog::start(), Timer::new());
        let inherited = timer.submit_after(5 * MILLI, move || thread::spawn(slack).join().unwrap());
        assert_eq!(inherited.unwrap().join().unwrap(), slack());
    }
}
