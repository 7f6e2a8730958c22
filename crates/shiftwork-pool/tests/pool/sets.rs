//! A `TaskSet` of a pool's tasks.

use std::iter;
use std::time::Duration;

use shiftwork_pool::*;
use shiftwork_sync::steps_taken;

use crate::awaiting::Polled;
use crate::rig::*;

fn drain<T>(set: &mut TaskSet<T>) -> Vec<Result<T, Option<DropReason>>> {
    iter::from_fn(|| set.join_next()).map(|it| it.map_err(|error| error.drop_reason())).collect()
}

#[test]
fn results_and_failures_come_as_the_tasks_end() {
    let pool = Rig::new(fixed(1).priorities(true));
    let gate = Gate::holding(&pool, 1);
    let mut set = TaskSet::from_iter([
        pool.submit(|| (fail("oops"), 0).1).unwrap(),
        pool.task().priority(1).submit(|| 1).unwrap(),
        pool.task().start_within(SECOND).submit(|| 2).unwrap(),
    ]);
    let next = Polled::pending(set.join_next_async());
    pool.clock.advance(HOUR);
    assert_eq!(next.woken().unwrap().unwrap_err().drop_reason(), Some(DropReason::Expired));
    drop(gate);
    assert_eq!(drain(&mut set), [Ok(1), Err(None)]);
}

#[test]
fn the_only_worker_runs_its_sets_tasks_unless_it_waits_with_a_time_out() {
    for pool in with_each_queue(3).map(Rig::new) {
        let results = on_worker(&pool, |pool| {
            let mut set = TaskSet::from_iter((0..3).map(|n| pool.submit(move || n).unwrap()));
            assert!(set.join_next_timeout(MILLI).is_none());
            assert!(!Polled::pending(set.join_next_async()).drop_leaves_waker());
            drain(&mut set)
        });
        assert_eq!(results, [Ok(0), Ok(1), Ok(2)]);
    }
}

#[test]
fn a_worker_keeps_the_order_of_a_serial_lane_and_cannot_wait_for_its_own() {
    let pool = Rig::new(fixed(1));
    let lanes = pool.lanes().max_running(1).build().unwrap();
    let inner = lanes.clone();
    let task = lanes.task('a').submit(move || {
        let submit = |key, n| inner.task(key).submit(move || n).unwrap();
        let [own, first, second] = [submit('a', 0), submit('b', 1), submit('b', 2)];
        let mut set = TaskSet::from_iter([own, second, first]);
        let results = [(); 2].map(|()| set.join_next().unwrap().unwrap());
        (results, panic_of(|| set.join_next()))
    });
    let (results, panic) = task.unwrap().join().unwrap();
    assert_eq!((results, panic.contains("serial lane")), ([1, 2], true));
}

#[test]
fn the_only_worker_runs_its_own_task_behind_one_of_another_pool() {
    let (pool, other) = (Rig::new(fixed(1)), Rig::new(fixed(1)));
    let _gate = Gate::holding(&other, 1);
    let foreign = other.submit(|| 0).unwrap();
    let results = on_worker(&pool, |pool| {
        let mut set = TaskSet::from_iter([foreign]);
        [1, 2].map(|n| {
            set.insert(pool.submit(move || n).unwrap());
            set.join_next().unwrap().unwrap()
        })
    });
    assert_eq!(results, [1, 2]);
}

#[test]
fn the_last_free_worker_runs_its_task_behind_one_that_a_stuck_lane_holds() {
    let (pool, gate) = (Rig::new(fixed(2)), Gate::default());
    let lanes = pool.lanes().max_running(1).build().unwrap();
    lanes.task('a').execute(gate.task()).unwrap();
    let first = on_worker(&pool, move |pool| {
        let tasks = [lanes.task('a').submit(|| "held"), pool.submit(|| "free")];
        TaskSet::from_iter(tasks.map(Result::unwrap)).join_next()
    });
    assert_eq!(first.unwrap().unwrap(), "free");
}

#[test]
fn cancelling_the_rest_starts_none_of_them_even_if_the_running_task_is_the_newest() {
    for pool in with_each_queue(2).map(Rig::new) {
        let (started, worker) = (Gate::default(), pool.handle());
        let (wait, (give, guards)) = (started.task(), std::sync::mpsc::channel());
        let running = pool.submit(move || {
            // Keeps the canceller from going on until this worker has nothing left to start.
            give.send(CancelToken::current().on_cancel(move || _ = worker.wait_idle())).unwrap();
            wait();
            // A sleep on the token would be woken only after the callback.
            eventually(|| CancelToken::current().is_cancelled());
            true
        });
        let _guard = (guards.recv().unwrap(), drop(started));
        let mut set = TaskSet::from_iter([(); 2].map(|()| pool.submit(|| false).unwrap()));
        set.insert(running.unwrap());
        set.cancel_all();
        let cancelled = Err(Some(DropReason::Cancelled));
        assert_eq!(drain(&mut set), [cancelled, cancelled, Ok(true)]);
    }
}

#[test]
fn a_result_costs_the_same_however_many_tasks_are_outstanding() {
    let steps_each = |tasks: u64, helps: bool| {
        let pool = Rig::new(fixed(1));
        on_worker(&pool, move |pool| {
            let (mut set, mut jobs, before) = (TaskSet::new(), Vec::new(), steps_taken());
            for _ in 0..tasks {
                let (job, handle) = Job::with_handle(|| ());
                jobs.push(job);
                set.insert(if helps { pool.submit(|| ()).unwrap() } else { handle });
            }
            while let Some(newest) = jobs.pop() {
                assert!(set.join_next_timeout(Duration::ZERO).is_none());
                newest.run();
                set.join_next().unwrap().unwrap();
            }
            (steps_taken() - before).div_ceil(tasks)
        })
    };
    for helps in [false, true] {
        assert!(steps_each(5_000, helps) <= 2 * steps_each(50, helps));
    }
}

#[test]
fn a_result_costs_the_same_however_many_tasks_wait_behind_the_joiner_in_its_lane() {
    let steps_each = |held: usize| {
        let pool = Rig::new(fixed(1));
        let lanes = pool.lanes().max_running(1).build().unwrap();
        let (inner, handle) = (lanes.clone(), pool.handle());
        let task = lanes.task(0).submit(move || {
            let mut set =
                TaskSet::from_iter((0..held).map(|_| inner.task(0).submit(|| ()).unwrap()));
            let mut round = || {
                set.insert(handle.submit(|| ()).unwrap());
                set.join_next().unwrap().unwrap();
            };
            round();
            let before = steps_taken();
            (0..20).for_each(|_| round());
            (steps_taken() - before) / 20
        });
        task.unwrap().join().unwrap()
    };
    assert!(steps_each(2_000) <= 2 * steps_each(20));
}

#[test]
fn tasks_that_one_joiner_could_not_wait_for_are_run_by_the_next() {
    let pool = Rig::new(fixed(1));
    let results = on_worker(&pool, |pool| {
        let lanes = pool.lanes().max_running(1).build().unwrap();
        let inner = lanes.clone();
        let first_joiner = lanes.task(0).submit(move || {
            let tasks = [inner.task(0).submit(|| "held"), pool.submit(|| "free")];
            let mut set = TaskSet::from_iter(tasks.map(Result::unwrap));
            (set.join_next().unwrap().unwrap(), set)
        });
        let (first, mut set) = first_joiner.unwrap().join().unwrap();
        (first, drain(&mut set))
    });
    assert_eq!(results, ("free", vec![Ok("held")]));
}

#[test]
fn after_wait_idle_a_time_out_of_zero_misses_no_result() {
    let pool = Rig::new(fixed(2));
    for _ in 0..500 {
        let mut set = TaskSet::from_iter((0..3).map(|n| pool.submit(move || n).unwrap()));
        pool.wait_idle();
        assert_eq!(iter::from_fn(|| set.join_next_timeout(Duration::ZERO)).count(), 3);
    }
}
