#![doc = include_str!("../README.md")]

mod array;
mod engine;
mod error;
mod fifo;
mod iter;
mod level;
mod linked;
mod patience;
mod priority;
mod removal;
mod traits;
mod waiting;

pub use array::ArrayQueue;
pub use error::{CapacityError, PopError, PushError};
pub use iter::{Iter, TryIter};
pub use linked::LinkedQueue;
pub use priority::PriorityQueue;
pub use traits::{BlockingQueue, Queue};
