//! The heap's public face: values in a slab, and their order beside it.

use std::mem::ManuallyDrop;
use std::{fmt, iter};

use crate::order::Order;
use crate::slab::{Key, Slab};

/// Values ordered by deadline, each of which can be removed or moved by its [`Key`].
///
/// A deadline is a `u64` in whatever unit the caller chooses. Equal deadlines
/// leave in insertion order. Inserting, popping, removing and rescheduling take
/// amortized O(log n) time, and memory is given back as the heap empties.
///
/// # Examples
///
/// ```
/// use shiftwork_delay_heap::DelayHeap;
///
/// let mut heap = DelayHeap::new();
/// let a = heap.insert(5, 'a');
/// heap.insert(5, 'b');
/// heap.insert(5, 'c');
///
/// assert_eq!(heap.remove(a), Some('a'));
/// assert_eq!(heap.pop_due(4), None);
/// assert_eq!(heap.pop_due(5), Some('b'));
/// assert_eq!(heap.remove(a), None);
/// ```
pub struct DelayHeap<T> {
    slab: Slab<T>,
    order: Order,
}

impl<T> DelayHeap<T> {
    /// Creates an empty heap, without allocating.
    #[must_use]
    pub const fn new() -> Self {
        Self { slab: Slab::new(), order: Order::new() }
    }

    /// The number of entries, due or not.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// Whether there are no entries.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds `value`, to come due at `due`.
    ///
    /// # Panics
    ///
    /// If the heap already holds `u32::MAX` entries.
    #[inline]
    pub fn insert(&mut self, due: u64, value: T) -> Key {
        // Sweeping may make room, so that replacing entries does not allocate.
        if self.order.has_stale() && (self.slab.is_full() || self.order.is_full()) {
            self.order.sweep(&mut self.slab);
        }
        let key = self.slab.insert(value);
        self.order.insert(due, key.slot(), &mut self.slab);
        key
    }

    /// The earliest deadline.
    #[inline]
    #[must_use]
    pub fn next_due(&self) -> Option<u64> {
        self.order.first().map(|node| node.due())
    }

    /// The value with the earliest deadline, due or not.
    #[must_use]
    pub fn peek(&self) -> Option<&T> {
        self.get(self.slab.key(self.order.first()?.slot())?)
    }

    /// Takes the value with the earliest deadline, due or not.
    pub fn pop(&mut self) -> Option<T> {
        self.pop_due(u64::MAX)
    }

    /// Takes the value with the earliest deadline, if that is not after `now`.
    #[inline]
    pub fn pop_due(&mut self, now: u64) -> Option<T> {
        let key = self.peek_due_key(now)?;
        self.remove(key)
    }

    /// The key of the entry that [`pop_due`](Self::pop_due) would take, for a
    /// caller that may [`reschedule`](Self::reschedule) it instead.
    ///
    /// It borrows mutably because, once an eighth of a large heap is due, it sorts
    /// the heap in one pass. That is several times faster than finding the entries
    /// one by one. A `now` of `u64::MAX` says nothing of a backlog, and never sorts.
    #[inline]
    pub fn peek_due_key(&mut self, now: u64) -> Option<Key> {
        let first = self.order.first_due(now, &mut self.slab)?;
        self.slab.key(first.slot())
    }

    /// Takes all values, in order. This is faster than popping them.
    pub fn into_sorted_iter(mut self) -> impl Iterator<Item = T> {
        self.order.sort(&mut self.slab);
        iter::from_fn(move || self.pop())
    }

    /// The values in no order, which takes no sorting.
    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.slab.into_values()
    }

    /// Takes the value of `key`, if it is still here.
    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        // With no destructor to run on unwinding, a value that the caller ignores is never read.
        let value = ManuallyDrop::new(self.slab.vacate(key)?);
        self.order.remove(key.slot(), &mut self.slab);
        Some(ManuallyDrop::into_inner(value))
    }

    /// Moves the deadline of `key` without allocating, and says whether the
    /// entry is still here.
    ///
    /// The entry keeps its key, and its insertion order among equal deadlines.
    #[inline]
    pub fn reschedule(&mut self, key: Key, due: u64) -> bool {
        let is_here = self.slab.get(key).is_some();
        if is_here {
            self.order.reschedule(key.slot(), due, &mut self.slab);
        }
        is_here
    }

    /// The keys of all entries, in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.slab.keys()
    }

    /// The keys of all entries, in the order in which they would be popped.
    pub(crate) fn sorted_keys(&self) -> Vec<Key> {
        let mut keys = Vec::from_iter(self.keys());
        keys.sort_by_cached_key(|key| self.order.node(key.slot(), &self.slab));
        keys
    }

    /// The deadline of `key`, if it is still here.
    #[inline]
    #[must_use]
    pub fn due(&self, key: Key) -> Option<u64> {
        self.slab.get(key).map(|_| self.order.node(key.slot(), &self.slab).due())
    }

    /// The value of `key`, if it is still here.
    #[inline]
    #[must_use]
    pub fn get(&self, key: Key) -> Option<&T> {
        self.slab.get(key)
    }

    /// The value of `key`, if it is still here.
    #[inline]
    #[must_use]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.slab.get_mut(key)
    }
}

impl<T> Default for DelayHeap<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for DelayHeap<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DelayHeap")
            .field("len", &self.len())
            .field("next_due", &self.next_due())
            .finish_non_exhaustive()
    }
}
