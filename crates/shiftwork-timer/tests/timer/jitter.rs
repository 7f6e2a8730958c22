//! Random delays.

use std::time::{Duration, SystemTime};

use shiftwork_timer::*;

use crate::rig::*;

/// When the first 200 runs of a task at one a minute start.
fn starts(builder: TimerBuilder, jitter: Duration, on_wall_clock: bool) -> Vec<Duration> {
    let (rig, starts) = (Rig::with(builder), Log::default());
    let (log, clock, origin) = (starts.clone(), rig.clock.clone(), rig.clock.wall_time());
    let note = move |run: &TimerRun| {
        log.push(clock.elapsed());
        assert_eq!((run.lateness(), run.missed()), (NOW, 0));
        if run.number() == 200 {
            run.cancel();
        }
    };
    let minutes = move |time: SystemTime| {
        Some(origin + MINUTE * (time.duration_since(origin).ok()?.as_secs() as u32 / 60 + 1))
    };
    let task = rig.timer.task().jitter(jitter);
    let task = match on_wall_clock {
        true => task.schedule_on(minutes, note),
        false => task.schedule_periodic(Periodic::fixed_rate(MINUTE), note),
    };
    rig.advance(200 * MINUTE + jitter);
    assert_eq!(
        (drop_reason(task.unwrap()), rig.panics.take()),
        (Some(DropReason::Cancelled), vec![])
    );
    starts.take()
}

#[test]
fn jitter_only_delays_and_never_adds_up() {
    for on_wall_clock in [false, true] {
        for jitter in [10 * SECOND, 5 * MINUTE] {
            let starts = starts(Timer::builder().jitter_seed(1), jitter, on_wall_clock);
            let delays = (1..).zip(&starts).map(|(run, start)| start.checked_sub(run * MINUTE));
            let delays: Vec<_> = delays.collect::<Option<_>>().expect("a run was early");
            assert!(delays.len() == 200 && delays.iter().all(|&delay| delay <= jitter));
            assert!(delays.iter().any(|&delay| delay < jitter / 4));
            assert!(delays.iter().any(|&delay| delay > jitter * 3 / 4));
        }
    }
}

#[test]
fn a_seed_repeats_the_delays_and_nothing_else_does() {
    let starts = |builder| starts(builder, SECOND, false);
    let seeded = |seed| starts(Timer::builder().jitter_seed(seed));
    assert_eq!(seeded(7), seeded(7));
    assert_ne!(seeded(7), seeded(8));
    assert_ne!(starts(Timer::builder()), starts(Timer::builder()));
}

#[test]
fn each_task_has_its_own_delay_which_its_next_run_shows() {
    let rig = Rig::with(Timer::builder().jitter_seed(1));
    let start = rig.clock.wall_time();
    let mut expected = Vec::from_iter(['a', 'b', 'c'].map(|name| {
        let task = rig.timer.task().jitter(HOUR).schedule(MINUTE, rig.task(name)).unwrap();
        (name, task.next_run().unwrap().duration_since(start).unwrap().as_secs())
    }));
    expected.sort_by_key(|&(_, second)| second);
    assert!(expected.windows(2).all(|pair| pair[0].1 < pair[1].1), "{expected:?}");
    assert_eq!(rig.advance(2 * HOUR), expected);
}

#[test]
fn a_reset_or_an_extra_run_gets_no_jitter_even_if_that_is_endless() {
    let rig = Rig::with(Timer::builder().jitter_seed(1));
    let task = rig.timer.task().jitter(Duration::MAX);
    let task = task.schedule_at_fixed_rate(NOW, SECOND, rig.task('r')).unwrap();
    assert!(task.run_now() && task.reset(MINUTE));
    assert_eq!(rig.advance(HOUR), [('r', 0), ('r', 60)]);
}
