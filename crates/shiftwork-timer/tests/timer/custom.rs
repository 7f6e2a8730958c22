//! A schedule of the user's own.

use shiftwork_timer::*;

use crate::rig::*;

#[test]
fn the_schedule_sees_each_run_and_ends_the_task() {
    for rig in Rig::both() {
        let (seen, start, clock) = (Log::default(), rig.clock.now(), rig.clock.clone());
        let log = seen.clone();
        let doubling = move |last: &LastRun| {
            log.push([last.due, last.started, last.ended].map(|time| (time - start).as_secs()));
            (last.number < 3).then(|| last.due + (last.due - start))
        };
        let task =
            rig.timer.schedule_custom(2 * SECOND, doubling, move |_| clock.advance(3 * SECOND));
        rig.advance(HOUR);
        assert_eq!(seen.take(), [[2, 2, 5], [4, 5, 8], [8, 8, 11]]);
        task.unwrap().try_join().unwrap().unwrap();
        assert_eq!(rig.timer.stats().spent, 1);
    }
}

#[test]
fn the_schedule_goes_on_after_a_panic_of_the_work_and_is_told_of_it() {
    let rig = Rig::new();
    let sooner_after_a_failure = |last: &LastRun| {
        Some(last.ended + if last.outcome == Outcome::Panicked { SECOND } else { MINUTE })
    };
    let note = rig.task('r');
    let work = move |run: &TimerRun| {
        note();
        if run.number() == 2 {
            fail("work");
        }
    };
    _ = rig.timer.schedule_custom(NOW, sooner_after_a_failure, work).unwrap();
    assert_eq!(rig.advance(121 * SECOND), [('r', 0), ('r', 60), ('r', 61), ('r', 121)]);
    assert_eq!(rig.panics.take(), ["work"]);
}

#[test]
fn a_panic_of_the_schedule_ends_the_task_and_reaches_its_handle() {
    let rig = Rig::new();
    let broken = |_: &LastRun| (fail("schedule"), None).1;
    let task = rig.timer.task().name("sync").schedule_custom(NOW, broken, rig.run('r')).unwrap();
    assert_eq!(rig.advance(HOUR), [('r', 0)]);
    let Err(TaskError::Panicked(panic)) = task.join() else { panic!("it did not panic") };
    assert_eq!((panic.message(), panic.task_name()), (Some("schedule"), Some("sync")));
}

#[test]
fn an_extra_run_does_not_ask_the_schedule() {
    let rig = Rig::new();
    let task = rig.timer.schedule_custom(MINUTE, |_| None, rig.run('r')).unwrap();
    assert!(task.run_now());
    assert_eq!(rig.advance(HOUR), [('r', 0), ('r', 60)]);
}
