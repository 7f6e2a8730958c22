//! The bounded queue that allocates once.

use crate::CapacityError;
use crate::engine::impl_queue_traits;
use crate::fifo::{Fifo, ring};

/// A bounded first-in-first-out queue that allocates for its items only when it is created.
///
/// Producers share one lock and consumers another, so a push and a pop that succeed
/// do not wait for each other. A refusal, a time-out and `len` pass through both locks.
/// Each place takes the size of an item plus its alignment. Most of its
/// methods are those of [`Queue`](crate::Queue) and [`BlockingQueue`](crate::BlockingQueue).
///
/// ```
/// use shiftwork_blocking_queue::*;
///
/// let queue = ArrayQueue::new(2);
/// queue.push('a')?;
/// queue.push('b')?;
/// assert_eq!(queue.try_push('c'), Err(PushError::Full('c')));
/// assert_eq!(queue.push_evicting('c')?, ['a']);
/// assert_eq!(queue.pop(), Ok('b'));
/// # Ok::<(), PushError<char>>(())
/// ```
pub struct ArrayQueue<T> {
    engine: Fifo<ring::Ring<T>>,
}

impl<T> ArrayQueue<T> {
    /// Creates a queue that holds exactly `capacity` items.
    ///
    /// # Panics
    ///
    /// If [`try_new`](Self::try_new) would fail.
    #[must_use]
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        CapacityError::or_panic(Self::try_new(capacity))
    }

    /// Creates a queue that holds exactly `capacity` items.
    ///
    /// # Errors
    ///
    /// If `capacity` is 0, or memory for that many items cannot be allocated.
    pub fn try_new(capacity: usize) -> Result<Self, CapacityError> {
        Ok(Self { engine: Fifo::new(ring::new(capacity)?, Some(capacity)) })
    }
}

impl_queue_traits!(ArrayQueue);
