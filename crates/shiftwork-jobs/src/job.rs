//! Setting up one job.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_timer::WallSchedule;

use crate::error::JobError;
use crate::jobs::Jobs;
use crate::plan::Plan;
use crate::retry::Retry;
use crate::run::{Body, JobRun, blocking};

/// In bytes. PostgreSQL indexes a little over twice as many.
const LONGEST_NAME: usize = 1000;

impl Jobs {
    /// Starts to set up a job, which `name` identifies in every process that shares the store.
    ///
    /// `schedule` is a cron schedule of `shiftwork-calendar`, an [interval](crate::every), or any
    /// closure from one time to the next. A job whose time never comes stays, to be run by hand.
    pub fn job(&self, name: impl AsRef<str>, schedule: impl WallSchedule) -> JobBuilder<'_> {
        JobBuilder { jobs: self, plan: Plan::new(name.as_ref(), schedule), replaces: false }
    }
}

/// The options of one job. [`Jobs::job`] makes it.
#[must_use = "there is no job until `start` is called"]
pub struct JobBuilder<'a> {
    jobs: &'a Jobs,
    plan: Plan,
    replaces: bool,
}

impl JobBuilder<'_> {
    /// Sets an attempt's [token](JobRun::token) once it has run for `limit`, and drops an async one.
    ///
    /// Nothing stops a blocking body that does not look. What it returns still decides its outcome.
    pub fn run_within(mut self, limit: Duration) -> Self {
        self.plan.run_within = limit;
        self
    }

    /// Leaves out a run that would start more than `limit` after its jittered time, and
    /// [counts](crate::JobStatus::left_out) it. Retries and runs by hand are exempt.
    pub fn start_within(mut self, limit: Duration) -> Self {
        self.plan.start_within = limit;
        self
    }

    /// Delays each run by a random time of up to `max`, but not past the next scheduled time.
    /// Processes that share a store agree on the delay.
    pub fn jitter(mut self, max: Duration) -> Self {
        self.plan.jitter = max;
        self
    }

    /// Gives a run that fails more attempts. By default it has one.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.plan.retry = retry;
        self
    }

    /// Has this job take the place of the one of its name, if there is one, as on a reload.
    ///
    /// A run in progress finishes first. The history, a pause, and whatever is owed carry over.
    pub fn replace(self) -> Self {
        Self { replaces: true, ..self }
    }

    /// Registers the job. An attempt fails if `body` returns an error, panics, or calls `mark_failed`.
    ///
    /// A job that the store has never seen starts from now. Any other makes up the latest time
    /// that it missed.
    ///
    /// # Errors
    ///
    /// If the name is taken, is empty, holds a NUL or has over 1,000 bytes; if the schedule panics
    /// or stands still; if the store fails; or after a shutdown.
    pub fn start<E: Into<Box<dyn Error + Send + Sync>>>(
        self,
        body: impl FnMut(&JobRun) -> Result<(), E> + Send + 'static,
    ) -> Result<(), JobError> {
        self.register(blocking::body(body))
    }

    /// Like [`start`](Self::start), but each attempt is spawned on the tokio runtime that this is
    /// called in, and holds no thread. When its token is set, its future is dropped. It is no task
    /// of a pool, so it fails only by an error or a panic.
    ///
    /// Await [`Jobs::terminated`] before the runtime ends, which would drop a run in progress.
    ///
    /// # Errors
    ///
    /// As for `start`, and outside a runtime.
    #[cfg(feature = "tokio")]
    pub fn start_async<F, E>(
        mut self,
        body: impl FnMut(JobRun) -> F + Send + 'static,
    ) -> Result<(), JobError>
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>> + 'static,
    {
        let runtime = tokio::runtime::Handle::try_current();
        let runtime = runtime.map_err(|_| self.invalid("`start_async` needs a tokio runtime"))?;
        self.jobs.runtimes.add(&runtime);
        self.plan.is_async = true;
        self.register(crate::run::spawned::body(runtime, body))
    }

    fn register(self, body: Body) -> Result<(), JobError> {
        let (keeper, name) = (&self.jobs.keeper, &*self.plan.name);
        if name.len() > LONGEST_NAME {
            let text = format!("a job's name may have {LONGEST_NAME} bytes, not {}", name.len());
            return Err(JobError::Invalid(text));
        }
        if name.is_empty() || name.contains('\0') {
            return Err(self.invalid("a name must not be empty, or hold a NUL"));
        }
        self.plan.time_after(keeper.services.wall_time());
        if let Some(fault) = self.plan.fault.get() {
            return Err(self.invalid(fault));
        }
        // A job that is refused must leave the record of its namesake alone.
        keeper.admits(name, self.replaces)?;
        keeper.records.update(&self.plan, |rules, record| rules.register(record))?;
        keeper.add(Arc::new(self.plan), body, self.replaces)
    }

    fn invalid(&self, why: &str) -> JobError {
        JobError::Invalid(format!("cannot start the job {:?}: {why}", self.plan.name))
    }
}

impl fmt::Debug for JobBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobBuilder").field("name", &self.plan.name).finish_non_exhaustive()
    }
}
