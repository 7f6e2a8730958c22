//! One run of a task, on the timer's thread or on an executor's.

use shiftwork_delay_heap::Key;
use shiftwork_sync::{MutexGuard, Tick};
use shiftwork_task::Outcome;
use shiftwork_task::internal::{Dispatch, Ending, Finished};

use crate::action::{Action, announce};
use crate::agenda::Due;
use crate::engine::{Engine, State};
use crate::repeating::Repeating;
use crate::thread::ThreadId;

impl Engine {
    /// Runs the waiting or offered task of `key` on this thread. It never unwinds.
    #[inline]
    pub(crate) fn fire(&self, state: MutexGuard<'_, State>, key: Key, me: ThreadId) {
        let due = self.change_locked(state, |state| state.agenda.start_run(key, me));
        let Some(Due { work, since }) = due else { return };
        self.observers.run_starts(since, &self.clock);
        match work {
            Action::Once(job) => {
                let finished = job.dispatch(&self.reporter());
                if finished.ending == Ending::Ran(Outcome::Panicked) {
                    self.count_panic();
                }
                self.end_last_run(key, Some(finished));
            }
            Action::Repeating(task) => self.fire_repeating(key, task, since),
        }
    }

    fn fire_repeating(&self, key: Key, mut task: Box<dyn Repeating>, due: Tick) {
        let run = task.run(due, &self.clock, &self.reporter());
        if run.panicked {
            self.count_panic();
        }
        let ended = self.change(|state| {
            state.agenda.totals.missed += run.missed;
            state.agenda.put_back(key, task, run.sequel).map(|()| self.end_run(state, key))
        });
        if let Err((task, reason)) = ended {
            // The run lasts until its closure is gone, which `cancel_and_wait` promises.
            self.end_last_run(key, task.end(reason, &self.reporter()));
        }
    }

    #[cold]
    fn count_panic(&self) {
        self.change(|state| state.agenda.totals.panicked += 1);
        self.observers.run_panicked();
    }

    /// Resolves the handle in the same step, so that it agrees with the counts.
    #[inline]
    fn end_last_run(&self, key: Key, mut finished: Option<Finished>) {
        self.change(|state| {
            self.end_run(state, key);
            finished.as_mut().map(Finished::resolve)
        });
        announce(finished, self);
    }

    #[inline]
    fn end_run(&self, state: &mut State, key: Key) {
        state.agenda.runs.end(key);
        self.settled.notify_all();
    }
}
