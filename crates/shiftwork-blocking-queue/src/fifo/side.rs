//! One end of a queue under its lock, and the other side's threads that wait for it.
//!
//! This is the protocol of [`waiting`](crate::waiting) for a lock that has no
//! condition variable. A sleeper holds `lobby` from before its last look until it
//! waits, and a waker passes through `lobby` before it notifies, so a sleeper
//! that was claimed is really waiting by then.

use shiftwork_sync::{CachePadded, Condvar, Deadline, Mutex, Sleepers};
#[cfg(all(shiftwork_loom, not(test)))]
use shiftwork_sync::{Mutex as Lock, MutexGuard as Guard};

#[cfg(any(test, not(shiftwork_loom)))]
use super::lock::{Guard, Lock};

pub(super) struct Side<E> {
    state: CachePadded<Lock<State<E>>>,
    lobby: Mutex<()>,
    changed: Condvar,
}

pub(super) struct State<E> {
    pub(super) end: E,
    pub(super) closed: bool,
    sleepers: Sleepers,
}

pub(super) type Locked<'a, E> = Guard<'a, State<E>>;

impl<E> Side<E> {
    pub(super) fn new(end: E) -> Self {
        let state = Lock::new(State { end, closed: false, sleepers: Sleepers::default() });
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
        state.sleepers.enter();
        drop(state);
        self.changed.wait_until(&mut lobby, deadline);
        drop(lobby);
        self.lock().sleepers.leave();
    }

    #[inline]
    pub(super) fn unlock_and_wake_one(&self, mut state: Locked<'_, E>) {
        // Looking first spares the usual case a store.
        if state.sleepers.any() && state.sleepers.claim_one() {
            self.unlock_and_notify(state, Condvar::notify_one);
        }
    }

    pub(super) fn unlock_and_wake_all(&self, mut state: Locked<'_, E>) {
        if state.sleepers.claim_all() {
            self.unlock_and_notify(state, Condvar::notify_all);
        }
    }

    #[cold]
    fn unlock_and_notify(&self, state: Locked<'_, E>, notify: fn(&Condvar)) {
        drop(state);
        drop(self.lobby.lock());
        notify(&self.changed);
    }
}
