//! Making a task, and taking its work back if it is refused.

use std::fmt;
use std::sync::Arc;

use crate::error::DropReason;
use crate::handle::TaskHandle;
use crate::info::{Describe, TaskInfo};
use crate::job::Job;
use crate::task::{Lease, Origin, Owner, RELEASED, ResultSender, Typed};
use crate::work::{Call, WithValue, Work};

impl Job {
    /// A job that calls `task`, and the handle that gets its result.
    ///
    /// A panic that has reached the handle goes no further if that is dropped. Unless the job is
    /// [offered](crate::Executor::offer) to a pool, joining the handle never runs it.
    pub fn with_handle<T: Send + 'static>(
        task: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, TaskHandle<T>) {
        Draft::with_result(Call(task), TaskInfo::NONE, None).into_parts()
    }

    /// A job that gives `value` to `task` if it runs, and to `fallback`, with
    /// the reason, if it is dropped.
    pub fn with_fallback<V: Send + 'static>(
        value: V,
        task: impl FnOnce(V) + Send + 'static,
        fallback: impl FnOnce(V, DropReason) + Send + 'static,
    ) -> Self {
        Draft::detached(WithValue { value, task, fallback }, TaskInfo::NONE, None).into_job()
    }
}

/// A new task, whose work still has its type.
pub struct Draft<W: Work>(Typed<W>);

impl<W: Work> Draft<W> {
    /// A task whose result nobody wants.
    #[inline]
    pub fn detached(work: W, info: TaskInfo, owner: Option<Arc<dyn Owner>>) -> Self {
        Self(Typed::new(work, RELEASED, Origin::Submitter, info, owner))
    }

    /// A task whose result is kept for one handle.
    #[inline]
    pub fn with_result(work: W, info: TaskInfo, owner: Option<Arc<dyn Owner>>) -> Self {
        Self(Typed::new(work, 0, Origin::Submitter, info, owner))
    }

    /// Like [`Self::with_result`], for a task of `scope`. No pool hands it out.
    #[inline]
    pub fn scoped(work: W, info: TaskInfo, scope: Arc<dyn Owner>) -> Self {
        Self(Typed::new(work, 0, Origin::Scope, info, Some(scope)))
    }

    /// A detached task that carries one run of a timer to an executor.
    ///
    /// A pool neither sheds it nor gives it a start deadline, and becomes its
    /// owner, so that cancelling it frees its place there.
    #[inline]
    pub fn carrier(work: W, info: TaskInfo) -> Self {
        Self(Typed::new(work, RELEASED, Origin::Timer, info, None))
    }

    /// The work, unless the task has been claimed. The task ends without a result.
    pub fn take_back(&self) -> Option<W> {
        self.0.take_back()
    }

    /// The job and the handle of a task that borrows, and its scope's hold on it.
    ///
    /// # Safety
    ///
    /// Before anything that `W` borrows goes away, the lease must be
    /// [spent](Lease::is_spent), and no call on the handle may be under way.
    #[allow(unsafe_code)]
    #[inline]
    pub unsafe fn borrowing_parts(&self) -> (Job, TaskHandle<W::Output>, Lease) {
        // SAFETY: the caller's promise is the same.
        let (receiver, lease) = unsafe { self.0.borrowing() };
        (Job::for_task(Arc::clone(lease.task())), TaskHandle::new(receiver), lease)
    }
}

impl<W: Work + 'static> Draft<W> {
    /// The task's job, while the work can still be taken back.
    #[inline]
    pub fn job(&self) -> Job {
        Job::for_task(self.0.share())
    }

    /// The task's job.
    #[inline]
    pub fn into_job(self) -> Job {
        Job::for_task(self.0.into_task())
    }

    /// The handle of a task made by [`Self::with_result`].
    #[inline]
    pub fn into_handle(self) -> TaskHandle<W::Output> {
        TaskHandle::new(self.0.into_receiver())
    }

    /// Both of them.
    #[inline]
    pub fn into_parts(self) -> (Job, TaskHandle<W::Output>) {
        (self.job(), self.into_handle())
    }
}

impl<W: Work> fmt::Debug for Draft<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draft").finish_non_exhaustive()
    }
}

/// A handle whose result comes from outside, and the way to give it one.
///
/// Cancelling the handle only asks `owner` to withdraw it.
pub fn result_sender<T: Send + 'static>(
    info: TaskInfo,
    owner: Arc<dyn Owner>,
) -> (ResultSender<T>, TaskHandle<T>) {
    let (result_sender, receiver) = ResultSender::new(info, owner);
    (result_sender, TaskHandle::new(receiver))
}
