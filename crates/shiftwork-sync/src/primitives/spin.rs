//! Bounded busy-waiting. It only saves time: every caller can also sleep.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Polls between two yields: about a microsecond.
const POLLS_PER_YIELD: u32 = 48;

/// A yield this long gave a whole time slice to another thread.
const SLOW_YIELD: Duration = Duration::from_micros(500);

/// At most this many times the length of a slow yield must pass before the next yield,
/// which bounds the share of time that a crowded machine loses to them.
const LONGEST_BAN: u32 = 32;

/// A time without yields, after one that was slow.
#[derive(Clone, Copy)]
struct Ban {
    end: Instant,
    factor: u32,
}

impl Ban {
    /// A lone slow yield bans nothing: a virtual machine's host can stop it at any moment. Only
    /// a rival on this CPU makes the very next ones slow too.
    fn after(last: Option<Self>, start: Instant, took: Duration) -> Self {
        let took_at_most = took.min(Duration::from_millis(10));
        let repeated =
            last.filter(|last| start.saturating_duration_since(last.end) < took_at_most / 2);
        let factor = repeated.map_or(0, |last| (last.factor * 4).clamp(2, LONGEST_BAN));
        Self { end: start + took + took_at_most * factor, factor }
    }
}

crate::thread_local! {
    static LAST_BAN: Cell<Option<Ban>> = Cell::new(None);
}

/// Burns `rounds` spin hints, of 10 to 50 ns each, without touching memory.
#[inline]
pub fn pause(rounds: u32) {
    for _ in 0..rounds {
        std::hint::spin_loop();
    }
}

/// Offers the CPU to another thread. Returns false if the caller should sleep
/// instead of yielding again.
///
/// Beside a thread that never sleeps, a yield costs a whole time slice, while
/// a sleeper is woken ahead of that thread.
pub fn yield_now() -> bool {
    yield_to_peers(|_| false)
}

/// Like [`yield_now`], for a thread that shares its work with others. A slow
/// yield is no loss if they `made_good_use` of the time that it took.
pub fn yield_to_peers(made_good_use: impl FnOnce(Duration) -> bool) -> bool {
    let before = Instant::now();
    if LAST_BAN.with(Cell::get).is_some_and(|ban| before < ban.end) {
        return false;
    }
    std::thread::yield_now();
    let took = before.elapsed();
    let wasted = took > SLOW_YIELD && !made_good_use(took);
    if wasted {
        LAST_BAN.with(|ban| ban.set(Some(Ban::after(ban.get(), before, took))));
    }
    !wasted
}

/// Polls `ready` for about `budget`, and says whether it came true.
///
/// It yields between polls, in case the awaited thread needs this CPU.
#[inline]
pub fn until(budget: Duration, mut ready: impl FnMut() -> bool) -> bool {
    let mut started = None;
    loop {
        for _ in 0..POLLS_PER_YIELD {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() >= budget || !yield_now() {
            return ready();
        }
    }
}

/// Lets about `time`, of a few microseconds, pass. Other threads may have the CPU meanwhile.
#[inline]
pub fn idle(time: Duration) {
    // The first round of polls is not timed.
    until(time.saturating_sub(Duration::from_nanos(900)), || false);
}

#[test]
fn only_slow_yields_in_quick_succession_bring_a_ban() {
    let (milli, start) = (Duration::from_millis(1), Instant::now());
    let bans = |gap| {
        let next = |last: &Ban| Some(Ban::after(Some(*last), last.end + gap, milli));
        let bans = std::iter::successors(Some(Ban::after(None, start, milli)), next);
        Vec::from_iter(bans.take(5).map(|ban| ban.factor))
    };
    assert_eq!(bans(milli), [0; 5]);
    assert_eq!(bans(milli / 10), [0, 2, 8, 32, 32]);
}
