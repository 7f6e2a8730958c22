use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use shiftwork_timer::*;

use crate::rig::*;

#[test]
fn shutdown_does_not_wait_for_pending_tasks() {
    let (_watchdog, timer) = (Watchdog::start(), Timer::new());
    let once = timer.submit_after(HOUR, || ()).unwrap();
    let periodic = timer.schedule_periodic(Periodic::fixed_delay(HOUR), |_| ()).unwrap();
    assert!(!timer.is_shutdown() && !timer.await_termination(MILLI));

    timer.shutdown();
    assert!(timer.is_shutdown() && !once.cancel());
    assert_eq!([once, periodic].map(drop_reason), [Some(DropReason::ShutDown); 2]);
    await_that(|| timer.is_terminated());
    assert!(timer.await_termination(HOUR));
    assert_eq!(timer.stats().abandoned, 2);
}

#[test]
fn after_its_owner_is_gone_a_scheduler_refuses_and_starts_no_thread() {
    let timer = Timer::builder().thread_factory(|_| unreachable!()).build().unwrap();
    let scheduler = timer.scheduler();
    drop(timer);
    assert_eq!(scheduler.schedule(NOW, || ()).unwrap_err().reason(), RejectReason::ShutDown);
    assert!(scheduler.is_terminated() && scheduler.await_termination(Duration::MAX));
}

#[test]
fn shutdown_now_hands_back_what_is_pending_in_order() {
    let rig = Rig::new();
    let dropped = rig.timer.submit_after(HOUR, || ()).unwrap();
    let value = rig.timer.submit_after(3 * SECOND, || 7).unwrap();
    let retry = rig.timer.schedule_repeating(4 * SECOND, |_| Next::Stop(8)).unwrap();
    let note = rig.task('p');
    let periodic = rig.timer.schedule_periodic(Periodic::fixed_rate(2 * SECOND), move |_| note());
    rig.timer.schedule(SECOND, rig.task('a')).unwrap();

    let jobs = rig.timer.shutdown_now();
    assert!(jobs.len() == 5 && !dropped.is_finished());
    jobs.into_iter().take(4).for_each(Job::run);
    assert_eq!(rig.advance(HOUR), [('a', 0), ('p', 0)]);
    assert_eq!((value.join().unwrap(), retry.join().unwrap()), (7, 8));
    assert_eq!([dropped, periodic.unwrap()].map(drop_reason), [Some(DropReason::ShutDown); 2]);
}

#[test]
fn shutdown_after_pending_runs_the_one_shots_on_time() {
    let rig = Rig::new();
    rig.timer.schedule(2 * SECOND, rig.task('a')).unwrap();
    rig.timer.schedule(Duration::MAX, rig.task('x')).unwrap();
    rig.timer.schedule_at_fixed_rate(SECOND, SECOND, rig.task('x')).unwrap();
    let last = rig.timer.schedule(HOUR, rig.task('x')).unwrap();

    rig.timer.shutdown_after_pending();
    assert!(rig.timer.schedule(NOW, || ()).is_err());
    assert_eq!(rig.advance(9 * SECOND), [('a', 2)]);
    assert!(!rig.timer.is_terminated() && last.cancel());
    assert!(rig.timer.await_termination(HOUR));
}

#[test]
fn a_reset_to_never_does_not_keep_a_shut_down_timer_alive() {
    let rig = Rig::new();
    let task = rig.timer.submit_after(SECOND, || ()).unwrap();
    rig.timer.shutdown_after_pending();
    assert!(task.reset(HOUR) && !task.reset(Duration::MAX));
    assert_eq!(drop_reason(task), Some(DropReason::ShutDown));
    assert!(rig.timer.await_termination(HOUR));
    assert_eq!(rig.timer.stats().abandoned, 1);
}

#[test]
fn a_detached_timer_still_runs_its_one_shots_and_then_ends() {
    let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
    let timer = Timer::builder().clock(&clock).build().unwrap();
    let once = timer.submit_after(HOUR, || 7).unwrap();
    let periodic = timer.schedule_periodic(Periodic::fixed_delay(HOUR), |_| ()).unwrap();
    let scheduler = timer.scheduler();
    timer.detach();
    assert_eq!(drop_reason(periodic), Some(DropReason::ShutDown));
    clock.advance(HOUR);
    assert_eq!(once.join().unwrap(), 7);
    assert!(scheduler.await_termination(HOUR));
}

#[test]
fn dropping_the_timer_waits_for_the_run_in_progress_wherever_that_is() {
    let _watchdog = Watchdog::start();
    for builder in [Timer::builder(), Timer::builder().executor(Puppet::default())] {
        let (timer, (gate, task)) = (builder.build().unwrap(), Gate::new());
        let periodic = Periodic::fixed_delay(HOUR).first_delay(NOW);
        let task = timer.schedule_periodic(periodic, move |_| task()).unwrap();
        gate.await_task();

        let scheduler = timer.scheduler();
        let dropper = thread::spawn(move || (drop(timer), drop_reason(task)).1);
        await_that(|| scheduler.is_shutdown());
        assert!(!scheduler.await_termination(5 * MILLI) && !dropper.is_finished());
        drop(gate);
        assert_eq!(dropper.join().unwrap(), Some(DropReason::ShutDown));
    }
}

#[test]
fn detach_leaves_a_stuck_task_behind() {
    let (_watchdog, timer, (gate, task)) = (Watchdog::start(), Timer::new(), Gate::new());
    timer.schedule(NOW, task).unwrap();
    gate.await_task();
    let scheduler = timer.scheduler();
    timer.detach();
    assert!(scheduler.is_shutdown() && !scheduler.is_terminated());
    drop(gate);
    assert!(scheduler.await_termination(HOUR));
}

#[test]
fn a_task_may_drop_its_own_timer_while_another_thread_awaits_termination() {
    let _watchdog = Watchdog::start();
    for builder in [Timer::builder(), Timer::builder().executor(Puppet::default())] {
        let timer = Arc::new(builder.build().unwrap());
        let (scheduler, (give, take)) = (timer.scheduler(), mpsc::channel::<Arc<Timer>>());
        let task =
            scheduler.submit_after(NOW, move || take.recv().unwrap().await_termination(HOUR));
        give.send(timer).unwrap();
        assert!(scheduler.await_termination(HOUR));
        assert!(!task.unwrap().join().unwrap());
    }
}
