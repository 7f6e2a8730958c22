//! One task's fallback, callback or destructor holds up no other's submitter or joiner.

use std::sync::mpsc;

use shiftwork_pool::rejection::Block;

use super::*;

#[test]
fn a_waiter_returns_while_the_fallback_of_the_task_whose_place_it_got_still_runs() {
    for builder in with_each_queue(1) {
        let pool = Rig::new(builder.rejection(Block::forever()));
        let (_gate, fallback) = (Gate::holding(&pool, 1), Gate::default());
        let wait = fallback.task();
        pool.task().start_within(MILLI).execute_or_else((), drop, move |(), _| wait());
        let (handle, clock) = (pool.handle(), pool.clock.clone());
        let waiter = blocked(move || handle.execute(|| ()));
        let time = std::thread::spawn(move || clock.advance(SECOND));
        waiter.join().unwrap().unwrap();
        drop(fallback);
        time.join().unwrap();
    }
}

#[test]
fn shutdown_now_refuses_the_waiters_before_it_calls_back() {
    let pool = Rig::new(fixed(1).queue_capacity(0).rejection(Block::forever()));
    let (gate, callback) = (Gate::default(), Gate::default());
    let (wait, call_back) = (gate.task(), callback.task());
    pool.execute(move || (CancelToken::current().on_cancel(call_back), wait()).1).unwrap();
    gate.await_arrivals(1);
    let (one, other) = (pool.handle(), pool.handle());
    let waiter = blocked(move || refusal(one.execute(|| ())));
    let closer = std::thread::spawn(move || other.shutdown_now().len());
    assert_eq!(waiter.join().unwrap(), RejectReason::ShutDown);
    drop(callback);
    assert_eq!(closer.join().unwrap(), 0);
}

#[test]
fn a_callback_can_join_a_task_that_its_token_cancels() {
    let (pool, source, reasons) = (Rig::new(fixed(1)), CancelSource::new(), Log::default());
    let (_gate, (send, handle)) = (Gate::holding(&pool, 1), mpsc::channel::<TaskHandle<()>>());
    let log = reasons.clone();
    let join = move || log.push(handle.recv().unwrap().join().unwrap_err().drop_reason());
    let _guard = source.token().on_cancel(join);
    send.send(pool.task().token(&source.token()).submit(|| ()).unwrap()).unwrap();
    source.cancel();
    assert_eq!(reasons.take(), [Some(DropReason::Cancelled)]);
    assert_eq!((pool.counts().cancelled, pool.counts().queued), (1, 0));
}

#[test]
fn a_slow_destructor_of_a_key_keeps_no_worker_asleep() {
    #[derive(Clone)]
    struct Key(#[allow(dead_code)] std::sync::Arc<OnDrop<Box<dyn FnOnce() + Send + Sync>>>);

    impl PartialEq for Key {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }
    impl Eq for Key {}
    impl std::hash::Hash for Key {
        fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
    }
    let pool = Rig::in_real_time(fixed(2));
    let lanes = pool.lanes::<Key>().build().unwrap();
    drop(Gate::holding(&pool, 2));
    // Only a worker whose last sleep was short goes on to search.
    for _ in 0..200 {
        let (run, destructor) = (Gate::default(), Gate::default());
        (0..10).for_each(|_| on_worker(&pool, drop));
        let key = Key(std::sync::Arc::new(on_drop(Box::new(destructor.task()))));
        lanes.task(key).execute(run.task()).unwrap();
        drop(run);
        destructor.await_arrivals(1);
        on_worker(&pool, drop);
    }
}

#[test]
fn one_slow_fallback_holds_up_no_other_child_of_a_task_that_passes_its_run_limit() {
    let (pool, gate) = (Rig::in_real_time(fixed(1)), Gate::default());
    let (handle, wait) = (pool.handle(), std::sync::Arc::new(gate.task()));
    let parent = move || {
        for wait in vec![wait.clone(); 3] {
            let child = handle.task().token(&CancelToken::current());
            child.execute_or_else((), drop, move |(), _| wait());
        }
        wait();
    };
    pool.task().run_within(50 * MILLI).execute(parent).unwrap();
    gate.await_arrivals(4);
    drop(gate);
}
