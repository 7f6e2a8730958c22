//! The steps of a 4-ary heap, each of which records the moves that it makes.

use std::hint::select_unpredictable;

use shiftwork_sync::prefetch;

use super::node::{Node, Slots};

const ARITY: usize = 4;

/// One grandchild for each cache line that the sixteen can lie in.
const GRANDCHILD_LINES: [usize; 5] = [0, 4, 8, 12, 15];

#[inline]
pub(super) fn push(heap: &mut Vec<Node>, node: Node, slots: &mut impl Slots) {
    let hole = heap.len();
    heap.push(node);
    sift_up(heap, hole, node, slots);
}

#[inline]
pub(super) fn remove(heap: &mut Vec<Node>, index: usize, slots: &mut impl Slots) {
    let last = heap.pop().expect("the index is in the heap");
    if index < heap.len() {
        replace(heap, index, last, slots);
    }
}

#[inline]
pub(super) fn replace(heap: &mut [Node], index: usize, node: Node, slots: &mut impl Slots) {
    if index > 0 && node < heap[parent(index)] {
        sift_up(heap, index, node, slots);
    } else {
        sift_down(heap, index, node, slots);
    }
}

/// Starts to bring into the cache what removing `index`, which is not the root, reads first.
#[inline]
pub(super) fn fetch_around(heap: &[Node], index: usize) {
    let child = first_child(index);
    let near = [parent(index), index, child, child + ARITY - 1];
    near.iter().filter_map(|&near| heap.get(near)).for_each(prefetch);
}

/// Starts the cache miss of the level after next, whichever child wins.
#[inline]
fn fetch_grandchildren(heap: &[Node], index: usize) {
    let below = heap.get(first_child(first_child(index))..);
    if let Some(nodes) = below.and_then(<[_]>::first_chunk::<{ ARITY * ARITY }>) {
        GRANDCHILD_LINES.iter().for_each(|&line| prefetch(&nodes[line]));
    }
    // Two levels further down, the descendants fill about one page, whose translation misses too.
    let far_below = (0..4).fold(index, |index, _| first_child(index));
    heap.get(far_below + ARITY.pow(4) / 2).into_iter().for_each(prefetch);
}

#[inline]
fn sift_up(heap: &mut [Node], mut hole: usize, node: Node, slots: &mut impl Slots) {
    while hole > 0 && node < heap[parent(hole)] {
        put(heap, hole, heap[parent(hole)], slots);
        hole = parent(hole);
    }
    put(heap, hole, node, slots);
}

/// Finds the whole path before it moves anything, so that the misses of the moves overlap.
fn sift_down(heap: &mut [Node], top: usize, mut node: Node, slots: &mut impl Slots) {
    let mut hole = top;
    while let Some((index, child)) = least_child(heap, hole)
        && child < node
    {
        hole = index;
        slots.fetch_index(child.slot());
    }
    while hole > top {
        let displaced = heap[hole];
        put(heap, hole, node, slots);
        (hole, node) = (parent(hole), displaced);
    }
    put(heap, top, node, slots);
    if top == 0 {
        slots.fetch(node.slot()); // It leaves next.
    }
}

#[inline]
fn least_child(heap: &[Node], index: usize) -> Option<(usize, Node)> {
    let first = first_child(index);
    let children = heap.get(first..)?;
    let Some(&[a, b, c, d]) = children.first_chunk::<ARITY>() else {
        return (first..).zip(children.iter().copied()).min_by_key(|&(_, node)| node);
    };
    fetch_grandchildren(heap, index);
    let lesser = |x: (usize, Node), y: (usize, Node)| select_unpredictable(y.1 < x.1, y, x);
    Some(lesser(lesser((first, a), (first + 1, b)), lesser((first + 2, c), (first + 3, d))))
}

#[inline]
fn put(heap: &mut [Node], index: usize, node: Node, slots: &mut impl Slots) {
    heap[index] = node;
    slots.record(node.slot(), index);
}

#[inline]
fn parent(index: usize) -> usize {
    (index - 1) / ARITY
}

#[inline]
fn first_child(index: usize) -> usize {
    index * ARITY + 1
}
