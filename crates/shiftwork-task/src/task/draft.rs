//! Making a task, and taking its work back if it is refused.

use std::fmt;
use std::sync::Arc;

use shiftwork_sync::Latch;
use shiftwork_sync::atomic::AtomicUsize;

use super::cell::{Cell, Output};
use super::{Home, Label, OPEN, Task, Work};
use crate::wait::set_and_wake;
use crate::{Job, TaskHandle};

/// A new task, whose work still has its type.
pub struct Draft<W: Work>(Arc<Task<Cell<W>>>);

impl<W: Work> Draft<W> {
    /// A task whose result nobody wants.
    pub fn detached(work: W, label: Label) -> Self {
        Self::new(Cell::new(work, false), label, None)
    }

    /// A task whose result is kept for one handle.
    pub fn awaited(work: W, label: Label, home: Option<Arc<dyn Home>>) -> Self {
        Self::new(Cell::new(work, true), label, home)
    }

    fn new(body: Cell<W>, label: Label, home: Option<Arc<dyn Home>>) -> Self {
        let (done, cancelled) = (Latch::default(), Latch::default());
        Self(Arc::new(Task { state: AtomicUsize::new(OPEN), done, cancelled, label, home, body }))
    }

    /// The work, unless the task has been claimed. The task ends without a result.
    pub fn take_back(&self) -> Option<W> {
        self.0.claim().then(|| {
            let (work, _context) = self.0.body.take_work();
            set_and_wake(&self.0.done);
            work
        })
    }

    /// The job and the handle of a task that borrows.
    ///
    /// # Safety
    ///
    /// Before anything that `W` borrows goes away, the task must be
    /// [spent](Task::is_spent), and no call on the handle may be under way.
    #[allow(unsafe_code)]
    pub unsafe fn borrowing_parts(&self) -> (Job, TaskHandle<W::Output>) {
        let task: Arc<Task<dyn Output<W::Output> + '_>> = Arc::<Task<Cell<W>>>::clone(&self.0);
        // SAFETY: only the lifetime changes. What outlives the borrows is an
        // empty cell, which no method or destructor reads a `W` or a result from.
        let task: Arc<Task<dyn Output<W::Output>>> = unsafe { std::mem::transmute(task) };
        (Job::for_task(Arc::<Task<dyn Output<_>>>::clone(&task), false), TaskHandle::new(task))
    }
}

impl<W: Work + 'static> Draft<W> {
    /// The job and the handle of a new task.
    #[inline]
    pub fn with_handle(
        work: W,
        label: Label,
        home: Option<Arc<dyn Home>>,
    ) -> (Job, TaskHandle<W::Output>) {
        let draft = Self::awaited(work, label, home);
        (draft.job(), draft.into_handle())
    }

    /// The task's job, while the work can still be taken back.
    pub fn job(&self) -> Job {
        Job::for_task(Arc::<Task<Cell<W>>>::clone(&self.0), false)
    }

    /// The task's job.
    pub fn into_job(self) -> Job {
        Job::for_task(self.0, false)
    }

    /// The handle of a task made by [`Self::awaited`].
    pub fn into_handle(self) -> TaskHandle<W::Output> {
        TaskHandle::new(self.0)
    }
}

impl<W: Work> fmt::Debug for Draft<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
