//! Entries in arrival order, which pass from the submitters to the workers all at once.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;

use shiftwork_sync::prefetch_to_write;

use crate::entry::{Cargo, Stamp, Taken, Work};

pub(crate) const BATCH_LEN: usize = 1024;

/// So many tiny tasks take about as long as a cache miss between cores.
const LOOKAHEAD: usize = 12;

/// Wide work and stamps lie apart, each with its position, so that a plain job pays for neither.
#[repr(C)] // What a plain job touches comes first, in the lock's cache line.
pub(crate) struct Batch<C: Cargo> {
    /// The positions of the entries that are here.
    start: u32,
    end: u32,
    jobs: VecDeque<C::Job>,
    wides: VecDeque<(u32, C::Wide)>,
    stamps: VecDeque<(u32, C::Stamp)>,
}

impl<C: Cargo> Default for Batch<C> {
    fn default() -> Self {
        let (jobs, wides, stamps) = Default::default();
        Self { start: 0, end: 0, jobs, wides, stamps }
    }
}

impl<C: Cargo> Batch<C> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Whether it has room for a whole batch.
    #[inline]
    pub(super) fn is_large(&self) -> bool {
        self.jobs.capacity() + self.wides.capacity() >= BATCH_LEN
    }

    /// An empty batch with room for as much as this one holds.
    pub(super) fn sized_alike(&self) -> Self {
        Self {
            start: 0,
            end: 0,
            jobs: VecDeque::with_capacity(self.jobs.len()),
            wides: VecDeque::with_capacity(self.wides.len()),
            stamps: VecDeque::with_capacity(self.stamps.len()),
        }
    }

    /// Makes a batch that has been emptied as good as new.
    #[inline]
    pub(crate) fn rewind(&mut self) {
        (self.start, self.end) = (0, 0);
    }

    /// Whether nothing more may be pushed. Nothing has been popped then.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.end as usize == BATCH_LEN
    }

    #[inline(always)]
    pub(super) fn push(
        &mut self,
        work: ManuallyDrop<Work<C>>,
        stamp: ManuallyDrop<C::Stamp>,
        stores_stamp: bool,
    ) {
        let position = self.end;
        self.end += 1;
        match ManuallyDrop::into_inner(work) {
            Work::Job(job) => push(&mut self.jobs, ManuallyDrop::new(job)),
            Work::Wide(wide) => push(&mut self.wides, ManuallyDrop::new((position, wide))),
        }
        if stores_stamp {
            push(&mut self.stamps, ManuallyDrop::new((position, ManuallyDrop::into_inner(stamp))));
        }
    }

    /// Moves the first entry, which must be there, into `taken`. One without a stamp has `priority`.
    #[inline(always)]
    pub(crate) fn pop(&mut self, priority: i32, taken: &mut Taken<C>) {
        if self.wides.front().is_some_and(|&(position, _)| position == self.start) {
            taken.wide = self.wides.pop_front().map(|(_, wide)| wide);
        } else {
            taken.job = self.jobs.pop_front();
            if let Some(later) = self.jobs.get(LOOKAHEAD / 2) {
                C::prefetch(later);
            }
        }
        if self.stamps.front().is_some_and(|&(position, _)| position == self.start)
            && let Some((_, stamp)) = self.stamps.pop_front()
        {
            taken.stamp = stamp;
        } else {
            taken.stamp = C::Stamp::plain(priority);
        }
        self.start += 1;
    }

    /// Like [`Self::pop`], from the other end.
    pub(crate) fn pop_last(&mut self, priority: i32) -> Taken<C> {
        self.end -= 1;
        let wide = pop_back_at(&mut self.wides, self.end);
        let job = if wide.is_some() { None } else { self.jobs.pop_back() };
        let stamp = pop_back_at(&mut self.stamps, self.end);
        Taken { job, wide, stamp: stamp.unwrap_or(C::Stamp::plain(priority)), ..Taken::default() }
    }

    /// The first job, if there are only jobs without stamps and `wanted` says so.
    #[inline]
    pub(crate) fn pop_plain_job(&mut self, wanted: impl Fn(&C::Job) -> bool) -> Option<C::Job> {
        if !(wanted(self.jobs.front()?) && self.wides.is_empty() && self.stamps.is_empty()) {
            return None;
        }
        self.start += 1;
        self.jobs.pop_front()
    }

    /// The first wide work, if there is only such, and without stamps.
    #[inline]
    pub(crate) fn pop_plain_wide(&mut self) -> Option<C::Wide> {
        if !(self.jobs.is_empty() && self.stamps.is_empty()) {
            return None;
        }
        let (_, wide) = self.wides.pop_front()?;
        self.start += 1;
        Some(wide)
    }

    /// The stamps that are stored.
    pub(crate) fn stamps(&self) -> impl Iterator<Item = &C::Stamp> {
        self.stamps.iter().map(|(_, stamp)| stamp)
    }

    /// Checks that the three rows fit together.
    pub(crate) fn check(&self) {
        assert_eq!(self.len(), self.jobs.len() + self.wides.len());
        let is_here = |position| (self.start..self.end).contains(position);
        assert!(self.wides.iter().all(|it| is_here(&it.0)));
        assert!(self.stamps.iter().all(|it| is_here(&it.0)));
    }
}

/// A worker has read the buffer since it was last written, so the slots ahead are asked for early.
#[inline(always)]
fn push<T>(slots: &mut VecDeque<T>, value: ManuallyDrop<T>) {
    // With no call that could unwind past it, the value goes from registers straight to its slot.
    while slots.len() == slots.capacity() {
        slots.reserve(1);
    }
    slots.push_back(ManuallyDrop::into_inner(value));
    if let Some(last) = slots.back() {
        prefetch_to_write(std::ptr::from_ref(last).wrapping_add(LOOKAHEAD), size_of::<T>());
    }
}

fn pop_back_at<T>(slots: &mut VecDeque<(u32, T)>, position: u32) -> Option<T> {
    slots.back().filter(|it| it.0 == position)?;
    slots.pop_back().map(|(_, value)| value)
}
