//! The queue that pops its greatest item first.

mod ranked;
mod sorted;

use self::ranked::Ranked;
use crate::CapacityError;
use crate::engine::impl_queue_traits;

/// A queue, bounded or not, that pops its greatest item first and equal items
/// in arrival order.
///
/// Wrap items in [`Reverse`](std::cmp::Reverse) to pop the least first. Pushing,
/// popping and evicting take O(log n) time under one lock, and memory grows and
/// shrinks with the length. Most of its methods are those of [`Queue`](crate::Queue)
/// and [`BlockingQueue`](crate::BlockingQueue).
///
/// Only pushes compare items. The comparison runs under the lock, so it must not
/// use the queue. If it panics, the new item is dropped, the queue stays as it
/// was, and the panic reaches the caller of the push.
///
/// ```
/// use shiftwork_blocking_queue::*;
///
/// let queue = PriorityQueue::bounded(3);
/// for urgency in [2, 9, 4] {
///     queue.push(urgency)?;
/// }
/// assert_eq!(queue.push_evicting(7)?, [2]);
/// assert_eq!(queue.push_evicting(1)?, [1]);
/// assert_eq!(queue.drain(), [9, 7, 4]);
/// # Ok::<(), PushError<i32>>(())
/// ```
pub struct PriorityQueue<T> {
    engine: Ranked<T>,
}

impl<T> PriorityQueue<T> {
    /// Creates a queue that is never full.
    #[must_use]
    pub fn unbounded() -> Self {
        Self { engine: Ranked::new(None) }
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
        Ok(Self { engine: Ranked::new(Some(CapacityError::check_nonzero(capacity)?)) })
    }
}

/// An unbounded queue.
impl<T> Default for PriorityQueue<T> {
    fn default() -> Self {
        Self::unbounded()
    }
}

impl_queue_traits!(PriorityQueue where T: Ord);
