//! How a waiter in the line for room learns that it has left it.
//!
//! Pool:   under the answer's lock, store the result and take the waker; wake it after.
//! Waiter: under that lock, take the result or store a waker.
//! Checked by `blocked_submitter_is_woken_by_a_pop`.

use std::task::{Poll, Waker};

use shiftwork_sync::Mutex;
use shiftwork_sync::tally::{AtomicBool, Relaxed};
use shiftwork_task::{Job, Rejected};

/// A refusal holds the job only for a waiter that takes it back.
pub(crate) type Admitted = Result<(), Rejected<Option<Job>>>;

pub(crate) struct Answer {
    /// Whether a refused job goes back to the waiter, who then counts it. If not,
    /// the pool counts and drops it.
    pub(crate) takes_job_back: bool,
    /// It lets a thread spin without the lock.
    is_given: AtomicBool,
    slot: Mutex<Slot>,
}

#[derive(Default)]
struct Slot {
    result: Option<Admitted>,
    waker: Option<Waker>,
}

impl Answer {
    pub(crate) fn new(takes_job_back: bool) -> Self {
        Self { takes_job_back, is_given: AtomicBool::new(false), slot: Mutex::default() }
    }

    /// Wakes the waiter, which is user code.
    pub(crate) fn give(&self, result: Admitted) {
        let mut slot = self.slot.lock();
        slot.result = Some(result);
        self.is_given.store(true, Relaxed);
        let waker = slot.waker.take();
        drop(slot);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    pub(crate) fn is_given(&self) -> bool {
        self.is_given.load(Relaxed)
    }

    /// Has `waker`, in place of any earlier one, woken by the answer. Says whether
    /// that is still to come.
    pub(crate) fn watch(&self, waker: &Waker) -> bool {
        let mut waker = Some(waker.clone());
        let mut slot = self.slot.lock();
        let is_pending = !self.is_given();
        if is_pending {
            std::mem::swap(&mut slot.waker, &mut waker);
        }
        is_pending
    }

    pub(crate) fn unwatch(&self) {
        let waker = self.slot.lock().waker.take();
        drop(waker);
    }

    /// The result, once.
    pub(crate) fn take(&self) -> Poll<Admitted> {
        self.slot.lock().result.take().map_or(Poll::Pending, Poll::Ready)
    }
}
