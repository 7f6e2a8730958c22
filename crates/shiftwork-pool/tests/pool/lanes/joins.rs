//! Running in place keeps a lane's cap and order.

use shiftwork_pool::rejection::{Block, CallerRuns};

use super::*;

#[test]
fn a_joiner_runs_the_earlier_tasks_of_a_serial_lane_first_and_no_later_one() {
    let (pool, log) = (Rig::new(fixed(1)), Log::default());
    let lanes = capped(&pool, 1);
    let seen = on_worker(&pool, move |_| {
        lanes.task('b').execute(log.noting(9)).unwrap();
        let [_, _, third, _] = [0, 1, 2, 3].map(|n| lanes.task('a').submit(log.noting(n)).unwrap());
        third.join().unwrap();
        log.take()
    });
    assert_eq!(seen, [0, 1, 2]);
}

#[test]
fn every_kind_of_wait_on_the_only_worker_gets_through_a_long_serial_lane() {
    let pool = Rig::new(fixed(1));
    let lanes = capped(&pool, 1);
    on_worker(&pool, move |_| {
        let submit = |n| {
            (0..5000).for_each(|_| lanes.task('a').execute(|| ()).unwrap());
            lanes.task('a').submit(move || n).unwrap()
        };
        assert_eq!(wait_any(&[submit(0), submit(1)]), Some(0));
        let mut set = TaskSet::new();
        (2..4).for_each(|n| set.insert(submit(n)));
        assert!(std::iter::from_fn(|| set.join_next()).map(Result::unwrap).eq(2..4));
    });
}

#[test]
fn a_joiner_waits_for_the_cap_and_then_helps() {
    for cap in [1, 2] {
        let pool = Rig::new(fixed(cap + 1).priorities(true));
        let (lanes, elsewhere) = (capped(&pool, cap), Gate::default());
        let gates = Vec::from_iter((0..cap).map(|_| holding(&lanes, 'a')));
        let child = lanes.task('a').submit(thread_name).unwrap();
        let parent = asleep_on_worker(&pool, || child.join().unwrap() == thread_name());
        assert_eq!(counts(&lanes, 'a'), (1, cap));
        // The workers that leave the lane have something more urgent to do.
        (0..cap).for_each(|_| pool.task().priority(1).execute(elsewhere.task()).unwrap());
        drop(gates);
        assert!(parent.join().unwrap());
    }
}

#[test]
fn joiners_that_fill_their_lane_lend_their_places_to_their_children() {
    let (pool, gate) = (Rig::new(fixed(4)), Gate::default());
    let lanes = capped(&pool, 2);
    let parents = [(); 2].map(|()| {
        let (lanes, wait) = (lanes.clone(), gate.task());
        let parent = move |lanes: Lanes<char>| {
            wait();
            let child = lanes.task('a').submit_with(lanes.clone(), |it| it.running(&'a'));
            child.unwrap().join().unwrap()
        };
        lanes.task('a').submit_with(lanes.clone(), parent).unwrap()
    });
    gate.await_arrivals(2);
    drop(gate);
    assert!(join_all(parents).into_iter().all(|running| running.unwrap() <= 2));
}

#[test]
fn a_joiner_below_the_cap_lends_its_place_and_takes_no_second() {
    let pool = Rig::new(fixed(2));
    let (lanes, child) = (capped(&pool, 2), Gate::default());
    let (elsewhere, wait) = (Gate::holding(&pool, 1), child.task());
    let parent = |lanes: Lanes<char>| lanes.task('a').submit(wait).unwrap().join().unwrap();
    lanes.task('a').execute_with(lanes.clone(), parent).unwrap();
    child.await_arrivals(1);
    assert_eq!(counts(&lanes, 'a'), (0, 1));
    drop(elsewhere);
    lanes.task('a').submit(|| ()).unwrap().join().unwrap();
}

#[test]
fn a_task_on_its_caller_lends_its_place_too() {
    let pool = Rig::new(fixed(1).queue_capacity(1).rejection(CallerRuns));
    let lanes = capped(&pool, 2);
    let _other_place = holding(&lanes, 'a');
    let (filler, same) = (pool.submit(|| ()).unwrap(), lanes.clone());
    let parent = lanes.task('a').submit(move || {
        filler.cancel();
        same.task('a').submit(thread_name).unwrap().join().unwrap()
    });
    assert_eq!(parent.unwrap().join().unwrap(), thread_name());
}

#[test]
fn waiting_for_a_later_task_of_ones_own_serial_lane_is_a_clear_panic() {
    let waits: [fn(&Lanes<char>); 4] = [
        |lanes| _ = lanes.task('a').submit(|| ()).unwrap().join(),
        |lanes| _ = wait_any(&[(); 2].map(|()| lanes.task('a').submit(|| ()).unwrap())),
        |lanes| {
            let mut set = TaskSet::new();
            (0..2).for_each(|_| set.insert(lanes.task('a').submit(|| ()).unwrap()));
            set.join_next();
        },
        |lanes| {
            let child = |lanes: Lanes<char>| lanes.task('a').submit(|| ()).unwrap().join();
            let through_b = lanes.task('b').submit_with(lanes.clone(), child).unwrap().join();
            let Err(TaskError::Panicked(panic)) = through_b else { return };
            panic.resume();
        },
    ];
    let pool = Rig::new(fixed(1));
    let lanes = capped(&pool, 1);
    for wait in waits {
        let parent = lanes.task('a').submit_with(lanes.clone(), move |lanes| wait(&lanes));
        let error = parent.unwrap().join().unwrap_err().to_string();
        assert!(error.contains("its own serial lane"), "{error}");
    }
    assert_eq!(pool.at_rest().completed, 6);
}

#[test]
fn caller_runs_only_a_task_that_its_lane_lets_start() {
    let pool = Rig::new(fixed(1).queue_capacity(1).rejection(CallerRuns));
    let lanes = capped(&pool, 1);
    let _gate = holding(&lanes, 'a');
    lanes.task('b').execute(|| ()).unwrap();
    for key in ['a', 'b'] {
        assert_eq!(refusal(lanes.task(key).execute(|| ())), RejectReason::Full);
    }
    let task = lanes.task('c').submit_with(lanes.clone(), |it| (thread_name(), counts(&it, 'c')));
    assert_eq!(task.unwrap().join().unwrap(), (thread_name(), (0, 1)));
    assert_eq!(counts(&lanes, 'c'), (0, 0));
}

#[test]
fn block_on_a_worker_queues_above_capacity_what_may_not_run_in_place() {
    let (pool, log) =
        (Rig::new(fixed(1).queue_capacity(1).rejection(Block::forever())), Log::default());
    let (lanes, inner) = (capped(&pool, 1), log.clone());
    let parent = lanes.task('a').submit_with(lanes.clone(), move |lanes| {
        (1..4).for_each(|n| lanes.task('a').execute(inner.noting(n)).unwrap());
        lanes.task('b').execute(inner.noting(0)).unwrap();
        lanes.queued(&'a')
    });
    assert_eq!((parent.unwrap().join().unwrap(), pool.at_rest().completed), (3, 5));
    assert_eq!(log.take(), [0, 1, 2, 3]);
}

#[test]
fn a_fallback_that_holds_a_serial_lane_panics_if_it_joins_a_later_task() {
    let pool = Rig::new(fixed(1).queue_capacity(1));
    let lanes = pool.lanes::<()>().max_running(1).build().unwrap();
    let (_gate, queued) = (Gate::holding(&pool, 1), pool.submit(|| ()).unwrap());
    let clock = pool.clock.clone();
    let too_slow = move |job, _: &rejection::FullPool<'_>| {
        clock.advance(SECOND);
        rejection::Verdict::RunOnCaller(job)
    };
    let task = lanes.task(()).start_within(MILLI).rejection(too_slow);
    task.execute_or_else(lanes.clone(), drop, move |lanes, _| {
        queued.cancel();
        _ = lanes.task(()).submit(|| ()).unwrap().join();
    });
    assert!(pool.panics.take()[0].contains("serial lane"));
}

/// Submits `wait`, and returns once its worker is asleep.
fn asleep_on_worker<T: Send + 'static>(
    pool: &PoolHandle,
    wait: impl FnOnce() -> T + Send + 'static,
) -> TaskHandle<T> {
    let worker = Log::default();
    let task = pool.submit_with(worker.clone(), |log| (log.push(status_file()), wait()).1);
    eventually(|| worker.len() == 1);
    worker.take()[0].as_deref().map(await_sleep);
    task.unwrap()
}

#[test]
fn a_joiner_whose_task_was_cancelled_does_not_use_up_the_call_for_the_next() {
    let pool = Rig::new(fixed(3).priorities(true));
    let (lanes, elsewhere) = (capped(&pool, 1), Gate::default());
    let (gate, source) = (holding(&lanes, 'a'), CancelSource::new());
    let children =
        [lanes.task('a').token(&source.token()), lanes.task('a')].map(|it| it.submit(|| ()));
    let [first, second] = children.map(|it| asleep_on_worker(&pool, || it.unwrap().join().is_ok()));
    // The workers that come free have something more urgent to do.
    (0..2).for_each(|_| pool.task().priority(1).execute(elsewhere.task()).unwrap());
    source.cancel();
    assert!(!first.join().unwrap());
    drop(gate);
    assert!(second.join().unwrap());
}

#[test]
fn a_worker_that_has_gone_on_from_wait_any_does_not_use_up_the_call_for_a_joiner() {
    let pool = Rig::new(fixed(4).priorities(true));
    let (lanes, [other, elsewhere]) = (capped(&pool, 1), [(); 2].map(|()| Gate::default()));
    let (gate, sooner) = (holding(&lanes, 'a'), pool.submit(other.task()).unwrap());
    other.await_arrivals(1);
    let [first, second] = [(); 2].map(|()| lanes.task('a').submit(|| ()).unwrap());
    let any = asleep_on_worker(&pool, || wait_any(&[first, sooner]));
    let joiner = asleep_on_worker(&pool, || second.join().is_ok());
    // The workers that come free have something more urgent to do.
    (0..3).for_each(|_| pool.task().priority(1).execute(elsewhere.task()).unwrap());
    drop(other);
    assert_eq!(any.join().unwrap(), Some(1));
    drop(gate);
    assert!(joiner.join().unwrap());
}
