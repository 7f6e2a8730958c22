//! A doubly linked list through the values of a slab.

use shiftwork_sync::Slab;

const END: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
pub(crate) struct Links {
    /// That of the first value is never read.
    previous: u32,
    next: u32,
}

impl Links {
    #[inline]
    pub(crate) fn next(self) -> Option<u32> {
        Some(self.next).filter(|&key| key != END)
    }
}

pub(crate) trait Linked {
    fn links(&mut self) -> &mut Links;
}

#[derive(Clone, Copy)]
pub(crate) struct List {
    first: u32,
    last: u32,
}

impl Default for List {
    #[inline]
    fn default() -> Self {
        Self { first: END, last: END }
    }
}

impl List {
    #[inline]
    pub(crate) fn first(self) -> Option<u32> {
        Some(self.first).filter(|&key| key != END)
    }

    pub(crate) fn last(self) -> Option<u32> {
        Some(self.last).filter(|&key| key != END)
    }

    #[inline(always)]
    pub(crate) fn push_back(&mut self, slab: &mut Slab<impl Linked>, key: u32) {
        let previous = std::mem::replace(&mut self.last, key);
        *slab[key].links() = Links { previous, next: END };
        *slab.get_mut(previous).map_or(&mut self.first, |it| &mut it.links().next) = key;
    }

    pub(crate) fn push_front(&mut self, slab: &mut Slab<impl Linked>, key: u32) {
        let next = std::mem::replace(&mut self.first, key);
        *slab[key].links() = Links { previous: END, next };
        *slab.get_mut(next).map_or(&mut self.last, |it| &mut it.links().previous) = key;
    }

    pub(crate) fn insert_after(&mut self, slab: &mut Slab<impl Linked>, previous: u32, key: u32) {
        let next = std::mem::replace(&mut slab[previous].links().next, key);
        *slab[key].links() = Links { previous, next };
        *slab.get_mut(next).map_or(&mut self.last, |it| &mut it.links().previous) = key;
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, slab: &mut Slab<impl Linked>, key: u32) {
        let Links { previous, next } = *slab[key].links();
        // The next value may be far away in memory, so taking the first does not touch it.
        if self.first == key {
            *self = if next == END { Self::default() } else { Self { first: next, ..*self } };
            return;
        }
        slab[previous].links().next = next;
        *slab.get_mut(next).map_or(&mut self.last, |it| &mut it.links().previous) = previous;
    }
}
