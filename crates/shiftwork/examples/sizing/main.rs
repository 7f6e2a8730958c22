//! Runs a load that changes its kind on a pool that finds its own size, beside the best fixed
//! size for each kind.
//!
//! ```text
//! cargo run --release --example sizing -- [--seconds PER_KIND] [--svg FILE]
//! ```
//!
//! `--svg docs/sizing.svg` redraws the manual's chart.

mod chart;
mod work;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use shiftwork::{Growth, PoolHandle, ThreadPool};

use crate::chart::{Phase, Point};
use crate::work::Kind;

const KINDS: [Kind; 4] = [Kind::Compute, Kind::Sleep, Kind::Service, Kind::Compute];
const FIXED_SIZES: [usize; 9] = [1, 2, 4, 8, 16, 32, 64, 128, 256];
const POINTS_PER_KIND: u32 = 24;

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    let seconds = args.opt_value_from_str("--seconds")?.unwrap_or(6.0);
    let svg: Option<PathBuf> = args.opt_value_from_str("--svg")?;
    ensure!(args.finish().is_empty(), "usage: sizing [--seconds PER_KIND] [--svg FILE]");
    ensure!((0.01..=60.0).contains(&seconds), "--seconds must be from 0.01 to 60");
    let time = Duration::from_secs_f64(seconds);

    let pool = ThreadPool::builder().growth(Growth::Adaptive).core_threads(1).build()?;
    let load = Load::start(pool, KINDS[0]);
    let curves = KINDS.map(|kind| {
        *load.kind.lock().unwrap() = Some(kind);
        Vec::from_iter((0..POINTS_PER_KIND).map(|_| load.watch(time / POINTS_PER_KIND)))
    });
    drop(load);

    println!("          adaptive, last third      best fixed size");
    println!("kind        threads    tasks/s   threads    tasks/s");
    let (mut phases, mut best) = (Vec::new(), HashMap::new());
    for (kind, adaptive) in KINDS.into_iter().zip(curves) {
        let found = mean(&adaptive[adaptive.len() * 2 / 3..]);
        let fixed = *best.entry(kind).or_insert_with(|| best_fixed(kind, time / 15));
        let cells = |Point { threads, rate }| format!("{threads:10.0} {rate:10.0}");
        println!("{:9}{}{}", kind.name(), cells(found), cells(fixed));
        phases.push(Phase { title: kind.title(), adaptive, fixed });
    }
    svg.map_or(Ok(()), |file| chart::draw(&file, &phases, seconds))
}

/// The fewest threads that come within 5% of the highest throughput.
fn best_fixed(kind: Kind, time: Duration) -> Point {
    let points = FIXED_SIZES.map(|threads| {
        let load = Load::start(ThreadPool::new(threads), kind);
        thread::sleep(time / 2);
        load.watch(time)
    });
    let highest = points.iter().map(|point| point.rate).fold(0.0, f64::max);
    points.into_iter().find(|point| point.rate >= 0.95 * highest).expect("one is the highest")
}

fn mean(points: &[Point]) -> Point {
    let of = |value: fn(&Point) -> f64| points.iter().map(value).sum::<f64>() / points.len() as f64;
    Point { threads: of(|point| point.threads), rate: of(|point| point.rate) }
}

/// A pool whose queue never runs dry, since each task submits another.
struct Load {
    pool: ThreadPool,
    /// `None` ends it.
    kind: Arc<Mutex<Option<Kind>>>,
}

impl Load {
    fn start(pool: ThreadPool, kind: Kind) -> Self {
        let kind = Arc::new(Mutex::new(Some(kind)));
        // No task begins meanwhile, or hundreds that compute would starve this thread.
        let hold = kind.lock().unwrap();
        (0..1000).for_each(|_| submit(pool.handle(), Arc::clone(&kind)));
        drop(hold);
        Self { pool, kind }
    }

    fn watch(&self, time: Duration) -> Point {
        let (start, before) = (Instant::now(), self.pool.stats());
        thread::sleep(time);
        let after = self.pool.stats();
        let rate = (after.completed - before.completed) as f64 / start.elapsed().as_secs_f64();
        Point { threads: after.thread_limit as f64, rate }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        *self.kind.lock().unwrap() = None;
    }
}

fn submit(pool: PoolHandle, kind: Arc<Mutex<Option<Kind>>>) {
    // It is refused only once the pool has been dropped.
    _ = pool.execute_with(pool.clone(), move |pool| {
        let Some(current) = *kind.lock().unwrap() else { return };
        current.run();
        submit(pool, kind);
    });
}
