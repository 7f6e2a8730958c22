//! Waiting for the timer's thread to be gone, thread-local destructors and all.
//!
//! A join has no time-out, and leaves nothing for a second waiter. So the thread keeps a witness
//! until its thread-locals are destroyed, and waiters join it only after that. What a user's factory
//! put on the thread goes later still, so then a waiter with a deadline has another thread join.
//!
//! Thread: under the lock, lower `witnesses` and notify `gone`.
//! Waiter: sleep on `gone` until there is no witness; then join, and hold the lock meanwhile.
//! Checked by `every_waiter_for_termination_outlasts_the_thread`.

use std::sync::Arc;
use std::task::Waker;

use shiftwork_sync::thread::{self, JoinHandle};
use shiftwork_sync::{Condvar, Deadline, Mutex, Parker};
use shiftwork_task::internal::contain;

pub(crate) struct Exit {
    state: Mutex<ExitState>,
    gone: Condvar,
    has_own_factory: bool,
}

#[derive(Default)]
struct ExitState {
    handle: Option<JoinHandle<()>>,
    /// A faulty factory can leave more than one thread.
    witnesses: usize,
}

struct Witness(Arc<Exit>);

impl Drop for Witness {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.witnesses -= 1;
        self.0.gone.notify_all();
    }
}

impl Exit {
    pub(crate) fn new(has_own_factory: bool) -> Self {
        Self { state: Mutex::default(), gone: Condvar::new(), has_own_factory }
    }

    /// Calls the thread's `body`.
    pub(crate) fn watch(self: Arc<Self>, body: impl FnOnce()) {
        self.state.lock().witnesses += 1;
        thread::outlast_locals(Witness(self), body);
    }

    pub(crate) fn set_handle(&self, handle: JoinHandle<()>) {
        let former = self.state.lock().handle.replace(handle);
        // It may hold the payload of a factory's panic.
        _ = contain(|| drop(former));
    }

    /// Once the body has returned: waits for the thread, and says whether it is gone.
    pub(crate) fn join(self: &Arc<Self>, deadline: Deadline) -> bool {
        if !self.has_own_factory || deadline == Deadline::NEVER {
            return self.join_here(deadline);
        }
        let (exit, joined) = (Arc::clone(self), Arc::<Parker>::default());
        let tell = Waker::from(Arc::clone(&joined));
        let joiner =
            thread::Builder::new().spawn(move || (exit.join_here(deadline), tell.wake()).0);
        joiner.is_ok_and(|joiner| joined.park_until(deadline) && joiner.join().unwrap_or(false))
    }

    fn join_here(&self, deadline: Deadline) -> bool {
        let mut state = self.state.lock();
        // Some systems forget a thread's other identity before they run its destructors.
        if state.handle.as_ref().is_some_and(thread::is_current) {
            return false;
        }
        while state.witnesses > 0 {
            if deadline.has_passed() {
                return false;
            }
            self.gone.wait_until(&mut state, deadline);
        }
        let exit = state.handle.take().map(JoinHandle::join);
        drop(state);
        // Only a factory's own code can have panicked, and the panic hook has seen that.
        _ = contain(|| drop(exit));
        true
    }
}
