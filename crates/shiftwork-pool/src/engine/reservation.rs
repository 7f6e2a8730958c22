//! A thread that has been counted, and must now be started.

use crate::backlog::NodeId;

#[must_use]
pub(super) struct Reservation {
    pub(super) number: u64,
    pub(super) above_core: bool,
    /// The entry to give back if the thread does not start.
    pub(super) first_entry: Option<NodeId>,
}

impl Reservation {
    /// For an entry whose submitter has been told that it is accepted.
    pub(super) fn keeping_its_entry(self) -> Self {
        Self { first_entry: None, ..self }
    }
}
