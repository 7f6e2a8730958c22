//! Percentiles of durations, in constant memory.

use std::time::Duration;

use shiftwork_sync::Tick;
use shiftwork_sync::tally::{AtomicU64, Relaxed};

/// Each power of two is cut into 2^5 buckets, so a bucket is about 3% wide.
const PRECISION: u32 = 5;
const BUCKETS: usize = bucket_of(u64::MAX) + 1;

/// A summary of all durations measured so far.
///
/// A percentile is never too low, and at most about 3% too high. With nothing
/// measured, all are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Percentiles {
    /// How many durations were measured.
    pub count: u64,
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest.
    pub max: Duration,
}

/// Counts durations. Any thread may record at any time.
#[derive(Debug)]
pub struct Histogram {
    buckets: Box<[AtomicU64]>,
    max: AtomicU64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { buckets: (0..BUCKETS).map(|_| AtomicU64::new(0)).collect(), max: AtomicU64::new(0) }
    }
}

impl Histogram {
    /// Counts one duration.
    #[inline]
    pub fn record(&self, duration: Duration) {
        let nanos = Tick::ZERO.after(duration).0;
        if nanos > self.max.load(Relaxed) {
            self.max.fetch_max(nanos, Relaxed);
        }
        self.buckets[bucket_of(nanos)].fetch_add(1, Relaxed);
    }

    /// Counts all that `other` has counted.
    pub fn add(&self, other: &Self) {
        self.max.fetch_max(other.max.load(Relaxed), Relaxed);
        for (bucket, more) in self.buckets.iter().zip(&other.buckets) {
            if let count @ 1.. = more.load(Relaxed) {
                bucket.fetch_add(count, Relaxed);
            }
        }
    }

    /// Sums up all that was recorded.
    pub fn percentiles(&self) -> Percentiles {
        let mut count = 0;
        let mut up_to = Vec::with_capacity(BUCKETS);
        for bucket in &self.buckets {
            count += bucket.load(Relaxed);
            up_to.push(count);
        }
        let max = self.max.load(Relaxed);
        let percentile = |percent: u64| {
            let rank = count.saturating_mul(percent).div_ceil(100);
            Duration::from_nanos(highest_in(up_to.partition_point(|&seen| seen < rank)).min(max))
        };
        Percentiles {
            count,
            p50: percentile(50),
            p90: percentile(90),
            p99: percentile(99),
            max: Duration::from_nanos(max),
        }
    }
}

const fn bucket_of(nanos: u64) -> usize {
    let dropped_bits = (nanos | 1 << PRECISION).ilog2() - PRECISION;
    ((dropped_bits as usize) << PRECISION) + (nanos >> dropped_bits) as usize
}

fn highest_in(bucket: usize) -> u64 {
    let dropped_bits = (bucket >> PRECISION).saturating_sub(1);
    let leading = (bucket - (dropped_bits << PRECISION)) as u64;
    leading << dropped_bits | ((1 << dropped_bits) - 1)
}

#[cfg(test)]
mod tests;
