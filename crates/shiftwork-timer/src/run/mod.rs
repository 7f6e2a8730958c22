//! The timer's thread, and a due run's way from the agenda to its end.

pub(crate) mod firing;
pub(crate) mod offering;
pub(crate) mod slack;
pub(crate) mod streak;
pub(crate) mod thread;
pub(crate) mod thread_id;
