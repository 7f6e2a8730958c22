//! Futures that never have to wait still let other tasks run.

use std::pin::pin;
use std::task::{Poll, Waker};

use shiftwork_blocking_queue::*;

use crate::futures::{block_on, poll, waker};
use crate::support::without_hanging;

const MANY: usize = 2000;

fn full_queue() -> LinkedQueue<usize> {
    let queue = LinkedQueue::unbounded();
    (0..MANY).for_each(|n| queue.push(n).unwrap());
    queue
}

fn on_tokio<R>(work: impl Future<Output = R>) -> R {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

/// Checks that `step` gives way, on an executor that is not tokio.
fn assert_yields(mut step: impl AsyncFnMut()) {
    let steps = std::cell::Cell::new(0);
    let mut task = pin!(async {
        while steps.get() < MANY {
            step().await;
            steps.set(steps.get() + 1);
        }
    });
    let (mut before, mut yields) = (0, 0);
    while poll(task.as_mut(), &waker(|| ())).is_pending() {
        assert!((1..=128).contains(&(steps.get() - before)));
        (before, yields) = (steps.get(), yields + 1);
    }
    assert_eq!(yields, MANY / 128);
}

#[test]
fn a_loop_of_pops_yields_and_loses_nothing() {
    let (queue, mut items) = (full_queue(), Vec::new());
    assert_yields(async || items.push(queue.pop_async().await.unwrap()));
    assert!(items.into_iter().eq(0..MANY));
}

#[test]
fn a_loop_of_pushes_yields_and_loses_nothing() {
    let queue = PriorityQueue::unbounded();
    assert_yields(async || queue.push_async(1).await.unwrap());
    assert_eq!(queue.len(), MANY);
}

#[test]
fn a_select_over_busy_and_idle_queues_yields() {
    let (one, other, idle) = (full_queue(), full_queue(), ArrayQueue::<usize>::new(1));
    let mut stop = pin!(idle.pop_async());
    assert_yields(async || {
        tokio::select! {
            biased;
            _ = idle.pop_async() => unreachable!(),
            _ = &mut stop => unreachable!(),
            _ = one.pop_async() => {}
            _ = other.pop_async() => {}
        }
    });
}

#[test]
fn a_time_out_ends_a_loop_that_never_waits() {
    without_hanging(|| {
        let queue = ArrayQueue::new(1);
        let endless =
            async { while queue.push_async(1).await.is_ok() && queue.pop_async().await.is_ok() {} };
        let limit = std::time::Duration::from_millis(1);
        assert!(on_tokio(async { tokio::time::timeout(limit, endless).await }).is_err());
    });
}

#[test]
fn a_poll_with_no_task_behind_it_never_yields() {
    let queue = full_queue();
    for n in 0..MANY {
        assert_eq!(poll(pin!(queue.pop_async()), Waker::noop()), Poll::Ready(Ok(n)));
    }
}

#[test]
fn a_caller_that_polls_each_future_once_gets_every_item() {
    let queue = full_queue();
    (0..2 * MANY).for_each(|_| _ = poll(pin!(queue.pop_async()), &waker(|| ())));
    assert!(queue.is_empty());
}

#[test]
fn another_executor_inside_a_tokio_task_does_not_hang() {
    without_hanging(|| {
        let queue = full_queue();
        on_tokio(async { (0..MANY).for_each(|n| assert_eq!(block_on(queue.pop_async()), Ok(n))) });
    });
}

#[cfg(feature = "tokio")]
#[test]
fn the_futures_share_the_budget_of_a_tokio_task() {
    use tokio::task::coop::{consume_budget, has_budget_remaining};

    let queue = full_queue();
    on_tokio(async {
        for _ in 0..127 {
            consume_budget().await;
        }
        assert!(has_budget_remaining());
        queue.pop_async().await.unwrap();
        assert!(!has_budget_remaining());
        queue.pop_async().await.unwrap();
        assert!(has_budget_remaining(), "it has not yielded");
    });
}
