//! No step costs more among ten times as many tasks. A step is a visit to an entry of a slab.

use shiftwork_pool::rejection::{Block, DiscardOldest};
use shiftwork_sync::steps_taken;

use super::*;

/// `steps` takes a size, and counts the steps of 500 rounds of something at that size.
#[track_caller]
fn assert_flat(steps: impl Fn(usize) -> u64) {
    let (small, large) = (steps(1000), steps(10_000));
    assert!(large <= small + small / 2, "{small} steps, and {large} at ten times the size");
}

/// The first round is left out, since it may put every entry in order, once.
fn steps_of(mut round: impl FnMut(usize)) -> u64 {
    round(0);
    let before = steps_taken();
    (1..=500).for_each(round);
    steps_taken() - before
}

fn full(builder: PoolBuilder, size: usize) -> (Gate, Rig) {
    let pool = Rig::new(builder.queue_capacity(size));
    (Gate::holding(&pool, 1), pool)
}

#[test]
fn a_full_queue_with_mixed_deadlines_is_not_searched() {
    assert_flat(|size| {
        let held = full(fixed(1).shedding(Shedding::new().interval(HOUR)), size);
        let pool = &held.1;
        let submit = |limit| pool.task().start_within(limit).execute(|| ());
        for n in 0..size as u32 {
            submit(if n % 2 == 0 { HOUR } else { (n / 2 + 1) * MILLI }).unwrap();
        }
        pool.clock.advance(NANO);
        steps_of(|n| {
            if n < 400 {
                pool.clock.advance(MILLI);
                submit(HOUR).unwrap();
            }
            assert_eq!(refusal(submit(HOUR)), RejectReason::Full);
        })
    });
}

#[test]
fn a_full_priority_queue_cancels_evicts_and_admits_without_a_search() {
    assert_flat(|size| {
        let held = full(fixed(1).priorities(true).rejection(DiscardOldest), size);
        let submit = |n: usize| held.1.task().priority(n as i32).submit(|| ()).unwrap();
        let tasks = Vec::from_iter((0..size).map(|n| submit(n % 1000)));
        steps_of(|n| {
            tasks[size - 1 - n].cancel();
            _ = [n + 2000, n + 3000].map(submit);
        })
    });
}

#[test]
fn a_place_finds_its_waiter_without_a_search() {
    for custom in [false, true] {
        assert_flat(|size| {
            let builder =
                if custom { fixed(1).queue(array(501)) } else { fixed(1).queue_capacity(501) };
            let pool = Rig::new(builder);
            let _gate = Gate::holding(&pool, 1);
            let queued = Vec::from_iter((0..501).map(|_| pool.submit(|| ()).unwrap()));
            (0..size).for_each(|_| line_up(&pool, Job::new(|| ()), Waker::noop()));
            steps_of(|n| assert!(queued[n].cancel()))
        });
    }
}

#[test]
fn a_task_costs_the_same_among_many_lanes() {
    assert_flat(|size| {
        let builder = fixed(1).queue_capacity(size).shedding(Shedding::new());
        on_worker(&Rig::new(builder.rejection(DiscardOldest)), move |pool| {
            let lanes = pool.lanes().max_running(1).build().unwrap();
            (0..size).for_each(|key| lanes.task(key).execute(|| ()).unwrap());
            steps_of(|n| {
                lanes.task(size + n).execute(|| ()).unwrap();
                lanes.task(n).rejection(Block::forever()).submit(|| ()).unwrap().join().unwrap();
            })
        })
    });
}

#[test]
fn a_result_of_an_unordered_map_costs_the_same_in_a_wide_window() {
    assert_flat(|size| {
        on_worker(&Rig::new(fixed(1)), move |pool| {
            let mut map = pool.map(0.., drop).window(size).unordered();
            steps_of(|_| map.next().unwrap().unwrap())
        })
    });
}
