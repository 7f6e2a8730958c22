#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod clock_changes;
mod dialect;
mod error;
mod expression;
mod field;
mod line;
mod schedule;
mod text;
mod zone;

pub use error::ScheduleError;
pub use schedule::Schedule;
