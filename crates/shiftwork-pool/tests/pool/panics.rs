//! Panics in tasks and destructors, and destructors that call back in.

use std::cell::RefCell;
use std::{panic, thread};

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

#[test]
fn a_panic_reaches_the_handle_and_costs_no_worker() {
    let pool = Rig::new(fixed(2));
    let task = |n| move || if n == 4 { panic::resume_unwind(Box::new(n)) } else { n };
    let mut results = join_all((0..8).map(|n| pool.submit(task(n)).unwrap()));
    let Err(TaskError::Panicked(panic)) = results.remove(4) else { panic!("no panic") };
    assert_eq!(panic.into_payload().downcast_ref(), Some(&4));
    assert!(results.into_iter().map(Result::unwrap).eq([0, 1, 2, 3, 5, 6, 7]));
    let _gate = Gate::holding(&pool, 2);
    assert_eq!((pool.counts().panicked, pool.counts().threads_started), (1, 2));
}

#[test]
fn a_panic_that_no_handle_takes_reaches_the_handler_once() {
    let pool = Rig::new(fixed(1));
    let gate = Gate::holding(&pool, 1);
    pool.execute(|| fail("no handle")).unwrap();
    pool.execute_with("with a value", fail).unwrap();
    drop(pool.submit(|| fail("dropped before")).unwrap());
    let late = pool.submit(|| fail("dropped after")).unwrap();
    drop(gate);
    assert_eq!((pool.at_rest().panicked, pool.stats().threads_started), (4, 1));
    drop(late);
    assert_eq!(
        pool.panics.take(),
        ["no handle", "with a value", "dropped before", "dropped after"]
    );
}

#[test]
fn the_error_names_the_task_and_the_panic() {
    let pool = Rig::new(fixed(1));
    let error = pool.task().name("export").submit(|| fail("no disk")).unwrap().join().unwrap_err();
    assert_eq!(error.to_string(), r#"task "export" panicked: no disk"#);
}

#[test]
fn an_unclaimed_result_whose_destructor_panics_is_reported() {
    let pool = Rig::new(fixed(1));
    let gate = Gate::holding(&pool, 1);
    drop(pool.submit(|| on_drop(|| fail("on the worker"))).unwrap());
    let late = pool.submit(|| on_drop(|| fail("in the handle"))).unwrap();
    drop(gate);
    pool.wait_idle();
    drop(late);
    assert_eq!(pool.panics.take(), ["on the worker", "in the handle"]);
    assert_eq!(on_worker(&pool, |_| thread_name()), "shiftwork-1");
}

#[test]
fn a_payload_whose_destructor_panics_costs_no_worker() {
    let _watchdog = Watchdog::start();
    let explode = || panic::resume_unwind(Box::new(on_drop(|| fail("payload"))));
    for builder in [fixed(1), fixed(1).on_panic(drop)] {
        let pool = builder.build().unwrap();
        pool.execute(explode).unwrap();
        drop(pool.submit(explode).unwrap());
        drop(pool.submit(explode).unwrap().join());
        assert_eq!(on_worker(&pool, |_| thread_name()), "shiftwork-1");
    }
}

/// Each gets rid of a queued task, with a deadline of a second, in a full queue.
const DISPOSALS: [fn(&Rig, &TaskHandle<()>); 7] = [
    |_, handle| assert!(handle.cancel()),
    |pool, _| pool.task().rejection(DiscardOldest).execute(|| ()).unwrap(),
    |pool, _| drop(pool.shutdown_now()),
    |pool, handle| (pool.clock.advance(HOUR), assert!(handle.is_finished())).0,
    |pool, _| (pool.clock.advance(HOUR), drop(pool.execute(|| ()))).0,
    // A worker finds that it has expired.
    |pool, _| pool.clock.advance(HOUR),
    // A worker runs it.
    |_, _| (),
];

/// Disposes in every way of a task that owns what `capture` makes, and of one refused.
fn dispose_in_every_way<C: Send + 'static>(
    capture: impl Fn(&Rig) -> C,
    check: impl Fn(&Rig, usize),
) {
    for (way, dispose) in DISPOSALS.into_iter().enumerate() {
        for pool in with_each_queue(2).map(Rig::new) {
            let gate = Gate::holding(&pool, 1);
            let task = pool.task().start_within(SECOND);
            let handle = task.submit(owning(capture(&pool))).unwrap();
            let neighbour = pool.submit(owning(capture(&pool))).unwrap();
            pool.task().rejection(Discard).execute(owning(capture(&pool))).unwrap();
            drop(pool.execute(owning(capture(&pool))).unwrap_err());
            dispose(&pool, &handle);
            drop(gate);
            pool.wait_idle();
            assert!(handle.is_finished() && neighbour.is_finished());
            drop((handle, neighbour));
            assert_eq!(pool.at_rest().threads_started, 1);
            check(&pool, way);
        }
    }
}

#[test]
fn a_closure_whose_destructor_panics_harms_nobody_however_it_is_disposed_of() {
    dispose_in_every_way(
        |_| on_drop(|| fail("capture")),
        // The refused closure is no longer the pool's to report on.
        |pool, way| assert_eq!(pool.panics.take(), ["capture"; 3], "way {way}"),
    );
}

#[test]
fn a_destructor_may_call_back_in_however_its_task_is_disposed_of() {
    let drops = Log::default();
    let capture = |pool: &Rig| {
        let (pool, note) = (pool.handle(), drops.noting(()));
        on_drop(move || {
            _ = pool.try_submit(|| ()).map(|handle| handle.cancel());
            pool.resize(1, pool.stats().max_threads).unwrap();
            note();
        })
    };
    dispose_in_every_way(capture, |_, way| assert_eq!(drops.take().len(), 4, "way {way}"));
}

#[test]
fn a_pool_works_from_a_thread_locals_destructor() {
    thread_local!(static LAST_WORDS: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });
    let (_watchdog, answers) = (Watchdog::start(), Log::default());
    // Thread-locals are destroyed in either order, so register ours first and last.
    for is_first in [true, false] {
        let builder = fixed(1).queue_capacity(0).rejection(CallerRuns).track_tasks(true);
        let (pool, log) = (builder.build().unwrap(), answers.clone());
        let handle = pool.handle();
        let last_words = on_drop(move || {
            log.push(on_worker(&pool, |_| 1));
            let gate = Gate::holding(&pool, 1);
            log.push(on_worker(&pool, |_| CancelToken::current().sleep(MILLI).map_or(0, |()| 2)));
            drop(gate);
            drop(pool);
        });
        let inner = handle.clone();
        let thread = thread::spawn(move || {
            let use_pool = || inner.submit(|| ()).unwrap().join().unwrap();
            (!is_first).then(use_pool);
            LAST_WORDS.set(Some(Box::new(last_words)));
            is_first.then(use_pool);
        });
        thread.join().unwrap();
        assert_eq!((answers.take(), handle.is_terminated()), (vec![1, 2], true));
    }
}

#[test]
fn a_retiring_workers_thread_local_may_use_the_pool() {
    thread_local!(static LAST_WORDS: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });
    let (pool, answers) = (Rig::new(sized(0, 1).keep_alive(SECOND)), Log::default());
    let log = answers.clone();
    on_worker(&pool, |pool| {
        let last_words = move || log.push(pool.submit(|| 7).unwrap().join().unwrap());
        LAST_WORDS.set(Some(Box::new(on_drop(last_words))));
    });
    pool.clock.advance(SECOND);
    eventually(|| answers.len() == 1);
    assert_eq!(answers.take(), [7]);
}
