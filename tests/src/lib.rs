//! Support for the tests that span crates.

mod choices;
#[cfg(doctest)]
mod compile_fail;
#[cfg(any(test, doctest))]
mod manual;
mod wakes;
mod watchdog;

pub use choices::{GROWTHS, Policy, pick, with_queue};
pub use wakes::Wakes;
pub use watchdog::{Progress, eventually, step_limit, watch};
