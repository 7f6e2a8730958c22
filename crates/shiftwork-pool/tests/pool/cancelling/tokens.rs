//! Tasks that are tied to a token.

use std::sync::mpsc;

use allocation_counter::measure;
use shiftwork_pool::rejection::{Block, CallerRuns};

use super::*;

#[test]
fn queued_tasks_of_every_kind_free_their_places_and_others_stay() {
    for pool in with_each_queue(7).map(Rig::new) {
        let (gate, source, log) = (Gate::holding(&pool, 1), CancelSource::new(), Log::default());
        let (tied, reasons) = (|| pool.task().token(&source.token()), Log::default());
        tied().execute(log.noting("execute")).unwrap();
        tied().try_execute(log.noting("try_execute")).unwrap();
        tied().execute_with(log.noting("execute_with"), |it| it()).unwrap();
        tied().execute_or_else(reasons.clone(), drop, |log, reason| log.push(reason));
        pool.execute(log.noting("other")).unwrap();
        let handles = [tied().submit(|| ()).unwrap(), tied().submit_with((), drop).unwrap()];

        source.cancel();
        assert_eq!((pool.counts().queued, pool.counts().cancelled), (1, 6));
        assert_eq!(handles.map(why), [DropReason::Cancelled; 2]);
        assert_eq!(reasons.take(), [DropReason::Cancelled]);
        (0..6).for_each(|_| pool.try_execute(|| ()).unwrap());
        drop(gate);
        pool.at_rest();
        assert_eq!(log.take(), ["other"]);
    }
}

#[test]
fn only_the_running_tasks_that_are_tied_see_the_token() {
    let (pool, gate, source) = (Rig::new(fixed(3)), Gate::default(), CancelSource::new());
    let (child, other) = (CancelSource::child_of(&source.token()), CancelSource::new());
    let tasks =
        [&source, &child, &other].map(|it| started(pool.task().token(&it.token()), &gate).0);
    let next = pool.submit(is_cancelled).unwrap();
    source.cancel();
    drop(gate);
    assert_eq!(tasks.map(|task| task.join().unwrap()), [true, true, false]);
    assert!(!next.join().unwrap());
}

#[test]
fn cancelling_one_task_leaves_its_source_and_its_siblings_alone() {
    let (pool, gate, source) = (Rig::new(fixed(2)), Gate::default(), CancelSource::new());
    let [one, other] = [(); 2].map(|()| started(pool.task().token(&source.token()), &gate));
    one.0.cancel();
    assert_eq!([one.1, other.1, source.token()].map(|it| it.is_cancelled()), [true, false, false]);
}

#[test]
fn a_child_that_runs_in_place_does_not_see_its_parents_token() {
    let pool = Rig::new(fixed(1).queue_capacity(1).rejection(CallerRuns));
    let (source, handle) = (CancelSource::new(), pool.handle());
    let parent = pool.task().token(&source.token()).submit(move || {
        source.cancel();
        let [queued, on_caller] = [(); 2].map(|()| handle.submit(is_cancelled).unwrap());
        [queued.join().unwrap(), on_caller.join().unwrap(), is_cancelled()]
    });
    assert_eq!(parent.unwrap().join().unwrap(), [false, false, true]);
}

#[test]
fn a_task_whose_token_is_set_already_takes_no_place_under_any_policy() {
    let source = CancelSource::new();
    source.cancel();
    for pool in with_each_policy(|| fixed(1).queue_capacity(1)).map(Rig::new) {
        let _gate = Gate::holding(&pool, 1);
        for queued in [0, 1] {
            let task = pool.task().token(&source.token()).submit(|| ()).unwrap();
            assert_eq!((why(task), pool.counts().queued), (DropReason::Cancelled, queued));
            (queued == 0).then(|| pool.try_execute(|| ()).unwrap());
        }
        assert_eq!((pool.counts().cancelled, pool.counts().evicted), (2, 0));
    }
}

#[test]
fn a_submitter_that_waits_for_room_gets_a_cancelled_task() {
    for pool in with_each_queue(1).map(Rig::new) {
        let (_gate, source) = (Gate::holding(&pool, 1), CancelSource::new());
        pool.execute(|| ()).unwrap();
        let (handle, token) = (pool.handle(), source.token());
        let waiter =
            blocked(move || handle.task().token(&token).rejection(Block::forever()).submit(|| ()));
        source.cancel();
        assert_eq!(why(waiter.join().unwrap().unwrap()), DropReason::Cancelled);
        assert_eq!((pool.counts().queued, pool.counts().cancelled), (1, 1));
    }
}

#[test]
fn tasks_in_lanes_with_priorities_and_deadlines_are_cancelled_once() {
    let pool = Rig::new(fixed(2).priorities(true).start_within(SECOND));
    let lanes = pool.lanes().max_running(1).build().unwrap();
    let (gate, source) = (Gate::default(), CancelSource::new());
    _ = started(lanes.task(0), &gate);
    let tasks = [0, 1, 2].map(|n| lanes.task(0).priority(n).token(&source.token()).submit(|| ()));
    source.cancel();
    assert_eq!(lanes.queued(&0), 0);
    pool.clock.advance(HOUR);
    assert_eq!(tasks.map(|task| why(task.unwrap())), [DropReason::Cancelled; 3]);
    assert_eq!((pool.counts().cancelled, pool.counts().expired), (3, 0));
}

#[test]
fn no_task_starts_while_the_canceller_is_still_on_its_way_to_it() {
    for pool in with_each_queue(1).map(Rig::new) {
        let (gate, cancel) = (Gate::holding(&pool, 1), SlowCancel::new());
        let task = pool.task().token(&cancel.source.token()).submit(|| ()).unwrap();
        let go_on = cancel.begin();
        drop(gate);
        assert_eq!(pool.at_rest().cancelled, 1);
        go_on();
        assert_eq!((why(task), pool.counts().cancelled), (DropReason::Cancelled, 1));
    }
}

#[test]
fn a_worker_that_joins_such_a_task_does_not_wait_for_the_canceller() {
    let (pool, cancel) = (Rig::new(fixed(1)), SlowCancel::new());
    let (give, given) = mpsc::channel::<TaskHandle<()>>();
    let joiner = pool.submit(move || given.recv().unwrap().join()).unwrap();
    let task = pool.task().token(&cancel.source.token()).submit(|| ()).unwrap();
    let go_on = cancel.begin();
    give.send(task).unwrap();
    assert!(joiner.join().unwrap().unwrap_err().is_cancelled());
    go_on();
    assert_eq!(pool.at_rest().cancelled, 1);
}

#[test]
fn a_token_that_a_task_has_seen_set_stays_set() {
    let (pool, gate, cancel) = (Rig::new(fixed(1)), Gate::default(), SlowCancel::new());
    let (task, token) = started(pool.task().token(&cancel.source.token()), &gate);
    let go_on = cancel.begin();
    drop(gate);
    assert!(task.join().unwrap() && token.is_cancelled());
    go_on();
    assert!(token.is_cancelled());
}

#[test]
fn a_tasks_own_token_can_cancel_its_children() {
    let (pool, gate) = (Rig::new(fixed(1)), Gate::default());
    let (parent, token) = started(pool.task(), &gate);
    let source = CancelSource::child_of(&token);
    let children = [token, source.token()].map(|it| pool.task().token(&it).submit(|| ()).unwrap());
    parent.cancel();
    assert_eq!(children.map(why), [DropReason::Cancelled; 2]);
}

#[test]
fn children_that_are_tied_to_a_task_follow_its_group_after_it_has_ended() {
    let (pool, group) = (Rig::new(fixed(2)), CancelSource::new());
    let parent = pool.task().token(&group.token()).submit_with(pool.handle(), |pool| {
        (0..10)
            .for_each(|_| pool.task().token(&CancelToken::current()).execute(await_cancel).unwrap())
    });
    parent.unwrap().join().unwrap();
    group.cancel();
    let counts = pool.at_rest();
    assert!(counts.cancelled >= 8 && counts.cancelled + counts.completed == 11, "{counts:?}");
}

#[test]
fn a_line_of_tasks_that_are_each_tied_to_the_last_keeps_nothing_of_those() {
    let (pool, group) =
        (Rig::new(fixed(1).queue_capacity(0).rejection(CallerRuns)), CancelSource::new());
    let (_gate, last) = (Gate::holding(&pool, 1), std::cell::RefCell::new(group.token()));
    let lengthen = || {
        let task = pool.task().token(&last.borrow()).submit(CancelToken::current);
        last.replace(task.unwrap().join().unwrap());
    };
    assert_eq!(kept_by(lengthen), 0);
    group.cancel();
    assert!(last.borrow().is_cancelled());
}

#[test]
fn a_token_keeps_the_first_reason() {
    let (pool, gate) = (Rig::new(fixed(3)), Gate::default());
    let [cancelled, late, stopped] =
        [HOUR, SECOND, HOUR].map(|it| started(pool.task().run_within(it), &gate));
    cancelled.0.cancel();
    pool.clock.advance(SECOND);
    pool.shutdown_now();
    let reasons = [cancelled.1, late.1, stopped.1].map(|token| token.reason().unwrap());
    assert_eq!(reasons, [CancelReason::Requested, CancelReason::RunLimit, CancelReason::ShutDown]);
}

#[test]
fn every_way_to_cancel_calls_a_callback_that_may_use_the_pool() {
    for way in ["handle", "source", "limit", "shutdown"] {
        let (pool, gate, source) = (Rig::new(fixed(1)), Gate::default(), CancelSource::new());
        let (task, token) = started(pool.task().token(&source.token()).run_within(HOUR), &gate);
        let (handle, calls) = (pool.handle(), Log::default());
        let log = calls.clone();
        let _guard = token.on_cancel(move || log.push((handle.stats().active, thread_name())));
        match way {
            "handle" => assert!(!task.cancel()),
            "source" => source.cancel(),
            "limit" => pool.clock.advance(HOUR),
            _ => drop(pool.shutdown_now()),
        }
        let [(1, thread)] = &calls.take()[..] else { panic!("{way} did not call it once") };
        assert!(if way == "limit" { thread.ends_with("watch") } else { *thread == thread_name() });
        task.cancel();
        source.cancel();
        pool.shutdown_now();
        assert_eq!(calls.len(), 0);
    }
}

/// The bytes that this thread keeps over 100 more rounds.
fn kept_by(round: impl Fn()) -> i64 {
    (0..100).for_each(|_| round());
    measure(|| (0..100).for_each(|_| round())).bytes_current
}

#[test]
fn a_source_keeps_nothing_of_tasks_however_they_end() {
    let pool = Rig::new(fixed(1).queue_capacity(1));
    let (gate, service) = (Gate::default(), CancelSource::new());
    let (parent, parents_token) = started(pool.task(), &gate);
    let tied = || pool.task().token(&service.token());

    assert_eq!(kept_by(|| assert!(tied().submit(|| ()).unwrap().cancel())), 0);
    let by_another_token = || {
        let request = CancelSource::new();
        tied().token(&request.token()).execute(|| ()).unwrap();
        request.cancel();
    };
    assert_eq!(kept_by(by_another_token), 0);
    parent.cancel();
    assert_eq!(kept_by(|| pool.task().token(&parents_token).execute(|| ()).unwrap()), 0);

    pool.execute(|| ()).unwrap();
    assert_eq!(kept_by(|| tied().rejection(CallerRuns).execute(|| ()).unwrap()), 0);
    assert_eq!(kept_by(|| drop(tied().try_execute(|| ()).unwrap_err())), 0);
    assert_eq!(kept_by(|| drop(tied().execute_with((), drop).unwrap_err())), 0);
}

#[test]
fn cancelling_a_group_costs_the_same_for_each_task_however_many_there_are() {
    let steps_each = |tasks: u64| {
        let pool = Rig::new(fixed(1));
        let (_gate, source) = (Gate::holding(&pool, 1), CancelSource::new());
        (0..tasks).for_each(|_| pool.task().token(&source.token()).execute(|| ()).unwrap());
        let before = shiftwork_sync::steps_taken();
        source.cancel();
        assert_eq!(pool.counts().cancelled, tasks);
        (shiftwork_sync::steps_taken() - before) / tasks
    };
    assert!(steps_each(5_000) <= 2 * steps_each(50));
}

#[test]
fn a_tasks_try_submit_ignores_every_policy() {
    for pool in with_each_policy(|| fixed(1).queue_capacity(0)).map(Rig::new) {
        assert_eq!(pool.task().try_submit(|| 7).unwrap().join().unwrap(), 7);
        let _gate = Gate::holding(&pool, 1);
        assert_eq!(refusal(pool.task().try_submit(|| ())), RejectReason::Full);
        let patient = pool.task().rejection(Block::forever());
        assert_eq!(refusal(patient.try_execute(|| ())), RejectReason::Full);
    }
}
