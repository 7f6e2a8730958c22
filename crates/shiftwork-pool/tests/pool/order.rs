//! The order in which tasks start, whichever way they took through the backlog.

use std::cmp::Reverse;
use std::hint::black_box;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::vec;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use shiftwork_pool::*;

use crate::rig::*;

#[derive(Clone, Copy, Debug)]
enum Shape {
    Small,
    Wide,
    WithHandle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lane {
    None,
    Serial,
    Parallel,
}

const LANES: [Lane; 3] = [Lane::None, Lane::Serial, Lane::Parallel];

#[derive(Clone, Debug)]
enum Step {
    Submit(Lane, i32, Shape),
    Cancel(Index),
    ReadAge,
    EndTask,
}

struct Queued {
    lane: Lane,
    priority: i32,
    submitted_at: u64,
    handle: Option<TaskHandle<()>>,
}

/// The only worker takes the steps from inside its tasks, so each run is the same.
struct Script {
    pool: PoolHandle,
    /// With a cap of one, and with none. A pool that never builds them takes other paths.
    lanes: Option<[Lanes<()>; 2]>,
    clock: ManualClock,
    steps: vec::IntoIter<Step>,
    /// Oldest first.
    queued: Vec<Queued>,
}

type Shared = Arc<Mutex<Script>>;

impl Script {
    /// The most urgent of the tasks that come first in their lanes. Shares choose among those.
    fn may_start(&self) -> Vec<u64> {
        let first_of = |lane| {
            let tasks = self.queued.iter().filter(|it| it.lane == lane);
            tasks.min_by_key(|it| (lane != Lane::Serial).then_some(Reverse(it.priority)))
        };
        let firsts = LANES.into_iter().filter_map(first_of);
        let urgency = firsts.clone().map(|it| it.priority).max();
        firsts.filter(|it| Some(it.priority) == urgency).map(|it| it.submitted_at).collect()
    }

    fn submit(&mut self, shared: Shared, lane: Lane, priority: i32, shape: Shape) {
        let (lane, mut options) = match (lane, &self.lanes) {
            (Lane::Serial, Some([serial, _])) => (lane, serial.task(())),
            (Lane::Parallel, Some([_, parallel])) => (lane, parallel.task(())),
            _ => (Lane::None, self.pool.task()),
        };
        if priority != 0 {
            options = options.priority(priority);
        }
        let (submitted_at, padding) = (self.clock.elapsed().as_secs(), [0_usize; 8]);
        let task = move || start(&shared, submitted_at);
        let handle = match shape {
            Shape::Small => options.execute(task).map(|()| None),
            Shape::Wide => options.execute(move || (black_box(padding), task()).1).map(|()| None),
            Shape::WithHandle => options.submit(task).map(Some),
        };
        self.queued.push(Queued { lane, priority, submitted_at, handle: handle.unwrap() });
    }
}

fn start(shared: &Shared, submitted_at: u64) {
    let mut script = shared.lock().unwrap();
    let expected = script.may_start();
    assert!(expected.contains(&submitted_at), "{submitted_at} starts before {expected:?}");
    script.queued.retain(|it| it.submitted_at != submitted_at);
    drop(script);
    take_steps(shared);
}

fn take_steps(shared: &Shared) {
    let script = &mut *shared.lock().unwrap();
    while let Some(step) = script.steps.next() {
        script.clock.advance(SECOND);
        match step {
            Step::Submit(lane, priority, shape) => {
                script.submit(shared.clone(), lane, priority, shape)
            }
            Step::Cancel(_) | Step::EndTask if script.queued.is_empty() => {}
            Step::Cancel(index) => {
                let index = index.index(script.queued.len());
                if let Some(handle) = &script.queued[index].handle {
                    assert!(handle.cancel());
                    script.queued.remove(index);
                }
            }
            Step::ReadAge => {
                let now = script.clock.elapsed().as_secs();
                let oldest = script.queued.first().map_or(0, |it| now - it.submitted_at);
                script.pool.stats().oldest_queued.inspect(|it| assert_eq!(it.as_secs(), oldest));
            }
            Step::EndTask => return,
        }
    }
}

/// No priorities, a few, or more than can be kept apart without sorting.
fn steps() -> impl Strategy<Value = (i32, Vec<Step>)> {
    (select(&[0, 1, 2, 9]), select(&[1, 10])).prop_flat_map(|(most, rarity)| {
        let shape = select(&[Shape::Small, Shape::Wide, Shape::WithHandle]);
        let submit = (select(&LANES), -most..=most, shape);
        let step = prop_oneof![
            5 * rarity => submit.prop_map(|(lane, priority, it)| Step::Submit(lane, priority, it)),
            4 * rarity => Just(Step::EndTask),
            2 => any::<Index>().prop_map(Step::Cancel),
            1 => Just(Step::ReadAge),
        ];
        (Just(most), vec(step, 0..150))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn tasks_start_by_priority_and_then_by_arrival(
        (most, steps) in steps(),
        has_lanes in proptest::bool::weighted(0.3),
        is_timed: bool,
    ) {
        let rig = Rig::new(fixed(1).priorities(most > 0).timings(is_timed));
        let capped = |cap| rig.lanes().max_running(cap).build().unwrap();
        let shared = Arc::new(Mutex::new(Script {
            pool: rig.handle(),
            lanes: has_lanes.then(|| [1, usize::MAX].map(capped)),
            clock: rig.clock.clone(),
            steps: steps.into_iter(),
            queued: Vec::new(),
        }));
        rig.execute_with(shared.clone(), |shared| take_steps(&shared)).unwrap();
        rig.at_rest();
        prop_assert_eq!(rig.panics.take(), [""; 0]);
        prop_assert!(shared.lock().unwrap().queued.is_empty());
    }
}

/// One busy worker, and a gate that holds later ones before their first task.
fn with_slow_threads() -> (Rig, [Gate; 2]) {
    let start = Gate::default();
    let wait = start.task();
    let slow = move || _ = (thread_name() != "p-1").then(&wait);
    let pool =
        Rig::in_real_time(fixed(1).priorities(true).timings(true).name("p").on_thread_start(slow));
    let busy = Gate::holding(&pool, 1);
    (pool, [start, busy])
}

fn submit_each(pool: &PoolHandle, priorities: &[i32]) {
    priorities.iter().for_each(|&it| pool.task().priority(it).execute(|| ()).unwrap());
}

fn priorities_left(pool: &PoolHandle) -> Vec<i32> {
    pool.shutdown_now().iter().map(|job| job.info().priority()).collect()
}

#[test]
fn new_threads_get_the_most_urgent_tasks_and_no_later_one_passes_those() {
    let (pool, _gates) = with_slow_threads();
    submit_each(&pool, &[5, 1]);
    // A cancel sorts the tasks before it, and not those that follow.
    assert!(pool.task().priority(6).submit(|| ()).unwrap().cancel());
    submit_each(&pool, &[2, 3]);
    pool.resize(3, 3).unwrap();
    submit_each(&pool, &[9]);
    assert_eq!(priorities_left(&pool), [9, 2, 1]);
}

#[test]
fn a_task_that_an_idle_worker_is_coming_for_is_neither_passed_nor_queued() {
    let (pool, _gates) = with_slow_threads();
    pool.resize(2, 2).unwrap();
    pool.prestart().unwrap();
    submit_each(&pool, &[1]);
    assert_eq!(pool.stats().oldest_queued, Some(Duration::ZERO));
    submit_each(&pool, &[5]);
    assert_eq!(priorities_left(&pool), [5]);

    let (pool, _gates) = with_slow_threads();
    pool.resize(2, 2).unwrap();
    pool.prestart().unwrap();
    submit_each(&pool, &[1, 5]);
    assert_eq!(priorities_left(&pool), [5]);
}

#[test]
fn a_new_thread_gets_the_older_of_two_equally_urgent_tasks() {
    let (pool, _gates) = with_slow_threads();
    let submit = |name| pool.task().priority(1).name(name).submit(|| ()).unwrap();
    let _older = submit("older");
    assert!(submit("cancelled").cancel());
    let _newer = submit("newer");
    pool.resize(2, 2).unwrap();
    assert!(pool.shutdown_now().iter().map(|job| job.info().name()).eq([Some("newer")]));
}

#[test]
fn a_new_thread_whose_task_another_worker_takes_gets_the_next_at_once() {
    let (pool, [_start, busy]) = with_slow_threads();
    let taken = Gate::default();
    pool.task().priority(5).execute(taken.task()).unwrap();
    submit_each(&pool, &[3]);
    assert!(pool.task().priority(1).submit(|| ()).unwrap().cancel());
    pool.resize(2, 2).unwrap();
    drop(busy);
    taken.await_arrivals(1);
    submit_each(&pool, &[9]);
    assert_eq!(priorities_left(&pool), [9]);
}
