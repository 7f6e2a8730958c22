//! Why a push or a pop failed.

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
