//! Submitting one task with options.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_task::internal::{Call, Draft, Label, WithValue};
use shiftwork_task::{DropReason, Job, RejectReason, Rejected, TaskHandle};

use crate::RejectionPolicy;
use crate::engine::Engine;
use crate::submit::take_back;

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
    engine: &'a Arc<Engine>,
    label: Label,
    is_described: bool,
    has_priority: bool,
    start_within: Option<Duration>,
    policy: Option<Box<dyn RejectionPolicy>>,
}

impl<'a> TaskBuilder<'a> {
    pub(crate) fn new(engine: &'a Arc<Engine>) -> Self {
        let label = Label::default();
        Self {
            engine,
            label,
            is_described: false,
            has_priority: false,
            start_within: None,
            policy: None,
        }
    }

    /// Names the task, for hooks, panics and [`running_tasks`](crate::PoolHandle::running_tasks).
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.label.set_name(name.into());
        Self { is_described: true, ..self }
    }

    /// Sets how urgent the task is. Higher runs first, equals run in arrival
    /// order, and the default is 0.
    ///
    /// A pool built without [`priorities`](crate::PoolBuilder::priorities)
    /// refuses the task.
    pub fn priority(mut self, priority: i32) -> Self {
        self.label.set_priority(priority);
        Self { is_described: true, has_priority: true, ..self }
    }

    /// Sets the task's size, for a [custom queue](crate::PoolBuilder::queue)
    /// that is bounded by bytes, say. The pool itself ignores it.
    pub fn weight(mut self, weight: usize) -> Self {
        self.label.set_weight(weight);
        Self { is_described: true, ..self }
    }

    /// Replaces the pool's [start deadline](crate::PoolBuilder::start_within).
    pub fn start_within(self, limit: Duration) -> Self {
        Self { is_described: true, start_within: Some(limit), ..self }
    }

    /// Replaces the pool's rejection policy. [`Block`](crate::rejection::Block)
    /// makes this a blocking or timed submit, and [`Abort`](crate::rejection::Abort)
    /// one that never waits for room.
    pub fn rejection(self, policy: impl RejectionPolicy) -> Self {
        Self { policy: Some(Box::new(policy)), ..self }
    }

    /// Like [`PoolHandle::execute`](crate::PoolHandle::execute).
    ///
    /// # Errors
    ///
    /// Gives the task back if it is refused.
    #[track_caller]
    pub fn execute(mut self, task: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        let job = if self.is_described {
            Draft::detached(Call(task), self.take_label()).into_job()
        } else {
            self.engine.plain_job(task)
        };
        self.send(job)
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
        let (job, handle) = Draft::with_handle(Call(task), self.take_label(), self.engine.home());
        self.send(job).map(|()| handle)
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
        let work = WithValue { value, task, fallback: |_, _| {} };
        let draft = Draft::detached(work, self.take_label());
        take_back(self.send(draft.job()), &draft, |work| work.value)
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
        let work = WithValue { value, task, fallback: |_, _| {} };
        let draft = Draft::awaited(work, self.take_label(), self.engine.home());
        take_back(self.send(draft.job()), &draft, |work| work.value)?;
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
        let job =
            Draft::detached(WithValue { value, task, fallback }, self.take_label()).into_job();
        if let Err(rejected) = self.send(job) {
            let reason = DropReason::Rejected(rejected.reason());
            self.engine.drop_refused(rejected.into_inner(), reason);
        }
    }

    #[track_caller]
    fn take_label(&mut self) -> Label {
        self.engine.stamp(std::mem::take(&mut self.label), self.start_within)
    }

    fn send(&self, job: Job) -> Result<(), Rejected> {
        if self.has_priority && !self.engine.config.has_priorities {
            self.engine.observers.submitted();
            return Err(self.engine.reject(Rejected::new(job, RejectReason::NoPriorities)));
        }
        self.engine.submit(job, self.policy.as_deref())
    }
}

impl fmt::Debug for TaskBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBuilder")
            .field("info", &self.label.info)
            .field("start_within", &self.start_within)
            .finish_non_exhaustive()
    }
}
