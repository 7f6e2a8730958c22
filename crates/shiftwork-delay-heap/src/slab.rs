//! Storage in which a value keeps its address, and a key never outlives its value.
//!
//! Slots come in pages, and a page is freed when its last value leaves, so a
//! few survivors do not pin the memory of a whole burst.
//!
//! The index of each slot's node is kept apart from its value. Every move in the
//! heap writes one, and packed together they miss the cache far less.

use std::mem;
use std::num::NonZeroU64;
use std::ops::Range;

use shiftwork_sync::prefetch;
use shiftwork_sync::tally::{AtomicU64, Relaxed};

use crate::order::Slots;

const PAGE_LEN: usize = 256;

/// How many stamps a slab takes from [`NEXT_STAMP`] at a time.
const STAMP_BLOCK: u64 = 1024;

/// No stamp is used twice in a process, so a key fits one value of one slab.
static NEXT_STAMP: AtomicU64 = AtomicU64::new(1);

/// Names one entry of one [`DelayHeap`](crate::DelayHeap) or
/// [`DelayQueue`](crate::DelayQueue).
///
/// Once that entry has left, the key matches nothing. Nor does it ever match
/// an entry of another heap or queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    stamp: NonZeroU64,
    /// It fits 32 bits, but a key without padding is faster to copy.
    slot: u64,
}

impl Key {
    #[inline]
    pub(crate) fn slot(self) -> u32 {
        self.slot as u32
    }
}

enum Slot<T> {
    Taken {
        value: T,
        stamp: NonZeroU64,
    },
    /// It joins the list of free slots only once its node has left too.
    Empty {
        next_free: u16,
    },
}

impl<T> Slot<T> {
    #[inline]
    fn into_value(self) -> Option<T> {
        match self {
            Self::Taken { value, .. } => Some(value),
            Self::Empty { .. } => None,
        }
    }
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
    /// For each page in use, the indices of its slots' nodes.
    indices: Vec<Option<Box<[u32; PAGE_LEN]>>>,
    /// The pages that are not full. New values go to the last of them.
    roomy: Vec<u32>,
    /// The page that emptied last. It keeps its memory, or else one value that
    /// comes and goes could allocate every time.
    spare: usize,
    stamps: Range<u64>,
    /// Slots in use, vacated ones too.
    taken: usize,
}

impl<T> Slab<T> {
    pub(crate) const fn new() -> Self {
        Self {
            pages: Vec::new(),
            indices: Vec::new(),
            roomy: Vec::new(),
            spare: 0,
            stamps: 0..0,
            taken: 0,
        }
    }

    /// Whether the next value would need more memory.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        let page = self.roomy.last().map(|&number| &self.pages[number as usize]);
        page.is_none_or(|page| usize::from(page.taken) == page.slots.capacity())
    }

    /// Stores `value`. The caller must then record the index of its node.
    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> Key {
        let stamp = self.stamps.next().unwrap_or_else(|| self.take_more_stamps());
        let stamp = NonZeroU64::new(stamp).expect("stamps start at 1");
        let slot = self.take_slot();
        // Writing in place, with nothing to drop, spares a copy of the value.
        let empty = self.slot_mut(slot).expect("the slot was just taken");
        mem::forget(mem::replace(empty, Slot::Taken { value, stamp }));
        self.taken += 1;
        Key { stamp, slot: slot.into() }
    }

    #[inline]
    fn take_slot(&mut self) -> u32 {
        let number = self.roomy.last().copied().unwrap_or_else(|| self.add_page()) as usize;
        let page = &mut self.pages[number];
        let offset = usize::from(page.first_free);
        let slot = u32::try_from(number * PAGE_LEN + offset).ok().filter(|&slot| slot < u32::MAX);
        let slot = slot.expect("a delay heap holds at most `u32::MAX` entries");

        if let Some(&Slot::Empty { next_free }) = page.slots.get(offset) {
            page.first_free = next_free;
        } else {
            page.first_free += 1;
            page.slots.push(Slot::Empty { next_free: 0 });
            self.indices[number].get_or_insert_with(|| Box::new([0; PAGE_LEN]));
        }
        page.taken += 1;
        if page.is_full() {
            self.roomy.pop();
        }
        slot
    }

    #[cold]
    fn take_more_stamps(&mut self) -> u64 {
        let first = NEXT_STAMP.fetch_add(STAMP_BLOCK, Relaxed);
        self.stamps = first + 1..first + STAMP_BLOCK;
        first
    }

    #[cold]
    fn add_page(&mut self) -> u32 {
        let number = self.pages.len() as u32;
        self.indices.push(None);
        self.pages.push(Page::EMPTY);
        self.roomy.reserve(self.pages.len()); // Releasing a slot then never allocates.
        self.roomy.push(number);
        number
    }

    /// Takes the value. Its slot stays in use until it is [released](Slots::release).
    #[inline]
    pub(crate) fn vacate(&mut self, key: Key) -> Option<T> {
        self.get(key)?;
        mem::replace(self.slot_mut(key.slot())?, Slot::Empty { next_free: 0 }).into_value()
    }

    fn keep_as_spare(&mut self, number: usize) {
        if self.taken == 0 && self.pages.len() > 1 {
            *self = Self::new();
            return;
        }
        let former = mem::replace(&mut self.spare, number);
        if former != number && self.pages[former].taken == 0 {
            self.pages[former] = Page::EMPTY;
            self.indices[former] = None;
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: Key) -> Option<&T> {
        match self.slot(key.slot())? {
            Slot::Taken { value, stamp } if *stamp == key.stamp => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        match self.slot_mut(key.slot())? {
            Slot::Taken { value, stamp } if *stamp == key.stamp => Some(value),
            _ => None,
        }
    }

    /// The key of whatever is in `slot`.
    #[inline]
    pub(crate) fn key(&self, slot: u32) -> Option<Key> {
        match *self.slot(slot)? {
            Slot::Taken { stamp, .. } => Some(Key { stamp, slot: slot.into() }),
            Slot::Empty { .. } => None,
        }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = Key> {
        (0..).take(self.pages.len() * PAGE_LEN).filter_map(|slot| self.key(slot))
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.pages.into_iter().flat_map(|page| page.slots).filter_map(Slot::into_value)
    }

    #[inline]
    fn slot(&self, slot: u32) -> Option<&Slot<T>> {
        let (number, offset) = split(slot);
        self.pages.get(number)?.slots.get(offset)
    }

    #[inline]
    fn slot_mut(&mut self, slot: u32) -> Option<&mut Slot<T>> {
        let (number, offset) = split(slot);
        self.pages.get_mut(number)?.slots.get_mut(offset)
    }
}

impl<T> Slots for Slab<T> {
    #[inline]
    fn index(&self, slot: u32) -> usize {
        let (number, offset) = split(slot);
        self.indices[number].as_ref().expect("the page is in use")[offset] as usize
    }

    #[inline]
    fn record(&mut self, slot: u32, index: usize) {
        let (number, offset) = split(slot);
        self.indices[number].as_mut().expect("the page is in use")[offset] = index as u32;
    }

    #[inline]
    fn release(&mut self, slot: u32) {
        let (number, offset) = split(slot);
        let page = &mut self.pages[number];
        if page.is_full() {
            self.roomy.push(number as u32);
        }
        if let Slot::Empty { next_free } = &mut page.slots[offset] {
            *next_free = mem::replace(&mut page.first_free, offset as u16);
        }
        page.taken -= 1;
        self.taken -= 1;
        if page.taken == 0 {
            self.keep_as_spare(number);
        }
    }

    #[inline]
    fn fetch(&self, slot: u32) {
        self.slot(slot).into_iter().for_each(prefetch);
    }

    #[inline]
    fn fetch_index(&self, slot: u32) {
        let (number, offset) = split(slot);
        self.indices[number].iter().for_each(|indices| prefetch(&indices[offset]));
    }
}

/// A slot's page, and its offset there.
#[inline]
fn split(slot: u32) -> (usize, usize) {
    (slot as usize / PAGE_LEN, slot as usize % PAGE_LEN)
}
