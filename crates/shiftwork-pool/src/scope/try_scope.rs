//! A scope that stops at its first failure.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use shiftwork_sync::Mutex;
use shiftwork_task::internal::{Call, Owner, contain};
use shiftwork_task::{CancelSource, CancelToken, TaskError};

use super::Scope;
use super::task_builder::ScopedTaskBuilder;
use crate::handle::PoolHandle;

/// Like a [`Scope`], for tasks that may fail. [`PoolHandle::try_scope`] makes it.
// Without `E: 'env`, rustc wants a task's borrows to outlive every lifetime in `E`, even `'static`.
pub struct TryScope<'scope, 'env: 'scope, E: 'env> {
    scope: Scope<'scope, 'env>,
    source: CancelSource,
    first_error: Mutex<Option<E>>,
}

impl PoolHandle {
    /// Like [`scope`](Self::scope), but the first failure cancels the other tasks: those
    /// not yet started never are, and the running ones have their tokens set.
    ///
    /// ```
    /// let pool = shiftwork_pool::ThreadPool::new(4);
    /// let (lines, mut numbers) = (["4", "8", "x"], [0u8; 3]);
    /// let parsed = pool.try_scope(|scope| {
    ///     for (line, number) in lines.iter().zip(&mut numbers) {
    ///         scope.execute(move || line.parse().map(|value| *number = value));
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!(parsed.unwrap_err().to_string(), "invalid digit found in string");
    /// # Ok::<(), shiftwork_pool::TaskError>(())
    /// ```
    ///
    /// The inner error is the one that a task or `body` returned first.
    ///
    /// # Errors
    ///
    /// If the first failure was that a task panicked, was refused or was dropped unrun.
    /// Later panics go to the panic handler.
    ///
    /// # Panics
    ///
    /// If `body` panics, once all tasks have ended.
    pub fn try_scope<'env, R, E: Send + 'env>(
        &self,
        body: impl for<'scope> FnOnce(&'scope TryScope<'scope, 'env, E>) -> Result<R, E>,
    ) -> Result<Result<R, E>, TaskError> {
        let source = CancelSource::new();
        let scope = Scope::new(self, Some(source.clone()));
        let scope = TryScope { scope, source, first_error: Mutex::new(None) };
        let returned = contain(|| body(&scope).map_err(|error| scope.fail(error)));
        if returned.is_err() {
            scope.source.cancel();
        }
        let (returned, failure) = scope.scope.close(returned);
        let first_error = scope.first_error.lock().take();
        match (first_error, failure) {
            (None, None) => Ok(Ok(returned.expect("the first failure is kept"))),
            (None, Some(failure)) => Err(failure),
            (Some(error), failure) => {
                failure.into_iter().for_each(|failure| self.intake.engine.unobserved(failure));
                Ok(Err(error))
            }
        }
    }
}

impl<'scope, E: Send> TryScope<'scope, '_, E> {
    /// Runs `task` on the pool, unless the scope has failed. An error, a panic or a
    /// refusal makes it fail.
    #[track_caller]
    pub fn execute(&'scope self, task: impl FnOnce() -> Result<(), E> + Send + 'scope) {
        self.task().execute(task);
    }

    /// Starts on a task with options.
    pub fn task(&'scope self) -> ScopedTaskBuilder<'scope, Self> {
        ScopedTaskBuilder::new(self).token(&self.token())
    }

    /// The token that the first failure sets. A long loop that submits should look at it.
    #[must_use]
    pub fn token(&self) -> CancelToken {
        self.source.token()
    }

    fn fail(&self, error: E) {
        let mut first = self.first_error.lock();
        if first.is_none() && !self.token().is_cancelled() {
            *first = Some(error);
        }
        drop(first);
        self.source.cancel();
    }
}

impl<'scope, E: Send> ScopedTaskBuilder<'scope, TryScope<'scope, '_, E>> {
    /// Like [`TryScope::execute`].
    #[track_caller]
    pub fn execute(self, task: impl FnOnce() -> Result<(), E> + Send + 'scope) {
        let Self { scope, options } = self;
        let work = Call(move || task().unwrap_or_else(|error| scope.fail(error)));
        if let Err(rejected) = scope.scope.send(options, work) {
            scope.scope.owner.unobserved(rejected.into());
        }
    }
}

impl<E> fmt::Debug for TryScope<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TryScope").field("source", &self.source).finish_non_exhaustive()
    }
}

// No user code runs under the scope's locks.
impl<E> UnwindSafe for TryScope<'_, '_, E> {}
impl<E> RefUnwindSafe for TryScope<'_, '_, E> {}
