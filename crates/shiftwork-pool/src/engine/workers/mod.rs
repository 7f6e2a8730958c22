//! The threads that run tasks: how they start, find work, sleep and leave.

mod bell;
mod chase;
pub(super) mod crew;
mod start_hook;
pub(super) mod starts;
mod worker;
