//! Shows how long a quiet tenant's tasks wait on a pool of four threads, beside a noisy
//! tenant and beside one that hangs, with and without lanes.
//!
//! ```text
//! cargo run --example tenants
//! ```

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use shiftwork::{CancelToken, ThreadPool, join_all};

const THREADS: usize = 4;
const QUIET_TASKS: usize = 9;

/// A name, how many tasks it submits at once, and how long each takes.
const NEIGHBOURS: [(&str, usize, Duration); 2] =
    [("noisy", 800, Duration::from_millis(5)), ("hung", THREADS, Duration::from_secs(1))];

fn main() -> Result<()> {
    println!("The quiet tenant's median wait for a worker, in ms");
    println!("{:10}{:>10}{:>10}", "neighbour", "no lanes", "lanes");
    for neighbour in NEIGHBOURS {
        let millis = |has_lanes| quiet_wait(neighbour, has_lanes).map(|it| it.as_secs_f64() * 1e3);
        println!("{:10}{:10.1}{:10.1}", neighbour.0, millis(false)?, millis(true)?);
    }
    Ok(())
}

fn quiet_wait((name, tasks, length): (&str, usize, Duration), has_lanes: bool) -> Result<Duration> {
    let pool = ThreadPool::new(THREADS);
    // Shares take care of a noisy tenant. The cap keeps a thread from one that hangs.
    let lanes = pool.lanes().max_running(THREADS - 1).build()?;
    let task = |tenant: &str| if has_lanes { lanes.task(tenant.to_owned()) } else { pool.task() };

    for _ in 0..tasks {
        task(name).execute(move || _ = CancelToken::current().sleep(length))?;
    }
    let mut handles = Vec::new();
    for _ in 0..QUIET_TASKS {
        thread::sleep(Duration::from_millis(10));
        let submitted = Instant::now();
        handles.push(task("quiet").submit(move || submitted.elapsed())?);
    }
    let mut waits = join_all(handles).into_iter().collect::<Result<Vec<_>, _>>()?;
    pool.shutdown_now();
    waits.sort();
    Ok(waits[QUIET_TASKS / 2])
}
