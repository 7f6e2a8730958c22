#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod action;
mod agenda;
mod builder;
mod cancelling;
mod engine;
mod firing;
mod handle;
mod observers;
mod offering;
mod owner;
mod periodic;
mod repeating;
mod runs;
mod scheduler;
mod slack;
mod stats;
mod thread;
mod timer;

pub use builder::TimerBuilder;
pub use handle::{ScheduledTask, TimerGuard, TimerHandle, TimerState};
pub use periodic::{AfterPanic, MissedTicks, Periodic};
pub use repeating::{Next, TimerRun};
pub use scheduler::Scheduler;
pub use shiftwork_sync::ManualClock;
pub use shiftwork_task::{
    CancelToken, Cancelled, ConfigError, DropReason, Executor, Job, Joinable, NewThread, Panic,
    Percentiles, RejectReason, Rejected, TaskError, TaskHandle, TaskInfo, ThreadFactory, join_all,
    wait_any,
};
pub use stats::TimerStats;
pub use timer::Timer;
