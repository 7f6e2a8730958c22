//! For how long each task keeps the pool's locks held, which caps its rate on any number of cores.

use std::thread;
use std::time::{Duration, Instant};

use shiftwork_pool::{TaskBuilder, ThreadPool};

use crate::row::{Build, Row, Target};
use crate::{load, tally};

const TASKS: u64 = 5_000;
const MANY_WORKERS: usize = 64;

pub(crate) fn rows() -> Vec<Row> {
    let row = |name: &str, case: &str, limit, sample: fn() -> f64| {
        let title = format!("Locks held, {case}");
        Row::new(format!("pool/locks/{name}"), title, "µs/task", Target::AtMost(limit))
            .ours_in(Build::TimedLocks, sample)
    };
    vec![
        row("backlog", "a backlog for 2 workers", 0.35, backlog),
        row("idle", "64 workers, most of them idle", 0.6, || {
            let pool = started(MANY_WORKERS);
            mostly_idle(|_| pool.task())
        }),
        row("lanes", "64 workers, most of them idle, in lanes", 1.55, || {
            let lanes = started(MANY_WORKERS).lanes().build().unwrap();
            mostly_idle(|id| lanes.task(id % 100))
        }),
    ]
}

fn started(workers: usize) -> &'static ThreadPool {
    let pool = Box::leak(Box::new(ThreadPool::new(workers)));
    pool.prestart().unwrap();
    thread::sleep(Duration::from_millis(20));
    pool
}

fn backlog() -> f64 {
    let pool = started(2);
    held_for_each(|id| {
        let task = move || {
            load::compute_for(Duration::from_micros(5));
            tally::record(id);
        };
        pool.execute(task).unwrap();
    })
}

/// About five tasks are under way at a time, and each finds the other workers asleep.
fn mostly_idle<'a>(task: impl Fn(u64) -> TaskBuilder<'a>) -> f64 {
    let start = Instant::now();
    held_for_each(|id| {
        load::compute_for(Duration::from_micros(50 * id).saturating_sub(start.elapsed()));
        let body = move || {
            thread::sleep(Duration::from_micros(200));
            tally::record(id);
        };
        task(id).execute(body).unwrap();
    })
}

fn held_for_each(submit: impl FnMut(u64)) -> f64 {
    let before = time_held();
    tally::wait_for(load::burst(TASKS, submit));
    load::micros(time_held() - before) / TASKS as f64
}

#[cfg(shiftwork_timed_locks)]
use shiftwork_sync::time_held;

#[cfg(not(shiftwork_timed_locks))]
fn time_held() -> Duration {
    unreachable!("these rows are sampled in a build of their own")
}
