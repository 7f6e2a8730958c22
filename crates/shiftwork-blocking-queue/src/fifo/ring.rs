//! A fixed ring of slots with one writer and one reader: the crate's only `unsafe`.
//!
//! The slots from the reader's index on, as many as the [`Level`] counts, hold
//! items and belong to the reader. The others are vacant and belong to the
//! writer. Both ends move one slot per item, and the level orders each hand-over.
//!
//! Items still in the ring when both ends are dropped are leaked.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::Arc;

use shiftwork_sync::UnsafeCell;

use super::level::{self, Inflow, Level, Outflow};
use super::{ReadEnd, WriteEnd};
use crate::CapacityError;

type Slot<T> = UnsafeCell<MaybeUninit<T>>;

struct Slots<T>(Vec<Slot<T>>);

// SAFETY: a slot belongs to one end at a time, and an end touches it only
// through `&mut self`, so items move between threads but are never shared.
unsafe impl<T: Send> Sync for Slots<T> {}

impl<T> Slots<T> {
    fn allocate(capacity: usize) -> Result<Self, CapacityError> {
        let mut slots = Vec::new();
        slots.try_reserve_exact(capacity).map_err(|_| CapacityError::CannotAllocate(capacity))?;
        if cfg!(shiftwork_loom) {
            slots.resize_with(capacity, || Slot::new(MaybeUninit::uninit()));
        } else {
            // SAFETY: the memory is reserved, and outside loom a slot is a
            // transparent `MaybeUninit`. Not writing to it leaves its pages unmapped.
            unsafe { slots.set_len(capacity) };
        }
        Ok(Self(slots))
    }

    /// The slot at `index`, which then moves on to the next one.
    #[inline]
    fn step(&self, index: &mut usize) -> &Slot<T> {
        let slot = &self.0[*index];
        *index = if *index + 1 == self.0.len() { 0 } else { *index + 1 };
        slot
    }
}

pub(crate) fn new<T>(capacity: usize) -> Result<(Writer<T>, Reader<T>), CapacityError> {
    let slots = Arc::new(Slots::allocate(CapacityError::check_nonzero(capacity)?)?);
    let (inflow, outflow) = level::new(capacity);
    let writer = Writer { slots: Arc::clone(&slots), index: 0, inflow };
    Ok((writer, Reader { slots, index: 0, outflow }))
}

pub(crate) struct Writer<T> {
    slots: Arc<Slots<T>>,
    index: usize,
    inflow: Inflow,
}

impl<T> WriteEnd<T> for Writer<T> {
    #[inline]
    fn push(&mut self, item: T) -> Result<(), T> {
        if !self.inflow.has_room() {
            return Err(item);
        }
        // SAFETY: the slot is the writer's, and `has_room` acquired the
        // `record_pop` that followed the reader's last use of it.
        self.slots.step(&mut self.index).with_mut(|slot| _ = unsafe { (*slot).write(item) });
        self.inflow.record_push();
        Ok(())
    }
}

pub(crate) struct Reader<T> {
    slots: Arc<Slots<T>>,
    index: usize,
    outflow: Outflow,
}

impl<T> ReadEnd for Reader<T> {
    type Item = T;
    type Writer = Writer<T>;

    fn level(&self) -> &Arc<Level> {
        self.outflow.level()
    }

    #[inline]
    fn pop(&mut self) -> Option<T> {
        if !self.outflow.has_item() {
            return None;
        }
        let slot = self.slots.step(&mut self.index);
        // SAFETY: the slot is the reader's, and `has_item` acquired the
        // `record_push` that followed its filling. It counts as vacant from here.
        let item = slot.with(|slot| unsafe { (*slot).assume_init_read() });
        self.outflow.record_pop();
        Some(item)
    }

    fn for_each(&mut self, _: &Writer<T>, mut visit: impl FnMut(&T)) {
        let mut index = self.index;
        for _ in 0..self.outflow.count_ready() {
            // SAFETY: as in `pop`, through `count_ready`. The slot stays the
            // reader's for as long as `self` is borrowed.
            self.slots.step(&mut index).with(|slot| visit(unsafe { (*slot).assume_init_ref() }));
        }
    }
}
