//! Submitting one task of a scope with options.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::time::Duration;

use shiftwork_task::internal::{self, Call, Describe};
use shiftwork_task::{CancelToken, Rejected, TaskHandle};

use super::{Scope, ScopedHandle};
use crate::options::Options;
use crate::rejection::RejectionPolicy;
use crate::submit::take_back;

/// Options for one task that borrows. [`Scope::task`] and
/// [`TryScope::task`](crate::TryScope::task) make it, and `S` says which.
///
/// Each option means what it does on a [`TaskBuilder`](crate::TaskBuilder).
#[must_use = "nothing is submitted until `execute` or `submit` is called"]
pub struct ScopedTaskBuilder<'scope, S> {
    pub(super) scope: &'scope S,
    pub(super) options: Options,
}

impl<'scope, S> ScopedTaskBuilder<'scope, S> {
    #[inline]
    pub(super) fn new(scope: &'scope S) -> Self {
        Self { scope, options: Options::new(None) }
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

    /// See [`TaskBuilder::rejection`](crate::TaskBuilder::rejection).
    pub fn rejection(mut self, policy: impl RejectionPolicy) -> Self {
        self.options.policy = Some(Box::new(policy));
        self
    }
}

impl<'scope> ScopedTaskBuilder<'scope, Scope<'scope, '_>> {
    /// Like [`Scope::execute`].
    ///
    /// # Errors
    ///
    /// Gives the closure back if it is refused.
    #[track_caller]
    pub fn execute<F>(self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'scope,
    {
        self.submit(task).map(drop)
    }

    /// Like [`Scope::submit`].
    ///
    /// # Errors
    ///
    /// Gives the closure back if it is refused.
    #[track_caller]
    pub fn submit<F, T>(self, task: F) -> Result<ScopedHandle<'scope, T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let submitted = self.scope.send(self.options, Call(task));
        let handle = submitted.map_err(|rejected| rejected.map(|Call(task)| task))?;
        Ok(ScopedHandle { handle, scope: PhantomData })
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts on a task with options.
    pub fn task(&'scope self) -> ScopedTaskBuilder<'scope, Self> {
        ScopedTaskBuilder::new(self)
    }

    /// The caller must keep the handle from outliving `'scope`, other than by a leak.
    #[track_caller]
    pub(super) fn send<W: internal::Work + 'scope>(
        &'scope self,
        mut options: Options,
        work: W,
    ) -> Result<TaskHandle<W::Output>, Rejected<W>> {
        let intake = self.intake();
        let draft = self.draft(options.limit(intake, work), options.take_info(Location::caller()));
        let (job, handle) = self.enlist(&draft);
        take_back(options.send(intake, job), &draft, |limited| limited.work)?;
        Ok(handle)
    }
}

impl<S> fmt::Debug for ScopedTaskBuilder<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedTaskBuilder")
            .field("info", &self.options.info)
            .finish_non_exhaustive()
    }
}
