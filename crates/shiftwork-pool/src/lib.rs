#![doc = include_str!("../README.md")]

mod api;
mod engine;
mod entry;
mod map;
mod now;
mod observe;
mod rules;
mod scope;

pub use api::builder::PoolBuilder;
pub use api::futures::{Run, SubmitAsync};
pub use api::handle::PoolHandle;
pub use api::lanes::{LaneStats, Lanes, LanesBuilder};
pub use api::pool::{ShutdownReport, ThreadPool};
pub use api::rejection;
pub use api::rejection::RejectionPolicy;
pub use api::shedding::Shedding;
pub use api::stats::PoolStats;
pub use api::task_builder::TaskBuilder;
pub use map::Map;
pub use observe::{RunningTask, RunningTasks};
pub use rules::Growth;
pub use scope::{Scope, ScopedHandle, ScopedTaskBuilder, TryScope};
pub use shiftwork_blocking_queue::{PopError, PushError, Queue};
pub use shiftwork_sync::ManualClock;
pub use shiftwork_task::{
    CancelReason, CancelSource, CancelToken, Cancelled, ConfigError, DropReason, Executor,
    ExecutorEnd, Job, Joinable, NewThread, OnCancelGuard, Outcome, Panic, Percentiles,
    RejectReason, Rejected, TaskError, TaskHandle, TaskInfo, TaskSet, Terminated, ThreadFactory,
    ThreadPriority, WhenCancelled, WorkerLocal, is_marked_failed, join_all, mark_failed, wait_any,
};
