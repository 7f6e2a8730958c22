//! Cancelling a task, wherever it is: decided under the lock, and carried out after it.

use shiftwork_delay_heap::Key;
use shiftwork_sync::MutexGuard;
use shiftwork_task::internal::Dispatch;
use shiftwork_task::{DropReason, Job};

use crate::engine::{Engine, State};

impl Engine {
    /// Says whether it prevented a run.
    #[inline]
    pub(crate) fn cancel(&self, key: Key) -> bool {
        let state = self.state.lock();
        if !state.agenda.is_waiting_once(key) {
            return self.cancel_any(state, key);
        }
        let mut job = Job::new(|| ());
        self.change_locked(state, |state| state.agenda.cancel_waiting_once(key, &mut job));
        let finished = job.discard(DropReason::Cancelled, &self.reporter());
        if !finished.is_bare() {
            finished.announce(&self.reporter());
        }
        true
    }

    /// Out of line, so that the common case above stays small.
    #[inline(never)]
    fn cancel_any(&self, state: MutexGuard<'_, State>, key: Key) -> bool {
        let (cancelled, interrupt) = self.change_locked(state, |state| {
            (state.agenda.cancel(key), state.agenda.runs.interrupt(key))
        });
        if let Some(interrupt) = interrupt {
            interrupt.deliver(&self.reporter());
        }
        let Some(work) = cancelled else { return false };
        if let Some(work) = work {
            work.discard(DropReason::Cancelled, self);
        }
        true
    }
}
