//! What a blocked call tries before it sleeps: pause, poll, yield.
//!
//! Each step pays under one kind of load and costs under another, so the threads
//! that wait on a queue keep notes on which have paid lately. All of this only
//! saves time: a note that is lost in a race does no harm.

use std::time::Duration;

use shiftwork_sync::tally::{AtomicBool, AtomicU32, Relaxed};
use shiftwork_sync::{CachePadded, Clock, spin};

use crate::level::Level;
use crate::waiting::Need;

/// In spin hints: a few microseconds.
const LONGEST_PAUSE: usize = 128;

/// Places in the queue for each spin hint of a pause, so that a stream fills
/// about half of them meanwhile.
const PLACES_PER_HINT: usize = 8;

/// A pause has paid if it gathered an item for every so many spin hints.
const HINTS_PER_ITEM: u32 = 8;

/// Failures in a row after which pauses become rare.
const PAUSE_GRACE: u32 = 4;

/// The same for polls. It is long because two threads fall into step only
/// while both poll, so giving up early would keep polls from ever paying again.
const POLL_GRACE: u32 = 1024;

/// About a microsecond: a peer that is running answers sooner.
const POLLS: u32 = 32;

/// Enough to outlast a peer's wake-up. With fewer, two threads that hand items
/// back and forth would each be asleep by the time that the other is awake.
const YIELDS: u32 = 64;

/// A longer yield has let another thread run.
const IDLE_YIELD: Duration = Duration::from_nanos(1500);

/// After so many yields to other threads, a waiter sleeps instead. Threads that
/// only yield can share one CPU for long, but a wake-up looks for an idle one.
const TURNS_BEFORE_SLEEP: u32 = 16;

/// Sleeping and waking for every item would keep about this pace.
const SLEEPY_GAP: Duration = Duration::from_micros(5);

/// Items further apart than this are not worth staying awake for.
const TRICKLE_GAP: Duration = Duration::from_micros(150);

/// A step that keeps failing is still tried once in so many waits.
const RETRY_EVERY: u32 = 32;

/// The notes for each [`Need`].
#[derive(Default)]
pub(crate) struct Patience([CachePadded<Notes>; 2]);

#[derive(Default)]
struct Notes {
    /// Whether items came briskly during the last sleep.
    brisk: AtomicBool,
    /// Whether items came during the last fetch.
    trailing: AtomicBool,
    pausing: Gamble,
    polling: Gamble,
    turns_given: AtomicU32,
}

impl Patience {
    /// Returns once `ready` was true, or else after calling `sleep`.
    pub(crate) fn wait(
        &self,
        need: Need,
        level: &Level,
        ready: impl Fn() -> bool,
        sleep: impl FnOnce(),
    ) {
        if cfg!(shiftwork_loom) {
            return sleep();
        }
        let notes = &self.0[need as usize];
        let supplied = || level.supplied(need);
        if notes.brisk.load(Relaxed) {
            notes.let_a_batch_gather(level.capacity(), supplied);
            if ready() || notes.poll(&ready) || notes.take_turns(&ready, supplied) {
                return;
            }
        }
        let (before, ((), slept)) = (supplied(), timed(sleep));
        notes.brisk.store(keeps_pace(supplied() - before, slept, TRICKLE_GAP), Relaxed);
    }

    /// Calls `fetch`, which takes the producers' items from under their lock.
    ///
    /// A consumer that trails a stream closely never finds the queue empty, yet
    /// fetches only a few items at a time. So if items came even during the last
    /// fetch and few are there now, it pauses first.
    pub(crate) fn fetch_a_batch(&self, level: &Level, fetch: impl FnOnce()) {
        if cfg!(shiftwork_loom) {
            return fetch();
        }
        let trailing = &self.0[Need::Item as usize].trailing;
        let pause = pause_for(level.capacity());
        let too_early = trailing.load(Relaxed) && level.len() < pause as usize * PLACES_PER_HINT;
        let hints = if too_early { pause } else { 0 };
        trailing.store(gathers(hints, || level.pushed(), fetch), Relaxed);
    }
}

impl Notes {
    /// Stays off a stream's cache lines for a moment: following right behind it
    /// would cost both sides a miss for every item.
    fn let_a_batch_gather(&self, capacity: Option<usize>, supplied: impl Fn() -> u64) {
        let hints = pause_for(capacity);
        if hints != 0 {
            self.pausing.play(PAUSE_GRACE, || gathers(hints, supplied, || ()));
        }
    }

    /// For a peer that runs on another CPU.
    fn poll(&self, ready: impl Fn() -> bool) -> bool {
        self.polling.play(POLL_GRACE, || {
            (0..POLLS).any(|_| {
                spin::pause(1);
                ready()
            })
        })
    }

    /// For a peer that needs this CPU, or is about to wake.
    fn take_turns(&self, ready: impl Fn() -> bool, supplied: impl Fn() -> u64) -> bool {
        for _ in 0..YIELDS {
            let turns = self.turns_given.load(Relaxed);
            if turns >= TURNS_BEFORE_SLEEP {
                self.turns_given.store(0, Relaxed);
                break;
            }
            let before = supplied();
            let peers_kept_pace = |took| keeps_pace(supplied() - before, took, SLEEPY_GAP);
            let (may_go_on, took) = timed(|| spin::yield_to_peers(peers_kept_pace));
            if took > IDLE_YIELD {
                self.turns_given.store(turns + 1, Relaxed);
            }
            if ready() {
                return true;
            }
            if !may_go_on {
                break;
            }
        }
        false
    }
}

/// A step that is rarely tried once it keeps failing.
#[derive(Default)]
struct Gamble {
    waits_since_success: AtomicU32,
}

impl Gamble {
    /// Says whether `step` was tried and succeeded. It may fail `grace` times in a row.
    fn play(&self, grace: u32, step: impl FnOnce() -> bool) -> bool {
        let waits = self.waits_since_success.load(Relaxed);
        let won = (waits < grace || waits.is_multiple_of(RETRY_EVERY)) && step();
        self.waits_since_success.store(if won { 0 } else { waits.wrapping_add(1) }, Relaxed);
        won
    }
}

/// The length of a pause, in spin hints.
fn pause_for(capacity: Option<usize>) -> u32 {
    (capacity.unwrap_or(usize::MAX) / PLACES_PER_HINT).min(LONGEST_PAUSE) as u32
}

/// Pauses, does `work`, and says whether `supplied` grew enough to be worth the pause.
fn gathers(hints: u32, supplied: impl Fn() -> u64, work: impl FnOnce()) -> bool {
    let before = supplied();
    spin::pause(hints);
    work();
    supplied() - before > u64::from(hints / HINTS_PER_ITEM)
}

/// Whether `items`, spread over `time`, were at most `gap` apart.
fn keeps_pace(items: u64, time: Duration, gap: Duration) -> bool {
    time.as_nanos() <= gap.as_nanos() * u128::from(items.max(1))
}

fn timed<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    let clock = Clock::default();
    let start = clock.now();
    (work(), clock.now().since(start))
}

#[cfg(test)]
#[cfg(not(shiftwork_loom))]
mod tests {
    use super::*;

    #[test]
    fn failing_step_becomes_rare_until_it_succeeds() {
        let gamble = Gamble::default();
        let is_tried = |_: &u32| {
            let mut tried = false;
            assert!(!gamble.play(3, || std::mem::replace(&mut tried, true)));
            tried
        };
        assert_eq!(Vec::from_iter((0..2 * RETRY_EVERY).filter(is_tried)), [0, 1, 2, RETRY_EVERY]);
        assert!(gamble.play(3, || true));
        assert_eq!(Vec::from_iter((0..5).filter(is_tried)), [0, 1, 2]);
    }

    #[test]
    fn waiter_sleeps_when_a_brisk_stream_dries_up() {
        let (patience, mut slept) = (Patience::default(), false);
        patience.0[Need::Item as usize].brisk.store(true, Relaxed);
        patience.wait(Need::Item, &Level::new(None), || false, || slept = true);
        assert!(slept);
    }

    #[test]
    fn pace_is_the_mean_gap_between_items() {
        let micros = Duration::from_micros;
        assert!(keeps_pace(10, micros(50), micros(5)));
        assert!(!keeps_pace(10, micros(51), micros(5)));
        assert!(keeps_pace(0, micros(5), micros(5)));
    }

    #[test]
    fn pause_grows_with_the_capacity_up_to_a_limit() {
        assert_eq!([Some(1), Some(64), Some(1 << 20), None].map(pause_for), [0, 8, 128, 128]);
    }
}
