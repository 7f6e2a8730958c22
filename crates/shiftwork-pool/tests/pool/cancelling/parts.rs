//! A scope or a map belongs to the task that runs it.

use std::sync::{Arc, mpsc};

use super::*;
use crate::awaiting::Polled;

type Part = Arc<dyn Fn() + Send + Sync>;
type FanOut = fn(&PoolHandle, &Part) -> Result<(), TaskError>;

fn by_scope(pool: &PoolHandle, part: &Part) -> Result<(), TaskError> {
    pool.scope(|scope| (0..200).for_each(|_| scope.execute(|| part()).unwrap()))
}

fn by_map(pool: &PoolHandle, part: &Part) -> Result<(), TaskError> {
    let part = Arc::clone(part);
    pool.map(0.., move |_: u64| part()).last().unwrap()
}

fn succeed(part: &Part) -> Result<(), ()> {
    part();
    Ok(())
}

const FAN_OUTS: [FanOut; 10] = [
    by_scope,
    by_map,
    |pool, part| pool.scope(|scope| (0..200).for_each(|_| drop(scope.submit(|| part())))),
    |pool, part| {
        let tried = pool.try_scope(|scope| {
            (0..200).for_each(|_| scope.execute(|| succeed(part)));
            Ok(())
        });
        tried.map(Result::unwrap)
    },
    |pool, part| {
        let part = Arc::clone(part);
        pool.map(0.., move |_: u64| part()).batched().unordered().last().unwrap()
    },
    |pool, part| pool.scope(|scope| _ = scope.map(0.., |_: u64| part()).count()),
    |pool, part| {
        let item = |_: u64| succeed(part);
        pool.try_scope(|scope| Ok(_ = scope.map(0.., item).count())).map(Result::unwrap)
    },
    |pool, part| {
        let inner = || assert!(by_map(pool, part).is_err());
        pool.scope(|scope| (0..9).for_each(|_| scope.execute(inner).unwrap()))
    },
    |pool, part| {
        let (inner, part) = (pool.clone(), Arc::clone(part));
        pool.map(0..9, move |_| assert!(by_scope(&inner, &part).is_err())).last().unwrap()
    },
    // Nothing is left to drop, but the part may have stopped half-way.
    |pool, part| pool.scope(|scope| scope.execute(|| part()).unwrap()),
];

/// Has `start` run each fan-out on `home`, with its parts on `pool`, and stop it once a part has
/// started. No part may start after that, so at most one for each worker does.
fn check<S: FnOnce()>(
    (home, pool): (&Rig, &Rig),
    reason: CancelReason,
    start: impl Fn(Box<dyn FnOnce() + Send>) -> S,
) {
    for (number, fan_out) in FAN_OUTS.into_iter().enumerate() {
        let (started, reasons, (tell, told)) = (Log::default(), Log::default(), mpsc::channel());
        let (start_log, reason_log, handle) = (started.clone(), reasons.clone(), pool.handle());
        let part: Part = Arc::new(move || {
            start_log.push(());
            await_cancel();
            reason_log.push(CancelToken::current().reason());
        });
        let stop = start(Box::new(move || tell.send(fan_out(&handle, &part)).unwrap()));
        eventually(|| started.len() > 0);
        stop();
        assert!(told.recv().unwrap().unwrap_err().is_cancelled(), "fan-out {number}");
        let (_, workers) = (home.at_rest(), pool.at_rest().max_threads);
        assert!(started.len() <= workers, "fan-out {number}: {} started", started.len());
        assert_eq!(reasons.take(), vec![Some(reason); started.len()], "fan-out {number}");
    }
}

/// Calls `test` with the parts on the task's own pool, and on another.
fn with_each_layout(test: impl Fn(&Rig, &Rig)) {
    for builder in
        [|| fixed(1), || fixed(2), || fixed(2).queue_capacity(1), || fixed(2).queue(array(3))]
    {
        let (pool, other) = (Rig::new(builder()), Rig::new(fixed(1)));
        test(&pool, &pool);
        test(&other, &pool);
    }
}

#[test]
fn a_cancel_reaches_the_parts_at_any_depth_and_they_end_in_an_error() {
    with_each_layout(|home, pool| {
        check((home, pool), CancelReason::Requested, |task| {
            let handle = home.submit(task).unwrap();
            move || assert!(!handle.cancel())
        });
    });
}

#[test]
fn so_does_the_cancel_of_a_group_in_a_lane() {
    with_each_layout(|home, pool| {
        // A pool with a user's queue has none.
        let Ok(lanes) = home.lanes().max_running(1).build() else { return };
        check((home, pool), CancelReason::Requested, |task| {
            let group = CancelSource::new();
            lanes.task(0).token(&group.token()).execute(task).unwrap();
            move || group.cancel()
        });
    });
}

#[test]
fn so_does_a_run_limit() {
    with_each_layout(|home, pool| {
        check((home, pool), CancelReason::RunLimit, |task| {
            home.task().run_within(SECOND).execute(task).unwrap();
            || home.clock.advance(SECOND)
        });
    });
}

#[test]
fn so_does_the_drop_of_a_future() {
    with_each_layout(|home, pool| {
        check((home, pool), CancelReason::Requested, |task| {
            let run = Polled::pending(home.run(task));
            || drop(run)
        });
    });
}

#[test]
fn a_task_of_a_detached_pool_still_has_its_parts_and_can_cancel_them() {
    let (pool, gate, _watchdog) = (fixed(1).build().unwrap(), Gate::default(), Watchdog::start());
    let (wait, handle, group) = (gate.task(), pool.handle(), CancelSource::new());
    let task = pool.task().token(&group.token()).submit(move || {
        wait();
        let runs = Log::default();
        let log = runs.clone();
        let part: Part = Arc::new(move || {
            log.push(());
            if log.len() == 50 {
                group.cancel();
            }
        });
        (by_scope(&handle, &part).unwrap_err().is_cancelled(), runs.len())
    });
    pool.detach();
    drop(gate);
    assert_eq!(task.unwrap().join().unwrap(), (true, 50));
}

#[test]
fn a_shield_lets_a_cancelled_task_clean_up_in_parts() {
    let pool = Rig::new(fixed(2));
    let handle = pool.handle();
    let task = pool.task().run_within(Duration::ZERO).submit(move || {
        let seen = Log::default();
        let log = seen.clone();
        let part: Part = Arc::new(move || log.push(is_cancelled()));
        let unshielded = by_scope(&handle, &part).is_ok();
        let shielded = CancelToken::shield(|| {
            by_scope(&handle, &part).is_ok()
                && handle.map(0..9, |_| is_cancelled()).all(|it| !it.unwrap())
        });
        (unshielded, shielded, seen.take())
    });
    assert_eq!(task.unwrap().join().unwrap(), (false, true, vec![false; 200]));
}

#[test]
fn a_task_of_a_scope_that_a_token_drops_fails_the_scope() {
    let (pool, group) = (Rig::new(fixed(1)), CancelSource::new());
    let _gate = Gate::holding(&pool, 1);
    let tried = pool.try_scope(|scope| {
        (0..1_000).for_each(|_| scope.task().token(&group.token()).execute(|| Ok(())));
        group.cancel();
        Ok::<(), ()>(())
    });
    assert!(tried.unwrap_err().is_cancelled());
    let scoped = pool.scope(|scope| scope.task().token(&group.token()).execute(|| ()).unwrap());
    assert!(scoped.unwrap_err().is_cancelled());
}

#[test]
fn a_cancelled_map_takes_no_more_input_and_ends_in_one_error_at_least() {
    let pool = Rig::new(fixed(1));
    let (group, handle) = (CancelSource::new(), pool.handle());
    let task = pool.task().token(&group.token()).submit(move || {
        let mut map = handle.map(0.., |n: u8| n).window(1);
        let first = map.next().unwrap().unwrap();
        group.cancel();
        (first, map.next().unwrap().unwrap_err().is_cancelled(), map.count())
    });
    assert_eq!(task.unwrap().join().unwrap(), (0, true, 0));
}
