//! An expression in a zone: what becomes of its matches when the clocks change.
//!
//! croner can do this too, but loses a run whose gap ends on a day that does not match.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::expression::Expression;

pub(crate) struct InZone<'a> {
    pub(crate) expression: &'a Expression,
    pub(crate) zone: TimeZone,
}

impl InZone<'_> {
    /// The first run that is later than `time`, which has whole seconds.
    pub(crate) fn run_after(&self, time: Timestamp) -> Option<Timestamp> {
        if self.expression.has_fixed_times {
            self.next_match_reached(time)
        } else {
            self.next_match_shown(time)
        }
    }

    /// The next moment at which the clock first reaches or passes a match.
    fn next_match_reached(&self, time: Timestamp) -> Option<Timestamp> {
        let mut reading = self.zone.to_datetime(time);
        loop {
            reading = self.expression.match_after(reading)?;
            let run = self.first_reached(reading)?;
            // Otherwise `time` lies in the second pass of a repeated hour.
            if run > time {
                return Some(run);
            }
        }
    }

    fn first_reached(&self, reading: DateTime) -> Option<Timestamp> {
        match self.zone.to_ambiguous_timestamp(reading).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => offset.to_timestamp(reading).ok(),
            AmbiguousOffset::Gap { after, .. } => {
                let before_the_gap = after.to_timestamp(reading).ok()?;
                Some(self.zone.following(before_the_gap).next()?.timestamp())
            }
        }
    }

    /// The next moment at which the clock shows a match.
    fn next_match_shown(&self, mut time: Timestamp) -> Option<Timestamp> {
        let mut offset = self.zone.to_offset(time);
        let mut changes = self.zone.following(time);
        loop {
            let reading = self.expression.match_after(offset.to_datetime(time))?;
            let run = offset.to_timestamp(reading).ok()?;
            let Some(change) = changes.next().filter(|change| change.timestamp() <= run) else {
                return Some(run);
            };
            // The clocks change first, so look again from there.
            offset = change.offset();
            time = change.timestamp().checked_sub(SignedDuration::from_secs(1)).ok()?;
        }
    }
}
