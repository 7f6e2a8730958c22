//! Support for the tests that span crates.

mod choices;
mod watchdog;

pub use choices::{Policy, with_queue};
pub use watchdog::{Progress, eventually, watch};
