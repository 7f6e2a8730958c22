//! Support for the tests that span crates.

mod watchdog;

pub use watchdog::{Progress, eventually, watch};
