//! Mapping an iterator whose items take a microsecond each.

use std::ops::Range;
use std::time::{Duration, Instant};

use pariter::IteratorExt;
use rayon::iter::{ParallelBridge, ParallelIterator};
use shiftwork_pool::ThreadPool;

use super::everyday;
use super::workloads::{compute_for, warm};
use crate::row::{Row, Target};
use crate::tally::Receipt;
use crate::{cores, load};

const ITEMS: Range<u64> = 0..100_000;

type Map = shiftwork_pool::Map<'static, Range<u64>, u64>;

pub(super) fn rows() -> Vec<Row> {
    vec![
        ordered("map-single", "Ordered `map` of 1 µs items", 1.0, |map| map),
        ordered("map-batched", "Ordered `map` of 1 µs items, `batched`", 1.9, Map::batched),
        unordered(
            "map-unordered",
            "`map` of 1 µs items, `batched` and unordered",
            0.9,
            Map::batched,
        ),
        against_unbatched("map-slow", "items of 10 ms", 40, |_| true),
        against_unbatched("map-mixed", "10 ms and 1 µs at random", 400, |id| {
            fastrand::Rng::with_seed(id).u8(0..10) == 0
        }),
        against_unbatched("map-phases", "two of 10 ms after each 2,000 of 1 µs", 40_040, |id| {
            id % 2002 >= 2000
        }),
    ]
}

fn against_unbatched(name: &str, load: &str, items: u64, is_slow: fn(u64) -> bool) -> Row {
    let run = move |configure: fn(Map) -> Map| {
        let pool = warm::<ThreadPool>(cores::workers());
        let work = move |id| {
            compute_for(Duration::from_micros(if is_slow(id) { 10_000 } else { 1 }));
            id
        };
        time_over(0..items, || in_order(configure(pool.map(0..items, work)).map(Result::unwrap)))
    };
    everyday::row(name, &format!("`batched` on {load}"), Target::Lead(0.9))
        .ours(move || run(Map::batched))
        .peer("unbatched", move || run(|map| map))
}

fn ordered(name: &str, title: &str, lead: f64, configure: fn(Map) -> Map) -> Row {
    beside_peers(name, title, lead)
        .ours(move || ours(|map| in_order(configure(map).map(Result::unwrap))))
        .set_aside(&["par_bridge"], "keeps no order")
}

fn unordered(name: &str, title: &str, lead: f64, configure: fn(Map) -> Map) -> Row {
    beside_peers(name, title, lead)
        .ours(move || ours(|map| configure(map).unordered().map(Result::unwrap).collect()))
}

fn beside_peers(name: &str, title: &str, lead: f64) -> Row {
    everyday::row(name, title, Target::Lead(lead))
        .peer("pariter", || {
            time(|| in_order(ITEMS.parallel_map_custom(|it| it.threads(cores::workers()), work)))
        })
        .peer("par_bridge", || {
            let pool = warm::<rayon_core::ThreadPool>(cores::workers());
            let receipt = |id| Receipt::from_iter([work(id)]);
            time(|| pool.install(|| ITEMS.par_bridge().map(receipt).sum()))
        })
        .peer("one thread", || time(|| in_order(ITEMS.map(work))))
        .set_aside(&["one thread"], "uses no pool")
}

fn ours(consume: impl FnOnce(Map) -> Receipt) -> f64 {
    let pool = warm::<ThreadPool>(cores::workers());
    time(|| consume(pool.map(ITEMS, work)))
}

fn work(id: u64) -> u64 {
    compute_for(Duration::from_micros(1));
    id
}

fn in_order(results: impl Iterator<Item = u64>) -> Receipt {
    results.zip(0..).inspect(|(id, place)| assert_eq!(id, place)).map(|(id, _)| id).collect()
}

fn time(map: impl FnOnce() -> Receipt) -> f64 {
    time_over(ITEMS, map)
}

fn time_over(items: Range<u64>, map: impl FnOnce() -> Receipt) -> f64 {
    let start = Instant::now();
    let received = map();
    let time = start.elapsed();
    received.check(items.collect());
    load::nanos_each(time, received.count)
}
