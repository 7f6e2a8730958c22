#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod heap;
mod iter;
mod order;
mod queue;
mod slab;

pub use heap::DelayHeap;
pub use iter::{Iter, TryIter};
pub use queue::DelayQueue;
pub use shiftwork_blocking_queue::{PopError, PushError};
pub use shiftwork_sync::ManualClock;
pub use slab::Key;
