//! A sleeping lock that is released by a plain store.
//!
//! An ordinary mutex needs an atomic exchange to lock and another to unlock, and
//! the two are most of the cost of a push. This one saves the second.
//!
//! Waiters: after a short spin, sleep on the ordinary mutex `watch`. Its holder is the watcher.
//! Watcher: under `lobby`, raise `watched`, try the lock, wait.
//! Holder:  lower `held` (Release); if `watched`, lower it under `lobby` and notify.
//! No fence parts the holder's two steps, so it can miss a flag that rises in the
//! same instant. The watcher therefore looks again after [`NAP`]. By then it sees any
//! release that missed the flag, and later ones see the flag, so it sleeps on until woken.
//! Checked by `contended_lock_admits_one_at_a_time`, `release_wakes_a_sleeper` and
//! `long_wait_is_ended_by_the_release`.
//!
//! The `real_lock_*` models run whole queues on this lock. It multiplies their
//! interleavings, so the queues' other models take an ordinary mutex in its place.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use shiftwork_sync::atomic::{AtomicBool, Ordering, compiler_fence};
use shiftwork_sync::{Condvar, Deadline, Mutex, UnsafeCell, spin};

/// The most that a missed wake-up delays a waiter: far longer than a store takes to show.
const NAP: Duration = Duration::from_millis(1);

/// The language sets no time for a store to show, so progress must not rest on [`NAP`] alone.
const BACKSTOP: Duration = Duration::from_secs(60);

/// The spin hints before each retry: a few microseconds in all.
const BACK_OFF: [u32; 5] = [4, 8, 16, 32, 64];

pub(super) struct Lock<T> {
    held: AtomicBool,
    watched: AtomicBool,
    value: UnsafeCell<T>,
    watch: Mutex<()>,
    lobby: Mutex<()>,
    released: Condvar,
}

// SAFETY: only the one `Guard` reaches the value, so threads use it in turn.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(super) fn new(value: T) -> Self {
        Self {
            held: AtomicBool::new(false),
            watched: AtomicBool::new(false),
            value: UnsafeCell::new(value),
            watch: Mutex::new(()),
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
        let _watch = self.watch.lock();
        let mut lobby = self.lobby.lock();
        let mut end_of_nap = Deadline::NEVER;
        loop {
            if !self.watched.swap(true, Ordering::Relaxed) {
                end_of_nap = Deadline::after(NAP);
            }
            // The clock comes first: only a try that began after the nap settles the doubt.
            let next_look =
                if end_of_nap.has_passed() { Deadline::after(BACKSTOP) } else { end_of_nap };
            if self.try_acquire() {
                return self.watched.store(false, Ordering::Relaxed);
            }
            self.released.wait_until(&mut lobby, next_look);
        }
    }

    #[cold]
    fn wake_watcher(&self) {
        let lobby = self.lobby.lock();
        self.watched.store(false, Ordering::Relaxed);
        drop(lobby);
        self.released.notify_one();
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
        // With the load first, being preempted in between would stretch the instant past a nap.
        compiler_fence(Ordering::SeqCst);
        if self.lock.watched.load(Ordering::Relaxed) {
            self.lock.wake_watcher();
        } else {
            // A waiter may have been missed, and a model's clock must be told to end its nap.
            #[cfg(shiftwork_loom)]
            shiftwork_sync::model::pass_time(NAP);
        }
    }
}

/// `tests/loom.rs` includes this file to run these.
#[cfg(test)]
#[cfg(shiftwork_loom)]
mod models {
    use std::sync::Arc;

    use shiftwork_sync::model::{check, pass_time};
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

    /// Calls `meanwhile` and then releases the lock, which `rivals` want. Says whether one
    /// was asleep. If so, the clock stands still from then on, and only the release wakes it.
    fn hold_against(rivals: u8, meanwhile: fn()) -> bool {
        let lock = Arc::new(Lock::new(0));
        let guard = lock.lock();
        let spawn = |lock: Arc<_>| thread::spawn(move || count(&lock));
        let threads = Vec::from_iter((0..rivals).map(|_| spawn(Arc::clone(&lock))));
        meanwhile();
        let lobby = lock.lobby.lock();
        let asleep = lock.watched.load(Ordering::Relaxed);
        drop((lobby, guard));
        threads.into_iter().for_each(|rival| _ = rival.join().unwrap());
        assert_eq!(count(&lock), rivals + 1);
        asleep
    }

    #[test]
    fn release_wakes_a_sleeper() {
        check([true, false], || hold_against(1, || ()));
    }

    #[test]
    fn long_wait_is_ended_by_the_release() {
        check([true, false], || hold_against(1, || pass_time(NAP)));
    }

    #[test]
    fn waiter_behind_the_watcher_gets_its_turn() {
        check([true, false], || hold_against(2, || ()));
    }
}
