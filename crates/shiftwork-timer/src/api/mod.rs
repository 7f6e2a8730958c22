//! What users hold and call.

pub(crate) mod builder;
pub(crate) mod handle;
pub(crate) mod listing;
pub(crate) mod report;
pub(crate) mod scheduled_task;
pub(crate) mod scheduler;
pub(crate) mod stats;
pub(crate) mod task_builder;
pub(crate) mod timer;
pub(crate) mod timer_run;
