//! One end of a queue under its lock, and those of the other side that wait for it.
//!
//! This is the protocol of [`waiting`](crate::waiting) for a lock that has no
//! condition variable. A sleeper holds `lobby` from before its last look until it
//! waits, and a waker passes through `lobby` before it notifies, so a sleeper
//! that was claimed is really waiting by then.

use shiftwork_sync::{CachePadded, Condvar, Deadline, Mutex};
#[cfg(all(shiftwork_loom, not(test)))]
use shiftwork_sync::{Mutex as Lock, MutexGuard as Guard};

#[cfg(any(test, not(shiftwork_loom)))]
use super::lock::{Guard, Lock};
use crate::waiters::{Line, Waiters};

pub(super) struct Side<E> {
    state: CachePadded<Lock<State<E>>>,
    lobby: Mutex<()>,
    changed: Condvar,
}

pub(super) struct State<E> {
    pub(super) end: E,
    pub(super) closed: bool,
    pub(super) waiters: Waiters,
}

pub(super) type Locked<'a, E> = Guard<'a, State<E>>;

impl<E> Side<E> {
    pub(super) fn new(end: E) -> Self {
        let state = Lock::new(State { end, closed: false, waiters: Waiters::default() });
        Self { state: CachePadded::new(state), lobby: Mutex::new(()), changed: Condvar::new() }
    }

    #[inline]
    pub(super) fn lock(&self) -> Locked<'_, E> {
        self.state.lock()
    }

    /// Sleeps until this side acts, unless it is closed or `has_acted`.
    pub(super) fn sleep(&self, deadline: Deadline, has_acted: impl FnOnce() -> bool) {
        let mut lobby = self.lobby.lock();
        let mut state = self.lock();
        if state.closed || has_acted() {
            return;
        }
        state.waiters.threads.enter();
        drop(state);
        self.changed.wait_until(&mut lobby, deadline);
        drop(lobby);
        self.lock().waiters.threads.leave();
    }

    pub(super) fn with_line<R>(
        &self,
        is_met: impl FnOnce() -> bool,
        visit: impl FnOnce(&mut Line, bool) -> R,
    ) -> R {
        let mut state = self.lock();
        let can_go_on = state.closed || is_met();
        visit(&mut state.waiters.futures, can_go_on)
    }

    /// Wakes `count` threads that were claimed. No lock may be held.
    pub(super) fn notify(&self, count: usize) {
        if count != 0 {
            drop(self.lobby.lock());
            (0..count).for_each(|_| self.changed.notify_one());
        }
    }
}
