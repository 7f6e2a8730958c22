//! How many threads a row uses on this machine.

use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::thread;

static COUNT: OnceLock<usize> = OnceLock::new();

/// Takes the place of the count found, if it comes before the first use.
pub(crate) fn assume(count: NonZeroUsize) {
    COUNT.set(count.get()).expect("no row has been made yet");
}

pub(crate) fn count() -> usize {
    *COUNT.get_or_init(|| thread::available_parallelism().map_or(2, NonZeroUsize::get))
}

/// Rows are stated for two cores. Those about throughput multiply their threads by this.
pub(crate) fn scale() -> usize {
    (count() / 2).max(1)
}

pub(crate) fn workers() -> usize {
    2 * scale()
}

/// As in "1 submitter, 2 workers".
pub(crate) fn describe(submitters: usize, workers: usize) -> String {
    let plural = if submitters == 1 { "" } else { "s" };
    format!("{submitters} submitter{plural}, {workers} workers")
}
