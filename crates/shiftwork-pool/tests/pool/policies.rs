//! Rejection policies, built in and custom.

use std::thread;

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

/// Spares a closure the types of its arguments.
pub(crate) fn policy(
    decide: impl Fn(Job, &FullPool<'_>) -> Verdict + Send + Sync + 'static,
) -> impl RejectionPolicy {
    decide
}

/// A policy that takes the job and puts it in `shelf`.
pub(crate) fn keeping(shelf: &Log<Job>) -> impl RejectionPolicy {
    let shelf = shelf.clone();
    policy(move |job, _| {
        shelf.push(job);
        Verdict::Placed
    })
}

/// A pool with one busy worker and no queue.
fn full(policy: impl RejectionPolicy) -> (Rig, Gate) {
    let pool = Rig::new(fixed(1).queue_capacity(0).rejection(policy));
    let gate = Gate::holding(&pool, 1);
    (pool, gate)
}

#[test]
fn caller_runs_on_the_submitter_and_contains_a_panic() {
    let (pool, _gate) = full(CallerRuns);
    let ran_on = pool.submit(|| thread::current().id()).unwrap();
    assert_eq!(ran_on.try_join().unwrap().unwrap(), thread::current().id());
    pool.execute(|| fail("plain")).unwrap();
    assert!(pool.submit(|| fail("awaited")).unwrap().join().unwrap_err().is_panic());
    assert_eq!(pool.panics.take(), ["plain"]);
    assert_eq!((pool.counts().completed, pool.counts().panicked), (1, 2));
}

#[test]
fn discard_drops_the_new_task_and_tells_its_handle() {
    let ((pool, _gate), dropped) = (full(Discard), Log::default());
    pool.execute(owning(on_drop(dropped.noting(())))).unwrap();
    assert_eq!(why(pool.submit(|| ()).unwrap()), DropReason::Discarded);
    assert_eq!((dropped.len(), pool.counts().discarded), (1, 2));
}

#[test]
fn discard_oldest_evicts_the_head_of_the_queue() {
    for builder in [fixed(1).queue_capacity(2), fixed(1).queue(array(2))] {
        let pool = Rig::new(builder.rejection(DiscardOldest));
        let gate = Gate::holding(&pool, 1);
        let [a, b, c, d] = [1, 2, 3, 4].map(|n| pool.submit(move || n).unwrap());
        assert_eq!([why(a), why(b)], [DropReason::Evicted; 2]);
        drop(gate);
        assert_eq!([c.join().unwrap(), d.join().unwrap()], [3, 4]);
        assert_eq!(pool.at_rest().evicted, 2);
    }
}

#[test]
fn discard_oldest_spares_the_living_while_a_cancelled_task_makes_room() {
    for builder in with_each_queue(2) {
        let pool = Rig::new(builder.rejection(DiscardOldest));
        let _gate = Gate::holding(&pool, 1);
        let [oldest, cancelled] = [(); 2].map(|()| pool.submit(|| ()).unwrap());
        assert!(cancelled.cancel());
        pool.execute(|| ()).unwrap();
        assert!(!oldest.is_finished());
        assert_eq!((pool.counts().evicted, pool.counts().queued), (0, 2));
    }
}

#[test]
fn discard_oldest_never_evicts_a_task_that_a_worker_is_waking_for() {
    let pool = Rig::new(fixed(2).queue_capacity(1).rejection(DiscardOldest));
    pool.prestart().unwrap();
    for _ in 0..50 {
        let gate = Gate::default();
        let handles = [(); 4].map(|()| pool.submit(gate.task()).unwrap());
        drop(gate);
        let ran: Vec<_> = join_all(handles).iter().map(Result::is_ok).collect();
        assert_eq!(ran, [true, true, false, true]);
        pool.wait_idle();
    }
}

#[test]
fn discard_oldest_refuses_when_there_is_nothing_to_evict() {
    let (pool, _gate) = full(DiscardOldest);
    assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
}

#[test]
fn a_policy_sees_the_task_and_the_counts_and_chooses_the_error() {
    let (pool, _gate) = full(policy(|job, pool| {
        assert_eq!((job.info().name(), pool.stats().active), (Some("big"), 1));
        assert!(!pool.is_own_thread() && format!("{pool:?}").contains("active: 1"));
        Verdict::Reject(Rejected::new(job, RejectReason::TooLarge))
    }));
    assert_eq!(refusal(pool.task().name("big").execute(|| ())), RejectReason::TooLarge);
    assert_eq!(pool.counts().rejected, 1);
}

#[test]
fn a_policy_that_panics_costs_only_its_task() {
    let (pool, gate) = full(policy(|job, _| {
        fail("policy");
        Verdict::Discard(job)
    }));
    let fate = Log::default();
    let submit = || pool.execute_or_else(fate.clone(), drop, |log, reason| log.push(reason));
    assert_eq!(panic_of(submit), "policy");
    assert_eq!((fate.take(), pool.counts().discarded), (vec![DropReason::Discarded], 1));
    drop(gate);
    pool.wait_idle();
    assert_eq!(on_worker(&pool, |_| 7), 7);
}

#[test]
fn a_policy_may_call_back_in() {
    let pool = Rig::reentrant(|pool| {
        fixed(1).queue_capacity(0).rejection(policy(move |job, full| {
            assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Full);
            pool.resize(1, full.stats().max_threads + 1).unwrap();
            full.wait_for_room(job, HOUR).into()
        }))
    });
    let _gate = Gate::holding(&pool, 3);
    assert_eq!((pool.counts().threads, pool.counts().rejected), (3, 2));
}

#[test]
fn a_policy_cannot_queue_a_task_after_shutdown() {
    let pool = Rig::reentrant(|pool| {
        fixed(1).queue_capacity(1).rejection(policy(move |job, full| {
            pool.shutdown();
            full.evict_for(job).into()
        }))
    });
    let _gate = Gate::holding(&pool, 1);
    pool.execute(|| ()).unwrap();
    assert_eq!(refusal(pool.execute(|| ())), RejectReason::ShutDown);
    assert_eq!(pool.counts().evicted, 0);
}

#[test]
fn a_custom_policy_cannot_make_a_worker_wait_for_its_own_pool() {
    let waits = policy(|job, pool| pool.wait_for_room(job, HOUR).into());
    let pool = Rig::new(fixed(1).queue_capacity(0).rejection(waits));
    assert_eq!(on_worker(&pool, |pool| refusal(pool.execute(|| ()))), RejectReason::Full);
}

#[test]
fn the_handle_follows_a_job_that_the_policy_keeps() {
    let shelf = Log::default();
    let (pool, _gate) = full(keeping(&shelf));
    let [run, dropped, cancelled] = [1, 2, 3].map(|n| pool.submit(move || n).unwrap());
    assert!(!run.is_finished() && cancelled.cancel());
    let [first, second, third] = shelf.take().try_into().unwrap();
    first.run();
    drop(second);
    third.run();
    assert_eq!(run.join().unwrap(), 1);
    assert_eq!([why(dropped), why(cancelled)], [DropReason::Discarded, DropReason::Cancelled]);
}

#[test]
fn a_policy_can_send_the_overflow_to_another_pool() {
    for spare in [fixed(1), fixed(1).timings(true)] {
        let spare = Rig::new(spare.name("spare"));
        let handle = spare.handle();
        let (pool, _gate) = full(policy(move |job, _| handle.offer(job).into()));
        assert_eq!(on_worker(&pool, |_| thread_name()), "spare-1");

        let busy = Gate::holding(&spare, 1);
        let cancelled = pool.submit(|| fail("cancelled")).unwrap();
        let late = pool.task().start_within(SECOND).submit(|| ()).unwrap();
        assert!(cancelled.cancel());
        pool.clock.advance(HOUR);
        spare.clock.advance(HOUR);
        drop(busy);
        assert_eq!(late.join().unwrap_err().drop_reason(), Some(DropReason::Expired));

        spare.shutdown();
        assert_eq!(pool.execute_with(7, drop).unwrap_err().into_inner(), 7);
    }
}

#[test]
fn an_overflowed_task_may_be_the_last_to_hold_its_pool() {
    let (overflow, freed) = (Rig::new(fixed(1)), Log::default());
    let (target, probed, log) = (overflow.handle(), overflow.handle(), freed.clone());
    let probe = on_drop(move || log.push(probed.stats().threads));
    let forward = policy(move |job, _| {
        let _kept = &probe;
        target.offer(job).into()
    });
    let pool = fixed(1).queue_capacity(0).rejection(forward).build().unwrap();
    let (busy, gate) = (Gate::holding(&pool, 1), Gate::default());
    drop(pool.submit(gate.task()).unwrap());
    drop((busy, pool, gate));
    eventually(|| freed.len() == 1);
    assert_eq!(freed.take(), [1]);
}

#[test]
fn a_policy_can_be_chosen_at_run_time() {
    let policies: [Box<dyn RejectionPolicy>; 2] = [Box::new(Abort), Box::new(Discard)];
    let accepted = policies.map(|policy| {
        let pool = Rig::new(fixed(1).queue_capacity(0).rejection(std::sync::Arc::new(policy)));
        let _gate = Gate::holding(&pool, 1);
        pool.execute(|| ()).is_ok()
    });
    assert_eq!(accepted, [false, true]);
}
