//! How the costs of `DelayHeap` grow with its size.

use std::iter;
use std::time::Instant;

use fastrand::Rng;
use shiftwork_delay_heap::DelayHeap;

use crate::row::{Row, Target};
use crate::tally::Receipt;
use crate::{allocator, load};

const SPAN: u64 = 1 << 40;

pub(super) fn rows() -> [Row; 2] {
    [
        // The logarithm alone gives 1.17 times; the rest is room for cache misses.
        Row::new("heap/growth", "Pop and insert on a `DelayHeap`", "ns/pair", Target::Growth(2.0))
            .one_and_ten_million(pop_and_insert),
        Row::new(
            "heap/after-burst",
            "Held by a heap after a burst of 1M",
            "MB",
            Target::AtMost(1.0),
        )
        .counted()
        .ours(held_after_burst),
    ]
}

fn pop_and_insert(count: u64) -> f64 {
    let mut random = Rng::with_seed(1);
    let mut heap = DelayHeap::new();
    for due in iter::repeat_with(|| random.u64(..SPAN)).take(count as usize) {
        heap.insert(due, due);
    }
    let mut now = 0;
    let start = Instant::now();
    let pairs = load::stream(0, 200_000, |_| {
        let earliest = heap.pop_due(heap.next_due().unwrap()).unwrap();
        assert!(earliest >= now, "the heap gave up its entries out of order");
        now = earliest;
        let due = now + random.u64(..SPAN);
        heap.insert(due, due);
    });
    let time = start.elapsed();
    assert_eq!(heap.len() as u64, count);
    load::nanos_each(time, pairs.count)
}

fn held_after_burst() -> f64 {
    let mut random = Rng::with_seed(1);
    let mut heap = DelayHeap::new();
    allocator::start_counting();
    let sent = load::burst(1_000_000, |id| _ = heap.insert(random.u64(..SPAN), id));
    Receipt::from_iter(iter::from_fn(|| heap.pop_due(u64::MAX))).check(sent);
    allocator::megabytes_held()
}
