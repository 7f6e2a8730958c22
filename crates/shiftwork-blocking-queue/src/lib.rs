//! Fast blocking queues for many producers and consumers.

mod error;
mod traits;

pub use error::{PopError, PushError};
pub use traits::Queue;
