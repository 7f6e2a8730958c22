//! How far apart two cores are, which sets contended figures more than any library does.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crate::load;
use crate::results::median;

const TIME: Duration = Duration::from_millis(10);
/// Round trips between two readings of the clock.
const BATCH: u64 = 200;
const STOP: u64 = u64::MAX;

#[repr(align(128))]
struct Line(AtomicU64);

/// The nanoseconds until one core sees another's answer to its write.
/// `None` if two threads never ran at the same time.
pub(crate) fn round_trip() -> Option<f64> {
    // One thread makes the count odd, and the other makes it even again.
    let Line(count) = &Line(AtomicU64::new(0));
    thread::scope(|scope| {
        scope.spawn(|| {
            take_a_core(Vec::pop);
            loop {
                match count.load(Relaxed) {
                    STOP => break,
                    seen if seen.is_multiple_of(2) => {}
                    // A plain store could overwrite `STOP`.
                    seen => _ = count.compare_exchange(seen, seen + 1, Relaxed, Relaxed),
                }
            }
        });
        let asker = scope.spawn(|| {
            take_a_core(|cpus| cpus.first().copied());
            let end = Instant::now() + TIME;
            let times = Vec::from_iter(std::iter::from_fn(|| time_a_batch(count, end)));
            count.store(STOP, Relaxed);
            (!times.is_empty()).then(|| median(times))
        });
        asker.join().unwrap()
    })
}

fn time_a_batch(count: &AtomicU64, end: Instant) -> Option<f64> {
    let (first, start) = (count.load(Relaxed) + 1, Instant::now());
    for question in (first..first + 2 * BATCH).step_by(2) {
        count.store(question, Relaxed);
        while !(0..10_000).any(|_| count.load(Relaxed) != question) {
            if Instant::now() > end {
                return None;
            }
        }
    }
    (start < end).then(|| load::nanos_each(start.elapsed(), BATCH))
}

/// Elsewhere than on Linux, it is left to the system to keep two busy threads apart.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn take_a_core(choose: fn(&mut Vec<usize>) -> Option<usize>) {
    #[cfg(target_os = "linux")]
    if let Some(cpu) = choose(&mut crate::linux::allowed_cpus()) {
        crate::linux::pin_to(cpu).expect("the CPU is one of those allowed");
    }
}
