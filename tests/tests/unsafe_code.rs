//! Reaches every `unsafe` block with a few items, so that Miri can afford it.
//!
//! Every value owns heap memory, so a checker sees one that is dropped twice, late or never.

#![cfg(not(shiftwork_loom))]

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{panic, thread};

use anyhow::Result;
use shiftwork::queue::{ArrayQueue, BlockingQueue, LinkedQueue};
use shiftwork::{
    CancelSource, CancelToken, DropReason, Growth, Job, ManualClock, TaskError, ThreadPool, Timer,
};

fn text(number: usize) -> String {
    number.to_string()
}

/// Occupies a worker until the result is dropped.
fn hold_worker(pool: &ThreadPool) -> Result<Sender<()>> {
    let ((release, released), (start, started)) = (mpsc::channel(), mpsc::channel());
    pool.execute(move || {
        _ = start.send(());
        _ = released.recv();
    })?;
    started.recv()?;
    Ok(release)
}

#[test]
fn queues_pass_items_between_threads_and_drop_the_rest() {
    fn pass_items(queue: impl BlockingQueue<String>) {
        thread::scope(|scope| {
            scope.spawn(|| (0..7).for_each(|number| queue.push(text(number)).unwrap()));
            (0..5).for_each(|number| assert_eq!(queue.pop().unwrap(), text(number)));
        });
        assert_eq!(queue.try_pop().unwrap(), text(5));
    }
    pass_items(ArrayQueue::new(2));
    pass_items(LinkedQueue::bounded(2));
}

#[test]
fn a_ring_lends_its_items() -> Result<()> {
    let queue = ArrayQueue::new(2);
    queue.push(text(1))?;
    assert_eq!(queue.peek_with(String::clone), Some(text(1)));
    Ok(())
}

#[test]
fn a_closure_of_any_size_is_run_or_dropped_once() -> Result<()> {
    fn closure<const WORDS: usize>(sent: &Sender<usize>) -> impl FnOnce() + Send + use<WORDS> {
        let (sent, padding) = (Box::new(sent.clone()), [1; WORDS]);
        move || sent.send(padding.iter().sum()).unwrap()
    }
    fn all_ways<const WORDS: usize>(pool: &ThreadPool) -> Result<()> {
        let (sent, received) = mpsc::channel();
        Job::new(closure::<WORDS>(&sent)).run();
        drop(Job::new(closure::<WORDS>(&sent)));
        pool.execute(closure::<WORDS>(&sent))?;
        let stopped = ThreadPool::new(1);
        let release = hold_worker(&stopped)?;
        (0..2).try_for_each(|_| stopped.execute(closure::<WORDS>(&sent)))?;
        stopped.shutdown_now().into_iter().take(1).for_each(Job::run);
        drop((release, sent));
        assert_eq!(Vec::from_iter(received), [WORDS; 3]);
        Ok(())
    }
    let pool = ThreadPool::new(1);
    all_ways::<1>(&pool)?;
    all_ways::<8>(&pool)?;
    all_ways::<40>(&pool)
}

#[test]
fn a_result_is_taken_or_dropped_once() -> Result<()> {
    let pool = ThreadPool::builder().max_threads(1).queue_capacity(4).build()?;
    assert_eq!(pool.submit(|| text(1))?.join()?, text(1));
    let panics = || panic::resume_unwind(Box::new(text(2)));
    assert!(pool.submit::<()>(panics)?.join().is_err_and(|error| error.is_panic()));

    let release = hold_worker(&pool)?;
    drop(pool.submit(|| text(3))?);
    let (unread, cancelled) = (pool.submit(|| text(4))?, pool.submit_with(text(5), drop)?);
    assert!(cancelled.cancel());
    assert!(cancelled.join().is_err_and(|error| error.is_cancelled()));
    drop((release, pool));
    assert!(unread.is_finished());
    Ok(())
}

#[test]
fn work_that_is_refused_or_evicted_is_given_back_or_dropped() -> Result<()> {
    let pool = ThreadPool::builder().max_threads(1).queue_capacity(1).build()?;
    let (_release, (sent, received)) = (hold_worker(&pool)?, mpsc::channel());
    let evict = || pool.task().rejection(shiftwork::rejection::DiscardOldest);
    pool.execute(move || drop(sent))?;
    assert_eq!(pool.submit_with(text(1), drop).unwrap_err().into_inner(), text(1));
    let evicted = evict().submit_with(text(2), drop)?;
    assert_eq!(received.recv(), Err::<(), _>(mpsc::RecvError));
    evict().execute(|| ())?;
    assert_eq!(evicted.join().unwrap_err().drop_reason(), Some(DropReason::Evicted));
    Ok(())
}

#[test]
fn a_task_without_a_handle_is_adopted_for_its_token_and_others_pass_it_in_a_lane() -> Result<()> {
    let (pool, source, (sent, received)) =
        (ThreadPool::new(1), CancelSource::new(), mpsc::channel());
    let (release, lanes) = (hold_worker(&pool)?, pool.lanes().max_running(1).build()?);
    let send = |number| {
        let (sent, text) = (sent.clone(), text(number));
        move || sent.send(text).unwrap()
    };
    pool.task().token(&source.token()).execute(send(0))?;
    (1..=4).try_for_each(|number| lanes.task(number % 2).execute(send(number)))?;
    source.cancel();
    drop((release, sent));
    assert_eq!(BTreeSet::from_iter(received), BTreeSet::from_iter((1..=4).map(text)));
    Ok(())
}

#[test]
fn a_task_that_runs_inside_another_has_its_own_token() -> Result<()> {
    let (pool, source) = (ThreadPool::new(1), CancelSource::new());
    let (inner, token) = (pool.handle(), source.token());
    let is_cancelled = || CancelToken::current().is_cancelled();
    let parent =
        pool.task().token(&token).run_within(Duration::from_secs(3600)).submit(move || {
            source.cancel();
            let child = inner.submit(is_cancelled)?.join()?;
            anyhow::Ok([child, CancelToken::shield(is_cancelled), is_cancelled()])
        })?;
    assert_eq!(parent.join()??, [false, false, true]);

    let (pool, inner) = (pool.handle(), pool.handle());
    let lanes = pool.lanes().max_running(1).build()?;
    let in_a_lane = lanes.clone().task(1).submit(move || {
        let child = lanes.task(2).submit(move || inner.submit(|| text(1))?.join())?;
        child.join()?
    })?;
    assert_eq!(in_a_lane.join()??, text(1));
    Ok(())
}

#[test]
fn a_scope_is_done_with_its_borrows_when_it_returns() -> Result<()> {
    let pool = ThreadPool::new(2);
    let mut texts = [1, 2, 3].map(text);
    let [first, second, third] = &mut texts;
    let length = pool.scope(|scope| -> Result<usize, TaskError> {
        // Only the closures after a scope's first few are stored without a task each.
        (0..8).try_for_each(|_| scope.execute(|| ()))?;
        scope.execute(move || scope.execute(move || first.push('!')).unwrap())?;
        drop(scope.submit(|| third.as_str())?);
        let lengths: Result<usize, _> = scope.map([&*second; 3], String::len).batched().sum();
        Ok(scope.submit(|| second.as_str())?.join()?.len() + lengths?)
    })??;
    assert_eq!((length, &*texts[0]), (4, "1!"));

    let release = [hold_worker(&pool)?, hold_worker(&pool)?];
    let failed = pool.try_scope(|scope| {
        (0..10).for_each(|_| scope.execute(|| Err(texts[1].clone())));
        Err::<(), _>(texts[2].clone())
    })?;
    assert_eq!(failed, Err(text(3)));
    drop(release);
    Ok(())
}

#[test]
fn a_timer_runs_or_drops_each_closure_once() -> Result<()> {
    let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    let timer = Timer::builder().clock(&clock).build()?;
    let (once, cancelled) = (text(1), text(2));
    let once = timer.submit_after(second, move || once)?;
    assert!(timer.schedule(second, move || drop(cancelled))?.cancel());
    let repeating = timer.schedule_repeating(second, |_| shiftwork::Next::Stop(text(3)))?;
    clock.advance(second);
    assert_eq!([once.join()?, repeating.join()?], [1, 3].map(text));
    Ok(())
}

#[test]
#[cfg_attr(miri, ignore = "Miri does not say how much CPU time was used")]
fn an_adaptive_pool_reads_the_cpu_time_and_grows_for_tasks_that_block() -> Result<()> {
    let pool =
        ThreadPool::builder().growth(Growth::Adaptive).core_threads(1).max_threads(2).build()?;
    let _release = hold_worker(&pool)?;
    assert_eq!(pool.submit(|| text(1))?.join()?, text(1));
    Ok(())
}

#[test]
#[cfg_attr(miri, ignore = "Miri has no priorities of threads")]
fn a_background_thread_lends_its_work_to_one_of_usual_priority() -> Result<()> {
    let background = ThreadPool::builder().thread_priority(shiftwork::ThreadPriority::Background);
    let start_a_thread = || ThreadPool::new(1).submit(|| text(1))?.join();
    assert_eq!(background.build()?.submit(start_a_thread)?.join()??, text(1));
    Ok(())
}
