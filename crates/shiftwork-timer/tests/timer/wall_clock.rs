//! Tasks that follow the wall clock, which moves.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use shiftwork_timer::*;

use crate::rig::*;

/// Hours and minutes since a midnight in 2026.
fn at(hour: u32, minute: u32) -> SystemTime {
    UNIX_EPOCH + 20_500 * 24 * HOUR + hour * HOUR + minute * MINUTE
}

fn hourly(time: SystemTime) -> Option<SystemTime> {
    let hours = time.duration_since(UNIX_EPOCH).ok()?.as_secs() / 3600;
    UNIX_EPOCH.checked_add(Duration::from_secs((hours + 1) * 3600))
}

/// An hourly task, scheduled at 10:30.
struct Hourly {
    rig: Rig,
    task: ScheduledTask<()>,
    runs: Log<(SystemTime, u64)>,
}

impl Hourly {
    fn both() -> [Self; 2] {
        Rig::both().map(|rig| {
            rig.clock.set_wall_time(at(10, 30));
            let (runs, clock) = (Log::default(), rig.clock.clone());
            let log = runs.clone();
            let note = move |run: &TimerRun| log.push((clock.wall_time(), run.missed()));
            Self { task: rig.timer.schedule_on(hourly, note).unwrap(), rig, runs }
        })
    }

    /// The wall time of each run, and how many it had missed.
    fn advance(&self, duration: Duration) -> Vec<(SystemTime, u64)> {
        self.rig.advance(duration);
        self.runs.take()
    }

    fn set(&self, time: SystemTime) {
        self.rig.clock.set_wall_time(time);
    }
}

#[test]
fn a_schedule_runs_at_each_of_its_times() {
    for hourly in Hourly::both() {
        assert_eq!(hourly.task.next_run(), Some(at(11, 0)));
        assert_eq!(hourly.advance(2 * HOUR), [(at(11, 0), 0), (at(12, 0), 0)]);
        assert_eq!(hourly.task.next_run(), Some(at(13, 0)));
    }
}

#[test]
fn a_step_forward_gives_one_run_within_a_minute_which_knows_how_many_it_missed() {
    for hourly in Hourly::both() {
        hourly.set(at(15, 10));
        assert_eq!(hourly.advance(MINUTE), [(at(15, 11), 4)]);
        assert_eq!((hourly.task.missed(), hourly.rig.timer.stats().missed), (4, 4));
        assert_eq!(hourly.advance(HOUR), [(at(16, 0), 0)]);
    }
}

#[test]
fn a_step_back_of_up_to_three_hours_repeats_nothing_and_runs_nothing_early() {
    for hourly in Hourly::both() {
        assert_eq!(hourly.advance(89 * MINUTE + 30 * SECOND), [(at(11, 0), 0)]);
        hourly.set(at(8, 59) + 30 * SECOND);
        assert_eq!(hourly.advance(3 * HOUR), []);
        assert_eq!(hourly.advance(MINUTE), [(at(12, 0), 0)]);
    }
}

#[test]
fn a_step_back_of_over_three_hours_starts_the_schedule_afresh() {
    for hourly in Hourly::both() {
        hourly.set(at(7, 29));
        assert_eq!(hourly.advance(HOUR), [(at(8, 0), 0)]);
    }
}

#[test]
fn a_correction_during_a_pause_or_a_run_counts_too() {
    for hourly in Hourly::both() {
        hourly.task.pause();
        hourly.set(at(2, 30));
        hourly.task.resume();
        assert_eq!(hourly.advance(HOUR), [(at(3, 0), 0)]);
    }
    let rig = Rig::new();
    rig.clock.set_wall_time(at(10, 30));
    let clock = rig.clock.clone();
    let task = rig.timer.schedule_on(hourly, move |_| clock.set_wall_time(at(2, 30))).unwrap();
    rig.advance(31 * MINUTE);
    assert_eq!(task.next_run(), Some(at(3, 0)));
}

#[test]
fn a_correction_while_the_schedule_is_being_asked_voids_its_answer() {
    let rig = Rig::new();
    rig.clock.set_wall_time(at(10, 30));
    let clock = rig.clock.clone();
    let correcting = move |time| (clock.set_wall_time(at(2, 30)), hourly(time)).1;
    let task = rig.timer.schedule_on(correcting, |_| ()).unwrap();
    rig.advance(NOW);
    assert_eq!(task.next_run(), Some(at(3, 0)));
}

#[test]
fn a_clock_that_is_corrected_from_1970_costs_a_thousand_questions() {
    let (rig, questions, missed) = (Rig::new(), Arc::new(AtomicU64::new(0)), Log::default());
    rig.clock.set_wall_time(UNIX_EPOCH);
    let (count, log) = (Arc::clone(&questions), missed.clone());
    let schedule = move |time| (count.fetch_add(1, SeqCst), hourly(time)).1;
    let task = rig.timer.schedule_on(schedule, move |run| log.push(run.missed())).unwrap();
    rig.clock.set_wall_time(at(10, 30));
    rig.advance(MINUTE);
    assert_eq!((missed.take(), task.next_run()), (vec![1000], Some(at(11, 0))));
    assert!(questions.load(SeqCst) <= 1003);
}

#[test]
fn a_resumed_schedule_leaves_out_what_passed_and_an_extra_run_moves_nothing() {
    for hourly in Hourly::both() {
        hourly.task.pause();
        assert_eq!(hourly.advance(5 * HOUR), []);
        assert!(hourly.task.resume());
        assert_eq!(hourly.task.next_run(), Some(at(16, 0)));
        assert!(hourly.task.run_now());
        assert_eq!(hourly.advance(HOUR), [(at(15, 30), 0), (at(16, 0), 0)]);
    }
}

#[test]
fn a_schedule_that_resumes_during_a_run_goes_on_from_the_resume() {
    for is_extra in [false, true] {
        let (rig, runs, handle) = (Rig::new(), Log::default(), Log::<TimerHandle>::default());
        rig.clock.set_wall_time(at(10, 30));
        let (clock, log, own_handle) = (rig.clock.clone(), runs.clone(), handle.clone());
        let slow_once = move |run: &TimerRun| {
            log.push((clock.wall_time(), run.missed()));
            for task in own_handle.take() {
                task.pause();
                clock.advance(at(14, 50).duration_since(clock.wall_time()).unwrap());
                task.resume();
                clock.advance(20 * MINUTE);
            }
        };
        let task = rig.timer.schedule_on(hourly, slow_once).unwrap();
        handle.push(TimerHandle::clone(&task));
        if is_extra {
            task.run_now();
        }
        rig.advance(HOUR);
        rig.advance(at(16, 30).duration_since(rig.clock.wall_time()).unwrap());
        assert_eq!(runs.take()[1..], [(at(15, 10), 0), (at(16, 0), 0)]);
    }
}

#[test]
fn a_time_that_came_before_a_pause_gets_its_run_even_if_it_is_the_last() {
    let (puppet, rig) = Puppet::rig(Mode::Refuse(RejectReason::Full));
    rig.clock.set_wall_time(at(10, 59));
    let only = |time| (time < at(11, 0)).then_some(at(11, 0));
    let task = rig.timer.schedule_on(only, rig.run('r')).unwrap();
    rig.advance(MINUTE + SECOND);
    assert!(task.pause());
    puppet.set(Mode::Spawn);
    assert_eq!(rig.advance(MINUTE), []);
    assert!(task.resume());
    assert_eq!(rig.advance(HOUR), [('r', 121)]);
    task.join().unwrap();
}

#[test]
fn a_wrong_clock_that_only_a_run_has_seen_does_not_silence_the_schedule() {
    let (puppet, rig) = Puppet::rig(Mode::Refuse(RejectReason::Full));
    rig.clock.set_wall_time(at(10, 59));
    let clock = rig.clock.clone();
    let task = rig.timer.schedule_on(hourly, move |_| clock.set_wall_time(at(11, 5))).unwrap();
    rig.advance(MINUTE + SECOND);
    rig.clock.set_wall_time(at(5000, 0));
    puppet.set(Mode::Spawn);
    rig.advance(2 * MINUTE);
    assert_eq!((rig.timer.stats().fired, task.next_run()), (1, Some(at(12, 0))));
}

#[test]
fn after_a_reset_the_schedule_goes_on_from_that_run() {
    for hourly in Hourly::both() {
        assert!(hourly.task.reset(2 * HOUR));
        assert_eq!(hourly.advance(3 * HOUR), [(at(12, 30), 0), (at(13, 0), 0)]);
    }
}

#[test]
fn times_that_pass_during_a_long_run_give_one_run_after_it() {
    let (rig, runs) = (Rig::new(), Log::default());
    rig.clock.set_wall_time(at(10, 30));
    let (clock, log) = (rig.clock.clone(), runs.clone());
    let slow_once = move |run: &TimerRun| {
        log.push((clock.wall_time(), run.missed()));
        clock.advance(u32::from(run.number() == 1) * 190 * MINUTE);
    };
    _ = rig.timer.schedule_on(hourly, slow_once).unwrap();
    rig.advance(5 * HOUR);
    assert_eq!(runs.take(), [(at(11, 0), 0), (at(14, 10), 2), (at(15, 0), 0)]);
}

#[test]
fn a_one_shot_waits_for_the_wall_clock_wherever_that_goes_and_a_delay_does_not() {
    for rig in Rig::both() {
        rig.clock.set_wall_time(at(10, 0));
        rig.timer.schedule_at_wall_time(at(11, 0), rig.task('w')).unwrap();
        rig.timer.schedule_at_wall_time(at(20, 0), rig.task('x')).unwrap();
        rig.timer.schedule(HOUR, rig.task('d')).unwrap();
        rig.clock.set_wall_time(at(5, 0));
        assert_eq!(rig.advance(6 * HOUR), [('d', 3600), ('w', 6 * 3600)]);
        rig.clock.set_wall_time(at(23, 0));
        assert_eq!(rig.advance(MINUTE), [('x', 6 * 3600 + 60)]);
    }
}

#[test]
fn wall_times_keep_their_order_in_the_past_and_when_equal_and_a_far_one_is_never() {
    let rig = Rig::new();
    // Where an `Instant` stops at boot, this gives the past the room to have an order.
    rig.advance(2 * HOUR);
    rig.clock.set_wall_time(at(10, 0));
    let far = at(0, 0) + 1000 * 365 * 24 * HOUR;
    let (gate, stop_at_gate) = Gate::new();
    rig.timer.schedule(NOW, stop_at_gate).unwrap();
    gate.await_task();
    let times = [at(11, 0), at(11, 0), at(9, 0), UNIX_EPOCH - HOUR, far];
    for (name, time) in ('a'..).zip(times) {
        rig.timer.schedule_at_wall_time(time, rig.task(name)).unwrap();
    }
    drop(gate);
    assert_eq!(rig.advance(HOUR), [('d', 7200), ('c', 7200), ('a', 10_800), ('b', 10_800)]);
    rig.timer.shutdown_after_pending();
    assert!(rig.timer.await_termination(HOUR));
}

#[test]
fn a_wall_clock_that_reads_long_before_1970_is_followed_too() {
    let (rig, in_1902) = (Rig::new(), UNIX_EPOCH - 68 * 365 * 24 * HOUR);
    rig.clock.set_wall_time(in_1902);
    rig.timer.schedule_at_wall_time(in_1902 + 2 * HOUR, rig.task('b')).unwrap();
    rig.timer.schedule_at_wall_time(in_1902 + HOUR, rig.task('a')).unwrap();
    assert_eq!(rig.advance(2 * HOUR), [('a', 3600), ('b', 7200)]);
}

#[test]
fn a_schedule_that_runs_out_ends_its_task() {
    let rig = Rig::new();
    rig.clock.set_wall_time(at(10, 30));
    let until_noon = move |time| hourly(time).filter(|&next| next <= at(12, 0));
    let [task, paused] =
        ['r', 'x'].map(|it| rig.timer.schedule_on(until_noon, rig.run(it)).unwrap());
    paused.pause();
    assert_eq!(rig.advance(5 * HOUR), [('r', 1800), ('r', 5400)]);
    paused.resume();
    assert!(task.join().is_ok() && paused.join().is_ok());
}

#[test]
fn a_task_whose_date_never_comes_stays_to_be_run_by_hand() {
    for rig in Rig::both() {
        let task = rig.timer.task().name("parked").schedule_on(|_| None, rig.run('r')).unwrap();
        assert_eq!(rig.advance(HOUR), []);
        assert!(task.run_now() && task.reset(SECOND));
        assert_eq!(rig.advance(HOUR), [('r', 3600), ('r', 3601)]);
        assert!(task.pause() && task.resume() && task.run_now());
        assert_eq!(rig.advance(HOUR), [('r', 7200)]);
        assert_eq!((task.next_run(), rig.timer.named_tasks().len()), (None, 1));
        rig.timer.shutdown_after_pending();
        assert_eq!(drop_reason(task), Some(DropReason::ShutDown));
    }
}

/// Each whole minute, as a pace.
struct EveryMinute;

impl WallSchedule for EveryMinute {
    fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        let minutes = time.duration_since(UNIX_EPOCH).ok()?.as_secs() / 60;
        Some(UNIX_EPOCH + Duration::from_secs((minutes + 1) * 60))
    }

    fn has_fixed_times(&self) -> bool {
        false
    }
}

#[test]
fn a_pace_goes_on_when_the_clock_is_put_back_but_a_small_step_repeats_nothing() {
    for (step, runs) in [(2 * HOUR, 120), (2 * MINUTE, 120), (2 * SECOND, 119)] {
        let rig = Rig::new();
        rig.clock.set_wall_time(at(12, 0));
        _ = rig.timer.schedule_on(EveryMinute, rig.run('r')).unwrap();
        assert_eq!(rig.advance(MINUTE).len(), 1);
        rig.clock.set_wall_time(at(12, 1) - step);
        assert_eq!(rig.advance(2 * HOUR).len(), runs);
    }
}

/// Once a day, at an hour that the test changes.
#[derive(Clone, Default)]
struct Daily(Arc<AtomicU64>);

impl WallSchedule for Daily {
    fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        (0..).map(|day| at(24 * day + self.0.load(SeqCst) as u32, 0)).find(|&next| next > time)
    }

    fn revision(&self) -> u64 {
        self.0.load(SeqCst)
    }
}

#[test]
fn a_waiting_task_follows_a_revised_schedule_within_five_minutes() {
    for (hour, next) in [(2, at(2, 0)), (4, at(4, 0)), (0, at(24, 0))] {
        let (rig, daily) = (Rig::new(), Daily(Arc::new(3.into())));
        rig.clock.set_wall_time(at(0, 30));
        let task = rig.timer.schedule_on(daily.clone(), rig.run('r')).unwrap();
        rig.advance(31 * MINUTE);
        daily.0.store(hour, SeqCst);
        assert_eq!((rig.advance(5 * MINUTE), task.next_run()), (vec![], Some(next)));
        assert_eq!(rig.advance(23 * HOUR).len(), 1);
    }
}

#[test]
fn a_revision_after_a_step_back_repeats_nothing() {
    let (rig, daily) = (Rig::new(), Daily(Arc::new(3.into())));
    rig.clock.set_wall_time(at(2, 59));
    let task = rig.timer.schedule_on(daily.clone(), rig.run('r')).unwrap();
    assert_eq!(rig.advance(MINUTE).len(), 1);
    rig.clock.set_wall_time(at(1, 0));
    daily.0.store(2, SeqCst);
    assert_eq!((rig.advance(3 * HOUR), task.next_run()), (vec![], Some(at(26, 0))));
}

#[test]
fn jitter_spreads_the_runs_that_a_suspend_has_made_overdue() {
    let rig = Rig::with(Timer::builder().jitter_seed(1));
    rig.clock.set_wall_time(at(2, 0));
    for _ in 0..50 {
        let daily = Daily(Arc::new(3.into()));
        _ = rig.timer.task().jitter(HOUR).schedule_on(daily, rig.run('r')).unwrap();
    }
    rig.clock.set_wall_time(at(9, 0));
    let mut starts = Vec::from_iter(rig.advance(HOUR + MINUTE).into_iter().map(|run| run.1 / 60));
    assert_eq!((starts.len(), rig.timer.stats().missed), (50, 0));
    starts.dedup();
    assert!(starts.len() > 25, "they start in the minutes {starts:?}");
}

#[test]
fn a_schedule_that_does_not_move_on_ends_its_task_with_the_cause() {
    let rig = Rig::new();
    let error = rig.timer.schedule_on(Some, rig.run('r')).unwrap().join().unwrap_err();
    assert!(error.to_string().contains("must give a later time"), "{error}");
    assert_eq!(rig.advance(HOUR), []);
}

#[test]
fn a_schedule_goes_on_after_a_panic_of_its_task() {
    let rig = Rig::new();
    rig.clock.set_wall_time(at(10, 30));
    _ = rig.timer.schedule_on(hourly, |_| fail("task")).unwrap();
    rig.advance(2 * HOUR);
    assert_eq!(rig.panics.take(), ["task"; 2]);
}

#[test]
fn a_schedule_may_call_back_into_its_timer() {
    let rig = Rig::new();
    rig.clock.set_wall_time(at(10, 30));
    let (scheduler, on_end) = (rig.timer.scheduler(), rig.timer.scheduler());
    let on_end = std::sync::Mutex::new(on_drop(move || _ = on_end.pending()));
    let schedule = move |time| (&on_end, scheduler.named_tasks(), hourly(time)).2;
    let task = rig.timer.schedule_on(schedule, rig.run('r')).unwrap();
    assert_eq!(rig.advance(HOUR), [('r', 1800)]);
    assert!(task.cancel());
}

#[test]
fn the_timer_looks_once_a_minute_only_while_it_waits_for_the_wall_clock() {
    use shiftwork_sync::{Clock, Follower, Standing, Tick};

    /// Counts the times at which a manual clock stops for its other followers.
    struct Stops(ManualClock, std::sync::Mutex<std::collections::BTreeSet<Duration>>);

    impl Follower for Stops {
        fn catch_up(&self) -> Standing {
            self.1.lock().unwrap().insert(self.0.elapsed());
            Standing::AsleepUntil(Tick::NEVER)
        }
    }

    let rig = Rig::new();
    let stops = Arc::new(Stops(rig.clock.clone(), Default::default()));
    Clock::manual(&rig.clock).add_follower(Arc::<Stops>::downgrade(&stops));
    let looks_in_an_hour = || {
        rig.advance(HOUR);
        std::mem::take(&mut *stops.1.lock().unwrap()).len() - 2
    };
    let task = rig.timer.schedule_at_wall_time(rig.clock.wall_time() + 9 * HOUR, || ()).unwrap();
    let ticks = rig.timer.schedule_at_fixed_rate(SECOND, SECOND, || ()).unwrap();
    ticks.pause();
    assert_eq!(looks_in_an_hour(), 59);
    task.pause();
    assert_eq!(looks_in_an_hour(), 0);
    task.resume();
    assert_eq!(looks_in_an_hour(), 59);
    task.cancel();
    assert_eq!((looks_in_an_hour(), rig.timer.stats().fired), (0, 0));
}

#[test]
fn the_system_s_wall_clock_is_never_passed() {
    let (_watchdog, timer) = (Watchdog::start(), Timer::new());
    let (sender, runs) = std::sync::mpsc::channel();
    for time in (1..=5).map(|n| SystemTime::now() + n * MILLI) {
        let sender = sender.clone();
        timer
            .schedule_at_wall_time(time, move || _ = sender.send(SystemTime::now() >= time))
            .unwrap();
    }
    assert_eq!(Vec::from_iter(runs.iter().take(5)), [true; 5]);
}
