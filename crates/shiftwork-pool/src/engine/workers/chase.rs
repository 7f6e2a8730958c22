//! How long a worker that has caught up with a stream of entries lets the submitter get ahead.
//!
//! Without a pause the two would fight over the submitters' lock for every entry.

use std::mem;
use std::time::Duration;

/// A shorter queue holds too small a batch to repay a pause.
const LONG_QUEUE: usize = 8;

/// A pause that gathers fewer entries was lost: the submitter is slow, or waits for results.
const GOOD_BATCH: usize = 5;

/// An entry in a lane takes about so many times as long to submit, and so counts for as many.
pub(crate) const LANE_WEIGHT: usize = 4;

const LONGEST_BACKOFF: u8 = 63;

#[derive(Default)]
pub(crate) struct Chase {
    /// Zero unless the last look found a stream.
    pause: Duration,
    has_paused: bool,
    /// It doubles with each pause that was lost, and half as many looks then go without one.
    backoff: u8,
    skips: u8,
}

impl Chase {
    /// The pause to make before the next look at the submitters' side, if any.
    #[inline]
    pub(crate) fn take_pause(&mut self) -> Option<Duration> {
        let pause = Some(self.pause).filter(|pause| !pause.is_zero() && self.skips == 0);
        self.has_paused |= pause.is_some();
        pause
    }

    /// Notes a look that found `batch` entries, in a queue with room for `capacity`.
    #[inline]
    pub(crate) fn found(&mut self, batch: usize, capacity: usize) {
        self.skips = self.skips.saturating_sub(1);
        if mem::take(&mut self.has_paused) {
            let longer = (self.backoff * 2 + 1).min(LONGEST_BACKOFF);
            self.backoff = if batch >= GOOD_BATCH { 0 } else { longer };
            self.skips = self.backoff / 2;
        }
        // The submitter should not fill the queue meanwhile.
        let nanos = (1000 + 100 * batch.min(30)).min(capacity.saturating_mul(20));
        self.pause = Duration::from_nanos(if capacity < LONG_QUEUE { 0 } else { nanos as u64 });
    }

    #[inline]
    pub(crate) fn end(&mut self) {
        self.pause = Duration::ZERO;
    }
}

#[test]
fn pauses_go_on_only_while_they_gather_entries() {
    let pauses = |batch, capacity| {
        let mut chase = Chase::default();
        let look = |_: &u32| {
            chase.found(batch, capacity);
            chase.take_pause().is_some()
        };
        (0..1000).filter(look).count()
    };
    assert_eq!(pauses(GOOD_BATCH, usize::MAX), 1000);
    assert!((20..50).contains(&pauses(GOOD_BATCH - 1, usize::MAX)));
    assert_eq!(pauses(GOOD_BATCH, LONG_QUEUE - 1), 0);
}
