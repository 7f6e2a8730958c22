//! The settings that all jobs of a process share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_timer::{Executor, ManualClock};

use crate::error::{JobError, storable};
use crate::jobs::Jobs;
use crate::keeper::Keeper;
use crate::observe::{FailureHook, JobFailure};
use crate::records::{Records, random};
use crate::rules::Process;
use crate::services::Services;
use crate::store::{MemoryStore, Store};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const SHORTEST_LEASE: Duration = Duration::from_millis(100);

impl Jobs {
    /// Starts on the settings, of which each is optional.
    pub fn builder() -> JobsBuilder {
        JobsBuilder::default()
    }
}

/// The settings of [`Jobs`].
#[derive(Default)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct JobsBuilder {
    store: Option<Box<dyn Store>>,
    clock: Option<ManualClock>,
    executor: Option<Arc<dyn Executor>>,
    lease: Option<Duration>,
    runner: Option<String>,
    on_failure: Option<FailureHook>,
}

impl JobsBuilder {
    /// Keeps the jobs' records in `store`, where they outlast this process and are shared with
    /// others. By default they are in memory.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Box::new(store)), ..self }
    }

    /// Follows `clock` instead of the system's. Its `advance` then returns once every run and
    /// retry that is due has ended and is recorded.
    pub fn clock(self, clock: &ManualClock) -> Self {
        Self { clock: Some(clock.clone()), ..self }
    }

    /// Runs the bodies on `executor`, such as a pool's handle. By default each run gets a thread
    /// at once, so that no job waits for another.
    ///
    /// Claims, renewals and limits never wait for it. If it is shut down, so are the jobs.
    pub fn executor(self, executor: impl Executor + 'static) -> Self {
        Self { executor: Some(Arc::new(executor)), ..self }
    }

    /// Sets how long a claim lasts unless it is renewed, which it is after each third of that.
    ///
    /// So this is how soon a dead process's run counts as failed, and about how long a run can do
    /// without the store. The default is 30 seconds.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// Sets what a [status](crate::JobStatus::runner) calls this process. It need not be unique.
    /// The default is `HOST:PID`.
    pub fn runner(self, name: impl Into<String>) -> Self {
        Self { runner: Some(name.into()), ..self }
    }

    /// Calls `hook` for each failed attempt, and when a job is held up, as by a store that fails.
    ///
    /// With neither this nor a `tracing` subscriber, those are printed. The calls come one at a
    /// time, after the attempt is recorded. They may call the jobs, and block without holding one
    /// up. A hook that is 100,000 failures behind counts as absent.
    pub fn on_failure(self, hook: impl Fn(&JobFailure) + Send + Sync + 'static) -> Self {
        Self { on_failure: Some(Box::new(hook)), ..self }
    }

    /// Builds the [`Jobs`], of which there are none yet.
    ///
    /// # Errors
    ///
    /// If the lease is shorter than 100 ms, a thread cannot start, or the executor is shut down.
    pub fn build(self) -> Result<Jobs, JobError> {
        if self.lease.is_some_and(|lease| lease < SHORTEST_LEASE) {
            return Err(JobError::Invalid(format!("a lease must be at least {SHORTEST_LEASE:?}")));
        }
        let (store, own_store, lease): (Box<dyn Store>, _, _) = match self.store {
            Some(store) => (store, None, DEFAULT_LEASE),
            None => {
                // Nobody else can take over, so there is nothing to renew.
                let store = MemoryStore::new();
                (Box::new(store.clone()), Some(store), Duration::MAX)
            }
        };
        let name = self.runner.unwrap_or_else(|| {
            format!("{}:{}", gethostname::gethostname().display(), std::process::id())
        });
        let lease = self.lease.unwrap_or(lease);
        let process = Process { id: random(), name: storable(&name), lease };
        let services = Arc::new(Services::new(self.clock, self.executor, self.on_failure)?);
        Ok(Jobs::new(Keeper::new(Records { store, process, services }, own_store)))
    }
}

impl fmt::Debug for JobsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobsBuilder")
            .field("has_store", &self.store.is_some())
            .field("has_executor", &self.executor.is_some())
            .field("lease", &self.lease)
            .field("runner", &self.runner)
            .finish_non_exhaustive()
    }
}
