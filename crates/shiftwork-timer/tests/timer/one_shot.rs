use std::error::Error;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use shiftwork_timer::*;

use crate::rig::*;

#[test]
fn a_task_runs_at_its_deadline_and_not_before() {
    let rig = Rig::new();
    rig.timer.schedule(2 * SECOND, rig.task('b')).unwrap();
    rig.timer.schedule_at(rig.clock.now() + SECOND, rig.task('a')).unwrap();
    assert_eq!(rig.advance(SECOND - Duration::from_nanos(1)), []);
    assert_eq!(rig.advance(HOUR), [('a', 1), ('b', 2)]);
    assert_eq!(rig.timer.pending(), 0);
}

#[test]
fn a_deadline_in_the_past_is_due_at_once() {
    let rig = Rig::new();
    let past = rig.clock.now();
    rig.advance(HOUR);
    assert_eq!(rig.timer.submit_after(NOW, || 1).unwrap().join().unwrap(), 1);
    rig.timer.schedule_at(past, rig.task('a')).unwrap();
    assert_eq!(rig.advance(NOW), [('a', 3600)]);
}

#[test]
fn no_task_fires_early_on_the_system_clock_in_either_mode() {
    let _watchdog = Watchdog::start();
    for precise in [false, true] {
        let timer = Timer::builder().precise(precise).build().unwrap();
        timer.schedule(HOUR, || unreachable!()).unwrap();
        let (sender, fired) = mpsc::channel();
        for step in (0..50).rev() {
            let (due, sender) = (Instant::now() + step * MILLI / 7, sender.clone());
            timer.schedule_at(due, move || sender.send(Instant::now() >= due).unwrap()).unwrap();
        }
        assert!(fired.iter().take(50).all(|on_time| on_time));
    }
}

#[test]
fn equal_deadlines_fire_in_scheduling_order() {
    let (rig, order) = (Rig::new(), Log::default());
    for n in 0..1000 {
        let order = order.clone();
        let handle = rig.timer.schedule(SECOND, move || order.push(n)).unwrap();
        if n % 3 == 0 {
            handle.cancel();
        }
    }
    rig.advance(SECOND);
    assert_eq!(order.take(), Vec::from_iter((0..1000).filter(|n| n % 3 != 0)));
}

#[test]
fn a_huge_duration_means_never() {
    let rig = Rig::new();
    for huge in [Duration::MAX, Duration::from_secs(1 << 62)] {
        rig.timer.schedule(huge, rig.task('x')).unwrap();
        rig.timer.schedule_at_fixed_rate(SECOND, huge, rig.task('r')).unwrap();
        rig.timer.schedule_with_fixed_delay(SECOND, huge, rig.task('d')).unwrap();
        _ = rig.timer.schedule_repeating(SECOND, move |_| Next::<()>::After(huge)).unwrap();
        assert!(rig.timer.schedule(HOUR, rig.task('x')).unwrap().reset(huge));
    }
    let decade = 87_600 * HOUR;
    assert_eq!(rig.advance(decade), [('r', 1), ('d', 1), ('r', 1), ('d', 1)]);
    rig.timer.schedule(10 * SECOND, rig.task('a')).unwrap();
    assert_eq!(rig.advance(Duration::MAX), [('a', decade.as_secs() + 10)]);
    assert_eq!(rig.timer.pending(), 10);
}

#[test]
fn a_result_reaches_its_handle_by_every_means() {
    let rig = Rig::new();
    let [joined, timed, tried, awaited] =
        [1, 2, 3, 4].map(|n| rig.timer.submit_after(SECOND, move || n).unwrap());
    let timed = timed.join_timeout(MILLI).unwrap_err();
    let tried = tried.try_join().unwrap_err();
    let (mut awaited, mut context) = (pin!(awaited), Context::from_waker(Waker::noop()));
    assert!(awaited.as_mut().poll(&mut context).is_pending() && !joined.is_finished());

    rig.advance(SECOND);
    assert!(joined.is_finished());
    assert_eq!(joined.join().unwrap(), 1);
    assert_eq!(timed.join_timeout(Duration::MAX).unwrap().unwrap(), 2);
    assert_eq!(tried.try_join().unwrap().unwrap(), 3);
    assert!(matches!(awaited.poll(&mut context), Poll::Ready(Ok(4))));
}

#[test]
fn a_task_can_schedule_another_within_one_advance() {
    let rig = Rig::new();
    let (scheduler, child) = (rig.timer.scheduler(), rig.task('c'));
    rig.timer.schedule(SECOND, move || _ = scheduler.schedule(SECOND, child)).unwrap();
    assert_eq!(rig.advance(5 * SECOND), [('c', 2)]);
}

#[test]
fn advancing_inside_a_task_only_moves_time() {
    let rig = Rig::new();
    let (clock, done) = (rig.clock.clone(), rig.task('s'));
    let slow = move || {
        clock.advance(9 * SECOND);
        done();
    };
    rig.timer.schedule(SECOND, slow).unwrap();
    rig.timer.schedule(5 * SECOND, rig.task('a')).unwrap();
    assert_eq!(rig.advance(SECOND), [('s', 10), ('a', 10)]);
}

#[test]
fn the_limit_on_pending_tasks_hands_the_task_back() {
    let rig = Rig::with(Timer::builder().max_pending(2));
    let first = rig.timer.schedule(SECOND, || ()).unwrap();
    rig.timer.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
    let rejected = rig.timer.schedule(SECOND, rig.task('r')).unwrap_err();
    assert_eq!(rejected.reason(), RejectReason::Full);
    rejected.into_inner().run();

    first.cancel();
    rig.timer.schedule(SECOND, rig.task('a')).unwrap();
    assert_eq!(rig.advance(SECOND), [('r', 0), ('a', 1)]);
    assert_eq!(rig.timer.stats().rejected, 1);
}

#[test]
fn lateness_is_measured_only_with_timings() {
    for (timings, expected) in [(true, Some((2, NOW, 3 * SECOND))), (false, None)] {
        let rig = Rig::with(Timer::builder().timings(timings));
        let clock = rig.clock.clone();
        rig.timer.schedule(SECOND, move || clock.advance(4 * SECOND)).unwrap();
        rig.timer.schedule(2 * SECOND, || ()).unwrap();
        rig.advance(SECOND);
        let TimerStats { lateness, fired, .. } = rig.timer.stats();
        let lateness = lateness.map(|lateness| (lateness.count, lateness.p50, lateness.max));
        assert_eq!((fired, lateness), (2, expected));
    }
}

#[test]
fn bad_settings_are_errors_that_name_the_cause() {
    let error = |builder: TimerBuilder| builder.build().unwrap_err();
    assert_eq!(error(Timer::builder().max_pending(0)), ConfigError::Zero("max_pending"));
    assert_eq!(error(Timer::builder().name("a\0b")), ConfigError::NulInName);
    let both = Timer::builder().name("a").thread_factory(|_| Err(std::io::Error::other("")));
    assert_eq!(error(both), ConfigError::Conflict("thread_factory", "name"));
}

const _: () = {
    const fn shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe + 'static>() {}
    const fn error<T: Error + Send + Sync + 'static>() {}
    shareable::<Timer>();
    shareable::<Scheduler>();
    shareable::<TimerHandle>();
    shareable::<TimerGuard>();
    shareable::<TimerStats>();
    shareable::<Periodic>();
    shareable::<ScheduledTask<std::cell::Cell<u8>>>();
    error::<Rejected>();
    error::<TaskError>();
    error::<ConfigError>();
};

#[test]
fn scheduled_tasks_can_be_joined_as_a_set() {
    let rig = Rig::new();
    let at = |delay, value| rig.timer.submit_at(rig.clock.now() + delay, move || value).unwrap();
    let tasks = [at(HOUR, 'a'), at(SECOND, 'b')];
    rig.advance(SECOND);
    assert_eq!(wait_any(&tasks), Some(1));
    rig.advance(HOUR);
    assert!(join_all(tasks).into_iter().map(Result::unwrap).eq(['a', 'b']));
}
