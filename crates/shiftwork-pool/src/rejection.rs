//! What a pool does with a task when its threads and its queue are full.
//!
//! Set one for the pool with [`PoolBuilder::rejection`](crate::PoolBuilder::rejection),
//! or for one task with [`TaskBuilder::rejection`](crate::TaskBuilder::rejection).
//! After shutdown no policy is asked: every task is refused.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use shiftwork_sync::{Deadline, spin};
use shiftwork_task::internal::{Owner, block_until};
use shiftwork_task::{DropReason, Job, RejectReason, Rejected};

use crate::engine::Engine;
use crate::engine::admission::{self, PlaceInLine, Refusal, WhenFull};
use crate::entry::{Entry, Stamp};
use crate::lane::LaneRef;
use crate::stats::PoolStats;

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
}

impl<P: RejectionPolicy + ?Sized> RejectionPolicy for Arc<P> {
    fn reject(&self, job: Job, pool: &FullPool<'_>) -> Verdict {
        (**self).reject(job, pool)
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
    /// Such runs nest at most 16 deep, and never on the pool's watch. Past that, the
    /// task is queued above capacity. If its lane does not let it start, it is refused.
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
    engine: &'a Engine,
    lane: Option<&'a LaneRef>,
    /// Whether the task is in the pool's books, or is about to be put there.
    is_counted: Cell<bool>,
    /// Whether the task must be accepted if it cannot be run in place.
    must_accept: Cell<bool>,
}

impl<'a> FullPool<'a> {
    pub(crate) fn new(engine: &'a Engine, lane: Option<&'a LaneRef>) -> Self {
        Self { engine, lane, is_counted: Cell::new(false), must_accept: Cell::new(false) }
    }

    /// Also says whether a task that cannot be run in place must be accepted.
    pub(crate) fn consult(self, policy: &dyn RejectionPolicy, job: Job) -> (Verdict, bool) {
        let verdict = policy.reject(job, &self);
        self.is_counted.set(self.is_counted.get() || !matches!(verdict, Verdict::Placed));
        (verdict, self.must_accept.get())
    }

    /// The pool's counts.
    #[must_use]
    pub fn stats(&self) -> PoolStats {
        self.engine.stats()
    }

    /// Whether the submitter is one of the pool's own threads.
    #[must_use]
    pub fn is_own_thread(&self) -> bool {
        self.engine.is_own_thread()
    }

    /// Queues `job` and, in the same step, evicts what must make room: the
    /// oldest task or, with priorities, the least urgent, which may be `job`. With
    /// lanes, it comes from the task's own lane if that is full, and else from the longest.
    ///
    /// # Errors
    ///
    /// If there is nothing to evict, or the pool has been shut down.
    pub fn evict_for(&self, job: Job) -> Result<(), Rejected> {
        self.admit(job, WhenFull::Evict)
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
    pub fn wait_for_room(&self, job: Job, timeout: Duration) -> Result<(), Rejected> {
        if self.is_own_thread() {
            return self.admit(job, WhenFull::Refuse);
        }
        let deadline = Deadline::after(timeout);
        // A waiter is woken for each single place. If workers are waiting for this
        // CPU, lending it to them frees many places, and wakes nobody.
        if !deadline.has_passed() && !admission::has_line(self.engine) {
            spin::yield_to_peers(|_| admission::seems_to_have_room(self.engine));
        }
        self.admit(job, WhenFull::Block(deadline))
    }

    fn admit(&self, job: Job, when_full: WhenFull) -> Result<(), Rejected> {
        let stamp = Stamp {
            lane: self.lane.cloned(),
            ..Stamp::of(&job, self.engine.config.has_priorities)
        };
        // If a custom queue panics, the engine counts the task.
        let was_counted = self.is_counted.replace(true);
        let result =
            match (admission::admit(self.engine, Entry::new(job, stamp), when_full), when_full) {
                (Ok(Some(place)), WhenFull::Block(deadline)) => self.wait_in_line(&place, deadline),
                (admitted, _) => admitted.map(drop).map_err(Refusal::into_rejected),
            };
        self.is_counted.set(was_counted || result.is_ok());
        result
    }

    fn wait_in_line(&self, place: &PlaceInLine, deadline: Deadline) -> Result<(), Rejected> {
        let answer = &place.answer;
        let wait_until = |deadline: Deadline| {
            let prepare = |waker: &_| {
                answer.watch(waker);
                deadline.min(self.engine.expire_overdue())
            };
            block_until(None, || answer.is_given() || deadline.has_passed(), prepare);
        };
        wait_until(deadline);
        if !answer.is_given() {
            if let Some(entry) = admission::leave_line(self.engine, place) {
                return Err(Rejected::new(entry.into_job(), RejectReason::TimedOut));
            }
            wait_until(Deadline::NEVER);
        }
        let Poll::Ready(result) = answer.take() else { unreachable!("it has been given") };
        result.map_err(|rejected| rejected.map(|job| job.expect("this waiter takes its job back")))
    }
}

/// The policy has sent the job elsewhere, dropped it, or panicked.
impl Drop for FullPool<'_> {
    fn drop(&mut self) {
        if !self.is_counted.get() {
            admission::count_unaccepted(self.engine, DropReason::Discarded);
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
}

/// Runs the task on the submitter's thread, which slows the submitter down. A
/// panic is contained and reported like any other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallerRuns;

impl RejectionPolicy for CallerRuns {
    fn reject(&self, job: Job, _pool: &FullPool<'_>) -> Verdict {
        Verdict::RunOnCaller(job)
    }
}

/// Drops the task. Its handle says [`Discarded`](DropReason::Discarded).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Discard;

impl RejectionPolicy for Discard {
    fn reject(&self, job: Job, _pool: &FullPool<'_>) -> Verdict {
        Verdict::Discard(job)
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
        if pool.is_own_thread() {
            pool.must_accept.set(true);
            return Verdict::RunOnCaller(job);
        }
        pool.wait_for_room(job, self.timeout).into()
    }
}
