//! Blocking tasks that come all at once to a pool whose workers are asleep.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::contenders::{Blocking, Pool, Qubit, Size};
use crate::results::median;
use crate::row::{Row, Target};
use crate::{load, tally};

pub(super) fn rows() -> Vec<Row> {
    let row = |(tasks, lead): (u32, f64)| {
        let title = format!("{tasks} blocking tasks into idle workers, until the last starts");
        let row = Row::new(format!("pool/burst/{tasks}"), title, "µs", Target::Lead(lead));
        all_pools!(row, until_the_last_starts(tasks))
    };
    [(16, 0.9), (64, 1.0), (256, 1.0)].map(row).into()
}

fn until_the_last_starts<P: Pool>(tasks: u32) -> f64 {
    static LAST_START_NANOS: AtomicU64 = AtomicU64::new(0);
    let workers = tasks as usize;
    let pool =
        &*Box::leak(Box::new(P::start(Size { core: workers, max: workers, capacity: None })));
    let burst = |block_for: Duration| {
        LAST_START_NANOS.store(0, Relaxed);
        let start = Instant::now();
        let sent = load::burst(tasks.into(), |id| {
            pool.execute(move || {
                LAST_START_NANOS.fetch_max(start.elapsed().as_nanos() as u64, Relaxed);
                thread::sleep(block_for);
                tally::record(id);
            });
        });
        // Polling for the end at once would take a core from the workers that are waking.
        thread::sleep(block_for);
        tally::wait_for(sent);
        // Long enough for workers that spin to fall asleep, which takes rayon's milliseconds.
        thread::sleep(Duration::from_millis(2) + tasks * Duration::from_micros(150));
        load::micros(Duration::from_nanos(LAST_START_NANOS.load(Relaxed)))
    };
    // No task ends before the last has started, so each needs a worker of its own.
    let block_for = Duration::from_millis(1) + tasks * Duration::from_micros(60);
    // This one starts the threads of the pools that have none yet.
    burst(3 * block_for);
    median((0..5).map(|_| burst(block_for)).collect())
}
