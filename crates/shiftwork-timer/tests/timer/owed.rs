//! A timer that ends gracefully owes what is due.

use std::sync::Arc;
use std::thread;

use shiftwork_timer::*;

use crate::rig::*;

const GRACEFUL_ENDS: [fn(Timer); 5] = [
    drop,
    |timer| timer.shutdown(),
    |timer| assert!(timer.shutdown_timeout(MINUTE).is_complete()),
    |timer| timer.shutdown_after_pending(),
    Timer::detach,
];

/// Holds the timer's thread while `prepare` makes runs overdue, ends the timer in each way, and
/// expects the `runs`.
fn assert_owed(prepare: impl Fn(&Rig) + Sync, runs: &str) {
    for end in GRACEFUL_ENDS {
        let (rig, (gate, stop_at_gate)) = (Rig::new(), Gate::new());
        let clock = rig.clock.clone();
        let (passed, has_passed) = std::sync::mpsc::channel();
        let (prepared, is_prepared) = std::sync::mpsc::channel();
        let slow = move || {
            is_prepared.recv().unwrap();
            clock.advance(10 * SECOND);
            passed.send(()).unwrap();
            stop_at_gate();
        };
        rig.timer.schedule(NOW, slow).unwrap();
        prepare(&rig);
        prepared.send(()).unwrap();
        has_passed.recv().unwrap();

        let (scheduler, started) = (rig.timer.scheduler(), rig.runs.clone());
        let ender = thread::spawn(move || end(rig.timer));
        await_that(|| scheduler.is_shutdown());
        drop(gate);
        ender.join().unwrap();
        assert!(scheduler.await_termination(HOUR));
        assert_eq!(String::from_iter(started.take().into_iter().map(|(name, _)| name)), runs);
        let stats = scheduler.stats();
        assert_eq!(stats.scheduled, stats.spent + stats.abandoned);
    }
}

#[test]
fn overdue_one_shots_run_in_order() {
    let ten = "0123456789";
    assert_owed(|rig| ten.chars().for_each(|n| _ = rig.timer.schedule(SECOND, rig.task(n))), ten);
}

#[test]
fn a_repeating_task_that_is_due_gets_one_run_however_many_ticks_it_is_behind() {
    let prepare = |rig: &Rig| {
        rig.timer.schedule_at_fixed_rate(SECOND, SECOND, rig.task('r')).unwrap();
        rig.timer.schedule_with_fixed_delay(2 * SECOND, SECOND, rig.task('d')).unwrap();
        rig.timer.schedule_at_fixed_rate(HOUR, SECOND, rig.task('x')).unwrap();
    };
    assert_owed(prepare, "rd");
}

#[test]
fn a_granted_run_is_made_unless_a_later_pause_holds_it() {
    let prepare = |rig: &Rig| {
        let task = |name| rig.timer.schedule_at_fixed_rate(HOUR, HOUR, rig.task(name)).unwrap();
        let [granted, paused_first, held] = ['a', 'b', 'x'].map(task);
        assert!(granted.run_now() && paused_first.pause() && paused_first.run_now());
        assert!(held.run_now() && held.pause());
    };
    assert_owed(prepare, "ab");
}

#[test]
fn what_the_wall_clock_has_reached_runs_although_the_timer_has_not_looked() {
    let prepare = |rig: &Rig| {
        let time = rig.clock.wall_time() + 2 * SECOND;
        let only = move |now| (now < time).then_some(time);
        _ = rig.timer.schedule_on(only, rig.run('s')).unwrap();
        rig.timer.task().jitter(MILLI).schedule_at_wall_time(time - SECOND, rig.task('w')).unwrap();
    };
    assert_owed(prepare, "ws");
}

#[test]
fn the_drop_waits_for_what_is_due_on_the_timers_thread_and_counts_the_rest() {
    let (rig, (gate, stop_at_gate)) = (Rig::new(), Gate::new());
    rig.timer.schedule(NOW, stop_at_gate).unwrap();
    let due = rig.timer.submit_after(NOW, || 7).unwrap();
    let later = rig.timer.submit_after(MILLI, || 8).unwrap();
    let scheduler = rig.timer.scheduler();
    let dropper = thread::spawn(move || (drop(rig.timer), due.try_join().unwrap().unwrap()).1);
    await_that(|| later.is_finished());
    drop(gate);
    assert_eq!((dropper.join().unwrap(), drop_reason(later)), (7, Some(DropReason::ShutDown)));
    assert_eq!(scheduler.stats().abandoned, 1);
}

#[test]
fn a_run_that_was_granted_during_a_run_follows_it() {
    for (rig, end) in GRACEFUL_ENDS.into_iter().flat_map(|end| Rig::both().map(|rig| (rig, end))) {
        let (gate, stop_at_gate) = Gate::new();
        let task = rig.timer.schedule_at_fixed_rate(NOW, HOUR, stop_at_gate).unwrap();
        gate.await_task();
        assert!(task.run_now());
        let scheduler = rig.timer.scheduler();
        let ender = thread::spawn(move || end(rig.timer));
        await_that(|| scheduler.is_shutdown());
        drop(gate);
        ender.join().unwrap();
        assert!(scheduler.await_termination(HOUR));
        assert_eq!(scheduler.stats().fired, 2);
    }
}

#[test]
fn the_drop_leaves_every_due_run_with_the_executor_and_does_not_wait_for_them() {
    let (puppet, rig) = Puppet::rig(Mode::Hold);
    "abc".chars().for_each(|name| _ = rig.timer.schedule(NOW, rig.task(name)).unwrap());
    let (scheduler, runs) = (rig.timer.scheduler(), rig.runs.clone());
    drop(rig.timer);
    puppet.set(Mode::Refuse(RejectReason::ShutDown));
    (0..3).for_each(|_| puppet.next_job().run());
    assert!(scheduler.await_termination(HOUR));
    assert_eq!(runs.take(), [('a', 0), ('b', 0), ('c', 0)]);
}

#[test]
fn a_full_executor_without_a_line_gets_its_run_after_the_drop_or_ends_and_loses_nothing() {
    for mode in [Mode::Spawn, Mode::Refuse(RejectReason::ShutDown)] {
        let (puppet, rig) = Puppet::rig(Mode::Refuse(RejectReason::Full));
        let task = rig.timer.submit_after(NOW, || 7).unwrap();
        drop(rig.timer);
        puppet.set(mode);
        rig.clock.advance(SECOND);
        assert_eq!(task.join().unwrap(), 7);
    }
}

#[test]
fn after_shutdown_after_pending_a_drop_acts_as_detach() {
    for rig in Rig::both() {
        let task = rig.timer.submit_after(HOUR, || 7).unwrap();
        rig.timer.shutdown_after_pending();
        drop(rig.timer);
        rig.clock.advance(HOUR);
        assert_eq!(task.join().unwrap(), 7);
    }
}

#[test]
fn that_drop_does_not_wait_even_if_the_timer_had_been_shut_down_before() {
    let (rig, (gate, stop_at_gate)) = (Rig::new(), Gate::new());
    rig.timer.schedule(NOW, stop_at_gate).unwrap();
    gate.await_task();
    let scheduler = rig.timer.scheduler();
    scheduler.shutdown();
    scheduler.shutdown_after_pending();
    drop(rig.timer);
    assert!(!scheduler.is_terminated());
}

#[test]
fn a_run_that_is_owed_is_dropped_if_it_is_put_off_or_given_up() {
    let ways: [fn(&Timer, &TimerHandle); 3] = [
        |_, task| assert!(task.reset(NOW) && !task.reset(SECOND)),
        |_, task| assert!(!task.pause()),
        |timer, _| assert_eq!(timer.shutdown_now().len(), 1),
    ];
    for way in ways {
        let (rig, (gate, stop_at_gate), buffer) = (Rig::new(), Gate::new(), Arc::new(()));
        rig.timer.schedule(NOW, stop_at_gate).unwrap();
        gate.await_task();
        let task = rig.timer.submit_after(NOW, owning(Arc::clone(&buffer))).unwrap();
        rig.timer.shutdown();
        way(&rig.timer, &task);
        assert_eq!(
            (drop_reason(task), Arc::strong_count(&buffer)),
            (Some(DropReason::ShutDown), 1)
        );
        drop(gate);
    }
}

#[test]
fn a_timed_shutdown_hands_back_a_granted_run_that_it_had_no_time_for() {
    let (_, rig) = Puppet::rig(Mode::Hold);
    let backup = rig.timer.schedule_at_fixed_rate(HOUR, HOUR, rig.task('b')).unwrap();
    assert!(backup.run_now());
    let report = rig.timer.shutdown_timeout(MILLI);
    assert_eq!(report.to_string(), "1 never ran, 0 still running");
    report.never_ran.into_iter().for_each(Job::run);
    assert_eq!(rig.runs.take(), [('b', 0)]);
}
