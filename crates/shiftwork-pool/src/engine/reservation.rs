//! A thread that has been counted, and must now be started.

use crate::backlog::{NodeId, Sorted, Stage};

#[must_use]
pub(super) struct Reservation {
    pub(super) number: u64,
    pub(super) above_core: bool,
    pub(super) first_entry: Option<FirstEntry>,
    /// Whether that goes back to its submitter if the thread does not start.
    pub(super) gives_entry_back: bool,
    /// One more than the threads before it in this place, whose start hooks panicked.
    pub(super) attempt: u32,
}

/// The entry that a thread was reserved for.
#[derive(Clone, Copy)]
pub(super) struct FirstEntry {
    pub(super) node: NodeId,
    pub(super) thread: u64,
}

impl FirstEntry {
    /// Its node, unless it has left the backlog.
    pub(super) fn find(self, sorted: &Sorted) -> Option<NodeId> {
        let stage = sorted.nodes.get(self.node)?.stage;
        matches!(stage, Stage::Promised { thread, .. } if thread == self.thread)
            .then_some(self.node)
    }
}

impl Reservation {
    /// For an entry whose submitter has been told that it is accepted.
    pub(super) fn keeping_its_entry(self) -> Self {
        Self { gives_entry_back: false, ..self }
    }
}
