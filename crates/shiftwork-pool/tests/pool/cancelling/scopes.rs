//! `try_scope`, and the options of scoped tasks.

use std::sync::mpsc;

use shiftwork_blocking_queue::{ArrayQueue, BlockingQueue};
use shiftwork_pool::rejection::{Abort, Block, CallerRuns};

use super::*;

type Attempt = Result<(), &'static str>;

fn succeeding(task: impl FnOnce()) -> Attempt {
    task();
    Ok(())
}

#[test]
fn without_a_failure_every_task_runs_and_the_body_gives_the_value() {
    for pool in with_each_queue(2).map(|it| Rig::new(it.rejection(Block::forever()))) {
        let mut numbers = [0; 20];
        let value = pool.try_scope(|scope| {
            for number in &mut numbers {
                scope.execute(move || succeeding(|| *number += 1));
            }
            Ok("done")
        });
        assert_eq!((value.unwrap(), numbers), (Ok("done"), [1; 20]));
    }
}

#[test]
fn tasks_may_borrow_whatever_the_error_type_is() {
    let (pool, text) = (Rig::new(fixed(1)), String::from("x"));
    let boxed = pool.try_scope(|scope| -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        scope.execute(|| Ok(text.parse::<u8>().map(drop)?));
        Ok(())
    });
    let borrowed = pool.try_scope(|scope| {
        scope.execute(|| Err(text.as_str()));
        Ok(())
    });
    assert_eq!(borrowed.unwrap(), Err("x"));
    drop(text);
    assert_eq!(boxed.unwrap().unwrap_err().to_string(), "invalid digit found in string");
}

/// One task runs and one is queued when `failure` comes. The running one then fails too.
fn stopped_by(failure: fn() -> Attempt, is_in_body: bool) -> Result<Attempt, TaskError> {
    let (pool, gate, ran) = (Rig::new(fixed(2)), Gate::default(), Log::default());
    let (started, wait) = (Log::default(), gate.task());
    let _queued_never_run = on_drop(|| assert_eq!((ran.len(), pool.at_rest().cancelled), (0, 2)));
    pool.try_scope(|scope| {
        scope.execute(|| (started.push(()), await_cancel(), Err("second")).2);
        scope.execute(|| (wait(), if is_in_body { succeeding(await_cancel) } else { failure() }).1);
        gate.await_arrivals(1);
        eventually(|| started.len() == 1);
        scope.execute(|| succeeding(ran.noting(())));
        drop(gate);
        if is_in_body {
            scope.execute(|| succeeding(ran.noting(())));
            return failure();
        }
        scope.token().sleep(Duration::MAX).unwrap_err();
        scope.execute(|| succeeding(ran.noting(())));
        Err("third")
    })
}

#[test]
fn the_first_error_cancels_the_rest_and_is_the_result() {
    for is_in_body in [false, true] {
        assert_eq!(stopped_by(|| Err("first"), is_in_body).unwrap(), Err("first"));
    }
}

#[test]
fn the_first_panic_cancels_the_rest_and_is_the_result() {
    let panics = || succeeding(|| fail("first"));
    let Err(TaskError::Panicked(panic)) = stopped_by(panics, false) else { panic!("no panic") };
    assert_eq!(panic.message(), Some("first"));
    assert_eq!(panic_of(|| stopped_by(panics, true)), "first");
}

#[test]
fn a_panic_after_the_first_error_goes_to_the_handler() {
    let (pool, started) = (Rig::new(fixed(1)), Log::default());
    let result = pool.try_scope(|scope| {
        scope.execute(|| succeeding(|| (started.push(()), await_cancel(), fail("late")).0));
        eventually(|| started.len() == 1);
        Attempt::Err("first")
    });
    assert_eq!((result.unwrap(), pool.panics.take()), (Err("first"), vec!["late".to_owned()]));
}

#[test]
fn a_task_that_is_refused_or_expires_stops_the_scope() {
    let pool = Rig::new(fixed(1).queue_capacity(2));
    let _gate = Gate::holding(&pool, 1);
    let refused = pool.try_scope(|scope| {
        (0..3).for_each(|_| scope.task().rejection(Abort).execute(|| Ok(())));
        Attempt::Ok(())
    });
    assert_eq!(refused.unwrap_err().drop_reason(), Some(DropReason::Rejected(RejectReason::Full)));

    let expired = pool.try_scope(|scope| {
        scope.execute(|| Ok(()));
        scope.task().start_within(SECOND).execute(|| Ok(()));
        pool.clock.advance(HOUR);
        Attempt::Ok(())
    });
    assert_eq!(expired.unwrap_err().drop_reason(), Some(DropReason::Expired));
    assert_eq!(pool.counts().cancelled, 3);
}

#[test]
fn a_failure_frees_a_body_that_waits_for_room() {
    let pool = Rig::new(fixed(1).queue_capacity(0));
    let (gate, handle) = (Gate::default(), pool.handle());
    let wait = gate.task();
    let body = blocked(move || {
        handle.try_scope(|scope| {
            scope.execute(|| (wait(), Err("first")).1);
            while !scope.token().is_cancelled() {
                scope.execute(|| succeeding(|| fail("it ran")));
            }
            Ok(())
        })
    });
    drop(gate);
    assert_eq!(body.join().unwrap().unwrap(), Err("first"));
}

#[test]
fn scopes_that_stop_can_nest_on_one_worker() {
    let pool = Rig::new(fixed(1));
    let results = on_worker(&pool, |pool| {
        let ran = Log::default();
        let outer = pool.try_scope(|outer| {
            outer.execute(|| {
                let inner = pool.try_scope(|inner| {
                    for it in [Ok(()), Err("inner"), Ok(())] {
                        let note = ran.noting(it);
                        inner.execute(move || (note(), it).1);
                    }
                    Ok(())
                });
                succeeding(ran.noting(inner.unwrap()))
            });
            outer.execute(|| succeeding(ran.noting(Ok(()))));
            Attempt::Ok(())
        });
        (outer.unwrap(), ran.take())
    });
    assert_eq!(results, (Ok(()), vec![Ok(()), Err("inner"), Err("inner"), Ok(())]));
}

#[test]
fn a_scope_on_a_worker_drops_a_task_that_its_canceller_has_yet_to_reach() {
    let (pool, cancel, log) = (Rig::new(fixed(1)), SlowCancel::new(), Log::default());
    let (gate, token, (tell, returned)) = (Gate::default(), cancel.source.token(), mpsc::channel());
    let (wait, handle, seen) = (gate.task(), pool.handle(), log.clone());
    let closure = owning(on_drop(log.noting("dropped")));
    let owner = move || {
        handle
            .scope(|scope| (scope.task().token(&token).execute(closure).unwrap(), wait()))
            .unwrap_err();
        tell.send(seen.take()).unwrap();
    };
    pool.execute(owner).unwrap();
    gate.await_arrivals(1);
    let go_on = cancel.begin();
    drop(gate);
    assert_eq!(returned.recv().unwrap(), ["dropped"]);
    go_on();
    assert_eq!((pool.at_rest().cancelled, log.len()), (1, 0));
}

#[test]
fn scoped_tasks_have_names_weights_and_priorities() {
    let seen = Log::default();
    let log = seen.clone();
    let note = move |it: &TaskInfo| {
        let is_here = it.location().is_some_and(|at| at.file() == file!());
        it.name().into_iter().for_each(|name| log.push((name.to_owned(), it.weight(), is_here)));
    };
    let pool = Rig::new(fixed(1).priorities(true).before_task(note));
    let gate = Gate::holding(&pool, 1);
    let scoped = pool.scope(|scope| {
        scope.task().name("low").weight(3).execute(|| ()).unwrap();
        scope.task().name("high").priority(1).execute(|| ()).unwrap();
        drop(gate);
    });
    scoped.unwrap();
    assert_eq!(seen.take(), [("high".to_owned(), 0, true), ("low".to_owned(), 3, true)]);
}

#[test]
fn scoped_tasks_have_tokens_deadlines_limits_and_policies() {
    let pool = Rig::new(fixed(1).queue_capacity(2));
    let (_gate, source) = (Gate::holding(&pool, 1), CancelSource::new());
    let scoped = pool.scope(|scope| {
        let tied = scope.task().token(&source.token()).submit(|| ()).unwrap();
        let hasty = scope.task().start_within(SECOND).submit(|| ()).unwrap();
        let here =
            scope.task().rejection(CallerRuns).run_within(Duration::ZERO).submit(is_cancelled);
        assert!(here.unwrap().join().unwrap());

        source.cancel();
        pool.clock.advance(HOUR);
        [tied, hasty].map(|task| task.join().unwrap_err().drop_reason().unwrap())
    });
    assert_eq!(scoped.unwrap(), [DropReason::Cancelled, DropReason::Expired]);
    let urgent = pool.scope(|scope| {
        assert_eq!(refusal(scope.task().priority(1).execute(|| ())), RejectReason::NoPriorities);
    });
    assert!(urgent.is_err());
}

#[test]
fn handles_give_values_and_a_tasks_error_goes_to_the_scope() {
    let pool = Rig::new(fixed(2));
    let sum = pool.try_scope(|scope| {
        let handles = [1, 2].map(|n| scope.submit(move || Ok::<_, ()>(n)));
        Ok(join_all(handles).into_iter().flatten().sum::<u8>())
    });
    assert_eq!(sum.unwrap(), Ok(3));

    let failed = pool.try_scope(|scope| {
        let waiting = scope.submit(|| succeeding(await_cancel));
        let failing = scope.submit(|| Attempt::Err("first"));
        _ = waiting.join();
        assert_eq!(scope.token().reason(), Some(CancelReason::ScopeFailed));
        failing.join().map_err(|_| "second")
    });
    assert_eq!(failed.unwrap(), Err("first"));
}

#[test]
fn a_panic_stops_the_scope_before_its_handle_is_joined() {
    let pool = Rig::new(fixed(2));
    let run = |joins: bool| {
        pool.try_scope(|scope| {
            let waiting = scope.submit(|| succeeding(await_cancel));
            let failing = scope.submit(|| succeeding(|| fail("first")));
            _ = waiting.join();
            if joins { failing.join().map_err(|_| "seen") } else { Ok(()) }
        })
    };
    assert_eq!(run(true).unwrap(), Err("seen"));
    assert!(run(false).unwrap_err().is_panic());
}

#[test]
fn an_items_error_stops_an_endless_map_whose_first_item_is_stuck() {
    for is_batched in [false, true] {
        let pool = Rig::new(fixed(2));
        let failed = pool.try_scope(|scope| {
            let map = scope.map(0.., |n: u64| match n {
                0 => succeeding(await_cancel),
                2 => Err("first"),
                _ => Ok(()),
            });
            if is_batched { map.batched() } else { map }.last().unwrap().map_err(|_| "second")
        });
        assert_eq!(failed.unwrap(), Err("first"));
    }
}

/// What comes of an endless writer and `reader`, which share a borrowed queue.
fn pipeline(
    pool: &PoolHandle,
    reader: impl FnOnce(&ArrayQueue<u8>) -> Attempt + Send,
) -> Result<Attempt, TaskError> {
    let queue = ArrayQueue::new(1);
    pool.try_scope(|scope| {
        let stage = || scope.task().on_end_or_cancel(|| queue.close());
        stage().execute(|| std::iter::repeat(0).try_for_each(|n| queue.push(n)).or(Err("closed")));
        stage().execute(|| reader(&queue));
        Ok(())
    })
}

#[test]
fn a_stage_that_fails_frees_the_other_and_its_failure_is_the_result() {
    let pool = Rig::new(fixed(2));
    assert_eq!(
        pipeline(&pool, |queue| queue.pop().map_or(Ok(()), |_| Err("first"))).unwrap(),
        Err("first")
    );
    assert!(pipeline(&pool, |_| succeeding(|| fail("first"))).unwrap_err().is_panic());
    assert_eq!(pipeline(&pool, |_| Ok(())).unwrap(), Err("closed"));
}

#[test]
fn a_cancel_or_shutdown_now_frees_stages_that_wait_for_each_other() {
    for is_shut_down in [false, true] {
        let (home, pool, (tell, told)) = (Rig::new(fixed(1)), Rig::new(fixed(2)), mpsc::channel());
        let task = home.submit_with(pool.handle(), move |pool| {
            pipeline(&pool, |queue| {
                tell.send(()).unwrap();
                std::iter::repeat(0).try_for_each(|n| queue.push(n)).or(Err("closed"))
            })
        });
        let task = task.unwrap();
        told.recv().unwrap();
        if is_shut_down {
            pool.shutdown_now();
        } else {
            task.cancel();
        }
        assert!(!matches!(task.join().unwrap(), Ok(Ok(()))));
    }
}

#[test]
fn the_callback_of_a_task_that_never_runs_is_called_once_and_its_panic_is_seen() {
    let (pool, calls) = (Rig::new(fixed(1).queue_capacity(1)), Log::default());
    let _gate = Gate::holding(&pool, 1);
    let scoped = pool.scope(|scope| {
        let task = |name| scope.task().on_end_or_cancel(calls.noting(name));
        let queued = task("cancelled").on_end_or_cancel(|| fail("callback")).submit(|| ());
        assert!(queued.unwrap().cancel());
        pool.execute(|| ()).unwrap();
        task("refused").rejection(Abort).execute(|| ()).unwrap_err();
    });
    assert!(scoped.unwrap_err().is_panic());
    assert_eq!(calls.take(), ["cancelled", "refused"]);
}
