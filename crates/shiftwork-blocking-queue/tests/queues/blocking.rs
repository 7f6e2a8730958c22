//! Waiting, time-outs and closing.

use std::sync::mpsc;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use shiftwork_blocking_queue::*;

use crate::support::{Kind, MOMENT, Ranked, four_blocked};

test_each_queue!(
    time_outs_end_no_earlier_than_asked,
    zero_time_out_still_tries,
    huge_time_outs_mean_never,
    close_wakes_every_consumer,
    close_gives_blocked_producers_their_items_back,
    one_removal_lets_every_blocked_producer_proceed,
    batch_waits_for_one_item_only,
    evicting_push_wakes_a_consumer,
    every_item_arrives_once_and_in_its_producers_order,
    time_outs_racing_hand_offs_lose_nothing,
    close_and_drain_leaves_no_request_unanswered,
    length_never_shows_half_a_step,
    calls_wait_out_a_slow_predicate,
);

fn join<R>(thread: ScopedJoinHandle<'_, R>) -> R {
    thread.join().unwrap()
}

fn time_outs_end_no_earlier_than_asked<K: Kind>() {
    let (queue, start) = (K::holding([1]), Instant::now());
    assert_eq!(queue.push_timeout(2, MOMENT), Err(PushError::TimedOut(2)));
    assert!(start.elapsed() >= MOMENT);
    assert_eq!(queue.pop(), Ok(1));
    assert_eq!(queue.pop_timeout(MOMENT), Err(PopError::TimedOut));
    assert!(start.elapsed() >= 2 * MOMENT);
}

fn zero_time_out_still_tries<K: Kind>() {
    let queue = K::bounded(1);
    assert_eq!(queue.push_timeout(1, Duration::ZERO), Ok(()));
    assert_eq!(queue.pop_timeout(Duration::ZERO), Ok(1));
}

fn huge_time_outs_mean_never<K: Kind>() {
    let huge = [u64::MAX, 1 << 62, 600 * 365 * 86_400].map(Duration::from_secs);
    let timeout = |n| huge.get(usize::from(n)).copied().unwrap_or(Duration::MAX);
    let (empty, full) = (K::bounded(1), K::holding([9]));
    thread::scope(|scope| {
        let consumers = four_blocked(scope, |n| empty.pop_timeout(timeout(n)));
        let producers = four_blocked(scope, |n| full.push_timeout(7, timeout(n)));
        for _ in 0..4 {
            empty.push(7).unwrap();
            full.pop().unwrap();
        }
        assert_eq!(consumers.map(join), [Ok(7); 4]);
        assert_eq!(producers.map(join), [Ok(()); 4]);
    });
}

fn close_wakes_every_consumer<K: Kind>() {
    let queue = K::bounded::<u8>(1);
    thread::scope(|scope| {
        let consumers = four_blocked(scope, |_| queue.pop());
        queue.close();
        assert_eq!(consumers.map(join), [Err(PopError::Closed); 4]);
    });
}

fn close_gives_blocked_producers_their_items_back<K: Kind>() {
    let queue = K::holding([9]);
    thread::scope(|scope| {
        let producers = four_blocked(scope, |n| queue.push(n));
        queue.close();
        assert_eq!(producers.map(join), [0, 1, 2, 3].map(|n| Err(PushError::Closed(n))));
    });
    assert!(queue.iter().eq([9]));
}

fn one_removal_lets_every_blocked_producer_proceed<K: Kind>() {
    let removals: [fn(&K::Of<u8>); _] = [
        Queue::clear,
        |queue| drop(queue.drain()),
        |queue| queue.retain(|_| false),
        |queue| drop(queue.pop_batch(4)),
    ];
    for remove in removals {
        let queue = K::holding([9; 4]);
        thread::scope(|scope| {
            let producers = four_blocked(scope, |_| queue.push(7));
            remove(&queue);
            assert_eq!(producers.map(join), [Ok(()); 4]);
        });
        assert_eq!(queue.drain(), [7; 4]);
    }
}

fn batch_waits_for_one_item_only<K: Kind>() {
    let queue = K::bounded(4);
    thread::scope(|scope| {
        let consumers = four_blocked(scope, |_| queue.pop_batch(4));
        queue.push(7).unwrap();
        while !consumers.iter().any(ScopedJoinHandle::is_finished) {
            thread::yield_now();
        }
        queue.close();
        assert_eq!(Vec::from_iter(consumers.map(join).into_iter().flatten()), [[7]]);
    });
}

fn evicting_push_wakes_a_consumer<K: Kind>() {
    let queue = K::bounded(4);
    thread::scope(|scope| {
        let consumers = four_blocked(scope, |_| queue.pop());
        (0..4).for_each(|_| assert_eq!(queue.push_evicting(7), Ok(vec![])));
        assert_eq!(consumers.map(join), [Ok(7); 4]);
    });
}

/// Four producers send numbered items of one rank to four consumers.
fn exchange<Q: BlockingQueue<Ranked<(usize, u32)>>>(
    queue: &Q,
    each: u32,
    send: impl Fn(Ranked<(usize, u32)>) + Sync,
    receive: impl Fn() -> Option<Ranked<(usize, u32)>> + Sync,
) {
    let (send, receive) = (&send, &receive);
    let received = thread::scope(|scope| {
        let consume = move || std::iter::from_fn(receive).map(|item| item.1).collect::<Vec<_>>();
        let consumers = [(); 4].map(|()| scope.spawn(consume));
        let produce = move |id| (0..each).for_each(|n| send(Ranked(0, (id, n))));
        [0, 1, 2, 3].map(|id| scope.spawn(move || produce(id))).into_iter().for_each(join);
        queue.close();
        consumers.map(join)
    });
    for (items, id) in received.iter().flat_map(|items| (0..4).map(move |id| (items, id))) {
        assert!(items.iter().filter(|item| item.0 == id).is_sorted(), "items overtook each other");
    }
    let mut all = received.concat();
    all.sort_unstable();
    assert!(all.into_iter().eq((0..4).flat_map(|id| (0..each).map(move |n| (id, n)))));
}

fn every_item_arrives_once_and_in_its_producers_order<K: Kind>() {
    for (capacity, each) in [(1, 500), (3, 1000), (100, 5000), (100_000, 10_000)] {
        let queue = K::bounded(capacity);
        exchange(&queue, each, |item| queue.push(item).unwrap(), || queue.pop().ok());
    }
}

fn time_outs_racing_hand_offs_lose_nothing<K: Kind>() {
    let (queue, brief) = (K::bounded(1), Duration::from_micros(5));
    let send = |mut item| {
        while let Err(error) = queue.push_timeout(item, brief) {
            item = error.into_inner();
        }
    };
    let receive = || {
        let mut tries = std::iter::repeat_with(|| queue.pop_timeout(brief));
        tries.find(|popped| !matches!(popped, Err(PopError::TimedOut)))?.ok()
    };
    exchange(&queue, 100, send, receive);
}

fn close_and_drain_leaves_no_request_unanswered<K: Kind>() {
    let queue = K::bounded::<Ranked<mpsc::Sender<()>>>(2);
    let request_until_refused = || loop {
        let (reply, answer) = mpsc::channel();
        match queue.push(Ranked(0, reply)) {
            Ok(()) => answer.recv().expect("an accepted request is answered"),
            Err(error) => return matches!(error, PushError::Closed(_)),
        }
    };
    thread::scope(|scope| {
        let requesters = [(); 4].map(|()| scope.spawn(request_until_refused));
        queue.iter().take(100).for_each(|request| request.1.send(()).unwrap());
        queue.close_and_drain().into_iter().for_each(|request| request.1.send(()).unwrap());
        assert_eq!(requesters.map(join), [true; 4]);
    });
    assert!(queue.is_empty());
}

fn calls_wait_out_a_slow_predicate<K: Kind>() {
    let queue = K::holding([9; 4]);
    thread::scope(|scope| {
        let mut callers = None;
        queue.retain(|_| {
            callers.get_or_insert_with(|| four_blocked(scope, |_| queue.try_push(7)));
            false
        });
        assert_eq!(callers.unwrap().map(join), [Ok(()); 4]);
    });
    assert_eq!(queue.drain(), [7; 4]);
}

fn length_never_shows_half_a_step<K: Kind>() {
    let queue = K::holding([0]);
    thread::scope(|scope| {
        let evictor =
            scope.spawn(|| (1..20_000).all(|n| queue.push_evicting(n) == Ok(vec![n - 1])));
        while !evictor.is_finished() {
            assert_eq!(queue.len(), 1);
        }
        assert!(join(evictor));
    });
}
