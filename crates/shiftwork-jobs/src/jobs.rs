//! The owner of a process's jobs: control by name, and the ways to end.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_timer::Terminated;

use crate::error::JobError;
use crate::keeper::Keeper;
use crate::plan::Plan;
use crate::record::Record;
use crate::rules::Rules;
#[cfg(feature = "tokio")]
use crate::run::spawned::Runtimes;
use crate::status::{JobList, JobStatus};

/// Named jobs on schedules, whose records are in a [`Store`](crate::Store).
///
/// Every method takes `&self`, so share it in an `Arc`. Those that read or change a record wait
/// for the store.
///
/// Dropping it is [`shutdown`](Self::shutdown), and then waits for the end. It never waits for
/// itself: not in one of its own bodies or hooks, not on a thread of its executor, and not for async
/// bodies if it may be blocking their runtime, which is inside a tokio task or with a current-thread
/// runtime. It cannot know that a blocking body needs a runtime, so async code awaits
/// [`terminated`](Self::terminated) first.
pub struct Jobs {
    pub(crate) keeper: Arc<Keeper>,
    #[cfg(feature = "tokio")]
    pub(crate) runtimes: Runtimes,
}

impl Jobs {
    pub(crate) fn new(keeper: Arc<Keeper>) -> Self {
        Self {
            keeper,
            #[cfg(feature = "tokio")]
            runtimes: Runtimes::default(),
        }
    }

    /// Asks for one extra run, even in a pause, which any process with the job may take.
    ///
    /// It follows a run in progress, and leaves the schedule as it was. Calls that come before it
    /// is claimed ask for the same run.
    ///
    /// # Errors
    ///
    /// If there is no such job, if the store fails, or after a shutdown.
    pub fn run_now(&self, name: &str) -> Result<(), JobError> {
        let plan = self.keeper.plan(name)?;
        if self.keeper.is_shut_down() {
            return Err(JobError::ShutDown);
        }
        let ((), record) = self.keeper.records.update(&plan, |rules, it| rules.request(it))?;
        self.keeper.grant(name, record.revision)
    }

    /// Holds back the job's scheduled runs and retries, in every process and across restarts.
    /// A run that has been claimed finishes.
    ///
    /// # Errors
    ///
    /// If there is no such job, or the store fails.
    pub fn pause(&self, name: &str) -> Result<(), JobError> {
        self.update(&*self.keeper.plan(name)?, |rules, record| rules.pause(record))
    }

    /// Ends a pause. The times that passed in it are neither made up nor counted as missed.
    /// If a run was due before it, that follows now.
    ///
    /// # Errors
    ///
    /// If there is no such job, or the store fails.
    pub fn resume(&self, name: &str) -> Result<(), JobError> {
        self.update(&*self.keeper.plan(name)?, |rules, record| rules.resume(record))
    }

    /// Takes the job out of this process. A run in progress finishes, and is recorded.
    ///
    /// The record stays, for other processes and in case the job comes back. The default store
    /// keeps it for an hour.
    ///
    /// # Errors
    ///
    /// If there is no such job.
    pub fn remove(&self, name: &str) -> Result<(), JobError> {
        self.keeper.remove(name)
    }

    /// Reads the job's record, which shows the runs of all processes.
    ///
    /// # Errors
    ///
    /// If there is no such job, or the store fails.
    pub fn status(&self, name: &str) -> Result<JobStatus, JobError> {
        self.status_of(&*self.keeper.plan(name)?)
    }

    /// The status of each job of this process, by name.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub fn list(&self) -> Result<JobList, JobError> {
        let plans = self.keeper.plans();
        let jobs = plans.iter().map(|plan| self.status_of(plan)).collect::<Result<_, _>>()?;
        Ok(JobList { jobs, taken_at: self.keeper.services.wall_time() })
    }

    /// Stops claiming scheduled runs and retries, without waiting.
    ///
    /// Runs in progress and those granted by [`run_now`](Self::run_now) finish, and are recorded.
    /// A retry that waits stays in the store, for another process or the next start.
    pub fn shutdown(&self) {
        self.keeper.shut_down();
    }

    /// Shuts down, and waits at most `timeout` of real time for the end. Then it sets the tokens of
    /// the runs in progress, and a drop no longer waits for them. Call it again to let them react.
    ///
    /// # Errors
    ///
    /// With the names of the jobs whose running or granted run had not ended, or is not recorded.
    pub fn shutdown_timeout(&self, timeout: Duration) -> Result<(), JobError> {
        self.shutdown();
        let services = &self.keeper.services;
        let has_ended = !services.is_inside() && services.chores.await_termination(timeout);
        let unfinished = self.keeper.unfinished();
        if !has_ended {
            self.keeper.stop();
        }
        if unfinished.is_empty() { Ok(()) } else { Err(JobError::Unfinished(unfinished)) }
    }

    /// A future, for any runtime, that resolves once the jobs have been [shut down](Self::shutdown)
    /// and every run has ended and is recorded.
    pub fn terminated(&self) -> Terminated {
        self.keeper.services.chores.terminated()
    }

    fn status_of(&self, plan: &Plan) -> Result<JobStatus, JobError> {
        self.update(plan, |rules, record| JobStatus::new(rules, record))
    }

    fn update<T>(
        &self,
        plan: &Plan,
        change: impl FnMut(Rules<'_>, &mut Record) -> T,
    ) -> Result<T, JobError> {
        let (result, record) = self.keeper.records.update(plan, change)?;
        self.keeper.notice(&plan.name, record.revision);
        Ok(result)
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.shutdown();
        let services = &self.keeper.services;
        if services.is_inside() || services.is_on_executor() || self.keeper.is_stopping() {
            return;
        }
        #[cfg(feature = "tokio")]
        if self.runtimes.may_need_this_thread() && !self.keeper.await_all_but_async_bodies() {
            return;
        }
        services.await_end();
    }
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.keeper.plans().iter().map(|plan| Arc::clone(&plan.name)));
        let runner = &self.keeper.records.process.name;
        f.debug_struct("Jobs")
            .field("runner", runner)
            .field("names", &names)
            .finish_non_exhaustive()
    }
}
