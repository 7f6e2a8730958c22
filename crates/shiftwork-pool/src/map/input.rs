//! A map's input, and how long it keeps a ready result waiting.

use std::time::Duration;

use shiftwork_sync::Clock;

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
        let clock = Clock::default();
        let mut asked_at = clock.now();
        let enough_at = asked_at.after(SLOW);
        for item in (&mut self.items).take(count) {
            take(item);
            let now = clock.now();
            self.last_pull = now.since(std::mem::replace(&mut asked_at, now));
            self.delay += self.last_pull;
            if now > enough_at {
                break;
            }
        }
    }
}
