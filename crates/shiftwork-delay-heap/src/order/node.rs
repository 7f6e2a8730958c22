//! What the order is made of, and what it needs from the storage of values.

/// The entries that the nodes stand for.
pub(crate) trait Slots {
    /// The index last recorded.
    fn index(&self, slot: u32) -> usize;

    /// Notes a node's move within the heap or the run, so that it can be found again.
    fn record(&mut self, slot: u32, index: usize);

    /// Frees a slot whose node has left.
    fn release(&mut self, slot: u32);

    /// Starts to bring an entry into the cache.
    fn fetch(&self, slot: u32);

    /// Does the same for the place where [`Self::record`] writes.
    fn fetch_index(&self, slot: u32);
}

/// From the top: 64 bits of deadline, 32 of insertion rank and 32 of slot, so
/// that one comparison orders two nodes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Node(u128);

impl Node {
    /// What a node that was removed from inside the run leaves behind.
    pub(super) const GAP: Self = Self(u128::MAX);

    #[inline]
    pub(super) fn new(due: u64, rank: u32, slot: u32) -> Self {
        Self((u128::from(due) << 64) + (u128::from(rank) << 32) + u128::from(slot))
    }

    #[inline]
    pub(crate) fn due(self) -> u64 {
        (self.0 >> 64) as u64
    }

    #[inline]
    pub(super) fn rank(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub(crate) fn slot(self) -> u32 {
        self.0 as u32
    }
}
