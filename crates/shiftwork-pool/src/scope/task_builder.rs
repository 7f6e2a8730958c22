//! Submitting one task of a scope with options.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::Mutex;
use shiftwork_task::internal::{Call, Describe, Dispatch, HasTaskHandle, Task, either};
use shiftwork_task::{CancelToken, Job, Rejected, TaskInfo};

use super::{Scope, ScopedHandle};
use crate::api::options::Options;
use crate::rejection::RejectionPolicy;

type Callback<'scope> = Box<dyn FnOnce() + Send + 'scope>;

/// Options for one task that borrows. [`Scope::task`] and
/// [`TryScope::task`](crate::TryScope::task) make it, and `S` says which.
///
/// Each option means what it does on a [`TaskBuilder`](crate::TaskBuilder).
#[must_use = "nothing is submitted until `execute` or `submit` is called"]
pub struct ScopedTaskBuilder<'scope, S> {
    pub(super) scope: &'scope S,
    options: Options,
    /// The lock is only there to be `Sync`.
    callbacks: Mutex<Vec<Callback<'scope>>>,
}

impl<'scope, S> ScopedTaskBuilder<'scope, S> {
    #[inline]
    pub(super) fn new(scope: &'scope S) -> Self {
        Self { scope, options: Options::new(None), callbacks: Mutex::default() }
    }

    /// See [`TaskBuilder::name`](crate::TaskBuilder::name).
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options.info.set_name(name.into());
        self
    }

    /// See [`TaskBuilder::priority`](crate::TaskBuilder::priority).
    pub fn priority(mut self, priority: i32) -> Self {
        self.options.set_priority(priority);
        self
    }

    /// See [`TaskBuilder::weight`](crate::TaskBuilder::weight).
    pub fn weight(mut self, weight: usize) -> Self {
        self.options.info.set_weight(weight);
        self
    }

    /// See [`TaskBuilder::start_within`](crate::TaskBuilder::start_within).
    pub fn start_within(mut self, limit: Duration) -> Self {
        self.options.start_within = Some(limit);
        self
    }

    /// See [`TaskBuilder::run_within`](crate::TaskBuilder::run_within).
    pub fn run_within(mut self, limit: Duration) -> Self {
        self.options.run_within = Some(limit);
        self
    }

    /// See [`TaskBuilder::token`](crate::TaskBuilder::token).
    pub fn token(mut self, token: &CancelToken) -> Self {
        self.options.tokens.push(token.clone());
        self
    }

    /// See [`TaskBuilder::rejection`](crate::TaskBuilder::rejection). Unlike the pool's policy, this
    /// one may refuse or discard the task, which fails the scope.
    pub fn rejection(mut self, policy: impl RejectionPolicy) -> Self {
        self.options.policy = Some(Box::new(policy));
        self
    }

    /// Calls `callback`, which may borrow, once: when the task's token is set, or when the task has
    /// returned, panicked or been dropped unrun, whichever comes first.
    ///
    /// It is for closing the queue between two stages, so that neither waits for the other in vain.
    /// By then the scope knows of the task's failure, so the other stage's error cannot pass for the first.
    /// As with [`CancelToken::on_cancel`], keep it short.
    ///
    /// ```
    /// use shiftwork_blocking_queue::{ArrayQueue, BlockingQueue, Queue};
    ///
    /// let (pool, numbers) = (shiftwork_pool::ThreadPool::new(2), ArrayQueue::new(4));
    /// let result = pool.try_scope(|scope| {
    ///     let stage = || scope.task().on_end_or_cancel(|| numbers.close());
    ///     stage().execute(|| (0..).try_for_each(|n| numbers.push(n)).map_err(|_| "no reader"));
    ///     stage().execute(|| numbers.pop().map_or(Ok(()), |_| Err("the disk is full")));
    ///     Ok(())
    /// });
    /// assert_eq!(result?, Err("the disk is full"));
    /// # Ok::<(), shiftwork_pool::TaskError>(())
    /// ```
    pub fn on_end_or_cancel(mut self, callback: impl FnOnce() + Send + 'scope) -> Self {
        self.callbacks.get_mut().push(Box::new(callback));
        self
    }

    /// Submits `task` to `scope`. The handle of a task that was refused says so too.
    #[track_caller]
    pub(super) fn send<T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        task: impl FnOnce() -> Option<T> + Send + 'scope,
    ) -> (ScopedHandle<'scope, T>, Result<(), Rejected<()>>) {
        let (Self { mut options, callbacks, .. }, shared) = (self, &scope.shared);
        let work = options.limit(&shared.engine, Call(task));
        let (job, handle) = scope.enlist(work, options.take_info(Location::caller()));
        for callback in callbacks.into_inner() {
            scope.call_on_end_or_cancel(handle.task(), callback);
        }
        options.tokens.extend(shared.tie().cloned());
        let submitted = options.send_part(&shared.engine, job).map_err(|it| it.map(drop));
        shared.call_for_help();
        (ScopedHandle { handle, scope: PhantomData }, submitted)
    }
}

impl<'scope> ScopedTaskBuilder<'scope, Scope<'scope, '_>> {
    /// Like [`Scope::execute`].
    ///
    /// # Errors
    ///
    /// If the task is refused. It is dropped, and the scope fails too.
    #[track_caller]
    pub fn execute(self, task: impl FnOnce() + Send + 'scope) -> Result<(), Rejected<()>> {
        self.submit(task).map(drop)
    }

    /// Like [`Scope::submit`].
    ///
    /// # Errors
    ///
    /// As for [`execute`](Self::execute).
    #[track_caller]
    pub fn submit<T: Send + 'scope>(
        self,
        task: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<ScopedHandle<'scope, T>, Rejected<()>> {
        let scope = self.scope;
        let (handle, submitted) = self.send(scope, || Some(task()));
        submitted.map(|()| handle)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts on a task with options.
    pub fn task(&'scope self) -> ScopedTaskBuilder<'scope, Self> {
        ScopedTaskBuilder::new(self)
    }

    /// The callback is a task of the scope that the pool never sees. So it runs once, whichever
    /// of its two jobs comes first, and the scope waits for it and hears of its panic.
    fn call_on_end_or_cancel(&'scope self, task: &Task, callback: Callback<'scope>) {
        let (job, handle) = self.enlist(Call(callback), TaskInfo::NONE);
        let spare = Job::spare(Arc::clone(handle.task()));
        let cancel = either(&task.token(), &self.shared.engine.stop_token);
        let guard = cancel.on_cancel(|| spare.run());
        task.after_end(|| {
            job.run();
            drop(guard);
        });
    }
}

impl<S> fmt::Debug for ScopedTaskBuilder<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedTaskBuilder")
            .field("info", &self.options.info)
            .finish_non_exhaustive()
    }
}
