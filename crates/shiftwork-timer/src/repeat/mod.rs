//! When a task runs next, and the tasks that run more than once.

pub(crate) mod jitter;
pub(crate) mod periodic;
pub(crate) mod repeating;
pub(crate) mod rhythm;
pub(crate) mod timing;
