//! A sorted sequence that loses items only at its ends: a B-tree without keys.
//!
//! Unlike a heap, it keeps equal items in arrival order, reaches the least item
//! as fast as the greatest, and compares only when inserting, before anything
//! moves. Unlike `BTreeSet`, it leaves the new item with the caller if a
//! comparison panics, so that the item can be dropped outside the lock.

use std::collections::VecDeque;
use std::mem;

/// A node that reaches this length is split in two.
const SPLIT_LEN: usize = 64;

/// Greatest first. No node is empty but the root of an empty sequence, and only
/// the first and last nodes of a level can be less than half full.
pub(super) struct Sorted<T> {
    root: Node<T>,
}

enum Node<T> {
    Leaf(VecDeque<T>),
    Branch(VecDeque<Node<T>>),
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Greatest,
    Least,
}

impl End {
    fn peek<T>(self, items: &mut VecDeque<T>) -> Option<&mut T> {
        match self {
            Self::Greatest => items.front_mut(),
            Self::Least => items.back_mut(),
        }
    }

    fn pop<T>(self, items: &mut VecDeque<T>) -> Option<T> {
        match self {
            Self::Greatest => items.pop_front(),
            Self::Least => items.pop_back(),
        }
    }
}

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self { root: Node::default() }
    }
}

impl<T> Sorted<T> {
    /// Moves the item out of `item`, to its place behind all that are not less.
    pub(super) fn insert(&mut self, item: &mut Option<T>)
    where
        T: Ord,
    {
        self.insert_by(item, &T::ge);
    }

    fn insert_by(&mut self, item: &mut Option<T>, precedes: &impl Fn(&T, &T) -> bool) {
        if let Some(second_half) = self.root.insert(item, precedes) {
            self.root = Node::Branch([mem::take(&mut self.root), second_half].into());
        }
    }

    pub(super) fn least(&mut self) -> Option<&mut T> {
        let mut node = &mut self.root;
        loop {
            match node {
                Node::Leaf(items) => return items.back_mut(),
                Node::Branch(children) => node = children.back_mut()?,
            }
        }
    }

    pub(super) fn pop(&mut self, end: End) -> Option<T> {
        let item = self.root.pop(end)?;
        while let Node::Branch(children) = &mut self.root
            && children.len() == 1
        {
            self.root = children.pop_front()?;
        }
        Some(item)
    }

    /// If `predicate` panics, nothing has changed.
    pub(super) fn remove_if(&mut self, predicate: &mut dyn FnMut(&T) -> bool) -> Vec<T> {
        let mut picks = Vec::new();
        self.root.for_each(&mut |item| picks.push(predicate(item)));
        let mut removed = Vec::new();
        if picks.contains(&true) {
            let mut old = mem::take(self);
            for picked in picks {
                let mut item = old.pop(End::Greatest);
                if picked {
                    removed.extend(item);
                } else {
                    self.insert_by(&mut item, &|_, _| true);
                }
            }
        }
        removed
    }
}

impl<T> Default for Node<T> {
    fn default() -> Self {
        Self::Leaf(VecDeque::new())
    }
}

impl<T> Node<T> {
    fn is_empty(&self) -> bool {
        match self {
            Self::Leaf(items) => items.is_empty(),
            Self::Branch(children) => children.is_empty(),
        }
    }

    fn greatest(&self) -> &T {
        match self {
            Self::Leaf(items) => &items[0],
            Self::Branch(children) => children[0].greatest(),
        }
    }

    /// Returns the second half of this node if it had to be split.
    fn insert(&mut self, item: &mut Option<T>, precedes: &impl Fn(&T, &T) -> bool) -> Option<Self> {
        let new = item.as_ref()?;
        match self {
            Self::Leaf(items) => {
                let index = items.partition_point(|old| precedes(old, new));
                insert_and_split(items, index, item.take()?).map(Self::Leaf)
            }
            Self::Branch(children) => {
                let ahead = children.partition_point(|child| precedes(child.greatest(), new));
                let index = ahead.saturating_sub(1);
                let second_half = children[index].insert(item, precedes)?;
                insert_and_split(children, index + 1, second_half).map(Self::Branch)
            }
        }
    }

    fn pop(&mut self, end: End) -> Option<T> {
        match self {
            Self::Leaf(items) => end.pop(items),
            Self::Branch(children) => {
                let child = end.peek(children)?;
                let item = child.pop(end);
                if child.is_empty() {
                    end.pop(children);
                }
                item
            }
        }
    }

    fn for_each(&self, visit: &mut impl FnMut(&T)) {
        match self {
            Self::Leaf(items) => items.iter().for_each(visit),
            Self::Branch(children) => children.iter().for_each(|child| child.for_each(visit)),
        }
    }
}

fn insert_and_split<E>(entries: &mut VecDeque<E>, index: usize, entry: E) -> Option<VecDeque<E>> {
    entries.insert(index, entry);
    (entries.len() == SPLIT_LEN).then(|| entries.split_off(SPLIT_LEN / 2))
}
