//! A flag that is set once, and the wakers that wait for it.
//!
//! Waiter: under the lock, raise `WATCHED`; unless `SET` was up, store a waker.
//! Setter: raise `SET`; if `WATCHED` was up, take the wakers under the lock.
//! Both raise their bit in one word, so one of them sees the other.
//! Checked by `join_is_woken_by_the_result` in shiftwork-task.

use std::task::Waker;

use crate::Mutex;
use crate::atomic::{AtomicU8, Ordering};

const SET: u8 = 1;
const WATCHED: u8 = 2;

/// A one-way flag that threads and futures can wait for.
///
/// It never calls or drops a waker, which is user code: it hands them back.
#[derive(Debug, Default)]
pub struct Latch {
    bits: AtomicU8,
    wakers: Mutex<Vec<Waker>>,
}

impl Latch {
    /// Whether the latch is set. If so, all that preceded `set` is visible.
    #[inline]
    pub fn is_set(&self) -> bool {
        self.bits.load(Ordering::Acquire) & SET != 0
    }

    /// Sets the latch without locking, and says whether [`Self::take_wakers`]
    /// may have any.
    #[inline]
    pub fn set(&self) -> bool {
        self.bits.fetch_or(SET, Ordering::Release) & WATCHED != 0
    }

    /// After [`Self::set`] on this thread: the wakers that the caller must wake.
    #[inline]
    #[must_use]
    pub fn take_wakers(&self) -> Vec<Waker> {
        if self.bits.load(Ordering::Relaxed) & WATCHED == 0 {
            return Vec::new();
        }
        std::mem::take(&mut *self.wakers.lock())
    }

    /// Registers `waker`. The caller must check [`Self::is_set`] afterwards.
    pub fn watch(&self, waker: &Waker) {
        let waker = waker.clone();
        let mut wakers = self.wakers.lock();
        if self.bits.fetch_or(WATCHED, Ordering::Relaxed) & SET == 0 {
            wakers.push(waker);
        }
    }

    /// Takes back a waker that [`Self::watch`] registered.
    pub fn unwatch(&self, waker: &Waker) -> Option<Waker> {
        let mut wakers = self.wakers.lock();
        // `will_wake` may deny that a waker equals its own clone.
        let index = wakers.iter().position(|other| other.data() == waker.data())?;
        Some(wakers.swap_remove(index))
    }
}
