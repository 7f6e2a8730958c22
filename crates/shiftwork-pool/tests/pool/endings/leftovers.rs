//! What a pool lets go of as it ends, and what it does not wait for.

use std::sync::{Arc, OnceLock};
use std::{io, thread};

use super::*;

#[test]
fn settings_that_hold_the_pools_own_handle_go_when_it_has_terminated() {
    let _watchdog = Watchdog::start();
    for end in GRACEFUL_ENDS {
        let own = Arc::new(OnceLock::<PoolHandle>::new());
        let [a, b, c, d, e] = [(); 5].map(|()| Arc::clone(&own));
        let pool = fixed(1)
            .before_task(move |_| _ = &a)
            .on_thread_stop(move || _ = &b)
            .on_panic(move |_| _ = &c)
            .rejection(move |job, _: &FullPool<'_>| (_ = &d, Verdict::Discard(job)).1)
            .thread_factory(move |new: NewThread| {
                (_ = &e, thread::Builder::new().spawn(|| new.run())).1
            })
            .build()
            .unwrap();
        own.set(pool.handle()).unwrap();
        on_worker(&pool, drop);
        end(pool);
        assert_eq!(Arc::strong_count(&own), 1);
    }
}

#[test]
fn the_panic_of_a_handle_that_outlives_the_pool_still_reaches_the_handler() {
    let (_watchdog, panics) = (Watchdog::start(), Log::default());
    let log = panics.clone();
    let pool = fixed(1).on_panic(move |panic| log.push(panic.to_string())).build().unwrap();
    let handle = pool.submit(|| fail("late")).unwrap();
    drop((pool, handle));
    assert_eq!(panics.take(), ["a task panicked: late"]);
}

#[test]
fn the_drop_does_not_wait_for_some_other_thread_that_a_factory_returned() {
    let (_watchdog, stranger) = (Watchdog::start(), Gate::default());
    for runs_it_elsewhere in [false, true] {
        let wait = Arc::new(stranger.task());
        let faulty = move |new: NewThread| -> io::Result<_> {
            if runs_it_elsewhere {
                thread::spawn(|| new.run());
            }
            let wait = Arc::clone(&wait);
            Ok(thread::spawn(move || wait()))
        };
        let pool = fixed(1).thread_factory(faulty).build().unwrap();
        assert_eq!(pool.execute(|| ()).is_ok(), runs_it_elsewhere);
    }
}

#[test]
fn a_timed_wait_keeps_its_time_whatever_the_threads_do_on_their_way_out() {
    let (hook, factory) = (Gate::default(), Gate::default());
    let wait = Arc::new(factory.task());
    let lingering = move |new: NewThread| {
        let wait = Arc::clone(&wait);
        thread::Builder::new().spawn(move || (new.run(), wait()).0)
    };
    let builders = [fixed(1).on_thread_stop(hook.task()), fixed(1).thread_factory(lingering)];
    for (pool, gate) in builders.map(Rig::new).into_iter().zip([hook, factory]) {
        pool.prestart().unwrap();
        pool.shutdown();
        gate.await_arrivals(1);
        assert!(pool.is_terminated() && !pool.await_termination(MILLI));
        drop(gate);
        assert!(pool.await_termination(HOUR) && pool.await_termination(std::time::Duration::ZERO));
    }
}

#[test]
fn wait_idle_waits_for_the_last_tasks_wakers() {
    let (pool, in_waker) = (Rig::in_real_time(fixed(1)), Gate::default());
    let gate = Gate::holding(&pool, 1);
    let mut handle = pool.submit(|| ()).unwrap();
    let slow = waker(in_waker.task());
    assert!(
        std::pin::Pin::new(&mut handle)
            .poll(&mut std::task::Context::from_waker(&slow))
            .is_pending()
    );
    drop(gate);
    in_waker.await_arrivals(1);
    assert!(!pool.wait_idle_timeout(MILLI));
    drop(in_waker);
    assert!(pool.wait_idle());
}

#[test]
fn a_task_that_was_sent_to_the_policys_own_pool_may_drop_the_first() {
    let (_watchdog, spare) = (Watchdog::start(), ThreadPool::new(1));
    let spares_handle = spare.handle();
    let overflow = move |job: Job, _: &FullPool<'_>| Verdict::from(spare.offer(job));
    let pool = fixed(1).queue_capacity(0).rejection(overflow).build().unwrap();
    let (handle, gate) = (pool.handle(), Gate::holding(&pool, 1));
    let dropper = handle.submit(owning(pool)).unwrap();
    eventually(|| handle.is_shutdown());
    drop(gate);
    dropper.join().unwrap();
    assert!(spares_handle.await_termination(HOUR));
}

#[test]
fn a_state_that_a_fallback_made_may_use_any_thread_local_as_it_goes() {
    thread_local!(static LATER: Box<u8> = Box::new(0));
    let (pool, log) = (Rig::new(fixed(1)), Log::default());
    let (gate, flushes) = (Gate::holding(&pool, 1), log.clone());
    let local = WorkerLocal::new(move || {
        let log = flushes.clone();
        Ok::<_, ()>(on_drop(move || log.push(LATER.try_with(|_| ()).is_ok())))
    });
    let fallback = |local: WorkerLocal<_, ()>, _| local.with(|_| LATER.with(|_| ())).unwrap();
    pool.task().start_within(SECOND).execute_or_else(local.clone(), drop, fallback);
    pool.clock.advance(HOUR);
    drop((gate, pool));
    assert_eq!(log.take(), [true]);
}

#[test]
fn the_pool_grows_for_a_task_while_its_idle_worker_drops_a_state() {
    let (pool, gate) = (Rig::new(sized(1, 2)), Gate::default());
    let flush = Arc::new(gate.task());
    let local = WorkerLocal::new(move || {
        let flush = Arc::clone(&flush);
        Ok::<_, ()>(on_drop(move || flush()))
    });
    let user = local.clone();
    on_worker(&pool, move |_| user.with(|_| ()).unwrap());
    pool.wait_idle();
    drop(local);
    gate.await_arrivals(1);
    assert_eq!(pool.counts().active, 0);
    pool.submit(|| ()).unwrap().join().unwrap();
    drop(gate);
}
