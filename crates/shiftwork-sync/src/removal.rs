//! Gets rid of items whose destructors may panic.

use std::any::Any;
use std::mem;
use std::panic::{self, AssertUnwindSafe};

type Payload = Box<dyn Any + Send>;

/// How many payloads in a row may panic when dropped, before the next is leaked.
const LONGEST_CHAIN: usize = 4;

/// Drops every item, and then resumes the first panic, if any.
///
/// Dropping a collection instead would abort the process on a second panic.
pub fn drop_each<T>(items: impl IntoIterator<Item = T>) {
    let mut panics = items.into_iter().filter_map(|item| try_drop(item).err());
    if let Some(first) = panics.next() {
        panics.for_each(drop_payload);
        panic::resume_unwind(first);
    }
}

/// Drops a panic's payload, whose destructor may panic with another such payload, without end.
pub fn drop_payload(payload: Payload) {
    mem::forget((0..LONGEST_CHAIN).try_fold(payload, |payload, _| try_drop(payload).err()));
}

fn try_drop<T>(value: T) -> Result<(), Payload> {
    panic::catch_unwind(AssertUnwindSafe(|| drop(value)))
}
