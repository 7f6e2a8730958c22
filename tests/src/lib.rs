//! Support for the tests that span crates.

mod choices;
#[cfg(doctest)]
mod manual;
mod watchdog;

pub use choices::{Policy, with_queue};
pub use watchdog::{Progress, eventually, watch};
