//! Overload is judged by the tasks that still wait, and not by work that is held back already.

use std::time::Duration;

use super::*;

fn shedding(builder: PoolBuilder) -> Rig {
    Rig::new(builder.shedding(Shedding::new()))
}

/// Offers one worker twice what it can do for a second, and says how many tasks start
/// within 10 ms. One task in a hundred also calls `pass`.
fn fresh_at_double_load(pool: &Rig, pass: fn(&PoolHandle)) -> usize {
    fn serve(pool: PoolHandle, clock: ManualClock, waits: Log<Duration>, pass: fn(&PoolHandle)) {
        clock.advance(MILLI);
        waits.len().is_multiple_of(100).then(|| pass(&pool));
        for _ in (0..2).filter(|_| clock.elapsed() < SECOND) {
            let (clock, waits, arrival) = (clock.clone(), waits.clone(), clock.elapsed());
            let task = move |pool| {
                waits.push(clock.elapsed() - arrival);
                serve(pool, clock, waits, pass);
            };
            pool.execute_with(pool.clone(), task).unwrap();
        }
    }
    let (clock, waits) = (pool.clock.clone(), Log::default());
    let log = waits.clone();
    on_worker(pool, move |pool| serve(pool, clock, log, pass));
    pool.at_rest();
    waits.take().into_iter().filter(|&wait| wait <= 10 * MILLI).count()
}

#[test]
fn a_task_that_passes_the_queue_does_not_switch_shedding_off() {
    let passes: [fn(&PoolHandle); 4] = [
        |pool| pool.submit(|| ()).unwrap().join().unwrap(),
        |pool| pool.scope(|scope| scope.execute(|| ()).unwrap()).unwrap(),
        |pool| pool.map(0..3, drop).for_each(Result::unwrap),
        |pool| _ = pool.task().priority(1).execute(|| ()),
    ];
    for pass in passes {
        for pool in with_each_queue(10_000).map(shedding) {
            let fresh = fresh_at_double_load(&pool, pass);
            assert!(fresh > 850, "{fresh} of 1000");
        }
    }
}

#[test]
fn the_least_urgent_tasks_are_shed_first() {
    let shed = Log::default();
    let log = shed.clone();
    let builder = fixed(1).priorities(true).on_task_dropped(move |it, _| log.push(it.priority()));
    let pool = shedding(builder);
    let gate = Gate::holding(&pool, 1);
    for priority in (0..3).map(|n| 1 - n).flat_map(|it| [it; 150]) {
        let task = |clock: ManualClock| clock.advance(MILLI);
        pool.task().priority(priority).execute_with(pool.clock.clone(), task).unwrap();
    }
    drop(gate);
    pool.at_rest();
    let mut shed = shed.take();
    shed.dedup();
    assert_eq!(shed, [-1, 0, 1]);
}

#[test]
fn the_items_of_a_map_are_neither_shed_nor_a_sign_of_overload() {
    for pool in with_each_queue(100).map(shedding) {
        let clock = pool.clock.clone();
        let mut map = pool.map(0..400, move |_| clock.advance(MILLI)).window(64);
        assert!(map.by_ref().take(300).all(|result| result.is_ok()));
        // It waits behind a window of items, which is long but within the interval.
        let ordinary = pool.submit(|| ()).unwrap();
        assert!(map.all(|result| result.is_ok()) && ordinary.join().is_ok());
    }
}

#[test]
fn a_start_deadline_applies_to_the_items_of_a_map() {
    let pool = shedding(fixed(1).queue_capacity(1).start_within(SECOND));
    let (_gate, handle) = (Gate::holding(&pool, 1), pool.handle());
    let consumer = blocked(move || Vec::from_iter(handle.map(0..2, drop)));
    pool.clock.advance(2 * SECOND);
    let reasons = consumer.join().unwrap().into_iter().map(|it| it.unwrap_err().drop_reason());
    assert!(reasons.eq([Some(DropReason::Expired); 2]));
}

/// Each task that is shed comes again at once, and is stale by its turn.
#[test]
fn endless_shedding_keeps_no_other_task_from_its_turn() {
    fn doomed(pool: PoolHandle, clock: ManualClock, left: usize) {
        pool.clone().execute_or_else(pool, drop, move |pool, _| {
            clock.advance(MILLI);
            (left > 0).then(|| doomed(pool, clock, left - 1));
        });
    }
    for is_in_lane in [false, true] {
        let (pool, sheds) = (shedding(fixed(1).queue_capacity(22)), Log::default());
        let (gate, handle, log) = (Gate::holding(&pool, 1), pool.handle(), sheds.clone());
        let (lanes, pause) = (pool.lanes().build().unwrap(), Gate::default());
        let wait = pause.task();
        pool.execute_or_else((), drop, move |(), _| wait());
        (0..20).for_each(|_| doomed(pool.handle(), pool.clock.clone(), 100));
        // A full pool looks at its queue, and so finds it standing.
        pool.clock.advance(10 * MILLI);
        let filler = pool.submit(|| ()).unwrap();
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Full);
        filler.cancel();
        pool.clock.advance(SECOND);
        drop(gate);
        pause.await_arrivals(1);

        let turn = on_drop(move || log.push(handle.stats().shed));
        let (handle, task) = (pool.handle(), owning(turn));
        let submitter = blocked(move || match is_in_lane {
            true => lanes.task(()).execute(task).unwrap(),
            false => handle.map([task], |task| task()).for_each(Result::unwrap),
        });
        drop(pause);
        submitter.join().unwrap();
        pool.at_rest();
        let sheds = sheds.take()[0];
        assert!((1..200).contains(&sheds), "its turn came after {sheds} sheds");
    }
}

#[test]
fn a_queue_that_recovers_and_then_starves_is_shed_one_interval_later() {
    fn starve(pool: PoolHandle, clock: ManualClock, priority: i32) {
        clock.advance(MILLI);
        if clock.elapsed() < 300 * MILLI {
            let next = move |pool| starve(pool, clock, priority);
            pool.task().priority(priority).execute_with(pool.clone(), next).unwrap();
        }
    }
    for above in [0, 1] {
        let settings = Shedding::new().target(5 * MILLI).interval(100 * MILLI);
        let pool = Rig::new(fixed(1).priorities(true).shedding(settings));
        let (gate, shed_at) = (Gate::holding(&pool, 1), Log::default());
        let (low, clock, log) = (|| pool.task().priority(-1), pool.clock.clone(), shed_at.clone());
        low().execute(|| ()).unwrap();
        pool.clock.advance(10 * MILLI);
        low().execute_with(pool.handle(), move |pool| starve(pool, clock, above)).unwrap();
        low().execute_or_else(pool.clock.clone(), drop, move |clock, _| log.push(clock.elapsed()));
        assert_eq!(pool.stats().queued, 3);
        drop(gate);
        pool.at_rest();
        // It is first found slow at 16 ms.
        assert_eq!(shed_at.take(), [116 * MILLI]);
    }
}
