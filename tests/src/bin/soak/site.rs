//! A pool and a timer with random settings, and the books that are kept on them.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, panic, thread};

use anyhow::Result;
use fastrand::Rng;
use shiftwork::{
    Executor, Growth, Job, Lanes, NewThread, Panic, PoolBuilder, PoolHandle, Rejected, Scheduler,
    Shedding, ThreadFactory, ThreadPool, Timer,
};
use shiftwork_tests::{GROWTHS, Policy, pick, with_queue};

use crate::ledger::{Ledger, Planned, Tallies};

pub(crate) const MOST_THREADS: usize = 8;
pub(crate) const KEYS: usize = 5;
pub(crate) const CAPACITIES: [Option<usize>; 8] =
    [Some(0), Some(1), Some(8), Some(64), Some(1000), Some(1000), None, None];

/// A round is over before the default interval is.
const SHEDDING: Shedding =
    Shedding::new().target(Duration::from_micros(100)).interval(Duration::from_micros(500));

pub(crate) struct Owners {
    pub(crate) site: Arc<Site>,
    pub(crate) pool: ThreadPool,
    pub(crate) timer: Timer,
}

pub(crate) struct Site {
    pub(crate) settings: Settings,
    pub(crate) pool: PoolHandle,
    pub(crate) lanes: Option<Lanes<usize>>,
    /// How many tasks of each lane are running.
    pub(crate) inside_lanes: [AtomicUsize; KEYS],
    pub(crate) timer: Scheduler,
    pub(crate) ledger: Ledger,
    pub(crate) tallies: Arc<Tallies>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    keep_alive: Duration,
    growth: Growth,
    pub(crate) capacity: Option<usize>,
    pub(crate) custom_queue: bool,
    has_lanes: bool,
    pub(crate) max_running: usize,
    max_queued: usize,
    pub(crate) priorities: bool,
    policy: Policy,
    start_within: Option<Duration>,
    shedding: bool,
    watched: bool,
    failing_starts_percent: u8,
    timer_on_pool: bool,
    max_pending: usize,
}

pub(crate) fn random_size(rng: &mut Rng) -> (usize, usize) {
    let max = rng.usize(1..=MOST_THREADS);
    (rng.usize(0..=max.min(3)), max)
}

impl Settings {
    pub(crate) fn random(rng: &mut Rng) -> Self {
        let custom_queue = rng.u8(..4) == 0;
        Self {
            keep_alive: Duration::from_micros(pick(rng, [0, 50, 500, 500, 2000, 2000])),
            growth: pick(rng, GROWTHS),
            capacity: pick(rng, CAPACITIES),
            custom_queue,
            has_lanes: !custom_queue && rng.bool(),
            max_running: pick(rng, [1, 1, 2, usize::MAX]),
            max_queued: pick(rng, [0, 4, usize::MAX, usize::MAX]),
            priorities: rng.u8(..4) == 0,
            policy: pick(rng, Policy::ALL),
            start_within: (rng.u8(..5) == 0).then_some(Duration::from_millis(2)),
            shedding: rng.u8(..8) == 0,
            watched: rng.u8(..8) == 0,
            failing_starts_percent: pick(rng, [0, 5, 30]),
            timer_on_pool: rng.bool(),
            max_pending: pick(rng, [50, usize::MAX, usize::MAX]),
        }
    }

    pub(crate) fn lanes(self, pool: &PoolHandle) -> Result<Option<Lanes<usize>>> {
        let lanes = pool.lanes().max_running(self.max_running).max_queued(self.max_queued);
        Ok(self.has_lanes.then(|| lanes.build()).transpose()?)
    }

    pub(crate) fn pool(self) -> PoolBuilder {
        let mut pool = ThreadPool::builder()
            .keep_alive(self.keep_alive)
            .growth(self.growth)
            .priorities(self.priorities)
            .timings(self.watched)
            .track_tasks(self.watched);
        if let Some(limit) = self.start_within {
            pool = pool.start_within(limit);
        }
        if self.shedding {
            pool = pool.shedding(SHEDDING);
        }
        self.policy.apply(with_queue(pool, self.capacity, self.custom_queue))
    }
}

impl Owners {
    pub(crate) fn new(rng: &mut Rng) -> Result<Self> {
        let settings = Settings::random(rng);
        let tallies = Arc::<Tallies>::default();
        let on_panic = || {
            let tallies = Arc::clone(&tallies);
            move |_: Panic| tallies.panics_reported.add(1)
        };
        let mut factory = |failing_percent| Factory {
            rng: Mutex::new(rng.fork()),
            failing_percent,
            tallies: Arc::clone(&tallies),
        };
        let pool = settings.pool().thread_factory(factory(settings.failing_starts_percent));
        let pool = pool.on_panic(on_panic()).build()?;
        let mut timer = Timer::builder()
            .thread_factory(factory(0))
            .max_pending(settings.max_pending)
            .on_panic(on_panic());
        if settings.timer_on_pool {
            timer = timer.executor(Tallied(pool.handle(), Arc::clone(&tallies)));
        }
        let timer = timer.build()?;
        let site = Site {
            settings,
            pool: pool.handle(),
            lanes: settings.lanes(&pool)?,
            inside_lanes: Default::default(),
            timer: timer.scheduler(),
            ledger: Ledger::new(),
            tallies,
        };
        Ok(Self { site: Arc::new(site), pool, timer })
    }
}

impl Site {
    pub(crate) fn describe(&self) -> String {
        let Self { settings, pool, timer, ledger, tallies, .. } = self;
        let (pool, timer, outstanding) =
            (pool.stats(), timer.stats(), ledger.outstanding().count());
        format!("{settings:?}\n{pool:?}\n{timer:?}\n{tallies:?}\n{outstanding} tasks outstanding")
    }
}

struct Factory {
    rng: Mutex<Rng>,
    failing_percent: u8,
    tallies: Arc<Tallies>,
}

impl ThreadFactory for Factory {
    fn spawn(&self, thread: NewThread) -> io::Result<thread::JoinHandle<()>> {
        let roll = self.rng.lock().unwrap().u8(..100);
        if roll < self.failing_percent {
            self.tallies.failed_starts.add(1);
            if roll == 0 {
                panic::panic_any(Planned);
            }
            return Err(io::Error::other("a planned failure"));
        }
        self.tallies.threads_spawned.add(1);
        let tallies = Arc::clone(&self.tallies);
        thread::Builder::new().spawn(move || {
            thread.run();
            tallies.threads_ended.add(1);
        })
    }
}

/// The pool as the timer's executor, with the offers counted.
struct Tallied(PoolHandle, Arc<Tallies>);

impl Executor for Tallied {
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        let Self(pool, tallies) = self;
        let offered = pool.offer(job);
        if offered.is_ok() { &tallies.offers_taken } else { &tallies.offers_refused }.add(1);
        offered
    }
}
