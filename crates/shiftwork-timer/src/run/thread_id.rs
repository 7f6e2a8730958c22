//! Telling threads apart.

use std::cell::Cell;

use shiftwork_sync::tally::{AtomicU64, Relaxed};

/// Unlike std's, it can be read in a thread-local's destructor and in a model. It is never 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadId(pub(crate) u64);

impl ThreadId {
    pub(crate) fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        shiftwork_sync::thread_local! {
            static ID: Cell<Option<ThreadId>> = Cell::new(None);
        }
        ID.with(|cell| {
            let id = cell.get().unwrap_or_else(|| Self(NEXT.fetch_add(1, Relaxed)));
            cell.set(Some(id));
            id
        })
    }
}
