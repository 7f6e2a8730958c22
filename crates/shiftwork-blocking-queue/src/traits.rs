//! What every queue offers.

use crate::{PopError, PushError};

/// The half of a queue that never waits for an item or for room.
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
    fn len(&self) -> usize;

    /// Whether no item is queued.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The most items that fit, if their number is limited.
    fn capacity(&self) -> Option<usize> {
        None
    }

    /// Takes out the items that `predicate` picks, in the order they would have been popped.
    fn remove_if(&self, predicate: &mut dyn FnMut(&T) -> bool) -> Vec<T>;

    /// Adds `item`, and in the same step takes out what must leave to make room.
    ///
    /// # Errors
    ///
    /// Gives `item` back, with nothing evicted, if evicting cannot make room.
    fn push_evicting(&self, item: T) -> Result<Vec<T>, PushError<T>>;
}
