//! The soak's own books, kept without asking the library.

use std::panic;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use shiftwork::TaskError;

use crate::site::Site;

pub(crate) const ROUND_TASKS: usize = 10_000;

/// The payload of every panic that is meant to happen.
pub(crate) struct Planned;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Ran = 1,
    Dropped,
}

/// One slot for each task of the round, which says how it ended.
pub(crate) struct Ledger {
    slots: Box<[AtomicU8]>,
    size: AtomicUsize,
    issued: AtomicUsize,
}

impl Ledger {
    pub(crate) fn new() -> Self {
        let slots = (0..ROUND_TASKS).map(|_| AtomicU8::new(0)).collect();
        Self { slots, size: AtomicUsize::new(0), issued: AtomicUsize::new(0) }
    }

    /// Only at rest.
    pub(crate) fn open_round(&self, tasks: usize) {
        self.slots.iter().for_each(|slot| slot.store(0, SeqCst));
        self.size.store(tasks, SeqCst);
        self.issued.store(0, SeqCst);
    }

    pub(crate) fn left_to_issue(&self) -> usize {
        self.size.load(SeqCst).saturating_sub(self.issued.load(SeqCst))
    }

    pub(crate) fn end_of(&self, id: usize) -> Option<End> {
        let slot = self.slots[id].load(SeqCst);
        [End::Ran, End::Dropped].into_iter().find(|&end| end as u8 == slot)
    }

    /// The tasks that have been made, and have neither run nor been dropped.
    pub(crate) fn outstanding(&self) -> impl Iterator<Item = usize> {
        let made = self.size.load(SeqCst) - self.left_to_issue();
        (0..made).filter(|&id| self.end_of(id).is_none())
    }

    fn close(&self, id: usize, end: End) {
        let earlier = self.slots[id].swap(end as u8, SeqCst);
        assert!(earlier == 0, "task {id} ended twice");
    }
}

/// A task's claim on its slot. Running it or dropping it closes the slot.
pub(crate) struct Token {
    pub(crate) site: Arc<Site>,
    pub(crate) id: usize,
    end: End,
}

impl Token {
    /// `None` once the round has all its tasks.
    pub(crate) fn issue(site: &Arc<Site>, made: &Count) -> Option<Self> {
        let id = site.ledger.issued.fetch_add(1, SeqCst);
        (id < site.ledger.size.load(SeqCst)).then(|| {
            made.add(1);
            Self { site: Arc::clone(site), id, end: End::Dropped }
        })
    }

    pub(crate) fn start(&mut self, runs: impl FnOnce(&Tallies) -> &Count) {
        self.end = End::Ran;
        runs(&self.site.tallies).add(1);
    }

    pub(crate) fn panic(&self, panics: impl FnOnce(&Tallies) -> &Count) -> ! {
        panics(&self.site.tallies).add(1);
        panic::panic_any(Planned)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.site.ledger.close(self.id, self.end);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, SeqCst);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }
}

/// What callers, tasks and hooks have seen since the site was built.
#[derive(Debug, Default)]
pub(crate) struct Tallies {
    pub(crate) pool: Seen,
    pub(crate) timer: Seen,
    /// The timer's runs that the pool took, and those that it refused.
    pub(crate) offers_taken: Count,
    pub(crate) offers_refused: Count,
    /// Tasks that a token or a dropped future may have cancelled before their start.
    pub(crate) maybe_cancelled: Count,
    /// Periodic runs, which `timer.ran` leaves out.
    pub(crate) periodic_runs: Count,
    /// Panics that reached a handle, a scope or a handler.
    pub(crate) panics_reported: Count,
    /// Threads of the pool and of the timer.
    pub(crate) threads_spawned: Count,
    pub(crate) threads_ended: Count,
    /// Threads of the pool.
    pub(crate) failed_starts: Count,
}

#[derive(Debug, Default)]
pub(crate) struct Seen {
    pub(crate) made: Count,
    pub(crate) ran: Count,
    pub(crate) panicked: Count,
    pub(crate) refused: Count,
    pub(crate) cancelled: Count,
    pub(crate) returned: Count,
}

impl Tallies {
    pub(crate) fn note(&self, error: &TaskError) {
        self.panics_reported.add(error.is_panic().into());
    }
}
