//! What a pool does with a task when its threads and its queue are full.
//!
//! Set one for the pool with [`PoolBuilder::rejection`](crate::PoolBuilder::rejection),
//! or for one task with [`TaskBuilder::rejection`](crate::TaskBuilder::rejection).
//! After shutdown it is asked only about what the pool's own tasks submit.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_task::{DropReason, Job, RejectReason, Rejected};

use crate::api::stats::PoolStats;
use crate::engine::admission;
use crate::engine::full::{Rule, Submission};
use crate::entry::lane::LaneRef;
use crate::entry::{Entry, Stamp};

/// Decides the fate of a task for which a pool has no room.
///
/// It is called on the submitter's thread, outside all locks. If it panics, the
/// task is discarded and the panic reaches the submitter. Any closure of the right
/// shape is a policy. This one sends what does not fit to a second pool:
///
/// ```
/// use shiftwork_pool::rejection::{FullPool, Verdict};
/// use shiftwork_pool::{Executor, Job, ThreadPool};
///
/// let spare = ThreadPool::new(1);
/// let overflow = move |job: Job, _: &FullPool<'_>| Verdict::from(spare.offer(job));
/// let pool = ThreadPool::builder().queue_capacity(10).rejection(overflow).build()?;
/// # Ok::<(), shiftwork_pool::ConfigError>(())
/// ```
pub trait RejectionPolicy: Send + Sync + 'static {
    /// Says what becomes of `job`.
    fn reject(&self, job: Job, pool: &FullPool<'_>) -> Verdict;

    /// What one of our own policies does, which the pool then does without making a job.
    #[doc(hidden)]
    fn rule(&self) -> Option<Rule> {
        None
    }
}

impl<F> RejectionPolicy for F
where
    F: Fn(Job, &FullPool<'_>) -> Verdict + Send + Sync + 'static,
{
    fn reject(&self, job: Job, pool: &FullPool<'_>) -> Verdict {
        self(job, pool)
    }
}

impl RejectionPolicy for Box<dyn RejectionPolicy> {
    fn reject(&self, job: Job, pool: &FullPool<'_>) -> Verdict {
        (**self).reject(job, pool)
    }

    fn rule(&self) -> Option<Rule> {
        (**self).rule()
    }
}

impl<P: RejectionPolicy + ?Sized> RejectionPolicy for Arc<P> {
    fn reject(&self, job: Job, pool: &FullPool<'_>) -> Verdict {
        (**self).reject(job, pool)
    }

    fn rule(&self) -> Option<Rule> {
        (**self).rule()
    }
}

/// What becomes of a task for which there was no room.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Verdict {
    /// The policy has queued the job through [`FullPool`], or sent it elsewhere.
    Placed,
    /// The submitter runs it now.
    ///
    /// It is queued above capacity instead past 16 nested runs, on the pool's watch, and if one
    /// of the pool's tasks submits it from another lane. It is refused if its own lane does not let it start, or if a
    /// future submits it.
    RunOnCaller(Job),
    /// It is dropped, and the submit still succeeds.
    Discard(Job),
    /// The submit fails with this error.
    Reject(Rejected),
}

impl From<Result<(), Rejected>> for Verdict {
    fn from(placed: Result<(), Rejected>) -> Self {
        placed.map_or_else(Self::Reject, |()| Self::Placed)
    }
}

/// A pool that had no room for a task, as a [`RejectionPolicy`] sees it.
pub struct FullPool<'a> {
    submission: &'a Submission<'a>,
    lane: Option<&'a LaneRef>,
    /// Whether the task is in the pool's books, or is about to be put there.
    is_counted: Cell<bool>,
}

impl<'a> FullPool<'a> {
    pub(crate) fn consult(
        submission: &'a Submission<'a>,
        policy: &dyn RejectionPolicy,
        job: Job,
        lane: Option<&'a LaneRef>,
    ) -> Verdict {
        let pool = Self { submission, lane, is_counted: Cell::new(false) };
        let verdict = policy.reject(job, &pool);
        pool.is_counted.set(pool.is_counted.get() || !matches!(verdict, Verdict::Placed));
        verdict
    }

    /// The pool's counts.
    #[must_use]
    pub fn stats(&self) -> PoolStats {
        self.submission.engine.stats()
    }

    /// Whether the submitter is one of the pool's own threads.
    #[must_use]
    pub fn is_own_thread(&self) -> bool {
        self.submission.engine.is_own_thread()
    }

    /// Queues `job` and, in the same step, evicts what must make room: the
    /// oldest task or, with priorities, the least urgent, which may be `job`. With
    /// lanes, it comes from the task's own lane if that is full, and else from the longest.
    ///
    /// # Errors
    ///
    /// If there is nothing to evict, or the pool has been shut down.
    pub fn evict_for(&self, job: Job) -> Result<(), Rejected> {
        self.follow(Rule::Evict, job)
    }

    /// Submits `job` when its turn for room comes. [`Duration::MAX`] means no limit.
    ///
    /// Waiters are served in arrival order, the more urgent first. If the task's
    /// start deadline passes meanwhile, this succeeds and the task has expired.
    ///
    /// # Errors
    ///
    /// If `timeout` passes or the pool is shut down first. On one of the pool's
    /// own threads, which could be waiting for itself, it does not wait at all.
    /// For a future it succeeds at once, and the future does the waiting.
    pub fn wait_for_room(&self, job: Job, timeout: Duration) -> Result<(), Rejected> {
        self.follow(
            if self.submission.may_wait() { Rule::Block(timeout) } else { Rule::Refuse },
            job,
        )
    }

    fn follow(&self, rule: Rule, job: Job) -> Result<(), Rejected> {
        self.submission.engine.take_back_from_policy(&job);
        let has_priorities = self.submission.engine.config.has_priorities;
        let stamp = Stamp { lane: self.lane.cloned(), ..Stamp::of(&job, has_priorities) };
        // If a custom queue panics, the engine counts the task.
        let was_counted = self.is_counted.replace(true);
        let result = self.submission.follow(rule, Entry::new(job, stamp));
        self.is_counted.set(was_counted || result.is_ok());
        result
    }
}

/// The policy has sent the job elsewhere, dropped it, or panicked.
impl Drop for FullPool<'_> {
    fn drop(&mut self) {
        if !self.is_counted.get() {
            admission::count_unaccepted(self.submission.engine, DropReason::Discarded);
        }
    }
}

impl fmt::Debug for FullPool<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FullPool").field("stats", &self.stats()).finish()
    }
}

/// Refuses the task, and gives it back in the error. This is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abort;

impl RejectionPolicy for Abort {
    fn reject(&self, job: Job, _pool: &FullPool<'_>) -> Verdict {
        Verdict::Reject(Rejected::new(job, RejectReason::Full))
    }

    fn rule(&self) -> Option<Rule> {
        Some(Rule::Refuse)
    }
}

/// Runs the task on the submitter's thread, which slows the submitter down. A
/// panic is contained and reported like any other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallerRuns;

impl RejectionPolicy for CallerRuns {
    fn reject(&self, job: Job, _pool: &FullPool<'_>) -> Verdict {
        Verdict::RunOnCaller(job)
    }

    fn rule(&self) -> Option<Rule> {
        Some(Rule::RunOnCaller)
    }
}

/// Drops the task. Its handle says [`Discarded`](DropReason::Discarded).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Discard;

impl RejectionPolicy for Discard {
    fn reject(&self, job: Job, _pool: &FullPool<'_>) -> Verdict {
        Verdict::Discard(job)
    }

    fn rule(&self) -> Option<Rule> {
        Some(Rule::Discard)
    }
}

/// Makes room as [`FullPool::evict_for`] does. With nothing to evict, it
/// refuses the new task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiscardOldest;

impl RejectionPolicy for DiscardOldest {
    fn reject(&self, job: Job, pool: &FullPool<'_>) -> Verdict {
        pool.evict_for(job).into()
    }

    fn rule(&self) -> Option<Rule> {
        Some(Rule::Evict)
    }
}

/// Makes the submitter wait for room: back-pressure.
///
/// Submitters get room in turn. A worker never waits for its own pool: it runs the
/// task itself instead or, where it may not, queues it above capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Block {
    timeout: Duration,
}

impl Block {
    /// Waits until there is room, or the pool is shut down.
    pub const fn forever() -> Self {
        Self::at_most(Duration::MAX)
    }

    /// Waits at most `timeout` of real time, and then refuses the task.
    pub const fn at_most(timeout: Duration) -> Self {
        Self { timeout }
    }
}

impl RejectionPolicy for Block {
    fn reject(&self, job: Job, pool: &FullPool<'_>) -> Verdict {
        pool.follow(Rule::Block(self.timeout), job).into()
    }

    fn rule(&self) -> Option<Rule> {
        Some(Rule::Block(self.timeout))
    }
}
