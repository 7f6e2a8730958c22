//! Offers load, and times it.

use std::time::{Duration, Instant};

use crate::tally::Receipt;

/// Ends the stream of a slow contender early, so that all can be offered the same count.
const STREAM_TIME: Duration = Duration::from_millis(200);
/// Items between looks at the clock.
const BATCH: u64 = 250;

/// Calls `send` with `count` numbers that are `source`'s alone, or fewer if time runs out.
#[inline]
pub(crate) fn stream(source: usize, count: u64, mut send: impl FnMut(u64)) -> Receipt {
    let start = Instant::now();
    let first = (source as u64) << 32;
    let mut sent = Receipt::default();
    while sent.count < count && start.elapsed() < STREAM_TIME {
        for id in first + sent.count..first + count.min(sent.count + BATCH) {
            send(id);
            sent.add(id);
        }
    }
    sent
}

/// Calls `send` with every number below `count`, however long that takes.
#[inline]
pub(crate) fn burst(count: u64, mut send: impl FnMut(u64)) -> Receipt {
    (0..count).inspect(|id| send(*id)).collect()
}

pub(crate) fn nanos_each(time: Duration, count: u64) -> f64 {
    time.as_nanos() as f64 / count as f64
}

pub(crate) fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

pub(crate) fn compute_for(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}
