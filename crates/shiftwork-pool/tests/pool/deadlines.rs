//! Start deadlines, and shedding under overload.

use std::time::Duration;

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

fn within(pool: &Rig, limit: Duration) -> TaskHandle<()> {
    pool.task().start_within(limit).submit(|| ()).unwrap()
}

#[test]
fn a_task_starts_at_its_deadline_but_not_after_it() {
    for builder in with_each_queue(9) {
        let pool = Rig::new(builder.start_within(SECOND));
        let gate = Gate::holding(&pool, 1);
        pool.execute(|| fail("it started")).unwrap();
        let (late, patient) = (pool.submit(|| ()).unwrap(), within(&pool, HOUR));
        pool.clock.advance(NANO);
        let (just_in_time, hasty) = (pool.submit(|| ()).unwrap(), within(&pool, MILLI));
        pool.clock.advance(SECOND);
        drop(gate);
        assert_eq!(pool.at_rest().expired, 3);
        assert_eq!([why(late), why(hasty)], [DropReason::Expired; 2]);
        assert!(patient.join().is_ok() && just_in_time.join().is_ok());
    }
}

#[test]
fn a_deadline_does_not_touch_a_task_that_has_started() {
    let (pool, gate) = (Rig::new(fixed(1).start_within(SECOND)), Gate::default());
    let handle = pool.submit_with(gate.task(), |wait| (wait(), CancelToken::current().check()).1);
    gate.await_arrivals(1);
    pool.clock.advance(HOUR);
    let handle = handle.unwrap().join_timeout(MILLI).unwrap_err();
    drop(gate);
    assert_eq!(handle.join().unwrap(), Ok(()));
}

#[test]
fn expired_tasks_give_up_their_slots_to_new_ones() {
    for builder in with_each_queue(4) {
        let pool = Rig::new(builder.start_within(SECOND));
        let gate = Gate::holding(&pool, 1);
        for _ in 0..3 {
            (0..4).for_each(|_| pool.execute(|| fail("it started")).unwrap());
            assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
            pool.clock.advance(2 * SECOND);
        }
        drop(gate);
        assert_eq!(pool.at_rest().expired, 12);
    }
}

#[test]
fn a_full_queue_finds_expired_tasks_in_any_position() {
    let orders = [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]];
    for (order, plain_at) in orders.into_iter().flat_map(|it| [0, 1, 2, 3].map(|at| (it, at))) {
        for pool in with_each_queue(4).map(Rig::new) {
            let _gate = Gate::holding(&pool, 1);
            let mut limits = order.map(|seconds| Some(seconds * SECOND - NANO)).to_vec();
            limits.insert(plain_at, None);
            for limit in limits {
                limit.map_or_else(|| pool.execute(|| ()).unwrap(), |it| drop(within(&pool, it)));
            }
            for expired in 1..=3 {
                assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
                pool.clock.advance(SECOND);
                drop(within(&pool, HOUR));
                assert_eq!(pool.counts().expired, expired, "{order:?}, {plain_at}");
            }
        }
    }
}

#[test]
fn an_expired_task_goes_before_a_living_one_is_evicted() {
    for builder in with_each_queue(2) {
        let pool = Rig::new(builder.rejection(DiscardOldest));
        let _gate = Gate::holding(&pool, 1);
        let (_living, _expired) = (within(&pool, HOUR), within(&pool, MILLI));
        pool.clock.advance(SECOND);
        pool.execute(|| ()).unwrap();
        assert_eq!((pool.counts().expired, pool.counts().evicted), (1, 0));
    }
}

#[test]
fn a_join_ends_at_the_deadline_although_every_worker_is_stuck() {
    for pool in with_each_queue(2).map(Rig::new) {
        let _gate = Gate::holding(&pool, 1);
        let handles = [within(&pool, HOUR), within(&pool, SECOND)];
        let waiter = blocked(move || (wait_any(&handles), handles));
        pool.clock.advance(2 * SECOND);
        let (first, [patient, expired]) = waiter.join().unwrap();
        assert_eq!((first, why(expired), pool.counts().queued), (Some(1), DropReason::Expired, 1));

        let joiner = blocked(|| patient.join());
        pool.clock.advance(HOUR);
        assert_eq!(joiner.join().unwrap().unwrap_err().drop_reason(), Some(DropReason::Expired));
    }
}

#[test]
fn a_join_ends_at_a_deadline_in_real_time() {
    let pool = Rig::in_real_time(fixed(1));
    let _gate = Gate::holding(&pool, 1);
    let error = within(&pool, 5 * MILLI).join().unwrap_err();
    assert_eq!(error.to_string(), "the task was dropped: it expired in the queue");
}

#[test]
fn a_worker_does_not_run_the_expired_child_that_it_joins() {
    let pool = Rig::new(fixed(1).start_within(SECOND));
    let clock = pool.clock.clone();
    let child = on_worker(&pool, move |pool| {
        let child = pool.submit(|| ()).unwrap();
        clock.advance(HOUR);
        child.join()
    });
    assert_eq!(child.unwrap_err().drop_reason(), Some(DropReason::Expired));
}

#[test]
fn time_spent_waiting_for_room_counts_towards_the_deadline() {
    let builder = fixed(1).queue_capacity(0).start_within(SECOND);
    let pool = Rig::new(builder.rejection(Block::forever()));
    let (gate, handle) = (Gate::holding(&pool, 1), pool.handle());
    let submitter = blocked(move || handle.submit(|| ())?.join());
    pool.clock.advance(HOUR);
    drop(gate);
    assert_eq!(submitter.join().unwrap().unwrap_err().drop_reason(), Some(DropReason::Expired));
}

/// Queues `tasks` at once that take a millisecond each, and says how many are shed.
fn shed_of_burst(pool: &Rig, tasks: u64) -> u64 {
    let (gate, before) = (Gate::holding(pool, 1), pool.stats().shed);
    (0..tasks).for_each(|_| pool.execute_with(pool.clock.clone(), |it| it.advance(MILLI)).unwrap());
    drop(gate);
    pool.at_rest().shed - before
}

#[test]
fn bursts_that_clear_within_the_interval_lose_nothing() {
    let pool = Rig::new(fixed(1).shedding(Shedding::new()));
    for _ in 0..3 {
        assert_eq!(shed_of_burst(&pool, 100), 0);
    }
}

#[test]
fn a_standing_queue_is_shed_and_the_next_burst_is_spared() {
    for builder in with_each_queue(200) {
        let pool = Rig::new(builder.shedding(Shedding::new()));
        // The task at 6 ms is the first above the target, and an interval follows.
        assert_eq!(shed_of_burst(&pool, 200), 200 - 106);
        assert_eq!(shed_of_burst(&pool, 100), 0);
    }
}

#[test]
fn under_lasting_overload_most_of_the_capacity_serves_fresh_tasks() {
    /// Takes a millisecond, in which two more tasks arrive.
    fn serve(pool: PoolHandle, clock: ManualClock, fates: Log<Result<Duration, DropReason>>) {
        clock.advance(MILLI);
        for _ in (0..2).filter(|_| clock.elapsed() < 2 * SECOND) {
            let (inner, clock, arrival) = (pool.clone(), clock.clone(), clock.elapsed());
            let task = move |fates: Log<_>| {
                fates.push(Ok(clock.elapsed() - arrival));
                serve(inner, clock, fates);
            };
            pool.execute_or_else(fates.clone(), task, |fates, reason| fates.push(Err(reason)));
        }
    }
    let (pool, fates) = (Rig::new(fixed(1).shedding(Shedding::new())), Log::default());
    let (clock, log) = (pool.clock.clone(), fates.clone());
    on_worker(&pool, |pool| serve(pool, clock, log));
    let (stats, fates) = (pool.at_rest(), fates.take());
    let fresh = fates.iter().flatten().filter(|&&wait| wait <= 10 * MILLI).count();
    assert!(fresh > 1800, "{fresh} of 2000");
    let shed = fates.iter().filter(|&&fate| fate == Err(DropReason::Shed)).count();
    assert!(shed > 1800 && stats.shed == shed as u64, "{shed}, {stats:?}");
}

#[test]
fn under_overload_a_full_queue_sheds_to_make_room() {
    let shedding = Shedding::new().target(SECOND).interval(10 * SECOND);
    let pool = Rig::new(fixed(1).queue_capacity(2).shedding(shedding));
    let (first, second) = (Gate::holding(&pool, 1), Gate::default());
    pool.execute(second.task()).unwrap();
    let stale = pool.submit(|| ()).unwrap();
    pool.clock.advance(2 * SECOND);
    drop(first);
    second.await_arrivals(1);
    pool.clock.advance(9 * SECOND);
    let fresh = pool.submit(|| ()).unwrap();
    assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
    pool.clock.advance(SECOND);
    pool.execute(|| ()).unwrap();
    assert!(why(stale) == DropReason::Shed && !fresh.is_finished());
}

#[test]
fn the_pools_deadline_covers_offered_jobs_from_the_time_they_are_offered() {
    let pool = Rig::new(fixed(1).queue_capacity(2).start_within(SECOND));
    let (gate, ran) = (Gate::holding(&pool, 1), Log::default());
    let (job, late) = Job::with_handle(|| ());
    pool.offer(job).unwrap();
    pool.offer(Job::new(ran.noting("late"))).unwrap();
    let refused = pool.offer(Job::new(ran.noting("retried"))).unwrap_err().into_inner();
    pool.clock.advance(HOUR);
    pool.offer(refused).unwrap();
    drop(gate);
    assert_eq!((pool.at_rest().expired, why(late)), (2, DropReason::Expired));
    assert_eq!(ran.take(), ["retried"]);
}

#[test]
fn a_long_task_between_two_short_waits_is_no_overload() {
    let pool = Rig::new(fixed(1).shedding(Shedding::new()));
    let (first, long) = (Gate::holding(&pool, 1), Gate::default());
    pool.execute(long.task()).unwrap();
    pool.clock.advance(6 * MILLI);
    drop(first);
    long.await_arrivals(1);
    pool.clock.advance(10 * SECOND);
    let last = pool.submit(|| 7).unwrap();
    pool.clock.advance(11 * MILLI);
    drop(long);
    assert_eq!(last.join().unwrap(), 7);
}

#[test]
fn a_slow_policy_cannot_start_a_task_past_its_deadline() {
    let pool = Rig::new(fixed(1).queue_capacity(0));
    let (_gate, clock) = (Gate::holding(&pool, 1), pool.clock.clone());
    let slow = move |job, _: &rejection::FullPool<'_>| {
        clock.advance(SECOND);
        rejection::Verdict::RunOnCaller(job)
    };
    let late = pool.task().start_within(MILLI).rejection(slow).submit(|| ()).unwrap();
    assert_eq!((why(late), pool.counts().expired), (DropReason::Expired, 1));
}
