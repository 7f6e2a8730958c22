//! A task's one state word. Each bit is raised once, and never lowered.
//!
//! | Bit | Raised by | Meaning |
//! |---|---|---|
//! | `CLAIMED` | a runner, a dropper or a cancel | Whoever raised it owns the work. |
//! | `STORED` | the claim's winner | The result is in the cell. |
//! | `RELEASED` | the handle, as it takes the result or goes | Nobody else will ask for the result. |
//! | `ENDED` | the claim's winner, once its executor has counted the task | The handle resolves. |
//! | `WAIVED` | the handle, as it cancels | The cancel is no news to the task's owner. |
//! | `WATCHED` | a waiter, under the watchers' lock | `ENDED` must wake someone. |
//! | `TIED` | its submitter | It may not start once a token that it is tied to is set. |
//! | `MOVED` | a pool that it was passed on to | The watchers know where it waits now. |
//! | `ADOPTING`, `OWNED` | whoever adopts a task that was made with no owner | The owner is being written; it may be read. |
//!
//! Whoever raises the second of `STORED` and `RELEASED` owns the result. A handle that is in no
//! scope has no rival for it, and need not raise `RELEASED` once it sees `STORED`. `ENDED` never
//! comes before `CLAIMED`, and comes without `STORED` only if the work was taken back.
//!
//! A waiter raises `WATCHED` and stores its waker under one lock, unless `ENDED`
//! was up. Both bits are in one word, so one side sees the other.
//! Checked by `join_is_woken_by_the_result`, `cancel_and_start_never_both_win` and
//! `result_is_dropped_once_when_the_handle_goes`.

use shiftwork_sync::atomic::{AtomicU32, Ordering};

pub(crate) type Bits = u32;

pub(super) const CLAIMED: Bits = 1;
pub(super) const STORED: Bits = 1 << 1;
pub(crate) const RELEASED: Bits = 1 << 2;
pub(super) const ENDED: Bits = 1 << 3;
pub(super) const WAIVED: Bits = 1 << 4;
pub(super) const WATCHED: Bits = 1 << 5;
pub(super) const ADOPTING: Bits = 1 << 6;
pub(super) const OWNED: Bits = 1 << 7;
pub(super) const TIED: Bits = 1 << 8;
pub(super) const MOVED: Bits = 1 << 9;

pub(super) struct State(AtomicU32);

impl State {
    #[inline]
    pub(super) fn new(bits: Bits) -> Self {
        Self(AtomicU32::new(bits))
    }

    /// The bits that are up. What preceded their raising is visible.
    #[inline]
    pub(super) fn get(&self) -> Bits {
        self.0.load(Ordering::Acquire)
    }

    /// Whether all of `bits` are up.
    #[inline]
    pub(super) fn has(&self, bits: Bits) -> bool {
        self.get() & bits == bits
    }

    /// Raises `bit`, and says whether this call was the one to do so.
    #[inline]
    pub(super) fn win(&self, bit: Bits) -> bool {
        self.raise(bit) & bit == 0
    }

    /// Raises `bit`, and returns the word as it was.
    #[inline]
    pub(super) fn raise(&self, bit: Bits) -> Bits {
        self.0.fetch_or(bit, Ordering::AcqRel)
    }
}
