//! The entries that have arrived and are not sorted, in batches.
//!
//! Submitters fill a batch under one lock. Workers empty another under a second
//! lock, and come here only to trade it for the next. So the two sides meet once
//! per batch, not once per job.

use std::collections::VecDeque;
use std::mem;

use shiftwork_sync::{Slab, Tick};
use shiftwork_task::Job;
use shiftwork_task::internal::{Closure, Dispatch};

use super::nodes::Stored;
use crate::entry::{Entry, Runnable, Stamp, Wide, Work};

const BATCH: u32 = 1024;
const SPARE_BATCHES: usize = 4;

/// Entries in arrival order. Wide closures and stamps lie apart, each with its
/// position, so that a bare job pays for neither.
#[derive(Default)]
#[repr(C)] // What a bare job touches comes first, in the lock's cache line.
pub(crate) struct Batch {
    /// The positions of the entries that are here.
    start: u32,
    end: u32,
    jobs: VecDeque<Job>,
    wides: VecDeque<(u32, Wide)>,
    stamps: VecDeque<(u32, Stamp)>,
}

impl Batch {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    /// A wide closure goes to `wides`.
    #[inline(always)]
    pub(super) fn pop(&mut self, wides: &mut Slab<Wide>) -> Option<Entry<Stored>> {
        let work = if is_at(&self.wides, self.start) {
            self.store_wide(wides)?
        } else {
            Stored::Job(self.jobs.pop_front()?)
        };
        let has_stamp = is_at(&self.stamps, self.start);
        let stamp = if has_stamp { self.stamps.pop_front()?.1 } else { Stamp::BLANK };
        self.start += 1;
        Some(Entry { work, stamp })
    }

    #[inline(never)]
    fn store_wide(&mut self, wides: &mut Slab<Wide>) -> Option<Stored> {
        Some(Stored::Wide(wides.insert(self.wides.pop_front()?.1)))
    }

    /// The next job, if there are only small closures without stamps.
    #[inline]
    pub(crate) fn pop_bare(&mut self) -> Option<Closure<3>> {
        if !(self.jobs.front()?.is_bare() && self.wides.is_empty() && self.stamps.is_empty()) {
            return None;
        }
        self.start += 1;
        self.jobs.pop_front()?.into_bare().ok()
    }

    /// The next closure, if there are only wide ones without stamps.
    #[inline]
    pub(crate) fn pop_wide(&mut self) -> Option<Wide> {
        if !(self.jobs.is_empty() && self.stamps.is_empty()) {
            return None;
        }
        let (_, closure) = self.wides.pop_front()?;
        self.start += 1;
        Some(closure)
    }

    /// An empty batch with room for as much as this one holds.
    fn sized_alike(&self) -> Self {
        Self {
            jobs: VecDeque::with_capacity(self.jobs.len()),
            wides: VecDeque::with_capacity(self.wides.len()),
            stamps: VecDeque::with_capacity(self.stamps.len()),
            ..Self::default()
        }
    }
}

#[inline]
fn is_at<T>(apart: &VecDeque<(u32, T)>, position: u32) -> bool {
    apart.front().is_some_and(|&(its, _)| its == position)
}

/// The submitters' side of the backlog.
#[repr(C)]
pub(crate) struct Inbox {
    newest: Batch,
    /// No unsorted entry expires before this, here or in the workers' batch.
    pub(crate) first_expiry: Tick,
    /// The highest priority here, or zero.
    pub(crate) urgency: i32,
    /// Whether arrival order may not be the order in which the entries should start.
    pub(super) needs_sorting: bool,
    /// Oldest first. Each holds exactly `BATCH` entries.
    full: VecDeque<Batch>,
    spare: Vec<Batch>,
}

impl Default for Inbox {
    fn default() -> Self {
        let (newest, full, spare) = Default::default();
        Self { newest, first_expiry: Tick::NEVER, urgency: 0, needs_sorting: false, full, spare }
    }
}

impl Inbox {
    pub(super) fn len(&self) -> usize {
        self.full.len() * BATCH as usize + self.newest.len()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, work: impl Runnable, stamp: Stamp) {
        if self.newest.end == BATCH {
            self.start_batch();
        }
        let position = self.newest.end;
        self.newest.end += 1;
        match work.into_work() {
            Work::Job(job) => self.newest.jobs.push_back(job),
            Work::Wide(closure) => self.newest.wides.push_back((position, closure)),
        }
        if !stamp.is_blank() {
            self.first_expiry = self.first_expiry.min(stamp.expires_at);
            self.urgency = self.urgency.max(stamp.priority);
            self.needs_sorting |= stamp.priority != 0;
            self.newest.stamps.push_back((position, stamp));
        }
    }

    #[cold]
    fn start_batch(&mut self) {
        let empty = self.spare.pop().unwrap_or_else(|| self.newest.sized_alike());
        self.full.push_back(mem::replace(&mut self.newest, empty));
    }

    /// Trades `empty` for the oldest batch, which is empty only if all are.
    pub(super) fn trade(&mut self, empty: &mut Batch) {
        (empty.start, empty.end) = (0, 0);
        let Some(oldest) = self.full.pop_front() else {
            if self.newest.end > 0 {
                mem::swap(&mut self.newest, empty);
            }
            return;
        };
        let used = mem::replace(empty, oldest);
        if self.spare.len() < SPARE_BATCHES {
            self.spare.push(used);
        }
        if self.full.is_empty() {
            self.full.shrink_to(SPARE_BATCHES);
        }
    }

    /// Notes that every entry has been sorted or taken.
    pub(super) fn forget_stamps(&mut self) {
        (self.first_expiry, self.urgency, self.needs_sorting) = (Tick::NEVER, 0, false);
    }
}
