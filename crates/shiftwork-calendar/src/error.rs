//! Why a schedule was refused.

use std::error::Error;
use std::fmt;

/// A cron expression or a zone that cannot be used.
///
/// The message is one line for whoever typed the text, and names the field and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScheduleError(pub(crate) String);

impl fmt::Display for ScheduleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for ScheduleError {}
