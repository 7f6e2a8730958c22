//! Running and dropping jobs, outside the locks, with their ends counted.

use shiftwork_task::internal::{Dispatch, Ending, Finished, with_stop_signal};
use shiftwork_task::{DropReason, Job, Panic};

use super::Engine;
use crate::backlog::Turn;

impl Engine {
    /// Runs the job or, if it is stale, drops it. The caller counts and announces.
    #[inline]
    pub(super) fn take_turn(&self, turn: Turn, occupies_worker: bool) -> Finished {
        match turn.stale {
            None => self.observers.run(turn.job, occupies_worker),
            Some(reason) => self.observers.discard(turn.job, reason),
        }
    }

    /// Takes a turn on a thread that is in the middle of something else.
    pub(super) fn take_turn_here(&self, turn: Turn) {
        self.conclude(with_stop_signal(&self.stop, || self.take_turn(turn, false)));
    }

    /// Runs a job that was never admitted on its submitter's thread.
    pub(crate) fn run_on_caller(&self, job: Job) {
        self.state.lock().bypassed += 1;
        self.take_turn_here(Turn { job, stale: None });
    }

    /// Drops a job that was never admitted.
    pub(crate) fn discard_unadmitted(&self, job: Job) {
        self.state.lock().bypassed += 1;
        self.drop_job(job, DropReason::Discarded);
    }

    /// Counts a job that was never admitted, and is out of the pool's hands.
    pub(crate) fn count_unadmitted(&self, reason: DropReason) {
        self.locked(|locked| {
            locked.state.bypassed += 1;
            locked.front.endings.count(Ending::Dropped(reason));
        });
        self.observers.left_unrun(reason);
    }

    /// Drops a job that was admitted.
    pub(super) fn drop_job(&self, job: Job, reason: DropReason) {
        self.conclude(self.observers.discard(job, reason));
    }

    /// Drops a job that has been counted already.
    pub(crate) fn drop_refused(&self, job: Job, reason: DropReason) {
        self.announce(job.discard(reason, &|panic| self.report(panic)));
    }

    fn conclude(&self, finished: Finished) {
        self.front.lock().endings.count(finished.ending);
        self.announce(finished);
    }

    #[inline]
    pub(super) fn announce(&self, finished: Finished) {
        finished.announce(&|panic| self.report(panic));
    }

    pub(super) fn report(&self, panic: Panic) {
        self.observers.report(panic);
    }
}
