//! Tasks that borrow from the caller's stack.
//!
//! A task is on the scope's list before its job exists anywhere else, and leaves
//! it only once it has ended and holds no result. The scope returns only when the
//! list is empty. What may outlive the scope, in a queue or a leaked handle, is
//! an empty cell. A closure with no task of its own is covered by that of its [`Bundle`].
//! Checked by `scope_outlives_its_tasks`.

mod task_builder;
mod try_scope;

use std::fmt;
use std::marker::PhantomData;
use std::mem;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use shiftwork_sync::{Deadline, Mutex};
use shiftwork_task::internal::{
    Call, Closure, Context, Describe, Dispatch, Draft, HasTaskHandle, Help, Lease, Need, Owner,
    Task, Work, contain, help, wait_for,
};
use shiftwork_task::{
    CancelSource, DropReason, Job, Joinable, Panic, Rejected, TaskError, TaskHandle, TaskInfo,
};

pub use self::task_builder::ScopedTaskBuilder;
pub use self::try_scope::TryScope;
use crate::bundle::Bundle;
use crate::engine::admission;
use crate::entry::{Kept, Stamp, Wide, is_wide};
use crate::handle::PoolHandle;
use crate::submit::{Intake, take_back};

/// Submits tasks that may borrow anything that outlives the call to
/// [`PoolHandle::scope`].
///
/// The lifetimes are those of [`std::thread::Scope`]: `'scope` is the scope
/// itself, and `'env` is what its tasks borrow.
pub struct Scope<'scope, 'env: 'scope> {
    owner: Arc<ScopeOwner>,
    tasks: Mutex<Vec<Lease>>,
    /// `None` on a thread that may have to run the tasks itself, since it finds only real ones.
    bundling: Option<Mutex<Bundling>>,
    /// Invariant, or a task could borrow from inside the scope's closure.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// Few enough that the submitter has left a bundle's count before the workers come to it.
const CLOSURES_PER_BUNDLE: u32 = 64;

#[derive(Default)]
struct Bundling {
    open: Option<Arc<Bundle>>,
    places_left: u32,
}

/// The pool, but keeping the first failure that nobody saw.
struct ScopeOwner {
    intake: Arc<Intake>,
    failure: Mutex<Option<TaskError>>,
    /// What that failure cancels.
    others: Option<CancelSource>,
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
        let scope = Scope::new(self, None);
        let (value, failure) = scope.close(contain(|| body(&scope)));
        failure.map_or(Ok(value), Err)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// The caller must [`close`](Self::close) it within `'scope`, whatever happens.
    fn new(pool: &PoolHandle, others: Option<CancelSource>) -> Self {
        let owner =
            ScopeOwner { intake: Arc::clone(&pool.intake), failure: Mutex::new(None), others };
        let bundling = (!pool.intake.engine.is_own_thread()).then(Mutex::default);
        Self { owner: Arc::new(owner), tasks: Mutex::default(), bundling, lifetimes: PhantomData }
    }

    /// Waits for every task. Then it goes on with the body's panic, or returns its
    /// value and the first failure that nobody saw.
    fn close<R>(&self, body: Result<R, Panic>) -> (R, Option<TaskError>) {
        if contain(|| self.finish()).is_err() {
            // It contains all user code, so this is our bug. Unwinding would free what tasks borrow.
            std::process::abort();
        }
        let failure = self.owner.failure.lock().take();
        match body {
            Ok(value) => (value, failure),
            Err(panic) => {
                failure.into_iter().for_each(|failure| self.intake().engine.unobserved(failure));
                panic.resume()
            }
        }
    }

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
        let Some(bundling) = self.bundling.as_ref().filter(|_| Context::current().is_empty())
        else {
            return self.submit(task).map(drop);
        };
        let intake = self.intake();
        let bundle = Some(self.place_in_bundle(bundling));
        let stamp = Kept::new(Stamp { bundle, ..intake.stamp(None) });
        // Only with no decision to take, since neither a policy nor the caller can be given its job.
        let Some(room) = admission::sure_room(&intake.engine, &stamp, None) else {
            drop(Kept::into_inner(stamp));
            return self.submit(task).map(drop);
        };
        // SAFETY: the closure goes straight into the backlog with its stamp, and never leaves
        // the pool, which runs or drops it before it drops that stamp. Until then the bundle's
        // task has not ended, and `finish` waits for that as for any other.
        #[allow(unsafe_code)]
        unsafe {
            if is_wide::<F>() {
                room.push(Kept::new(Wide::borrowing(task)), stamp);
            } else {
                room.push(Kept::new(Job::bare(Closure::borrowing(task))), stamp);
            }
        }
        intake.engine.observers.submitted();
        Ok(())
    }

    #[inline]
    fn place_in_bundle(&'scope self, bundling: &Mutex<Bundling>) -> Arc<Bundle> {
        let mut bundling = bundling.lock();
        if let Bundling { open: Some(bundle), places_left: left @ 1.. } = &mut *bundling {
            *left -= 1;
            return Arc::clone(bundle);
        }
        let (end, _) = self.enlist(&self.draft(Call(|| ()), TaskInfo::NONE));
        bundling.places_left = CLOSURES_PER_BUNDLE - 1;
        Arc::clone(bundling.open.insert(Bundle::new(end, self.as_owner())))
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
        let (intake, draft) =
            (self.intake(), self.draft(Call(task), TaskInfo::at(Location::caller())));
        let (job, handle) = self.enlist(&draft);
        take_back(intake.submit_plain(job, None), &draft, |Call(task)| task)?;
        Ok(ScopedHandle { handle, scope: PhantomData })
    }

    pub(crate) fn intake(&self) -> &Intake {
        &self.owner.intake
    }

    #[inline]
    pub(crate) fn draft<W: Work>(&self, work: W, info: TaskInfo) -> Draft<W> {
        Draft::scoped(work, info, self.as_owner())
    }

    #[inline]
    pub(crate) fn as_owner(&self) -> Arc<dyn Owner> {
        Arc::<ScopeOwner>::clone(&self.owner)
    }

    /// Makes `draft` a task of this scope. The caller must keep the handle from
    /// outliving `'scope`, other than by a leak.
    #[inline]
    pub(crate) fn enlist<W: Work + 'scope>(
        &'scope self,
        draft: &Draft<W>,
    ) -> (Job, TaskHandle<W::Output>) {
        // SAFETY: the task is listed before the job leaves this function, and
        // `finish`, which ends within `'scope` even after a panic, sees every listed
        // task spent. The handle is tied to `'scope`, so only the scope's body and
        // its tasks can use it, and `finish` outlasts them all.
        #[allow(unsafe_code)]
        let (job, handle, lease) = unsafe { draft.borrowing_parts() };
        self.list(lease);
        (job, handle)
    }

    fn list(&self, lease: Lease) {
        let mut tasks = self.tasks.lock();
        // Pruning before each growth keeps a long scope small, in constant time per task.
        if tasks.len() == tasks.capacity() {
            tasks.retain(|lease| !lease.is_spent());
            let unspent = tasks.len();
            tasks.reserve(unspent);
        }
        tasks.push(lease);
    }

    /// Waits for every task, and then drops the results of leaked handles. Both
    /// tasks and destructors may submit more.
    fn finish(&self) {
        let mut ended: Vec<Lease> = Vec::new();
        loop {
            // In this order, or a task could open a bundle that is waited for and never closed.
            let unfinished = mem::take(&mut *self.tasks.lock());
            self.bundling.iter().for_each(|bundling| *bundling.lock() = Bundling::default());
            if unfinished.is_empty() {
                let Some(lease) = ended.pop() else { return };
                lease.abandon_result();
            }
            let tasks = unfinished.iter().map(Lease::task);
            if self.intake().engine.is_own_thread() {
                // Before any wait: a running task may depend on a queued one.
                tasks.clone().for_each(|task| _ = help(task, Need::ThisTask, None));
            }
            // The newest is likely to end last, so one sleep covers them all.
            tasks.rev().for_each(wait_for);
            ended.extend(unfinished.into_iter().filter(|lease| !lease.is_spent()));
        }
    }
}

impl Owner for ScopeOwner {
    fn withdraw(&self, task: &Arc<Task>) -> bool {
        self.intake.engine.withdraw(task)
    }

    fn unobserved(&self, error: TaskError) {
        if error.drop_reason() == Some(DropReason::Cancelled) {
            return;
        }
        let mut failure = self.failure.lock();
        if failure.is_none() {
            *failure = Some(error);
            drop(failure);
            self.others.iter().for_each(CancelSource::cancel);
        } else {
            drop(failure);
            self.intake.engine.unobserved(error);
        }
    }

    fn help(&self, task: &Arc<Task>, need: Need, ask_again: Option<&Waker>) -> Help {
        self.intake.engine.help(task, need, ask_again)
    }

    fn expire_overdue(&self) -> Deadline {
        self.intake.engine.expire_overdue()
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
#[must_use = "its result, even an error, is lost with it: join it, or use `execute`"]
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
