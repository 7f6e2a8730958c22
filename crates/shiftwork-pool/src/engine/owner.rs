//! The pool as task handles and a manual clock see it.

use std::sync::Arc;
use std::task::Waker;

use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::{Deadline, Follower, Standing, Tick};
use shiftwork_task::internal::{Help, Need, Owner, Task};
use shiftwork_task::{DropReason, TaskError};

use super::{Engine, State, in_place};

impl Owner for Engine {
    fn withdraw(&self, task: &Arc<Task>) -> bool {
        self.change(|locked| {
            let removed = locked.backlog().find(task).map(|node| locked.sorted().remove(node));
            removed.is_some_and(|removed| locked.drop_removed(removed, DropReason::Cancelled))
        })
    }

    fn unobserved(&self, error: TaskError) {
        if let TaskError::Panicked(panic) = error {
            self.observers.panics.report(panic);
        }
    }

    fn help(&self, task: &Arc<Task>, need: Need, ask_again: Option<&Waker>) -> Help {
        in_place::help(self, task, need, ask_again)
    }

    fn expire_overdue(&self) -> Deadline {
        if !self.lacks_watch.load(Relaxed) {
            return Deadline::NEVER;
        }
        self.change(|locked| {
            locked.act_on_deadlines();
            self.config.clock.deadline(locked.next_deadline())
        })
    }
}

impl Follower for Engine {
    fn catch_up(&self) -> Standing {
        let mut state = self.state.lock();
        let now = self.config.clock.now();
        match (catch_up_workers(&state, now), state.watch.catch_up(&self.watch_wake, now)) {
            (Standing::AsleepUntil(one), Standing::AsleepUntil(other))
                if state.answers_under_way == 0 && !state.aides.has_work() =>
            {
                Standing::AsleepUntil(one.min(other))
            }
            _ => {
                state.clock_is_waiting = true;
                Standing::Busy
            }
        }
    }
}

fn catch_up_workers(state: &State, now: Tick) -> Standing {
    if !state.crew.is_still() {
        return Standing::Busy;
    }
    let Some((wake, idle_since)) = state.crew.longest_idle() else {
        return Standing::AsleepUntil(Tick::NEVER);
    };
    let retirement = state.limits.retirement(state.crew.with_resting(), idle_since);
    if retirement > now {
        return Standing::AsleepUntil(retirement);
    }
    wake.notify_one();
    Standing::Busy
}
