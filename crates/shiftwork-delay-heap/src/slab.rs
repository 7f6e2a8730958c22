//! Storage in which a value keeps its address, and a key never outlives its value.
//!
//! Slots come in pages, and a page is freed when its last value leaves, so a
//! few survivors do not pin the memory of a whole burst.

use std::hint::black_box;
use std::mem;
use std::ops::Range;

use shiftwork_sync::tally::{AtomicU64, Relaxed};

use crate::order::{Place, Places};

const PAGE_LEN: usize = 256;

/// How many stamps a slab takes from [`NEXT_STAMP`] at a time.
const STAMP_BLOCK: u64 = 1024;

/// No stamp is used twice in a process, so a key fits one value of one slab.
static NEXT_STAMP: AtomicU64 = AtomicU64::new(0);

/// Names one entry of one [`DelayHeap`](crate::DelayHeap) or
/// [`DelayQueue`](crate::DelayQueue).
///
/// Once that entry has left, the key matches nothing. Nor does it ever match
/// an entry of another heap or queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    stamp: u64,
    slot: u32,
}

impl Key {
    pub(crate) fn slot(self) -> u32 {
        self.slot
    }
}

/// The value lies between the two fields that [`Places::fetch`] reads, so that a
/// small one reaches the cache with them.
#[repr(C)]
pub(crate) struct Entry<T> {
    stamp: u64,
    pub(crate) value: T,
    pub(crate) place: Place,
}

enum Slot<T> {
    Taken(Entry<T>),
    Free { next_free: u16 },
}

struct Page<T> {
    slots: Vec<Slot<T>>,
    /// Heads the list of free slots, which ends at `slots.len()`.
    first_free: u16,
    taken: u16,
}

impl<T> Page<T> {
    const EMPTY: Self = Self { slots: Vec::new(), first_free: 0, taken: 0 };

    fn is_full(&self) -> bool {
        usize::from(self.taken) == PAGE_LEN
    }
}

pub(crate) struct Slab<T> {
    pages: Vec<Page<T>>,
    /// The pages that are not full. New values go to the last of them.
    roomy: Vec<usize>,
    /// The page that emptied last. It keeps its memory, or else one value that
    /// comes and goes could allocate every time.
    spare: usize,
    stamps: Range<u64>,
    len: usize,
}

impl<T> Slab<T> {
    pub(crate) const fn new() -> Self {
        Self { pages: Vec::new(), roomy: Vec::new(), spare: 0, stamps: 0..0, len: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Stores `value`. The caller must then record its place.
    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> Key {
        let stamp = self.stamps.next().unwrap_or_else(|| self.take_more_stamps());
        let number = self.roomy.last().copied().unwrap_or_else(|| self.add_page());
        let page = &mut self.pages[number];
        let offset = usize::from(page.first_free);
        let slot = u32::try_from(number * PAGE_LEN + offset).ok().filter(|&slot| slot < u32::MAX);
        let slot = slot.expect("a delay heap holds at most `u32::MAX` entries");

        let taken = Slot::Taken(Entry { stamp, place: Place::Heap(0), value });
        if let Some(&Slot::Free { next_free }) = page.slots.get(offset) {
            page.first_free = next_free;
            page.slots[offset] = taken;
        } else {
            page.first_free += 1;
            page.slots.push(taken);
        }
        page.taken += 1;
        if page.is_full() {
            self.roomy.pop();
        }
        self.len += 1;
        Key { stamp, slot }
    }

    #[cold]
    fn take_more_stamps(&mut self) -> u64 {
        let first = NEXT_STAMP.fetch_add(STAMP_BLOCK, Relaxed);
        self.stamps = first + 1..first + STAMP_BLOCK;
        first
    }

    #[cold]
    fn add_page(&mut self) -> usize {
        let number = self.pages.len();
        self.pages.push(Page::EMPTY);
        self.roomy.push(number);
        number
    }

    #[inline]
    pub(crate) fn remove(&mut self, key: Key) -> Option<Entry<T>> {
        self.get(key)?;
        let (number, offset) = split(key.slot);
        let page = &mut self.pages[number];
        if page.is_full() {
            self.roomy.push(number);
        }
        let next_free = mem::replace(&mut page.first_free, offset as u16);
        let slot = mem::replace(&mut page.slots[offset], Slot::Free { next_free });
        page.taken -= 1;
        self.len -= 1;
        if page.taken == 0 {
            self.keep_as_spare(number);
        }
        match slot {
            Slot::Taken(entry) => Some(entry),
            Slot::Free { .. } => None,
        }
    }

    fn keep_as_spare(&mut self, number: usize) {
        if self.len == 0 && self.pages.len() > 1 {
            *self = Self::new();
            return;
        }
        let former = mem::replace(&mut self.spare, number);
        if former != number && self.pages[former].taken == 0 {
            self.pages[former] = Page::EMPTY;
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: Key) -> Option<&Entry<T>> {
        self.entry(key.slot).filter(|entry| entry.stamp == key.stamp)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: Key) -> Option<&mut Entry<T>> {
        self.entry_mut(key.slot).filter(|entry| entry.stamp == key.stamp)
    }

    /// The key of whatever is in `slot`.
    #[inline]
    pub(crate) fn key(&self, slot: u32) -> Option<Key> {
        self.entry(slot).map(|entry| Key { stamp: entry.stamp, slot })
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = Key> {
        (0..).take(self.pages.len() * PAGE_LEN).filter_map(|slot| self.key(slot))
    }

    #[inline]
    fn entry(&self, slot: u32) -> Option<&Entry<T>> {
        let (number, offset) = split(slot);
        match self.pages.get(number)?.slots.get(offset)? {
            Slot::Taken(entry) => Some(entry),
            Slot::Free { .. } => None,
        }
    }

    #[inline]
    fn entry_mut(&mut self, slot: u32) -> Option<&mut Entry<T>> {
        let (number, offset) = split(slot);
        match self.pages.get_mut(number)?.slots.get_mut(offset)? {
            Slot::Taken(entry) => Some(entry),
            Slot::Free { .. } => None,
        }
    }
}

impl<T> Places for Slab<T> {
    #[inline]
    fn record(&mut self, slot: u32, place: Place) {
        self.entry_mut(slot).expect("every node has an entry").place = place;
    }

    #[inline]
    fn fetch(&self, slot: u32) {
        black_box(self.entry(slot).map(|entry| (entry.stamp, entry.place)));
    }
}

/// A slot's page, and its offset there.
#[inline]
fn split(slot: u32) -> (usize, usize) {
    (slot as usize / PAGE_LEN, slot as usize % PAGE_LEN)
}
