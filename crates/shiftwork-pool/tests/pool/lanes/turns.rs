//! Nobody starves, and what a burst took goes with it.

use std::pin::Pin;
use std::task::{Context, Waker};

use allocation_counter::measure;
use shiftwork_pool::rejection::DiscardOldest;

use super::*;

/// Submits `task` by a future, which waits for room.
fn awaited<F: FnOnce() + Send + 'static>(options: TaskBuilder<'_>, task: F) -> Pin<Box<Run<()>>> {
    let mut run = Box::pin(options.run(task));
    assert!(run.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    run
}

fn taking(pool: &Rig, millis: u32) -> impl FnOnce() + Send + use<> {
    let clock = pool.clock.clone();
    move || clock.advance(millis * MILLI)
}

#[test]
fn a_task_in_no_lane_that_never_ends_is_not_held_against_the_others() {
    let (pool, waits) = (Rig::new(fixed(2)), Log::default());
    let (lanes, gate) = (capped(&pool, 1), Gate::default());
    lanes.task('a').execute(gate.task()).unwrap();
    let _listener = Gate::holding(&pool, 1);
    pool.clock.advance(SECOND);
    for (n, key) in (0..800).zip("abcdefgh".chars().cycle()) {
        let (handle, clock, waits) = (pool.handle(), pool.clock.clone(), waits.clone());
        let task = move || {
            clock.advance(2 * MILLI);
            let due = clock.elapsed();
            if n % 20 == 0 {
                handle.execute(move || waits.push(clock.elapsed() - due)).unwrap();
            }
        };
        lanes.task(key).execute(task).unwrap();
    }
    drop(gate);
    eventually(|| waits.len() == 40);
    let waits = waits.take();
    assert!(waits.iter().all(|&wait| wait <= 2 * MILLI), "{waits:?}");
}

#[test]
fn a_tenant_that_hung_for_a_second_is_served_again_within_half_of_one() {
    let pool = Rig::new(fixed(1));
    let (lanes, gate) = (capped(&pool, 12), Gate::holding(&pool, 1));
    lanes.task('h').execute(taking(&pool, 1000)).unwrap();
    let next = lanes.task('h').submit_with(pool.clock.clone(), |clock| clock.elapsed()).unwrap();
    for key in "abcdefgijk".chars().cycle().take(400) {
        lanes.task(key).execute(taking(&pool, 5)).unwrap();
    }
    drop(gate);
    assert!(next.join().unwrap() < 1500 * MILLI);
}

#[test]
fn a_waiter_in_no_lane_takes_turns_with_all_lanes_together() {
    for capacity in [0, 1, 16] {
        let (pool, log) = (Rig::new(fixed(1).queue_capacity(capacity)), Log::default());
        let (lanes, gate) = (pool.lanes().build().unwrap(), Gate::holding(&pool, 1));
        let _runs = Vec::from_iter((0..300).map(|key| awaited(lanes.task(key), log.noting(false))));
        let _plain = [(); 5].map(|()| awaited(pool.task(), log.noting(true)));
        drop(gate);
        pool.at_rest();
        assert_eq!(log.take()[..10].iter().filter(|&&is_plain| is_plain).count(), 5);
    }
}

#[test]
fn a_lane_without_a_bound_leaves_room_for_the_others() {
    let pool = Rig::new(fixed(1).queue_capacity(100));
    let lanes = capped(&pool, 1);
    let _gate = holding(&lanes, 'a');
    let fill = |key| (0..).take_while(|_| lanes.task(key).execute(|| ()).is_ok()).count();
    assert_eq!(['a', 'b', 'c', 'a'].map(fill), [50, 25, 13, 0]);
    assert_eq!((0..).take_while(|_| pool.execute(|| ()).is_ok()).count(), 12);
}

#[test]
fn the_room_that_a_lane_leaves_costs_no_task() {
    let pool = Rig::new(fixed(1).queue_capacity(10).shedding(Shedding::new()));
    let lanes = capped(&pool, 1);
    let _gate = holding(&lanes, 'a');
    for _ in 0..20 {
        _ = lanes.task('a').execute(|| ());
        pool.clock.advance(SECOND);
    }
    assert_eq!((lanes.queued(&'a'), pool.counts().shed), (5, 0));
    (0..5).for_each(|_| lanes.task('a').rejection(DiscardOldest).execute(|| ()).unwrap());
    assert_eq!((lanes.queued(&'a'), pool.counts().evicted), (10, 0));
}

#[test]
fn an_overloaded_lane_is_shed_however_few_places_it_has() {
    const NONE: usize = usize::MAX;
    for (capacity, max_queued) in [(0, NONE), (1, NONE), (NONE, 0), (NONE, 1), (NONE, 2)] {
        let pool = Rig::new(fixed(1).queue_capacity(capacity).shedding(Shedding::new()));
        let (lanes, gate) =
            (pool.lanes().max_queued(max_queued).build().unwrap(), Gate::holding(&pool, 1));
        let _runs = Vec::from_iter((0..100).map(|_| awaited(lanes.task(()), taking(&pool, 10))));
        drop(gate);
        let stats = pool.at_rest();
        assert!((85..=90).contains(&stats.shed), "{capacity}, {max_queued}: {stats:?}");
    }
}

/// Memory is counted for one thread, so the worker both submits the tasks and runs them.
#[test]
fn a_task_that_is_held_keeps_nothing_of_its_burst() {
    let pool = Rig::in_real_time(fixed(2));
    let lanes = pool.lanes().max_running(1).build().unwrap();
    let gate = Gate::default();
    lanes.task(0).execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let used = on_worker(&pool, move |_| {
        measure(|| {
            (0..100_000).for_each(|_| lanes.task(1).execute(|| ()).unwrap());
            let last = lanes.task(1).submit(|| ()).unwrap();
            lanes.task(0).execute(|| ()).unwrap();
            last.join().unwrap();
        })
    });
    assert!(used.bytes_max > 5_000_000 && used.bytes_current < 300_000, "{used:?}");
}

#[test]
fn the_lanes_that_have_tasks_are_listed_with_the_busiest_first() {
    let pool = Rig::new(fixed(1));
    let lanes = pool.lanes().max_running(1).max_queued(2).build().unwrap();
    lanes.set_share('i', 3).unwrap();
    let (_gate, _unsent) = (holding(&lanes, 'q'), lanes.task('u'));
    let _runs = [(); 3].map(|()| awaited(lanes.task('n'), || ()));
    let listed =
        lanes.stats().into_iter().map(|it| (it.key, it.running, it.queued, it.waiting_for_room));
    assert_eq!(Vec::from_iter(listed), [('n', 0, 2, 1), ('q', 1, 0, 0)]);
}
