//! A list of chunks with one writer and one reader.
//!
//! The writer appends to its own chunks. The reader takes the oldest one whole,
//! full or not, and hands its empty one back, so the two meet once per chunk.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem;

use super::{Parts, Store};
use crate::level::Level;
use crate::waiting::Need;

const CHUNK_BYTES: usize = 32 * 1024;

/// The list of full chunks does not shrink below this length.
const SHORT_LIST: usize = 16;

type Chunk<T> = VecDeque<T>;

pub(crate) struct Chunks<T>(PhantomData<fn() -> T>);

/// Makes a list, its writer, and the chunk that its reader pops from.
pub(crate) fn new<T>() -> Parts<Chunks<T>> {
    let writer = Writer { room: 0, open: Chunk::new(), full: VecDeque::new(), spare: Chunk::new() };
    (Chunks(PhantomData), writer, Chunk::new())
}

pub(crate) struct Writer<T> {
    /// Places known to be free, which spares most pushes a look at the reader's count.
    room: usize,
    /// The newest items.
    open: Chunk<T>,
    /// The items between the reader's and `open`, oldest first.
    full: VecDeque<Chunk<T>>,
    /// Empty, and the next to be `open`.
    spare: Chunk<T>,
}

impl<T> Writer<T> {
    /// A power of two, which a growing chunk reaches without overshooting.
    const CHUNK_LEN: usize = (CHUNK_BYTES / size_of::<T>().next_power_of_two()).next_power_of_two();

    #[cold]
    fn open_next_chunk(&mut self) {
        self.spare.reserve_exact(Self::CHUNK_LEN);
        self.full.push_back(mem::replace(&mut self.open, mem::take(&mut self.spare)));
    }
}

impl<T> Store for Chunks<T> {
    type Item = T;
    type Writer = Writer<T>;
    type Reader = Chunk<T>;

    #[inline]
    fn push(writer: &mut Writer<T>, level: &Level, item: T) -> Result<(), T> {
        if writer.room == 0 {
            writer.room = level.capacity().unwrap_or(usize::MAX) - level.len();
        }
        let Some(room) = writer.room.checked_sub(1) else { return Err(item) };
        writer.room = room;
        if writer.open.len() == Writer::<T>::CHUNK_LEN {
            writer.open_next_chunk();
        }
        writer.open.push_back(item);
        Ok(())
    }

    #[inline]
    fn pop(reader: &mut Chunk<T>) -> Option<T> {
        reader.pop_front()
    }

    #[inline]
    fn can_refill(level: &Level) -> bool {
        level.looks_met(Need::Item)
    }

    fn refill(reader: &mut Chunk<T>, writer: &mut Writer<T>) {
        let Some(oldest) = writer.full.pop_front() else {
            return mem::swap(reader, &mut writer.open);
        };
        writer.spare = mem::replace(reader, oldest);
        writer.full.shrink_to(SHORT_LIST.max((2 * writer.full.len()).next_power_of_two()));
    }

    fn for_each(reader: &mut Chunk<T>, writer: &Writer<T>, visit: impl FnMut(&T)) {
        reader.iter().chain(writer.full.iter().flatten()).chain(&writer.open).for_each(visit);
    }

    #[inline]
    fn looks_met(&self, level: &Level, need: Need) -> bool {
        level.looks_met(need)
    }
}
