#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
mod expression;
mod schedule;
mod text;
mod zone;

pub use error::ScheduleError;
pub use schedule::Schedule;
