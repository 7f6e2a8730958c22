//! Results in the order in which their tasks end.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use allocation_counter::measure;
use shiftwork_task::{Job, TaskSet};

use crate::support::*;

fn numbered<const N: usize>() -> ([Job; N], TaskSet<usize>) {
    let (jobs, set): (Vec<_>, _) = (0..N).map(|n| Job::with_handle(move || n)).unzip();
    (jobs.try_into().unwrap(), set)
}

#[test]
fn results_come_in_the_order_of_their_ends_and_then_none() {
    let ([zero, one, two], mut set) = numbered();
    two.run();
    let (job, ended) = Job::with_handle(|| 3);
    job.run();
    set.insert(ended);
    drop(one);
    zero.run();
    assert_eq!(set.len(), 4);
    let results = [(); 4].map(|()| set.join_next().unwrap().ok());
    assert_eq!(results, [Some(2), Some(3), None, Some(0)]);
    assert!(set.is_empty() && set.join_next().is_none());
    assert!(set.join_next_timeout(Duration::MAX).is_none());
}

#[test]
fn a_time_out_loses_nothing() {
    let ([job], mut set) = numbered();
    for timeout in [Duration::ZERO, Duration::from_millis(1)] {
        assert!(set.join_next_timeout(timeout).is_none() && set.len() == 1);
    }
    let joiner = elsewhere(move || set.join_next_timeout(Duration::MAX));
    job.run();
    assert_eq!(joiner().unwrap().unwrap(), 0);
}

#[test]
fn a_future_wakes_its_latest_waker_and_dropping_it_loses_nothing() {
    let ([job], mut set) = numbered();
    let [unwoken, former, latest] = [(); 3].map(|()| Count::new());
    assert!(
        pin!(set.join_next_async()).poll(&mut Context::from_waker(&unwoken.waker())).is_pending()
    );
    assert_eq!(Arc::strong_count(&unwoken), 1);
    {
        let mut next = pin!(set.join_next_async());
        for wakes in [&former, &latest] {
            assert!(next.as_mut().poll(&mut Context::from_waker(&wakes.waker())).is_pending());
        }
        job.run();
    }
    assert_eq!((former.get(), latest.get()), (0, 1));
    let mut poll = || pin!(set.join_next_async()).poll(&mut Context::from_waker(&latest.waker()));
    assert!(matches!([poll(), poll()], [Poll::Ready(Some(Ok(0))), Poll::Ready(None)]));
}

#[test]
fn cancelling_the_rest_keeps_the_results_that_have_come() {
    let ([ran, _unrun], mut set) = numbered();
    ran.run();
    set.cancel_all();
    assert_eq!(set.join_next().unwrap().unwrap(), 0);
    assert!(set.join_next().unwrap().unwrap_err().is_cancelled());
}

#[test]
fn dropping_the_set_cancels_only_handles_that_cancel_on_drop() {
    let runs = Count::new();
    let [(job, kept), (other, doomed)] =
        [runs.waker(), runs.waker()].map(|waker| Job::with_handle(|| waker.wake()));
    drop(TaskSet::from_iter([kept, doomed.cancel_on_drop()]));
    other.run();
    assert_eq!(runs.get(), 0);
    job.run();
    assert_eq!(runs.get(), 1);
}

#[test]
fn a_set_stays_small_behind_a_task_that_never_starts() {
    let ([_stuck], mut set) = numbered();
    let mut rounds = |count| {
        for _ in 0..count {
            let (job, handle) = Job::with_handle(|| 1);
            set.insert(handle);
            job.run();
            assert_eq!(set.join_next().unwrap().unwrap(), 1);
        }
    };
    rounds(100);
    assert_eq!(measure(|| rounds(10_000)).bytes_current, 0);
}

#[cfg(feature = "futures-core")]
#[test]
fn a_set_is_a_stream_that_ends_when_it_is_empty() {
    use std::task::{Context, Poll};

    use futures_core::Stream;

    let (jobs, handles): (Vec<_>, Vec<_>) = (0..2).map(|n| Job::with_handle(move || n)).unzip();
    let (mut set, wakes) = (TaskSet::from_iter(handles), Count::new());
    assert_eq!(set.size_hint(), (2, Some(2)));
    let mut poll = || {
        let polled =
            std::pin::Pin::new(&mut set).poll_next(&mut Context::from_waker(&wakes.waker()));
        polled.map(|result| result.map(Result::unwrap))
    };
    for (job, (value, wakes_so_far)) in jobs.into_iter().rev().zip([(1, 1), (0, 2)]) {
        assert_eq!(poll(), Poll::Pending);
        job.run();
        assert_eq!((wakes.get(), poll()), (wakes_so_far, Poll::Ready(Some(value))));
    }
    assert_eq!(poll(), Poll::Ready(None));
}
