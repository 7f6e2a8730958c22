//! Tasks that borrow.

mod recursion;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::policies::{keeping, policy};
use crate::rig::*;

/// A count on the heap, where a sanitizer sees a late use.
#[derive(Default)]
struct Count(Box<AtomicUsize>);

impl Count {
    fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Borrows the count, and adds to it when dropped.
    fn guard(&self) -> impl Send {
        on_drop(|| self.add())
    }

    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

#[test]
fn tasks_borrow_and_change_local_data() {
    let (pool, mut numbers, step) = (Rig::new(fixed(3)), [1; 3000], 2);
    let first = pool.scope(|scope| {
        numbers.iter_mut().for_each(|n| scope.execute(|| *n += step).unwrap());
        scope.submit(|| &step).unwrap().join().unwrap()
    });
    assert_eq!((*first.unwrap(), numbers), (2, [3; 3000]));
}

#[test]
fn a_scope_waits_for_the_tasks_of_its_tasks() {
    fn split<'scope>(scope: &'scope Scope<'scope, '_>, leaves: &'scope Count, depth: u32) {
        match depth.checked_sub(1) {
            Some(depth) => {
                (0..2).for_each(|_| scope.execute(move || split(scope, leaves, depth)).unwrap())
            }
            None => leaves.add(),
        }
    }
    let count_leaves = |pool: PoolHandle| {
        let leaves = Count::default();
        pool.scope(|scope| split(scope, &leaves, 8)).unwrap();
        leaves.get()
    };
    for pool in [fixed(1), fixed(3)].map(Rig::new) {
        assert_eq!([count_leaves(pool.handle()), on_worker(&pool, count_leaves)], [256; 2]);
    }
}

#[test]
fn scopes_nest_deeper_than_the_pool_has_threads() {
    fn sum(pool: &PoolHandle, numbers: &[u32]) -> u32 {
        let (left, right) = numbers.split_at(numbers.len() / 2);
        if left.is_empty() {
            return right[0];
        }
        let mut sums = [0; 2];
        let halves = sums.iter_mut().zip([left, right]);
        pool.scope(|scope| {
            halves.for_each(|(it, half)| scope.execute(|| *it = sum(pool, half)).unwrap())
        })
        .unwrap();
        sums[0] + sums[1]
    }
    for builder in [fixed(1), fixed(2), fixed(2).queue_capacity(1).rejection(Block::forever())] {
        assert_eq!(sum(&Rig::new(builder), &[1; 200]), 200);
    }
}

#[test]
fn results_are_gone_before_the_scope_returns_even_behind_leaked_handles() {
    let (pool, drops) = (Rig::new(fixed(2)), Count::default());
    pool.scope(|scope| {
        for _ in 0..50 {
            drop(scope.submit(|| drops.guard()).unwrap());
            leak(scope.submit(|| drops.guard()).unwrap());
            // The result of a leaked handle holds another handle.
            leak(scope.submit(|| scope.submit(|| drops.guard()).unwrap()).unwrap());
        }
    })
    .unwrap();
    assert_eq!(drops.get(), 150);
}

#[test]
fn a_scope_waits_for_what_a_leaked_results_destructor_submits() {
    let (pool, runs) = (Rig::new(fixed(1)), Count::default());
    pool.scope(|scope| {
        let result = on_drop(|| scope.execute(|| runs.add()).unwrap());
        leak(scope.submit(|| result).unwrap());
    })
    .unwrap();
    assert_eq!(runs.get(), 1);
}

#[test]
fn the_first_unseen_panic_fails_the_scope_and_the_others_reach_the_handler() {
    let (pool, runs) = (Rig::new(fixed(1)), Count::default());
    let result = pool.scope(|scope| {
        assert!(scope.submit(|| fail("seen")).unwrap().join().unwrap_err().is_panic());
        scope.execute(|| fail("first")).unwrap();
        leak(scope.submit(|| fail("leaked")).unwrap());
        leak(scope.submit(|| on_drop(|| fail("result"))).unwrap());
        scope.execute(|| runs.add()).unwrap();
    });
    assert_eq!(result.unwrap_err().to_string(), "a task panicked: first");
    assert_eq!((pool.panics.sorted(), runs.get()), (vec!["leaked".into(), "result".into()], 1));
}

#[test]
fn a_body_that_panics_still_waits_for_its_tasks() {
    let pool = Rig::new(fixed(1));
    let (gate, handle) = (Gate::holding(&pool, 1), pool.handle());
    let owner = blocked(move || {
        let runs = Count::default();
        let message = panic_of(|| {
            handle.scope(|scope| {
                scope.execute(|| (runs.add(), fail("task")).0).unwrap();
                fail("body");
            })
        });
        (message, runs.get())
    });
    drop(gate);
    assert_eq!(owner.join().unwrap(), ("body".into(), 1));
    assert_eq!(pool.panics.take(), ["task"]);
}

#[test]
fn every_task_runs_in_a_full_pool_under_every_policy() {
    let builder = || fixed(2).queue_capacity(2);
    let refuse = policy(|job, _| Verdict::Reject(Rejected::new(job, RejectReason::Full)));
    let discard = policy(|job, _| Verdict::Discard(job));
    let with_own = [builder().rejection(refuse), builder().rejection(discard)];
    for pool in with_each_policy(builder).into_iter().chain(with_own).map(Rig::new) {
        let runs = Count::default();
        pool.scope(|scope| (0..300).for_each(|_| scope.execute(|| runs.add()).unwrap())).unwrap();
        assert_eq!((runs.get(), pool.at_rest().completed), (300, 300));
    }
}

#[test]
fn an_outside_thread_waits_for_room() {
    let pool = Rig::new(fixed(1).queue_capacity(2));
    let (gate, handle, added) = (Gate::holding(&pool, 1), pool.handle(), Log::default());
    let log = added.clone();
    let owner = blocked(move || {
        handle.scope(|scope| (0..9).for_each(|_| log.push(scope.execute(|| ()).is_ok())))
    });
    eventually(|| pool.stats().waiting_for_room == 1);
    assert_eq!((added.len(), pool.counts().queued), (2, 2));
    drop(gate);
    owner.join().unwrap().unwrap();
}

#[test]
fn a_refusal_fails_the_scope_even_if_it_is_ignored() {
    let (pool, drops) = (Rig::new(fixed(1).queue_capacity(0)), Count::default());
    let gate = Gate::holding(&pool, 1);
    let full = pool.scope(|scope| {
        let refused = scope.task().rejection(Abort).execute(owning(drops.guard()));
        assert_eq!((refusal(refused), drops.get()), (RejectReason::Full, 1));
    });
    assert_eq!(full.unwrap_err().drop_reason(), Some(DropReason::Rejected(RejectReason::Full)));
    drop(gate);

    let pool = Rig::new(fixed(1));
    let gate = Gate::holding(&pool, 1);
    let closed = pool.scope(|scope| {
        scope.execute(|| drops.add()).unwrap();
        pool.shutdown();
        assert_eq!(refusal(scope.execute(|| fail("it ran"))), RejectReason::ShutDown);
        drop(gate);
    });
    let shut_down = Some(DropReason::Rejected(RejectReason::ShutDown));
    assert_eq!((closed.unwrap_err().drop_reason(), drops.get()), (shut_down, 2));
}

#[test]
fn a_refusal_can_leave_the_scope_as_any_error() {
    let (pool, mut numbers) = (Rig::new(fixed(1)), [1, 2]);
    let scoped = pool.scope(|scope| -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(scope.execute(|| numbers.reverse())?)
    });
    assert!(scoped.unwrap().is_ok() && numbers == [2, 1]);
}

#[test]
fn a_discarded_task_fails_the_scope_and_one_cancelled_by_its_handle_does_not() {
    let pool = Rig::new(fixed(1).queue_capacity(1));
    let _gate = Gate::holding(&pool, 1);
    pool.scope(|scope| assert!(scope.submit(|| ()).unwrap().cancel())).unwrap();
    pool.execute(|| ()).unwrap();
    let scoped = pool.scope(|scope| scope.task().rejection(Discard).execute(|| ()).unwrap());
    assert_eq!(scoped.unwrap_err().drop_reason(), Some(DropReason::Discarded));
}

#[test]
fn shutdown_now_drops_scoped_tasks_and_returns_only_the_others() {
    for pool in with_each_queue(9).map(Rig::new) {
        let (_gate, drops) = (Gate::holding(&pool, 1), Count::default());
        let mut returned = Vec::new();
        let result = pool.scope(|scope| {
            scope.execute(owning(drops.guard())).unwrap();
            pool.task().name("static").execute(|| ()).unwrap();
            leak(scope.submit(owning(drops.guard())).unwrap());
            returned = pool.shutdown_now();
        });
        assert_eq!(result.unwrap_err().drop_reason(), Some(DropReason::ShutDown));
        assert!(returned.iter().map(|job| job.info().name()).eq([Some("static")]));
        assert_eq!(drops.get(), 2);
    }
}

#[test]
fn a_queued_closure_that_is_dropped_fails_the_scope_and_is_gone_before_it_returns() {
    type Cause = fn(&Rig);
    let shut_down: Cause = |pool| assert!(pool.shutdown_now().is_empty());
    let causes: [(_, Cause, _); 3] = [
        (fixed(1), shut_down, DropReason::ShutDown),
        (fixed(1).start_within(SECOND), |pool| pool.clock.advance(HOUR), DropReason::Expired),
        (
            fixed(1).queue_capacity(200).rejection(DiscardOldest),
            |pool| (0..200).for_each(|_| pool.execute(|| ()).unwrap()),
            DropReason::Evicted,
        ),
    ];
    for (builder, cause, reason) in causes {
        let (pool, dropped, ran) = (Rig::new(builder), Count::default(), Count::default());
        let _gate = Gate::holding(&pool, 1);
        let scoped = pool.scope(|scope| {
            for _ in 0..75 {
                let (small, large, ran) = (dropped.guard(), (dropped.guard(), [0_u64; 10]), &ran);
                scope.execute(move || (ran.add(), drop(small)).0).unwrap();
                scope.execute(move || (ran.add(), drop(large)).0).unwrap();
            }
            cause(&pool);
        });
        assert_eq!(scoped.unwrap_err().drop_reason(), Some(reason));
        assert_eq!((dropped.get(), ran.get()), (150, 0));
    }
}

#[test]
fn a_scope_finds_its_closures_counted() {
    let pool = Rig::new(fixed(2));
    for _ in 0..200 {
        let ran = Count::default();
        pool.scope(|scope| (0..13).for_each(|_| scope.execute(|| ran.add()).unwrap())).unwrap();
        assert_eq!((ran.get(), pool.counts().completed % 13), (13, 0));
    }
}

#[test]
fn no_pool_hands_out_a_scoped_task_that_overflowed_into_it() {
    for spare in [fixed(1), fixed(1).timings(true)].map(Rig::new) {
        let handle = spare.handle();
        let overflow = policy(move |job, _| handle.offer(job).into());
        let pool = Rig::new(fixed(1).queue_capacity(0).rejection(overflow));
        let _gates = (Gate::holding(&pool, 1), Gate::holding(&spare, 1));
        let result = pool.scope(|scope| {
            scope.execute(|| ()).unwrap();
            assert_eq!(spare.shutdown_now().len(), 0);
        });
        assert_eq!(result.unwrap_err().drop_reason(), Some(DropReason::ShutDown));
    }
}

#[test]
fn a_scope_waits_for_a_job_that_a_policy_keeps() {
    let shelf = Log::default();
    let pool = Rig::new(fixed(1).queue_capacity(0).rejection(keeping(&shelf)));
    let (_gate, handle) = (Gate::holding(&pool, 1), pool.handle());
    let owner = blocked(move || {
        let mut runs = 0;
        handle.scope(|scope| scope.execute(|| runs += 1).unwrap()).map(|()| runs)
    });
    eventually(|| shelf.len() == 1);
    shelf.take().into_iter().for_each(Job::run);
    assert_eq!(owner.join().unwrap().unwrap(), 1);
}

#[test]
fn the_job_of_a_cancelled_task_may_outlive_the_scope_and_does_nothing() {
    let (shelf, alive) = (Log::default(), Arc::new(()));
    let pool = Rig::new(fixed(1).queue_capacity(0).rejection(keeping(&shelf)));
    let _gate = Gate::holding(&pool, 1);
    let (drops, held) = (Count::default(), Arc::clone(&alive));
    let task = owning((drops.guard(), held));
    pool.scope(|scope| assert!(scope.submit(task).unwrap().cancel())).unwrap();
    assert_eq!((drops.get(), Arc::strong_count(&alive)), (1, 1));
    drop(drops);
    shelf.take().into_iter().for_each(Job::run);
}

#[test]
fn a_scoped_handle_offers_every_wait() {
    let (pool, gate) = (Rig::new(fixed(2)), Gate::default());
    pool.scope(|scope| {
        let slow = scope.submit(gate.task()).unwrap();
        let slow = slow.try_join().unwrap_err().join_timeout(MILLI).unwrap_err();
        let handles = [slow, scope.submit(|| ()).unwrap()];
        assert_eq!(wait_any(&handles), Some(1));
        assert_eq!(handles.each_ref().map(ScopedHandle::is_finished), [false, true]);
        drop(gate);
        assert!(join_all(handles).iter().all(Result::is_ok));
    })
    .unwrap();
}
