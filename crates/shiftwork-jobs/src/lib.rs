#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod builder;
mod error;
mod job;
mod jobs;
mod keeper;
mod observe;
mod plan;
mod record;
mod records;
mod retry;
mod rules;
mod run;
mod services;
mod status;
mod store;

pub use builder::JobsBuilder;
pub use error::{JobError, StoreError};
pub use job::JobBuilder;
pub use jobs::Jobs;
pub use observe::JobFailure;
pub use plan::every;
pub use record::JobOutcome;
pub use retry::Retry;
pub use run::JobRun;
pub use shiftwork_timer::{
    CancelToken, Cancelled, Executor, ManualClock, Terminated, WallSchedule,
};
pub use status::{JobList, JobState, JobStatus};
pub use store::{JobRow, LoadedRow, MemoryStore, Store};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No panic leaves the data under any of our locks half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
