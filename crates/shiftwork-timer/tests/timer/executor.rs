//! The timer on an executor that the test controls.

use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::thread;

use shiftwork_timer::*;

use crate::rig::*;

#[test]
fn the_clock_waits_for_each_run_on_the_executor() {
    let (_, rig) = Puppet::rig(Mode::Spawn);
    rig.timer.schedule_with_fixed_delay(SECOND, SECOND, rig.task('d')).unwrap();
    assert_eq!(rig.advance(10 * SECOND), Vec::from_iter((1..=10).map(|second| ('d', second))));
}

#[test]
fn a_slow_periodic_task_neither_overlaps_itself_nor_delays_others() {
    let (_watchdog, (gate, task)) = (Watchdog::start(), Gate::new());
    let timer = Timer::builder().executor(Puppet::default()).build().unwrap();
    let slow = timer.schedule_at_fixed_rate(NOW, MILLI, task).unwrap();
    gate.await_task();
    timer.submit_after(10 * MILLI, || ()).unwrap().join().unwrap();
    assert_eq!(timer.stats().fired, 2);
    slow.cancel();
    drop(gate);
}

#[test]
fn a_full_executor_is_asked_ever_less_often_and_loses_no_task() {
    let (puppet, rig) = Puppet::rig(Mode::Refuse(RejectReason::Full));
    rig.timer.schedule_with_fixed_delay(SECOND, HOUR, rig.task('d')).unwrap();
    rig.timer.schedule(SECOND + 5 * MILLI, rig.task('a')).unwrap();
    assert_eq!(rig.advance(SECOND), []);
    for (tries, pause) in (1..).zip([1, 2, 4, 8, 16, 32, 64, 64]) {
        rig.advance((pause - 1) * MILLI);
        assert_eq!(rig.timer.stats().deferred, tries);
        rig.advance(MILLI);
    }

    puppet.set(Mode::Hold);
    thread::scope(|scope| {
        scope.spawn(|| (0..2).for_each(|_| puppet.next_job().run()));
        assert_eq!(rig.advance(64 * MILLI), [('d', 1), ('a', 1)]);
    });

    puppet.set(Mode::Refuse(RejectReason::Full));
    rig.timer.schedule(NOW, || ()).unwrap();
    rig.advance(MILLI);
    assert_eq!(rig.timer.stats().deferred, 11, "a run that starts makes the pause short again");
}

#[test]
fn a_run_that_the_executor_drops_or_panics_over_is_offered_again() {
    let (puppet, rig) = Puppet::rig(Mode::Hold);
    rig.timer.schedule_at_fixed_rate(NOW, SECOND, rig.task('r')).unwrap();
    drop(puppet.next_job());
    puppet.set(Mode::Panic);
    assert_eq!(rig.advance(MILLI), []);
    puppet.set(Mode::Spawn);
    assert_eq!(rig.advance(SECOND), [('r', 0), ('r', 1)]);
    assert_eq!((rig.timer.stats().deferred, rig.panics.take()), (2, vec!["executor".to_owned()]));
}

#[test]
fn a_task_ends_with_a_reason_if_the_executor_will_never_take_it() {
    for (refusal, reason) in [
        (RejectReason::ShutDown, DropReason::ShutDown),
        (RejectReason::TooLarge, DropReason::Rejected(RejectReason::TooLarge)),
    ] {
        let (_, rig) = Puppet::rig(Mode::Refuse(refusal));
        let once = rig.timer.submit_after(SECOND, || ()).unwrap();
        let periodic = rig.timer.schedule_periodic(Periodic::fixed_rate(SECOND), |_| ()).unwrap();
        rig.advance(SECOND);
        assert_eq!([once, periodic].map(drop_reason), [Some(reason); 2]);
        assert_eq!(rig.timer.stats().abandoned, 2);
    }
}

#[test]
fn an_executor_that_ends_without_notice_shuts_the_timer_down_with_its_first_refusal() {
    let (_, rig) = Puppet::rig(Mode::Refuse(RejectReason::ShutDown));
    let later = rig.timer.submit_after(HOUR, || ()).unwrap();
    rig.timer.schedule(SECOND, rig.task('x')).unwrap();
    assert_eq!(rig.advance(SECOND), []);
    assert!(rig.timer.await_termination(HOUR));
    assert_eq!(drop_reason(later), Some(DropReason::ShutDown));
}

#[test]
fn a_task_that_waits_in_the_executor_can_still_be_cancelled() {
    let ((puppet, rig), buffer) = (Puppet::rig(Mode::Hold), Arc::new(()));
    let handle = rig.timer.schedule(NOW, owning(Arc::clone(&buffer))).unwrap();
    let ticket = puppet.next_job();
    assert_eq!(handle.state(), TimerState::Pending);
    assert!(handle.cancel_and_wait());
    assert_eq!(Arc::strong_count(&buffer), 1);
    rig.advance(SECOND);
    ticket.run();
    assert_eq!(rig.timer.stats().fired, 0);
}

#[test]
fn a_task_that_waits_in_the_executor_can_still_be_reset() {
    let (puppet, rig) = Puppet::rig(Mode::Hold);
    let handle = rig.timer.schedule(NOW, rig.task('a')).unwrap();
    let stale = puppet.next_job();
    assert!(handle.reset(2 * SECOND));
    assert_eq!(rig.advance(SECOND), []);
    stale.run();
    puppet.set(Mode::Spawn);
    assert_eq!(rig.advance(SECOND), [('a', 2)]);
}

#[test]
fn shutdown_now_hands_back_a_task_that_waits_in_the_executor_first() {
    let (puppet, rig) = Puppet::rig(Mode::Hold);
    rig.timer.schedule(SECOND, rig.task('b')).unwrap();
    rig.timer.schedule(NOW, rig.task('a')).unwrap();
    let stale = puppet.next_job();
    rig.timer.shutdown_now().into_iter().for_each(Job::run);
    assert!(rig.timer.await_termination(HOUR));
    stale.run();
    assert_eq!(rig.advance(HOUR), [('a', 0), ('b', 0)]);
}

#[test]
fn shutdown_after_pending_waits_for_the_runs_in_the_executor() {
    let (puppet, rig) = Puppet::rig(Mode::Hold);
    rig.timer.schedule(NOW, rig.task('a')).unwrap();
    rig.timer.schedule_at_fixed_rate(NOW, SECOND, rig.task('r')).unwrap();
    let tickets = [puppet.next_job(), puppet.next_job()];
    rig.timer.shutdown_after_pending();
    assert!(!rig.timer.await_termination(MILLI));
    tickets.into_iter().for_each(Job::run);
    assert!(rig.timer.await_termination(HOUR));
    assert_eq!(rig.advance(HOUR), [('a', 0), ('r', 0)]);
}

#[test]
fn a_ticket_from_before_a_reset_neither_runs_nor_defers_the_later_run() {
    for use_ticket in [Job::run, drop] {
        let (puppet, rig) = Puppet::rig(Mode::Hold);
        let handle = rig.timer.schedule(NOW, rig.task('a')).unwrap();
        let stale = puppet.next_job();
        assert!(handle.reset(NOW));
        let fresh = puppet.next_job();
        use_ticket(stale);
        assert_eq!((rig.timer.stats().fired, rig.timer.stats().deferred), (0, 0));
        fresh.run();
        assert_eq!(rig.advance(NOW), [('a', 0)]);
    }
}

/// An executor that is always full, and sends on what joins its line.
struct Line(mpsc::Sender<(Job, Waker)>);

impl Executor for Line {
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        Err(Rejected::new(job, RejectReason::Full))
    }

    fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
        self.0.send((job, left_line.clone())).unwrap();
        Poll::Pending
    }
}

#[test]
fn every_due_run_stands_in_an_executors_line_in_order_and_counts_as_deferred() {
    let (sender, line) = mpsc::channel();
    let rig = Rig::with(Timer::builder().executor(Line(sender)));
    "abc".chars().for_each(|name| _ = rig.timer.schedule(SECOND, rig.task(name)).unwrap());
    assert_eq!((rig.advance(SECOND), rig.timer.stats().deferred), (vec![], 3));
    for name in "abc".chars() {
        let (job, left_line) = line.try_recv().unwrap();
        job.run();
        left_line.wake();
        assert_eq!(rig.advance(NOW), [(name, 1)]);
    }
}

#[test]
fn a_task_that_waits_in_the_executor_still_shows_when_it_was_due() {
    let (sender, line) = mpsc::channel();
    let rig = Rig::with(Timer::builder().executor(Line(sender)));
    let handle = rig.timer.schedule(HOUR, || ()).unwrap();
    let due = handle.next_run().unwrap();
    rig.advance(HOUR);
    let (job, _) = line.try_recv().unwrap();
    assert_eq!(handle.next_run(), Some(due));
    job.run();
}

#[test]
fn a_run_that_was_crowded_out_by_the_timers_own_is_offered_again_when_that_ends() {
    let (puppet, rig) = Puppet::rig(Mode::Hold);
    rig.timer.schedule(NOW, rig.task('a')).unwrap();
    let first = puppet.next_job();
    puppet.set(Mode::Refuse(RejectReason::Full));
    rig.timer.schedule(NOW, rig.task('b')).unwrap();
    await_that(|| rig.timer.stats().deferred == 1);
    puppet.set(Mode::Spawn);
    first.run();
    assert_eq!(rig.advance(NOW), [('a', 0), ('b', 0)]);
}

#[test]
fn a_cancel_falls_on_its_own_run_among_several() {
    let (_, rig) = Puppet::rig(Mode::Spawn);
    let [(first_gate, first), (second_gate, second)] = [(); 2].map(|()| {
        let (gate, task) = Gate::new();
        let periodic = Periodic::fixed_rate(SECOND).first_delay(NOW);
        let handle = rig.timer.schedule_periodic(periodic, move |_| task()).unwrap();
        gate.await_task();
        (gate, handle)
    });
    assert!(second.cancel());
    rig.timer.shutdown();
    drop((first_gate, second_gate));
    let reasons = [first, second].map(|it| it.join().unwrap_err().drop_reason().unwrap());
    assert_eq!(reasons, [DropReason::ShutDown, DropReason::Cancelled]);
}
