//! A flag that is set once, and the wakers that wait for it.
//!
//! Waiter: under the lock, store a waker unless the flag is up.
//! Setter: raise the flag, then take the wakers under the lock.
//! Checked by `shutdown_now_wakes_a_task_that_sleeps_on_its_token` in shiftwork-pool.

use std::future;
use std::task::{Poll, Waker};

use crate::atomic::{AtomicBool, Ordering};
use crate::{Mutex, WakerKey, Wakers};

/// A one-way flag that threads and futures can wait for.
#[derive(Debug, Default)]
pub struct Latch {
    is_set: AtomicBool,
    wakers: Mutex<Wakers>,
}

impl Latch {
    /// Whether the latch is set. If so, all that preceded `set` is visible.
    #[inline]
    pub fn is_set(&self) -> bool {
        self.is_set.load(Ordering::Acquire)
    }

    /// Sets the latch, without locking. [`Self::take_wakers`] must follow.
    #[inline]
    pub fn set(&self) {
        self.is_set.store(true, Ordering::Release);
    }

    /// After [`Self::set`] on this thread: the wakers that the caller must wake.
    pub fn take_wakers(&self) -> impl Iterator<Item = Waker> + use<> {
        self.wakers.lock().take_all()
    }

    /// Registers `waker`, unless the latch is set.
    pub fn watch(&self, waker: &Waker) -> Option<WakerKey> {
        let waker = waker.clone();
        let mut wakers = self.wakers.lock();
        if self.is_set() { None } else { Some(wakers.insert(waker)) }
    }

    /// Resolves once the latch is set. It keeps only the waker of its last poll.
    pub async fn wait(&self) {
        struct Watch<'a>(&'a Latch, WakerKey);

        impl Drop for Watch<'_> {
            fn drop(&mut self) {
                self.0.unwatch(self.1);
            }
        }
        let mut watch = None;
        future::poll_fn(|context| {
            watch = self.watch(context.waker()).map(|key| Watch(self, key));
            if watch.is_some() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Takes back a waker that [`Self::watch`] registered, unless it is being woken.
    pub fn unwatch(&self, key: WakerKey) -> Option<Waker> {
        self.wakers.lock().remove(key)
    }
}
