//! Values that stay where they are put, each under a small number.
//!
//! Slots come in pages. A new value goes to the lowest page that has room, and a page is freed
//! when its last value leaves. So a few survivors do not pin the memory of a whole burst.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::ops::{Index, IndexMut};

const PAGE_LEN: usize = 256;

/// The first pages are never freed, up to this size, so that a steady load does not allocate.
const KEPT_BYTES: usize = 32 << 10;

/// Inserts and removes in constant time on average. A removed value's key is given out again.
#[derive(Debug)]
pub struct Slab<T> {
    pages: Vec<Page<T>>,
    /// Every page that is not full, but for a last one that has never been.
    roomy: BinaryHeap<Reverse<u32>>,
    /// How many pages hold a value.
    pages_in_use: usize,
    len: usize,
}

#[derive(Debug)]
struct Page<T> {
    slots: Vec<Slot<T>>,
    /// Heads the list of free slots, which ends at `slots.len()`.
    first_free: u16,
    len: u16,
}

#[derive(Debug)]
enum Slot<T> {
    Full(T),
    Free { next: u16 },
}

impl<T> Page<T> {
    const EMPTY: Self = Self { slots: Vec::new(), first_free: 0, len: 0 };

    fn is_full(&self) -> bool {
        usize::from(self.len) == PAGE_LEN
    }
}

impl<T> Slab<T> {
    const KEPT_PAGES: usize = KEPT_BYTES.div_ceil(PAGE_LEN * size_of::<Slot<T>>());

    /// How many values it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no value.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The page for the next value, which may not exist yet.
    #[inline]
    fn open_page(&self) -> usize {
        match self.roomy.peek() {
            Some(&Reverse(number)) => number as usize,
            None => self.len / PAGE_LEN,
        }
    }

    /// The key that the next [`insert`](Self::insert) returns.
    #[inline]
    pub fn next_key(&self) -> u32 {
        let number = self.open_page();
        let offset = self.pages.get(number).map_or(0, |page| page.first_free);
        (number * PAGE_LEN) as u32 + u32::from(offset)
    }

    /// Adds `value`, and returns its key, which is below `u32::MAX`.
    ///
    /// # Panics
    ///
    /// If there is no key left.
    #[inline]
    pub fn insert(&mut self, value: T) -> u32 {
        let number = self.open_page();
        if self.pages.get(number).is_none_or(|page| page.slots.capacity() == 0) {
            self.allocate(number);
        }
        let page = &mut self.pages[number];
        let offset = usize::from(page.first_free);
        match page.slots.get_mut(offset) {
            Some(slot @ &mut Slot::Free { next }) => {
                (page.first_free, *slot) = (next, Slot::Full(value));
            }
            _ => {
                page.first_free += 1;
                page.slots.push(Slot::Full(value));
            }
        }
        self.pages_in_use += usize::from(page.len == 0);
        page.len += 1;
        self.len += 1;
        if page.is_full() {
            self.roomy.pop();
        }
        (number * PAGE_LEN + offset) as u32
    }

    #[cold]
    fn allocate(&mut self, number: usize) {
        assert!(number < u32::MAX as usize / PAGE_LEN, "more than four billion entries");
        if number == self.pages.len() {
            self.pages.push(Page::EMPTY);
        }
        // Most slabs never hold more than a few values.
        self.pages[number].slots.reserve_exact(if number == 0 { 4 } else { PAGE_LEN });
    }

    /// Takes out the value of `key`, if it has one.
    #[inline]
    pub fn remove(&mut self, key: u32) -> Option<T> {
        let (number, offset) = split(key);
        let page = self.pages.get_mut(number)?;
        let was_full = page.is_full();
        let slot @ Slot::Full(_) = page.slots.get_mut(offset)? else { return None };
        let Slot::Full(value) = mem::replace(slot, Slot::Free { next: page.first_free }) else {
            return None;
        };
        (page.first_free, page.len) = (offset as u16, page.len - 1);
        self.len -= 1;
        if was_full {
            self.roomy.push(Reverse(number as u32));
        } else if page.len == 0 {
            self.pages_in_use -= 1;
            if self.pages.len() > Self::KEPT_PAGES {
                self.give_back(number);
            }
        }
        Some(value)
    }

    #[cold]
    fn give_back(&mut self, empty: usize) {
        if empty >= Self::KEPT_PAGES {
            self.pages[empty] = Page::EMPTY;
        }
        // Shortening the table takes a pass over it, so that waits for the pages in use to halve.
        let has_halved = self.pages_in_use == 0 || self.pages_in_use.is_power_of_two();
        if has_halved && self.pages.last().is_some_and(|page| page.len == 0) {
            let needed = self.pages.iter().rposition(|page| page.len > 0).map_or(0, |it| it + 1);
            let kept = needed.max(Self::KEPT_PAGES);
            self.pages.truncate(kept);
            self.pages.shrink_to(2 * kept);
            self.roomy.retain(|&Reverse(number)| (number as usize) < kept);
            self.roomy.shrink_to(2 * kept);
        }
    }

    /// The value of `key`, if it has one.
    #[inline]
    pub fn get(&self, key: u32) -> Option<&T> {
        crate::steps::count();
        let (number, offset) = split(key);
        let slot = self.pages.get(number)?.slots.get(offset)?;
        if let Slot::Full(value) = slot { Some(value) } else { None }
    }

    /// The value of `key`, if it has one.
    #[inline]
    pub fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        crate::steps::count();
        let (number, offset) = split(key);
        let slot = self.pages.get_mut(number)?.slots.get_mut(offset)?;
        if let Slot::Full(value) = slot { Some(value) } else { None }
    }

    /// Starts to bring the value of `key` into the cache. Any key will do.
    #[inline]
    pub fn prefetch(&self, key: u32) {
        let (number, offset) = split(key);
        if let Some(page) = self.pages.get(number) {
            let slot = page.slots.as_ptr().wrapping_add(offset);
            crate::prefetch_to_write(slot, size_of::<Slot<T>>());
        }
    }

    /// The keys and their values, by key.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> + Clone {
        let pages = (0..).step_by(PAGE_LEN).zip(&self.pages).filter(|(_, page)| page.len > 0);
        let keys = pages.flat_map(|(first, page)| first..first + page.slots.len() as u32);
        keys.filter_map(|key| Some((key, self.get(key)?)))
    }

    /// The values, by key.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let slots = self.pages.iter_mut().flat_map(|page| &mut page.slots);
        slots.filter_map(|slot| if let Slot::Full(value) = slot { Some(value) } else { None })
    }

    /// The values, by key.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        let slots = self.pages.into_iter().flat_map(|page| page.slots);
        slots.filter_map(|slot| if let Slot::Full(value) = slot { Some(value) } else { None })
    }
}

/// A key's page, and its offset there.
#[inline]
fn split(key: u32) -> (usize, usize) {
    (key as usize / PAGE_LEN, key as usize % PAGE_LEN)
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), roomy: BinaryHeap::new(), pages_in_use: 0, len: 0 }
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: u32) -> &T {
        self.get(key).expect("the key is in use")
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, key: u32) -> &mut T {
        self.get_mut(key).expect("the key is in use")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn bytes<T>(slab: &Slab<T>) -> usize {
        let slots: usize = slab.pages.iter().map(|page| page.slots.capacity()).sum();
        slots * size_of::<Slot<T>>() + slab.pages.capacity() * size_of::<Page<T>>()
    }

    #[test]
    fn a_survivor_does_not_keep_the_memory_of_its_burst() {
        for survivor in [0, 150_000, 299_999] {
            let mut slab = Slab::default();
            let keys = Vec::from_iter((0..300_000).map(|n| slab.insert([n; 16])));
            for &key in keys.iter().filter(|&&key| key != survivor) {
                slab.remove(key);
            }
            assert!(bytes(&slab) < 4 * KEPT_BYTES, "{} bytes", bytes(&slab));
            assert_eq!(slab.remove(survivor), Some([survivor; 16]));
            assert!(slab.pages.len() <= Slab::<[u32; 16]>::KEPT_PAGES);
        }
    }

    #[test]
    fn it_is_a_map_as_it_grows_and_shrinks() {
        let (mut slab, mut model, mut random) = (Slab::default(), BTreeMap::new(), 1_u64);
        for size in [3000, 5, 700, 0, 5000, 256, 257, 1, 2000] {
            while model.len() != size {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                if (model.len() < size) == (random >> 62 != 0) {
                    let key = slab.next_key();
                    assert_eq!(slab.insert([random; 40]), key);
                    assert_eq!(model.insert(key, [random; 40]), None);
                } else {
                    let near = model.range((random >> 32) as u32 % 5000..).chain(&model).next();
                    let key = near.map_or(0, |(&key, _)| key);
                    assert_eq!(slab.remove(key), model.remove(&key));
                }
            }
            assert!(slab.iter().eq(model.iter().map(|(&key, value)| (key, value))));
            assert_eq!(slab.len(), size);
        }
    }
}
