//! From a closure to an accepted job, or back to the caller.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::Tick;
use shiftwork_task::internal::{Call, Context, Dispatch, Draft, Home, Label, Work};
use shiftwork_task::{DropReason, Job, RejectReason, Rejected};

use crate::RejectionPolicy;
use crate::engine::{Engine, Refusal, WhenFull};
use crate::rejection::{FullPool, Verdict};

impl Engine {
    /// A bare closure if nothing needs to ride along, which saves an allocation.
    #[inline]
    #[track_caller]
    pub(crate) fn plain_job(&self, task: impl FnOnce() + Send + 'static) -> Job {
        if !self.config.labels_tasks && Context::current().is_empty() {
            return Job::new(task);
        }
        Draft::detached(Call(task), self.label()).into_job()
    }

    /// The label of a task that is submitted now with no options.
    #[inline]
    #[track_caller]
    pub(crate) fn label(&self) -> Label {
        self.stamp(Label::default(), None)
    }

    /// Adds to `label` where and when its task is submitted.
    #[inline]
    #[track_caller]
    pub(crate) fn stamp(&self, mut label: Label, start_within: Option<Duration>) -> Label {
        if label.info.location().is_none() {
            label.set_location(Location::caller());
        }
        if self.config.stamps_tasks || start_within.is_some() {
            let now = self.config.clock.now();
            let limit = start_within.or(self.config.start_within);
            label.submitted_at = Some(now);
            let expiry =
                limit.map_or(Tick::NEVER, |it| now.after(it).after(Duration::from_nanos(1)));
            // A job from elsewhere may bring a deadline of its own.
            label.expires_at = label.expires_at.min(expiry);
        }
        label
    }

    pub(crate) fn home(self: &Arc<Self>) -> Option<Arc<dyn Home>> {
        Some(Arc::<Self>::clone(self))
    }

    /// Submits `job` under `policy`, or under the pool's own.
    #[inline]
    pub(crate) fn submit(
        self: &Arc<Self>,
        job: Job,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        self.observers.submitted();
        self.admit(job, WhenFull::Refuse).or_else(|refusal| self.appeal(refusal, policy))
    }

    #[cold]
    fn appeal(
        self: &Arc<Self>,
        refusal: Refusal,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        if refusal.reason != RejectReason::Full {
            return Err(self.reject(refusal.into_rejected()));
        }
        let Refusal { job, reason, start_error } = refusal;
        match FullPool::consult(self, policy.unwrap_or(&*self.config.policy), job) {
            Verdict::Placed => {}
            Verdict::RunOnCaller(job) => self.run_on_caller(job),
            Verdict::Discard(job) => self.discard_unadmitted(job),
            // The policy's "full" would hide that the pool could not grow.
            Verdict::Reject(rejected) if rejected.reason() == reason => {
                let job = rejected.into_inner();
                return Err(self.reject(Refusal { job, reason, start_error }.into_rejected()));
            }
            Verdict::Reject(rejected) => return Err(self.reject(rejected)),
        }
        Ok(())
    }

    /// Counts a refusal on its way to the caller.
    pub(crate) fn reject(&self, rejected: Rejected) -> Rejected {
        let reason = DropReason::Rejected(rejected.reason());
        self.count_unadmitted(reason);
        rejected.map(|mut job| {
            job.set_drop_reason(reason);
            job
        })
    }
}

impl Refusal {
    pub(crate) fn into_rejected(self) -> Rejected {
        match (self.reason, self.start_error) {
            (RejectReason::Full | RejectReason::NoThread, Some(error)) => {
                Rejected::no_thread(self.job, error)
            }
            _ => Rejected::new(self.job, self.reason),
        }
    }
}

/// Turns the refusal of a draft's job into one of what `pick` takes from its work.
///
/// A policy may have refused some other job in its place. Then the draft's task
/// has gone on without us, and the submit counts as a success.
pub(crate) fn take_back<W: Work, V>(
    submitted: Result<(), Rejected>,
    draft: &Draft<W>,
    pick: impl FnOnce(W) -> V,
) -> Result<(), Rejected<V>> {
    let Err(rejected) = submitted else { return Ok(()) };
    draft.take_back().map_or(Ok(()), |work| Err(rejected.map(|_job| pick(work))))
}
