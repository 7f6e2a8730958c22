//! Pool settings as plain values, so that a test can pick them at random.

use std::time::Duration;

use fastrand::Rng;
use shiftwork::queue::{ArrayQueue, LinkedQueue};
use shiftwork::rejection::{Abort, Block, CallerRuns, Discard, DiscardOldest};
use shiftwork::{Growth, PoolBuilder};

/// Every rule of growth.
pub const GROWTHS: [Growth; 3] = [Growth::ThreadsFirst, Growth::QueueFirst, Growth::Adaptive];

/// One of `options`, at random.
pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, options: [T; N]) -> T {
    options[rng.usize(..N)]
}

/// A built-in rejection policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are named after the policies")]
pub enum Policy {
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    BlockBriefly,
    BlockForever,
}

impl Policy {
    /// Every one of them.
    pub const ALL: [Self; 6] = [
        Self::Abort,
        Self::CallerRuns,
        Self::Discard,
        Self::DiscardOldest,
        Self::BlockBriefly,
        Self::BlockForever,
    ];

    /// Gives `pool` this policy.
    pub fn apply(self, pool: PoolBuilder) -> PoolBuilder {
        match self {
            Self::Abort => pool.rejection(Abort),
            Self::CallerRuns => pool.rejection(CallerRuns),
            Self::Discard => pool.rejection(Discard),
            Self::DiscardOldest => pool.rejection(DiscardOldest),
            Self::BlockBriefly => pool.rejection(Block::at_most(Duration::from_micros(50))),
            Self::BlockForever => pool.rejection(Block::forever()),
        }
    }
}

/// Gives `pool` a queue of `capacity`. A custom one is an [`ArrayQueue`], or a
/// [`LinkedQueue`] if unbounded. Only the pool's own can have a capacity of 0.
pub fn with_queue(pool: PoolBuilder, capacity: Option<usize>, is_custom: bool) -> PoolBuilder {
    match (capacity, is_custom) {
        (None, false) => pool,
        (None, true) => pool.queue(LinkedQueue::unbounded()),
        (Some(capacity @ 1..), true) => pool.queue(ArrayQueue::new(capacity)),
        (Some(capacity), _) => pool.queue_capacity(capacity),
    }
}
