//! A load that does not let up until everybody has had their turns.
//!
//! A load of a fixed size hides starvation, since whoever was passed over goes at its end.
//! Here each runner enters its next leg before its last one leaves the worker. There are
//! more runners than places, so the queue and the line never empty. All have one priority,
//! and all go on until the slowest has run its legs. A slow machine only slows them alike.
//! Beside them one more worker may be held for the whole race, and one leg is very long.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use fastrand::Rng;
use shiftwork::rejection::Block;
use shiftwork::{Lanes, PoolHandle, TaskBuilder, Timer};
use shiftwork_tests::{eventually, pick};

use crate::audit::PATIENCE;
use crate::site::{KEYS, Settings, random_size};

const LEGS: usize = 3;

/// The runners that have a way of their own. All later ones are futures.
const NAMES: [&str; 4] = ["the timer", "the map", "a blocking thread", "a blocking thread"];
const TIMER: usize = 0;
const MAP: usize = 1;

/// How many more runners there are than places in the queue.
const CROWDS: [usize; 3] = [40, 40, 300];

/// About a thousand times as long as the others.
const LONG_LEG: Duration = Duration::from_millis(5);

type Leg = Pin<Box<dyn Future<Output = ()> + Send>>;

struct Race {
    pool: PoolHandle,
    lanes: Option<Lanes<usize>>,
    /// With none, each leg has a lane of its own.
    keys: Option<usize>,
    /// How many legs each runner has behind it.
    legs: Vec<AtomicUsize>,
    unfinished: AtomicUsize,
    is_called_off: AtomicBool,
    /// Dropping a future would cancel its task.
    keeper: Sender<Leg>,
}

pub(crate) fn race(rng: &mut Rng) -> Result<()> {
    let (settings, (core, max)) = (Settings::random(rng), random_size(rng));
    let (crowd, keys) = (pick(rng, CROWDS), pick(rng, [Some(KEYS), Some(usize::MAX), None]));
    let endless_tasks = rng.usize(..=1);
    let (core, max) = (core + endless_tasks, max + endless_tasks);
    // A pool that queues first needs a core thread beside the one that is held.
    let pool =
        settings.pool().core_threads(core.max(2 * endless_tasks)).max_threads(max).build()?;
    let (release, released) = mpsc::channel::<()>();
    if endless_tasks > 0 {
        pool.task().start_within(PATIENCE).execute(move || _ = released.recv())?;
    }
    let timer = Timer::builder().executor(pool.handle()).build()?;
    let (runners, (keeper, entered)) = (settings.capacity.unwrap_or(0) + crowd, mpsc::channel());
    let race = &Arc::new(Race {
        pool: pool.handle(),
        lanes: settings.lanes(&pool)?,
        keys,
        legs: (0..runners).map(|_| AtomicUsize::new(0)).collect(),
        unfinished: AtomicUsize::new(runners),
        is_called_off: AtomicBool::new(false),
        keeper,
    });
    let (mut kept, on_timer) = (Vec::<Leg>::new(), Arc::clone(race));
    (NAMES.len()..runners).for_each(|runner| Arc::clone(race).enter(runner));
    let pause = Duration::from_micros(1);
    timer.schedule_with_fixed_delay(pause, pause, move || on_timer.end_leg(TIMER))?;
    let result = thread::scope(|scope| {
        for runner in MAP..NAMES.len() {
            scope.spawn(move || race.run_on_thread(runner));
        }
        let result = eventually(PATIENCE, || {
            kept.extend(entered.try_iter().take(runners));
            kept.retain_mut(is_under_way);
            race.everybody_has_finished()
        });
        race.is_called_off.store(true, SeqCst);
        result
    });
    drop((release, timer, pool));
    result.with_context(|| {
        format!("{core} to {max} threads, {endless_tasks} held, {keys:?} keys, {settings:?}")
    })
}

fn is_under_way(leg: &mut Leg) -> bool {
    leg.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

impl Race {
    fn is_on(&self) -> bool {
        self.unfinished.load(SeqCst) > 0 && !self.is_called_off.load(SeqCst)
    }

    fn end_leg(&self, runner: usize) {
        match self.legs[runner].fetch_add(1, SeqCst) + 1 {
            1 if runner == NAMES.len() => thread::sleep(LONG_LEG),
            LEGS => _ = self.unfinished.fetch_sub(1, SeqCst),
            _ => {}
        }
    }

    /// Every other runner is in a lane, if there are any.
    fn task(&self, runner: usize) -> TaskBuilder<'_> {
        let lanes = self.lanes.as_ref().filter(|_| runner.is_multiple_of(2));
        let own_key = || runner + self.legs.len() * self.legs[runner].load(SeqCst);
        let key = self.keys.map_or_else(own_key, |keys| runner % keys);
        lanes.map_or_else(|| self.pool.task(), |lanes| lanes.task(key))
    }

    /// A leg that expires or is shed has had its answer too.
    fn enter(self: Arc<Self>, runner: usize) {
        let race = Arc::clone(&self);
        let mut leg: Leg = Box::pin(async move {
            while race.is_on() {
                let same = Arc::clone(&race);
                let task = move || {
                    same.end_leg(runner);
                    same.enter(runner);
                };
                if race.task(runner).run(task).await.is_ok() {
                    break;
                }
                race.end_leg(runner);
            }
        });
        if is_under_way(&mut leg) {
            _ = self.keeper.send(leg);
        }
    }

    fn run_on_thread(&self, runner: usize) {
        while self.is_on() {
            if runner == MAP {
                self.pool.map(0..2, drop).for_each(drop);
            } else {
                let task = self.task(runner).rejection(Block::forever()).submit(|| ());
                _ = task.expect("the pool is open").join();
            }
            self.end_leg(runner);
        }
    }

    fn everybody_has_finished(&self) -> Result<()> {
        let legs = || self.legs.iter().map(|legs| legs.load(SeqCst));
        let (fewest, runner) = legs().zip(0..).min().context("there is no runner")?;
        let (name, all) = (NAMES.get(runner).unwrap_or(&"a future"), legs().sum::<usize>());
        ensure!(
            fewest >= LEGS,
            "runner {runner}, {name}, starves: it has run {fewest} of {all} legs"
        );
        Ok(())
    }
}
