//! The timer, through its public API.

#![cfg(not(shiftwork_loom))]

mod cancel;
mod executor;
mod memory;
#[cfg(feature = "metrics")]
mod metrics;
mod model;
mod one_shot;
mod panics;
mod repeating;
mod rig;
mod shutdown;
#[cfg(feature = "tracing")]
mod span_chains;
mod thread;
mod token;
#[cfg(feature = "tracing")]
mod tracing;
