//! A sorted sequence that loses items only at its ends: a B-tree that never merges.
//!
//! Unlike a heap, it keeps equal items in arrival order, reaches the least item
//! as fast as the greatest, and compares only when inserting, before anything
//! moves. Unlike `BTreeSet`, it leaves the new item with the caller if a
//! comparison panics, so that the item can be dropped outside the lock.

use std::collections::VecDeque;
use std::mem;

use shiftwork_sync::prefetch;

/// Every so many of a node's items are fetched before it is searched: all its cache lines if
/// an item is one word.
const FETCH_STEP: usize = 8;

/// Greatest first. Only the first and last nodes of a level can be less than half full.
pub(super) struct Sorted<T> {
    items: VecDeque<T>,
    /// None in a leaf. Otherwise one before each item, and one after the last.
    children: VecDeque<Sorted<T>>,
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
        Self { items: VecDeque::new(), children: VecDeque::new() }
    }
}

impl<T> Sorted<T> {
    /// A node that reaches this many items is split around its middle one. Wide nodes spare a
    /// search cache misses, but an insert moves part of one, so only small items get them.
    const SPLIT_LEN: usize = match size_of::<T>() {
        ..=8 => 255,
        9..=16 => 127,
        _ => 63,
    };

    /// Moves the item out of `item`, to its place behind all that are not less.
    pub(super) fn insert(&mut self, item: &mut Option<T>)
    where
        T: Ord,
    {
        self.insert_by(item, &T::ge);
    }

    pub(super) fn peek(&mut self, end: End) -> Option<&mut T> {
        end.peek(&mut self.children).and_then(|child| child.peek(end)).or(end.peek(&mut self.items))
    }

    pub(super) fn pop(&mut self, end: End) -> Option<T> {
        // A root that has no items left is only a detour to its one child.
        if self.items.is_empty()
            && let Some(child) = self.children.pop_front()
        {
            *self = child;
        }
        self.pop_below(end)
    }

    /// If `predicate` panics, nothing has changed.
    pub(super) fn remove_if(&mut self, predicate: &mut dyn FnMut(&T) -> bool) -> Vec<T> {
        let mut picks = Vec::new();
        self.for_each(&mut |item| picks.push(predicate(item)));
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

    fn insert_by(&mut self, item: &mut Option<T>, precedes: &impl Fn(&T, &T) -> bool) {
        if let Some((middle, second_half)) = self.insert_below(item, precedes) {
            *self =
                Self { items: [middle].into(), children: [mem::take(self), second_half].into() };
        }
    }

    /// Returns the middle item and the second half of this node, if it had to be split.
    fn insert_below(
        &mut self,
        item: &mut Option<T>,
        precedes: &impl Fn(&T, &T) -> bool,
    ) -> Option<(T, Self)> {
        let new = item.as_ref()?;
        self.fetch();
        let index = self.items.partition_point(|old| precedes(old, new));
        if let Some(child) = self.children.get_mut(index) {
            let (middle, second_half) = child.insert_below(item, precedes)?;
            self.items.insert(index, middle);
            self.children.insert(index + 1, second_half);
        } else {
            self.items.insert(index, item.take()?);
        }
        if self.items.len() < Self::SPLIT_LEN {
            return None;
        }
        let second_half = Self {
            items: take_back_half(&mut self.items),
            children: take_back_half(&mut self.children),
        };
        Some((self.items.pop_back()?, second_half))
    }

    /// Has the cache misses of a search overlap, instead of following one another.
    #[inline]
    fn fetch(&self) {
        self.items.iter().step_by(FETCH_STEP).chain(self.items.back()).for_each(prefetch);
        self.children.iter().step_by(4 * FETCH_STEP).for_each(prefetch);
    }

    fn pop_below(&mut self, end: End) -> Option<T> {
        end.peek(&mut self.children).and_then(|child| child.pop_below(end)).or_else(|| {
            // The child at this end is empty, and goes with the item beside it.
            end.pop(&mut self.items).inspect(|_| drop(end.pop(&mut self.children)))
        })
    }

    fn for_each(&self, visit: &mut impl FnMut(&T)) {
        let mut items = self.items.iter();
        for child in &self.children {
            child.for_each(visit);
            items.by_ref().take(1).for_each(&mut *visit);
        }
        items.for_each(visit);
    }
}

/// Leaves an odd entry behind. The new half has room to fill up without moving.
fn take_back_half<E>(entries: &mut VecDeque<E>) -> VecDeque<E> {
    let mut half = VecDeque::with_capacity(entries.len());
    half.extend(entries.drain(entries.len().div_ceil(2)..));
    half
}
