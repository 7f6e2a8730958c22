#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod agenda;
mod api;
mod engine;
mod observers;
mod repeat;
mod run;

pub use api::builder::TimerBuilder;
pub use api::handle::{TimerGuard, TimerHandle};
pub use api::listing::{NamedTask, NamedTasks, TimerState};
pub use api::report::TimerShutdownReport;
pub use api::scheduled_task::ScheduledTask;
pub use api::scheduler::Scheduler;
pub use api::stats::TimerStats;
pub use api::task_builder::TimerTaskBuilder;
pub use api::timer::Timer;
pub use api::timer_run::{LastRun, Next, TimerRun};
pub use repeat::periodic::{AfterPanic, MissedTicks, Periodic};
pub use repeat::rhythm::WallSchedule;
pub use shiftwork_sync::ManualClock;
pub use shiftwork_task::{
    CancelReason, CancelToken, Cancelled, ConfigError, DropReason, Executor, ExecutorEnd, Job,
    Joinable, NewThread, Outcome, Panic, Percentiles, RejectReason, Rejected, TaskError,
    TaskHandle, TaskInfo, Terminated, ThreadFactory, ThreadPriority, is_marked_failed, join_all,
    mark_failed, wait_any,
};
