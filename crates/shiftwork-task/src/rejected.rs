//! A refusal, with the work that it gives back.

use std::error::Error;
use std::panic::AssertUnwindSafe;
use std::{fmt, io};

use shiftwork_sync::Mutex;

use crate::error::{DropReason, RejectReason, TaskError};
use crate::job::Job;

/// A refusal, which gives the work back.
pub struct Rejected<T = Job> {
    /// The mutex only makes the error `Sync`, whatever it carries.
    work: AssertUnwindSafe<Mutex<T>>,
    reason: RejectReason,
    cause: Option<AssertUnwindSafe<io::Error>>,
}

impl<T> Rejected<T> {
    /// Refuses `work`.
    pub fn new(work: T, reason: RejectReason) -> Self {
        Self { work: AssertUnwindSafe(Mutex::new(work)), reason, cause: None }
    }

    /// Refuses `work` because starting a thread failed with `cause`.
    pub fn no_thread(work: T, cause: io::Error) -> Self {
        Self { cause: Some(AssertUnwindSafe(cause)), ..Self::new(work, RejectReason::NoThread) }
    }

    /// Why the work was refused.
    pub fn reason(&self) -> RejectReason {
        self.reason
    }

    /// What starting a thread failed with, if that is the reason.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.cause.as_deref()
    }

    /// The work that was refused.
    pub fn into_inner(self) -> T {
        self.work.0.into_inner()
    }

    /// The same refusal around another value. `map(drop)` gives an error that
    /// can be sent anywhere, whatever the work borrows.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Rejected<U> {
        Rejected {
            cause: self.cause,
            ..Rejected::new(convert(self.work.0.into_inner()), self.reason)
        }
    }
}

impl<T> fmt::Debug for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected")
            .field("reason", &self.reason)
            .field("io_error", &self.io_error())
            .finish_non_exhaustive()
    }
}

impl<T> fmt::Display for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task rejected: {}", self.reason)?;
        self.io_error().map_or(Ok(()), |cause| write!(f, ": {cause}"))
    }
}

impl<T> Error for Rejected<T> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.io_error().map(|cause| cause as _)
    }
}

/// Drops the refused work. The kind is as for a [`TaskError`], and `downcast` gives a
/// `Rejected<()>`.
impl<T> From<Rejected<T>> for io::Error {
    fn from(rejected: Rejected<T>) -> Self {
        Self::new(rejected.reason.io_kind(), rejected.map(drop))
    }
}

/// Drops the refused work, so that `?` can pass on refusals and failures alike.
impl<T> From<Rejected<T>> for TaskError {
    fn from(rejected: Rejected<T>) -> Self {
        Self::Dropped(DropReason::Rejected(rejected.reason))
    }
}
