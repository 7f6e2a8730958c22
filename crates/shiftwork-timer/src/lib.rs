#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod action;
mod admission;
mod agenda;
mod builder;
mod control;
mod engine;
mod exit;
mod firing;
mod handle;
mod jitter;
mod listing;
mod observers;
mod offering;
mod periodic;
mod repeating;
mod rhythm;
mod run;
mod scheduled_task;
mod scheduler;
mod shutdown;
mod slack;
mod stats;
mod task_builder;
mod thread;
mod thread_id;
mod timer;
mod timing;

pub use builder::TimerBuilder;
pub use handle::{TimerGuard, TimerHandle};
pub use listing::{NamedTask, NamedTasks, TimerState};
pub use periodic::{AfterPanic, MissedTicks, Periodic};
pub use rhythm::WallSchedule;
pub use run::{LastRun, Next, TimerRun};
pub use scheduled_task::ScheduledTask;
pub use scheduler::Scheduler;
pub use shiftwork_sync::ManualClock;
pub use shiftwork_task::{
    CancelToken, Cancelled, ConfigError, DropReason, Executor, Job, Joinable, NewThread, Outcome,
    Panic, Percentiles, RejectReason, Rejected, TaskError, TaskHandle, TaskInfo, ThreadFactory,
    join_all, wait_any,
};
pub use shutdown::TimerShutdownReport;
pub use stats::TimerStats;
pub use task_builder::TimerTaskBuilder;
pub use timer::Timer;
