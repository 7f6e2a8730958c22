//! Gets rid of items whose destructors may panic.

use std::mem;
use std::panic::{self, AssertUnwindSafe};

/// Drops every item, and then resumes the first panic, if any.
///
/// Dropping a collection instead would abort the process on a second panic.
pub(crate) fn drop_each<T>(items: impl IntoIterator<Item = T>) {
    let mut panics = items.into_iter().filter_map(|item| try_drop(item).err());
    if let Some(first) = panics.next() {
        // A payload's own destructor may panic too, with another such payload.
        panics.for_each(|payload| mem::forget(try_drop(payload)));
        panic::resume_unwind(first);
    }
}

fn try_drop<T>(value: T) -> std::thread::Result<()> {
    panic::catch_unwind(AssertUnwindSafe(|| drop(value)))
}
