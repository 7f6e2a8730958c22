//! Text as people type and save it.

use crate::error::ScheduleError;

/// Room for every value of every field, listed one by one.
const MAX_BYTES: usize = 1000;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The words of `text`. An error calls the text `what`.
pub(crate) fn words<'a>(text: &'a str, what: &str) -> Result<Vec<&'a str>, ScheduleError> {
    let bytes = text.len();
    if bytes > MAX_BYTES {
        let message =
            format!("the {what} is too long: {bytes} bytes, and the limit is {MAX_BYTES}");
        return Err(ScheduleError(message));
    }
    let words: Vec<_> = text.trim_start_matches(BYTE_ORDER_MARK).split_whitespace().collect();
    if words.is_empty() {
        return Err(ScheduleError(format!("the {what} is empty")));
    }
    Ok(words)
}
