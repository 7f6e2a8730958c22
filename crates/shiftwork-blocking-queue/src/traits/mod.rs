//! What every queue offers.

mod iter;

use std::time::Duration;

use shiftwork_sync::drop_each;

pub use self::iter::{Iter, TryIter};
use crate::{PopError, PushError};

/// The half of a queue that never waits for an item or for room.
///
/// A call may wait for a lock that another call holds. In this crate's queues it
/// then sleeps after a short spin, so it cannot starve a holder of lower priority.
/// All that a thread did before a push is visible to the thread that takes the item.
///
/// # Implementing
///
/// Implement this trait to give a pool your own queue. Callers rely on these rules:
///
/// - Each call takes effect in one step: once a push has returned, `try_pop` and
///   `len` see the item until some call takes it out.
/// - Every item is in the queue or returned to a caller. None is dropped, so
///   that no destructor runs under your lock.
/// - [`PushError::Full`] means that a pop can make room, and callers may wait for
///   one. If the empty queue would refuse the item too, say [`PushError::TooLarge`].
///
/// A queue bounded by bytes:
///
/// ```
/// use std::collections::VecDeque;
/// use std::sync::Mutex;
///
/// use shiftwork_blocking_queue::{PopError, PushError, Queue};
///
/// struct ByteQueue {
///     limit: usize,
///     /// The items, and the sum of their lengths.
///     state: Mutex<(VecDeque<String>, usize)>,
/// }
///
/// impl ByteQueue {
///     fn add(&self, item: String, evict: bool) -> Result<Vec<String>, PushError<String>> {
///         let Some(allowed) = self.limit.checked_sub(item.len()) else {
///             return Err(PushError::TooLarge(item));
///         };
///         let (items, bytes) = &mut *self.state.lock().unwrap();
///         if *bytes > allowed && !evict {
///             return Err(PushError::Full(item));
///         }
///         let mut evicted = Vec::new();
///         while *bytes > allowed {
///             evicted.extend(items.pop_front().inspect(|oldest| *bytes -= oldest.len()));
///         }
///         *bytes += item.len();
///         items.push_back(item);
///         Ok(evicted)
///     }
/// }
///
/// impl Queue<String> for ByteQueue {
///     fn try_push(&self, item: String) -> Result<(), PushError<String>> {
///         self.add(item, false).map(drop)
///     }
///
///     fn push_evicting(&self, item: String) -> Result<Vec<String>, PushError<String>> {
///         self.add(item, true)
///     }
///
///     fn try_pop(&self) -> Result<String, PopError> {
///         let (items, bytes) = &mut *self.state.lock().unwrap();
///         items.pop_front().inspect(|item| *bytes -= item.len()).ok_or(PopError::Empty)
///     }
///
///     fn len(&self) -> usize {
///         self.state.lock().unwrap().0.len()
///     }
///
///     fn remove_if(&self, predicate: &mut dyn FnMut(&String) -> bool) -> Vec<String> {
///         let (items, bytes) = &mut *self.state.lock().unwrap();
///         let (removed, kept): (Vec<_>, _) = items.drain(..).partition(|item| predicate(item));
///         *items = kept.into();
///         *bytes -= removed.iter().map(String::len).sum::<usize>();
///         removed
///     }
/// }
///
/// let queue = ByteQueue { limit: 8, state: Mutex::default() };
/// queue.try_push("alpha".into())?;
/// assert!(matches!(queue.try_push("beta".into()), Err(PushError::Full(_))));
/// assert!(matches!(queue.try_push("far too long".into()), Err(PushError::TooLarge(_))));
/// assert_eq!(queue.push_evicting("beta".into())?, ["alpha"]);
/// assert_eq!(queue.drain(), ["beta"]);
/// # Ok::<(), PushError<String>>(())
/// ```
pub trait Queue<T>: Send + Sync {
    /// Adds `item` if there is room now.
    ///
    /// # Errors
    ///
    /// Gives `item` back if the queue is full or closed, or can never hold it.
    fn try_push(&self, item: T) -> Result<(), PushError<T>>;

    /// Takes the next item if there is one now.
    ///
    /// # Errors
    ///
    /// If the queue is empty, or closed and empty.
    fn try_pop(&self) -> Result<T, PopError>;

    /// How many items are queued.
    #[must_use]
    fn len(&self) -> usize;

    /// Whether no item is queued.
    #[must_use]
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The most items that fit, if their number is limited.
    #[must_use]
    fn capacity(&self) -> Option<usize> {
        None
    }

    /// Takes out the items that `predicate` picks, in the order they would have been popped.
    ///
    /// `predicate` sees each item once, in that order. It runs under the queue's
    /// lock, so it must not use the queue. If it panics, this crate's queues are
    /// left as they were.
    fn remove_if(&self, predicate: &mut dyn FnMut(&T) -> bool) -> Vec<T>;

    /// Adds `item`, and in the same step takes out what must leave to make room.
    ///
    /// A first-in-first-out queue gives up its oldest item. A
    /// [`PriorityQueue`](crate::PriorityQueue) gives up the one that it would
    /// have popped last, or `item` itself if that is less than all the others.
    ///
    /// # Errors
    ///
    /// Gives `item` back, with nothing evicted, if the queue is closed or if
    /// evicting cannot make room.
    fn push_evicting(&self, item: T) -> Result<Vec<T>, PushError<T>>;

    /// Takes out every item in one step, in the order they would have been popped.
    #[must_use = "use `clear` to drop the items"]
    fn drain(&self) -> Vec<T> {
        self.remove_if(&mut |_| true)
    }

    /// Drops every item, outside the queue's lock.
    ///
    /// # Panics
    ///
    /// If destructors panic, all items are still dropped and the first panic is resumed.
    fn clear(&self) {
        drop_each(self.drain());
    }

    /// Drops the items that `keep` refuses, outside the queue's lock.
    ///
    /// `keep` itself runs under the lock, like the predicate of [`remove_if`](Self::remove_if).
    ///
    /// # Panics
    ///
    /// If destructors panic, all refused items are still dropped and the first panic is resumed.
    fn retain(&self, mut keep: impl FnMut(&T) -> bool)
    where
        Self: Sized,
    {
        drop_each(self.remove_if(&mut |item| !keep(item)));
    }

    /// Pops items for as long as there are any, without waiting.
    fn try_iter(&self) -> TryIter<'_, T>
    where
        Self: Sized,
    {
        TryIter(self)
    }
}

/// A queue on which threads can wait, until it is closed.
///
/// Waiting threads are not served in any particular order. A time-out too large
/// to represent means never, and a call that can succeed at once does so
/// whatever its time-out. A time-out limits the wait for an item or for room, not
/// the wait for a lock, which a slow predicate or comparison can hold for longer.
///
/// ```
/// use std::time::Duration;
///
/// use shiftwork_blocking_queue::*;
///
/// let queue = LinkedQueue::bounded(1);
/// let moment = Duration::from_millis(1);
/// assert_eq!(queue.push('a'), Ok(()));
/// assert_eq!(queue.push_timeout('b', moment), Err(PushError::TimedOut('b')));
///
/// queue.close();
/// assert_eq!(queue.push('c'), Err(PushError::Closed('c')));
/// assert_eq!(queue.pop(), Ok('a'));
/// assert_eq!(queue.pop(), Err(PopError::Closed));
/// ```
pub trait BlockingQueue<T>: Queue<T> {
    /// Adds `item`, waiting for room if need be.
    ///
    /// # Errors
    ///
    /// Gives `item` back if the queue is or becomes closed, or can never hold it.
    fn push(&self, item: T) -> Result<(), PushError<T>>;

    /// Adds `item`, waiting up to `timeout` for room.
    ///
    /// # Errors
    ///
    /// Gives `item` back if no room came in time, or as [`push`](Self::push) does.
    fn push_timeout(&self, item: T, timeout: Duration) -> Result<(), PushError<T>>;

    /// Takes the next item, waiting for one if need be.
    ///
    /// # Errors
    ///
    /// Once the queue is closed and empty.
    fn pop(&self) -> Result<T, PopError>;

    /// Takes the next item, waiting up to `timeout` for one.
    ///
    /// # Errors
    ///
    /// If no item came in time, or once the queue is closed and empty.
    fn pop_timeout(&self, timeout: Duration) -> Result<T, PopError>;

    /// Waits for an item, and takes it with those queued behind it, up to `max` in all.
    ///
    /// It does not wait for the batch to fill, and returns at once if `max` is 0. In this
    /// crate's queues, no other consumer gets an item from the middle of a batch.
    ///
    /// # Errors
    ///
    /// Once the queue is closed and empty.
    fn pop_batch(&self, max: usize) -> Result<Vec<T>, PopError> {
        let Some(more) = max.checked_sub(1) else { return Ok(Vec::new()) };
        let mut batch = vec![self.pop()?];
        batch.extend((0..more.min(self.len())).map_while(|_| self.try_pop().ok()));
        Ok(batch)
    }

    /// Refuses all further pushes and wakes every waiter.
    ///
    /// What is queued can still be popped. Closing again changes nothing.
    fn close(&self);

    /// Closes the queue and takes out every item, in one step.
    ///
    /// Each item ever offered has then been popped, refused or returned here.
    #[must_use = "use `close` to leave the items to the consumers"]
    fn close_and_drain(&self) -> Vec<T>;

    /// Whether the queue is closed. It may still hold items.
    #[must_use]
    fn is_closed(&self) -> bool;

    /// Pops items, waiting for each, until the queue is closed and empty.
    ///
    /// `for item in &queue` does the same, also for a `dyn BlockingQueue`.
    fn iter(&self) -> Iter<'_, T>
    where
        Self: Sized,
    {
        Iter(self)
    }
}
