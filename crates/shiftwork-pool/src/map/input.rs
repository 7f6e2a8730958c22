//! A map's input, and how long it keeps a ready result waiting.

use std::time::{Duration, Instant};

/// How long the input may keep a result that is ready from being yielded.
const SLOW: Duration = Duration::from_millis(1);

pub(super) struct Input<I: ?Sized> {
    /// How long it took over its last item.
    last_pull: Duration,
    /// How long it has taken since a result was asked for.
    delay: Duration,
    pub(super) items: I,
}

impl<I> Input<I> {
    pub(super) fn new(items: I) -> Self {
        Self { last_pull: Duration::ZERO, delay: Duration::ZERO, items }
    }
}

impl<I: Iterator + ?Sized> Input<I> {
    /// Starts to count the delay. After a slow item, the next is expected to be slow too.
    pub(super) fn start_round(&mut self) {
        self.delay = if self.last_pull > SLOW { self.last_pull } else { Duration::ZERO };
    }

    pub(super) fn is_slow(&self) -> bool {
        self.delay > SLOW
    }

    /// Gives `take` up to `count` items, or fewer if they come slowly.
    pub(super) fn pull(&mut self, count: usize, mut take: impl FnMut(I::Item)) {
        let started_at = Instant::now();
        let (mut asked_at, mut taken_at, enough_at) = (started_at, started_at, started_at + SLOW);
        for item in (&mut self.items).take(count) {
            take(item);
            asked_at = std::mem::replace(&mut taken_at, Instant::now());
            if taken_at > enough_at {
                break;
            }
        }
        if taken_at > started_at {
            self.last_pull = taken_at - asked_at;
            self.delay += taken_at - started_at;
        }
    }
}
