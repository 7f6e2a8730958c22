use std::sync::{Arc, OnceLock};
use std::thread;

use shiftwork_task::internal::HasTaskHandle;
use shiftwork_timer::*;

use crate::rig::*;

#[test]
fn cancel_prevents_the_run_and_drops_the_closure_at_once() {
    let (rig, buffer) = (Rig::new(), Arc::new(()));
    let once = rig.timer.submit_after(SECOND, owning(Arc::clone(&buffer))).unwrap();
    let rate = rig.timer.schedule_at_fixed_rate(SECOND, SECOND, owning(Arc::clone(&buffer)));
    let rate = rate.unwrap();
    assert_eq!(rate.state(), TimerState::Pending);

    assert!(once.cancel() && rate.cancel());
    assert_eq!((Arc::strong_count(&buffer), rig.timer.pending()), (1, 0));
    assert!(!once.cancel() && !rate.cancel() && !rate.reset(SECOND));
    assert_eq!(rate.state(), TimerState::Gone);
    assert_eq!(drop_reason(once), Some(DropReason::Cancelled));
    rig.advance(HOUR);
    assert_eq!((rig.timer.stats().fired, rig.timer.stats().cancelled), (0, 2));
}

#[test]
fn the_handle_of_a_fired_task_does_not_touch_the_next_one() {
    let rig = Rig::new();
    let stale = rig.timer.schedule(SECOND, || ()).unwrap();
    rig.advance(SECOND);
    rig.timer.schedule(SECOND, rig.task('b')).unwrap();
    assert!(!stale.cancel() && !stale.reset(HOUR));
    assert_eq!(rig.advance(SECOND), [('b', 2)]);
}

#[test]
fn a_running_one_shot_is_too_late_to_cancel_or_reset() {
    let (rig, (gate, task)) = (Rig::new(), Gate::new());
    let handle = rig.timer.schedule(NOW, task).unwrap();
    gate.await_task();
    assert_eq!(handle.state(), TimerState::Running);
    assert_eq!((rig.timer.pending(), rig.timer.stats().active), (0, 1));
    assert!(!handle.cancel() && !handle.reset(SECOND));
}

#[test]
fn cancelling_a_running_periodic_task_prevents_every_later_run() {
    let (rig, (gate, task)) = (Rig::new(), Gate::new());
    let periodic = Periodic::fixed_rate(SECOND).first_delay(NOW);
    let handle = rig.timer.schedule_periodic(periodic, move |_| task()).unwrap();
    gate.await_task();
    assert_eq!(rig.timer.pending(), 1);
    assert!(handle.cancel() && !handle.cancel());
    assert_eq!((rig.timer.pending(), handle.state()), (0, TimerState::Running));

    drop(gate);
    rig.advance(HOUR);
    assert_eq!(rig.timer.stats().fired, 1);
    assert_eq!(drop_reason(handle), Some(DropReason::Cancelled));
}

#[test]
fn a_task_can_cancel_itself_through_its_run_or_its_handle() {
    let rig = Rig::new();
    let twice = |run: &TimerRun| _ = (run.number() == 2).then(|| run.cancel());
    let by_run = rig.timer.schedule_periodic(Periodic::fixed_rate(SECOND), twice).unwrap();

    let own = Arc::new(OnceLock::<TimerHandle>::new());
    let inside = Arc::clone(&own);
    let by_handle = move || assert!(inside.get().unwrap().cancel_and_wait());
    own.set(rig.timer.schedule_at_fixed_rate(SECOND, SECOND, by_handle).unwrap()).unwrap();

    rig.advance(HOUR);
    let stats = rig.timer.stats();
    assert_eq!((stats.fired, stats.cancelled, stats.panicked), (3, 2, 0));
    assert_eq!(drop_reason(by_run), Some(DropReason::Cancelled));
}

#[test]
fn a_task_can_cancel_a_later_one_of_the_same_instant_even_in_a_backlog() {
    let (rig, victims) = (Rig::new(), Log::<TimerHandle>::default());
    (0..1000).for_each(|_| _ = rig.timer.schedule(SECOND, || ()).unwrap());
    let doomed = victims.clone();
    let cancel_all = move || assert!(doomed.take().iter().all(TimerHandle::cancel));
    let canceller = rig.timer.submit_after(SECOND, cancel_all).unwrap();
    (0..1000).for_each(|_| victims.push(rig.timer.schedule(SECOND, rig.task('x')).unwrap()));
    rig.timer.schedule(SECOND, rig.task('z')).unwrap();
    assert_eq!(rig.advance(SECOND), [('z', 1)]);
    canceller.join().unwrap();
}

#[test]
fn cancel_and_wait_returns_after_the_run_and_its_closure() {
    let (rig, (gate, task), buffer) = (Rig::new(), Gate::new(), Arc::new(()));
    let held = owning(Arc::clone(&buffer));
    let handle =
        rig.timer.schedule_with_fixed_delay(NOW, HOUR, move || (task(), held()).0).unwrap();
    gate.await_task();
    let waiter = thread::spawn(move || (handle.cancel_and_wait(), Arc::strong_count(&buffer)));
    await_that(|| rig.timer.pending() == 0);
    drop(gate);
    assert_eq!(waiter.join().unwrap(), (true, 1));
}

#[test]
fn reset_moves_a_deadline_either_way() {
    let rig = Rig::new();
    let idle = rig.timer.schedule(3 * SECOND, rig.task('i')).unwrap();
    let rate = rig.timer.schedule_at_fixed_rate(HOUR, 4 * SECOND, rig.task('r')).unwrap();
    for _ in 0..5 {
        assert_eq!(rig.advance(2 * SECOND), []);
        assert!(idle.reset(3 * SECOND));
    }
    assert!(rate.reset(SECOND));
    assert_eq!(rig.advance(5 * SECOND), [('r', 11), ('i', 13), ('r', 15)]);
}

#[test]
fn reset_during_a_run_decides_the_next_run() {
    let (rig, (gate, task)) = (Rig::new(), Gate::new());
    let note = rig.task('r');
    let handle = rig.timer.schedule_at_fixed_rate(NOW, SECOND, move || (note(), task()).0).unwrap();
    gate.await_task();
    assert!(handle.reset(5 * SECOND));
    drop(gate);
    assert_eq!(rig.advance(6 * SECOND), [('r', 0), ('r', 5), ('r', 6)]);
}

#[test]
fn only_an_armed_guard_cancels_when_it_is_dropped() {
    let rig = Rig::new();
    drop(rig.timer.schedule(SECOND, rig.task('h')).unwrap());
    drop(rig.timer.schedule(SECOND, rig.task('x')).unwrap().cancel_on_drop());
    drop(rig.timer.schedule(SECOND, rig.task('d')).unwrap().cancel_on_drop().disarm());
    assert_eq!(rig.advance(SECOND), [('h', 1), ('d', 1)]);
}

#[test]
fn a_cancel_through_the_task_handle_beneath_is_a_cancel_on_the_timer() {
    let rig = Rig::new();
    let once = rig.timer.submit_after(SECOND, || ()).unwrap();
    let periodic = rig.timer.schedule_periodic(Periodic::fixed_rate(SECOND), |_| ()).unwrap();
    for task in [once, periodic] {
        assert!(task.task().cancel() && !task.cancel());
        assert_eq!(drop_reason(task), Some(DropReason::Cancelled));
    }
    rig.advance(HOUR);
    assert_eq!((rig.timer.stats().fired, rig.timer.stats().cancelled), (0, 2));
}

#[test]
fn a_repeating_task_that_was_handed_back_is_past_cancelling() {
    let rig = Rig::new();
    let retry = rig.timer.schedule_repeating(SECOND, |_| Next::Stop(7)).unwrap();
    let jobs = rig.timer.shutdown_now();
    assert!(!retry.task().cancel());
    jobs.into_iter().for_each(Job::run);
    assert_eq!(retry.join().unwrap(), 7);
}
