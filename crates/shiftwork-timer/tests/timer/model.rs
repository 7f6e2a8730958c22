//! The timer on a manual clock, against a list that is searched from end to end.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use shiftwork_timer::*;

use crate::rig::*;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Once,
    Rate(MissedTicks),
    Delay,
    /// Asks for its period as a delay, and stops on its third run.
    Thrice,
}

/// Times are in seconds. Only the first run takes time, so every burst ends.
#[derive(Clone, Copy, Debug)]
struct Plan {
    kind: Kind,
    first_delay: u64,
    period: u64,
    first_run_takes: u64,
}

#[derive(Clone, Debug)]
enum Step {
    Schedule(Plan),
    Cancel(Index),
    Reset(Index, u64),
    Advance(u64),
    ShutdownAfterPending,
}

fn step() -> impl Strategy<Value = Step> {
    use MissedTicks::{Burst, Delay, Skip};
    let kinds = [Kind::Once, Kind::Once, Kind::Delay, Kind::Thrice].into_iter();
    let kinds = Vec::from_iter(kinds.chain([Burst, Skip, Delay].map(Kind::Rate)));
    let plan = (prop::sample::select(kinds), 0..9u64, 1..6u64, prop_oneof![Just(0), 0..12u64]);
    prop_oneof![
        16 => plan.prop_map(|(kind, first_delay, period, first_run_takes)| {
            Step::Schedule(Plan { kind, first_delay, period, first_run_takes })
        }),
        8 => any::<Index>().prop_map(Step::Cancel),
        8 => (any::<Index>(), 0..9u64).prop_map(|(task, delay)| Step::Reset(task, delay)),
        16 => (0..8u64).prop_map(Step::Advance),
        1 => Just(Step::ShutdownAfterPending),
    ]
}

const LIMIT: usize = 6;

struct Task {
    plan: Plan,
    due: Option<u64>,
    last_ended: u64,
    runs: u64,
}

#[derive(Default)]
struct Model {
    now: u64,
    tasks: Vec<Task>,
    is_shutdown: bool,
    stats: TimerStats,
}

impl Model {
    /// Returns the number and start of each run.
    fn advance(&mut self, seconds: u64) -> Vec<(usize, u64)> {
        let (target, mut starts) = (self.now + seconds, Vec::new());
        let turn = |(task, n): (&Task, usize)| {
            let (due, ended) = (task.due?, task.last_ended);
            Some((due.max(ended), due < ended, n, due))
        };
        while let Some((_, _, number, due)) = self.tasks.iter().zip(0..).filter_map(turn).min()
            && due <= target.max(self.now)
        {
            let start = self.now.max(due);
            starts.push((number, start));
            self.run(number, due, start);
        }
        self.now = self.now.max(target);
        starts
    }

    fn run(&mut self, number: usize, due: u64, start: u64) {
        let task = &mut self.tasks[number];
        let Plan { kind, period, first_run_takes, .. } = task.plan;
        task.runs += 1;
        self.now = start + if task.runs == 1 { first_run_takes } else { 0 };
        let later_ticks = (1..).map(|n| due + n * period);
        let passed = later_ticks.clone().take_while(|&tick| tick <= start).count();
        let (next, missed) = match kind {
            Kind::Once => (None, 0),
            Kind::Thrice if task.runs == 3 => (None, 0),
            Kind::Delay | Kind::Thrice => (Some(self.now + period), 0),
            Kind::Rate(MissedTicks::Skip) => (later_ticks.clone().nth(passed), passed),
            Kind::Rate(MissedTicks::Delay) if passed > 0 => (Some(start + period), passed),
            Kind::Rate(_) => (Some(due + period), passed.min(1)),
        };
        (task.due, task.last_ended) = (next, self.now);
        self.stats.fired += 1;
        self.stats.missed += missed as u64;
        self.stats.spent += u64::from(next.is_none());
    }

    fn pending(&self) -> usize {
        self.tasks.iter().filter(|task| task.due.is_some()).count()
    }
}

struct Pair {
    rig: Rig,
    handles: Vec<TimerHandle>,
    starts: Log<(usize, u64)>,
    model: Model,
}

impl Pair {
    fn schedule(&self, plan: Plan) -> Result<TimerHandle, Rejected> {
        let (number, starts) = (self.handles.len(), self.starts.clone());
        let (timer, clock) = (&self.rig.timer, self.rig.clock.clone());
        let [first, period, mut takes] =
            [plan.first_delay, plan.period, plan.first_run_takes].map(Duration::from_secs);
        let mut task = move || {
            starts.push((number, clock.elapsed().as_secs()));
            clock.advance(std::mem::take(&mut takes));
        };
        Ok(match plan.kind {
            Kind::Once => timer.schedule(first, task)?,
            Kind::Delay => timer.schedule_with_fixed_delay(first, period, task)?,
            Kind::Rate(missed) => {
                let periodic = Periodic::fixed_rate(period).first_delay(first).missed_ticks(missed);
                timer.schedule_periodic(periodic, move |_| task())?.clone()
            }
            Kind::Thrice => {
                let thrice = move |run: &TimerRun| {
                    task();
                    if run.number() < 3 { Next::After(period) } else { Next::Stop(()) }
                };
                timer.schedule_repeating(first, thrice)?.clone()
            }
        })
    }

    fn apply(&mut self, step: Step) {
        let mut seconds = 0;
        match step {
            Step::Schedule(plan) => {
                let handle = self.schedule(plan).ok();
                let model = &mut self.model;
                assert_eq!(handle.is_some(), !model.is_shutdown && model.pending() < LIMIT);
                if let Some(handle) = handle {
                    self.handles.push(handle);
                    model.tasks.push(Task {
                        plan,
                        due: Some(model.now + plan.first_delay),
                        last_ended: 0,
                        runs: 0,
                    });
                    model.stats.scheduled += 1;
                } else {
                    model.stats.rejected += 1;
                }
            }
            Step::Cancel(_) | Step::Reset(..) if self.handles.is_empty() => {}
            Step::Cancel(task) => {
                let prevented = task.get_mut(&mut self.model.tasks).due.take().is_some();
                assert_eq!(task.get(&self.handles).cancel(), prevented);
                self.model.stats.cancelled += u64::from(prevented);
            }
            Step::Reset(task, delay) => {
                let due = &mut task.get_mut(&mut self.model.tasks).due;
                *due = due.and(Some(self.model.now + delay));
                assert_eq!(
                    task.get(&self.handles).reset(Duration::from_secs(delay)),
                    due.is_some()
                );
            }
            Step::Advance(by) => seconds = by,
            Step::ShutdownAfterPending => {
                self.rig.timer.shutdown_after_pending();
                self.model.is_shutdown = true;
                for task in
                    self.model.tasks.iter_mut().filter(|t| !matches!(t.plan.kind, Kind::Once))
                {
                    self.model.stats.abandoned += u64::from(task.due.take().is_some());
                }
            }
        }
        self.rig.advance(Duration::from_secs(seconds));
        assert_eq!(self.starts.take(), self.model.advance(seconds));
        self.compare();
    }

    fn compare(&mut self) {
        assert_eq!(self.rig.clock.elapsed().as_secs(), self.model.now);
        self.model.stats.pending = self.model.pending();
        assert_eq!(self.rig.timer.stats(), self.model.stats);
        for (handle, task) in self.handles.iter().zip(&self.model.tasks) {
            assert_eq!(handle.state(), task.due.map_or(TimerState::Gone, |_| TimerState::Pending));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 5000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_timer_behaves_like_its_model(steps in prop::collection::vec(step(), 1..50)) {
        let rig = Rig::with(Timer::builder().max_pending(LIMIT));
        let mut pair = Pair { rig, handles: Vec::new(), starts: Log::default(), model: Model::default() };
        steps.into_iter().for_each(|step| pair.apply(step));
    }
}
