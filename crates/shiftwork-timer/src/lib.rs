#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod agenda;
mod builder;
mod cancelling;
mod firing;
mod handle;
mod home;
mod monitor;
mod offering;
mod periodic;
mod repeating;
mod runs;
mod scheduler;
mod shared;
mod slack;
mod stats;
mod thread;
mod timer;
mod work;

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
