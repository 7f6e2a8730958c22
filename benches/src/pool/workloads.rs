//! What every pool is asked to do.

use std::hint::black_box;
use std::sync::{Barrier, Mutex, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use super::contenders::{Pool, Size};
pub(super) use crate::load::compute_for;
use crate::results::median;
use crate::tally::{self, Receipt};
use crate::{allocator, load};

/// A pool of fixed size whose threads have started. It is never shut down.
pub(super) fn warm<P: Pool>(workers: usize) -> &'static P {
    warmed(P::start(Size { core: workers, max: workers, capacity: None }), workers)
}

pub(super) fn warmed<P: Pool>(pool: P, workers: usize) -> &'static P {
    let pool = Box::leak(Box::new(pool));
    // Some pools start a thread only for a backlog.
    tally::wait_for(load::burst(16 * workers as u64, |id| {
        pool.execute(move || {
            thread::sleep(Duration::from_micros(100));
            tally::record(id);
        });
    }));
    pool
}

/// Captures 24 bytes.
#[inline]
pub(super) fn tiny(id: u64) -> impl FnOnce() + Copy + Send {
    capturing::<3>(id)
}

#[inline]
pub(super) fn capturing<const WORDS: usize>(id: u64) -> impl FnOnce() + Copy + Send {
    let words = [id; WORDS];
    move || tally::record(black_box(words)[0])
}

/// Runs `fill` while no worker can finish a task, so that all it submits stays queued.
pub(super) fn with_workers_held<T>(pool: &impl Pool, workers: u64, fill: impl FnOnce() -> T) -> T {
    static GATE: RwLock<()> = RwLock::new(());
    let _shut = GATE.write().unwrap();
    (0..workers).for_each(|_| pool.execute(|| drop(GATE.read())));
    fill()
}

pub(super) fn tiny_tasks<P: Pool>(submitters: usize, workers: usize) -> f64 {
    let pool = warm::<P>(workers);
    stream_from(submitters, |id| pool.execute(tiny(id)))
}

/// Times a stream from several threads until the last task has recorded its number.
pub(super) fn stream_from(submitters: usize, submit: impl Fn(u64) + Copy + Send) -> f64 {
    let gate = &Barrier::new(submitters + 1);
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..submitters).map(|source| {
            scope.spawn(move || {
                gate.wait();
                load::stream(source, 1_000_000 / submitters as u64, submit)
            })
        }));
        let start = Instant::now();
        gate.wait();
        let sent: Receipt = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
        tally::wait_for(sent);
        load::nanos_each(start.elapsed(), sent.count)
    })
}

pub(super) fn round_trip<P: Pool>() -> f64 {
    let pool = warm::<P>(2);
    let start = Instant::now();
    let sent = load::stream(0, 50_000, |id| assert_eq!(pool.call(move || id)(), id));
    load::nanos_each(start.elapsed(), sent.count)
}

/// From just before `execute` until the task starts.
pub(super) fn wake_latency<P: Pool>() -> f64 {
    static LATENCIES: Mutex<Vec<f64>> = Mutex::new(Vec::new());
    let pool = warm::<P>(2);
    tally::wait_for(load::burst(61, |id| {
        thread::sleep(Duration::from_millis(2));
        let start = Instant::now();
        pool.execute(move || {
            let latency = start.elapsed();
            LATENCIES.lock().unwrap().push(load::micros(latency));
            tally::record(id);
        });
    }));
    median(LATENCIES.lock().unwrap().clone())
}

/// The whole process's CPU time, the submitter's sleeps included.
#[cfg(target_os = "linux")]
pub(super) fn trickle<P: Pool>() -> f64 {
    let pool = warm::<P>(2);
    thread::sleep(Duration::from_millis(5));
    let (start, before) = (Instant::now(), crate::linux::cpu_micros());
    let sent = load::burst(150, |id| {
        pool.execute(tiny(id));
        thread::sleep(Duration::from_millis(id + 1).saturating_sub(start.elapsed()));
    });
    tally::wait_for(sent);
    (crate::linux::cpu_micros() - before) / sent.count as f64
}

/// Two workers on two free cores would ideally take 5,000 ns a task.
pub(super) fn ten_microsecond_tasks<P: Pool>(workers: usize) -> f64 {
    let pool = warm::<P>(workers);
    let start = Instant::now();
    let sent = load::burst(6_000 * workers as u64, |id| {
        pool.execute(move || {
            compute_for(Duration::from_micros(10));
            tally::record(id);
        });
    });
    tally::wait_for(sent);
    load::nanos_each(start.elapsed(), sent.count)
}

/// Bursts into a cold pool of core 2, max 16 and capacity 256. Each task computes
/// for 2 µs, and one in 16 also blocks for 200 µs. Pauses between bursts are not timed.
pub(super) fn elastic<P: Pool>() -> f64 {
    const BURSTS: u64 = 5;
    const TASKS: u64 = 4_000;
    let (max, capacity) = (16, 256);
    let pool = Box::leak(Box::new(P::start(Size { core: 2, max, capacity: Some(capacity) })));
    // A pool with no bound of its own gets the usual remedy: a permit for each task in flight.
    let (take_permit, give_back) =
        &*Box::leak(Box::new(crossbeam_channel::bounded(max + capacity)));

    let mut time = Duration::ZERO;
    for _ in 0..BURSTS {
        thread::sleep(Duration::from_millis(5));
        let start = Instant::now();
        tally::wait_for(load::burst(TASKS, |id| {
            if !P::HAS_BACK_PRESSURE {
                take_permit.send(()).unwrap();
            }
            pool.execute(move || {
                compute_for(Duration::from_micros(2));
                if id.is_multiple_of(16) {
                    thread::sleep(Duration::from_micros(200));
                }
                if !P::HAS_BACK_PRESSURE {
                    give_back.recv().unwrap();
                }
                tally::record(id);
            });
        }));
        time += start.elapsed();
    }
    load::nanos_each(time, BURSTS * TASKS)
}

pub(super) fn allocations<P: Pool>() -> f64 {
    let pool = warm::<P>(2);
    let batch = || tally::wait_for(load::burst(1_000, |id| pool.execute(tiny(id))));
    (0..20).for_each(|_| batch());
    allocator::start_counting();
    (0..100).for_each(|_| batch());
    allocator::allocations() / 100_000.0
}

pub(super) fn held_after_burst<P: Pool>() -> f64 {
    let pool = warm::<P>(2);
    allocator::start_counting();
    let backlog = || load::burst(1_000_000, |id| pool.execute(tiny(id)));
    tally::wait_for(with_workers_held(pool, 2, backlog));
    thread::sleep(Duration::from_millis(50));
    allocator::megabytes_held()
}

#[cfg(target_os = "linux")]
pub(super) fn idle_wake_ups<P: Pool>() -> f64 {
    warm::<P>(4);
    crate::linux::wake_ups_per_second()
}
