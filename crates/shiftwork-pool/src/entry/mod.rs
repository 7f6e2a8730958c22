//! What the backlog holds for one task: its work, and its stamp beside it.

pub(crate) mod custom_queue;
pub(crate) mod hand;
pub(crate) mod lane;
pub(crate) mod offer;

use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

use shiftwork_sync::Tick;
use shiftwork_task::internal::{
    self, Closure, Describe, Dispatch, Draft, Finished, Label, Report, Task,
};
use shiftwork_task::{DropReason, Job, Panic, TaskInfo};

use crate::engine::answer::Answer;
use crate::entry::custom_queue::NotQueued;
use crate::entry::lane::LaneRef;

/// A closure of up to 128 bytes.
pub(crate) type Wide = Closure<{ 128 / size_of::<usize>() }>;

/// A value on the fast path into the backlog. It needs no dropping if a call unwinds, as none
/// there does, so the compiler can keep it in registers.
pub(crate) type Kept<T> = std::mem::ManuallyDrop<T>;

/// What a pool's backlog holds.
pub(crate) enum Tasks {}

pub(crate) type Entry = shiftwork_backlog::Entry<Tasks>;

/// A job, or a closure that a job could hold only in a box. It is slow to move, so the
/// fast paths take either as a [`Runnable`].
pub(crate) type Work = shiftwork_backlog::Work<Tasks>;

impl shiftwork_backlog::Cargo for Tasks {
    type Job = Job;
    type Wide = Wide;
    type Stamp = Stamp;
    type Name = Task;
    type Waiter = Arc<Answer>;
    type Helper = Waker;
    type Error = NotQueued;

    #[inline]
    fn name(job: &Job) -> Option<&Task> {
        job.task().map(Arc::as_ref)
    }

    #[inline]
    fn set_note(task: &Task, note: u32) {
        task.set_note(note);
    }

    #[inline]
    fn note(task: &Task) -> u32 {
        task.note()
    }

    #[inline]
    fn prefetch(job: &Job) {
        if let Some(task) = job.task() {
            Task::prefetch(task);
        }
    }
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
    pub(crate) priority: i32,
    /// It comes from a map or a timer, which hold their work back themselves. So
    /// it is neither shed nor a sign of overload.
    pub(crate) is_paced: bool,
    /// It was queued above capacity, and cannot keep a waiter out.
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
        priority: 0,
        is_paced: false,
        is_surplus: false,
        is_offer: false,
        outlasts_shutdown: false,
        expiry_is_from_offer: false,
    };

    #[inline]
    fn has_times_or_location(&self) -> bool {
        self.submitted_at != Tick::NEVER
            || self.expires_at != Tick::NEVER
            || self.location.is_some()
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

impl shiftwork_backlog::Stamp for Stamp {
    #[inline(always)]
    fn plain(priority: i32) -> Self {
        Self { priority, ..Self::BLANK }
    }

    /// The other flags only matter beside a time, or in the line.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        let is_flagged = self.is_offer || self.is_surplus;
        !self.has_times_or_location() && self.lane.is_none() && !is_flagged
    }

    #[inline]
    fn priority(&self) -> i32 {
        self.priority
    }

    #[inline]
    fn lane(&self) -> Option<&shiftwork_backlog::Lane> {
        self.lane.as_deref().map(|lane| &lane.0)
    }

    #[inline]
    fn submitted_at(&self) -> Tick {
        self.submitted_at
    }

    #[inline]
    fn expires_at(&self) -> Tick {
        self.expires_at
    }

    #[inline]
    fn is_sheddable(&self) -> bool {
        !self.is_paced && self.submitted_at != Tick::NEVER
    }

    #[inline]
    fn is_surplus(&self) -> bool {
        self.is_surplus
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

fn job_of(work: Work) -> Job {
    match work {
        Work::Job(job) => job,
        Work::Wide(closure) => Job::new(|| closure.call()),
    }
}

/// Work that has no task of its own, inside one. Its panics are that task's.
struct Wrapped(Work);

impl internal::Work for Wrapped {
    type Output = ();

    fn run(self) {
        job_of(self.0).run();
    }

    fn discard(self, reason: DropReason) {
        drop(self.0.discard(reason, &|panic: Panic| panic.resume()));
    }
}

/// What the pool does with an entry outside the backlog.
pub(crate) trait PoolEntry {
    /// Whether a scope waits for it.
    fn borrows(&self) -> bool;

    /// The job, labelled with as much of the stamp as means something outside this pool.
    fn into_job(self) -> Job;

    /// The same entry with a task, which a custom queue can be given a job for.
    fn with_task(self) -> Self;
}

impl PoolEntry for Entry {
    fn borrows(&self) -> bool {
        self.work.job().and_then(Job::task).is_some_and(|task| task.borrows())
    }

    fn into_job(self) -> Job {
        let Self { work, stamp } = self;
        if !stamp.has_times_or_location() && stamp.priority == 0 {
            return job_of(work);
        }
        let label = Label {
            info: stamp.info(&work),
            submitted_at: Some(stamp.submitted_at).filter(|&at| at != Tick::NEVER),
            expires_at: stamp.expires_at,
            expiry_is_from_offer: stamp.expiry_is_from_offer,
        };
        job_of(work).labelled(label)
    }

    fn with_task(self) -> Self {
        if self.work.job().and_then(Job::task).is_some() {
            return self;
        }
        let info = self.stamp.info(&self.work);
        Self::new(Draft::detached(Wrapped(self.work), info, None).into_job(), self.stamp)
    }
}
