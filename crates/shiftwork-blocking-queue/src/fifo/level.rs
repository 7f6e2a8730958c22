//! Counts the items that pass between one writer and one reader.
//!
//! Writer: store the item, then raise `pushed` (Release).
//! Reader: read `pushed` (Acquire), take the item, then raise `popped` (Release).
//! Writer: read `popped` (Acquire) before it uses that place again.
//! Checked by `items_pass_through_a_reused_slot`.
//!
//! Each side looks at the other's count only when what it last saw is used up,
//! which keeps the two cache lines at home. The counts wrap.

use std::sync::Arc;

use shiftwork_sync::CachePadded;
use shiftwork_sync::atomic::{AtomicUsize, Ordering};

/// The two counts. `pushed - popped` is always within `0..=capacity`.
pub(crate) struct Level {
    pushed: CachePadded<AtomicUsize>,
    popped: CachePadded<AtomicUsize>,
    capacity: usize,
}

impl Level {
    /// The number of items. While either side is at work this is only a guess,
    /// which may even lie outside the capacity.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.pushed.load(Ordering::Relaxed).wrapping_sub(self.popped.load(Ordering::Relaxed))
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }
}

/// The only two values that can change a new, empty level.
pub(super) fn new(capacity: usize) -> (Inflow, Outflow) {
    let level = Arc::new(Level {
        pushed: CachePadded::default(),
        popped: CachePadded::default(),
        capacity,
    });
    (
        Inflow { level: Arc::clone(&level), pushed: 0, room: 0 },
        Outflow { level, popped: 0, ready: 0 },
    )
}

/// The writer's side of a [`Level`].
pub(super) struct Inflow {
    level: Arc<Level>,
    pushed: usize,
    /// Places known to be free.
    room: usize,
}

impl Inflow {
    /// If true, the reader is done with the next place.
    #[inline]
    pub(super) fn has_room(&mut self) -> bool {
        if self.room == 0 {
            let popped = self.level.popped.load(Ordering::Acquire);
            self.room = self.level.capacity - self.pushed.wrapping_sub(popped);
        }
        self.room != 0
    }

    /// Hands the next place to the reader. Call it only after `has_room` was true.
    #[inline]
    pub(super) fn record_push(&mut self) {
        self.room -= 1;
        self.pushed = self.pushed.wrapping_add(1);
        self.level.pushed.store(self.pushed, Ordering::Release);
    }
}

/// The reader's side of a [`Level`].
pub(super) struct Outflow {
    level: Arc<Level>,
    popped: usize,
    /// Items known to be there.
    ready: usize,
}

impl Outflow {
    pub(super) fn level(&self) -> &Arc<Level> {
        &self.level
    }

    /// How many items the writer is done with.
    #[inline]
    pub(super) fn count_ready(&mut self) -> usize {
        self.ready = self.level.pushed.load(Ordering::Acquire).wrapping_sub(self.popped);
        self.ready
    }

    /// If true, the writer is done with the next item.
    #[inline]
    pub(super) fn has_item(&mut self) -> bool {
        self.ready != 0 || self.count_ready() != 0
    }

    /// Hands the next place to the writer. Call it only after `has_item` was true.
    #[inline]
    pub(super) fn record_pop(&mut self) {
        self.ready -= 1;
        self.popped = self.popped.wrapping_add(1);
        self.level.popped.store(self.popped, Ordering::Release);
    }
}
