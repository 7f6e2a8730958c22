//! `shutdown_timeout`.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use shiftwork_timer::*;

use crate::rig::*;

#[test]
fn it_runs_what_is_due_in_time_and_hands_back_the_rest_without_waiting_for_it() {
    let _watchdog = Watchdog::start();
    for builder in [Timer::builder(), Timer::builder().executor(Puppet::default())] {
        let (timer, ran) = (builder.build().unwrap(), Log::default());
        let note = |name| {
            let ran = ran.clone();
            move || ran.push(name)
        };
        timer.schedule(3 * HOUR, note("last")).unwrap();
        timer.schedule_at_wall_time(std::time::SystemTime::now() + 2 * HOUR, note("late")).unwrap();
        timer.schedule(5 * MILLI, note("soon")).unwrap();
        let ticks = timer.schedule_periodic(Periodic::fixed_rate(MINUTE), |_| ()).unwrap();

        let report = timer.shutdown_timeout(HOUR);
        assert_eq!((ran.take(), drop_reason(ticks)), (vec!["soon"], Some(DropReason::ShutDown)));
        assert_eq!((report.is_complete(), report.threads_alive), (false, 0));
        assert_eq!(report.to_string(), "2 never ran, 0 still running");
        report.never_ran.into_iter().for_each(Job::run);
        assert_eq!(ran.take(), ["late", "last"]);
    }
}

#[test]
fn it_is_complete_if_nothing_is_left_even_if_no_thread_ever_started() {
    let _watchdog = Watchdog::start();
    for tasks in [0, 3] {
        let timer = Timer::new();
        (0..tasks).for_each(|_| _ = timer.schedule(MILLI, || ()).unwrap());
        let report = timer.shutdown_timeout(Duration::MAX);
        assert!(report.is_complete());
        assert_eq!(report.to_string(), "all tasks ended in time");
    }
}

#[test]
fn it_names_a_stuck_run_sets_its_token_and_leaves() {
    for rig in Rig::both() {
        let (gate, stop_at_gate) = Gate::new();
        let stuck = move || (stop_at_gate(), CancelToken::current().is_cancelled()).1;
        let stuck = rig.timer.task().name("stuck").submit_after(NOW, stuck).unwrap();
        rig.timer.task().name("later").schedule(HOUR, || ()).unwrap();
        gate.await_task();

        let report = rig.timer.shutdown_timeout(MILLI).to_string();
        let lines = Vec::from_iter(report.lines());
        assert!(lines.len() == 3 && lines[2].starts_with("stuck  running"), "{report}");
        assert_eq!(lines[0], "1 never ran, 1 still running");
        drop(gate);
        assert!(stuck.join().unwrap());
    }
}

#[test]
fn inside_one_of_its_own_tasks_it_does_not_wait() {
    let (_watchdog, timer) = (Watchdog::start(), Timer::new());
    let task = timer.scheduler().submit_after(NOW, || timer.shutdown_timeout(HOUR)).unwrap();
    let report = task.join().unwrap();
    assert_eq!((report.still_running, report.threads_alive), (1, 1));
}

#[test]
fn it_runs_a_task_that_the_wall_clock_has_only_just_jumped_past() {
    let (rig, ran) = (Rig::new(), Log::default());
    let (time, log) = (rig.clock.wall_time() + 5 * HOUR, ran.clone());
    rig.timer.schedule_at_wall_time(time, move || log.push(())).unwrap();
    rig.advance(SECOND);
    rig.clock.set_wall_time(time + SECOND);
    assert!(rig.timer.shutdown_timeout(HOUR).is_complete());
    assert_eq!(ran.take(), [()]);
}

#[test]
fn it_does_not_wait_longer_for_a_thread_local_of_the_factory() {
    thread_local! {
        static AT_EXIT: Cell<Option<OnDrop>> = const { Cell::new(None) };
    }
    let _watchdog = Watchdog::start();
    for is_stuck in [true, false] {
        let (gate, stop_at_gate) = Gate::new();
        let destructor = std::sync::Mutex::new(Some(on_drop(stop_at_gate)));
        let factory = move |new: NewThread| {
            let destructor = destructor.lock().unwrap().take();
            thread::Builder::new().spawn(|| (AT_EXIT.set(destructor), new.run()).1)
        };
        let timer = Timer::builder().thread_factory(factory).build().unwrap();
        timer.submit_after(NOW, || ()).unwrap().join().unwrap();
        let (gate, timeout) =
            (Some(gate).filter(|_| is_stuck), if is_stuck { MILLI } else { HOUR });
        if let Some(gate) = &gate {
            timer.shutdown();
            gate.await_task();
        }
        assert_eq!(timer.shutdown_timeout(timeout).threads_alive, usize::from(is_stuck));
    }
}

#[test]
fn it_does_not_wait_for_a_task_that_is_due_only_as_the_time_is_up() {
    let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
    let timer = Timer::builder().clock(&clock).build().unwrap();
    timer.schedule(HOUR, || ()).unwrap();
    assert_eq!(timer.shutdown_timeout(HOUR).never_ran.len(), 1);
}
