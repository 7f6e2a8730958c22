//! The pool, through its public API.

#![cfg(not(shiftwork_loom))]

mod admission;
mod api;
mod awaiting;
mod batched;
mod cancelling;
mod deadlines;
mod endings;
mod factories;
mod failing;
mod growth;
mod handles;
mod hooks;
mod lanes;
mod map;
#[cfg(feature = "metrics")]
mod metrics;
mod order;
mod panics;
mod policies;
mod progress;
mod queues;
mod resources;
mod rig;
mod saturation;
mod scope;
mod sets;
mod shutdown;
mod sizing;
mod slow_tasks;
#[cfg(feature = "tracing")]
mod tracing;
mod watching;
mod worker_local;
