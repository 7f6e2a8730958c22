//! Jobs, handles, tokens and errors, with no pool.

#![cfg(not(shiftwork_loom))]

mod api;
mod handle;
mod job;
mod support;
