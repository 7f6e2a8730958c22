//! The pool as task handles and a manual clock see it.

use std::cell::Cell;
use std::sync::Arc;

use shiftwork_sync::{Clock, Follower, Standing, Tick};
use shiftwork_task::internal::{Dispatch, Home, Task};
use shiftwork_task::{DropReason, Job, TaskError};

use super::{Engine, WORKS_FOR};

impl Home for Engine {
    fn withdraw(&self, task: Arc<Task>, reason: DropReason) -> bool {
        let withdrawn = self.locked(|locked| locked.backlog().withdraw(&task));
        if withdrawn {
            self.drop_job(Job::from_claimed(task), reason);
        }
        withdrawn
    }

    fn unobserved(&self, error: TaskError) {
        if let TaskError::Panicked(panic) = error {
            self.report(panic);
        }
    }

    fn clock(&self) -> &Clock {
        &self.config.clock
    }

    fn is_own_thread(&self) -> bool {
        WORKS_FOR.with(Cell::get) == self.number
    }

    fn is_backlogged(&self) -> bool {
        self.locked(|locked| locked.load().queued() > 0)
    }

    fn run_if_queued(&self, task: Arc<Task>) -> bool {
        let turn = self.locked(|locked| {
            let withdrawn = locked.backlog().withdraw(&task);
            withdrawn.then(|| locked.front.jobs.start(Job::from_claimed(Arc::clone(&task))))
        });
        turn.map(|turn| self.take_turn_here(turn)).is_some()
    }
}

impl Follower for Engine {
    fn catch_up(&self) -> Standing {
        let mut state = self.state.lock();
        if state.crew.is_still() && !state.roster.has_recruits() {
            let Some((wake, idle_since)) = state.crew.longest_idle() else {
                return Standing::AsleepUntil(Tick::NEVER);
            };
            let retirement = state.limits.retirement(state.crew.threads, idle_since);
            if retirement > self.config.clock.now() {
                return Standing::AsleepUntil(retirement);
            }
            wake.notify_one();
        }
        state.clock_is_waiting = true;
        Standing::Busy
    }
}
