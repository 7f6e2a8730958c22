//! How a task that returns says that its run has failed.

use std::cell::Cell;

use crate::info::{Ending, Outcome};

shiftwork_sync::thread_local! {
    static IS_MARKED: Cell<bool> = Cell::new(false);
}

/// Says that the run of the current task has failed, although it returns.
///
/// Its handle still gets what it returns, and it counts as `completed`. It also counts as
/// `failed`, hooks see [`Outcome::Failed`], and an adaptive pool does not take it for throughput.
/// Outside a task this does nothing.
///
/// ```
/// fn save(text: &str) {
///     if std::fs::write("/no/such/folder/notes.txt", text).is_err() {
///         shiftwork_task::mark_failed();
///     }
/// }
/// ```
pub fn mark_failed() {
    IS_MARKED.with(|mark| mark.set(true));
}

/// Whether the current task has called [`mark_failed`] in this run. It is for code that wraps a task.
#[must_use]
pub fn is_marked_failed() -> bool {
    IS_MARKED.with(Cell::get)
}

/// Keeps the mark of one run apart from that of the task in which it nests.
#[derive(Debug)]
#[must_use]
pub struct FailureMark {
    outer: bool,
}

impl FailureMark {
    /// Call it just before a task's code.
    #[inline]
    pub fn begin() -> Self {
        Self { outer: IS_MARKED.with(|mark| mark.replace(false)) }
    }

    /// Call it just after, with whether that returned.
    #[inline]
    pub fn end(self, has_returned: bool) -> Ending {
        let is_marked = IS_MARKED.with(|mark| mark.replace(self.outer));
        Ending::Ran(match (has_returned, is_marked) {
            (true, false) => Outcome::Completed,
            (true, true) => Outcome::Failed,
            (false, _) => Outcome::Panicked,
        })
    }
}
