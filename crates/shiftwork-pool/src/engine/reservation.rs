//! A thread that has been counted, and must now be started.

use shiftwork_backlog::Place;

#[must_use]
pub(super) struct Reservation {
    pub(super) number: u64,
    pub(super) above_core: bool,
    /// The entry that it is for, which goes back to its submitter if the thread does not start.
    pub(super) first_entry: Option<Place>,
    /// One more than the threads before it in this place, whose start hooks panicked.
    pub(super) attempt: u32,
}
