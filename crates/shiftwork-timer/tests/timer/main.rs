//! The timer, through its public API.

#![cfg(not(shiftwork_loom))]

mod cancel;
mod control;
mod custom;
mod executor;
mod jitter;
mod listing;
mod memory;
#[cfg(feature = "metrics")]
mod metrics;
mod model;
mod one_shot;
mod owed;
mod panics;
mod repeating;
mod rig;
mod shutdown;
#[cfg(feature = "tracing")]
mod span_chains;
mod terminated;
mod thread;
mod timed_shutdown;
mod token;
#[cfg(feature = "tracing")]
mod tracing;
mod wall_clock;
