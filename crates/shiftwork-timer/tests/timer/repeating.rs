use shiftwork_timer::*;

use crate::rig::*;

/// A task that notes its start, and then takes `seconds`.
fn slow(rig: &Rig, name: char, seconds: u32) -> impl Fn() + Send + use<> {
    let (note, clock) = (rig.task(name), rig.clock.clone());
    move || {
        note();
        clock.advance(seconds * SECOND);
    }
}

#[test]
fn a_fixed_rate_counts_from_deadline_to_deadline() {
    let rig = Rig::new();
    rig.timer.schedule_at_fixed_rate(SECOND, 5 * SECOND, slow(&rig, 'r', 2)).unwrap();
    assert_eq!(rig.advance(15 * SECOND), [('r', 1), ('r', 6), ('r', 11)]);
}

#[test]
fn a_fixed_delay_counts_from_the_end_of_a_run() {
    let rig = Rig::new();
    rig.timer.schedule_with_fixed_delay(SECOND, 5 * SECOND, slow(&rig, 'd', 2)).unwrap();
    assert_eq!(rig.advance(15 * SECOND), [('d', 1), ('d', 8), ('d', 15)]);
}

/// Ticks every 10 s, and a stall from 5 s to 35 s. Returns each run's start and `missed`.
fn stalled(periodic: Periodic, missed_in_all: u64) -> Vec<(u64, u64)> {
    let (rig, runs) = (Rig::new(), Log::default());
    let (log, clock) = (runs.clone(), rig.clock.clone());
    let note = move |run: &TimerRun| log.push((clock.elapsed().as_secs(), run.missed()));
    let task = rig.timer.schedule_periodic(periodic, note).unwrap();
    rig.timer.schedule(5 * SECOND, slow(&rig, 's', 30)).unwrap();
    rig.advance(55 * SECOND);
    assert_eq!([task.missed(), rig.timer.stats().missed], [missed_in_all; 2]);
    runs.take()
}

#[test]
fn missed_ticks_are_made_up_skipped_or_delayed_and_always_counted() {
    let rate = Periodic::fixed_rate(10 * SECOND);
    assert_eq!(stalled(rate, 2), [(35, 2), (35, 1), (35, 0), (40, 0), (50, 0)]);
    assert_eq!(stalled(rate.missed_ticks(MissedTicks::Skip), 2), [(35, 2), (40, 0), (50, 0)]);
    assert_eq!(stalled(rate.missed_ticks(MissedTicks::Delay), 2), [(35, 2), (45, 0), (55, 0)]);
    assert_eq!(stalled(Periodic::fixed_delay(10 * SECOND), 0), [(35, 0), (45, 0), (55, 0)]);
}

#[test]
fn lateness_of_less_than_a_period_does_not_shift_the_rhythm() {
    let late = Periodic::fixed_rate(10 * SECOND).first_delay(30 * SECOND);
    assert_eq!(stalled(late.missed_ticks(MissedTicks::Delay), 0), [(35, 0), (40, 0), (50, 0)]);
}

#[test]
fn a_task_chooses_its_next_delay_until_it_stops_with_a_value() {
    let rig = Rig::new();
    let note = rig.task('r');
    let back_off = move |run: &TimerRun| {
        note();
        assert_eq!(run.lateness(), NOW);
        if run.number() < 4 { Next::After(SECOND * (1 << run.number())) } else { Next::Stop("up") }
    };
    let retry = rig.timer.schedule_repeating(SECOND, back_off).unwrap();
    assert_eq!(rig.advance(HOUR), [('r', 1), ('r', 3), ('r', 7), ('r', 15)]);
    assert_eq!(retry.state(), TimerState::Gone);
    assert_eq!(retry.join().unwrap(), "up");
    assert_eq!(rig.timer.stats().spent, 1);
}

#[test]
fn a_period_of_zero_is_refused_and_the_task_handed_back() {
    let rig = Rig::new();
    let note = rig.task('p');
    for rejected in [
        rig.timer.schedule_at_fixed_rate(SECOND, NOW, rig.task('r')).unwrap_err(),
        rig.timer.schedule_with_fixed_delay(SECOND, NOW, rig.task('d')).unwrap_err(),
        rig.timer.schedule_periodic(Periodic::fixed_rate(NOW), move |_| note()).unwrap_err(),
    ] {
        assert!(rejected.to_string().contains("period"), "{rejected}");
        rejected.into_inner().run();
    }
    assert_eq!(rig.advance(HOUR), [('r', 0), ('d', 0), ('p', 0)]);
}

#[test]
fn a_task_that_is_ever_further_behind_delays_another_by_at_most_one_run() {
    let every_second = |last: &LastRun| Some(last.due + SECOND);
    for is_custom in [false, true] {
        let rig = Rig::new();
        let clock = rig.clock.clone();
        rig.timer.schedule(HOUR, rig.task('t')).unwrap();
        // It catches up after two hours, so that `advance` returns.
        let overrun = move |_: &TimerRun| {
            clock.advance(u32::from(clock.elapsed() < 2 * HOUR) * 2 * SECOND);
        };
        _ = match is_custom {
            false => rig.timer.schedule_periodic(Periodic::fixed_rate(SECOND), overrun),
            true => rig.timer.schedule_custom(SECOND, every_second, overrun),
        };
        assert_eq!(rig.advance(3 * HOUR), [('t', 3601)]);
        assert_eq!(rig.timer.stats().fired, 3 * 3600 + 1, "every tick is made up");
    }
}

#[test]
fn a_run_that_marks_itself_as_failed_is_counted_listed_and_shown_to_its_schedule() {
    for rig in Rig::both() {
        let outcomes = Log::default();
        let log = outcomes.clone();
        let schedule = move |last: &LastRun| (log.push(last.outcome), Some(last.due + SECOND)).1;
        let odd_runs_fail = |run: &TimerRun| {
            if run.number() % 2 == 1 {
                mark_failed();
            }
        };
        _ = rig.timer.task().name("sync").schedule_custom(SECOND, schedule, odd_runs_fail).unwrap();
        rig.timer.schedule(SECOND, mark_failed).unwrap();
        let unmarked = rig.timer.submit_after(SECOND, is_marked_failed).unwrap();
        rig.advance(3 * SECOND);
        assert_eq!(outcomes.take(), [Outcome::Failed, Outcome::Completed, Outcome::Failed]);
        assert_eq!((rig.timer.stats().failed, unmarked.join().unwrap()), (3, false));
        assert!(rig.timer.named_tasks().to_string().contains("failed"));
    }
}
