#![doc = include_str!("../README.md")]

mod cancel;
mod context;
mod draft;
mod error;
mod executor;
mod exits;
mod factory;
mod failure;
mod handle;
mod histogram;
mod info;
mod job;
mod panic;
mod rejected;
mod set;
mod task;
mod until_end;
mod wait;
mod work;
mod worker_local;

pub use cancel::{
    CancelReason, CancelSource, CancelToken, Cancelled, OnCancelGuard, WhenCancelled,
};
pub use error::{ConfigError, DropReason, RejectReason, TaskError};
pub use executor::{Executor, ExecutorEnd};
pub use exits::Terminated;
pub use factory::{NewThread, ThreadFactory, ThreadPriority};
pub use failure::{is_marked_failed, mark_failed};
pub use handle::{Joinable, TaskHandle, join_all, wait_any};
pub use histogram::Percentiles;
pub use info::{Outcome, TaskInfo};
pub use job::Job;
pub use panic::Panic;
pub use rejected::Rejected;
pub use set::TaskSet;
pub use worker_local::WorkerLocal;

/// For shiftwork's pool and timer only. Anything here may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::cancel::{Wakeups, adds_to, count_sharers, either, set_source};
    pub use crate::context::Context;
    pub use crate::draft::{Draft, result_sender};
    pub use crate::exits::Exits;
    pub use crate::factory::{ThreadSettings, at_usual_priority, spawn_thread};
    pub use crate::failure::FailureMark;
    pub use crate::handle::HasTaskHandle;
    pub use crate::histogram::Histogram;
    pub use crate::info::{Describe, Ending, Label};
    pub use crate::job::{Closure, Dispatch};
    pub use crate::panic::{PanicHandler, Report, contain, contain_and_report, with_task_name};
    pub use crate::set::JoinInSteps;
    pub use crate::task::current::{task as current_task, with_token};
    pub use crate::task::{Finished, Help, Lease, Need, Owner, ResultSender, Task};
    pub use crate::until_end::UntilEnd;
    pub use crate::wait::{EndWatch, SpinHabit, block_until, expire_overdue, help, wait_for};
    pub use crate::work::{Call, WithValue, Work};
    pub use crate::worker_local::{drop_dead_states, host_states};
}
