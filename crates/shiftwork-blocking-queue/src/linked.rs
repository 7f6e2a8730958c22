//! The queue whose memory follows its length.

use crate::CapacityError;
use crate::engine::impl_queue_traits;
use crate::fifo::{Fifo, chunks};

/// A first-in-first-out queue, bounded or not, whose memory grows and shrinks
/// with its length.
///
/// Items lie in chunks that are reused, so a steady flow does not allocate.
/// Producers share one lock and consumers another. Most of its methods are those of
/// [`Queue`](crate::Queue) and [`BlockingQueue`](crate::BlockingQueue).
///
/// ```
/// use shiftwork_blocking_queue::*;
///
/// let queue = LinkedQueue::unbounded();
/// for n in 1..=6 {
///     queue.push(n)?;
/// }
/// queue.retain(|n| n % 2 == 0);
/// assert_eq!(queue.close_and_drain(), [2, 4, 6]);
/// # Ok::<(), PushError<i32>>(())
/// ```
pub struct LinkedQueue<T> {
    engine: Fifo<chunks::Chunks<T>>,
}

impl<T> LinkedQueue<T> {
    /// Creates a queue that is never full.
    #[must_use]
    pub fn unbounded() -> Self {
        Self { engine: Fifo::new(chunks::new(), None) }
    }

    /// Creates a queue that holds exactly `capacity` items, and allocates as they come.
    ///
    /// # Panics
    ///
    /// If [`try_bounded`](Self::try_bounded) would fail.
    #[must_use]
    #[track_caller]
    pub fn bounded(capacity: usize) -> Self {
        CapacityError::or_panic(Self::try_bounded(capacity))
    }

    /// Creates a queue that holds exactly `capacity` items, and allocates as they come.
    ///
    /// # Errors
    ///
    /// If `capacity` is 0.
    pub fn try_bounded(capacity: usize) -> Result<Self, CapacityError> {
        Ok(Self { engine: Fifo::new(chunks::new(), Some(CapacityError::check_nonzero(capacity)?)) })
    }
}

/// An unbounded queue.
impl<T> Default for LinkedQueue<T> {
    fn default() -> Self {
        Self::unbounded()
    }
}

impl_queue_traits!(LinkedQueue);
