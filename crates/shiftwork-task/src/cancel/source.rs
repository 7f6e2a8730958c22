//! Cancelling any number of tasks at once.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::{CancelReason, CancelToken, Flag, Wakeups};

/// Sets a [`CancelToken`], to which any number of tasks can be tied.
///
/// ```
/// use shiftwork_task::CancelSource;
///
/// let service = CancelSource::new();
/// let request = CancelSource::child_of(&service.token());
/// service.cancel();
/// assert!(request.token().is_cancelled());
/// ```
///
/// Clones set the same token, and dropping one sets nothing. A source keeps nothing
/// of the tasks and children that have ended.
#[derive(Clone, Default)]
pub struct CancelSource(Flag);

impl CancelSource {
    /// Creates a source that only [`cancel`](Self::cancel) sets.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a source that is also set when `parent` is, which may be a task's token.
    #[must_use]
    pub fn child_of(parent: &CancelToken) -> Self {
        Self(Flag::child_of(&parent.0))
    }

    /// The token that this source sets.
    #[must_use]
    pub fn token(&self) -> CancelToken {
        CancelToken(Some(self.0.clone()))
    }

    /// Sets the token, and those of all children.
    ///
    /// From then on no task that is tied to one of them starts. This thread drops the
    /// queued ones and calls the [`on_cancel`](CancelToken::on_cancel) callbacks.
    pub fn cancel(&self) {
        // There is no handler to tell of a panic, and the panic hook has shown it.
        set_source(self, CancelReason::Requested).wake(&drop);
    }
}

/// How many sources, tokens and children share the flag of `source`. It orders nothing.
#[inline]
#[must_use]
pub fn count_sharers(source: &CancelSource) -> usize {
    source.0.count_sharers()
}

/// Sets the tokens of `source` and its children. It runs no user code, so a lock may be held.
pub fn set_source(source: &CancelSource, reason: CancelReason) -> Wakeups {
    source.0.set(reason)
}

impl fmt::Debug for CancelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelSource").field("reason", &self.0.reason()).finish()
    }
}

// No user code runs under its locks.
impl UnwindSafe for CancelSource {}
impl RefUnwindSafe for CancelSource {}
