//! A random pool with lanes, and the random options of a task.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use shiftwork::rejection::Abort;
use shiftwork::{
    CancelToken, Growth, Lanes, ManualClock, PoolBuilder, PoolHandle, Shedding, TaskBuilder,
    ThreadPool,
};
use shiftwork_tests::{GROWTHS, Policy, pick, with_queue};

pub(super) const TICK: Duration = Duration::from_secs(1);
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(4);
pub(super) const SHEDDING_TARGET: Duration = TICK;
pub(super) const CAPACITIES: [Option<usize>; 6] =
    [Some(0), Some(1), Some(2), Some(3), Some(6), None];

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) core: usize,
    pub(super) max: usize,
    pub(super) growth: Growth,
    pub(super) capacity: Option<usize>,
    pub(super) custom_queue: bool,
    pub(super) priorities: bool,
    pub(super) policy: Policy,
    pub(super) start_within: Option<Duration>,
    pub(super) shedding: bool,
    pub(super) has_lanes: bool,
    pub(super) max_running: usize,
    pub(super) max_queued: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options {
    pub(super) lane: Option<usize>,
    pub(super) priority: i32,
    pub(super) start_within: Option<Duration>,
    pub(super) run_within: Option<Duration>,
    pub(super) has_token: bool,
    /// Its own policy is `Abort`, which a future follows too.
    pub(super) aborts: bool,
}

/// A pool as its submitters see it.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) pool: PoolHandle,
    pub(super) lanes: Option<Lanes<usize>>,
}

impl Settings {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let (max, has_lanes, capacity) = (rng.usize(1..=3), rng.bool(), pick(rng, CAPACITIES));
        Self {
            core: rng.usize(..=max),
            max,
            growth: pick(rng, GROWTHS),
            capacity,
            custom_queue: !has_lanes && capacity != Some(0) && rng.u8(..3) == 0,
            priorities: rng.bool(),
            policy: pick(rng, Policy::ALL),
            start_within: (rng.u8(..4) == 0).then(|| rng.u32(1..8) * TICK),
            shedding: rng.u8(..3) == 0,
            has_lanes,
            max_running: pick(rng, [1, 1, 2, usize::MAX]),
            max_queued: pick(rng, [0, 2, usize::MAX, usize::MAX]),
        }
    }

    pub(super) fn builder(self, clock: &ManualClock) -> PoolBuilder {
        let mut pool = ThreadPool::builder()
            .clock(clock)
            .core_threads(self.core)
            .max_threads(self.max)
            .keep_alive(KEEP_ALIVE)
            .growth(self.growth)
            .priorities(self.priorities);
        if let Some(limit) = self.start_within {
            pool = pool.start_within(limit);
        }
        if self.shedding {
            pool = pool.shedding(Shedding::new().target(SHEDDING_TARGET).interval(2 * TICK));
        }
        self.policy.apply(with_queue(pool, self.capacity, self.custom_queue))
    }

    pub(super) fn target(self, pool: &ThreadPool) -> Result<Target> {
        let lanes = pool.lanes().max_running(self.max_running).max_queued(self.max_queued);
        let lanes = self.has_lanes.then(|| lanes.build()).transpose()?;
        Ok(Target { pool: pool.handle(), lanes })
    }

    pub(super) fn options(self, rng: &mut Rng, keys: usize) -> Options {
        Options {
            lane: (self.has_lanes && rng.u8(..4) > 0).then(|| rng.usize(..keys)),
            priority: if self.priorities { pick(rng, [-1, 0, 0, 1, 2]) } else { 0 },
            start_within: (rng.u8(..4) == 0).then(|| rng.u32(..8) * TICK),
            run_within: (rng.u8(..6) == 0).then(|| rng.u32(1..4) * TICK),
            has_token: rng.u8(..6) == 0,
            aborts: rng.u8(..8) == 0,
        }
    }
}

impl Target {
    pub(super) fn task(&self, options: Options, token: &CancelToken) -> TaskBuilder<'_> {
        let lane = self.lanes.as_ref().zip(options.lane);
        let mut task = lane.map_or_else(|| self.pool.task(), |(lanes, key)| lanes.task(key));
        if options.priority != 0 {
            task = task.priority(options.priority);
        }
        if let Some(limit) = options.start_within {
            task = task.start_within(limit);
        }
        if let Some(limit) = options.run_within {
            task = task.run_within(limit);
        }
        if options.aborts {
            task = task.rejection(Abort);
        }
        if options.has_token { task.token(token) } else { task }
    }
}
