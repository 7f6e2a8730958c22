#![doc = include_str!("../README.md")]

mod answer;
mod builder;
#[cfg(doctest)]
mod compile_fail;
mod custom_queue;
mod engine;
mod entry;
mod futures;
mod hand;
mod handle;
mod lane;
mod lanes;
mod map;
mod now;
mod observe;
mod offer;
mod options;
mod pool;
pub mod rejection;
mod rules;
mod scope;
mod shedding;
mod stats;
mod submit;
mod task_builder;

pub use builder::PoolBuilder;
pub use futures::{Run, SubmitAsync};
pub use handle::PoolHandle;
pub use lanes::{LaneStats, Lanes, LanesBuilder};
pub use map::Map;
pub use observe::{RunningTask, RunningTasks};
pub use pool::{ShutdownReport, ThreadPool};
pub use rejection::RejectionPolicy;
pub use rules::Growth;
pub use scope::{Scope, ScopedHandle, ScopedTaskBuilder, TryScope};
pub use shedding::Shedding;
pub use shiftwork_blocking_queue::{PopError, PushError, Queue};
pub use shiftwork_sync::ManualClock;
pub use shiftwork_task::{
    CancelReason, CancelSource, CancelToken, Cancelled, ConfigError, DropReason, Executor,
    ExecutorEnd, Job, Joinable, NewThread, OnCancelGuard, Outcome, Panic, Percentiles,
    RejectReason, Rejected, TaskError, TaskHandle, TaskInfo, TaskSet, Terminated, ThreadFactory,
    ThreadPriority, WhenCancelled, WorkerLocal, is_marked_failed, join_all, mark_failed, wait_any,
};
pub use stats::PoolStats;
pub use task_builder::TaskBuilder;
