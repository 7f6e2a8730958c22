//! The queues' promises, checked through the public interface with real threads.

#![cfg(not(shiftwork_loom))]

#[macro_use]
mod support;

mod api;
mod blocking;
mod futures;
#[cfg(target_os = "linux")]
mod idle;
mod memory;
mod model;
mod sleepers;
#[cfg(feature = "futures-core")]
mod streams;
mod user_code;
mod yielding;
