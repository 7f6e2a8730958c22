//! A unit of work, as queues and executors see it.

mod closure;
mod dispatch;

use std::cell::Cell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use self::closure::Closure;
pub use self::dispatch::{Dispatch, Finished};
use crate::task::{Call, Draft, Label, Task, WithValue};
use crate::{DropReason, TaskHandle, TaskInfo};

/// A task that has not run yet: what queues hold and refusals give back.
///
/// It is four words long, and holds a closure of up to three words without
/// allocating. Dropping it resolves its handle, if it has one, and never panics.
#[must_use = "a job does nothing until it is run"]
pub struct Job(Kind);

enum Kind {
    Plain(Closure),
    Ticket(Holder),
}

const _: () = assert!(size_of::<Job>() == 4 * size_of::<usize>());

/// The right to try to run a [`Task`]. Its handle may get there first.
struct Ticket {
    /// `None` once used.
    task: Option<Arc<Task>>,
    /// Whether this ticket has already won the task's claim.
    has_claim: bool,
    if_dropped: DropReason,
}

/// Where a job keeps its ticket.
enum Holder {
    Inline(Ticket),
    /// The label stands in for the task's own, in an executor that the job was offered to.
    Relabelled(Box<(Ticket, Label)>),
}

impl Job {
    /// A job that calls `task`.
    #[inline]
    pub fn new(task: impl FnOnce() + Send + 'static) -> Self {
        Self(Kind::Plain(Closure::new(task)))
    }

    /// A job that calls `task`, and the handle that gets its result.
    ///
    /// The handle knows of no pool. A panic that has reached it goes no further
    /// if it is dropped, and joining it never runs the job.
    pub fn with_handle<T: Send + 'static>(
        task: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, TaskHandle<T>) {
        Draft::with_handle(Call(task), Label::default(), None)
    }

    /// A job that gives `value` to `task` if it runs, and to `fallback`, with
    /// the reason, if it is dropped.
    pub fn with_fallback<V: Send + 'static>(
        value: V,
        task: impl FnOnce(V) + Send + 'static,
        fallback: impl FnOnce(V, DropReason) + Send + 'static,
    ) -> Self {
        Draft::detached(WithValue { value, task, fallback }, Label::default()).into_job()
    }

    pub(crate) fn for_task(task: Arc<Task>, has_claim: bool) -> Self {
        let if_dropped = DropReason::Discarded;
        Self(Kind::Ticket(Holder::Inline(Ticket { task: Some(task), has_claim, if_dropped })))
    }

    /// Runs the job on this thread, unless it has been cancelled.
    ///
    /// # Panics
    ///
    /// If the job panics, and has no handle, pool or timer to report that to.
    pub fn run(self) {
        let unreported = Cell::new(None);
        self.dispatch(&|panic| unreported.set(unreported.take().or(Some(panic)))).announce(&drop);
        if let Some(panic) = unreported.take() {
            panic.resume();
        }
    }

    /// The job's name, priority and weight, for a queue or a policy to go by.
    #[inline]
    #[must_use]
    pub fn info(&self) -> &TaskInfo {
        self.label().map_or(&TaskInfo::NONE, |label| &label.info)
    }
}

impl Ticket {
    /// The task, if this ticket is the one to run or drop it.
    #[inline]
    fn redeem(&mut self) -> Option<Arc<Task>> {
        self.task.take().filter(|task| self.has_claim || task.claim())
    }
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        if let Some(task) = self.redeem() {
            task.discard(self.if_dropped, &drop).announce(&drop);
        }
    }
}

impl Deref for Holder {
    type Target = Ticket;

    #[inline]
    fn deref(&self) -> &Ticket {
        match self {
            Self::Inline(ticket) => ticket,
            Self::Relabelled(both) => &both.0,
        }
    }
}

impl DerefMut for Holder {
    #[inline]
    fn deref_mut(&mut self) -> &mut Ticket {
        match self {
            Self::Inline(ticket) => ticket,
            Self::Relabelled(both) => &mut both.0,
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("info", self.info()).finish_non_exhaustive()
    }
}

// What a job captures can only be reached by consuming the job.
impl UnwindSafe for Job {}
impl RefUnwindSafe for Job {}
