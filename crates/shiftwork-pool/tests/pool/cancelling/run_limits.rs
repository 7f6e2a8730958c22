//! `run_within`.

use shiftwork_pool::rejection::CallerRuns;

use super::*;

#[test]
fn the_limit_counts_from_the_start_and_the_result_is_still_the_tasks() {
    for pool in with_each_queue(1).map(Rig::new) {
        let (ahead, gate, tokens) = (Gate::holding(&pool, 1), Gate::default(), Log::default());
        let (log, wait) = (tokens.clone(), gate.task());
        let task = pool.task().run_within(SECOND).submit(move || {
            log.push(CancelToken::current());
            wait();
            "late, but mine"
        });
        pool.clock.advance(HOUR);
        drop(ahead);
        gate.await_arrivals(1);
        let token = tokens.take().remove(0);

        pool.clock.advance(SECOND - NANO);
        assert!(!token.is_cancelled());
        pool.clock.advance(NANO);
        assert!(token.is_cancelled());
        drop(gate);
        assert_eq!(task.unwrap().join().unwrap(), "late, but mine");
        assert_eq!(pool.at_rest().completed, 2);
    }
}

#[test]
fn each_task_has_its_own_limit_beside_lanes_and_start_deadlines() {
    let (pool, gate) = (Rig::new(fixed(3).priorities(true)), Gate::default());
    let lanes = pool.lanes().build().unwrap();
    let limited = |n: u32| lanes.task(n).priority(1).start_within(MILLI).run_within(n * SECOND);
    let tokens = [3, 1, 2].map(|n| started(limited(n), &gate).1);
    for expected in [[false, true, false], [false, true, true], [true; 3]] {
        pool.clock.advance(SECOND);
        assert_eq!(tokens.each_ref().map(CancelToken::is_cancelled), expected);
    }
}

#[test]
fn the_limit_of_a_task_that_has_ended_or_panicked_hits_nobody() {
    let (pool, gate) = (Rig::new(fixed(1)), Gate::default());
    let ended =
        pool.task().run_within(SECOND).submit(CancelToken::current).unwrap().join().unwrap();
    pool.task().run_within(SECOND).submit(|| fail("oops")).unwrap().join().unwrap_err();
    let (_, next) = started(pool.task(), &gate);
    pool.clock.advance(HOUR);
    assert!(!ended.is_cancelled() && !next.is_cancelled());
}

#[test]
fn a_late_task_does_not_lift_the_limit_of_another() {
    let (pool, gate, late_gate) = (Rig::new(fixed(2)), Gate::default(), Gate::default());
    let (late, _) = started(pool.task().run_within(SECOND), &late_gate);
    pool.clock.advance(SECOND);
    let (_, token) = started(pool.task().run_within(SECOND), &gate);
    drop(late_gate);
    assert!(late.join().unwrap());
    pool.clock.advance(SECOND);
    assert!(token.is_cancelled());
}

#[test]
fn zero_is_at_once_and_too_long_is_never() {
    let (pool, gate) = (Rig::new(fixed(1)), Gate::default());
    assert!(pool.task().run_within(Duration::ZERO).submit(is_cancelled).unwrap().join().unwrap());
    let (_, token) = started(pool.task().run_within(Duration::MAX), &gate);
    pool.clock.advance(1_000_000 * HOUR);
    assert!(!token.is_cancelled());
}

#[test]
fn the_limit_holds_during_a_graceful_shutdown() {
    let (pool, gate) = (Rig::new(fixed(1)), Gate::default());
    let wait = gate.task();
    let ahead = Gate::holding(&pool, 1);
    pool.task().run_within(SECOND).execute(move || (wait(), await_cancel()).0).unwrap();
    pool.shutdown();
    drop(ahead);
    gate.await_arrivals(1);
    drop(gate);
    pool.clock.advance(SECOND);
    assert!(pool.await_termination(HOUR));
}

#[test]
fn the_limit_holds_in_real_time_wherever_the_task_runs() {
    let pool = Rig::in_real_time(fixed(1).queue_capacity(1).rejection(CallerRuns));
    let parent_was_hit = on_worker(&pool, |pool| {
        let limited = || pool.task().run_within(MILLI).submit(await_cancel).unwrap();
        let (queued, on_caller) = (limited(), limited());
        assert!(on_caller.is_finished());
        queued.join().unwrap();
        is_cancelled()
    });
    assert!(!parent_was_hit);
    crate::awaiting::Polled::new(pool.task().run_within(MILLI).run(await_cancel)).finish().unwrap();
}
