//! A sleeping lock that is released by a plain store.
//!
//! An ordinary mutex needs an atomic exchange to lock and another to unlock, and
//! the two are most of the cost of a push. This one saves the second.
//!
//! Waiter: after a short spin, under `lobby`, raise `has_sleepers`, try the lock, wait.
//! Holder: lower `held` (Release); if `has_sleepers`, pass through `lobby` and notify.
//! No fence parts the holder's two steps, so it can miss a waiter that arrives in
//! the same instant. A waiter therefore looks again after [`LONGEST_NAP`].
//! Checked by `contended_lock_admits_one_at_a_time` and `release_wakes_a_sleeper`.
//!
//! The `real_lock_*` models run whole queues on this lock. It multiplies their
//! interleavings, so the queues' other models take an ordinary mutex in its place.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use shiftwork_sync::atomic::{AtomicBool, Ordering};
use shiftwork_sync::{Condvar, Deadline, Mutex, UnsafeCell, spin};

/// The most that a missed wake-up can delay a waiter.
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// The spin hints before each retry: a few microseconds in all.
const BACK_OFF: [u32; 5] = [4, 8, 16, 32, 64];

pub(super) struct Lock<T> {
    held: AtomicBool,
    has_sleepers: AtomicBool,
    value: UnsafeCell<T>,
    lobby: Mutex<()>,
    released: Condvar,
}

// SAFETY: only the one `Guard` reaches the value, so threads use it in turn.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(super) fn new(value: T) -> Self {
        Self {
            held: AtomicBool::new(false),
            has_sleepers: AtomicBool::new(false),
            value: UnsafeCell::new(value),
            lobby: Mutex::new(()),
            released: Condvar::new(),
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> Guard<'_, T> {
        if !self.try_acquire() {
            self.acquire_contended();
        }
        Guard { lock: self, lends: PhantomData }
    }

    #[inline]
    fn try_acquire(&self) -> bool {
        self.held.compare_exchange(false, true, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    #[cold]
    fn acquire_contended(&self) {
        for hints in BACK_OFF {
            spin::pause(hints);
            if self.try_acquire() {
                return;
            }
        }
        let mut lobby = self.lobby.lock();
        loop {
            let end_of_nap = Deadline::after(LONGEST_NAP);
            self.has_sleepers.store(true, Ordering::Relaxed);
            if self.try_acquire() {
                return;
            }
            self.released.wait_until(&mut lobby, end_of_nap);
        }
    }

    #[cold]
    fn wake_sleepers(&self) {
        let lobby = self.lobby.lock();
        self.has_sleepers.store(false, Ordering::Relaxed);
        drop(lobby);
        self.released.notify_all();
    }
}

pub(super) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// Keeps a guard from being shared unless `T` can be.
    lends: PhantomData<&'a mut T>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: raising `held` made this the only guard, and acquired the
        // store with which the one before it was dropped.
        self.lock.value.with(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the guard is borrowed exclusively.
        self.lock.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.held.store(false, Ordering::Release);
        if self.lock.has_sleepers.load(Ordering::Relaxed) {
            self.lock.wake_sleepers();
        } else {
            // A waiter may have been missed, and a model's clock must be told to end its nap.
            #[cfg(shiftwork_loom)]
            shiftwork_sync::model::pass_time(LONGEST_NAP);
        }
    }
}

/// `tests/loom.rs` includes this file to run these.
#[cfg(test)]
#[cfg(shiftwork_loom)]
mod models {
    use std::sync::Arc;

    use shiftwork_sync::model::check;
    use shiftwork_sync::thread;

    use super::*;

    /// Adds 1 and returns the sum.
    fn count(lock: &Lock<u8>) -> u8 {
        let mut guard = lock.lock();
        *guard += 1;
        *guard
    }

    #[test]
    fn contended_lock_admits_one_at_a_time() {
        check([(1, 2), (2, 1)], || {
            let lock = Arc::new(Lock::new(0));
            let theirs = Arc::clone(&lock);
            let rival = thread::spawn(move || count(&theirs));
            (count(&lock), rival.join().unwrap())
        });
    }

    #[test]
    fn release_wakes_a_sleeper() {
        check([true, false], || {
            let lock = Arc::new(Lock::new(0));
            let (guard, theirs) = (lock.lock(), Arc::clone(&lock));
            let rival = thread::spawn(move || count(&theirs));
            let lobby = lock.lobby.lock();
            let asleep = lock.has_sleepers.load(Ordering::Relaxed);
            drop((lobby, guard));
            assert_eq!(rival.join().unwrap(), 1);
            asleep
        });
    }
}
