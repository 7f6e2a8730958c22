//! Shares of worker time, on one worker whose tasks move the clock.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use super::*;

struct Tenants {
    pool: Rig,
    lanes: Lanes<char>,
    /// The key, the start and the length of each run.
    runs: Log<(char, Duration, Duration)>,
}

impl Tenants {
    fn new(builder: PoolBuilder) -> Self {
        let pool = Rig::new(builder);
        Self { lanes: pool.lanes().build().unwrap(), pool, runs: Log::default() }
    }

    fn task(&self, key: char, millis: u32) -> impl Fn() + Clone + Send + use<> {
        let (clock, runs) = (self.pool.clock.clone(), self.runs.clone());
        move || {
            runs.push((key, clock.elapsed(), millis * MILLI));
            clock.advance(millis * MILLI);
        }
    }

    /// Queues two seconds of work. The key `-` stands for no lane.
    fn flood(&self, key: char, millis: u32) {
        for _ in 0..2000 / millis {
            let options = if key == '-' { self.pool.task() } else { self.lanes.task(key) };
            options.execute(self.task(key, millis)).unwrap();
        }
    }

    /// Checks what part of the second after `start` went to `key`.
    #[track_caller]
    fn assert_part(&self, key: char, start: Duration, expected: f64) {
        self.pool.at_rest();
        let runs = self.runs.take().into_iter();
        let its_own = runs.filter(|run| run.0 == key && (start..start + SECOND).contains(&run.1));
        let part = its_own.map(|run| run.2).sum::<Duration>().as_secs_f64();
        assert!((part - expected).abs() <= expected / 10.0, "{part}, and not {expected}");
    }
}

#[test]
fn backlogged_tenants_get_worker_time_by_their_shares() {
    for (other, shares, part) in
        [('b', [1, 1], 0.5), ('b', [3, 1], 0.75), ('b', [1, 3], 0.25), ('-', [1, 1], 0.5)]
    {
        let tenants = Tenants::new(fixed(1));
        let gate = Gate::holding(&tenants.pool, 1);
        // One share is set before its lane has a task, and one after.
        tenants.lanes.set_share('a', shares[0]).unwrap();
        tenants.flood('a', 2);
        tenants.flood(other, 40);
        assert_eq!(tenants.lanes.queued(&'a'), 1000);
        tenants.lanes.set_share('b', shares[1]).unwrap();
        drop(gate);
        tenants.assert_part('a', Duration::ZERO, part);
    }
}

#[test]
fn a_child_that_its_parent_runs_is_paid_for_once() {
    fn options<'a>(pool: &'a PoolHandle, lanes: &'a Lanes<char>, key: char) -> TaskBuilder<'a> {
        if key == '-' { pool.task() } else { lanes.task(key) }
    }
    for key in ['a', '-'] {
        let tenants = Tenants::new(fixed(1));
        let gate = Gate::holding(&tenants.pool, 1);
        for _ in 0..500 {
            let (pool, lanes, work) =
                (tenants.pool.handle(), tenants.lanes.clone(), tenants.task(key, 2));
            let parent = move || options(&pool, &lanes, key).submit(work).unwrap().join().unwrap();
            options(&tenants.pool, &tenants.lanes, key).execute(parent).unwrap();
        }
        tenants.flood('b', 2);
        drop(gate);
        tenants.assert_part(key, Duration::ZERO, 0.5);
    }
}

#[test]
fn an_idle_lane_has_banked_no_credit_and_one_that_ran_alone_owes_nothing() {
    let (tenants, halfway) = (Tenants::new(fixed(1)), Gate::default());
    tenants.lanes.set_share('b', 2).unwrap();
    tenants.lanes.task('b').submit(tenants.task('b', 1)).unwrap().join().unwrap();
    let gate = Gate::holding(&tenants.pool, 1);
    tenants.flood('a', 500);
    tenants.lanes.task('a').execute(halfway.task()).unwrap();
    tenants.flood('a', 2);
    drop(gate);
    halfway.await_arrivals(1);
    tenants.flood('b', 2);
    drop(halfway);
    tenants.assert_part('a', 2001 * MILLI, 1.0 / 3.0);
}

#[test]
fn priority_decides_before_shares() {
    let tenants = Tenants::new(fixed(1).priorities(true));
    let gate = Gate::holding(&tenants.pool, 1);
    tenants.lanes.set_share('a', 100).unwrap();
    tenants.flood('a', 2);
    for _ in 0..25 {
        tenants.lanes.task('b').priority(1).execute(tenants.task('b', 40)).unwrap();
    }
    drop(gate);
    tenants.assert_part('b', Duration::ZERO, 1.0);
}

#[test]
fn a_quiet_tenant_goes_next_however_long_another_has_hung() {
    let (tenants, midway) = (Tenants::new(fixed(4)), Gate::default());
    let _hung = [(); 3].map(|()| holding(&tenants.lanes, 'h'));
    let gate = Gate::holding(&tenants.pool, 1);
    tenants.flood('n', 20);
    tenants.lanes.task('n').execute(midway.task()).unwrap();
    tenants.flood('n', 20);
    drop(gate);
    midway.await_arrivals(1);
    let (clock, arrival) = (tenants.pool.clock.clone(), tenants.pool.clock.elapsed());
    let quiet = tenants.lanes.task('q').submit(move || clock.elapsed()).unwrap();
    drop(midway);
    assert_eq!(quiet.join().unwrap(), arrival);
}

#[test]
fn shedding_falls_on_the_tenant_that_causes_the_overload() {
    /// Takes `length`, in which ten more come. Each also brings a light task.
    fn noisy(lanes: Lanes<char>, clock: ManualClock, length: Duration, light: Log<bool>) {
        let (ran, shed) = (|it: Log<_>| it.push(true), |it: Log<_>, _| it.push(false));
        lanes.task('l').execute_or_else(light.clone(), ran, shed);
        for _ in (0..10).filter(|_| clock.elapsed() < SECOND) {
            clock.advance(length / 10);
            let (same, clock, light) = (lanes.clone(), clock.clone(), light.clone());
            lanes.task('n').execute(move || noisy(same, clock, length, light)).unwrap();
        }
    }
    for length in [4 * MILLI, 40 * MILLI] {
        let (pool, light) = (Rig::new(fixed(1).shedding(Shedding::new())), Log::default());
        let (lanes, clock, log) =
            (pool.lanes().build().unwrap(), pool.clock.clone(), light.clone());
        lanes
            .task('n')
            .execute_with(lanes.clone(), move |it| noisy(it, clock, length, log))
            .unwrap();
        let (stats, light) = (pool.at_rest(), light.take());
        assert!(stats.shed > stats.completed, "{stats:?}");
        assert!(light.len() >= 25 && light.iter().all(|&ran| ran), "{light:?}");
    }
}

#[test]
fn the_refusals_of_a_tenant_with_long_tasks_shed_no_task_of_another() {
    for (capacity, max_queued) in [(usize::MAX, 10), (10, 99)] {
        let pool = Rig::new(fixed(1).queue_capacity(capacity).shedding(Shedding::new()));
        let lanes = pool.lanes().max_queued(max_queued).build().unwrap();
        let long = holding(&lanes, 'n');
        let light = lanes.task('l').submit(|| ()).unwrap();
        for _ in 0..300 {
            _ = lanes.task('n').execute(|| ());
            pool.clock.advance(MILLI);
        }
        assert!(pool.counts().shed > 0);
        drop(long);
        light.join().unwrap();
    }
}

#[test]
fn held_tasks_are_no_standing_queue_for_other_lanes() {
    let pool = Rig::new(fixed(2).shedding(Shedding::new()));
    let lanes = capped(&pool, 1);
    let _hung = holding(&lanes, 'h');
    for _ in 0..10 {
        pool.clock.advance(MILLI);
        let gate = holding(&lanes, 'a');
        lanes.task('h').execute(|| ()).unwrap();
        let others = [lanes.task('b'), pool.task()].map(|it| it.submit(|| ()).unwrap());
        pool.clock.advance(50 * MILLI);
        drop(gate);
        assert!(join_all(others).iter().all(Result::is_ok));
    }
    assert!(pool.counts().shed > 0);
}

/// Each client makes its next call as its last one ends, as those of a service do.
#[test]
fn two_tenants_that_wait_for_room_get_half_each_whatever_their_clients_and_tasks() {
    fn call(tenants: Arc<Tenants>, key: char, millis: u32, calls: Log<Pin<Box<Run<()>>>>) {
        let (work, same, kept) =
            (tenants.task(key, millis), Arc::downgrade(&tenants), calls.clone());
        let mut run = Box::pin(tenants.lanes.task(key).run(move || {
            work();
            if let Some(same) = same.upgrade().filter(|it| it.pool.clock.elapsed() < SECOND) {
                call(same, key, millis, kept);
            }
        }));
        assert!(run.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        calls.push(run);
    }
    for capacity in [0, 1, 16, 100] {
        for (quiet_millis, noisy_millis) in [(5, 5), (2, 20), (20, 2)] {
            let tenants = Arc::new(Tenants::new(fixed(1).queue_capacity(capacity)));
            let (gate, calls) = (Gate::holding(&tenants.pool, 1), Log::default());
            for (key, clients, millis) in [('n', 200, noisy_millis), ('q', 4, quiet_millis)] {
                (0..clients).for_each(|_| call(Arc::clone(&tenants), key, millis, calls.clone()));
            }
            drop(gate);
            tenants.assert_part('q', Duration::ZERO, 0.5);
        }
    }
}
