//! Counts the items that have entered and left a queue.

use shiftwork_sync::CachePadded;
use shiftwork_sync::atomic::{AtomicU64, Ordering};

use crate::waiting::Need;

/// Two counts that anyone may read. Each is raised under its own side's lock,
/// after the item has moved, and orders no memory. At a nanosecond an item they
/// last for centuries.
pub(crate) struct Level {
    pushed: CachePadded<AtomicU64>,
    popped: CachePadded<AtomicU64>,
    capacity: Option<usize>,
}

impl Level {
    pub(crate) fn new(capacity: Option<usize>) -> Self {
        Self { pushed: CachePadded::default(), popped: CachePadded::default(), capacity }
    }

    #[inline]
    pub(crate) fn capacity(&self) -> Option<usize> {
        self.capacity
    }

    #[inline]
    pub(crate) fn record_push(&self) {
        self.pushed.store(self.pushed() + 1, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn record_pops(&self, count: usize) {
        self.popped.store(self.popped() + count as u64, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn pushed(&self) -> u64 {
        self.pushed.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn popped(&self) -> u64 {
        self.popped.load(Ordering::Relaxed)
    }

    /// Exact under both locks, never too low under the producers', and otherwise a guess.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        // An item can be popped before its push has counted it.
        self.pushed().saturating_sub(self.popped()) as usize
    }

    /// Under the lock of the side that can meet `need`, false is certain.
    #[inline]
    pub(crate) fn looks_met(&self, need: Need) -> bool {
        match need {
            Need::Item => self.len() != 0,
            Need::Room => Some(self.len()) != self.capacity,
        }
    }

    /// How often the side that can meet `need` has done so.
    #[inline]
    pub(crate) fn supplied(&self, need: Need) -> u64 {
        match need {
            Need::Item => self.pushed(),
            Need::Room => self.popped(),
        }
    }
}

#[cfg(test)]
#[cfg(not(shiftwork_loom))]
mod tests {
    use super::*;

    #[test]
    fn pushes_supply_items_and_pops_supply_room() {
        let level = Level::new(None);
        (0..3).for_each(|_| level.record_push());
        level.record_pops(2);
        assert_eq!([Need::Item, Need::Room].map(|need| level.supplied(need)), [3, 2]);
    }
}
