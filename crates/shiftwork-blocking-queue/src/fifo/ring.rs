//! A fixed ring of slots with one writer and one reader.
//!
//! A slot belongs to the writer while its flag is down, and to the reader while
//! it is up. The flag lies beside the item, so a hand-over moves one cache line.
//!
//! Writer: see the flag down (Acquire), store the item, raise the flag (Release).
//! Reader: see the flag up (Acquire), take the item, lower the flag (Release).
//! Checked by `items_pass_through_a_reused_slot`.
//!
//! Items still in the ring when it is dropped are leaked.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use shiftwork_sync::UnsafeCell;
use shiftwork_sync::atomic::{AtomicBool, Ordering};

use super::{Parts, Store};
use crate::CapacityError;
use crate::level::Level;
use crate::waiting::Need;

struct Slot<T> {
    filled: AtomicBool,
    item: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: the item belongs to one end at a time, and an end touches it only
// through `&mut self`, so items move between threads but are never shared.
unsafe impl<T: Send> Sync for Slot<T> {}

impl<T> Slot<T> {
    /// If true, the writer is done with the item.
    #[inline]
    fn is_filled(&self) -> bool {
        self.filled.load(Ordering::Acquire)
    }

    /// Zeroed memory, which the system need not map until a slot is used. The standard
    /// allocator does write to it at once if the alignment is above 16.
    fn vacant_array(len: usize) -> Option<Box<[Self]>> {
        if cfg!(shiftwork_loom) {
            let item = || UnsafeCell::new(MaybeUninit::uninit());
            return (0..len)
                .map(|_| Some(Self { filled: AtomicBool::new(false), item: item() }))
                .collect();
        }
        let layout = Layout::array::<Self>(len).ok().filter(|layout| layout.size() != 0)?;
        // SAFETY: the layout's size is not zero.
        let first = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?.cast::<Self>();
        // SAFETY: the block is ours, and has the global allocator and the layout
        // of this box. Outside loom, zeros are a lowered flag and no item.
        Some(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(first.as_ptr(), len)) })
    }
}

pub(crate) struct Ring<T>(Arc<Box<[Slot<T>]>>);

/// Makes a ring, and the only writer and reader that it will have.
pub(crate) fn new<T>(capacity: usize) -> Result<Parts<Ring<T>>, CapacityError> {
    let slots = Slot::vacant_array(CapacityError::check_nonzero(capacity)?);
    let slots = Arc::new(slots.ok_or(CapacityError::CannotAllocate(capacity))?);
    let cursor = || Cursor { slots: Arc::clone(&slots), index: 0 };
    let (writer, reader) = (Writer(cursor()), Reader(cursor()));
    Ok((Ring(slots), writer, reader))
}

pub(crate) struct Writer<T>(Cursor<T>);

pub(crate) struct Reader<T>(Cursor<T>);

struct Cursor<T> {
    slots: Arc<Box<[Slot<T>]>>,
    index: usize,
}

impl<T> Cursor<T> {
    /// Moves past the next slot and returns it, if its flag is as `filled` says.
    #[inline]
    fn step_if(&mut self, filled: bool) -> Option<&Slot<T>> {
        let slot = Some(&self.slots[self.index]).filter(|slot| slot.is_filled() == filled)?;
        self.index = if self.index + 1 == self.slots.len() { 0 } else { self.index + 1 };
        Some(slot)
    }
}

impl<T> Store for Ring<T> {
    type Item = T;
    type Writer = Writer<T>;
    type Reader = Reader<T>;

    #[inline]
    fn push(writer: &mut Writer<T>, _: &Level, item: T) -> Result<(), T> {
        let Some(slot) = writer.0.step_if(false) else { return Err(item) };
        // SAFETY: the flag is down, so the slot is the writer's, and seeing
        // that acquired the reader's last use of it.
        slot.item.with_mut(|place| _ = unsafe { (*place).write(item) });
        slot.filled.store(true, Ordering::Release);
        Ok(())
    }

    #[inline]
    fn pop(reader: &mut Reader<T>) -> Option<T> {
        let slot = reader.0.step_if(true)?;
        // SAFETY: the flag is up, so the slot is the reader's, and seeing that
        // acquired the item. Lowering the flag keeps it from being read again.
        let item = slot.item.with(|place| unsafe { (*place).assume_init_read() });
        slot.filled.store(false, Ordering::Release);
        Some(item)
    }

    fn try_for_each<B>(
        reader: &mut Reader<T>,
        _: &Writer<T>,
        mut visit: impl FnMut(&T) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (behind, ahead) = reader.0.slots.split_at(reader.0.index);
        for slot in ahead.iter().chain(behind).take_while(|slot| slot.is_filled()) {
            // SAFETY: as in `pop`. The flag stays up while `reader` is borrowed.
            slot.item.with(|place| visit(unsafe { (*place).assume_init_ref() }))?;
        }
        ControlFlow::Continue(())
    }

    /// Looks at the next slot, which leaves the other side's count in its cache.
    #[inline]
    fn looks_met(&self, level: &Level, need: Need) -> bool {
        let is_filled = |count: u64| self.0[(count % self.0.len() as u64) as usize].is_filled();
        match need {
            Need::Item => is_filled(level.popped()),
            Need::Room => !is_filled(level.pushed()),
        }
    }
}
