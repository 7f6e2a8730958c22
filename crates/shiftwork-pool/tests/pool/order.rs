//! The order in which tasks start, whichever way they took through the backlog.

use std::cmp::Reverse;
use std::collections::BTreeMap;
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

#[derive(Clone, Debug)]
enum Step {
    Submit(i32, Shape),
    Cancel(Index),
    ReadAge,
    EndTask,
}

/// Priority, then when it was submitted.
type Turn = (Reverse<i32>, Duration);

/// The only worker takes the steps from inside its tasks, so each run is the same.
struct Script {
    pool: PoolHandle,
    clock: ManualClock,
    steps: vec::IntoIter<Step>,
    queued: BTreeMap<Turn, Option<TaskHandle<()>>>,
}

type Shared = Arc<Mutex<Script>>;

fn start(shared: &Shared, submitted_at: u64) {
    let next = shared.lock().unwrap().queued.pop_first().map(|((_, at), _)| at.as_secs());
    assert_eq!(Some(submitted_at), next);
    go_on(shared);
}

fn go_on(shared: &Shared) {
    let script = &mut *shared.lock().unwrap();
    while let Some(step) = script.steps.next() {
        script.clock.advance(SECOND);
        let now = script.clock.elapsed();
        match step {
            Step::Submit(priority, shape) => {
                let (shared, mut options) = (shared.clone(), script.pool.task());
                if priority != 0 {
                    options = options.priority(priority);
                }
                let (secs, padding) = (now.as_secs(), [0_usize; 8]);
                let task = move || start(&shared, secs);
                let handle = match shape {
                    Shape::Small => options.execute(task).map(|()| None),
                    Shape::Wide => {
                        options.execute(move || (black_box(padding), task()).1).map(|()| None)
                    }
                    Shape::WithHandle => options.submit(task).map(Some),
                };
                script.queued.insert((Reverse(priority), now), handle.unwrap());
            }
            Step::Cancel(index) if !script.queued.is_empty() => {
                let turn = *index.get(&Vec::from_iter(script.queued.keys().copied()));
                if let Some(handle) = &script.queued[&turn] {
                    assert!(handle.cancel());
                    script.queued.remove(&turn);
                }
            }
            Step::ReadAge => {
                let oldest = script.queued.keys().map(|&(_, at)| now - at).max();
                let age = script.pool.stats().oldest_queued;
                age.inspect(|&age| assert_eq!(age, oldest.unwrap_or_default()));
            }
            Step::EndTask if !script.queued.is_empty() => return,
            Step::Cancel(_) | Step::EndTask => {}
        }
    }
}

/// No priorities, a few, or more than can be kept apart without sorting.
fn steps() -> impl Strategy<Value = (i32, Vec<Step>)> {
    (select(&[0, 1, 2, 9]), select(&[1, 10])).prop_flat_map(|(most, rarity)| {
        let shape = select(&[Shape::Small, Shape::Wide, Shape::WithHandle]);
        let submit = (-most..=most, shape).prop_map(|(priority, it)| Step::Submit(priority, it));
        let step = prop_oneof![
            5 * rarity => submit,
            4 * rarity => Just(Step::EndTask),
            2 => any::<Index>().prop_map(Step::Cancel),
            1 => Just(Step::ReadAge),
        ];
        (Just(most), vec(step, 0..150))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn tasks_start_by_priority_and_then_by_arrival((most, steps) in steps(), is_timed: bool) {
        let rig = Rig::new(fixed(1).priorities(most > 0).timings(is_timed));
        let (pool, clock, steps) = (rig.handle(), rig.clock.clone(), steps.into_iter());
        let shared = Arc::new(Mutex::new(Script { pool, clock, steps, queued: BTreeMap::new() }));
        rig.execute_with(shared.clone(), |shared| go_on(&shared)).unwrap();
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
