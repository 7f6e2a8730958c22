//! Cancelling any number of tasks at once.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::flag::Flag;
use super::token::{CancelToken, Kind, TokenWatch};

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
pub struct CancelSource(Arc<Flag>);

impl CancelSource {
    /// Creates a source that only [`cancel`](Self::cancel) sets.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a source that is also set when `parent` is, which may be a task's token.
    ///
    /// A task's token follows the sources that the task is tied to only until that task ends.
    #[must_use]
    pub fn child_of(parent: &CancelToken) -> Self {
        let child = Self(match &parent.0 {
            Kind::Source(flag) => Flag::child_of(flag),
            Kind::Task { .. } => Flag::woken_by(|waker| TokenWatch::new(parent.clone(), waker)),
        });
        if parent.is_cancelled() {
            child.cancel();
        }
        child
    }

    /// The token that this source sets.
    #[must_use]
    pub fn token(&self) -> CancelToken {
        CancelToken(Kind::Source(Arc::clone(&self.0)))
    }

    /// Sets the token, and those of all children.
    ///
    /// From then on no task that is tied to one of them starts. This thread drops the
    /// queued ones and calls the [`on_cancel`](CancelToken::on_cancel) callbacks.
    pub fn cancel(&self) {
        self.0.set();
    }
}

impl fmt::Debug for CancelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelSource").field("is_cancelled", &self.0.latch.is_set()).finish()
    }
}

// No user code runs under its locks.
impl UnwindSafe for CancelSource {}
impl RefUnwindSafe for CancelSource {}
