//! Submitting one task with options.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::time::Duration;

use shiftwork_task::internal::{Call, Context, Describe, Dispatch, Draft, Label, WithValue};
use shiftwork_task::{DropReason, Job, RejectReason, Rejected, TaskHandle, TaskInfo};

use crate::entry::{Entry, Stamp, Work};
use crate::lane::LaneRef;
use crate::rejection::RejectionPolicy;
use crate::submit::{Intake, take_back};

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
    intake: &'a Intake,
    lane: Option<LaneRef>,
    info: TaskInfo,
    has_priority: bool,
    start_within: Option<Duration>,
    policy: Option<Box<dyn RejectionPolicy>>,
}

impl<'a> TaskBuilder<'a> {
    #[inline]
    pub(crate) fn new(intake: &'a Intake, lane: Option<LaneRef>) -> Self {
        Self {
            intake,
            lane,
            info: TaskInfo::NONE,
            has_priority: false,
            start_within: None,
            policy: None,
        }
    }

    /// Names the task, for hooks, panics and [`running_tasks`](crate::PoolHandle::running_tasks).
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.info.set_name(name.into());
        self
    }

    /// Sets how urgent the task is. Higher runs first, equals run in arrival
    /// order, and the default is 0.
    ///
    /// A pool built without [`priorities`](crate::PoolBuilder::priorities)
    /// refuses the task.
    #[inline]
    pub fn priority(mut self, priority: i32) -> Self {
        self.info.set_priority(priority);
        Self { has_priority: true, ..self }
    }

    /// Sets the task's size, for a [custom queue](crate::PoolBuilder::queue)
    /// that is bounded by bytes, say. The pool itself ignores it.
    pub fn weight(mut self, weight: usize) -> Self {
        self.info.set_weight(weight);
        self
    }

    /// Replaces the pool's [start deadline](crate::PoolBuilder::start_within).
    pub fn start_within(self, limit: Duration) -> Self {
        Self { start_within: Some(limit), ..self }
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
        let work = if !Context::current().is_empty() {
            Work::Job(Draft::detached(Call(task), self.take_info(), None).into_job())
        } else if self.info.name().is_some() || self.info.weight() != 0 {
            Work::Job(Job::new(task).labelled(Label::from(self.take_info())))
        } else {
            Work::new(task)
        };
        self.send(work)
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
        let (job, handle) =
            Draft::with_result(Call(task), self.take_info(), self.intake.owner()).into_parts();
        self.send(Work::Job(job)).map(|()| handle)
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
        let draft = Draft::detached(work, self.take_info(), None);
        take_back(self.send(Work::Job(draft.job())), &draft, |work| work.value)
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
        let draft = Draft::with_result(work, self.take_info(), self.intake.owner());
        take_back(self.send(Work::Job(draft.job())), &draft, |work| work.value)?;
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
        let draft = Draft::detached(WithValue { value, task, fallback }, self.take_info(), None);
        let observers = &self.intake.engine.observers;
        if let Err(rejected) = self.send(Work::Job(draft.into_job())) {
            // It has been counted already.
            let reason = DropReason::Rejected(rejected.reason());
            let report = |panic| observers.panics.report(panic);
            observers.announce(rejected.into_inner().discard(reason, &report));
        }
    }

    /// The info for a task or a label. The priority stays, for the stamp.
    #[inline]
    #[track_caller]
    fn take_info(&mut self) -> TaskInfo {
        let mut info = std::mem::replace(&mut self.info, TaskInfo::NONE);
        self.info.set_priority(info.priority());
        info.set_location(Location::caller());
        info
    }

    #[inline]
    #[track_caller]
    fn send(self, work: Work) -> Result<(), Rejected> {
        let (intake, priority) = (self.intake, self.info.priority());
        let mut stamp = Stamp { lane: self.lane, priority, ..intake.stamp(self.start_within) };
        if self.has_priority || stamp.lane.is_some() {
            stamp.location = Some(Location::caller());
        }
        if self.has_priority && !intake.engine.config.has_priorities {
            intake.engine.observers.submitted();
            let job = Entry { work, stamp }.into_job();
            return Err(intake.reject(Rejected::new(job, RejectReason::NoPriorities)));
        }
        intake.submit(work, stamp, self.policy.as_deref())
    }
}

impl fmt::Debug for TaskBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBuilder")
            .field("info", &self.info)
            .field("start_within", &self.start_within)
            .finish_non_exhaustive()
    }
}
