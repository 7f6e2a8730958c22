//! Cancelling a task, wherever it is: decided under the lock, and carried out after it.

use std::sync::Arc;

use shiftwork_delay_heap::Key;
use shiftwork_sync::MutexGuard;
use shiftwork_task::internal::{Dispatch, Task};
use shiftwork_task::{DropReason, Job};

use crate::shared::{Shared, State};

impl Shared {
    /// Says whether it prevented a run.
    ///
    /// `through` is the task whose own `cancel` has called this, and goes on to set its token.
    #[inline]
    pub(crate) fn cancel(&self, key: Key, through: Option<&Arc<Task>>) -> bool {
        let state = self.state.lock();
        if !state.agenda.is_waiting_once(key) {
            return self.cancel_any(state, key, through);
        }
        let mut job = Job::new(|| ());
        self.change_locked(state, |state| state.agenda.cancel_waiting_once(key, &mut job));
        let finished = job.discard(DropReason::Cancelled, &self.reporter());
        if !finished.is_unwatched() {
            finished.announce(&self.reporter());
        }
        true
    }

    /// Out of line, so that the common case above stays small.
    #[inline(never)]
    fn cancel_any(
        &self,
        state: MutexGuard<'_, State>,
        key: Key,
        through: Option<&Arc<Task>>,
    ) -> bool {
        let (cancelled, interrupt) = self.change_locked(state, |state| {
            (state.agenda.cancel(key), state.agenda.runs.interrupt(key))
        });
        if let Some(interrupt) = interrupt
            && !through.is_some_and(|task| interrupt.is_for(task))
        {
            interrupt.deliver();
        }
        let Some(work) = cancelled else { return false };
        if let Some(work) = work {
            work.discard(DropReason::Cancelled, self);
        }
        true
    }
}
