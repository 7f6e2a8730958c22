//! How a running task learns that it should stop.

use std::error::Error;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::Flag;
use crate::task::current;

/// Tells a running task that it has been asked to stop, like Java's interrupt.
///
/// A task's own token is set by [`TaskHandle::cancel`](crate::TaskHandle::cancel), by
/// `shutdown_now`, by its run limit, and by a [`CancelSource`](crate::CancelSource) that
/// it is tied to, even after the task has ended. The parts of the task's scopes and maps follow
/// it. The next task on the same thread never sees it. Nothing stops a task that does not look.
///
/// ```
/// use std::time::Duration;
/// use shiftwork_task::{CancelToken, Cancelled};
///
/// fn poll_until_cancelled(mut poll: impl FnMut()) -> Result<(), Cancelled> {
///     let token = CancelToken::current();
///     loop {
///         poll();
///         token.sleep(Duration::from_secs(5))?;
///     }
/// }
/// ```
#[derive(Clone)]
pub struct CancelToken(pub(crate) Option<Flag>);

/// Why a [`CancelToken`] was set. A token that follows another has that one's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CancelReason {
    /// A handle or a source was told to cancel, or a future or a map was dropped.
    Requested,
    /// A task passed its run limit.
    RunLimit,
    /// A pool or a timer was told to stop at once.
    ShutDown,
    /// Another part of a `try_scope` failed.
    ScopeFailed,
}

impl CancelReason {
    /// In the order of their declaration.
    pub(super) const ALL: [Self; 4] =
        [Self::Requested, Self::RunLimit, Self::ShutDown, Self::ScopeFailed];
}

impl CancelToken {
    /// The token of the task that is running on this thread. Outside a task, a
    /// token that is never set.
    #[must_use]
    pub fn current() -> Self {
        Self(current::flag())
    }

    /// Calls `clean_up` out of reach of any cancel, even by `shutdown_now`.
    ///
    /// Inside it, the [current](Self::current) token is one that is never set. So its sleeps last,
    /// and the scopes and maps that it makes run to their end if their pool still takes tasks.
    ///
    /// ```
    /// use shiftwork_task::CancelToken;
    ///
    /// fn transfer(send: impl Fn(&str)) {
    ///     if CancelToken::current().is_cancelled() {
    ///         CancelToken::shield(|| send("roll back"));
    ///     }
    /// }
    /// ```
    pub fn shield<R>(clean_up: impl FnOnce() -> R) -> R {
        current::shielded(clean_up)
    }

    /// Whether the task has been asked to stop.
    #[must_use]
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.reason().is_some()
    }

    /// What set the token first, if anything has.
    #[must_use]
    #[inline]
    pub fn reason(&self) -> Option<CancelReason> {
        self.0.as_ref()?.reason()
    }

    /// [`is_cancelled`](Self::is_cancelled), for use with `?`.
    ///
    /// # Errors
    ///
    /// If the task has been asked to stop.
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }
}

/// Whether anything could set `token` without setting `other`.
#[must_use]
pub fn adds_to(token: &CancelToken, other: &CancelToken) -> bool {
    token.0.as_ref().is_some_and(|it| !other.0.as_ref().is_some_and(|other| it.is(other)))
}

/// A token that is set when either is. Scopes nest, so it is `one` itself where that will do.
#[must_use]
pub fn either(one: &CancelToken, other: &CancelToken) -> CancelToken {
    CancelToken(match (&one.0, &other.0) {
        (Some(one), Some(other)) if !one.is_at_or_just_below(other) => {
            Some(Flag::child_of([one, other]))
        }
        (one, other) => one.as_ref().or(other.as_ref()).cloned(),
    })
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").field("reason", &self.reason()).finish()
    }
}

// A token only reads flags.
impl UnwindSafe for CancelToken {}
impl RefUnwindSafe for CancelToken {}

/// The running task has been asked to stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the task was cancelled")
    }
}

impl Error for Cancelled {}
