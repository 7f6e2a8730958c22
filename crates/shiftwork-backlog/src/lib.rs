#![doc = include_str!("../README.md")]
//!
//! # Two halves
//!
//! Submitters add to the [`Inbox`] and workers take from the [`Outbox`], each under a lock of
//! its own, for as long as that needs no decision. All else is done on a [`Backlog`], which
//! borrows both. Each such use begins with [`Backlog::catch_up`], and ends with
//! [`Backlog::hand_out`] and then [`Backlog::reopen`].
//!
//! ```text
//! waiting ──room, or its lane's turn──▶ queued ──a worker is free──▶ promised ──▶ taken
//! ```
//!
//! A queued entry in no lane lies in the *stream* of its priority, which is only a row of
//! batches. Every other entry is *sorted*: it is a node, which can be found and taken out in
//! logarithmic time. A cancel, an expiry or a promise first sorts the head of a stream. In a long
//! lane, entries that nobody can look for share the node of the one ahead of them.
//!
//! # Invariants
//!
//! [`Backlog::check`] holds the structures to these, after `reopen`.
//!
//! 1. A node is on exactly one list: the promised ones, or a queue of its lane and priority.
//!    Every count and index is what those lists and the streams add up to.
//! 2. No more entries are promised than workers are free. While fewer are, nothing that is
//!    sorted or waiting could start. Where a single stream is all there is, its first entries
//!    count as promised without being moved.
//! 3. No waiter could be queued, so the room that a newcomer finds is of no use to them.
//! 4. A lane's running and promised entries are at most its cap, and a lane with no entry
//!    in any stage does not exist.
//! 5. The inbox promises no more room than there is, and takes an entry that could pass another
//!    only while every free worker has its own.
//!
//! Among the entries of one priority in no lane, the sorted ones are older than those in the stream.
//!
//! Nothing here drops an entry, a waiter or a helper: whatever leaves is returned.

#![forbid(unsafe_code)]
#![allow(missing_debug_implementations, reason = "what it holds need not have one")]
#![allow(clippy::result_large_err, reason = "a refused entry goes back to its submitter")]

mod backlog;
mod check;
mod entry;
mod foreign;
mod lanes;
mod list;
mod outbox;
mod shedding;
mod sorted;
mod stream;

pub use backlog::{Backlog, Counts, Found, LaneCounts, Opening, Room, Settings, Standing};
pub use entry::{Cargo, Entry, Notice, Now, Removed, Stamp, Taken, Work};
pub use foreign::{ForeignQueue, Refusal};
pub use lanes::{Lane, LaneLimits, Seat};
pub use outbox::Outbox;
pub use shedding::Shedder;
pub use sorted::{Place, Stage};
pub use stream::{Inbox, SureRoom};

/// Whether users of a backlog should call [`Backlog::check`] as they go. Only tests set it.
pub const IS_CHECKED: bool = cfg!(feature = "check");
