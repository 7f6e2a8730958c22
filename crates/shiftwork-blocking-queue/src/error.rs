//! Why a push, a pop or a constructor failed.

use std::error::Error;
use std::fmt;

/// A push failed. Every variant gives the item back.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PushError<T> {
    /// There is no room now.
    Full(T),
    /// No room came within the time-out.
    TimedOut(T),
    /// The queue is closed.
    Closed(T),
    /// The item would not fit even in the empty queue.
    TooLarge(T),
}

impl<T> PushError<T> {
    /// The item that was not queued.
    pub fn into_inner(self) -> T {
        match self {
            Self::Full(item) | Self::TimedOut(item) | Self::Closed(item) | Self::TooLarge(item) => {
                item
            }
        }
    }

    /// The same error around another value, for a queue that wraps another.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> PushError<U> {
        match self {
            Self::Full(item) => PushError::Full(convert(item)),
            Self::TimedOut(item) => PushError::TimedOut(convert(item)),
            Self::Closed(item) => PushError::Closed(convert(item)),
            Self::TooLarge(item) => PushError::TooLarge(convert(item)),
        }
    }
}

impl<T> fmt::Debug for PushError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::TimedOut(_) => "TimedOut(..)",
            Self::Closed(_) => "Closed(..)",
            Self::TooLarge(_) => "TooLarge(..)",
        })
    }
}

impl<T> fmt::Display for PushError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "the queue is full",
            Self::TimedOut(_) => "timed out waiting for room in the queue",
            Self::Closed(_) => "the queue is closed",
            Self::TooLarge(_) => "the item is too large for the queue",
        })
    }
}

impl<T> Error for PushError<T> {}

/// A pop found no item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PopError {
    /// There is no item now.
    Empty,
    /// No item came within the time-out.
    TimedOut,
    /// The queue is closed and empty, so no item will ever come.
    Closed,
}

impl fmt::Display for PopError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "the queue is empty",
            Self::TimedOut => "timed out waiting for an item",
            Self::Closed => "the queue is closed and empty",
        })
    }
}

impl Error for PopError {}

/// A queue cannot have the capacity that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CapacityError {
    /// The capacity is 0, so no item would ever fit.
    Zero,
    /// Memory for this many items cannot be allocated.
    CannotAllocate(usize),
}

impl CapacityError {
    pub(crate) fn check_nonzero(capacity: usize) -> Result<usize, Self> {
        if capacity == 0 { Err(Self::Zero) } else { Ok(capacity) }
    }

    /// How a short constructor fails.
    #[track_caller]
    pub(crate) fn or_panic<Q>(queue: Result<Q, Self>) -> Q {
        match queue {
            Ok(queue) => queue,
            Err(error) => panic!("{error}"),
        }
    }
}

impl fmt::Display for CapacityError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Zero => f.write_str("a queue's capacity must be at least 1, not 0"),
            Self::CannotAllocate(capacity) => {
                write!(f, "cannot allocate a queue with a capacity of {capacity} items")
            }
        }
    }
}

impl Error for CapacityError {}
