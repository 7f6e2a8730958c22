//! The whole library, through the facade.

#![cfg(not(shiftwork_loom))]

mod combinations;
mod front_door;
mod pool;
mod soak;
mod traces;
