//! User code that panics, or that calls back into the timer.

use std::panic::{catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use shiftwork_timer::*;

use crate::rig::*;

fn fails_third(run: &TimerRun) {
    if run.number() == 3 {
        fail("third");
    }
}

fn message<T>(task: ScheduledTask<T>) -> String {
    let error = task.join().err().expect("the task should have panicked");
    assert!(error.is_panic());
    error.to_string()
}

#[test]
fn a_panic_goes_to_the_handle_or_else_to_the_handler() {
    let rig = Rig::new();
    rig.timer.schedule(SECOND, || fail("plain")).unwrap();
    drop(rig.timer.submit_after(SECOND, || fail("dropped early")).unwrap());
    let late = rig.timer.submit_after(SECOND, || fail("dropped late")).unwrap();
    let joined = rig.timer.submit_after(SECOND, || fail("joined")).unwrap();
    rig.timer.schedule(SECOND, rig.task('a')).unwrap();

    assert_eq!(rig.advance(SECOND), [('a', 1)]);
    drop(late);
    assert!(message(joined).contains("joined"));
    assert_eq!(rig.panics.take(), ["plain", "dropped early", "dropped late"]);
    assert_eq!(rig.timer.stats().panicked, 4);
}

#[test]
fn a_periodic_task_goes_on_after_a_reported_panic() {
    let rig = Rig::new();
    let task = rig.timer.schedule_periodic(Periodic::fixed_rate(SECOND), fails_third).unwrap();
    rig.advance(5 * SECOND);
    assert_eq!((rig.timer.stats().fired, rig.timer.stats().panicked), (5, 1));
    assert_eq!(rig.panics.take(), ["third"]);
    assert_eq!(task.state(), TimerState::Pending);
}

#[test]
fn a_task_that_stops_after_a_panic_says_so() {
    let rig = Rig::new();
    let stops = Periodic::fixed_rate(SECOND).after_panic(AfterPanic::Stop);
    let watched = rig.timer.schedule_periodic(stops, fails_third).unwrap();
    drop(rig.timer.schedule_periodic(stops, fails_third).unwrap());
    let retry = rig.timer.schedule_repeating(SECOND, |run| {
        fails_third(run);
        Next::<()>::After(SECOND)
    });
    rig.advance(HOUR);
    assert_eq!((rig.timer.stats().fired, rig.timer.pending()), (9, 0));
    assert!(message(watched).contains("third") && message(retry.unwrap()).contains("third"));
    assert_eq!(rig.panics.take(), ["third"]);
}

#[test]
fn a_panicking_handler_or_payload_does_not_cost_the_thread() {
    let _watchdog = Watchdog::start();
    for builder in [Timer::builder(), Timer::builder().on_panic(|_| fail("handler"))] {
        let timer = builder.build().unwrap();
        timer.schedule(NOW, || fail("task")).unwrap();
        timer.schedule(NOW, || resume_unwind(Box::new(on_drop(|| fail("payload"))))).unwrap();
        assert_eq!(timer.submit_after(NOW, || 1).unwrap().join().unwrap(), 1);
    }
}

/// Parts with a one-shot and a periodic task in each possible way. Each owns a `value()`.
fn dispose_in_every_way(value: impl Fn(&Scheduler) -> OnDrop, check: impl Fn(&Rig)) {
    let ways: [fn(&Rig, [TimerHandle; 2]); 5] = [
        |_, handles| assert!(handles.iter().all(TimerHandle::cancel)),
        |rig, _| _ = rig.advance(SECOND),
        |rig, _| rig.timer.shutdown(),
        |rig, _| drop(rig.timer.shutdown_now()),
        |rig, _| {
            rig.timer.shutdown_after_pending();
            rig.advance(SECOND);
        },
    ];
    for way in ways {
        for builder in [Timer::builder(), Timer::builder().executor(Puppet::default())] {
            let rig = Rig::with(builder);
            let once = rig.timer.submit_after(SECOND, owning(value(&rig.timer))).unwrap();
            let held = owning(value(&rig.timer));
            let periodic = rig.timer.schedule_periodic(Periodic::fixed_rate(SECOND), move |run| {
                held();
                run.cancel();
            });
            let periodic = periodic.unwrap();
            way(&rig, [once.clone(), periodic.clone()]);
            assert!(once.is_finished() && periodic.is_finished());
            check(&rig);
        }
    }
}

#[test]
fn a_destructor_may_call_back_into_the_timer() {
    let calls = Log::default();
    let calling_back = |scheduler: &Scheduler| {
        let (scheduler, calls) = (scheduler.clone(), calls.clone());
        on_drop(move || {
            _ = scheduler.schedule(HOUR, || ()).map(|handle| handle.cancel());
            calls.push(scheduler.stats());
        })
    };
    dispose_in_every_way(calling_back, |_| assert_eq!(calls.take().len(), 2));
}

#[test]
fn a_panicking_destructor_harms_neither_the_timer_nor_the_caller() {
    let check = |rig: &Rig| {
        assert!(rig.panics.take().contains(&"destructor".to_owned()));
        rig.timer.shutdown();
        assert!(rig.timer.await_termination(HOUR));
    };
    dispose_in_every_way(|_| on_drop(|| fail("destructor")), check);
}

#[test]
fn an_unclaimed_result_may_panic_as_it_is_dropped() {
    let rig = Rig::new();
    _ = rig.timer.submit_after(SECOND, || on_drop(|| fail("once"))).unwrap();
    _ = rig.timer.schedule_repeating(SECOND, |_| Next::Stop(on_drop(|| fail("retry")))).unwrap();
    rig.timer.schedule(SECOND, rig.task('a')).unwrap();
    assert_eq!(rig.advance(SECOND), [('a', 1)]);
    assert_eq!(rig.panics.take(), ["once", "retry"]);
}

#[test]
fn a_waker_may_call_back_and_panic() {
    struct Meddler(Scheduler);
    impl Wake for Meddler {
        fn wake(self: Arc<Self>) {
            assert_eq!(self.0.pending(), 1);
            fail("waker");
        }
    }

    let rig = Rig::new();
    let task = pin!(rig.timer.submit_after(SECOND, || ()).unwrap());
    rig.timer.schedule(SECOND, rig.task('a')).unwrap();
    let waker = Waker::from(Arc::new(Meddler(rig.timer.scheduler())));
    assert!(task.poll(&mut Context::from_waker(&waker)).is_pending());
    assert_eq!(rig.advance(SECOND), [('a', 1)]);
    assert_eq!(rig.panics.take(), ["waker"]);
}

#[test]
fn a_run_that_joins_its_own_task_panics_instead_of_hanging() {
    for rig in [Rig::new(), Puppet::rig(Mode::Spawn).1] {
        let (give, take) = std::sync::mpsc::channel::<ScheduledTask<bool>>();
        let join_itself = move |_: &TimerRun| Next::Stop(take.recv().unwrap().join().is_ok());
        give.send(rig.timer.schedule_repeating(SECOND, join_itself).unwrap()).unwrap();
        rig.advance(SECOND);
        assert_eq!(rig.panics.take(), ["a task cannot join itself"]);
    }
}

#[test]
fn a_run_that_was_handed_back_cannot_join_its_own_task_either() {
    let (rig, (give, take)) = (Rig::new(), std::sync::mpsc::channel::<ScheduledTask<bool>>());
    let join_itself = move |_: &TimerRun| Next::Stop(take.recv().unwrap().join().is_ok());
    give.send(rig.timer.schedule_repeating(SECOND, join_itself).unwrap()).unwrap();
    rig.timer.shutdown_now().into_iter().for_each(Job::run);
    assert_eq!(rig.panics.take(), ["a task cannot join itself"]);
}

#[test]
fn a_one_shot_cannot_join_itself() {
    for rig in [Rig::new(), Puppet::rig(Mode::Spawn).1] {
        let (give, take) = std::sync::mpsc::channel::<ScheduledTask<bool>>();
        let join_itself = move || take.recv().unwrap().join().is_ok();
        give.send(rig.timer.submit_after(SECOND, join_itself).unwrap()).unwrap();
        rig.advance(SECOND);
        assert_eq!(rig.panics.take(), ["a task cannot join itself"]);
    }
}

#[test]
fn a_panic_handler_cannot_join_the_task_whose_run_it_is_part_of() {
    let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
    let (tasks, refusals) = (Log::<ScheduledTask<()>>::default(), Log::default());
    let (theirs, log) = (tasks.clone(), refusals.clone());
    let join_the_task = move |_| {
        let task = theirs.take().remove(0);
        log.push(*catch_unwind(|| task.join()).unwrap_err().downcast::<&str>().unwrap());
    };
    let timer = Timer::builder().clock(&clock).on_panic(join_the_task).build().unwrap();
    let periodic = Periodic::fixed_rate(HOUR).first_delay(SECOND);
    tasks.push(timer.schedule_periodic(periodic, |_| fail("run")).unwrap());
    clock.advance(SECOND);
    assert_eq!(refusals.take(), ["a task cannot join itself"]);
}

#[test]
fn a_task_on_the_timers_thread_that_waits_for_another_panics_instead_of_hanging() {
    let waits: [fn(ScheduledTask<()>, ScheduledTask<()>); 3] = [
        |task, _| _ = task.join(),
        |first, second| _ = join_all([first, second]),
        |first, second| _ = wait_any([&first, &second]),
    ];
    for wait in waits {
        let rig = Rig::new();
        let once = rig.timer.submit_after(SECOND, rig.task('a')).unwrap();
        let periodic = rig.timer.schedule_periodic(Periodic::fixed_rate(HOUR), |_| ()).unwrap();
        let waiter = rig.timer.submit_after(NOW, move || wait(once, periodic)).unwrap();
        assert!(message(waiter).contains("timer"));
        assert_eq!(rig.advance(SECOND), [('a', 1)]);
    }
}

#[test]
fn a_task_may_join_one_that_has_ended_or_that_another_thread_will_run() {
    let (rig, other) = (Rig::new(), Rig::new());
    let [ended, elsewhere] = [&rig, &other].map(|it| it.timer.submit_after(NOW, || 7).unwrap());
    let sum = rig.timer.submit_after(NOW, || ended.join().unwrap() + elsewhere.join().unwrap());
    assert_eq!(sum.unwrap().join().unwrap(), 14);

    let (_, rig) = Puppet::rig(Mode::Spawn);
    let timer = rig.timer.scheduler();
    let outer = move || timer.submit_after(NOW, || 7).unwrap().join().unwrap();
    assert_eq!(rig.timer.submit_after(NOW, outer).unwrap().join().unwrap(), 7);
}
