//! Submitting one task with options.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_task::internal::{Call, Context, Describe, Dispatch, Draft, Label, WithValue};
use shiftwork_task::{CancelToken, DropReason, Job, Rejected, TaskHandle, TaskInfo};

use crate::api::options::{Limited, Options};
use crate::api::submit::take_back;
use crate::engine::Engine;
use crate::entry::lane::LaneRef;
use crate::entry::{Runnable, Wide, is_wide};
use crate::rejection::{Abort, RejectionPolicy};

/// Options for one task. [`PoolHandle::task`](crate::PoolHandle::task) makes it.
///
/// ```
/// use std::time::Duration;
/// use shiftwork_pool::{ThreadPool, rejection::Block};
///
/// let pool = ThreadPool::builder().priorities(true).queue_capacity(100).build()?;
/// let report = pool
///     .task()
///     .name("monthly report")
///     .priority(10)
///     .start_within(Duration::from_secs(30))
///     .rejection(Block::at_most(Duration::from_secs(1)))
///     .submit(|| "all is well")?;
/// assert_eq!(report.join()?, "all is well");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing is submitted until `execute` or `submit` is called"]
pub struct TaskBuilder<'a> {
    pub(crate) engine: &'a Arc<Engine>,
    pub(crate) options: Options,
}

impl<'a> TaskBuilder<'a> {
    #[inline]
    pub(crate) fn new(engine: &'a Arc<Engine>, lane: Option<LaneRef>) -> Self {
        Self { engine, options: Options::new(lane) }
    }

    /// Names the task, for hooks, panics and [`running_tasks`](crate::PoolHandle::running_tasks).
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options.info.set_name(name.into());
        self
    }

    /// Sets how urgent the task is. Higher runs first, equals run in arrival
    /// order, and the default is 0.
    ///
    /// A pool built without [`priorities`](crate::PoolBuilder::priorities)
    /// refuses the task.
    #[inline]
    pub fn priority(mut self, priority: i32) -> Self {
        self.options.set_priority(priority);
        self
    }

    /// Sets the task's size, for a [custom queue](crate::PoolBuilder::queue)
    /// that is bounded by bytes, say. The pool itself ignores it.
    pub fn weight(mut self, weight: usize) -> Self {
        self.options.info.set_weight(weight);
        self
    }

    /// Replaces the pool's [start deadline](crate::PoolBuilder::start_within).
    pub fn start_within(mut self, limit: Duration) -> Self {
        self.options.start_within = Some(limit);
        self
    }

    /// Sets the task's [`CancelToken`] once it has run for `limit`, by the pool's clock.
    /// What the task then returns is still its result.
    pub fn run_within(mut self, limit: Duration) -> Self {
        self.options.run_within = Some(limit);
        self
    }

    /// [Cancels](TaskHandle::cancel) the task when `token` is set, whether it waits for
    /// room, is queued or runs. A task can be tied to several.
    ///
    /// If the token is set already, the submit succeeds and the task is cancelled.
    pub fn token(mut self, token: &CancelToken) -> Self {
        self.options.tokens.push(token.clone());
        self
    }

    /// Replaces the pool's rejection policy. [`Block`](crate::rejection::Block)
    /// makes this a blocking or timed submit, and [`Abort`]
    /// one that never waits for room.
    pub fn rejection(mut self, policy: impl RejectionPolicy) -> Self {
        self.options.policy = Some(Box::new(policy));
        self
    }

    /// Like [`PoolHandle::execute`](crate::PoolHandle::execute).
    ///
    /// # Errors
    ///
    /// Gives the task back if it is refused.
    #[inline]
    #[track_caller]
    pub fn execute(self, task: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.execute_call(task)
    }

    /// Like [`PoolHandle::submit`](crate::PoolHandle::submit).
    ///
    /// # Errors
    ///
    /// Gives the task back if it is refused.
    #[track_caller]
    pub fn submit<T: Send + 'static>(
        mut self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (work, info) = (self.limit(Call(task)), self.take_info());
        let (job, handle) =
            Draft::with_result(work, info, Some(self.engine.as_owner())).into_parts();
        self.send(job).map(|()| handle)
    }

    /// Like [`PoolHandle::try_execute`](crate::PoolHandle::try_execute).
    ///
    /// # Errors
    ///
    /// Gives the task back if it is refused.
    #[track_caller]
    pub fn try_execute(self, task: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.rejection(Abort).execute(task)
    }

    /// Like [`PoolHandle::try_submit`](crate::PoolHandle::try_submit).
    ///
    /// # Errors
    ///
    /// Gives the task back if it is refused.
    #[track_caller]
    pub fn try_submit<T: Send + 'static>(
        self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        self.rejection(Abort).submit(task)
    }

    /// Like [`PoolHandle::execute_with`](crate::PoolHandle::execute_with).
    ///
    /// # Errors
    ///
    /// Gives `value` back if the task is refused.
    #[track_caller]
    pub fn execute_with<V: Send + 'static>(
        mut self,
        value: V,
        task: impl FnOnce(V) + Send + 'static,
    ) -> Result<(), Rejected<V>> {
        let work = self.limit(WithValue { value, task, fallback: |_, _| {} });
        let draft = Draft::detached(work, self.take_info(), None);
        take_back(self.send(draft.job()), &draft, |it| it.work.value)
    }

    /// Like [`PoolHandle::submit_with`](crate::PoolHandle::submit_with).
    ///
    /// # Errors
    ///
    /// Gives `value` back if the task is refused.
    #[track_caller]
    pub fn submit_with<V: Send + 'static, T: Send + 'static>(
        mut self,
        value: V,
        task: impl FnOnce(V) -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected<V>> {
        let work = self.limit(WithValue { value, task, fallback: |_, _| {} });
        let draft = Draft::with_result(work, self.take_info(), Some(self.engine.as_owner()));
        take_back(self.send(draft.job()), &draft, |it| it.work.value)?;
        Ok(draft.into_handle())
    }

    /// Like [`PoolHandle::execute_or_else`](crate::PoolHandle::execute_or_else).
    #[track_caller]
    pub fn execute_or_else<V: Send + 'static>(
        mut self,
        value: V,
        task: impl FnOnce(V) + Send + 'static,
        fallback: impl FnOnce(V, DropReason) + Send + 'static,
    ) {
        let work = self.limit(WithValue { value, task, fallback });
        let draft = Draft::detached(work, self.take_info(), None);
        let observers = &self.engine.observers;
        if let Err(rejected) = self.send(draft.into_job()) {
            // It has been counted already.
            let reason = DropReason::Rejected(rejected.reason());
            let report = |panic| observers.panics.report(panic);
            observers.announce(Dispatch::discard(rejected.into_inner(), reason, &report));
        }
    }

    #[inline(always)]
    #[track_caller]
    fn execute_call<F: FnOnce() + Send + 'static>(mut self, task: F) -> Result<(), Rejected> {
        let job = if self.options.can_cancel() || !Context::current().is_empty() {
            Draft::detached(self.limit(Call(task)), self.take_info(), None).into_job()
        } else if self.options.info.name().is_some() || self.options.info.weight() != 0 {
            Job::new(task).labelled(Label::new(self.take_info()))
        } else if is_wide::<F>() {
            return self.send(Wide::new(task));
        } else {
            Job::new(task)
        };
        self.send(job)
    }

    #[inline]
    fn limit<W>(&self, work: W) -> Limited<W> {
        self.options.limit(self.engine, work)
    }

    #[inline]
    #[track_caller]
    fn take_info(&mut self) -> TaskInfo {
        self.options.take_info(Location::caller())
    }

    #[inline]
    #[track_caller]
    fn send(&mut self, work: impl Runnable) -> Result<(), Rejected> {
        self.options.send(self.engine, work)
    }
}

impl fmt::Debug for TaskBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBuilder")
            .field("info", &self.options.info)
            .field("start_within", &self.options.start_within)
            .finish_non_exhaustive()
    }
}
