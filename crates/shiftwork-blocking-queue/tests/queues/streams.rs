//! The queues as streams.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::{iter, thread};

use futures_core::{FusedStream, Stream};
use shiftwork_blocking_queue::*;

use crate::futures::{Pending, block_on};
use crate::support::without_hanging;

fn next<S: Stream + Unpin>(stream: &mut S) -> impl Future<Output = Option<S::Item>> {
    poll_fn(|context| Pin::new(&mut *stream).poll_next(context))
}

#[test]
fn a_stream_gives_every_item_and_ends_with_the_queue() {
    without_hanging(|| {
        let queue = Arc::new(ArrayQueue::new(4));
        let mut stream = Arc::clone(&queue).into_stream();
        let consumer = thread::spawn(move || {
            assert!(!stream.is_terminated());
            let items = Vec::from_iter(iter::from_fn(|| block_on(next(&mut stream))));
            assert!(stream.is_terminated());
            assert_eq!(block_on(next(&mut stream)), None);
            items
        });
        (0..1000).for_each(|n| queue.push(n).unwrap());
        queue.close();
        assert!(consumer.join().unwrap().into_iter().eq(0..1000));
    });
}

#[test]
fn a_stream_that_is_dropped_takes_nothing_and_passes_its_wake_up_on() {
    let queue = PriorityQueue::unbounded();
    let (mut first, mut second) = (queue.stream(), queue.stream());
    drop(Pending::new(next(&mut first)));
    let mut waiting = Pending::new(next(&mut second));
    queue.push(7).unwrap();
    drop(first);
    assert_eq!((waiting.wakes(), waiting.poll()), (1, Poll::Ready(Some(7))));
}

#[test]
fn a_stream_with_items_ready_yields() {
    let queue = LinkedQueue::unbounded();
    (0..1000).for_each(|n| queue.push(n).unwrap());
    let mut stream = queue.stream();
    let draining = Pending::new(async { while next(&mut stream).await.is_some() {} });
    assert!(draining.wakes() == 1 && !queue.is_empty());
}
