//! Hooks: their order, their panics, and calling the pool from them.

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

/// Calls `hook` with a description at every opportunity.
fn hooked(
    builder: PoolBuilder,
    hook: impl Fn(String) + Clone + Send + Sync + 'static,
) -> PoolBuilder {
    let [a, b, c, d, e] = [(); 5].map(|()| hook.clone());
    let name = |info: &TaskInfo| info.name().unwrap_or("-").to_owned();
    builder
        .on_thread_start(move || a("start".into()))
        .on_thread_stop(move || b("stop".into()))
        .before_task(move |info| c(format!("before {}", name(info))))
        .after_task(move |info, outcome| d(format!("after {} {outcome:?}", name(info))))
        .on_task_dropped(move |info, reason| e(format!("dropped {} {reason:?}", name(info))))
}

#[test]
fn hooks_surround_each_task_and_each_thread() {
    let calls = Log::default();
    let log = calls.clone();
    let note = move |call| log.push(format!("{call} on {}", thread_name()));
    let pool = Rig::new(hooked(fixed(1).name("w"), note));
    pool.execute(calls.noting("run".into())).unwrap();
    pool.task().name("bad").submit(|| fail("task")).unwrap().join().unwrap_err();
    let expected = [
        "start on w-1",
        "before - on w-1",
        "run",
        "after - Completed on w-1",
        "before bad on w-1",
        "after bad Panicked on w-1",
    ];
    assert_eq!(calls.take(), expected);
    drop(pool);
    assert_eq!(calls.take(), ["stop on w-1"]);
}

#[test]
fn each_task_is_either_run_or_dropped_or_handed_back() {
    let calls = Log::default();
    let log = calls.clone();
    let pool = Rig::new(hooked(fixed(1).queue_capacity(1), move |call| log.push(call)));
    let _gate = Gate::holding(&pool, 1);
    calls.take();
    let named = |name| pool.task().name(name);
    assert!(named("a").submit(|| ()).unwrap().cancel());
    named("b").execute(|| ()).unwrap();
    named("c").rejection(Discard).execute(|| ()).unwrap();
    named("d").rejection(CallerRuns).execute(|| ()).unwrap();
    named("e").execute(|| ()).unwrap_err();
    named("f").rejection(DiscardOldest).start_within(SECOND).execute(|| ()).unwrap();
    pool.clock.advance(HOUR);
    named("g").execute(|| ()).unwrap();
    drop(pool.shutdown_now());
    let expected = [
        "dropped a Cancelled",
        "dropped c Discarded",
        "before d",
        "after d Completed",
        "dropped b Evicted",
        "dropped f Expired",
    ];
    assert_eq!(calls.take(), expected);
}

#[test]
fn a_panic_in_any_hook_but_the_start_hook_is_reported_and_changes_nothing() {
    let builder = hooked(fixed(1), |call| std::panic::resume_unwind(Box::new(call)));
    let pool = Rig::new(builder.on_thread_start(|| ()));
    let gate = Gate::holding(&pool, 1);
    let cancelled = pool.submit(|| ()).unwrap();
    assert!(cancelled.cancel());
    drop(gate);
    assert_eq!(on_worker(&pool, |_| thread_name()), "shiftwork-1");
    pool.shutdown();
    assert!(pool.await_termination(HOUR));
    let (before, after) = ("before -", "after - Completed");
    let expected = [before, "dropped - Cancelled", after, before, after, "stop"];
    assert_eq!(pool.panics.take(), expected);
    assert_eq!((pool.counts().completed, pool.counts().panicked), (2, 0));
}

#[test]
fn a_panic_handler_that_panics_costs_no_worker() {
    let (_watchdog, calls) = (Watchdog::start(), Log::default());
    let log = calls.clone();
    let pool = fixed(1).on_panic(move |panic| {
        log.push(panic.task_name().map(str::to_owned));
        panic.resume();
    });
    let pool = pool.build().unwrap();
    pool.task().name("bad").execute(|| fail("task")).unwrap();
    assert_eq!(on_worker(&pool, |_| thread_name()), "shiftwork-1");
    assert_eq!(calls.take(), [Some("bad".to_owned())]);
}

#[test]
fn every_hook_may_call_back_in() {
    let calls = Log::default();
    let log = calls.clone();
    let pool = Rig::reentrant(|pool| {
        hooked(fixed(1).track_tasks(true), move |call| {
            pool.resize(1, pool.stats().max_threads).unwrap();
            log.push(pool.running_tasks().len());
            if call == "start" {
                pool.submit(|| ()).unwrap().join().unwrap();
                assert!(pool.submit(|| ()).unwrap().cancel() && !pool.wait_idle());
            } else if call == "stop" {
                assert!(pool.execute(|| ()).is_err() && !pool.await_termination(HOUR));
            }
        })
    });
    on_worker(&pool, drop);
    drop(pool);
    assert_eq!(calls.take(), [0, 1, 1, 0, 1, 1, 0]);
}

#[test]
fn start_and_stop_hooks_pair_up_however_threads_leave() {
    let calls = Log::default();
    let (starts, stops) = (calls.clone(), calls.clone());
    let builder = sized(2, 4).name("w").keep_alive(SECOND);
    let builder = builder.on_thread_start(move || starts.push(thread_name()));
    let pool = Rig::new(builder.on_thread_stop(move || stops.push(thread_name())));
    pool.prestart().unwrap();
    drop(Gate::holding(&pool, 4));
    pool.wait_idle();
    pool.resize(2, 3).unwrap();
    assert_eq!(pool.threads_after(SECOND), 2);
    drop(pool);
    assert_eq!(calls.sorted(), ["w-1", "w-1", "w-2", "w-2", "w-3", "w-3", "w-4", "w-4"]);
}

#[test]
fn a_start_hook_may_advance_the_clock_that_waits_for_it() {
    let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
    let inside = clock.clone();
    let pool = fixed(1).clock(&clock).on_thread_start(move || inside.advance(SECOND));
    let pool = pool.build().unwrap();
    pool.prestart().unwrap();
    pool.submit(|| ()).unwrap().join().unwrap();
    assert_eq!(clock.elapsed(), SECOND);
}

#[test]
fn the_drop_hook_hears_of_a_cancelled_task_that_a_worker_reaches_first() {
    let reasons = Log::default();
    let log = reasons.clone();
    let pool = Rig::new(fixed(1).on_task_dropped(move |_, reason| log.push(reason)));
    let (gate, (job, handle)) = (Gate::holding(&pool, 1), Job::with_handle(|| ()));
    pool.offer(job).unwrap();
    assert!(handle.cancel());
    drop(gate);
    assert_eq!(pool.at_rest().cancelled, 1);
    assert_eq!(reasons.take(), [DropReason::Cancelled]);
}
