//! A future follows the policy that is given to its task, and blocks no thread for it.

use shiftwork_pool::rejection::*;

use super::*;

fn reason<T: std::fmt::Debug>(result: Result<T, TaskError>) -> DropReason {
    result.unwrap_err().drop_reason().unwrap()
}

#[test]
fn abort_makes_a_full_pool_an_error_at_the_first_poll() {
    for (pool, capacity) in queues_of_one_and_none() {
        let (gate, task) = (fill(&pool, capacity), || pool.task().rejection(Abort));
        let full = RejectReason::Full;
        assert_eq!(reason(Polled::new(task().run(|| ())).ready()), DropReason::Rejected(full));
        assert_eq!(refusal(Polled::new(task().submit_async(|| ())).ready()), full);
        drop(gate);
        assert_eq!(pool.at_rest().rejected, 2);
        assert_eq!(Polled::new(task().run(|| 7)).finish().unwrap(), 7);
    }
}

#[test]
fn the_discards_drop_the_new_task_or_the_oldest() {
    for pool in with_each_queue(1).map(Rig::new) {
        let gate = Gate::holding(&pool, 1);
        let oldest = Polled::pending(pool.run(|| ()));
        let discarded = Polled::new(pool.task().rejection(Discard).run(|| ()));
        assert_eq!(reason(discarded.finish()), DropReason::Discarded);
        let evictor = Polled::pending(pool.task().rejection(DiscardOldest).run(|| 7));
        assert_eq!(reason(oldest.woken()), DropReason::Evicted);
        drop(gate);
        assert_eq!(evictor.woken().unwrap(), 7);
    }
}

#[test]
fn a_timed_block_limits_only_the_wait_for_room() {
    for (pool, capacity) in queues_of_one_and_none() {
        let (gate, second) = (fill(&pool, capacity), Gate::default());
        let within = |limit| pool.task().rejection(Block::at_most(limit));
        let run = Polled::pending(within(SECOND).run(|| ()));
        let submit = Polled::pending(within(SECOND).submit_async(|| ()));
        let patient = Polled::pending(within(2 * SECOND).run(second.task()));
        assert!(Polled::new(within(std::time::Duration::ZERO).run(|| ())).ready().is_err());
        pool.clock.advance(SECOND - NANO);
        assert!(!run.was_woken());
        pool.clock.advance(NANO);
        assert_eq!(reason(run.woken()), DropReason::Rejected(RejectReason::TimedOut));
        assert_eq!(refusal(submit.woken()), RejectReason::TimedOut);
        drop(gate);
        second.await_arrivals(1);
        pool.clock.advance(HOUR);
        drop(second);
        patient.woken().unwrap();
    }
}

#[test]
fn caller_runs_is_an_error_even_while_there_is_room() {
    let pool = Rig::new(fixed(1).queue_capacity(0));
    let refused = DropReason::Rejected(RejectReason::CallerCannotRun);
    assert_eq!(reason(Polled::new(pool.task().rejection(CallerRuns).run(|| ())).ready()), refused);
    let _gate = Gate::holding(&pool, 1);
    let own = |job, _: &FullPool<'_>| Verdict::RunOnCaller(job);
    assert_eq!(reason(Polled::new(pool.task().rejection(own).run(|| ())).ready()), refused);
}

#[test]
fn a_users_policy_that_waits_for_room_leaves_the_waiting_to_the_future() {
    let pool = Rig::new(fixed(1).queue_capacity(0));
    let gate = Gate::holding(&pool, 1);
    let waits = |job, pool: &FullPool<'_>| Verdict::from(pool.wait_for_room(job, HOUR));
    let run = Polled::pending(pool.task().rejection(waits).run(|| 7));
    drop(gate);
    assert_eq!(run.woken().unwrap(), 7);
}

#[test]
fn the_futures_have_types_that_can_be_named() {
    let pool = Rig::new(fixed(1));
    let runs: [Run<u8>; 2] = [pool.run(|| 1), pool.task().run(|| 2)];
    let submit: SubmitAsync<u8> = pool.submit_async(|| 3);
    assert_eq!(runs.map(|run| Polled::new(run).finish().unwrap()), [1, 2]);
    assert_eq!(Polled::new(submit).finish().unwrap().join().unwrap(), 3);
}

#[test]
fn only_with_the_feature_is_a_task_inside_the_runtime_that_polled_it() {
    let pool = Rig::new(fixed(1));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let is_inside = || tokio::runtime::Handle::try_current().is_ok();
    assert_eq!(runtime.block_on(pool.run(is_inside)).unwrap(), cfg!(feature = "tokio"));
    let handle = runtime.block_on(pool.submit_async(is_inside)).unwrap();
    assert_eq!(handle.join().unwrap(), cfg!(feature = "tokio"));
    assert!(!pool.submit(is_inside).unwrap().join().unwrap());
}
