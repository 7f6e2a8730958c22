//! The pool's counts, which change only here.
//!
//! A task is counted as submitted once it is accepted, or once it is known that it never will be.
//! So a waiter counts only as it leaves the line. Its ending is counted before anyone learns of it.

use std::mem;

use shiftwork_task::internal::Ending;
use shiftwork_task::{DropReason, Outcome};

use super::{Front, Locked};
use crate::api::stats::{Endings, PoolStats};

/// What a fast path has counted since both locks were last held. It is small, so as to share the
/// lock's cache line, and the inbox's room or a batch's length keeps it from overflowing.
#[derive(Default)]
pub(super) struct Tally(u32);

/// What is counted under `state`.
#[derive(Default)]
pub(super) struct Ledger {
    submitted: u64,
    /// What that was at the last call of [`Self::arrivals`].
    seen: u64,
    started: u64,
    retired: u64,
    failed: u64,
    peak: usize,
}

impl Tally {
    #[inline]
    pub(super) fn add_one(&mut self) {
        self.0 += 1;
    }
}

impl Ledger {
    /// How many tasks were submitted since the last call.
    pub(super) fn arrivals(&mut self) -> usize {
        self.submitted.saturating_sub(mem::replace(&mut self.seen, self.submitted)) as usize
    }

    #[inline]
    pub(super) fn accept(&mut self) {
        self.submitted += 1;
    }

    /// An accepted task goes back to its submitter, who has not heard of it yet.
    pub(super) fn take_back(&mut self) {
        self.submitted -= 1;
    }

    /// A thread has come, and `threads` are there.
    pub(super) fn arrive(&mut self, threads: usize) {
        (self.started, self.peak) = (self.started + 1, self.peak.max(threads));
    }

    pub(super) fn retire(&mut self) {
        self.retired += 1;
    }

    pub(super) fn fail_to_start(&mut self) {
        self.failed += 1;
    }
}

impl Front {
    /// Counts the ending of a task that was accepted.
    #[inline]
    pub(super) fn count(&mut self, ending: Ending) {
        self.endings.count(ending);
    }

    /// Like [`Self::count`], for a worker that holds no other lock.
    #[inline]
    pub(super) fn count_run(&mut self, ending: Ending) {
        if ending == Ending::Ran(Outcome::Completed) {
            self.successes.add_one();
        } else {
            self.count(ending);
        }
    }
}

impl Locked<'_> {
    /// Takes in what the fast paths have counted.
    #[inline]
    pub(super) fn collect_tallies(&mut self) {
        self.state.ledger.submitted += u64::from(mem::take(&mut self.state.accepted.0));
        let successes = mem::take(&mut self.front.successes.0);
        self.front.endings.add_successes(successes.into());
    }

    /// Counts a task that has ended without ever being in the backlog.
    pub(super) fn count_passing(&mut self, ending: Ending) {
        self.state.ledger.accept();
        self.front.count(ending);
    }

    /// Like [`Self::count_passing`], for that many tasks that have succeeded.
    pub(super) fn count_successes(&mut self, tasks: u64) {
        self.state.ledger.submitted += tasks;
        self.front.endings.add_successes(tasks);
    }

    /// Counts a task that is out of the pool's hands, and was never accepted.
    pub(super) fn count_unaccepted(&mut self, reason: DropReason) {
        self.count_passing(Ending::Dropped(reason));
    }

    pub(super) fn endings(&self) -> &Endings {
        &self.front.endings
    }

    /// The tasks that are queued or running, be it on a worker or on their submitter.
    pub(super) fn unfinished(&self) -> u64 {
        let submitted = self.state.ledger.submitted;
        submitted.checked_sub(self.endings().total()).expect("no task ends twice")
    }

    /// Stats with nothing but the counts.
    pub(super) fn counts_as_stats(&self) -> PoolStats {
        let threads = &self.state.ledger;
        PoolStats {
            submitted: self.state.ledger.submitted,
            peak_threads: threads.peak,
            threads_started: threads.started,
            threads_retired: threads.retired,
            failed_starts: threads.failed,
            ..self.endings().into_stats()
        }
    }
}
