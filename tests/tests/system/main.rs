//! The whole library, through the facade.

#![cfg(not(shiftwork_loom))]

mod pool;
mod traces;
