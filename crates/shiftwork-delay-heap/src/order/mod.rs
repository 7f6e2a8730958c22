//! Keeps slots in order of deadline, and of insertion among equal deadlines.
//!
//! Nodes live in a 4-ary heap. Popping a large heap misses the cache at most
//! levels, so when a large share of it is due at once, all nodes move to a
//! sorted run, which pops from its end. Later nodes go to the heap again, and
//! the first node is the lesser of the heap's root and the run's end.
//!
//! Removing a node from the middle of a large heap is a chain of cache misses too.
//! So such a node stays behind, stale, until a few can be swept out together and
//! their misses overlap. The root is never stale: a sweep comes before it moves.

mod node;
mod tree;

use std::mem;

use self::node::Node;
pub(crate) use self::node::Slots;

/// Below this many nodes the heap fits the cache, and is neither sorted nor shrunk.
const SMALL: usize = 256;

/// A backlog is looked for once in `len / POPS_PER_LOOK` due pops in a row,
/// which spreads the cost of the look.
const POPS_PER_LOOK: usize = 128;

/// How many nodes a look for a backlog reads at most.
const SAMPLE: usize = 2048;

/// A backlog is worth sorting if one node in this many is due.
const WORTH_SORTING: usize = 8;

/// How many entries of the run are fetched into the cache together.
const FETCH_AHEAD: usize = 32;

/// The most stale nodes there can be.
const SWEEP: usize = 32;

/// Where a slot's node is.
#[derive(Clone, Copy)]
enum Place {
    Heap(usize),
    Run(usize),
}

pub(crate) struct Order {
    /// It has room for the run's nodes too, so that `reschedule` never allocates.
    heap: Vec<Node>,
    /// Descending, apart from gaps. It never ends in a gap.
    run: Vec<Node>,
    /// Stale nodes count too.
    len: usize,
    /// The slots of the stale nodes, which are all in the heap.
    stale: [u32; SWEEP],
    stale_len: usize,
    next_rank: u32,
    /// Due pops from the heap since the last look for a backlog, or since nothing was due.
    streak: usize,
}

impl Order {
    pub(crate) const fn new() -> Self {
        Self {
            heap: Vec::new(),
            run: Vec::new(),
            len: 0,
            stale: [0; SWEEP],
            stale_len: 0,
            next_rank: 0,
            streak: 0,
        }
    }

    /// The number of nodes that are not stale.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len - self.stale_len
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<Node> {
        self.heap.first().into_iter().chain(self.run.last()).min().copied()
    }

    /// The first node if it is due, which the caller is about to remove or move.
    #[inline]
    pub(crate) fn first_due(&mut self, now: u64, slots: &mut impl Slots) -> Option<Node> {
        let first = self.first().filter(|node| node.due() <= now);
        if first.is_none() {
            self.streak = 0;
        } else if first.as_ref() == self.run.last() {
            self.fetch_ahead(slots);
        } else if self.heap.len() >= SMALL && now != u64::MAX {
            self.streak += 1;
            if self.streak >= self.heap.len() / POPS_PER_LOOK {
                self.look_for_backlog(now, slots);
            }
        }
        first
    }

    /// Has the cache misses of the next pops overlap, instead of following one another.
    #[inline]
    fn fetch_ahead(&self, slots: &impl Slots) {
        if self.run.len().is_multiple_of(FETCH_AHEAD) {
            self.run.iter().rev().take(FETCH_AHEAD).for_each(|node| slots.fetch(node.slot()));
        }
    }

    #[inline]
    pub(crate) fn node(&self, slot: u32, slots: &impl Slots) -> Node {
        match self.find(slot, slots) {
            Place::Heap(index) => self.heap[index],
            Place::Run(index) => self.run[index],
        }
    }

    #[inline]
    fn find(&self, slot: u32, slots: &impl Slots) -> Place {
        let is_it = |node: &Node| node.slot() == slot;
        // Most nodes leave from the front, and need not wait for their index.
        if self.heap.first().is_some_and(is_it) {
            return Place::Heap(0);
        }
        if self.run.last().is_some_and(is_it) {
            return Place::Run(self.run.len() - 1);
        }
        let index = slots.index(slot);
        if self.run.get(index).is_some_and(is_it) { Place::Run(index) } else { Place::Heap(index) }
    }

    #[inline]
    pub(crate) fn insert(&mut self, due: u64, slot: u32, slots: &mut impl Slots) {
        if self.next_rank == u32::MAX {
            self.close_up_ranks(slots);
        }
        self.len += 1;
        self.heap.reserve(self.len - self.heap.len());
        tree::push(&mut self.heap, Node::new(due, self.next_rank, slot), slots);
        self.next_rank += 1;
    }

    /// Takes out the node of a vacated slot and releases that, now or in a later sweep.
    #[inline]
    pub(crate) fn remove(&mut self, slot: u32, slots: &mut impl Slots) {
        match self.find(slot, slots) {
            root @ Place::Heap(0) => {
                self.sweep(slots);
                self.unlink(slot, root, slots);
            }
            Place::Heap(index) if index + 1 < self.heap.len() => {
                self.stale[self.stale_len] = slot;
                self.stale_len += 1;
                if self.stale_len == SWEEP || self.heap.len() < SMALL {
                    self.sweep(slots);
                }
            }
            place => self.unlink(slot, place, slots),
        }
        if is_sparse(&self.heap, self.len) {
            self.heap.shrink_to(self.len * 2);
        }
    }

    #[inline]
    pub(crate) fn has_stale(&self) -> bool {
        self.stale_len > 0
    }

    /// Whether the next node would need more memory.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.len >= self.heap.capacity()
    }

    /// Takes out the stale nodes, which leaves the root where it is. It does not allocate.
    pub(crate) fn sweep(&mut self, slots: &mut impl Slots) {
        let count = mem::take(&mut self.stale_len);
        for &slot in &self.stale[..count] {
            tree::fetch_around(&self.heap, slots.index(slot));
        }
        for n in 0..count {
            let slot = self.stale[n];
            self.unlink(slot, Place::Heap(slots.index(slot)), slots);
        }
    }

    #[inline]
    fn unlink(&mut self, slot: u32, place: Place, slots: &mut impl Slots) {
        self.len -= 1;
        match place {
            Place::Heap(index) => tree::remove(&mut self.heap, index, slots),
            Place::Run(index) => self.remove_from_run(index, slots),
        }
        slots.release(slot);
    }

    #[inline]
    pub(crate) fn reschedule(&mut self, slot: u32, due: u64, slots: &mut impl Slots) {
        let place = self.find(slot, slots);
        if let Place::Heap(0) = place {
            self.sweep(slots);
        }
        let node = Node::new(due, self.node(slot, slots).rank(), slot);
        match place {
            Place::Heap(index) => tree::replace(&mut self.heap, index, node, slots),
            Place::Run(index) => {
                self.unlink_from_run(index);
                tree::push(&mut self.heap, node, slots);
            }
        }
    }

    #[inline]
    fn remove_from_run(&mut self, index: usize, slots: &mut impl Slots) {
        self.unlink_from_run(index);
        let left = self.len - self.heap.len();
        if is_sparse(&self.run, left) {
            if self.run.len() > left {
                self.run.retain(|&node| node != Node::GAP);
                self.record_run(slots);
            }
            self.run.shrink_to_fit();
        }
    }

    #[inline]
    fn unlink_from_run(&mut self, index: usize) {
        if index + 1 < self.run.len() {
            self.run[index] = Node::GAP;
            return;
        }
        self.run.pop();
        while self.run.pop_if(|node| *node == Node::GAP).is_some() {}
        if self.run.is_empty() {
            self.run = Vec::new();
        }
    }

    #[cold]
    fn look_for_backlog(&mut self, now: u64, slots: &mut impl Slots) {
        self.streak = 0;
        let stride = self.heap.len().div_ceil(SAMPLE);
        let due = self.heap.iter().step_by(stride).filter(|node| node.due() <= now).count();
        if due * stride >= self.len / WORTH_SORTING {
            self.sort(slots);
        }
    }

    /// Moves every node to the run. Sorting those that are not due costs about
    /// as much as making a heap of them again.
    pub(crate) fn sort(&mut self, slots: &mut impl Slots) {
        self.gather(slots);
        self.run.sort_unstable_by(|a, b| b.cmp(a));
        self.record_run(slots);
    }

    /// Numbers the nodes from zero again, once in four billion insertions.
    #[cold]
    fn close_up_ranks(&mut self, slots: &mut impl Slots) {
        self.gather(slots);
        self.run.sort_unstable_by_key(|node| node.rank());
        for (rank, node) in (0..).zip(&mut self.run) {
            *node = Node::new(node.due(), rank, node.slot());
        }
        self.next_rank = self.len as u32;
        self.sort(slots);
    }

    /// Puts every node in `run`, in no order.
    fn gather(&mut self, slots: &mut impl Slots) {
        self.sweep(slots);
        self.heap.extend(self.run.iter().filter(|&&node| node != Node::GAP));
        self.run = mem::replace(&mut self.heap, Vec::with_capacity(self.len));
    }

    fn record_run(&self, slots: &mut impl Slots) {
        for (index, node) in self.run.iter().enumerate() {
            slots.record(node.slot(), index);
        }
    }
}

/// Whether `nodes` should give back memory, if `needed` of them must fit.
#[inline]
fn is_sparse(nodes: &Vec<Node>, needed: usize) -> bool {
    needed.max(SMALL) < nodes.capacity() / 4
}

#[cfg(test)]
mod tests;
