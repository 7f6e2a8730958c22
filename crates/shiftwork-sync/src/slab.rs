//! Values that stay where they are put, each under a small number.

use std::mem;
use std::ops::{Index, IndexMut};

/// A slab that runs empty keeps at most this much memory.
const KEPT_BYTES: usize = 256 << 10;

const NO_SLOT: u32 = u32::MAX;

/// Inserts and removes in constant time. A removed value's key is given out again.
#[derive(Debug)]
pub struct Slab<T> {
    slots: Vec<Slot<T>>,
    first_free: u32,
    len: u32,
}

#[derive(Debug)]
enum Slot<T> {
    Full(T),
    Free { next: u32 },
}

impl<T> Slab<T> {
    /// How many values it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether it holds no value.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether it would give its memory back if it ran empty.
    #[inline]
    fn is_large(&self) -> bool {
        self.slots.capacity() * size_of::<Slot<T>>() > KEPT_BYTES
    }

    /// The key that the next [`insert`](Self::insert) returns.
    #[inline]
    pub fn next_key(&self) -> u32 {
        if self.first_free == NO_SLOT { self.len } else { self.first_free }
    }

    /// Adds `value`, and returns its key, which is below `u32::MAX`.
    ///
    /// # Panics
    ///
    /// If there is no key left.
    #[inline]
    pub fn insert(&mut self, value: T) -> u32 {
        let key = self.next_key();
        assert!(key != NO_SLOT, "more than four billion entries");
        match self.slots.get_mut(key as usize) {
            Some(slot @ &mut Slot::Free { next }) => {
                (self.first_free, *slot) = (next, Slot::Full(value))
            }
            _ => self.slots.push(Slot::Full(value)),
        }
        self.len += 1;
        key
    }

    /// Takes out the value of `key`, if it has one.
    #[inline]
    pub fn remove(&mut self, key: u32) -> Option<T> {
        let slot @ Slot::Full(_) = self.slots.get_mut(key as usize)? else { return None };
        let Slot::Full(value) = mem::replace(slot, Slot::Free { next: self.first_free }) else {
            return None;
        };
        (self.first_free, self.len) = (key, self.len - 1);
        if self.len == 0 && self.is_large() {
            *self = Self::default();
        }
        Some(value)
    }

    /// Like [`remove`](Self::remove), for a slab whose first value, under key zero, stays for good.
    #[inline]
    pub fn remove_keeping_first(&mut self, key: u32) -> Option<T> {
        let value = self.remove(key);
        if self.len == 1
            && self.is_large()
            && let Some(first) = self.remove(0)
        {
            self.insert(first);
        }
        value
    }

    /// The value of `key`, if it has one.
    #[inline]
    pub fn get(&self, key: u32) -> Option<&T> {
        crate::steps::count();
        if let Slot::Full(value) = self.slots.get(key as usize)? { Some(value) } else { None }
    }

    /// The value of `key`, if it has one.
    #[inline]
    pub fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        crate::steps::count();
        if let Slot::Full(value) = self.slots.get_mut(key as usize)? { Some(value) } else { None }
    }

    /// Starts to bring the value of `key` into the cache. Any key will do.
    #[inline]
    pub fn prefetch(&self, key: u32) {
        let slot = self.slots.as_ptr().wrapping_add(key as usize);
        crate::prefetch_to_write(slot, size_of::<Slot<T>>());
    }

    /// The keys and their values, by key.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> + Clone {
        (0..self.slots.len() as u32).filter_map(|key| Some((key, self.get(key)?)))
    }

    /// The values, by key.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().filter_map(|it| if let Slot::Full(it) = it { Some(it) } else { None })
    }

    /// The values, by key.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        let value = |slot| if let Slot::Full(value) = slot { Some(value) } else { None };
        self.slots.into_iter().filter_map(value)
    }
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), first_free: NO_SLOT, len: 0 }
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
