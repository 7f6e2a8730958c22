//! A pool that finds its own size, from 1 to 256 threads, beside fixed sizes.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use shiftwork_pool::{Growth, PoolHandle, ThreadPool, join_all, mark_failed};

use crate::row::{Row, Target};
use crate::{cores, load, tally};

const CEILING: usize = 256;
const FIXED_SIZES: [usize; 8] = [2, 4, 8, 16, 32, 64, 128, CEILING];

/// What each task does, in this order. Times are in milliseconds.
#[derive(Clone, Copy)]
struct Work {
    compute: f64,
    /// Asleep, while it holds a lock that all share.
    locked: f64,
    /// Waiting for a service.
    call: f64,
    /// With more callers, a call takes longer by their ratio to this, to the power of 1.5.
    service_limit: f64,
    /// One task in so many takes that many times as long.
    slow_one_in: u64,
}

const NOTHING: Work =
    Work { compute: 0.0, locked: 0.0, call: 0.0, service_limit: f64::INFINITY, slow_one_in: 1 };
const COMPUTES: Work = Work { compute: 1.0, ..NOTHING };
const SLEEPS: Work = Work { call: 10.0, ..NOTHING };
const MIXED: Work = Work { compute: 0.2, call: 2.0, ..NOTHING };
const LOCKS: Work = Work { compute: 0.05, locked: 0.5, ..NOTHING };

const fn service(call: f64, service_limit: f64) -> Work {
    Work { call, service_limit, ..NOTHING }
}

/// A name, a title, the work that comes first if any does, and the work that is measured.
const LOADS: [(&str, &str, Option<Work>, Work); 11] = [
    ("compute", "computes 1 ms", None, COMPUTES),
    ("sleep", "sleeps 10 ms", None, SLEEPS),
    ("mixed", "computes 0.2 ms, sleeps 2 ms", None, MIXED),
    ("lock", "holds one lock 0.5 ms", None, LOCKS),
    ("service", "service for 16, 4 ms", None, service(4.0, 16.0)),
    ("micro", "computes 5 µs", None, Work { compute: 0.005, ..NOTHING }),
    ("uneven", "mixed, 1 in 10 slow", None, Work { slow_one_in: 10, ..MIXED }),
    ("wide", "service for 64, 20 ms", None, service(20.0, 64.0)),
    ("long", "service for 8, 100 ms", None, service(100.0, 8.0)),
    ("to-sleep", "from computing to sleeping", Some(COMPUTES), SLEEPS),
    ("to-compute", "from sleeping to computing", Some(SLEEPS), COMPUTES),
];

pub(super) fn rows() -> Vec<Row> {
    let row = |name: &str, title: &str, unit, target| {
        let row = Row::new(format!("sizing/{name}"), format!("Adaptive: {title}"), unit, target);
        Row { most_rounds: 3, ..row.time_limit(40) }
    };
    let beside_fixed_sizes = |row, work: Work| {
        // A size at which calls take seconds is far from the best, and too slow to measure.
        let is_bearable = |&threads: &usize| work.call_time(threads) < 1000.0;
        FIXED_SIZES.into_iter().filter(is_bearable).fold(row, |row: Row, threads| {
            row.peer(&format!("{threads} threads"), move || fixed(threads, work).micros_each)
        })
    };
    let mut rows = Vec::new();
    for (name, title, before, work) in LOADS {
        let reading = move || adaptive(before, work, work.allowance() / 3);
        let speed = row(&format!("speed/{name}"), title, "µs/task", Target::Lead(0.9));
        rows.push(beside_fixed_sizes(speed.ours(move || reading().micros_each), work));

        let most = 2 * work.enough_threads();
        if most < CEILING {
            let (name, target) = (format!("threads/{name}"), Target::AtMost(most as f64));
            rows.push(row(&name, title, "threads busy", target).ours(move || reading().busy));
        }
    }
    // A service punishes a trial in either direction.
    let work = service(4.0, 16.0);
    let steady = row("steady", "service for 16, over 12 s", "µs/task", Target::Lead(0.95))
        .ours(move || adaptive(None, work, Duration::from_secs(12)).micros_each);
    let (title, unit) = ("service that refuses a ninth call", "µs/call served");
    let served = row("refusing/served", title, unit, Target::Lead(0.9))
        .ours(|| refusing(&adaptive_pool()).micros_each)
        .peer("8 threads", || refusing(&ThreadPool::new(PLACES)).micros_each);
    let refused = row("refusing/refused", title, "for each served", Target::AtMost(1.0))
        .ours(|| refusing(&adaptive_pool()).refused_for_each);
    rows.extend([
        served,
        refused,
        beside_fixed_sizes(steady, work),
        row("stall", "100 tasks at one barrier", "s", Target::AtMost(5.0)).ours(stall),
        row("paced", "wait at 200 tasks/s of 50 ms, p99", "ms", Target::AtMost(5.0)).ours(paced),
    ]);
    rows
}

impl Work {
    fn run(self, id: u64) {
        static LOCK: Mutex<()> = Mutex::new(());
        static CALLERS: AtomicUsize = AtomicUsize::new(0);
        let is_slow = fastrand::Rng::with_seed(id).u64(..self.slow_one_in) == 0;
        let scale = if is_slow { self.slow_one_in as f64 } else { 1.0 };

        compute(scale * self.compute);
        if self.locked > 0.0 {
            let _held = LOCK.lock().unwrap();
            thread::sleep(millis(scale * self.locked));
        }
        if self.call > 0.0 {
            thread::sleep(millis(scale * self.call_time(CALLERS.fetch_add(1, Relaxed) + 1)));
            CALLERS.fetch_sub(1, Relaxed);
        }
    }

    fn call_time(self, callers: usize) -> f64 {
        self.call * (callers as f64 / self.service_limit).max(1.0).powf(1.5)
    }

    /// Of an ordinary task that has the machine to itself.
    fn length(self) -> Duration {
        millis(self.compute + self.locked + self.call)
    }

    /// The time in which the pool must find its size.
    fn allowance(self) -> Duration {
        Duration::from_secs(4).max(100 * self.length())
    }

    /// No fewer threads, from 2, can give 90% of the best throughput.
    fn enough_threads(self) -> usize {
        let length = self.compute + self.locked + self.call;
        let to_fill_cpus = cores::count() as f64 * length / self.compute;
        let useful = to_fill_cpus.min(length / self.locked).min(self.service_limit);
        (0.9 * useful.min(CEILING as f64)).ceil().max(2.0) as usize
    }
}

fn millis(count: f64) -> Duration {
    Duration::from_secs_f64(count / 1e3)
}

/// About that long at 3 GHz. Spinning until a time instead would let threads share a CPU for free.
fn compute(millis: f64) {
    let step = |state: u64, _| (state ^ (state >> 7)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    black_box((0..(millis * 600_000.0) as u64).fold(black_box(1), step));
}

/// Keeps a pool's queue from running dry: each task submits another.
struct Feed {
    pool: PoolHandle,
    /// Indexed by `phase`. Past its end, the feed stops.
    kinds: Vec<Work>,
    phase: AtomicUsize,
    submitted: AtomicU64,
}

struct Reading {
    micros_each: f64,
    busy: f64,
}

impl Feed {
    fn start(pool: &ThreadPool, kinds: Vec<Work>) -> &'static Self {
        let feed = Self { pool: pool.handle(), kinds, phase: 0.into(), submitted: 0.into() };
        let feed: &Self = Box::leak(Box::new(feed));
        (0..4 * CEILING).for_each(|_| feed.submit());
        feed
    }

    fn submit(&'static self) {
        let id = self.submitted.fetch_add(1, Relaxed);
        let task = move || {
            if let Some(work) = self.kinds.get(self.phase.load(Relaxed)) {
                work.run(id);
                self.submit();
            }
            tally::record(id);
        };
        self.pool.execute(task).unwrap();
    }

    /// Watches the pool for `time`, and then stops.
    fn measure(&self, time: Duration) -> Reading {
        let (start, before, mut busy) = (Instant::now(), self.submitted.load(Relaxed), Vec::new());
        while start.elapsed() < time {
            thread::sleep(time / 20);
            busy.push(self.pool.stats().active);
        }
        let ended = self.submitted.load(Relaxed) - before;
        let micros_each = load::micros(start.elapsed()) / ended as f64;

        self.phase.store(usize::MAX, Relaxed);
        assert!(self.pool.wait_idle());
        tally::wait_for((0..self.submitted.load(Relaxed)).collect());
        Reading { micros_each, busy: busy.iter().sum::<usize>() as f64 / busy.len() as f64 }
    }
}

fn adaptive_pool() -> ThreadPool {
    let builder = ThreadPool::builder().core_threads(1).max_threads(CEILING);
    builder.growth(Growth::Adaptive).build().unwrap()
}

fn adaptive(before: Option<Work>, work: Work, time: Duration) -> Reading {
    let pool = adaptive_pool();
    let feed = Feed::start(&pool, before.into_iter().chain([work]).collect());
    if let Some(before) = before {
        thread::sleep(before.allowance());
        feed.phase.store(1, Relaxed);
    }
    thread::sleep(work.allowance());
    feed.measure(time)
}

fn fixed(threads: usize, work: Work) -> Reading {
    let pool = ThreadPool::new(threads);
    pool.prestart().unwrap();
    let feed = Feed::start(&pool, vec![work]);
    // Slow tasks have to get out of step, and to end in number.
    let time = millis(250.0).max(20 * work.slow_one_in as u32 * work.length());
    thread::sleep(time / 4);
    feed.measure(time)
}

/// How many calls the refusing service takes at once.
const PLACES: usize = 8;

struct Served {
    micros_each: f64,
    refused_for_each: f64,
}

/// The first 5 s, search and all, on a service that answers in 20 ms or refuses in 4.
fn refusing(pool: &ThreadPool) -> Served {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    let call = || {
        let take = |taken| (taken < PLACES).then_some(taken + 1);
        if TAKEN.fetch_update(Relaxed, Relaxed, take).is_ok() {
            thread::sleep(millis(20.0));
            TAKEN.fetch_sub(1, Relaxed);
        } else {
            thread::sleep(millis(4.0));
            mark_failed();
        }
    };
    // More than the most threads can be refused in that time.
    (0..400_000).for_each(|_| pool.execute(call).unwrap());
    let time = Duration::from_secs(5);
    thread::sleep(time);
    let stats = pool.stats();
    drop(pool.shutdown_now());
    let served = (stats.completed - stats.failed) as f64;
    Served {
        micros_each: load::micros(time) / served,
        refused_for_each: stats.failed as f64 / served,
    }
}

fn stall() -> f64 {
    let (pool, barrier, start) = (adaptive_pool(), Arc::new(Barrier::new(100)), Instant::now());
    tally::wait_for(load::burst(100, |id| {
        let barrier = Arc::clone(&barrier);
        pool.execute(move || (barrier.wait(), tally::record(id)).1).unwrap();
    }));
    start.elapsed().as_secs_f64()
}

/// Over the 4 s after the first 5, which are 100 task lengths.
fn paced() -> f64 {
    let (pool, start) = (adaptive_pool(), Instant::now());
    let submit = |number: u32| {
        thread::sleep((start + number * millis(5.0)).saturating_duration_since(Instant::now()));
        let submitted = Instant::now();
        pool.submit(move || (submitted.elapsed(), thread::sleep(millis(50.0))).0).unwrap()
    };
    let waits = join_all((0..1800).map(submit)).into_iter().map(Result::unwrap);
    let mut waits = Vec::from_iter(waits.skip(1000));
    waits.sort();
    waits[waits.len() * 99 / 100].as_secs_f64() * 1e3
}
