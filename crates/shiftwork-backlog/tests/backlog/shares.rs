//! Fair shares, waits and shedding, among clients that each keep a number of tasks under way.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use shiftwork_backlog::*;
use shiftwork_sync::Tick;

use crate::rig::*;

const ENDLESS: u64 = 1 << 60;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Plain,
    OneLane,
    LaneForEachTask,
}

#[derive(Clone, Copy, Debug)]
struct Tenant {
    kind: Kind,
    task: u64,
    share: u32,
    cap: usize,
    priority: i32,
    /// Whether each task that starts is followed by a new one.
    goes_on: bool,
}

fn tenant(task: u64) -> Tenant {
    Tenant { kind: Kind::OneLane, task, share: 1, cap: NONE, priority: 0, goes_on: true }
}

fn plain(task: u64) -> Tenant {
    Tenant { kind: Kind::Plain, ..tenant(task) }
}

fn once(tenant: Tenant) -> Tenant {
    Tenant { goes_on: false, ..tenant }
}

struct Client {
    tenant: Tenant,
    lane: Option<Arc<Lane>>,
}

struct Simulation {
    rig: Rig,
    clients: Vec<Client>,
    ends: BTreeMap<(u64, usize), Run>,
    /// The client and the stretch of each run.
    runs: Vec<(usize, Range<u64>)>,
    longest_wait: u64,
    shed: usize,
}

impl Simulation {
    fn new(workers: usize) -> Self {
        Self::on(Rig::new(workers, NONE, true))
    }

    fn on(rig: Rig) -> Self {
        let (clients, ends, runs) = Default::default();
        Self { rig, clients, ends, runs, longest_wait: 0, shed: 0 }
    }

    fn add(&mut self, tenant: Tenant, tasks: usize) -> usize {
        self.clients.push(Client { tenant, lane: None });
        let id = self.clients.len() - 1;
        (0..tasks).for_each(|_| self.submit(id));
        id
    }

    fn backlog(&mut self, tenant: Tenant) -> usize {
        self.add(tenant, 20)
    }

    fn submit(&mut self, id: usize) {
        let Client { tenant, lane: its_lane } = &mut self.clients[id];
        if tenant.kind == Kind::LaneForEachTask
            || tenant.kind == Kind::OneLane && its_lane.is_none()
        {
            its_lane.insert(lane(tenant.cap, NONE)).set_share(tenant.share);
        }
        let (lane, submitted_at) = (its_lane.clone(), Some(self.rig.now));
        let stamp = Terms { lane, submitted_at, ..Terms::plain(tenant.priority) };
        self.rig.push(Entry { work: Work::Wide(id), stamp });
    }

    fn set_share(&mut self, id: usize, share: u32) {
        let lane = self.clients[id].lane.clone().unwrap();
        lane.set_share(share);
        self.rig.change(|backlog| backlog.renew_share(&lane));
    }

    /// Has a worker look for a task, and says whether it found one.
    fn look(&mut self, mut ended: Option<Run>) -> bool {
        while let Some(run) = self.rig.pop(ended.take()) {
            let (id, now) = (run.number, self.rig.now.0);
            let Tenant { task, goes_on, .. } = self.clients[id].tenant;
            if run.taken.is_shed {
                (self.shed, ended) = (self.shed + 1, Some(run));
                continue;
            }
            self.longest_wait = self.longest_wait.max(now - run.taken.stamp.submitted_at().0);
            self.ends.insert((now + task, self.runs.len()), run);
            self.runs.push((id, now..now + task));
            goes_on.then(|| self.submit(id));
            return true;
        }
        false
    }

    /// Returns the stretch of time that has passed.
    fn run(&mut self, nanos: u64) -> Range<u64> {
        let stretch = self.rig.now.0..self.rig.now.0 + nanos;
        loop {
            // An idle worker sleeps unless there is something for it.
            while self.rig.free > 0 && self.rig.peek().counts().pending > 0 && self.look(None) {}
            let Some(next) = self.ends.first_entry().filter(|it| it.key().0 <= stretch.end) else {
                self.rig.now = Tick(stretch.end);
                return stretch;
            };
            self.rig.now = Tick(next.key().0);
            let ended = next.remove();
            self.look(Some(ended));
        }
    }

    /// How many workers a client has had on average.
    fn workers_of(&self, client: usize, stretch: &Range<u64>) -> f64 {
        let overlap = |run: &Range<u64>| {
            run.end.min(stretch.end).saturating_sub(run.start.max(stretch.start))
        };
        let nanos: u64 =
            self.runs.iter().filter(|it| it.0 == client).map(|it| overlap(&it.1)).sum();
        nanos as f64 / (stretch.end - stretch.start) as f64
    }

    /// The longest time in `stretch` in which a client had no task start, or none that may end.
    fn longest_gap(&self, client: usize, stretch: &Range<u64>) -> u64 {
        let (mut served_until, mut longest) = (stretch.start, 0);
        for (_, run) in self.runs.iter().filter(|it| it.0 == client) {
            longest = longest.max(run.start.saturating_sub(served_until));
            served_until = served_until.max(run.end);
        }
        longest.max(stretch.end.saturating_sub(served_until))
    }

    /// Submits a plain task of 1 ms every 20 ms, and returns how long each waited.
    fn ticks(&mut self, count: usize) -> Vec<u64> {
        let ticks = Vec::from_iter(
            (0..count).map(|_| (self.add(once(plain(MILLI)), 1), self.run(20 * MILLI).start)),
        );
        self.run(SECOND);
        let start = |id| self.runs.iter().find(|it| it.0 == id).map_or(ENDLESS, |it| it.1.start);
        ticks.into_iter().map(|(id, due)| start(id) - due).collect()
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

fn any_tenant() -> impl Strategy<Value = Tenant> {
    (select(&[2, 3, 7, 40]), 1..=3_u32, select(&[1, 2, NONE, NONE]))
        .prop_map(|(millis, share, cap)| Tenant { share, cap, ..tenant(millis * MILLI) })
}

proptest! {
    #![proptest_config(seeded(30))]

    /// A lane whose share is near its cap cannot make up for a wait, so caps double the error.
    #[test]
    fn backlogged_lanes_get_their_shares_whenever_they_came_and_whatever_the_capacity(
        workers in 1..=4_usize,
        capacity in select(&[0, 1, 16, NONE, NONE]),
        arrivals in vec((any_tenant(), 0..2000_u64), 2..=4),
    ) {
        let mut simulation = Simulation::on(Rig::new(workers, capacity, false));
        for &(tenant, millis) in &arrivals {
            simulation.run(millis * MILLI);
            simulation.backlog(tenant);
        }
        let stretch = simulation.run(2 * SECOND);
        let tenants = Vec::from_iter(arrivals.iter().map(|it| it.0));
        let has_caps = tenants.iter().any(|it| it.cap < workers);
        let error = workers as f64 * if has_caps { 0.1 } else { 0.05 };
        for (lane, fair) in fair_workers(workers, &tenants).into_iter().enumerate() {
            let actual = simulation.workers_of(lane, &stretch);
            prop_assert!((actual - fair).abs() <= error, "lane {lane}: {actual}, not {fair}");
        }
    }

    #[test]
    fn a_new_lane_waits_for_at_most_one_start_of_each_other(
        workers in 1..=4_usize,
        hung in 0..4_usize,
        others in vec((any_tenant(), 0..2000_u64), 1..=4),
    ) {
        let mut simulation = Simulation::new(workers + hung);
        simulation.add(once(tenant(ENDLESS)), hung);
        for (tenant, millis) in others {
            simulation.run(0);
            simulation.backlog(tenant);
            simulation.run(millis * MILLI);
        }
        let before = simulation.runs.len();
        let quiet = simulation.add(once(tenant(MILLI)), 1);
        simulation.run(SECOND);
        let starts = &simulation.runs[before..];
        let place = starts.iter().position(|it| it.0 == quiet).expect("it starves");
        prop_assert_eq!(BTreeSet::from_iter(starts[..place].iter().map(|it| it.0)).len(), place);
    }

    /// One worker is always left for the short tasks. A lane may miss two turns, and the tasks in
    /// no lane may take half of the time.
    #[test]
    fn beside_long_tasks_and_hundreds_of_lanes_nobody_waits_more_than_a_few_rounds(
        capacity in select(&[0, 1, 16, NONE]),
        hogs in vec((select(&[Kind::Plain, Kind::OneLane]), select(&[5 * SECOND, ENDLESS])), 2),
        crowds in vec(select(&[1_usize, 8, 40, 200]), 3),
    ) {
        const SHORT: u64 = 5 * MILLI;
        let mut simulation = Simulation::on(Rig::new(3, capacity, false));
        for &(kind, task) in &hogs {
            let hog = simulation.add(Tenant { kind, ..tenant(task) }, 1);
            simulation.look(None);
            simulation.clients[hog].tenant.task = SHORT;
        }
        for (kind, size) in [Kind::Plain, Kind::OneLane, Kind::LaneForEachTask].into_iter().zip(crowds) {
            (0..size).for_each(|_| _ = simulation.add(Tenant { kind, ..tenant(SHORT) }, 1));
        }
        let round = SHORT * simulation.clients.len() as u64;
        let stretch = simulation.run(6 * SECOND + 4 * round);
        for client in 0..simulation.clients.len() {
            let gap = simulation.longest_gap(client, &stretch);
            prop_assert!(gap <= 4 * round + SECOND / 2, "client {client}: {gap} of {round}");
        }
    }
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= expected / 10.0, "{actual}, and not {expected}");
}

#[test]
fn tasks_in_no_lane_get_as_much_time_as_all_lanes_together() {
    for (lanes, in_lane, in_none) in [(1, 2, 40), (1, 40, 2), (1, 250, 2), (300, 5, 1), (300, 1, 5)]
    {
        for (workers, capacity) in [(1, NONE), (4, NONE), (4, 0), (4, 16)] {
            let mut simulation = Simulation::on(Rig::new(workers, capacity, false));
            (0..lanes).for_each(|_| _ = simulation.add(tenant(in_lane * MILLI), 5));
            simulation.run(SECOND);
            let others = simulation.backlog(plain(in_none * MILLI));
            let stretch = simulation.run(SECOND.max(20 * in_lane * MILLI));
            assert_near(simulation.workers_of(others, &stretch), workers as f64 / 2.0);
        }
    }
}

#[test]
fn an_endless_task_in_no_lane_is_not_held_against_the_others() {
    for listeners in 1..=3 {
        let mut simulation = Simulation::new(4);
        simulation.add(once(plain(ENDLESS)), listeners);
        simulation.run(0);
        (0..8).for_each(|_| _ = simulation.backlog(Tenant { cap: 1, ..tenant(2 * MILLI) }));
        let waits = simulation.ticks(40);
        assert!(waits.iter().all(|&wait| wait <= 2 * MILLI), "{waits:?}");
    }
    // Those that start among the lanes look like any other task at first.
    let mut simulation = Simulation::new(4);
    (0..8).for_each(|_| _ = simulation.backlog(Tenant { cap: 1, ..tenant(2 * MILLI) }));
    simulation.add(once(plain(ENDLESS)), 3);
    let waits = simulation.ticks(40);
    assert!(waits.iter().all(|&wait| wait <= 250 * MILLI), "{waits:?}");
    assert!(waits[20..].iter().all(|&wait| wait <= 2 * MILLI), "{waits:?}");
}

#[test]
fn a_timer_among_hundreds_of_clients_gets_the_next_worker() {
    for kind in [Kind::OneLane, Kind::LaneForEachTask] {
        for capacity in [0, 1, 16, NONE] {
            let mut simulation = Simulation::on(Rig::new(4, capacity, false));
            (0..500).for_each(|_| _ = simulation.add(Tenant { kind, ..tenant(5 * MILLI) }, 1));
            let waits = simulation.ticks(50);
            assert!(waits.iter().all(|&wait| wait <= 5 * MILLI), "{waits:?}");
        }
    }
}

#[test]
fn a_tenant_that_hangs_keeps_no_other_lane_behind_the_tasks_in_none() {
    let mut simulation = Simulation::new(4);
    simulation.add(once(tenant(ENDLESS)), 3);
    simulation.run(0);
    let (_, other) = (simulation.backlog(plain(MILLI)), simulation.backlog(tenant(MILLI)));
    simulation.run(SECOND / 2);
    let stretch = simulation.run(SECOND);
    assert_near(simulation.workers_of(other, &stretch), 0.5);
}

#[test]
fn a_tenant_whose_backend_hung_for_a_second_is_served_again_within_half_of_one() {
    for (workers, task) in [(16, MILLI), (16, 20 * MILLI), (2, 5 * MILLI)] {
        let mut simulation = Simulation::new(workers);
        let hanging = simulation.backlog(Tenant { cap: 12, ..tenant(SECOND) });
        simulation.run(0);
        simulation.clients[hanging].tenant.task = task;
        (0..10).for_each(|_| _ = simulation.backlog(Tenant { cap: 12, ..tenant(task) }));
        let stretch = simulation.run(3 * SECOND / 2);
        assert!(simulation.longest_gap(hanging, &stretch) < SECOND / 2);
        let stretch = simulation.run(2 * SECOND);
        assert_near(simulation.workers_of(hanging, &stretch), workers as f64 / 11.0);
    }
}

#[test]
fn a_lane_with_an_endless_task_goes_on_and_one_that_only_hangs_gains_workers_slowly() {
    let mut simulation = Simulation::new(16);
    (0..100).for_each(|_| _ = simulation.add(tenant(20 * MILLI), 2));
    let (partly, wholly) =
        (simulation.backlog(tenant(ENDLESS)), simulation.backlog(tenant(ENDLESS)));
    while simulation.runs.iter().all(|it| it.0 != partly) {
        simulation.run(MILLI);
    }
    simulation.clients[partly].tenant.task = MILLI;
    simulation.run(10 * SECOND);
    let starts = |id| simulation.runs.iter().filter(|it| it.0 == id).count();
    assert!(starts(partly) > 10 && starts(wholly) <= 6, "{}, {}", starts(partly), starts(wholly));
}

#[test]
fn shares_hold_for_tasks_that_are_longer_than_any_wait_that_is_forgiven() {
    let mut simulation = Simulation::new(2);
    let large = simulation.backlog(Tenant { share: 3, ..tenant(10 * SECOND) });
    (0..9).for_each(|_| _ = simulation.backlog(tenant(10 * SECOND)));
    let stretch = simulation.run(3000 * SECOND);
    assert_near(simulation.workers_of(large, &stretch), 0.5);
}

#[test]
fn a_lane_that_ran_one_long_task_alone_owes_nothing() {
    let mut simulation = Simulation::new(1);
    let early = simulation.backlog(tenant(60 * SECOND));
    simulation.run(60 * SECOND - 1);
    simulation.clients[early].tenant.task = 2 * MILLI;
    simulation.backlog(tenant(2 * MILLI));
    let stretch = simulation.run(SECOND / 10);
    assert_near(simulation.workers_of(early, &stretch), 0.5);
}

#[test]
fn a_lane_that_was_passed_over_has_banked_no_credit() {
    let mut simulation = Simulation::new(1);
    let urgent = simulation.add(Tenant { priority: 1, ..tenant(2 * MILLI) }, 2);
    simulation.backlog(tenant(2 * MILLI));
    let stretch = simulation.run(10 * SECOND);
    assert_eq!(simulation.workers_of(urgent, &stretch), 1.0);
    simulation.clients[urgent].tenant.priority = 0;
    let stretch = simulation.run(SECOND / 5);
    assert_near(simulation.workers_of(urgent, &stretch), 0.5);
}

#[test]
fn a_stream_of_new_keys_does_not_starve_a_backlogged_lane() {
    for (task, share, former_share) in [(MILLI, 1, 1), (20 * MILLI, 1, 1), (MILLI, 1000, 9000)] {
        let mut simulation = Simulation::new(1);
        let old = simulation.backlog(Tenant { share: former_share, ..tenant(task) });
        simulation.set_share(old, share);
        simulation.add(Tenant { kind: Kind::LaneForEachTask, share, ..tenant(MILLI) }, 3);
        let stretch = simulation.run(SECOND);
        let workers = simulation.workers_of(old, &stretch);
        assert!((0.1..=0.25).contains(&workers), "{workers} of a fair fifth: {task}, {share}");
    }
}

#[test]
fn shares_hold_for_tiny_tasks_and_for_large_shares() {
    for (task, share) in [(2_000, 1), (2_000, 1 << 30), (MILLI, 1 << 30)] {
        let mut simulation = Simulation::new(1);
        let small = simulation.backlog(Tenant { share, ..tenant(task) });
        simulation.backlog(Tenant { share: 3 * share, ..tenant(task) });
        let stretch = simulation.run(2000 * task);
        assert_near(simulation.workers_of(small, &stretch), 0.25);
    }
}

#[test]
fn free_workers_are_spread_by_share_before_any_time_has_passed() {
    let mut simulation = Simulation::new(0);
    let lanes = [1, 3].map(|share| simulation.backlog(Tenant { share, ..tenant(SECOND) }));
    simulation.rig.change(|backlog| backlog.free = 8);
    let stretch = simulation.run(MILLI);
    assert_eq!(lanes.map(|id| simulation.workers_of(id, &stretch)), [2.0, 6.0]);
}

#[test]
fn what_a_lane_owes_stays_the_same_time_when_its_share_changes() {
    for (before, after) in [(2, 8), (8, 2)] {
        let mut simulation = Simulation::new(1);
        let other = simulation.backlog(Tenant { share: after, ..tenant(MILLI) });
        let debtor = simulation.backlog(Tenant { share: before, ..tenant(MILLI) });
        simulation.run(SECOND);
        simulation.clients[debtor].tenant.task = 200 * MILLI;
        simulation.run(10 * MILLI);
        simulation.clients[debtor].tenant.task = MILLI;
        simulation.run(195 * MILLI);
        simulation.set_share(debtor, after);
        let stretch = simulation.run(400 * MILLI);
        assert_near(simulation.workers_of(other, &stretch), 0.75);
    }
}

#[test]
fn an_overloaded_lane_is_shed_however_few_places_it_has() {
    for (capacity, max_queued) in [(0, NONE), (1, NONE), (2, NONE), (NONE, 0), (NONE, 1), (NONE, 2)]
    {
        let mut simulation = Simulation::on(Rig::with(1, shedding(capacity)));
        let client = simulation.add(once(tenant(5 * MILLI)), 0);
        simulation.clients[client].lane = Some(lane(NONE, max_queued));
        for _ in 0..600 {
            simulation.submit(client);
            simulation.run(2 * MILLI);
        }
        simulation.run(10 * SECOND);
        let Simulation { shed, longest_wait, .. } = simulation;
        assert!(
            (300..=360).contains(&shed) && longest_wait < 100 * MILLI,
            "{shed}, {longest_wait}"
        );
    }
}

#[test]
fn a_lane_that_its_cap_overloads_is_shed_beside_idle_workers() {
    for workers in [1, 2, 4] {
        let mut simulation = Simulation::on(Rig::with(workers, shedding(NONE)));
        let client = simulation.add(once(Tenant { cap: 1, ..tenant(200 * MILLI) }), 0);
        for millis in 0..5000 {
            simulation.submit(client);
            simulation.run(MILLI);
            if millis == 1000 {
                simulation.longest_wait = 0;
            }
        }
        assert!(simulation.longest_wait <= 10 * MILLI, "{workers}: {}", simulation.longest_wait);
    }
}

#[test]
fn a_lanes_next_task_gets_an_idle_worker_while_the_last_one_sheds() {
    let mut simulation = Simulation::on(Rig::with(3, shedding(NONE)));
    let hung = simulation.add(once(Tenant { cap: 1, ..tenant(ENDLESS) }), 2);
    let busy = simulation.add(once(Tenant { cap: 1, ..tenant(50 * MILLI) }), 1);
    simulation.run(60 * MILLI);
    simulation.submit(busy);
    let ended = simulation.rig.pop(None);
    simulation.rig.now = Tick(SECOND);
    simulation.submit(busy);
    let rig = &mut simulation.rig;
    let shed = rig.pop(ended).unwrap();
    assert_eq!((shed.number, shed.taken.is_shed), (hung, true));
    assert_eq!(rig.peek().counts_of(simulation.clients[busy].lane.as_ref().unwrap()).running, 1);
}

#[test]
fn a_worker_stays_in_a_lane_of_tiny_tasks_for_one_grain_and_no_longer() {
    // With a bound, each new task has both halves renewed. With one task, the queue keeps emptying.
    for tasks in [1, 20] {
        let mut simulation = Simulation::on(Rig::new(1, NONE, false));
        for _ in 0..3 {
            let client = simulation.add(Tenant { cap: 1, ..tenant(1000) }, 0);
            simulation.clients[client].lane = Some(lane(1, 100));
            (0..tasks).for_each(|_| simulation.submit(client));
        }
        simulation.run(MILLI);
        let turns = simulation.runs.chunk_by(|one, next| one.0 == next.0).map(<[_]>::len);
        assert!(turns.rev().skip(1).all(|tasks| (32..=66).contains(&tasks)));
        assert!((0..3).all(|client| simulation.longest_gap(client, &(0..MILLI)) < 140_000));
    }
}
