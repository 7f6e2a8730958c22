//! The heap and the queue, through their public API.

#![cfg(not(shiftwork_loom))]

mod heap;
mod memory;
mod model;
mod queue;
#[path = "../../../shiftwork-blocking-queue/tests/queues/sleepers.rs"]
mod sleepers;
