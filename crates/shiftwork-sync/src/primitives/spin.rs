//! Bounded busy-waiting. It only saves time: every caller can also sleep.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Polls between two yields: about a microsecond.
const POLLS_PER_YIELD: u32 = 48;

/// A yield this long gave a whole time slice to another thread.
const SLOW_YIELD: Duration = Duration::from_micros(500);

/// How many times the length of a slow yield must pass before the next yield,
/// which bounds the share of time that a crowded machine loses to them.
const YIELD_BAN_FACTOR: u32 = 32;

crate::thread_local! {
    static NO_YIELD_BEFORE: Cell<Option<Instant>> = Cell::new(None);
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
    if NO_YIELD_BEFORE.with(Cell::get).is_some_and(|ban| before < ban) {
        return false;
    }
    std::thread::yield_now();
    let took = before.elapsed();
    let wasted = took > SLOW_YIELD && !made_good_use(took);
    if wasted {
        let ban = took.min(Duration::from_millis(10)) * YIELD_BAN_FACTOR;
        NO_YIELD_BEFORE.with(|cell| cell.set(Some(before + ban)));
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
