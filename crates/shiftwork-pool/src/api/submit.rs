//! From a closure to an accepted entry, or back to the caller.

use std::panic::Location;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use shiftwork_sync::Tick;
use shiftwork_task::internal::{self, Call, Context, Describe, Dispatch, Draft, Owner};
use shiftwork_task::{DropReason, Job, Rejected, TaskInfo};

use crate::engine::Engine;
use crate::engine::admission::{self, PlaceInLine, WhenFull};
use crate::engine::full::{Submission, Submitter};
use crate::entry::{Entry, Kept, Runnable, Stamp, Wide, is_wide};
use crate::rejection::{Abort, Block, RejectionPolicy};

impl Engine {
    #[inline]
    pub(crate) fn as_owner(self: &Arc<Self>) -> Arc<dyn Owner> {
        Arc::<Self>::clone(self)
    }

    /// The stamp of a task that is submitted now.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn stamp(&self, start_within: Option<Duration>) -> Stamp {
        self.stamp_at(Location::caller(), start_within)
    }

    #[inline(always)]
    pub(crate) fn stamp_at(
        &self,
        location: &'static Location<'static>,
        start_within: Option<Duration>,
    ) -> Stamp {
        let (config, mut stamp) = (&self.config, Stamp::BLANK);
        if config.stamps_tasks || start_within.is_some() {
            stamp.location = Some(location);
        }
        if config.times_tasks || start_within.is_some() {
            let now = config.clock.now();
            let limit = start_within.or(config.start_within);
            stamp.submitted_at = now;
            stamp.expires_at =
                limit.map_or(Tick::NEVER, |it| now.after(it).after(Duration::from_nanos(1)));
        }
        stamp
    }

    /// Submits a closure that has no options.
    #[inline]
    #[track_caller]
    pub(crate) fn execute<F: FnOnce() + Send + 'static>(
        &self,
        task: F,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        if !Context::current().is_empty() {
            let job =
                Draft::detached(Call(task), TaskInfo::at(Location::caller()), None).into_job();
            self.submit_stamped(job, policy)
        } else if is_wide::<F>() {
            self.submit_plain(Wide::new(task), policy)
        } else {
            self.submit_plain(Job::new(task), policy)
        }
    }

    /// Submits work that has no options.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn submit_plain(
        &self,
        work: impl Runnable,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        if self.config.stamps_tasks {
            self.submit_stamped(work, policy)
        } else {
            self.submit(work, Stamp::BLANK, policy)
        }
    }

    #[inline(never)]
    #[track_caller]
    fn submit_stamped(
        &self,
        work: impl Runnable,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        self.submit(work, self.stamp(None), policy)
    }

    /// Submits `work` under `policy`, or under the pool's own.
    #[inline(always)]
    pub(crate) fn submit(
        &self,
        work: impl Runnable,
        stamp: Stamp,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        let (work, stamp) = (Kept::new(work), Kept::new(stamp));
        self.look_for_recorder();
        match admission::sure_room(self, &stamp, work.job()) {
            Some(room) => {
                room.push(work, stamp);
                Ok(())
            }
            None => {
                let (work, stamp) = (Kept::into_inner(work).into_work(), Kept::into_inner(stamp));
                self.submit_by_the_rules(Entry { work, stamp }, policy)
            }
        }
    }

    #[inline(never)]
    fn submit_by_the_rules(
        &self,
        entry: Entry,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        Submission::new(self, Submitter::Thread).submit(entry, policy).map_err(|it| self.reject(it))
    }

    /// Submits `job` with no policy. If the pool is full, it stands in the line and this returns.
    #[inline]
    pub(crate) fn submit_in_turn(
        &self,
        job: Job,
        stamp: Stamp,
    ) -> Result<Option<PlaceInLine>, Rejected> {
        let place = self.submit_as(Submitter::Future, job, stamp, Some(&Block::forever()))?;
        Ok(place.map(|(place, _)| place))
    }

    /// Submits `job` with no policy, and never waits for room.
    pub(crate) fn submit_above_capacity(&self, job: Job, stamp: Stamp) -> Result<(), Rejected> {
        let Some(entry) = self.push_if_sure(job, stamp) else { return Ok(()) };
        let admitted = admission::admit(self, entry, WhenFull::Exceed);
        admitted.map(drop).map_err(|refusal| self.reject(refusal.into_rejected()))
    }

    /// Like [`Self::submit`]. Returns where a future stands in the line, and for how long it may.
    #[inline]
    pub(crate) fn submit_as(
        &self,
        submitter: Submitter,
        job: Job,
        stamp: Stamp,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<Option<(PlaceInLine, Duration)>, Rejected> {
        let Some(entry) = self.push_if_sure(job, stamp) else { return Ok(None) };
        let submission = Submission::new(self, submitter);
        submission.submit(entry, policy).map_err(|rejected| self.reject(rejected))?;
        Ok(submission.into_place())
    }

    /// Gives the entry back unless there surely is room for it.
    #[inline(always)]
    fn push_if_sure(&self, job: Job, stamp: Stamp) -> Option<Entry> {
        self.look_for_recorder();
        let Some(room) = admission::sure_room(self, &stamp, Some(&job)) else {
            return Some(Entry::new(job, stamp));
        };
        room.push(Kept::new(job), Kept::new(stamp));
        None
    }

    /// See [`Executor::offer`](shiftwork_task::Executor::offer).
    #[track_caller]
    pub(crate) fn offer(self: &Arc<Self>, job: Job) -> Result<(), Rejected> {
        let stamp = self.stamp_offered(&job);
        self.submit(job, stamp, Some(&Abort))
    }

    /// See [`Executor::offer_in_turn`](shiftwork_task::Executor::offer_in_turn).
    #[track_caller]
    pub(crate) fn offer_in_turn(
        self: &Arc<Self>,
        job: Job,
        left_line: &Waker,
    ) -> Poll<Result<(), Rejected>> {
        let stamp = Stamp { outlasts_shutdown: true, ..self.stamp_offered(&job) };
        match self.submit_in_turn(job, stamp) {
            Ok(Some(place)) => {
                if !place.answer.watch(left_line) {
                    left_line.wake_by_ref();
                }
                Poll::Pending
            }
            admitted => Poll::Ready(admitted.map(drop)),
        }
    }

    /// A job from elsewhere may bring a deadline of its own. A timer's run gets none.
    #[inline]
    #[track_caller]
    fn stamp_offered(self: &Arc<Self>, job: &Job) -> Stamp {
        let (brought, fresh) = (Stamp::of(job, self.config.has_priorities), self.stamp(None));
        let own_expiry =
            if brought.expiry_is_from_offer { Tick::NEVER } else { brought.expires_at };
        let mut expires_at = own_expiry.min(fresh.expires_at);
        match job.task() {
            Some(task) if brought.is_paced => {
                task.adopt(self.as_owner());
                expires_at = Tick::NEVER;
            }
            // Its handle must find it here, to cancel it or to run it in place.
            Some(task) => task.move_to(self.as_owner()),
            None => {}
        }
        let (submitted_at, location) = (fresh.submitted_at, fresh.location);
        Stamp {
            submitted_at,
            location,
            expires_at,
            expiry_is_from_offer: expires_at < own_expiry,
            ..brought
        }
    }

    /// Counts a refusal on its way to the caller.
    pub(crate) fn reject(&self, rejected: Rejected) -> Rejected {
        let reason = DropReason::Rejected(rejected.reason());
        admission::count_unaccepted(self, reason);
        rejected.map(|mut job| {
            job.set_drop_reason(reason);
            job
        })
    }
}

/// Turns the refusal of a draft's job into one of what `pick` takes from its work.
///
/// A policy may have refused some other job in its place. Then the draft's task
/// has gone on without us, and the submit counts as a success.
pub(crate) fn take_back<W: internal::Work, V>(
    submitted: Result<(), Rejected>,
    draft: &Draft<W>,
    pick: impl FnOnce(W) -> V,
) -> Result<(), Rejected<V>> {
    let Err(rejected) = submitted else { return Ok(()) };
    draft.take_back().map_or(Ok(()), |work| Err(rejected.map(|_job| pick(work))))
}
