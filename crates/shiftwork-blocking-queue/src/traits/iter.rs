//! Iterators that pop.

use std::fmt;
use std::iter::FusedIterator;

use super::{BlockingQueue, Queue};

/// Pops until the queue is closed and empty. Made by [`BlockingQueue::iter`].
#[must_use = "iterators are lazy and pop nothing unless consumed"]
pub struct Iter<'a, T>(pub(super) &'a dyn BlockingQueue<T>);

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.pop().ok()
    }
}

impl<T> FusedIterator for Iter<'_, T> {}

impl<T> fmt::Debug for Iter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

impl<'a, T> IntoIterator for &'a (dyn BlockingQueue<T> + '_) {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        Iter(self)
    }
}

/// Pops until the queue is empty, without waiting. Made by [`Queue::try_iter`].
#[must_use = "iterators are lazy and pop nothing unless consumed"]
pub struct TryIter<'a, T>(pub(super) &'a dyn Queue<T>);

impl<T> Iterator for TryIter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.try_pop().ok()
    }
}

impl<T> fmt::Debug for TryIter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TryIter").finish_non_exhaustive()
    }
}
