//! Everything that can be done with a pool, short of owning it.

use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{fmt, io};

use shiftwork_sync::Deadline;
use shiftwork_task::internal::{Call, Describe, Draft, Owner};
use shiftwork_task::{
    ConfigError, DropReason, Executor, ExecutorEnd, Job, Rejected, TaskHandle, TaskInfo,
};

use crate::api::stats::PoolStats;
use crate::api::task_builder::TaskBuilder;
use crate::engine::Engine;
use crate::engine::{lifecycle, settings};
use crate::observe::RunningTasks;
use crate::rejection::Abort;

/// A cheap, shareable way to use a [`ThreadPool`](crate::ThreadPool), which
/// itself has all these methods.
///
/// A handle does not keep the pool running: once the owner is dropped, only the
/// pool's own tasks can submit.
#[derive(Clone)]
pub struct PoolHandle {
    pub(crate) engine: Arc<Engine>,
}

/// Submitting.
impl PoolHandle {
    /// Runs `task` on the pool.
    ///
    /// If the pool is full, its rejection policy decides. A task that the policy
    /// ran or dropped counts as a success. A panic in the task goes to the
    /// [panic handler](crate::PoolBuilder::on_panic).
    ///
    /// # Errors
    ///
    /// Gives the task back if the policy refuses it, the pool is shut down, or
    /// there is no thread and none can be started.
    #[inline]
    #[track_caller]
    pub fn execute(&self, task: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.engine.execute(task, None)
    }

    /// Like [`execute`](Self::execute), and returns a handle to the result.
    ///
    /// # Errors
    ///
    /// Gives the task back if it is refused.
    #[inline]
    #[track_caller]
    pub fn submit<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (engine, info) = (&self.engine, TaskInfo::at(Location::caller()));
        let (job, handle) =
            Draft::with_result(Call(task), info, Some(engine.as_owner())).into_parts();
        engine.submit_plain(job, None).map(|()| handle)
    }

    /// Like [`execute`](Self::execute), but a full pool refuses, whatever its policy.
    ///
    /// # Errors
    ///
    /// Gives the task back if it is refused.
    #[track_caller]
    pub fn try_execute(&self, task: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.engine.execute(task, Some(&Abort))
    }

    /// Like [`submit`](Self::submit), but a full pool refuses, whatever its policy.
    ///
    /// # Errors
    ///
    /// Gives the task back if it is refused.
    #[track_caller]
    pub fn try_submit<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        self.task().try_submit(task)
    }

    /// Runs `task(value)` on the pool.
    ///
    /// ```
    /// # let pool = shiftwork_pool::ThreadPool::new(1);
    /// # pool.shutdown();
    /// let order = String::from("two coffees");
    /// if let Err(rejected) = pool.execute_with(order, |order| println!("making {order}")) {
    ///     assert_eq!(rejected.into_inner(), "two coffees");
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Gives `value` back if the task is refused.
    #[track_caller]
    pub fn execute_with<V: Send + 'static>(
        &self,
        value: V,
        task: impl FnOnce(V) + Send + 'static,
    ) -> Result<(), Rejected<V>> {
        self.task().execute_with(value, task)
    }

    /// Like [`execute_with`](Self::execute_with), and returns a handle to the result.
    ///
    /// # Errors
    ///
    /// Gives `value` back if the task is refused.
    #[track_caller]
    pub fn submit_with<V: Send + 'static, T: Send + 'static>(
        &self,
        value: V,
        task: impl FnOnce(V) -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected<V>> {
        self.task().submit_with(value, task)
    }

    /// Gives `value` to exactly one of two closures: to `task` on the pool or,
    /// if that never runs, to `fallback` with the reason.
    ///
    /// This is how a server answers "busy" on the very connection that was
    /// refused, evicted, expired or shed. `fallback` runs on whichever thread
    /// gives the task up, so it should be quick.
    ///
    /// ```
    /// use std::io::Write;
    /// use std::net::TcpStream;
    ///
    /// fn dispatch(pool: &shiftwork_pool::PoolHandle, client: TcpStream) {
    ///     pool.execute_or_else(
    ///         client,
    ///         |mut client| _ = client.write_all(b"hello\n"),
    ///         |mut client, _reason| _ = client.write_all(b"busy\n"),
    ///     );
    /// }
    /// ```
    #[track_caller]
    pub fn execute_or_else<V: Send + 'static>(
        &self,
        value: V,
        task: impl FnOnce(V) + Send + 'static,
        fallback: impl FnOnce(V, DropReason) + Send + 'static,
    ) {
        self.task().execute_or_else(value, task, fallback);
    }

    /// Starts on a task with a name, a priority, time limits, a token or a
    /// rejection policy of its own.
    #[inline]
    pub fn task(&self) -> TaskBuilder<'_> {
        TaskBuilder::new(&self.engine, None)
    }
}

/// Sizing and watching.
impl PoolHandle {
    /// Starts the core threads that are missing, and returns how many.
    ///
    /// # Errors
    ///
    /// If a thread cannot be started. Those started before it stay.
    pub fn prestart(&self) -> io::Result<usize> {
        settings::prestart(&self.engine)
    }

    /// Sets both thread limits in one step.
    ///
    /// Threads start at once for queued tasks that the growth rule would now give
    /// one. Threads above the new `max` leave as soon as they have no task, and
    /// those above the new `core` when they have been idle for the keep-alive.
    ///
    /// For [`Growth::Adaptive`](crate::Growth::Adaptive) they bound the limit that the pool finds.
    ///
    /// # Errors
    ///
    /// If `max` is zero or below `core`. Nothing changes then.
    pub fn resize(&self, core: usize, max: usize) -> Result<(), ConfigError> {
        settings::resize(&self.engine, core, max)
    }

    /// Sets whether core threads retire too. Switching it on starts every
    /// worker's idle time anew.
    pub fn set_core_timeout(&self, enabled: bool) {
        settings::set_core_timeout(&self.engine, enabled);
    }

    /// Sets how long a thread above core may be idle. The time that it has been idle counts.
    pub fn set_keep_alive(&self, idle_time: Duration) {
        settings::set_keep_alive(&self.engine, idle_time);
    }

    /// Sets how many tasks may wait for a worker. [`usize::MAX`] means no limit.
    ///
    /// A smaller capacity drops nothing: the pool is full until the queue has shrunk. A
    /// larger one admits those who wait for room.
    ///
    /// # Errors
    ///
    /// If the pool has a custom [`queue`](crate::PoolBuilder::queue).
    pub fn set_queue_capacity(&self, tasks: usize) -> Result<(), ConfigError> {
        settings::set_queue_capacity(&self.engine, tasks)
    }

    /// The pool's counts, all from one moment.
    #[must_use]
    pub fn stats(&self) -> PoolStats {
        self.engine.stats()
    }

    /// What the pool is doing now, if it [tracks tasks](crate::PoolBuilder::track_tasks).
    #[must_use]
    pub fn running_tasks(&self) -> RunningTasks {
        self.engine.observers.running_tasks()
    }
}

/// Waiting and shutting down.
impl PoolHandle {
    /// Waits for a moment at which no task is queued or on a worker, and every result has been announced.
    ///
    /// It returns false, at once, only in code that the pool itself waits for and that is no task:
    /// a factory, a thread's start or stop hook, or what runs when a deadline passes.
    ///
    /// # Panics
    ///
    /// In one of the pool's own tasks, which would wait for itself. Use a [`scope`](Self::scope) there.
    #[track_caller]
    pub fn wait_idle(&self) -> bool {
        let engine = &self.engine;
        assert!(!engine.is_in_own_task(), "a task cannot wait for its own pool to be idle");
        lifecycle::wait_idle(engine, Deadline::NEVER)
    }

    /// Like [`wait_idle`](Self::wait_idle), but returns false after `timeout`, and at once in one
    /// of the pool's own tasks.
    #[must_use = "the time may have run out"]
    pub fn wait_idle_timeout(&self, timeout: Duration) -> bool {
        lifecycle::wait_idle(&self.engine, Deadline::after(timeout))
    }

    /// Lets the accepted tasks run, with all that they submit, and refuses any other from now
    /// on. It does not wait. The timers that run on this pool are shut down too.
    ///
    /// A task that resubmits itself for ever must look at [`is_shutdown`](Self::is_shutdown).
    pub fn shutdown(&self) {
        lifecycle::shutdown(&self.engine, ExecutorEnd::ShutDown);
    }

    /// Refuses new tasks, sets the [`CancelToken`](crate::CancelToken) of the
    /// running ones, and returns the queued ones in queue order. It does not wait.
    ///
    /// A returned job's handle resolves when the job is run or dropped. Queued
    /// tasks of a [`Scope`](crate::Scope) are dropped, not returned. A task that
    /// a worker is already being woken for counts as running.
    pub fn shutdown_now(&self) -> Vec<Job> {
        lifecycle::shutdown_now(&self.engine)
    }

    /// Waits until the pool has been shut down and its threads have exited, and
    /// says whether they did within `timeout`.
    ///
    /// That includes their stop hooks and thread-local destructors. In one of the pool's own tasks
    /// or threads it returns false at once.
    #[must_use = "the time may have run out"]
    pub fn await_termination(&self, timeout: Duration) -> bool {
        lifecycle::await_termination(&self.engine, Deadline::after(timeout))
    }

    /// Whether the pool is ending, so that it refuses tasks from outside.
    #[must_use]
    pub fn is_shutdown(&self) -> bool {
        lifecycle::is_shutdown(&self.engine)
    }

    /// Whether the pool is shut down, its last task has ended, and its last worker has left its loop.
    #[must_use]
    pub fn is_terminated(&self) -> bool {
        lifecycle::is_terminated(&self.engine)
    }
}

impl Executor for PoolHandle {
    #[track_caller]
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        self.engine.offer(job)
    }

    #[track_caller]
    fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
        self.engine.offer_in_turn(job, left_line)
    }

    fn watch_end(&self, watcher: Weak<dyn Fn(ExecutorEnd) + Send + Sync>) {
        lifecycle::watch_end(&self.engine, watcher);
    }

    fn is_own_thread(&self) -> bool {
        self.engine.is_own_thread()
    }

    fn as_pool(&self) -> Option<&dyn Owner> {
        Some(&*self.engine)
    }
}

impl fmt::Debug for PoolHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolHandle").field("stats", &self.stats()).finish()
    }
}

// User code runs outside the locks, so a panic leaves the pool whole.
impl UnwindSafe for PoolHandle {}
impl RefUnwindSafe for PoolHandle {}
