//! Names, and the table of the tasks that have one.

use shiftwork_timer::*;

use crate::rig::*;

fn names(rig: &Rig) -> Vec<String> {
    IntoIterator::into_iter(&rig.timer.named_tasks()).map(|task| task.name.clone()).collect()
}

#[test]
fn the_listing_prints_as_a_table_in_which_names_stay_text() {
    let rig = Rig::new();
    assert_eq!(rig.timer.named_tasks().to_string(), "no task has a name");
    let named = |name| rig.timer.task().name(name);
    named("backup").schedule_at_fixed_rate(NOW, 30 * HOUR, || ()).unwrap();
    let flaky = named("two\nlines").schedule_with_fixed_delay(NOW, MINUTE, || fail("flaky"));
    named("größe").schedule(5 * HOUR, || ()).unwrap();
    rig.timer.schedule(HOUR, || ()).unwrap();
    let clock = rig.clock.clone();
    let slow_once = move |run: &TimerRun| clock.advance(u32::from(run.number() == 1) * 35 * SECOND);
    let skipping = Periodic::fixed_rate(10 * SECOND).missed_ticks(MissedTicks::Skip);
    _ = named("poll").schedule_periodic(skipping, slow_once).unwrap();
    rig.advance(62 * SECOND);
    flaky.unwrap().pause();
    assert_eq!(
        rig.timer.named_tasks().to_string(),
        "TASK        STATE    NEXT RUN   LAST RUN   RUNS  MISSED\n\
         backup      pending  in 1d 5h   completed  1     0\n\
         two\\nlines  paused   -          panicked   2     0\n\
         größe       pending  in 4h 58m  -          0     0\n\
         poll        pending  in 8s      completed  4     2"
    );
}

#[test]
fn quotes_and_backslashes_in_a_name_print_as_they_are() {
    let rig = Rig::new();
    rig.timer.task().name("Bob's \"C:\\new\"\t\u{202e}").schedule(HOUR, || ()).unwrap();
    let table = rig.timer.named_tasks().to_string();
    assert!(table.contains(r#"Bob's "C:\new"\t\u{202e}  pending"#), "{table}");
}

#[test]
fn a_task_is_listed_until_its_last_run_has_ended() {
    for rig in Rig::both() {
        let (gate, stop_at_gate) = Gate::new();
        let named = |name| rig.timer.task().name(name);
        named("once").schedule(NOW, stop_at_gate).unwrap();
        let cancelled = named("cancelled").schedule(HOUR, || ()).unwrap();
        _ = named("stops").schedule_repeating(SECOND, |_| Next::Stop(())).unwrap();
        named("stays").schedule_at_fixed_rate(SECOND, SECOND, || ()).unwrap();
        gate.await_task();
        cancelled.cancel();
        assert_eq!(names(&rig), ["once", "stops", "stays"]);
        assert_eq!(rig.timer.named_tasks()[0].state, TimerState::Running);
        drop(gate);
        rig.advance(SECOND);
        assert_eq!(names(&rig), ["stays"]);
        rig.timer.shutdown();
        assert!(names(&rig).is_empty());
    }
}

#[test]
fn a_panic_names_its_task_whatever_its_kind() {
    let (clock, names) = (ManualClock::new(), Log::default());
    for builder in [Timer::builder(), Timer::builder().executor(Puppet::default())] {
        let log = names.clone();
        let note = move |panic: Panic| log.push(panic.task_name().unwrap_or("-").to_owned());
        let timer = builder.clock(&clock).on_panic(note).build().unwrap();
        let named = |name| timer.task().name(name);
        timer.schedule(SECOND, || fail("")).unwrap();
        named("once").schedule(2 * SECOND, || fail("")).unwrap();
        _ = named("result").submit_after(3 * SECOND, || fail("")).unwrap();
        named("rate").schedule_at_fixed_rate(4 * SECOND, HOUR, || fail("")).unwrap();
        _ = named("paced")
            .schedule_repeating(5 * SECOND, |_| (fail(""), Next::Stop(())).1)
            .unwrap();
        clock.advance(MINUTE);
        assert_eq!(names.take(), ["-", "once", "result", "rate", "paced"]);
    }
}

#[test]
fn a_refused_task_is_given_back_and_not_listed() {
    let rig = Rig::new();
    let refused = rig.timer.task().name("zero").schedule_at_fixed_rate(NOW, NOW, rig.task('z'));
    let refused = refused.unwrap_err();
    assert_eq!(refused.reason(), RejectReason::ZeroPeriod);
    refused.into_inner().run();
    assert_eq!((rig.advance(HOUR), names(&rig).len()), (vec![('z', 0)], 0));
}
