//! Iterators that pop from a delay queue.

use std::fmt;
use std::iter::FusedIterator;

use crate::DelayQueue;

impl<T> DelayQueue<T> {
    /// Pops items as they come due, until the queue is closed and empty.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// Pops the items that are due, without waiting.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self)
    }
}

/// Pops items as they come due, until the queue is closed and empty. Made by [`DelayQueue::iter`].
#[must_use = "iterators are lazy and pop nothing unless consumed"]
pub struct Iter<'a, T>(&'a DelayQueue<T>);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.pop().ok()
    }
}

impl<T> FusedIterator for Iter<'_, T> {}

impl<T> fmt::Debug for Iter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Iter").field(self.0).finish()
    }
}

impl<'a, T> IntoIterator for &'a DelayQueue<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

/// Pops the items that are due, without waiting. Made by [`DelayQueue::try_iter`].
#[must_use = "iterators are lazy and pop nothing unless consumed"]
pub struct TryIter<'a, T>(&'a DelayQueue<T>);

impl<T> Iterator for TryIter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.try_pop().ok()
    }
}

impl<T> fmt::Debug for TryIter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TryIter").field(self.0).finish()
    }
}
