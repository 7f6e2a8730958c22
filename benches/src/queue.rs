//! The queue rows.

use std::sync::Barrier;
use std::time::Instant;
use std::{iter, thread};

use shiftwork_blocking_queue::{ArrayQueue, BlockingQueue, LinkedQueue, PriorityQueue, Queue};

use crate::row::{Row, Target};
use crate::tally::Receipt;
use crate::{allocator, load};

const ITEMS: u64 = 2_000_000;

/// Producers and consumers.
type Shape = (usize, usize);

/// Streams through a peer's channel. Without a count, the one sender or receiver cannot be cloned.
macro_rules! channel {
    ($ends:expr, [$($producers:expr)?], [$($consumers:expr)?]) => {
        move || {
            let (sender, receiver) = $ends;
            stream(
                (vec![sender $(; $producers)?], |sender, id| sender.send(id).unwrap()),
                (vec![receiver $(; $consumers)?], |receiver| receiver.recv().ok()),
                || (),
            )
        }
    };
}

/// Fills and drains a peer's channel, and keeps it open.
macro_rules! held_by {
    ($ends:expr) => {
        || {
            let (sender, receiver) = $ends;
            held_after_burst(|id| sender.send(id).unwrap(), || receiver.recv().unwrap())
        }
    };
}

pub(crate) fn rows() -> Vec<Row> {
    let shapes = [(1, 1), (4, 1), (4, 4)];
    let mut rows = Vec::new();
    rows.extend(shapes.map(|shape| bounded(1024, shape, Target::Lead(1.5))));
    rows.extend(shapes.map(|shape| bounded(1, shape, Target::LeadOver("crossbeam", 2.0))));
    rows.extend(shapes.map(unbounded));
    rows.extend(growth());
    rows
}

fn bounded(capacity: usize, shape @ (p, c): Shape, target: Target) -> Row {
    let name = format!("queue/cap{capacity}/{p}x{c}");
    let row = Row::new(name, format!("Queue of {capacity}, {p} to {c}"), "ns/item", target)
        .ours(move || ours(&ArrayQueue::new(capacity), shape))
        .variant("shiftwork-linked", move || ours(&LinkedQueue::bounded(capacity), shape))
        .peer("crossbeam", channel!(crossbeam_channel::bounded(capacity), [p], [c]))
        .peer("flume", channel!(flume::bounded(capacity), [p], [c]))
        .peer("kanal", channel!(kanal::bounded(capacity), [p], [c]))
        .peer("crossfire", channel!(crossfire::mpmc::bounded_blocking(capacity), [p], [c]));
    let std = channel!(std::sync::mpsc::sync_channel(capacity), [p], []);
    // crossfire advises its own flavour for each shape.
    match shape {
        (1, 1) => row
            .peer("crossfire-spsc", channel!(crossfire::spsc::bounded_blocking(capacity), [], []))
            .peer("std", std),
        (_, 1) => row
            .peer("crossfire-mpsc", channel!(crossfire::mpsc::bounded_blocking(capacity), [p], []))
            .peer("std", std),
        _ => row,
    }
}

fn unbounded(shape @ (p, c): Shape) -> Row {
    let (name, title) =
        (format!("queue/unbounded/{p}x{c}"), format!("Unbounded queue, {p} to {c}"));
    let row = Row::new(name, title, "ns/item", Target::Lead(1.0))
        .ours(move || ours(&LinkedQueue::unbounded(), shape))
        .peer("crossbeam", channel!(crossbeam_channel::unbounded(), [p], [c]))
        .peer("flume", channel!(flume::unbounded(), [p], [c]))
        .peer("kanal", channel!(kanal::unbounded(), [p], [c]))
        .peer("crossfire", channel!(crossfire::mpmc::unbounded_blocking(), [p], [c]));
    let std = channel!(std::sync::mpsc::channel(), [p], []);
    match shape {
        (1, 1) => row
            .peer("crossfire-spsc", channel!(crossfire::spsc::unbounded_blocking(), [], []))
            .peer("std", std),
        (_, 1) => row
            .peer("crossfire-mpsc", channel!(crossfire::mpsc::unbounded_blocking(), [p], []))
            .peer("std", std),
        _ => row,
    }
}

fn growth() -> [Row; 4] {
    let flat = Target::Growth(1.5);
    [
        Row::new("queue/growth/array", "Fill and drain an `ArrayQueue`", "ns/item", flat)
            .one_and_ten_million(|count| fill_and_drain(&ArrayQueue::new(count as usize), count)),
        Row::new("queue/growth/linked", "Fill and drain a `LinkedQueue`", "ns/item", flat)
            .one_and_ten_million(|count| fill_and_drain(&LinkedQueue::unbounded(), count)),
        Row::new(
            "queue/growth/priority",
            "Pop and push on a filled `PriorityQueue`",
            "ns/pair",
            Target::Growth(2.0),
        )
        .one_and_ten_million(pop_and_push),
        Row::new(
            "queue/cost/after-burst",
            "Held by a queue after a burst of 10M",
            "MB",
            Target::AtMost(1.0),
        )
        .counted()
        .ours(|| {
            let queue = LinkedQueue::unbounded();
            held_after_burst(|id| queue.push(id).unwrap(), || queue.pop().unwrap())
        })
        .peer("crossbeam", held_by!(crossbeam_channel::unbounded()))
        .peer("flume", held_by!(flume::unbounded()))
        .peer("kanal", held_by!(kanal::unbounded()))
        .peer("crossfire", held_by!(crossfire::mpmc::unbounded_blocking()))
        .peer("std", held_by!(std::sync::mpsc::channel())),
    ]
}

fn ours(queue: &impl BlockingQueue<u64>, (producers, consumers): Shape) -> f64 {
    stream(
        (vec![queue; producers], |queue, id| queue.push(id).unwrap()),
        (vec![queue; consumers], |queue| queue.pop().ok()),
        || queue.close(),
    )
}

/// Gives each sender and receiver a thread. The stream ends with `close`, or with its senders.
fn stream<S: Send, R: Send>(
    (senders, send): (Vec<S>, impl Fn(&S, u64) + Sync),
    (receivers, receive): (Vec<R>, impl Fn(&R) -> Option<u64> + Sync),
    close: impl FnOnce(),
) -> f64 {
    // crossfire's docs ask for this call. It affects nobody else.
    crossfire::detect_backoff_cfg();
    let share = ITEMS / senders.len() as u64;
    let (send, receive) = (&send, &receive);
    let gate = &Barrier::new(senders.len() + receivers.len() + 1);
    thread::scope(|scope| {
        let producers = Vec::from_iter(senders.into_iter().enumerate().map(|(source, sender)| {
            scope.spawn(move || {
                gate.wait();
                load::stream(source, share, |id| send(&sender, id))
            })
        }));
        let consumers = Vec::from_iter(receivers.into_iter().map(|receiver| {
            scope.spawn(move || {
                gate.wait();
                Receipt::from_iter(iter::from_fn(|| receive(&receiver)))
            })
        }));
        let start = Instant::now();
        gate.wait();
        let sent: Receipt = producers.into_iter().map(|thread| thread.join().unwrap()).sum();
        close();
        let received: Receipt = consumers.into_iter().map(|thread| thread.join().unwrap()).sum();
        let time = start.elapsed();
        received.check(sent);
        load::nanos_each(time, sent.count)
    })
}

fn fill_and_drain(queue: &impl Queue<u64>, count: u64) -> f64 {
    let start = Instant::now();
    let sent = load::burst(count, |id| queue.try_push(id).unwrap());
    Receipt::from_iter(iter::from_fn(|| queue.try_pop().ok())).check(sent);
    load::nanos_each(start.elapsed(), count)
}

fn pop_and_push(count: u64) -> f64 {
    let mut random = fastrand::Rng::with_seed(1);
    let queue = PriorityQueue::unbounded();
    // In order, since a fill in random order would take far longer than the sample.
    (0..count).for_each(|rank| queue.try_push(rank).unwrap());
    let start = Instant::now();
    let pairs = load::stream(0, 100_000, |_| {
        queue.try_pop().unwrap();
        queue.try_push(random.u64(..count)).unwrap();
    });
    let time = start.elapsed();
    assert_eq!(queue.len() as u64, count);
    load::nanos_each(time, pairs.count)
}

fn held_after_burst(push: impl Fn(u64), pop: impl Fn() -> u64) -> f64 {
    allocator::start_counting();
    let sent = load::burst(10_000_000, push);
    Receipt::from_iter((0..sent.count).map(|_| pop())).check(sent);
    allocator::megabytes_held()
}
