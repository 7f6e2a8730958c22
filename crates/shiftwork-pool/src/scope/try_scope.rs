//! A scope that stops at its first failure.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use shiftwork_sync::Mutex;
use shiftwork_task::internal::{Owner, contain};
use shiftwork_task::{CancelReason, CancelToken, TaskError};

use super::task_builder::ScopedTaskBuilder;
use super::{STOPPED, Scope, ScopedHandle};
use crate::api::handle::PoolHandle;
use crate::map::Map;

/// Like a [`Scope`], for tasks that may fail. [`PoolHandle::try_scope`] makes it.
// Without `E: 'env`, rustc wants a task's borrows to outlive every lifetime in `E`, even `'static`.
pub struct TryScope<'scope, 'env: 'scope, E: 'env> {
    scope: Scope<'scope, 'env>,
    first_error: Mutex<Option<Failed<E>>>,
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
    /// If the first failure was that the scope was cancelled, or that a task panicked, was refused
    /// or was dropped unrun. Later panics go to the panic handler.
    ///
    /// # Panics
    ///
    /// If `body` panics, once all tasks have ended.
    pub fn try_scope<'env, R, E: Send + 'env>(
        &self,
        body: impl for<'scope> FnOnce(&'scope TryScope<'scope, 'env, E>) -> Result<R, E>,
    ) -> Result<Result<R, E>, TaskError> {
        let scope = TryScope { scope: Scope::new(self, true), first_error: Mutex::new(None) };
        let returned = contain(|| scope.attempt(|| body(&scope), |error| scope.fail_body(error)));
        let (returned, failure) = scope.scope.close(returned);
        let first_error = scope.first_error.lock().take();
        match (first_error, failure) {
            (Some(Failed::First(error)), failure) => {
                scope.scope.pass_to_pool(failure);
                Ok(Err(error))
            }
            (_, Some(failure)) => Err(failure),
            (Some(Failed::Later(error)), None) => Ok(Err(error)),
            (None, None) => match scope.scope.cancel_error() {
                Some(cancelled) => Err(cancelled),
                None => Ok(Ok(returned.expect("an error is kept, or the scope is cancelled"))),
            },
        }
    }
}

enum Failed<E> {
    First(E),
    /// The body's, after the scope had failed. It stands for a panic that the body took from a handle.
    Later(E),
}

impl<'scope, E: Send> TryScope<'scope, '_, E> {
    /// Runs `task` on the pool, unless the scope has failed. An error, a panic or a
    /// refusal makes it fail.
    #[track_caller]
    pub fn execute(&'scope self, task: impl FnOnce() -> Result<(), E> + Send + 'scope) {
        // The scope hears of a refusal by itself.
        _ = self.scope.execute(move || task().unwrap_or_else(|error| self.fail(error)));
    }

    /// Like [`execute`](Self::execute), and the handle gets the task's value.
    ///
    /// The task's error goes to the scope, so its handle says that it was cancelled, as the others' do.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    /// let pool = shiftwork_pool::ThreadPool::new(2);
    /// let area = pool.try_scope(|scope| -> Result<u32, Box<dyn std::error::Error + Send + Sync>> {
    ///     let [width, height] = ["6", "7"].map(|text| scope.submit(|| Ok(text.parse::<u32>()?)));
    ///     Ok(width.join()? * height.join()?)
    /// })??;
    /// assert_eq!(area, 42);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn submit<T: Send + 'scope>(
        &'scope self,
        task: impl FnOnce() -> Result<T, E> + Send + 'scope,
    ) -> ScopedHandle<'scope, T> {
        self.task().submit(task)
    }

    /// Like [`Scope::map`], for a function that may fail. Its first error goes to the scope at once,
    /// whichever result is being waited for, and the map then ends as a cancelled one does.
    #[track_caller]
    pub fn map<I, T>(
        &'scope self,
        items: I,
        function: impl Fn(I::Item) -> Result<T, E> + Send + Sync + 'scope,
    ) -> Map<'scope, I::IntoIter, T>
    where
        I: IntoIterator<Item: Send + 'scope>,
        T: Send + 'scope,
    {
        self.scope.try_map(items, move |item| self.run(|| function(item)).ok_or(STOPPED))
    }

    /// Starts on a task with options.
    pub fn task(&'scope self) -> ScopedTaskBuilder<'scope, Self> {
        ScopedTaskBuilder::new(self)
    }

    /// The token that the first failure or a cancel sets. A long loop that submits should look at it.
    #[must_use]
    pub fn token(&self) -> CancelToken {
        self.scope.shared.token.clone()
    }

    /// Runs a task whose panic may wait in a handle.
    fn run<T>(&self, task: impl FnOnce() -> Result<T, E>) -> Option<T> {
        self.attempt(task, |error| self.fail(error))
    }

    /// Calls `call`, and gives its error to `fail`. If it panics, that stops the scope on its way out.
    fn attempt<T>(&self, call: impl FnOnce() -> Result<T, E>, fail: impl FnOnce(E)) -> Option<T> {
        let returned = contain(call).unwrap_or_else(|panic| {
            self.scope.shared.stop_after_failure();
            panic.resume()
        });
        returned.map_err(fail).ok()
    }

    fn fail(&self, error: E) {
        let mut first = self.first_error.lock();
        if first.is_none() && !self.scope.shared.token.is_cancelled() {
            *first = Some(Failed::First(error));
        }
        drop(first);
        self.scope.shared.stop_after_failure();
    }

    fn fail_body(&self, error: E) {
        let mut first = self.first_error.lock();
        if first.is_none() && self.scope.shared.token.reason() == Some(CancelReason::ScopeFailed) {
            *first = Some(Failed::Later(error));
        } else {
            drop(first);
            self.fail(error);
        }
    }
}

impl<'scope, E: Send> ScopedTaskBuilder<'scope, TryScope<'scope, '_, E>> {
    /// Like [`TryScope::execute`].
    #[track_caller]
    pub fn execute(self, task: impl FnOnce() -> Result<(), E> + Send + 'scope) {
        drop(self.submit(task));
    }

    /// Like [`TryScope::submit`].
    #[track_caller]
    pub fn submit<T: Send + 'scope>(
        self,
        task: impl FnOnce() -> Result<T, E> + Send + 'scope,
    ) -> ScopedHandle<'scope, T> {
        let scope = self.scope;
        let (handle, submitted) = self.send(&scope.scope, move || scope.run(task));
        if let Err(rejected) = submitted {
            scope.scope.shared.unobserved(rejected.into());
        }
        handle
    }
}

impl<E> fmt::Debug for TryScope<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TryScope").field("token", &self.scope.shared.token).finish_non_exhaustive()
    }
}

// No user code runs under the scope's locks.
impl<E> UnwindSafe for TryScope<'_, '_, E> {}
impl<E> RefUnwindSafe for TryScope<'_, '_, E> {}
