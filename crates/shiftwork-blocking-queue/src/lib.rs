#![doc = include_str!("../README.md")]

mod array;
mod budget;
mod engine;
mod error;
mod fifo;
mod futures;
mod level;
mod linked;
mod patience;
mod priority;
#[cfg(feature = "futures-core")]
mod stream;
mod traits;
mod waiters;
mod waiting;

pub use array::ArrayQueue;
pub use error::{CapacityError, PopError, PushError};
pub use linked::LinkedQueue;
pub use priority::PriorityQueue;
pub use traits::{BlockingQueue, Iter, Queue, TryIter};

/// What the `unsafe` code relies on the compiler to refuse.
///
/// A shared queue must not take items that live less long than its type says:
///
/// ```compile_fail
/// use shiftwork_blocking_queue::ArrayQueue;
/// fn shorten<'a>(queue: &'a ArrayQueue<&'static u8>) -> &'a ArrayQueue<&'a u8> { queue }
/// ```
///
/// ```compile_fail
/// use shiftwork_blocking_queue::LinkedQueue;
/// fn shorten<'a>(queue: &'a LinkedQueue<&'static u8>) -> &'a LinkedQueue<&'a u8> { queue }
/// ```
///
/// A queue must not outlive what its items borrow:
///
/// ```compile_fail,E0597
/// use shiftwork_blocking_queue::*;
/// let queue = ArrayQueue::new(1);
/// let word = String::new();
/// queue.push(&word).unwrap();
/// ```
#[cfg(doctest)]
struct Misuse;

/// A timed wait whose outcome is ignored gets a warning. With `_ =` these compile.
///
/// ```compile_fail
/// #![deny(unused_must_use)]
/// use shiftwork_blocking_queue::*;
/// ArrayQueue::new(1).push_timeout(1, std::time::Duration::ZERO);
/// ```
///
/// ```compile_fail
/// #![deny(unused_must_use)]
/// use shiftwork_blocking_queue::*;
/// ArrayQueue::<u8>::new(1).pop_timeout(std::time::Duration::ZERO);
/// ```
#[cfg(doctest)]
struct IgnoredOutcomes;
