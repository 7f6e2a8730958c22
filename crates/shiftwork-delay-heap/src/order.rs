//! Keeps slots in order of deadline, and of insertion among equal deadlines.
//!
//! Nodes live in a 4-ary heap. Popping a large heap misses the cache at most
//! levels, so when a large share of it is due at once, all nodes move to a
//! sorted run, which pops from its end. Later nodes go to the heap again, and
//! the first node is the lesser of the heap's root and the run's end.

use std::mem;

const ARITY: usize = 4;

/// Below this many nodes the heap fits the cache, and is neither sorted nor shrunk.
const SMALL: usize = 256;

/// A backlog is looked for once in `len / POPS_PER_LOOK` due pops in a row,
/// which spreads the cost of the look.
const POPS_PER_LOOK: usize = 128;

/// A backlog is worth sorting if one node in this many is due.
const WORTH_SORTING: usize = 8;

/// How many entries of the run are fetched into the cache together.
const FETCH_AHEAD: usize = 32;

/// Where a slot's node is.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Heap(u32),
    Run(u32),
}

/// The entries that the nodes stand for.
pub(crate) trait Places {
    /// Notes a node's move, so that it can be found again.
    fn record(&mut self, slot: u32, place: Place);

    /// Brings an entry into the cache.
    fn fetch(&self, slot: u32);
}

/// From the top: 64 bits of deadline, 32 of insertion rank and 32 of slot, so
/// that one comparison orders two nodes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Node(u128);

impl Node {
    /// What a node that was removed from inside the run leaves behind.
    const GAP: Self = Self(u128::MAX);

    #[inline]
    fn new(due: u64, rank: u32, slot: u32) -> Self {
        Self((u128::from(due) << 64) + (u128::from(rank) << 32) + u128::from(slot))
    }

    #[inline]
    pub(crate) fn due(self) -> u64 {
        (self.0 >> 64) as u64
    }

    #[inline]
    fn rank(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub(crate) fn slot(self) -> u32 {
        self.0 as u32
    }
}

pub(crate) struct Order {
    /// It has room for the run's nodes too, so that `reschedule` never allocates.
    heap: Vec<Node>,
    /// Descending, apart from gaps. It never ends in a gap.
    run: Vec<Node>,
    len: usize,
    next_rank: u32,
    /// Due pops from the heap since the last look for a backlog, or since nothing was due.
    streak: usize,
}

impl Order {
    pub(crate) const fn new() -> Self {
        Self { heap: Vec::new(), run: Vec::new(), len: 0, next_rank: 0, streak: 0 }
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<Node> {
        self.heap.first().into_iter().chain(self.run.last()).min().copied()
    }

    /// The first node if it is due, which the caller is about to remove or move.
    #[inline]
    pub(crate) fn first_due(&mut self, now: u64, places: &mut impl Places) -> Option<Node> {
        let first = self.first().filter(|node| node.due() <= now);
        if first.is_none() {
            self.streak = 0;
        } else if first.as_ref() == self.run.last() {
            self.fetch_ahead(places);
        } else if self.heap.len() >= SMALL && now != u64::MAX {
            self.streak += 1;
            if self.streak >= self.heap.len() / POPS_PER_LOOK {
                self.look_for_backlog(now, places);
            }
        }
        first
    }

    /// Has the cache misses of the next pops overlap, instead of following one another.
    #[inline]
    fn fetch_ahead(&self, places: &impl Places) {
        if self.run.len().is_multiple_of(FETCH_AHEAD) {
            self.run.iter().rev().take(FETCH_AHEAD).for_each(|node| places.fetch(node.slot()));
        }
    }

    #[inline]
    pub(crate) fn node(&self, place: Place) -> Node {
        match place {
            Place::Heap(index) => self.heap[index as usize],
            Place::Run(index) => self.run[index as usize],
        }
    }

    #[inline]
    pub(crate) fn insert(&mut self, due: u64, slot: u32, places: &mut impl Places) {
        if self.next_rank == u32::MAX {
            self.close_up_ranks(places);
        }
        self.len += 1;
        self.heap.reserve(self.len - self.heap.len());
        self.push(Node::new(due, self.next_rank, slot), places);
        self.next_rank += 1;
    }

    #[inline]
    pub(crate) fn remove(&mut self, place: Place, places: &mut impl Places) {
        self.len -= 1;
        match place {
            Place::Heap(index) => {
                let last = self.heap.pop().expect("the place is in the heap");
                if (index as usize) < self.heap.len() {
                    self.replace(index as usize, last, places);
                }
            }
            Place::Run(index) => self.remove_from_run(index as usize, places),
        }
        if is_sparse(&self.heap, self.len) {
            self.heap.shrink_to(self.len * 2);
        }
    }

    #[inline]
    pub(crate) fn reschedule(&mut self, place: Place, due: u64, places: &mut impl Places) {
        let node = self.node(place);
        let node = Node::new(due, node.rank(), node.slot());
        match place {
            Place::Heap(index) => self.replace(index as usize, node, places),
            Place::Run(index) => {
                self.unlink_from_run(index as usize);
                self.push(node, places);
            }
        }
    }

    #[inline]
    fn remove_from_run(&mut self, index: usize, places: &mut impl Places) {
        self.unlink_from_run(index);
        let left = self.len - self.heap.len();
        if is_sparse(&self.run, left) {
            if self.run.len() > left {
                self.run.retain(|&node| node != Node::GAP);
                self.record_run(places);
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

    #[inline]
    fn push(&mut self, node: Node, places: &mut impl Places) {
        self.heap.push(node);
        self.sift_up(self.heap.len() - 1, node, places);
    }

    #[inline]
    fn replace(&mut self, index: usize, node: Node, places: &mut impl Places) {
        if index > 0 && node < self.heap[(index - 1) / ARITY] {
            self.sift_up(index, node, places);
        } else {
            self.sift_down(index, node, places);
        }
    }

    #[inline]
    fn sift_up(&mut self, mut hole: usize, node: Node, places: &mut impl Places) {
        while hole > 0 {
            let parent = (hole - 1) / ARITY;
            if self.heap[parent] < node {
                break;
            }
            self.put(hole, self.heap[parent], places);
            hole = parent;
        }
        self.put(hole, node, places);
    }

    fn sift_down(&mut self, mut hole: usize, node: Node, places: &mut impl Places) {
        while let Some((index, child)) = self.least_child(hole)
            && child < node
        {
            self.put(hole, child, places);
            hole = index;
        }
        self.put(hole, node, places);
    }

    #[inline]
    fn least_child(&self, parent: usize) -> Option<(usize, Node)> {
        let first = parent * ARITY + 1;
        let children = self.heap.get(first..)?.iter().take(ARITY).copied();
        (first..).zip(children).min_by_key(|&(_, node)| node)
    }

    #[inline]
    fn put(&mut self, index: usize, node: Node, places: &mut impl Places) {
        self.heap[index] = node;
        places.record(node.slot(), Place::Heap(index as u32));
    }

    #[cold]
    fn look_for_backlog(&mut self, now: u64, places: &mut impl Places) {
        self.streak = 0;
        if self.heap.iter().filter(|node| node.due() <= now).count() >= self.len / WORTH_SORTING {
            self.sort(places);
        }
    }

    /// Moves every node to the run. Sorting those that are not due costs about
    /// as much as making a heap of them again.
    pub(crate) fn sort(&mut self, places: &mut impl Places) {
        self.gather();
        self.run.sort_unstable_by(|a, b| b.cmp(a));
        self.record_run(places);
    }

    /// Numbers the nodes from zero again, once in four billion insertions.
    #[cold]
    fn close_up_ranks(&mut self, places: &mut impl Places) {
        self.gather();
        self.run.sort_unstable_by_key(|node| node.rank());
        for (rank, node) in (0..).zip(&mut self.run) {
            *node = Node::new(node.due(), rank, node.slot());
        }
        self.next_rank = self.len as u32;
        self.sort(places);
    }

    /// Puts every node in `run`, in no order.
    fn gather(&mut self) {
        self.heap.extend(self.run.iter().filter(|&&node| node != Node::GAP));
        self.run = mem::replace(&mut self.heap, Vec::with_capacity(self.len));
    }

    fn record_run(&self, places: &mut impl Places) {
        for (index, node) in (0..).zip(&self.run) {
            places.record(node.slot(), Place::Run(index));
        }
    }
}

/// Whether `nodes` should give back memory, if `needed` of them must fit.
#[inline]
fn is_sparse(nodes: &Vec<Node>, needed: usize) -> bool {
    needed.max(SMALL) < nodes.capacity() / 4
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    impl Places for HashMap<u32, Place> {
        fn record(&mut self, slot: u32, place: Place) {
            self.insert(slot, place);
        }

        fn fetch(&self, _slot: u32) {}
    }

    fn filled(dues: impl IntoIterator<Item = u64>) -> (Order, HashMap<u32, Place>) {
        let (mut order, mut places) = (Order::new(), HashMap::new());
        for (slot, due) in (0..).zip(dues) {
            order.insert(due, slot, &mut places);
        }
        (order, places)
    }

    fn pop_due(order: &mut Order, now: u64, places: &mut HashMap<u32, Place>) -> Option<u32> {
        let slot = order.first_due(now, places)?.slot();
        order.remove(places[&slot], places);
        Some(slot)
    }

    #[test]
    fn insertion_order_survives_the_end_of_the_ranks() {
        let (mut order, mut places) = (Order::new(), HashMap::new());
        order.next_rank = u32::MAX - 600;
        // Slots descend, so that only the ranks can give the right order.
        for slot in (400..1000).rev() {
            order.insert(u64::from(slot % 2), slot, &mut places);
        }
        order.sort(&mut places);
        order.remove(places[&500], &mut places);
        for slot in (0..400).rev() {
            order.insert(u64::from(slot % 2), slot, &mut places);
        }
        assert_eq!(order.next_rank, 999);

        let mut expected: Vec<u32> = (0..1000).rev().filter(|&slot| slot != 500).collect();
        expected.sort_by_key(|slot| slot % 2);
        let popped: Vec<u32> = std::iter::from_fn(|| pop_due(&mut order, 1, &mut places)).collect();
        assert_eq!(popped, expected);
    }

    #[test]
    fn a_backlog_is_sorted_after_a_streak_of_due_pops() {
        let (mut order, mut places) = filled(0..1100);
        (0..5).for_each(|_| _ = pop_due(&mut order, 499, &mut places));
        assert_eq!(pop_due(&mut order, 0, &mut places), None);
        (0..7).for_each(|_| _ = pop_due(&mut order, 499, &mut places));
        assert!(order.run.is_empty());
        pop_due(&mut order, 499, &mut places);
        assert_eq!((order.run.len(), order.heap.len()), (1087, 0));
    }

    #[test]
    fn a_small_backlog_a_small_heap_or_plain_popping_sorts_nothing() {
        for (len, now) in [(1100, 100), (200, 199), (1100, u64::MAX)] {
            let (mut order, mut places) = filled(0..len);
            while pop_due(&mut order, now, &mut places).is_some() {
                assert!(order.run.is_empty());
            }
        }
    }

    #[test]
    fn a_run_whose_nodes_have_left_is_closed_up() {
        let (mut order, mut places) = filled(0..2048);
        order.sort(&mut places);
        (2..2048).for_each(|slot| order.reschedule(places[&slot], 9, &mut places));
        order.remove(places[&1], &mut places);
        assert_eq!(order.run.capacity(), 1);
        assert_eq!(pop_due(&mut order, 0, &mut places), Some(0));
    }

    #[test]
    fn the_heap_shrinks_to_half_full_once_it_is_under_a_quarter_full() {
        let (mut order, mut places) = filled(0..4096);
        for (len, capacity) in [(1024, 4096), (1023, 2046), (0, 1020)] {
            while order.len > len {
                pop_due(&mut order, u64::MAX, &mut places);
            }
            assert_eq!(order.heap.capacity(), capacity);
        }
    }
}
