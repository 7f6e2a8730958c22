//! Shutting down, and waiting for the pool to fall idle or to end.
//!
//! Each thread that leaves joins those that left before it, so whoever joins
//! the handles that remain has joined them all.
//! Checked by `submit_against_shutdown` and `wait_idle_sees_the_idle_moment`.

use std::mem;

use shiftwork_sync::atomic::Ordering;
use shiftwork_sync::{Deadline, MutexGuard};
use shiftwork_task::internal::{Dispatch, Ending, Home, stop_tasks};
use shiftwork_task::{DropReason, Job};

use super::staffing::join_all;
use super::{Engine, Locked, State};

impl State {
    pub(super) fn is_terminated(&self) -> bool {
        self.is_shut_down && self.crew.threads == 0 && self.crew.dismissed == 0
    }
}

impl Locked<'_> {
    fn shut_down(&mut self) {
        self.state.is_shut_down = true;
        self.state.crew.rouse_all();
        self.engine.milestone.notify_all();
        self.engine.wake_all_blocked(self.state);
    }
}

impl Engine {
    pub(crate) fn shutdown(&self) {
        self.locked(|locked| locked.shut_down());
    }

    pub(crate) fn shutdown_now(&self) -> Vec<Job> {
        let queued = self.locked(|locked| {
            locked.shut_down();
            let promised = locked.state.crew.free;
            locked.backlog().drain_after(promised)
        });
        stop_tasks(&self.stop);

        let reason = DropReason::ShutDown;
        let is_scoped = |job: &Job| job.task().is_some_and(|task| task.label().is_scoped);
        let (scoped, mut returned): (Vec<_>, Vec<_>) = queued.into_iter().partition(is_scoped);
        for job in &mut returned {
            job.set_drop_reason(reason);
            self.front.lock().endings.count(Ending::Dropped(reason));
            self.observers.left_unrun(reason);
        }
        // Handing these out would leave their scopes waiting.
        scoped.into_iter().for_each(|job| self.drop_job(job, reason));
        returned
    }

    pub(crate) fn is_shutdown(&self) -> bool {
        self.state.lock().is_shut_down
    }

    pub(crate) fn is_terminated(&self) -> bool {
        self.terminated.load(Ordering::Acquire)
    }

    pub(crate) fn wait_idle(&self, deadline: Deadline) -> bool {
        if self.is_own_thread() {
            return false;
        }
        let mut state = self.state.lock();
        let seen = state.idle_moments;
        state.idle_is_awaited = true;
        drop(Locked::new(self, &mut state));
        while state.idle_moments == seen && !deadline.has_passed() {
            self.milestone.wait_until(&mut state, deadline);
        }
        state.idle_moments != seen
    }

    pub(crate) fn await_termination(&self, deadline: Deadline) -> bool {
        if self.is_own_thread() {
            return false;
        }
        let mut state = self.state.lock();
        while !state.is_terminated() || state.roster.factory_calls > 0 {
            if deadline.has_passed() {
                return false;
            }
            self.milestone.wait_until(&mut state, deadline);
        }
        // Another caller may have taken the handles, and still be joining.
        while state.is_being_joined {
            self.milestone.wait(&mut state);
        }
        state.is_being_joined = true;
        let threads = mem::take(&mut state.roster.unjoined);
        MutexGuard::unlocked(&mut state, || join_all(threads.into_values()));
        state.is_being_joined = false;
        self.milestone.notify_all();
        true
    }
}
