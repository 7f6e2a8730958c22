//! Tasks that borrow from the caller's stack.
//!
//! A task is on the scope's list before its job exists anywhere else, and leaves
//! it only once it has ended and holds no result. The scope returns only when the
//! list is empty. What may outlive the scope, in a queue or a leaked handle, is
//! an empty cell. Checked by `scope_outlives_its_tasks`.

use std::fmt;
use std::marker::PhantomData;
use std::mem;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{Clock, Mutex};
use shiftwork_task::internal::{
    Call, Dispatch, Draft, HasTaskHandle, Home, Label, Task, contain, wait_for,
};
use shiftwork_task::{DropReason, Joinable, Rejected, TaskError, TaskHandle};

use crate::engine::Engine;
use crate::submit::take_back;
use crate::{PoolHandle, RejectionPolicy};

/// Submits tasks that may borrow anything that outlives the call to
/// [`PoolHandle::scope`].
///
/// The lifetimes are those of [`std::thread::Scope`]: `'scope` is the scope
/// itself, and `'env` is what its tasks borrow.
pub struct Scope<'scope, 'env: 'scope> {
    home: Arc<ScopeHome>,
    tasks: Mutex<Vec<Arc<Task>>>,
    /// Invariant, or a task could borrow from inside the scope's closure.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// The pool, but keeping the first failure that nobody saw.
struct ScopeHome {
    engine: Arc<Engine>,
    failure: Mutex<Option<TaskError>>,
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
    /// A refusal holds the closure, and so cannot leave the scope. `?` turns it
    /// into a [`TaskError`], which can.
    ///
    /// On one of the pool's own workers, the wait runs the scope's queued tasks,
    /// so scopes can nest.
    ///
    /// # Errors
    ///
    /// If a task panicked or was dropped unrun, and no handle was joined to learn
    /// that. Cancelling is no failure. Further panics go to the panic handler.
    ///
    /// # Panics
    ///
    /// If `body` panics, once all tasks have ended.
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> Result<R, TaskError> {
        let home = ScopeHome { engine: Arc::clone(&self.engine), failure: Mutex::new(None) };
        let scope = Scope { home: Arc::new(home), tasks: Mutex::default(), lifetimes: PhantomData };
        let result = contain(|| body(&scope));
        if contain(|| scope.finish()).is_err() {
            // It contains all user code, so this is our bug. Unwinding would free what tasks borrow.
            std::process::abort();
        }
        let failure = scope.home.failure.lock().take();
        match result {
            Ok(value) => failure.map_or(Ok(value), Err),
            Err(panic) => {
                failure.into_iter().for_each(|failure| self.engine.unobserved(failure));
                panic.resume()
            }
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Like [`PoolHandle::execute`], for a task that borrows.
    ///
    /// # Errors
    ///
    /// Gives the closure back if it is refused.
    #[track_caller]
    pub fn execute<F>(&'scope self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'scope,
    {
        self.submit(task).map(drop)
    }

    /// Like [`PoolHandle::submit`], for a task that borrows.
    ///
    /// # Errors
    ///
    /// Gives the closure back if it is refused.
    #[track_caller]
    pub fn submit<F, T>(&'scope self, task: F) -> Result<ScopedHandle<'scope, T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let handle = self.submit_labelled(task, self.engine().label(), None)?;
        Ok(ScopedHandle { handle, scope: PhantomData })
    }

    /// The caller must keep the handle from outliving `'scope`, other than by a leak.
    pub(crate) fn submit_labelled<F, T>(
        &'scope self,
        task: F,
        label: Label,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<TaskHandle<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let home = Arc::<ScopeHome>::clone(&self.home);
        let draft = Draft::awaited(Call(task), Label { is_scoped: true, ..label }, Some(home));
        // SAFETY: the task is listed before the job leaves this function, and
        // `finish`, which ends within `'scope` even after a panic, sees every listed
        // task spent. The handle is tied to `'scope`, so only the scope's body and
        // its tasks can use it, and `finish` outlasts them all.
        #[allow(unsafe_code)]
        let (job, handle) = unsafe { draft.borrowing_parts() };
        self.list(job.task().into_iter().cloned());
        take_back(self.engine().submit(job, policy), &draft, |Call(task)| task)?;
        Ok(handle)
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.home.engine
    }

    fn list(&self, task: impl Iterator<Item = Arc<Task>>) {
        let mut tasks = self.tasks.lock();
        // Pruning before each growth keeps a long scope small, in constant time per task.
        if tasks.len() == tasks.capacity() {
            tasks.retain(|task| !task.is_spent());
            let unspent = tasks.len();
            tasks.reserve(unspent);
        }
        tasks.extend(task);
    }

    /// Waits for every task, and then drops the results of leaked handles. Both
    /// tasks and destructors may submit more.
    fn finish(&self) {
        let mut ended: Vec<Arc<Task>> = Vec::new();
        loop {
            let unfinished = mem::take(&mut *self.tasks.lock());
            if unfinished.is_empty() {
                let Some(task) = ended.pop() else { return };
                task.abandon_result();
            }
            if self.home.is_own_thread() {
                // Before any wait: a running task may depend on a queued one.
                unfinished.iter().for_each(|task| _ = self.home.run_if_queued(Arc::clone(task)));
            }
            // The newest is likely to end last, so one sleep covers them all.
            unfinished.iter().rev().for_each(wait_for);
            ended.extend(unfinished.into_iter().filter(|task| !task.is_spent()));
        }
    }
}

impl Home for ScopeHome {
    fn withdraw(&self, task: Arc<Task>, reason: DropReason) -> bool {
        self.engine.withdraw(task, reason)
    }

    fn unobserved(&self, error: TaskError) {
        if error.drop_reason() == Some(DropReason::Cancelled) {
            return;
        }
        let mut failure = self.failure.lock();
        if failure.is_none() {
            *failure = Some(error);
        } else {
            drop(failure);
            self.engine.unobserved(error);
        }
    }

    fn clock(&self) -> &Clock {
        self.engine.clock()
    }

    fn is_own_thread(&self) -> bool {
        self.engine.is_own_thread()
    }

    fn is_backlogged(&self) -> bool {
        self.engine.is_backlogged()
    }

    fn run_if_queued(&self, task: Arc<Task>) -> bool {
        self.engine.run_if_queued(task)
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

// No user code runs under the scope's locks.
impl UnwindSafe for Scope<'_, '_> {}
impl RefUnwindSafe for Scope<'_, '_> {}

/// A [`TaskHandle`] that cannot outlive its [`Scope`].
pub struct ScopedHandle<'scope, T> {
    handle: TaskHandle<T>,
    scope: PhantomData<&'scope ()>,
}

impl<T> ScopedHandle<'_, T> {
    /// See [`TaskHandle::join`].
    ///
    /// # Errors
    ///
    /// If the task panicked or never ran.
    pub fn join(self) -> Result<T, TaskError> {
        self.handle.join()
    }

    /// See [`TaskHandle::join_timeout`].
    ///
    /// # Errors
    ///
    /// Gives the handle back if the task has not ended by then.
    pub fn join_timeout(self, timeout: Duration) -> Result<Result<T, TaskError>, Self> {
        self.handle.join_timeout(timeout).map_err(|handle| Self { handle, scope: self.scope })
    }

    /// See [`TaskHandle::try_join`].
    ///
    /// # Errors
    ///
    /// Gives the handle back if the task has not ended.
    pub fn try_join(self) -> Result<Result<T, TaskError>, Self> {
        self.handle.try_join().map_err(|handle| Self { handle, scope: self.scope })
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
    fn task_handle(&self) -> &TaskHandle<T> {
        &self.handle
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
