//! The workers' side of the backlog, and what can be done under its lock alone.

use shiftwork_sync::Tick;

use super::inbox::{Batch, StreamId};
use super::nodes::{LaneId, NodeId};
use super::sorted::Sorted;
use crate::hand::Hand;
use crate::now::Now;

#[repr(C)]
pub(crate) struct Outbox {
    /// The oldest entries of the inbox's plain stream.
    pub(crate) batch: Batch,
    /// Those of each ranked stream, and how many they are in all.
    pub(super) ranked: Vec<Batch>,
    pub(super) ranked_len: usize,
    /// With lanes: until when the inbox can wait.
    pub(super) sorted_until: Tick,
    pub(crate) sorted: Sorted,
}

impl Outbox {
    pub(crate) fn new(sorted: Sorted) -> Self {
        Self {
            batch: Batch::default(),
            ranked: Vec::new(),
            ranked_len: 0,
            sorted_until: Tick::ZERO,
            sorted,
        }
    }

    /// How many entries its batches hold.
    #[inline]
    pub(crate) fn in_batches(&self) -> usize {
        self.batch.len() + self.ranked_len
    }

    /// Whether the plain batch comes next, unless something more urgent is in the inbox.
    #[inline]
    pub(crate) fn is_batch_next(&self) -> bool {
        self.sorted.promised + self.sorted.queued + self.ranked_len == 0
    }

    #[inline]
    pub(super) fn batch_of(&mut self, id: StreamId) -> &mut Batch {
        id.map_or(&mut self.batch, |index| &mut self.ranked[index])
    }

    /// The batches that are not empty, with their priorities.
    #[inline]
    pub(super) fn batches(&self) -> impl Iterator<Item = (i32, StreamId)> {
        let ranked = self.ranked.iter().enumerate().map(|(index, batch)| (batch, Some(index)));
        let all = [(&self.batch, None)].into_iter().chain(ranked);
        all.filter(|(batch, _)| batch.len() > 0).map(|(batch, id)| (batch.priority, id))
    }

    /// Whether an entry or a waiter of a priority above zero could start.
    pub(crate) fn has_urgent(&mut self) -> bool {
        let nodes = &self.sorted.nodes;
        self.batches().any(|(priority, _)| priority > 0)
            || self.sorted.first_waiters().any(|node| nodes[node].stamp.priority > 0)
            || self.sorted.urgency() > Some(0)
    }

    /// Puts the next entry in `hand`, if it is sure to come before all in the inbox, whose highest
    /// priority is `urgency`.
    #[inline(always)]
    pub(crate) fn pop(&mut self, urgency: i32, hand: &mut Hand, now: &Now<'_>) -> bool {
        let (priority, id) = if self.is_batch_next() {
            (0, None)
        } else {
            let (unsorted, sorted) = (self.batches().max(), self.sorted.urgency());
            match unsorted
                .filter(|&(priority, _)| Some(priority) > sorted && self.sorted.promised == 0)
            {
                Some(unsorted) => unsorted,
                None => return sorted >= Some(urgency) && self.pop_sorted(hand, now),
            }
        };
        priority >= urgency && self.pop_batch(id, hand, now)
    }

    #[inline(never)]
    fn pop_sorted(&mut self, hand: &mut Hand, now: &Now<'_>) -> bool {
        // Without lanes, the worker that loses its promise must get another at once: see `Backlog::promise`.
        let is_current = if self.sorted.lanes.is_in_use {
            now.get() < self.sorted_until
        } else {
            self.sorted.promised == 0
        };
        is_current && self.sorted.pop(hand, now)
    }

    #[inline(always)]
    fn take(&mut self, id: StreamId, hand: &mut Hand) -> bool {
        let has_entry = self.batch_of(id).pop(hand);
        self.ranked_len -= usize::from(has_entry && id.is_some());
        has_entry
    }

    /// Moves the first entry of a batch to its queue.
    #[inline]
    pub(super) fn sort_next(&mut self, id: StreamId) -> Option<NodeId> {
        let mut hand = Hand::EMPTY;
        let entry = self.take(id, &mut hand).then(|| self.sorted.nodes.store_from(&mut hand))?;
        Some(self.sorted.enqueue_stored(entry))
    }

    #[inline(always)]
    pub(super) fn pop_batch(&mut self, id: StreamId, hand: &mut Hand, now: &Now<'_>) -> bool {
        if !self.take(id, hand) {
            return false;
        }
        let is_shed = self.sorted.queues.sheds()
            && hand.stamp.is_sheddable()
            && self.sorted.queues.judge_unsorted(hand.stamp.submitted_at, now.get());
        hand.claim(None, is_shed, now);
        true
    }

    /// Frees the place in its lane of a task that has ended.
    #[inline]
    pub(crate) fn finish(&mut self, lane: LaneId, now: &Now<'_>) {
        self.sorted.lanes.advance(now.get());
        self.sorted.finish(lane);
    }
}
