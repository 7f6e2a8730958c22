//! A pool that finds its own size. Its tasks end, and its time passes, only when a test says so.

mod bounds;
mod combined;
mod threads;

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use shiftwork_pool::*;

use crate::rig::*;

const TICK: Duration = Duration::from_millis(10);

fn adaptive(core: usize, max: usize) -> PoolBuilder {
    sized(core, max).growth(Growth::Adaptive)
}

/// Brings the limit down as the pool itself does. While all threads are busy, that dismisses none.
fn lower_limit(pool: &PoolHandle, limit: usize) {
    let max = pool.stats().max_threads;
    pool.resize(1, limit).unwrap();
    pool.resize(1, max).unwrap();
    assert_eq!(pool.stats().thread_limit, limit);
}

/// Holds each task until it is let through, or until this is dropped.
#[derive(Default)]
struct Turnstile(Arc<(Mutex<Queue>, Condvar)>);

#[derive(Default)]
struct Queue {
    arrived: usize,
    let_through: usize,
}

impl Turnstile {
    fn with_tasks(pool: &PoolHandle, tasks: usize) -> Self {
        let turnstile = Self::default();
        (0..tasks).for_each(|_| pool.execute(turnstile.task()).unwrap());
        turnstile
    }

    fn task(&self) -> impl Fn() + Send + Sync + use<> {
        let shared = Arc::clone(&self.0);
        move || {
            let mut queue = shared.0.lock().unwrap();
            queue.arrived += 1;
            let number = queue.arrived;
            drop(shared.1.wait_while(queue, |queue| queue.let_through < number));
        }
    }

    /// How many tasks it holds, once every worker that has a task has come. The pool must run
    /// no others.
    fn held(&self, pool: &PoolHandle) -> usize {
        loop {
            let (stats, queue) = (pool.stats(), self.0.0.lock().unwrap());
            let (held, have_ended) = (queue.arrived - queue.let_through, queue.let_through as u64);
            if (stats.active, stats.completed + stats.panicked) == (held, have_ended) {
                return held;
            }
            drop(queue);
            std::thread::sleep(MILLI / 10);
        }
    }

    /// Ends up to `tasks` of the running ones, and returns how many run afterwards.
    fn end(&self, pool: &PoolHandle, tasks: usize) -> usize {
        let tasks = tasks.min(self.held(pool));
        self.0.0.lock().unwrap().let_through += tasks;
        self.0.1.notify_all();
        self.held(pool)
    }

    /// Ends up to `tasks` in each tick, and returns how many ran in each. So that many threads
    /// give the best throughput.
    fn serve(&self, pool: &Rig, tasks: usize, time: Duration) -> Vec<usize> {
        let tick = |_| {
            let running = self.end(pool, tasks);
            pool.clock.advance(TICK);
            running
        };
        (0..time.as_millis() / TICK.as_millis()).map(tick).collect()
    }
}

impl Drop for Turnstile {
    fn drop(&mut self) {
        self.0.0.lock().unwrap_or_else(|it| it.into_inner()).let_through = usize::MAX;
        self.0.1.notify_all();
    }
}

fn median(mut values: Vec<usize>) -> usize {
    values.sort();
    values[values.len() / 2]
}
