//! Tasks that borrow from the caller's stack, and belong to the task that runs their scope.

pub(crate) mod shared;
mod stacks;
mod task_builder;
mod try_scope;

use std::fmt;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use shiftwork_sync::tally::{AtomicU32, Relaxed};
use shiftwork_task::internal::{Closure, Context, HasTaskHandle, Owner, Task, Work, contain};
use shiftwork_task::{DropReason, Job, Joinable, Panic, Rejected, TaskError, TaskHandle, TaskInfo};

use self::shared::{Shared, drop_reason};
use self::stacks::Stacks;
pub use self::task_builder::ScopedTaskBuilder;
pub use self::try_scope::TryScope;
use crate::api::handle::PoolHandle;

/// So few closures do not repay a scope's stacks. A model, which can afford only a few, stacks them all.
const MOST_SINGLES: u32 = if cfg!(shiftwork_loom) { 0 } else { 8 };

/// Submits tasks that may borrow anything that outlives the call to
/// [`PoolHandle::scope`].
///
/// The lifetimes are those of [`std::thread::Scope`]: `'scope` is the scope
/// itself, and `'env` is what its tasks borrow.
pub struct Scope<'scope, 'env: 'scope> {
    pub(crate) shared: Arc<Shared>,
    stacks: OnceLock<Arc<Stacks>>,
    /// How many closures have become tasks of their own before there were stacks.
    singles: AtomicU32,
    /// Invariant, or a task could borrow from inside the scope's closure.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl PoolHandle {
    /// Calls `body` with a [`Scope`] whose tasks may borrow local data, and
    /// waits for all of them.
    ///
    /// ```
    /// use shiftwork_pool::{TaskError, ThreadPool};
    ///
    /// let pool = ThreadPool::new(4);
    /// let mut numbers = [1, 2, 3, 4, 5, 6];
    /// pool.scope(|scope| -> Result<(), TaskError> {
    ///     for pair in numbers.chunks_mut(2) {
    ///         scope.execute(|| pair.reverse())?;
    ///     }
    ///     Ok(())
    /// })??;
    /// assert_eq!(numbers, [2, 1, 4, 3, 6, 5]);
    /// # Ok::<(), TaskError>(())
    /// ```
    ///
    /// The scope belongs to the task that calls this. If that task's [token](crate::CancelToken) is
    /// set, the scope's tasks that have not started never do, and the running ones see their own set.
    ///
    /// Its tasks run in no particular order, and may add more. A full pool refuses none of them: an
    /// outside thread waits for room, and a worker goes on above capacity. On one of the pool's own
    /// workers, the wait runs the scope's queued tasks, so scopes can nest.
    ///
    /// # Errors
    ///
    /// If the scope was cancelled, or a task panicked, was refused or was dropped unrun. A task that
    /// was joined, or cancelled through its own handle, is no failure. Further panics go to the
    /// panic handler.
    ///
    /// # Panics
    ///
    /// If `body` panics, once all tasks have ended.
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> Result<R, TaskError> {
        let scope = Scope::new(self, false);
        let (value, failure) = scope.close(contain(|| body(&scope)));
        failure.or_else(|| scope.cancel_error()).map_or(Ok(value), Err)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// The caller must [`close`](Self::close) it within `'scope`, whatever happens.
    fn new(pool: &PoolHandle, stops_at_failure: bool) -> Self {
        let shared = Arc::new(Shared::new(&pool.engine, stops_at_failure));
        Self { shared, stacks: OnceLock::new(), singles: AtomicU32::new(0), lifetimes: PhantomData }
    }

    /// Where the next closure may wait, unless it must be a task of its own.
    #[inline]
    fn stacks(&self) -> Option<&Arc<Stacks>> {
        let engine = &self.shared.engine;
        // An outside thread must feel a pool that is full or shut down.
        if !(engine.is_own_thread() || engine.is_unbounded() && engine.is_open()) {
            return None;
        }
        self.stacks.get().or_else(|| {
            let minds_each = engine.config.start_within.is_some() || engine.config.has_custom_queue;
            let is_due = !minds_each && self.singles.fetch_add(1, Relaxed) + 1 > MOST_SINGLES;
            // Made outside the cell, so that no thread ever waits for another there.
            is_due.then(|| Stacks::new(&self.shared)).map(|it| self.stacks.get_or_init(|| it))
        })
    }

    /// Waits for every task. Then it goes on with the body's panic, or returns its
    /// value and the first failure that nobody saw.
    fn close<R>(&self, body: Result<R, Panic>) -> (R, Option<TaskError>) {
        if contain(|| self.shared.finish()).is_err() {
            // It contains all user code, so this is our bug. Unwinding would free what tasks borrow.
            std::process::abort();
        }
        let failure = self.shared.take_failure();
        match body {
            Ok(value) => (value, failure),
            Err(panic) => {
                self.pass_to_pool(failure);
                panic.resume()
            }
        }
    }

    /// Has the panic handler see a failure that the scope does not return.
    fn pass_to_pool(&self, failure: Option<TaskError>) {
        if let Some(failure) = failure {
            self.shared.engine.unobserved(failure);
        }
    }

    /// Even with no task dropped, a cancel is an error: a running one may have stopped half-way.
    fn cancel_error(&self) -> Option<TaskError> {
        self.shared.token.reason().map(|reason| TaskError::Dropped(drop_reason(reason)))
    }

    /// Like [`PoolHandle::execute`], for a task that borrows.
    ///
    /// # Errors
    ///
    /// If the pool is shut down, or has no thread. The task is dropped, and the scope fails too.
    #[inline]
    #[track_caller]
    pub fn execute(&'scope self, task: impl FnOnce() + Send + 'scope) -> Result<(), Rejected<()>> {
        let Some(stacks) = self.stacks() else { return self.task().execute(task) };
        let context = Context::current();
        // SAFETY: `push` has the closure run or dropped before `finish` returns. That is within
        // `'scope` even after a panic, and after this call, which the body or a task is making.
        #[allow(unsafe_code)]
        stacks.push(unsafe {
            if context.is_empty() {
                Closure::borrowing(task)
            } else {
                Closure::borrowing(move || context.enter(task))
            }
        })
    }

    /// Like [`PoolHandle::submit`], for a task that borrows.
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    #[track_caller]
    pub fn submit<T: Send + 'scope>(
        &'scope self,
        task: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<ScopedHandle<'scope, T>, Rejected<()>> {
        self.task().submit(task)
    }

    /// Makes `work` a task of this scope. The caller must keep the handle from
    /// outliving `'scope`, other than by a leak.
    #[inline]
    pub(crate) fn enlist<W: Work + 'scope>(
        &'scope self,
        work: W,
        info: TaskInfo,
    ) -> (Job, TaskHandle<W::Output>) {
        // SAFETY: `finish` ends within `'scope` even after a panic. The scope and the handle are tied
        // to `'scope`, so only the body and the tasks can use them, and `finish` outlasts them all.
        #[allow(unsafe_code)]
        unsafe {
            self.shared.enlist(work, info)
        }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("token", &self.shared.token).finish_non_exhaustive()
    }
}

// No user code runs under the scope's locks.
impl UnwindSafe for Scope<'_, '_> {}
impl RefUnwindSafe for Scope<'_, '_> {}

/// A [`TaskHandle`] that cannot outlive its [`Scope`].
#[must_use = "its result, even an error, is lost with it: join it, or use `execute`"]
pub struct ScopedHandle<'scope, T> {
    /// `None` is from a task that gave its error to a [`TryScope`].
    handle: TaskHandle<Option<T>>,
    scope: PhantomData<&'scope ()>,
}

/// What stands in for the error of a task that has given that to its scope.
const STOPPED: TaskError = TaskError::Dropped(DropReason::Cancelled);

fn value_of<T>(result: Result<Option<T>, TaskError>) -> Result<T, TaskError> {
    result?.ok_or(STOPPED)
}

impl<T> ScopedHandle<'_, T> {
    /// See [`TaskHandle::join`].
    ///
    /// # Errors
    ///
    /// If the task panicked or never ran.
    pub fn join(self) -> Result<T, TaskError> {
        value_of(self.handle.join())
    }

    /// See [`TaskHandle::join_timeout`].
    ///
    /// # Errors
    ///
    /// Gives the handle back if the task has not ended by then.
    pub fn join_timeout(self, timeout: Duration) -> Result<Result<T, TaskError>, Self> {
        let joined = self.handle.join_timeout(timeout);
        joined.map(value_of).map_err(|handle| Self { handle, scope: self.scope })
    }

    /// See [`TaskHandle::try_join`].
    ///
    /// # Errors
    ///
    /// Gives the handle back if the task has not ended.
    pub fn try_join(self) -> Result<Result<T, TaskError>, Self> {
        self.handle.try_join().map(value_of).map_err(|handle| Self { handle, scope: self.scope })
    }

    /// See [`TaskHandle::is_finished`].
    #[must_use]
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }

    /// See [`TaskHandle::cancel`].
    pub fn cancel(&self) -> bool {
        self.handle.cancel()
    }
}

impl<T> HasTaskHandle<T> for ScopedHandle<'_, T> {
    fn task(&self) -> &Arc<Task> {
        self.handle.task()
    }
}

impl<T> Joinable for ScopedHandle<'_, T> {
    type Output = T;

    fn join(self) -> Result<T, TaskError> {
        Self::join(self)
    }
}

impl<T> fmt::Debug for ScopedHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScopedHandle").field(&self.handle).finish()
    }
}
