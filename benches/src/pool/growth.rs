//! How our pool's costs grow with the backlog and the number of threads.

use std::thread;
use std::time::{Duration, Instant};

use shiftwork_pool::ThreadPool;

use super::contenders::Pool;
use super::workloads::{tiny, tiny_tasks, warm, with_workers_held};
use crate::results::median;
use crate::row::{Row, Target};
use crate::{load, tally};

#[derive(Clone, Copy)]
enum Order {
    Forward,
    Reverse,
    Random,
}

pub(super) fn rows() -> Vec<Row> {
    let row = |name: &str, title: &str, limit| {
        Row::new(format!("pool/growth/{name}"), title, "ns/task", Target::Growth(limit))
    };
    let by_workers = |row, sample: fn(usize) -> f64| {
        [2, 8, 64, 512].into_iter().fold(row, |row: Row, workers| {
            row.variant(&format!("{workers} workers"), move || sample(workers))
        })
    };
    // Were cancelling quadratic, each task would cost ten times as much among ten times as many.
    let cancelling = |name, order| {
        row(&format!("cancel-{name}"), &format!("Cancel all queued tasks, {name} order"), 3.0)
            .variant("10k", move || cancel_all(10_000, order))
            .variant("100k", move || cancel_all(100_000, order))
    };
    vec![
        row("backlog", "Queue a backlog, then run it", 1.5).one_and_ten_million(backlog),
        by_workers(row("idle-workers", "`execute` on an idle pool, p50", 2.0), execute_when_idle),
        by_workers(row("many-workers", "Tiny tasks, 1 submitter", 2.0), |workers| {
            tiny_tasks::<ThreadPool>(1, workers)
        }),
        cancelling("forward", Order::Forward),
        cancelling("reverse", Order::Reverse),
        cancelling("random", Order::Random),
    ]
}

fn backlog(count: u64) -> f64 {
    let pool = warm::<ThreadPool>(2);
    let start = Instant::now();
    let fill = || load::burst(count, |id| Pool::execute(pool, tiny(id)));
    tally::wait_for(with_workers_held(pool, 2, fill));
    load::nanos_each(start.elapsed(), count)
}

/// What the call costs the submitter when every worker is asleep.
fn execute_when_idle(workers: usize) -> f64 {
    let pool = warm::<ThreadPool>(workers);
    thread::sleep(Duration::from_millis(20));
    let mut times = Vec::new();
    tally::wait_for(load::burst(101, |id| {
        thread::sleep(Duration::from_millis(1));
        let start = Instant::now();
        Pool::execute(pool, tiny(id));
        times.push(load::nanos_each(start.elapsed(), 1));
    }));
    median(times)
}

/// Timed until the pool is idle, so that work put off until later counts too.
fn cancel_all(count: u64, order: Order) -> f64 {
    let pool = warm::<ThreadPool>(1);
    let start = with_workers_held(pool, 1, || {
        let submit = |_| pool.submit(|| -> u64 { panic!("a cancelled task ran") }).unwrap();
        let mut handles = Vec::from_iter((0..count).map(submit));
        match order {
            Order::Forward => {}
            Order::Reverse => handles.reverse(),
            Order::Random => fastrand::Rng::with_seed(1).shuffle(&mut handles),
        }
        let start = Instant::now();
        for handle in handles {
            assert!(handle.cancel(), "a queued task could not be cancelled");
        }
        start
    });
    assert!(pool.wait_idle());
    load::nanos_each(start.elapsed(), count)
}
