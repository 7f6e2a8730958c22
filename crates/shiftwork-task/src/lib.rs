#![doc = include_str!("../README.md")]

mod cancel;
mod error;
mod executor;
mod factory;
mod handle;
mod histogram;
mod job;
mod panic;
mod task;
mod wait;

pub use cancel::{CancelToken, Cancelled};
pub use error::{ConfigError, DropReason, RejectReason, Rejected, TaskError};
pub use executor::Executor;
pub use factory::{NewThread, ThreadFactory};
pub use handle::{Joinable, TaskHandle, join_all, wait_any};
pub use histogram::Percentiles;
pub use job::Job;
pub use panic::Panic;
pub use task::{Outcome, TaskInfo};

/// For shiftwork's pool and timer only. Anything here may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::cancel::{stop_tasks, with_stop_signal};
    pub use crate::factory::{ThreadSettings, spawn_thread};
    pub use crate::handle::HasTaskHandle;
    pub use crate::histogram::Histogram;
    pub use crate::job::{Dispatch, Finished};
    pub use crate::panic::{Report, contain, contain_and_report};
    pub use crate::task::{
        Call, Context, Draft, Ending, Home, Label, QueueId, Task, WithValue, Work,
    };
    pub use crate::wait::{Patience, wait_for, wake_when_announced};
}
