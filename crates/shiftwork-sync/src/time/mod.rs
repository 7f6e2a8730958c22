//! Time as integers, from the system's monotonic clock or from a manual one.

mod clock;
mod manual;
mod tick;

pub use clock::Clock;
pub use manual::{Follower, ManualClock, Standing};
pub(crate) use tick::origin_before;
pub use tick::{Deadline, Reading, Tick};
