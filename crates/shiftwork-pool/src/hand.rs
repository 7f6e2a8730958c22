//! The entry that a thread has taken from the backlog.

use shiftwork_task::internal::{Dispatch, Finished};
use shiftwork_task::{DropReason, Job};

use crate::entry::{Runnable, Stamp, Wide};
use crate::now::Now;
use crate::observe::{Desk, Observers};
use crate::{lane, offer};

/// It is filled in place: passing an entry from call to call costs more than running a tiny task.
pub(crate) struct Hand {
    /// At most one of these two is there.
    pub(crate) job: Option<Job>,
    pub(crate) wide: Option<Wide>,
    pub(crate) stamp: Stamp,
    /// Why to drop it instead, if it has been cancelled or has waited too long.
    stale: Option<DropReason>,
    /// The number of the lane that counts it as running.
    pub(crate) counted_in: Option<u32>,
}

impl Hand {
    pub(crate) const EMPTY: Self =
        Self { job: None, wide: None, stamp: Stamp::BLANK, stale: None, counted_in: None };

    /// Tries for the task's claim, and judges its wait. The clock is read under the
    /// lock, so a manual clock cannot move between taking an entry and judging it.
    #[inline(always)]
    pub(crate) fn claim(&mut self, counted_in: Option<u32>, is_shed: bool, now: &Now<'_>) {
        self.stale = if self.job.as_mut().is_some_and(|job| !job.claim()) {
            Some(DropReason::Cancelled)
        } else if now.has_reached(self.stamp.expires_at) {
            Some(DropReason::Expired)
        } else {
            is_shed.then_some(DropReason::Shed)
        };
        self.counted_in = counted_in;
    }

    /// Runs the work or drops it, as [`Observers::run`] does.
    #[inline(always)]
    pub(crate) fn see_to(
        &mut self,
        observers: &Observers,
        desk: Option<&Desk>,
        now: &Now<'_>,
    ) -> Finished {
        match self.job.take() {
            Some(job) if self.stamp.is_offer && self.stale.is_none() => {
                offer::take(job, observers, &offer::Turn { desk, now })
            }
            Some(job) => self.run_or_drop(job, observers, desk, now),
            None => self.see_to_wide(observers, desk, now),
        }
    }

    #[inline(never)]
    fn see_to_wide(
        &mut self,
        observers: &Observers,
        desk: Option<&Desk>,
        now: &Now<'_>,
    ) -> Finished {
        let closure = self.wide.take().expect("the hand is not empty");
        self.run_or_drop(closure, observers, desk, now)
    }

    #[inline(always)]
    fn run_or_drop(
        &self,
        work: impl Runnable,
        observers: &Observers,
        desk: Option<&Desk>,
        now: &Now<'_>,
    ) -> Finished {
        match self.stale {
            None => observers.run(work, &self.stamp, desk, now),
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
        let lane = self.stamp.lane.as_ref().filter(|_| self.counted_in.is_some());
        lane.inspect(|lane| lane.enter());
        let finished = observers.discard(work, &self.stamp, reason);
        lane.inspect(|_| lane::leave());
        finished
    }
}
