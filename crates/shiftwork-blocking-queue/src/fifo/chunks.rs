//! A list of chunks with one writer and one reader.
//!
//! The writer appends to its own chunks. The reader takes the oldest one whole,
//! full or not, and hands its empty one back, so the two meet once per chunk.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::level::{self, Inflow, Level, Outflow};
use super::{ReadEnd, WriteEnd};

const CHUNK_BYTES: usize = 32 * 1024;

type Chunk<T> = VecDeque<T>;

pub(crate) fn new<T>(capacity: usize) -> (Writer<T>, Reader<T>) {
    let (inflow, outflow) = level::new(capacity);
    let writer = Writer { inflow, open: Chunk::new(), full: VecDeque::new(), spare: Chunk::new() };
    (writer, Reader { outflow, taken: Chunk::new() })
}

pub(crate) struct Writer<T> {
    inflow: Inflow,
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

impl<T> WriteEnd<T> for Writer<T> {
    #[inline]
    fn push(&mut self, item: T) -> Result<(), T> {
        if !self.inflow.has_room() {
            return Err(item);
        }
        if self.open.len() == Self::CHUNK_LEN {
            self.open_next_chunk();
        }
        self.open.push_back(item);
        self.inflow.record_push();
        Ok(())
    }
}

pub(crate) struct Reader<T> {
    outflow: Outflow,
    /// The oldest items.
    taken: Chunk<T>,
}

impl<T> ReadEnd for Reader<T> {
    type Item = T;
    type Writer = Writer<T>;

    fn level(&self) -> &Arc<Level> {
        self.outflow.level()
    }

    #[inline]
    fn pop(&mut self) -> Option<T> {
        self.taken.pop_front().inspect(|_| self.outflow.record_pop())
    }

    #[inline]
    fn can_refill(&mut self) -> bool {
        self.outflow.has_item()
    }

    fn refill(&mut self, writer: &mut Writer<T>) {
        self.outflow.count_ready();
        let Some(oldest) = writer.full.pop_front() else {
            return mem::swap(&mut self.taken, &mut writer.open);
        };
        writer.spare = mem::replace(&mut self.taken, oldest);
        writer.full.shrink_to(MIN_LIST_LEN.max((2 * writer.full.len()).next_power_of_two()));
    }

    fn for_each(&mut self, writer: &Writer<T>, visit: impl FnMut(&T)) {
        self.taken.iter().chain(writer.full.iter().flatten()).chain(&writer.open).for_each(visit);
    }
}

/// The list of full chunks does not shrink below this.
const MIN_LIST_LEN: usize = 16;
