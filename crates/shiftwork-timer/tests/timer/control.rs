//! Pausing, resuming and running a task out of turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use shiftwork_timer::*;

use crate::rig::*;

const TEN: Duration = Duration::from_secs(10);

#[test]
fn a_fixed_rate_resumes_in_its_rhythm_with_no_burst() {
    for rig in Rig::both() {
        let task = rig.timer.schedule_periodic(Periodic::fixed_rate(TEN), rig.run('r')).unwrap();
        assert_eq!(rig.advance(15 * SECOND), [('r', 10)]);
        assert!(task.pause() && task.pause() && task.is_paused());
        assert_eq!((task.state(), task.next_run()), (TimerState::Pending, None));
        assert_eq!(rig.advance(100 * SECOND), []);
        assert!(task.resume() && task.resume() && !task.is_paused());
        assert_eq!(rig.advance(20 * SECOND), [('r', 120), ('r', 130)]);
        assert_eq!(task.missed(), 0);
    }
}

#[test]
fn any_other_task_that_came_due_in_a_pause_runs_once_as_it_resumes() {
    for rig in Rig::both() {
        let once = rig.timer.schedule(TEN, rig.task('a')).unwrap();
        let again = rig.timer.schedule_with_fixed_delay(TEN, TEN, rig.task('d')).unwrap();
        assert!(once.pause() && again.pause());
        assert_eq!(rig.advance(95 * SECOND), []);
        assert!(once.resume());
        assert_eq!(rig.advance(NOW), [('a', 95)]);
        assert!(again.resume());
        assert_eq!(rig.advance(TEN), [('d', 95), ('d', 105)]);
    }
}

#[test]
fn a_pause_that_ends_before_the_deadline_changes_nothing() {
    let rig = Rig::new();
    let first = rig.timer.schedule(TEN, rig.task('a')).unwrap();
    rig.timer.schedule(TEN, rig.task('b')).unwrap();
    assert!(first.pause());
    rig.advance(SECOND);
    assert!(first.resume());
    assert_eq!(rig.advance(TEN), [('a', 10), ('b', 10)]);
}

#[test]
fn a_pause_during_a_run_lets_it_finish_and_holds_the_next() {
    for rig in Rig::both() {
        let (gate, stop_at_gate) = Gate::new();
        let task = rig.timer.schedule_at_fixed_rate(NOW, SECOND, stop_at_gate).unwrap();
        gate.await_task();
        assert!(task.pause());
        drop(gate);
        rig.advance(HOUR);
        assert_eq!((rig.timer.stats().fired, task.state()), (1, TimerState::Pending));
    }
}

#[test]
fn a_pause_that_begins_and_ends_within_a_run_brings_no_burst() {
    for rig in Rig::both() {
        let (handle, clock) = (Log::<TimerHandle>::default(), rig.clock.clone());
        let (own_handle, note) = (handle.clone(), rig.task('r'));
        let hangs_once = move |_: &TimerRun| {
            note();
            for task in own_handle.take() {
                task.pause();
                clock.advance(95 * SECOND);
                task.resume();
            }
        };
        let task = rig.timer.schedule_periodic(Periodic::fixed_rate(TEN), hangs_once).unwrap();
        handle.push(TimerHandle::clone(&task));
        assert_eq!(rig.advance(115 * SECOND), [('r', 10), ('r', 110)]);
        assert_eq!(task.missed(), 0);
    }
}

#[test]
fn a_run_that_was_due_before_a_pause_follows_it_once() {
    let (puppet, rig) = Puppet::rig(Mode::Hold);
    let task = rig.timer.schedule_at_fixed_rate(NOW, TEN, rig.task('r')).unwrap();
    let stale = puppet.next_job();
    assert!(task.pause());
    stale.run();
    puppet.set(Mode::Spawn);
    assert_eq!(rig.advance(35 * SECOND), []);
    assert!(task.resume());
    assert_eq!(rig.advance(TEN), [('r', 35), ('r', 40)]);
}

#[test]
fn a_pause_holds_back_a_run_that_was_asked_for_before_it() {
    for repeats in [false, true] {
        let (puppet, rig) = Puppet::rig(Mode::Hold);
        let task = match repeats {
            false => rig.timer.schedule(HOUR, rig.task('a')).unwrap(),
            true => rig.timer.schedule_at_fixed_rate(HOUR, HOUR, rig.task('a')).unwrap(),
        };
        assert!(task.run_now());
        let stale = puppet.next_job();
        puppet.set(Mode::Spawn);
        assert!(task.pause());
        stale.run();
        assert_eq!((rig.advance(TEN), task.next_run()), (vec![], None));
        assert!(task.resume());
        assert_eq!(rig.advance(TEN), [('a', 10)]);
    }
}

#[test]
fn a_reset_moves_the_early_run_of_a_one_shot_and_leaves_an_extra_run() {
    for (repeats, runs) in [(false, &[('a', 10)][..]), (true, &[('a', 0), ('a', 10)])] {
        let (puppet, rig) = Puppet::rig(Mode::Hold);
        let task = match repeats {
            false => rig.timer.schedule(HOUR, rig.task('a')).unwrap(),
            true => rig.timer.schedule_at_fixed_rate(HOUR, HOUR, rig.task('a')).unwrap(),
        };
        assert!(task.run_now());
        let stale = puppet.next_job();
        puppet.set(Mode::Spawn);
        assert!(task.reset(TEN));
        stale.run();
        assert_eq!(rig.advance(MINUTE), runs);
    }
}

#[test]
fn an_overdue_task_does_not_wait_for_its_jitter_again_as_it_resumes() {
    let rig = Rig::with(Timer::builder().jitter_seed(1));
    let task = rig.timer.task().jitter(MINUTE).schedule(TEN, rig.task('a')).unwrap();
    assert!(task.pause());
    rig.advance(HOUR);
    assert!(task.resume());
    assert_eq!(rig.advance(MINUTE), [('a', 3600)]);
}

#[test]
fn a_pause_takes_back_a_run_that_waits_in_the_executor() {
    let (puppet, rig) = Puppet::rig(Mode::Hold);
    let task = rig.timer.schedule(NOW, rig.task('a')).unwrap();
    let stale = puppet.next_job();
    assert!(task.pause());
    stale.run();
    puppet.set(Mode::Spawn);
    assert_eq!(rig.advance(SECOND), []);
    assert!(task.resume());
    assert_eq!(rig.advance(NOW), [('a', 1)]);
}

#[test]
fn a_reset_of_a_paused_task_counts_once_it_resumes() {
    let rig = Rig::new();
    let task = rig.timer.schedule(SECOND, rig.task('a')).unwrap();
    assert!(task.pause() && task.reset(TEN));
    assert_eq!(rig.advance(5 * SECOND), []);
    assert!(task.is_paused() && task.resume());
    assert_eq!(rig.advance(TEN), [('a', 10)]);
}

#[test]
fn run_now_leaves_the_schedule_as_it_was() {
    for periodic in [Periodic::fixed_rate(TEN), Periodic::fixed_delay(TEN)] {
        for rig in Rig::both() {
            let task = rig.timer.schedule_periodic(periodic, rig.run('r')).unwrap();
            rig.advance(3 * SECOND);
            assert!(task.run_now());
            assert_eq!(rig.advance(17 * SECOND), [('r', 3), ('r', 10), ('r', 20)]);
        }
    }
}

#[test]
fn run_now_runs_a_paused_task_which_stays_paused() {
    let rig = Rig::new();
    let task = rig.timer.schedule_at_fixed_rate(TEN, TEN, rig.task('r')).unwrap();
    assert!(task.pause() && task.run_now());
    assert_eq!(rig.advance(HOUR), [('r', 0)]);
    assert!(task.is_paused());
}

#[test]
fn run_now_gives_a_one_shot_its_only_run() {
    let rig = Rig::new();
    let task = rig.timer.schedule(TEN, rig.task('a')).unwrap();
    assert!(task.run_now());
    assert_eq!(rig.advance(HOUR), [('a', 0)]);
    assert!(!task.run_now() && !task.pause() && !task.resume() && !task.is_paused());
}

#[test]
fn requests_during_a_run_give_one_more_run_after_it() {
    for rig in Rig::both() {
        let ((gate, stop_at_gate), is_running) = (Gate::new(), Arc::new(AtomicBool::new(false)));
        let task = move || {
            assert!(!is_running.swap(true, SeqCst), "two runs overlap");
            stop_at_gate();
            is_running.store(false, SeqCst);
        };
        let task = rig.timer.schedule_at_fixed_rate(NOW, TEN, task).unwrap();
        gate.await_task();
        assert!(task.run_now() && task.run_now());
        drop(gate);
        rig.advance(SECOND);
        assert_eq!((rig.timer.stats().fired, rig.timer.stats().panicked), (2, 0));
        assert_eq!(task.next_run(), Some(rig.clock.wall_time() + 9 * SECOND));
    }
}

#[test]
fn the_next_run_is_a_wall_time_or_none() {
    let rig = Rig::new();
    let start = rig.clock.wall_time();
    let once = rig.timer.schedule(TEN, || ()).unwrap();
    let ticks = rig.timer.schedule_at_fixed_rate(SECOND, TEN, || ()).unwrap();
    let never = rig.timer.schedule(Duration::MAX, || ()).unwrap();
    let next_runs = || [&once, &ticks, &never].map(TimerHandle::next_run);
    assert_eq!(next_runs(), [Some(start + TEN), Some(start + SECOND), None]);
    rig.advance(TEN);
    assert_eq!(next_runs(), [None, Some(start + 11 * SECOND), None]);
}

#[test]
fn a_paused_task_does_not_keep_a_timer_from_terminating() {
    let rig = Rig::new();
    let [before, after] = [(); 2].map(|()| rig.timer.submit_after(TEN, || ()).unwrap());
    assert!(before.pause());
    rig.timer.shutdown_after_pending();
    assert!(!after.pause());
    assert_eq!([before, after].map(drop_reason), [Some(DropReason::ShutDown); 2]);
    assert!(rig.timer.await_termination(HOUR));
}
