//! Jobs, handles, tokens and errors, with no pool.

#![cfg(not(shiftwork_loom))]

mod api;
mod cancel;
mod handle;
mod job;
mod set;
mod support;
