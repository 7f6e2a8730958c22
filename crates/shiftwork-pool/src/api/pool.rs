//! The pool's owner.

use std::fmt;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::sync::Weak;
use std::task::{Poll, Waker};
use std::time::Duration;

use shiftwork_sync::Deadline;
use shiftwork_task::internal::Owner;
use shiftwork_task::{Executor, ExecutorEnd, Job, Rejected};

use crate::api::handle::PoolHandle;
use crate::engine::lifecycle;
use crate::observe::RunningTasks;

/// An elastic pool of threads for blocking work.
///
/// This is the pool's one owner. It dereferences to a [`PoolHandle`], which has
/// the methods for submitting, sizing and waiting. So `pool.clone()` gives a
/// handle, and never a second owner.
///
/// Dropping it shuts the pool down and waits for the accepted tasks and all that they submit,
/// except in one of the pool's own tasks. [`shutdown_timeout`](Self::shutdown_timeout)
/// and [`detach`](Self::detach) leave without waiting for a stuck task.
pub struct ThreadPool {
    handle: PoolHandle,
    waits_on_drop: bool,
    /// A pool that has terminated still reports panics, such as a fallback's, while it has its owner.
    _panic_handler: AssertUnwindSafe<Box<dyn Send + Sync>>,
}

impl ThreadPool {
    pub(crate) fn owning(handle: PoolHandle) -> Self {
        let panic_handler = Box::new(handle.engine.observers.panics.keep());
        Self { handle, waits_on_drop: true, _panic_handler: AssertUnwindSafe(panic_handler) }
    }

    /// A handle to give to other threads, to tasks, or to a timer.
    #[must_use]
    pub fn handle(&self) -> PoolHandle {
        self.handle.clone()
    }

    /// Shuts down, and gives the accepted tasks `timeout` to finish. Then it
    /// does what [`shutdown_now`](PoolHandle::shutdown_now) does, and leaves
    /// without waiting any longer.
    ///
    /// Within that time it also waits for stop hooks and thread-local destructors.
    /// On one of the pool's own threads it does not wait at all.
    ///
    /// To give the cancelled tasks time to react, keep a [`handle`](Self::handle)
    /// and call [`await_termination`](PoolHandle::await_termination) on it.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> ShutdownReport {
        self.waits_on_drop = false;
        self.shutdown();
        // First the counts: cancelled tasks may end at any moment.
        let remains = lifecycle::await_remains(&self.engine, Deadline::after(timeout));
        let running_tasks = self.running_tasks();
        ShutdownReport {
            // A pool that has ended in time gives its timers no cause to drop what they owe.
            never_ran: if self.is_terminated() { Vec::new() } else { self.shutdown_now() },
            still_running: remains.running,
            running_tasks,
            without_thread: remains.stranded,
            threads_alive: remains.threads,
        }
    }

    /// Shuts down without waiting. The accepted tasks go on in the background
    /// for as long as the process lives.
    pub fn detach(mut self) {
        self.waits_on_drop = false;
    }
}

impl Deref for ThreadPool {
    type Target = PoolHandle;

    #[inline]
    fn deref(&self) -> &PoolHandle {
        &self.handle
    }
}

impl Executor for ThreadPool {
    #[track_caller]
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        self.handle.offer(job)
    }

    #[track_caller]
    fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
        self.handle.offer_in_turn(job, left_line)
    }

    fn watch_end(&self, watcher: Weak<dyn Fn(ExecutorEnd) + Send + Sync>) {
        self.handle.watch_end(watcher);
    }

    fn is_own_thread(&self) -> bool {
        self.handle.is_own_thread()
    }

    fn as_pool(&self) -> Option<&dyn Owner> {
        self.handle.as_pool()
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        let engine = &self.engine;
        // Dropping a policy may wait for this thread, if it owns the pool that this thread is of.
        let settings = self.waits_on_drop.then(|| lifecycle::keep_settings(engine));
        lifecycle::shutdown(engine, ExecutorEnd::Dropped);
        if self.waits_on_drop && !engine.may_wait_for_this_thread() {
            engine.exits.wait_in_drop();
        }
        engine.observers.panics.guard(|| drop(settings));
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool").field("stats", &self.stats()).finish()
    }
}

/// What was left when the time of [`ThreadPool::shutdown_timeout`] ran out.
#[derive(Debug)]
#[non_exhaustive]
pub struct ShutdownReport {
    /// The tasks that never started, in queue order.
    pub never_ran: Vec<Job>,
    /// How many tasks were still running.
    pub still_running: usize,
    /// What they were busy with, if the pool [tracks tasks](crate::PoolBuilder::track_tasks).
    pub running_tasks: RunningTasks,
    /// How many tasks were dropped meanwhile, because no thread could be started.
    pub without_thread: usize,
    /// How many of the pool's threads had not exited: those still busy, and those
    /// in a stop hook or a thread-local's destructor.
    pub threads_alive: usize,
}

impl ShutdownReport {
    /// Whether every task ended and every thread exited in time.
    #[must_use]
    pub fn is_complete(&self) -> bool {
        self.never_ran.len() + self.still_running + self.without_thread + self.threads_alive == 0
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.never_ran.len() + self.without_thread, self.still_running, self.threads_alive) {
            (0, 0, 0) => f.write_str("all tasks ended in time"),
            (0, 0, alive) => {
                write!(f, "no task is left, but {alive} of the threads had not exited")
            }
            (never_ran, running, _) => write!(f, "{never_ran} never ran, {running} still running"),
        }?;
        if self.running_tasks.is_empty() { Ok(()) } else { write!(f, "\n{}", self.running_tasks) }
    }
}
