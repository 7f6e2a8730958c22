//! Locks, atomics, waiting and time for the shiftwork crates.
//!
//! This crate is internal: apart from [`ManualClock`], which the public crates
//! re-export, anything here may change in any release.
//!
//! It is the only crate that names parking_lot, std's atomics or loom. Built
//! with `--cfg shiftwork_loom` and the `loom` feature, every primitive becomes
//! its loom twin, so the models check the code that ships.

// The 64-bit types are left out below as well, so that this is the only error.
#[cfg(not(target_has_atomic = "64"))]
compile_error!("shiftwork needs 64-bit atomics, which this target does not have");

#[cfg(all(shiftwork_loom, feature = "loom"))]
pub mod model;
#[cfg(all(shiftwork_loom, feature = "loom"))]
use model::primitives;
#[cfg(not(all(shiftwork_loom, feature = "loom")))]
mod primitives;

mod parker;
mod prefetch;
mod removal;
mod slab;
mod sleepers;
mod stack;
mod steps;
mod time;
mod wakers;

pub use crossbeam_utils::CachePadded;
pub use parker::Parker;
pub use prefetch::{prefetch, prefetch_to_write};
#[cfg(shiftwork_timed_locks)]
pub use primitives::timed::time_held;
pub use primitives::{Condvar, Mutex, MutexGuard, UnsafeCell, atomic, spin, thread};
pub use removal::{drop_each, drop_payload};
pub use slab::Slab;
pub use sleepers::Sleepers;
pub use stack::stack_is_low;
#[cfg(feature = "steps")]
#[doc(hidden)]
pub use steps::steps_taken;
pub use time::{Clock, Deadline, Follower, ManualClock, Reading, Standing, Tick};
pub use wakers::{WakerKey, Wakers};

/// Atomics that order nothing, such as statistics and unique numbers.
///
/// They stay std's under loom, so they add no interleavings to a model and can
/// be `static`.
pub mod tally {
    #[cfg(target_has_atomic = "64")]
    pub use std::sync::atomic::AtomicU64;
    pub use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};
}
