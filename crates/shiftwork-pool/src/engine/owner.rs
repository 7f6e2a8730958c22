//! The pool as task handles and a manual clock see it.

use std::sync::Arc;
use std::task::Waker;

use shiftwork_backlog::Found;
use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::{Deadline, Follower, Standing, Tick};
use shiftwork_task::internal::{Ending, Help, Need, Owner, Task};
use shiftwork_task::{DropReason, TaskError};

use super::{Engine, Locked, State, in_place};

impl Owner for Engine {
    fn withdraw(&self, task: &Arc<Task>) -> bool {
        let try_once = |locked: &mut Locked<'_>| {
            let removed = match locked.backlog().find(task, !task.is_claimed()) {
                Found::At(place) => locked.backlog().remove(place, None),
                Found::Nowhere => None,
                Found::NotYet => return None,
            };
            Some(removed.is_some_and(|it| locked.drop_removed(it, DropReason::Cancelled)))
        };
        loop {
            if let Some(is_withdrawn) = self.change(try_once) {
                return is_withdrawn;
            }
        }
    }

    fn unobserved(&self, error: TaskError) {
        if let TaskError::Panicked(panic) = error {
            self.observers.panics.report(panic);
        }
    }

    fn help(&self, task: &Arc<Task>, need: Need, ask_again: Option<&Waker>) -> Help {
        in_place::help(self, task, need, ask_again)
    }

    fn allows_streak(&self, carriers: usize) -> bool {
        let config = &self.config;
        let minds_each_task = self.observers.follows_runs
            || config.stamps_tasks
            || config.has_custom_queue
            || config.is_adaptive;
        let has_only_carriers = |locked: &mut Locked<'_>| {
            let counts = locked.counts();
            counts.pending + counts.held + counts.waiting <= carriers
        };
        !minds_each_task && self.is_open() && self.is_unbounded() && self.change(has_only_carriers)
    }

    fn count_streak_run(&self, ending: Ending) {
        self.count_part(0, ending);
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
