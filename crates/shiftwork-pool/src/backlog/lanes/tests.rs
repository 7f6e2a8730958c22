//! The choice of the next lane, with simulated workers and no threads.

use std::collections::BinaryHeap;
use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const MILLI: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLI;
const NO_CAP: usize = usize::MAX;

/// A lane whose tasks all take the same time.
#[derive(Clone, Copy, Debug)]
struct Tenant {
    task: u64,
    share: u32,
    cap: usize,
}

impl Tenant {
    fn new(task: u64) -> Self {
        Self { task, share: 1, cap: NO_CAP }
    }
}

struct Simulation {
    table: LaneTable,
    now: u64,
    free: usize,
    tenants: BTreeMap<LaneId, Tenant>,
    ends: BinaryHeap<Reverse<(u64, LaneId)>>,
    starts: Vec<(LaneId, Range<u64>)>,
}

impl Simulation {
    fn new(workers: usize) -> Self {
        let mut table = LaneTable::new();
        table.put_in_use();
        let (tenants, ends, starts) = Default::default();
        Self { table, now: 0, free: workers, tenants, ends, starts }
    }

    fn add(&mut self, tenant: Tenant, tasks: usize) -> LaneId {
        let limits = LaneLimits { max_running: tenant.cap, ..LaneLimits::NONE };
        let id = self.table.lanes.insert(LaneState::new(0, limits, tenant.share));
        self.tenants.insert(id, tenant);
        self.table.update(id, |lane| lane.queued += tasks);
        id
    }

    fn backlog(&mut self, tenant: Tenant) -> LaneId {
        self.add(tenant, 1 << 30)
    }

    fn start_tasks(&mut self) {
        while self.free > 0
            && let Some(id) = self.table.next_to_start()
        {
            assert!(self.table[id].queued > 0 && self.table[id].is_below_cap());
            self.table.update(id, |it| (it.queued, it.running) = (it.queued - 1, it.running + 1));
            let end = self.now + self.tenants[&id].task;
            self.free -= 1;
            self.ends.push(Reverse((end, id)));
            self.starts.push((id, self.now..end));
        }
        let could_start =
            |id: &LaneId| self.table[*id].queued > 0 && self.table[*id].is_below_cap();
        assert!(self.free == 0 || !self.tenants.keys().any(could_start), "a worker idles");
    }

    /// Returns the stretch of time that has passed.
    fn run(&mut self, nanos: u64) -> Range<u64> {
        let stretch = self.now..self.now + nanos;
        loop {
            self.start_tasks();
            let end = self.ends.peek().map(|it| it.0).filter(|&(end, _)| end <= stretch.end);
            self.now = end.map_or(stretch.end, |(end, _)| end);
            self.table.advance(Tick(self.now));
            let Some((_, id)) = end else { return stretch };
            self.ends.pop();
            self.table.update(id, |lane| lane.running -= 1);
            self.free += 1;
        }
    }

    /// How many workers a lane has had on average.
    fn workers_of(&self, lane: LaneId, stretch: &Range<u64>) -> f64 {
        let overlap = |run: &Range<u64>| {
            run.end.min(stretch.end).saturating_sub(run.start.max(stretch.start))
        };
        let nanos: u64 =
            self.starts.iter().filter(|it| it.0 == lane).map(|it| overlap(&it.1)).sum();
        nanos as f64 / (stretch.end - stretch.start) as f64
    }
}

/// Workers by share, with what a cap leaves over going to the others.
fn fair_workers(workers: usize, tenants: &[Tenant]) -> Vec<f64> {
    let at =
        |level: f64| tenants.iter().map(move |it| (level * f64::from(it.share)).min(it.cap as f64));
    let (mut low, mut high) = (0.0, workers as f64);
    for _ in 0..40 {
        let level = (low + high) / 2.0;
        *if at(level).sum::<f64>() > workers as f64 { &mut high } else { &mut low } = level;
    }
    at(low).collect()
}

fn tenant() -> impl Strategy<Value = Tenant> {
    (select(&[2, 3, 7, 40]), 1..=3_u32, select(&[1, 2, NO_CAP, NO_CAP]))
        .prop_map(|(millis, share, cap)| Tenant { task: millis * MILLI, share, cap })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// A lane whose share is near its cap cannot make up for a wait, so caps double the error.
    #[test]
    fn backlogged_lanes_get_their_shares_whenever_they_came(
        workers in 1..=4_usize,
        arrivals in vec((tenant(), 0..2000_u64), 2..=4),
    ) {
        let (mut simulation, mut lanes) = (Simulation::new(workers), Vec::new());
        for &(tenant, millis) in &arrivals {
            simulation.run(millis * MILLI);
            lanes.push(simulation.backlog(tenant));
        }
        let stretch = simulation.run(2 * SECOND);
        let tenants = Vec::from_iter(arrivals.iter().map(|it| it.0));
        let has_caps = tenants.iter().any(|it| it.cap < workers);
        let error = workers as f64 * if has_caps { 0.1 } else { 0.05 };
        for (lane, fair) in lanes.into_iter().zip(fair_workers(workers, &tenants)) {
            let actual = simulation.workers_of(lane, &stretch);
            prop_assert!((actual - fair).abs() <= error, "lane {lane}: {actual}, not {fair}");
        }
    }

    #[test]
    fn a_new_lane_waits_for_at_most_one_start_of_each_other(
        workers in 1..=4_usize,
        hung in 0..4_usize,
        others in vec((tenant(), -1..=0, 0..2000_u64), 1..=4),
    ) {
        let mut simulation = Simulation::new(workers + hung);
        simulation.add(Tenant::new(3600 * SECOND), hung);
        for (tenant, priority, millis) in others {
            simulation.run(0);
            let lane = simulation.backlog(tenant);
            simulation.table.update(lane, |lane| lane.urgency = priority);
            simulation.run(millis * MILLI);
        }
        for lane in Vec::from_iter(simulation.tenants.keys().copied()) {
            simulation.table.update(lane, |lane| lane.urgency = 0);
        }
        simulation.starts.clear();
        let quiet = simulation.add(Tenant::new(MILLI), 1);
        simulation.run(SECOND);
        let place = simulation.starts.iter().position(|it| it.0 == quiet).expect("it starves");
        let ahead = BTreeSet::from_iter(simulation.starts[..place].iter().map(|it| it.0));
        prop_assert_eq!(ahead.len(), place);
    }
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= expected / 10.0, "{actual}, and not {expected}");
}

#[test]
fn a_lane_that_ran_one_long_task_alone_owes_nothing() {
    let mut simulation = Simulation::new(1);
    let early = simulation.backlog(Tenant::new(60 * SECOND));
    simulation.run(60 * SECOND - 1);
    simulation.tenants.insert(early, Tenant::new(2 * MILLI));
    simulation.backlog(Tenant::new(2 * MILLI));
    let stretch = simulation.run(SECOND);
    assert_near(simulation.workers_of(early, &stretch), 0.5);
}

#[test]
fn a_lane_that_was_passed_over_has_banked_no_credit() {
    let mut simulation = Simulation::new(1);
    let [urgent, _] = [(); 2].map(|()| simulation.backlog(Tenant::new(2 * MILLI)));
    simulation.table.update(urgent, |lane| lane.urgency = 1);
    let stretch = simulation.run(10 * SECOND);
    assert_eq!(simulation.workers_of(urgent, &stretch), 1.0);
    simulation.table.update(urgent, |lane| lane.urgency = 0);
    let stretch = simulation.run(SECOND);
    assert_near(simulation.workers_of(urgent, &stretch), 0.5);
}

#[test]
fn a_stream_of_new_keys_does_not_starve_a_backlogged_lane() {
    for (task, share, former_share) in [(MILLI, 1, 1), (20 * MILLI, 1, 1), (MILLI, 1000, 9000)] {
        let mut simulation = Simulation::new(1);
        let old = simulation.backlog(Tenant { share: former_share, ..Tenant::new(task) });
        let table = &mut simulation.table;
        table.fairness.set_share(&mut table.lanes[old].account, share, true);
        for _ in 0..1000 {
            while simulation.table.iter().filter(|(_, lane)| lane.queued > 0).count() < 4 {
                simulation.add(Tenant { share, ..Tenant::new(MILLI) }, 1);
            }
            simulation.run(MILLI);
        }
        let workers = simulation.workers_of(old, &(0..SECOND));
        assert!((0.1..=0.2).contains(&workers), "{workers} of a fair fifth: {task}, {share}");
    }
}

#[test]
fn shares_hold_for_tiny_tasks_and_for_large_shares() {
    for (task, share) in [(2_000, 1), (2_000, 1 << 30), (MILLI, 1 << 30)] {
        let mut simulation = Simulation::new(1);
        let small = simulation.backlog(Tenant { share, ..Tenant::new(task) });
        simulation.backlog(Tenant { share: 3 * share, ..Tenant::new(task) });
        let stretch = simulation.run(2000 * task);
        assert_near(simulation.workers_of(small, &stretch), 0.25);
    }
}

#[test]
fn free_workers_are_spread_by_share_before_any_time_has_passed() {
    let mut simulation = Simulation::new(8);
    let lanes = [1, 3].map(|share| simulation.backlog(Tenant { share, ..Tenant::new(SECOND) }));
    simulation.run(0);
    assert_eq!(lanes.map(|id| simulation.table[id].running), [2, 6]);
}

#[test]
fn what_a_lane_owes_stays_the_same_time_when_its_share_changes() {
    for (before, after) in [(2, 8), (8, 2)] {
        let mut simulation = Simulation::new(1);
        let other = simulation.backlog(Tenant { share: after, ..Tenant::new(MILLI) });
        let debtor = simulation.backlog(Tenant { share: before, ..Tenant::new(MILLI) });
        simulation.run(SECOND);
        simulation.tenants.insert(debtor, Tenant::new(SECOND));
        simulation.run(SECOND + 10 * MILLI);
        simulation.tenants.insert(debtor, Tenant::new(MILLI));
        let table = &mut simulation.table;
        table.fairness.set_share(&mut table.lanes[debtor].account, after, true);
        table.rank_anew(debtor);
        let stretch = simulation.run(2 * SECOND);
        assert_near(simulation.workers_of(other, &stretch), 0.75);
    }
}
