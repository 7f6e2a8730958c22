#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[doc(inline)]
pub use shiftwork_blocking_queue as queue;
// For a missing trait, rustc would else suggest a path through the crate's own name.
#[doc(no_inline)]
pub use shiftwork_blocking_queue::{BlockingQueue, Queue};
#[cfg(feature = "calendar")]
#[doc(inline)]
pub use shiftwork_calendar as calendar;
#[doc(inline)]
pub use shiftwork_delay_heap as delay;
pub use shiftwork_pool::{
    CancelReason, CancelSource, CancelToken, Cancelled, ConfigError, DropReason, Executor,
    ExecutorEnd, Growth, Job, Joinable, Lanes, LanesBuilder, ManualClock, Map, NewThread,
    OnCancelGuard, Outcome, Panic, Percentiles, PoolBuilder, PoolHandle, PoolStats, RejectReason,
    Rejected, RejectionPolicy, Run, RunningTask, RunningTasks, Scope, ScopedHandle,
    ScopedTaskBuilder, Shedding, ShutdownReport, SubmitAsync, TaskBuilder, TaskError, TaskHandle,
    TaskInfo, TaskSet, Terminated, ThreadFactory, ThreadPool, ThreadPriority, TryScope,
    WhenCancelled, WorkerLocal, is_marked_failed, join_all, mark_failed, rejection, wait_any,
};
pub use shiftwork_timer::{
    AfterPanic, LastRun, MissedTicks, NamedTask, NamedTasks, Next, Periodic, ScheduledTask,
    Scheduler, Timer, TimerBuilder, TimerGuard, TimerHandle, TimerRun, TimerShutdownReport,
    TimerState, TimerStats, TimerTaskBuilder, WallSchedule,
};

/// Scheduled jobs that can fail, retry, survive a restart, and run once among replicas.
#[cfg(feature = "jobs")]
pub mod jobs {
    pub use shiftwork_jobs::{
        JobBuilder, JobError, JobFailure, JobList, JobOutcome, JobRun, JobState, JobStatus, Jobs,
        JobsBuilder, MemoryStore, Retry, Store, StoreError, every, store,
    };
    #[cfg(feature = "jobs-postgres")]
    pub use shiftwork_jobs_postgres::PostgresStore;
    #[cfg(feature = "jobs-sqlite")]
    pub use shiftwork_jobs_sqlite::SqliteStore;
}
