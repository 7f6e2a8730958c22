//! What the backlog holds for one task: its work, and its stamp beside it.

use std::panic::Location;
use std::sync::Arc;

use shiftwork_sync::Tick;
use shiftwork_task::internal::{self, Closure, Describe, Dispatch, Draft, Finished, Label, Report};
use shiftwork_task::{DropReason, Job, Panic, TaskInfo};

use crate::bundle::Bundle;
use crate::lane::LaneRef;

/// A closure of up to 128 bytes.
pub(crate) type Wide = Closure<{ 128 / size_of::<usize>() }>;

/// A value on the fast path into the backlog. It needs no dropping if a call unwinds, as none
/// there does, so the compiler can keep it in registers.
pub(crate) type Kept<T> = std::mem::ManuallyDrop<T>;

pub(crate) struct Entry<W = Work> {
    pub(crate) work: W,
    pub(crate) stamp: Stamp,
}

/// A job, or a closure that a job could hold only in a box. It is slow to move, so the
/// fast paths take either as a [`Runnable`].
pub(crate) enum Work {
    Job(Job),
    Wide(Wide),
}

/// What the pool knows about a task. It lies in the backlog, so no option needs the heap.
#[derive(Clone)]
pub(crate) struct Stamp {
    /// `Tick::NEVER` if nobody wanted to know.
    pub(crate) submitted_at: Tick,
    /// The first tick at which it may no longer start.
    pub(crate) expires_at: Tick,
    /// Only needed if the work does not say.
    pub(crate) location: Option<&'static Location<'static>>,
    pub(crate) lane: Option<LaneRef>,
    /// If the work is a closure that borrows. It must be gone before this is dropped.
    pub(crate) bundle: Option<Arc<Bundle>>,
    pub(crate) priority: i32,
    /// It comes from a map or a timer, which hold their work back themselves. So
    /// it is neither shed nor a sign of overload.
    pub(crate) is_paced: bool,
    /// It was queued above capacity, and takes no place from a waiter.
    pub(crate) is_surplus: bool,
    /// It stands for closures that wait in a scope. See `offer.rs`.
    pub(crate) is_offer: bool,
    /// It keeps its place in the line through a graceful end, since it comes from one of the
    /// pool's own tasks, or from a timer that has handed it over.
    pub(crate) outlasts_shutdown: bool,
    /// See [`Label::expiry_is_from_offer`].
    pub(crate) expiry_is_from_offer: bool,
}

impl Stamp {
    pub(crate) const BLANK: Self = Self {
        submitted_at: Tick::NEVER,
        expires_at: Tick::NEVER,
        location: None,
        lane: None,
        bundle: None,
        priority: 0,
        is_paced: false,
        is_surplus: false,
        is_offer: false,
        outlasts_shutdown: false,
        expiry_is_from_offer: false,
    };

    /// Moves it out field by field, which is quicker to read back than a copy of the whole.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Self {
        Self { lane: self.lane.take(), bundle: self.bundle.take(), ..*self }
    }

    /// Whether the backlog can leave it out. The flags only matter beside a time or in a node.
    #[inline(always)]
    pub(crate) fn is_blank(&self) -> bool {
        !self.needs_label() && self.lane.is_none() && self.bundle.is_none() && !self.is_offer
    }

    #[inline]
    fn needs_label(&self) -> bool {
        self.submitted_at != Tick::NEVER
            || self.expires_at != Tick::NEVER
            || self.location.is_some()
            || self.priority != 0
    }

    #[inline]
    pub(crate) fn is_sheddable(&self) -> bool {
        !self.is_paced && self.submitted_at != Tick::NEVER
    }

    /// What `job` brings along from an earlier submission.
    pub(crate) fn of(job: &Job, has_priorities: bool) -> Self {
        let label = job.label();
        Self {
            submitted_at: label.and_then(|it| it.submitted_at).unwrap_or(Tick::NEVER),
            expires_at: label.map_or(Tick::NEVER, |it| it.expires_at),
            expiry_is_from_offer: label.is_some_and(|it| it.expiry_is_from_offer),
            priority: if has_priorities { job.info().priority() } else { 0 },
            is_paced: job.task().is_some_and(|task| task.is_carrier()),
            ..Self::BLANK
        }
    }

    /// What users see of a task with this stamp.
    #[inline]
    pub(crate) fn info(&self, work: &impl Runnable) -> TaskInfo {
        let mut info = work.job().map_or(TaskInfo::NONE, |job| job.info().clone());
        if let (None, Some(location)) = (info.location(), self.location) {
            info.set_location(location);
        }
        if self.priority != 0 {
            info.set_priority(self.priority);
        }
        info
    }
}

/// [`Work`], or either kind of it. No method unwinds.
pub(crate) trait Runnable {
    fn job(&self) -> Option<&Job>;
    fn job_mut(&mut self) -> Option<&mut Job>;
    fn into_work(self) -> Work;
    fn run(self, report: Report<'_>) -> Finished;
    fn discard(self, reason: DropReason, report: Report<'_>) -> Finished;
}

impl Runnable for Job {
    #[inline]
    fn job(&self) -> Option<&Job> {
        Some(self)
    }

    #[inline]
    fn job_mut(&mut self) -> Option<&mut Job> {
        Some(self)
    }

    #[inline]
    fn into_work(self) -> Work {
        Work::Job(self)
    }

    #[inline]
    fn run(self, report: Report<'_>) -> Finished {
        self.dispatch(report)
    }

    fn discard(self, reason: DropReason, report: Report<'_>) -> Finished {
        Dispatch::discard(self, reason, report)
    }
}

impl Runnable for Wide {
    #[inline]
    fn job(&self) -> Option<&Job> {
        None
    }

    #[inline]
    fn job_mut(&mut self) -> Option<&mut Job> {
        None
    }

    #[inline]
    fn into_work(self) -> Work {
        Work::Wide(self)
    }

    #[inline]
    fn run(self, report: Report<'_>) -> Finished {
        Finished::bare(Self::run(self, report))
    }

    fn discard(self, reason: DropReason, report: Report<'_>) -> Finished {
        Finished::bare(Self::discard(self, reason, report))
    }
}

impl Runnable for Work {
    fn job(&self) -> Option<&Job> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }

    fn job_mut(&mut self) -> Option<&mut Job> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }

    fn into_work(self) -> Work {
        self
    }

    fn run(self, report: Report<'_>) -> Finished {
        match self {
            Self::Job(job) => Runnable::run(job, report),
            Self::Wide(closure) => Runnable::run(closure, report),
        }
    }

    fn discard(self, reason: DropReason, report: Report<'_>) -> Finished {
        match self {
            Self::Job(job) => Runnable::discard(job, reason, report),
            Self::Wide(closure) => Runnable::discard(closure, reason, report),
        }
    }
}

/// Whether an `F` needs a box in a [`Job`], and none in a [`Wide`].
#[inline]
pub(crate) const fn is_wide<F>() -> bool {
    !Closure::<3>::fits::<F>() && Wide::fits::<F>()
}

impl Work {
    pub(crate) fn into_job(self) -> Job {
        match self {
            Self::Job(job) => job,
            Self::Wide(closure) => Job::new(|| closure.call()),
        }
    }
}

/// Work that has no task of its own, inside one. Its panics are that task's.
struct Wrapped(Work);

impl internal::Work for Wrapped {
    type Output = ();

    fn run(self) {
        self.0.into_job().run();
    }

    fn discard(self, reason: DropReason) {
        drop(self.0.discard(reason, &|panic: Panic| panic.resume()));
    }
}

impl Entry {
    #[inline]
    pub(crate) fn new(job: Job, stamp: Stamp) -> Self {
        Self { work: Work::Job(job), stamp }
    }

    /// Whether a scope waits for it.
    pub(crate) fn borrows(&self) -> bool {
        self.stamp.bundle.is_some()
            || self.work.job().and_then(Job::task).is_some_and(|task| task.borrows())
    }

    /// The job, labelled with as much of the stamp as means something outside this pool.
    pub(crate) fn into_job(self) -> Job {
        assert!(self.stamp.bundle.is_none(), "a closure that borrows never leaves the pool");
        let Self { work, stamp } = self;
        if !stamp.needs_label() {
            return work.into_job();
        }
        let label = Label {
            info: stamp.info(&work),
            submitted_at: Some(stamp.submitted_at).filter(|&at| at != Tick::NEVER),
            expires_at: stamp.expires_at,
            expiry_is_from_offer: stamp.expiry_is_from_offer,
        };
        work.into_job().labelled(label)
    }

    /// The same entry with a task, which a custom queue can be given a job for.
    pub(crate) fn with_task(self) -> Self {
        if self.work.job().and_then(Job::task).is_some() {
            return self;
        }
        let info = self.stamp.info(&self.work);
        Self::new(Draft::detached(Wrapped(self.work), info, None).into_job(), self.stamp)
    }
}
