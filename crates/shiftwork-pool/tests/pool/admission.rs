//! What is accepted, and what a refusal gives back.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

#[test]
fn racing_submitters_get_in_exactly_max_plus_capacity_tasks() {
    for (growth, capacity) in GROWTHS.into_iter().flat_map(|it| [(it, 0), (it, 1), (it, 1500)]) {
        let pool = Rig::new(sized(1, 3).growth(growth).queue_capacity(capacity));
        // The second round finds idle workers.
        for _ in 0..2 {
            let gate = Gate::default();
            let submit = || (0..500).filter(|_| pool.execute(gate.task()).is_ok()).count();
            let accepted = thread::scope(|scope| {
                [(); 4].map(|()| scope.spawn(submit)).map(|thread| thread.join().unwrap())
            });
            assert_eq!(accepted.iter().sum::<usize>(), 3 + capacity);
            gate.await_arrivals(3);
            drop(gate);
            pool.wait_idle();
        }
    }
}

#[test]
fn one_worker_runs_tasks_in_arrival_order() {
    for pool in with_each_queue(3000).map(Rig::new) {
        let (gate, ran) = (Gate::holding(&pool, 1), Log::default());
        (0..3000).for_each(|n| pool.execute(ran.noting(n)).unwrap());
        drop(gate);
        pool.wait_idle();
        assert_eq!(ran.take(), Vec::from_iter(0..3000));
    }
}

#[test]
fn back_pressure_bounds_the_closures_alive() {
    for capacity in [0, 1, 64] {
        let pool = Rig::new(fixed(2).queue_capacity(capacity).rejection(Block::forever()));
        let buffer = Arc::new(());
        for _ in 0..1000 {
            pool.execute(owning(Arc::clone(&buffer))).unwrap();
            assert!(Arc::strong_count(&buffer) - 1 <= 2 + capacity);
        }
        assert_eq!(pool.at_rest().completed, 1000);
    }
}

#[test]
fn blocking_timed_and_non_blocking_submits_work_under_any_policy() {
    for pool in with_each_policy(|| fixed(1).queue_capacity(0)).map(Rig::new) {
        let gate = Gate::holding(&pool, 1);
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Full);
        assert_eq!(refusal(pool.try_submit(|| ())), RejectReason::Full);
        assert_eq!(refusal(pool.offer(Job::new(|| ()))), RejectReason::Full);

        let started = Instant::now();
        let timed = pool.task().rejection(Block::at_most(3 * MILLI)).execute(|| ());
        assert_eq!(refusal(timed), RejectReason::TimedOut);
        assert!(started.elapsed() >= 3 * MILLI);

        let handle = pool.handle();
        let submitter = blocked(move || handle.task().rejection(Block::forever()).submit(|| 7));
        assert!(!submitter.is_finished());
        drop(gate);
        assert_eq!(submitter.join().unwrap().unwrap().join().unwrap(), 7);
    }
}

#[test]
fn idle_workers_count_as_room_before_they_wake() {
    for growth in GROWTHS {
        for builder in [fixed(4).queue_capacity(1), fixed(4).queue(array(1))] {
            let pool = Rig::new(builder.growth(growth));
            pool.prestart().unwrap();
            for _ in 0..50 {
                let gate = Gate::default();
                (0..5).for_each(|_| pool.execute(gate.task()).unwrap());
                assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
                drop(gate);
                pool.wait_idle();
            }
        }
    }
}

#[test]
fn a_worker_is_free_by_the_time_its_handle_resolves() {
    for growth in GROWTHS {
        let pool = Rig::new(fixed(1).queue_capacity(0).growth(growth));
        for round in 1..=1000 {
            let handle = pool
                .submit(move || {
                    if round % 9 == 0 {
                        fail("task")
                    }
                })
                .unwrap();
            assert_eq!(handle.join().is_err(), round % 9 == 0);
        }
        assert_eq!(pool.counts().active, 0);
    }
}

#[test]
fn a_blocked_submitter_replaces_a_worker_that_retires_at_once() {
    let builder = || sized(0, 1).keep_alive(Duration::ZERO).rejection(Block::forever());
    let pool = Rig::new(builder().queue_capacity(0));
    let gate = Gate::holding(&pool, 1);
    let submitters = [(); 3].map(|()| pool.handle()).map(|it| blocked(move || it.execute(|| ())));
    drop(gate);
    submitters.into_iter().for_each(|submitter| submitter.join().unwrap().unwrap());
    assert_eq!(pool.at_rest().completed, 4);
}

#[test]
fn many_blocked_submitters_all_get_through() {
    for builder in with_each_queue(1).into_iter().chain([sized(0, 3).queue_capacity(0)]) {
        let pool = Rig::new(builder.rejection(Block::forever()));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..250).for_each(|_| pool.execute(|| ()).unwrap()));
            }
        });
        assert_eq!(pool.at_rest().completed, 1000);
    }
}

#[test]
fn cancelling_makes_room_for_blocked_submitters() {
    for builder in with_each_queue(2) {
        let pool = Rig::new(builder.rejection(Block::forever()));
        let _gate = Gate::holding(&pool, 1);
        let queued = [(); 2].map(|()| pool.submit(|| ()).unwrap());
        let waiting = [(); 2].map(|()| pool.handle()).map(|it| blocked(move || it.execute(|| ())));
        assert!(queued.iter().all(TaskHandle::cancel));
        waiting.into_iter().for_each(|submitter| submitter.join().unwrap().unwrap());
        assert_eq!(pool.counts().queued, 2);
    }
}

#[test]
fn a_worker_runs_the_child_for_which_its_own_pool_has_no_room() {
    for policy in [Block::forever(), Block::at_most(HOUR)] {
        let (pool, ran) = (Rig::new(fixed(1).queue_capacity(1).rejection(policy)), Log::default());
        let children = [ran.noting("queued"), ran.noting("surplus")];
        on_worker(&pool, |pool| children.map(|child| pool.execute(child).unwrap()));
        pool.wait_idle();
        assert_eq!(ran.take(), ["surplus", "queued"]);
    }
}

#[test]
fn a_worker_waits_for_room_in_another_pool() {
    let other = Rig::new(fixed(1).queue_capacity(0).rejection(Block::at_most(MILLI)));
    let (_gate, handle) = (Gate::holding(&other, 1), other.handle());
    let reason = on_worker(&Rig::new(fixed(1)), move |_| refusal(handle.execute(|| ())));
    assert_eq!(reason, RejectReason::TimedOut);
}

#[test]
fn a_refusal_gives_back_the_job_or_the_callers_own_value() {
    let pool = Rig::new(fixed(1).queue_capacity(0));
    let (gate, ran) = (Gate::holding(&pool, 1), Log::default());
    assert_eq!(pool.execute_with(vec![1], drop).unwrap_err().into_inner(), [1]);
    assert_eq!(pool.submit_with(vec![2], drop).unwrap_err().into_inner(), [2]);
    pool.submit(ran.noting("by hand")).unwrap_err().into_inner().run();
    let job = pool.execute(ran.noting("again")).unwrap_err().into_inner();
    drop(gate);
    pool.wait_idle();
    pool.offer(job).unwrap();
    assert_eq!(pool.at_rest().rejected, 4);
    assert_eq!(ran.take(), ["by hand", "again"]);
}

#[test]
fn the_fallback_gets_the_value_whenever_the_task_does_not() {
    let (pool, fates) = (Rig::new(fixed(1).queue_capacity(1)), Log::default());
    let send = |task: TaskBuilder<'_>, id: u8| {
        let fallback = |(id, log): (u8, Log<_>), reason| log.push((id, Some(reason)));
        task.execute_or_else((id, fates.clone()), |(id, log)| log.push((id, None)), fallback);
    };
    send(pool.task(), 0);
    pool.wait_idle();
    let _gate = Gate::holding(&pool, 1);
    send(pool.task(), 1);
    send(pool.task(), 2);
    send(pool.task().rejection(Discard), 3);
    send(pool.task().rejection(DiscardOldest).start_within(SECOND), 4);
    pool.clock.advance(HOUR);
    send(pool.task(), 5);
    send(pool.task().priority(1), 6);
    drop(pool.shutdown_now());
    send(pool.task(), 7);

    let rejected = |reason| Some(DropReason::Rejected(reason));
    let expected = [
        (0, None),
        (2, rejected(RejectReason::Full)),
        (3, Some(DropReason::Discarded)),
        (1, Some(DropReason::Evicted)),
        (4, Some(DropReason::Expired)),
        (6, rejected(RejectReason::NoPriorities)),
        (5, Some(DropReason::ShutDown)),
        (7, rejected(RejectReason::ShutDown)),
    ];
    assert_eq!(fates.take(), expected);
}

#[test]
fn a_fallback_that_panics_is_reported() {
    let pool = Rig::new(fixed(1));
    pool.shutdown();
    pool.execute_or_else((), drop, |(), _| fail("fallback"));
    assert_eq!(pool.panics.take(), ["fallback"]);
}

#[test]
fn an_offered_job_is_counted_by_its_own_fate_whatever_the_pool_watches() {
    for pool in [fixed(1), fixed(1).timings(true).track_tasks(true)].map(Rig::new) {
        let gate = Gate::holding(&pool, 1);
        let [fine, panics, cancelled] = [false, true, false].map(|panics| {
            let (job, handle) = Job::with_handle(move || {
                if panics {
                    fail("task")
                }
            });
            pool.offer(job).unwrap();
            handle
        });
        pool.offer(Job::new(|| fail("plain"))).unwrap();
        assert!(cancelled.cancel());
        drop(gate);
        assert!(fine.join().is_ok() && panics.join().unwrap_err().is_panic());
        let stats = pool.at_rest();
        assert_eq!((stats.completed, stats.panicked, stats.cancelled), (2, 2, 1));
        assert_eq!(pool.panics.take(), ["plain"]);
    }
}
