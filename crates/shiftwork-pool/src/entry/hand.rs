//! The entry that a thread has taken from the backlog.

use shiftwork_backlog::Taken;
use shiftwork_task::DropReason;
use shiftwork_task::internal::{Dispatch, Finished};

use crate::entry::{Runnable, Tasks};
use crate::entry::{lane, offer};
use crate::now::Now;
use crate::observe::{Observers, RunLog};

/// It is filled in place, and then [claimed](Self::claim).
#[derive(Default)]
pub(crate) struct Hand {
    pub(crate) taken: Taken<Tasks>,
    /// Why to drop it instead, if it has been cancelled or has waited too long.
    stale: Option<DropReason>,
}

impl Hand {
    /// Tries for the task's claim, and judges its wait. The clock is read under the
    /// lock, so a manual clock cannot move between taking an entry and judging it.
    #[inline(always)]
    pub(crate) fn claim(&mut self, now: &Now<'_>) {
        let Taken { job, stamp, is_shed, .. } = &mut self.taken;
        self.stale = if let Some(job) = job
            && !job.claim()
        {
            // If its token is set, whoever set that may be a thread that polls a future.
            job.claim_to_drop();
            Some(DropReason::Cancelled)
        } else if now.has_reached(stamp.expires_at) {
            Some(DropReason::Expired)
        } else {
            is_shed.then_some(DropReason::Shed)
        };
    }

    /// Runs the work or drops it, as [`Observers::run`] does.
    #[inline(always)]
    pub(crate) fn see_to(
        &mut self,
        observers: &Observers,
        log: Option<&RunLog>,
        now: &Now<'_>,
    ) -> Finished {
        match self.taken.job.take() {
            Some(job) if self.taken.stamp.is_offer && self.stale.is_none() => {
                offer::take(job, observers, &offer::Turn { log, now })
            }
            Some(job) => self.run_or_drop(job, observers, log, now),
            None => self.see_to_wide(observers, log, now),
        }
    }

    #[inline(never)]
    fn see_to_wide(
        &mut self,
        observers: &Observers,
        log: Option<&RunLog>,
        now: &Now<'_>,
    ) -> Finished {
        let closure = self.taken.wide.take().expect("the hand is not empty");
        self.run_or_drop(closure, observers, log, now)
    }

    #[inline(always)]
    fn run_or_drop(
        &self,
        work: impl Runnable,
        observers: &Observers,
        log: Option<&RunLog>,
        now: &Now<'_>,
    ) -> Finished {
        match self.stale {
            None => observers.run(work, &self.taken.stamp, log, now),
            Some(reason) => self.drop_stale(work, reason, observers, now),
        }
    }

    #[inline(never)]
    fn drop_stale(
        &self,
        work: impl Runnable,
        reason: DropReason,
        observers: &Observers,
        now: &Now<'_>,
    ) -> Finished {
        now.forget();
        // Its fallback holds the lane's place, so a join must see it inside that lane.
        let lane = self.taken.stamp.lane.as_ref().filter(|_| self.taken.seat.is_some());
        if let Some(lane) = lane {
            lane.enter();
        }
        let finished = observers.discard(work, &self.taken.stamp, reason);
        if lane.is_some() {
            lane::leave();
        }
        finished
    }
}
