//! What can go wrong, and how errors and panics become text.

use std::error::Error;
use std::panic::{self, AssertUnwindSafe};
use std::{fmt, iter, mem};

use shiftwork_timer::Cancelled;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// In bytes. More would only make each write of a record slow.
const LONGEST_TEXT: usize = 2000;

/// Why a call on [`Jobs`](crate::Jobs) did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobError {
    /// There is a job of this name already.
    Duplicate(String),
    /// This process has no job of this name.
    Unknown(String),
    /// A name, a schedule or a setting cannot be used, as the text explains.
    Invalid(String),
    /// The jobs have been shut down, or their executor has.
    ShutDown,
    /// A thread could not be started, for this reason.
    NoThread(String),
    /// The store failed.
    Store(StoreError),
    /// A shutdown left these jobs with a run that had not ended, or is not recorded.
    Unfinished(Vec<String>),
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Duplicate(name) => write!(f, "there is already a job named {name:?}"),
            Self::Unknown(name) => write!(f, "there is no job named {name:?}"),
            Self::Invalid(text) | Self::NoThread(text) => f.write_str(text),
            Self::ShutDown => f.write_str("the jobs have been shut down, or their executor has"),
            Self::Store(error) => error.fmt(f),
            Self::Unfinished(names) => write!(f, "these jobs did not end in time: {names:?}"),
        }
    }
}

impl Error for JobError {}

impl From<StoreError> for JobError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// Why a store could not be opened, read or written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError(String);

impl StoreError {
    /// An error that prints as `what`, and then `cause` with its sources.
    pub fn new(what: impl fmt::Display, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(format!("{what}: {}", describe(&*cause.into())))
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for StoreError {}

/// An error with its sources, but for those that its message already repeats.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    // An error can be its own source.
    const MOST_SOURCES: usize = 32;
    let mut text = error.to_string();
    for source in iter::successors(error.source(), |&it| it.source()).take(MOST_SOURCES) {
        let source = source.to_string();
        if !text.ends_with(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}

/// Makes `text` fit every store: short, and without the NUL that PostgreSQL refuses.
pub(crate) fn storable(text: &str) -> String {
    let fits = |&(at, letter): &(usize, char)| at + letter.len_utf8() <= LONGEST_TEXT;
    let kept = String::from_iter(text.char_indices().take_while(fits).map(|(_, letter)| letter));
    let mark = if kept.len() < text.len() { "…" } else { "" };
    kept.replace('\0', "\u{fffd}") + mark
}

/// Calls user code, and describes its panic.
pub(crate) fn contain<T>(user_code: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(user_code)).map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let text = match owned.or_else(|| payload.downcast_ref::<&str>().copied()) {
            Some(message) => format!("panicked: {message}"),
            None if payload.is::<Cancelled>() => Cancelled.to_string(),
            None => "panicked".to_owned(),
        };
        // The payload's destructor may panic too, and so may that panic's.
        _ = panic::catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(mem::forget);
        text
    })
}
