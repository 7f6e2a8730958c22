//! Offers a pool more than it can do, and measures how much of its work is still of use.
//!
//! ```text
//! cargo run --release --example overload -- [--csv] [--seconds PER_RUN] [--svg FILE]
//! ```
//!
//! A task sleeps 5 ms, and is of use only if it ends within 100 ms of its arrival. Tasks
//! arrive at a steady rate whether or not the pool keeps up, as requests from a crowd do.
//! `--svg docs/overload.svg` redraws the manual's chart.

mod chart;

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use shiftwork::{PoolBuilder, PoolStats, Shedding, ThreadPool, join_all};

const THREADS: usize = 8;
const WORK: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_millis(100);

/// As multiples of the pool's capacity.
const LOADS: [f64; 4] = [0.5, 1.0, 2.0, 4.0];

type Policy = fn(PoolBuilder) -> PoolBuilder;

const POLICIES: [(&str, Policy); 3] = [
    ("unbounded", |pool| pool),
    ("bounded", |pool| pool.queue_capacity(1000)),
    ("shed", |pool| pool.shedding(Shedding::new())),
];

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    let is_csv = args.contains("--csv");
    let seconds = args.opt_value_from_str("--seconds")?.unwrap_or(3.0);
    let svg: Option<PathBuf> = args.opt_value_from_str("--svg")?;
    ensure!(args.finish().is_empty(), "usage: overload [--csv] [--seconds PER_RUN] [--svg FILE]");
    ensure!((0.01..=60.0).contains(&seconds), "--seconds must be from 0.01 to 60");

    let capacity = measure_capacity(seconds)?;
    if is_csv {
        println!("policy,load,on_time,p99_ms");
    } else {
        println!("{THREADS} threads have a capacity of {capacity:.0} tasks a second.");
        println!("on_time is the tasks that ended within {PATIENCE:?}, as a share of that.\n");
        println!("policy     load  on_time   p99_ms  rejected    shed");
    }

    let mut curves = Vec::new();
    for (name, policy) in POLICIES {
        let mut points = Vec::new();
        for load in LOADS {
            let (latencies, stats) = offer(policy, load * capacity, seconds)?;
            let in_time = latencies.partition_point(|&latency| latency <= PATIENCE);
            let on_time = in_time as f64 / (capacity * seconds);
            let p99_ms = latencies[latencies.len() * 99 / 100].as_secs_f64() * 1000.0;
            let PoolStats { rejected, shed, .. } = stats;
            if is_csv {
                println!("{name},{load},{on_time:.3},{p99_ms:.1}");
            } else {
                println!("{name:9} {load:5} {on_time:8.3} {p99_ms:8.1} {rejected:9} {shed:7}");
            }
            points.push((load, on_time));
        }
        curves.push((name, points));
    }
    svg.map_or(Ok(()), |file| chart::draw(&file, &curves))
}

/// Tasks a second, when the pool always has work.
fn measure_capacity(seconds: f64) -> Result<f64> {
    let pool = start(|pool| pool)?;
    let tasks = THREADS * (seconds / WORK.as_secs_f64()) as usize;
    let start = Instant::now();
    for _ in 0..tasks {
        pool.execute(|| thread::sleep(WORK))?;
    }
    pool.wait_idle();
    Ok(tasks as f64 / start.elapsed().as_secs_f64())
}

/// Submits `rate` tasks a second, and returns the sorted latencies of those that ran.
fn offer(policy: Policy, rate: f64, seconds: f64) -> Result<(Vec<Duration>, PoolStats)> {
    let pool = start(policy)?;
    let start = Instant::now();
    let accepted = (0..(rate * seconds).ceil() as u32).filter_map(|number| {
        // Latency counts from here even if this thread is late, which would otherwise hide it.
        let arrival = start + Duration::from_secs_f64(f64::from(number) / rate);
        thread::sleep(arrival.saturating_duration_since(Instant::now()));
        let task = move || {
            thread::sleep(WORK);
            arrival.elapsed()
        };
        pool.submit(task).ok()
    });
    let mut latencies = Vec::from_iter(join_all(accepted).into_iter().flatten());
    latencies.sort();
    Ok((latencies, pool.stats()))
}

fn start(policy: Policy) -> Result<ThreadPool> {
    let pool = policy(ThreadPool::builder().core_threads(THREADS)).build()?;
    pool.prestart()?;
    Ok(pool)
}
