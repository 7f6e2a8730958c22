//! A list of chunks with one writer and one reader.
//!
//! The writer appends to its own chunks. The reader takes the oldest one whole,
//! full or not, and hands its empty one back, so the two meet once per chunk.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};
use std::ops::ControlFlow;

use super::{Parts, Store};
use crate::level::Level;
use crate::waiting::Need;

const CHUNK_BYTES: usize = 32 * 1024;

/// The most that the writer warms at once.
const WARM_BYTES: usize = 2 * 1024;

/// A list that has grown beyond this many chunks has seen a burst.
const SHORT_LIST: usize = 16;

pub(crate) struct Chunks<T>(PhantomData<fn() -> T>);

/// Makes a list, its writer, and the chunk that its reader pops from.
pub(crate) fn new<T>() -> Parts<Chunks<T>> {
    (Chunks(PhantomData), Writer::new(), VecDeque::new())
}

pub(crate) struct Writer<T> {
    /// Places known to be free, which spares most pushes a look at the reader's count.
    room: usize,
    /// The newest items.
    open: Vec<T>,
    /// The items between the reader's and `open`, oldest first.
    full: VecDeque<Vec<T>>,
    /// Empty, and the next to be `open`.
    spare: Vec<T>,
}

impl<T> Writer<T> {
    const CHUNK_LEN: usize = items_in::<T>(CHUNK_BYTES);
    const WARM_LEN: usize = items_in::<T>(WARM_BYTES);

    fn new() -> Self {
        Self { room: 0, open: Vec::new(), full: VecDeque::new(), spare: Vec::new() }
    }

    /// Whether `open` has reached the end of what was last prepared.
    #[inline]
    fn must_prepare(&self) -> bool {
        let len = self.open.len();
        len.is_power_of_two() || len.is_multiple_of(Self::WARM_LEN)
    }

    /// Opens a new chunk if need be, and writes over the next places.
    ///
    /// The reader's cache still holds a chunk that it handed back. A lock waits
    /// for earlier stores, so pushes would fetch its lines one at a time; this
    /// fetches many at once. It warms no more than the chunk holds, so that a
    /// trickle pays next to nothing.
    #[cold]
    fn prepare(&mut self) {
        let ahead = self.open.len().min(Self::WARM_LEN);
        if self.open.len() == Self::CHUNK_LEN {
            self.spare.reserve_exact(Self::CHUNK_LEN);
            self.full.push_back(mem::replace(&mut self.open, mem::take(&mut self.spare)));
        }
        let places = self.open.spare_capacity_mut().iter_mut();
        places.take(ahead).for_each(|place| *place = MaybeUninit::zeroed());
    }
}

/// A power of two, which a growing chunk reaches without overshooting.
const fn items_in<T>(bytes: usize) -> usize {
    (bytes / size_of::<T>().next_power_of_two()).next_power_of_two()
}

impl<T> Store for Chunks<T> {
    type Item = T;
    type Writer = Writer<T>;
    type Reader = VecDeque<T>;

    #[inline]
    fn push(writer: &mut Writer<T>, level: &Level, item: T) -> Result<(), T> {
        if writer.room == 0 {
            writer.room = level.capacity().unwrap_or(usize::MAX) - level.len();
        }
        let Some(room) = writer.room.checked_sub(1) else { return Err(item) };
        writer.room = room;
        if writer.must_prepare() {
            writer.prepare();
        }
        writer.open.push(item);
        Ok(())
    }

    #[inline]
    fn pop(reader: &mut VecDeque<T>) -> Option<T> {
        reader.pop_front()
    }

    #[inline]
    fn can_refill(level: &Level) -> bool {
        level.looks_met(Need::Item)
    }

    fn refill(reader: &mut VecDeque<T>, writer: &mut Writer<T>) {
        let empty = Vec::from(mem::take(reader));
        if let Some(oldest) = writer.full.pop_front() {
            (*reader, writer.spare) = (oldest.into(), empty);
        } else if writer.full.capacity() <= SHORT_LIST {
            *reader = mem::replace(&mut writer.open, empty).into();
        } else {
            // Nothing that a burst allocated may stay, or it would keep the
            // allocator from returning the memory below it to the system.
            reader.extend(mem::replace(writer, Writer::new()).open.drain(..));
        }
    }

    fn try_for_each<B>(
        reader: &mut VecDeque<T>,
        writer: &Writer<T>,
        visit: impl FnMut(&T) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        reader.iter().chain(writer.full.iter().flatten()).chain(&writer.open).try_for_each(visit)
    }

    #[inline]
    fn looks_met(&self, level: &Level, need: Need) -> bool {
        level.looks_met(need)
    }
}
