//! How the cost of a job grows with the number of others, and what it costs at rest.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{env, fs, process};

use shiftwork_jobs::{JobRow, Jobs, LoadedRow, ManualClock, MemoryStore, Store, StoreError, every};
use shiftwork_jobs_sqlite::SqliteStore;

use crate::load;
use crate::row::{Row, Target};

const HOUR: Duration = Duration::from_secs(3600);

/// Takes one sample on the store that it is given.
type Workload<'a> = &'a dyn Fn(Box<dyn Store>) -> f64;

/// Provides a new store for a workload.
type OnStore = fn(Workload<'_>) -> f64;

pub(crate) fn rows() -> Vec<Row> {
    let stores: [(&str, &str, OnStore); 2] =
        [("memory", "in memory", in_memory), ("sqlite", "on SQLite", on_sqlite)];
    let rows = stores.map(|(name, place, on_store)| {
        let title = format!("Register and run a job, {place}");
        let growth = Row::new(format!("jobs/growth/{name}"), title, "ns/job", Target::Growth(2.0))
            .variant("1,000", move || on_store(&|store| register_and_run(store, 1000)))
            .variant("10,000", move || on_store(&|store| register_and_run(store, 10_000)));
        let title = format!("Queries of 1,000 jobs between their times, {place}");
        let idle = Row::new(format!("jobs/idle/{name}"), title, "queries", Target::AtMost(0.0));
        // Each write waits for the disk.
        let growth = Row { most_rounds: 3, ..growth.time_limit(120) };
        [growth, idle.counted().time_limit(60).ours(move || on_store(&queries_at_rest))]
    });
    Vec::from_iter(rows.into_iter().flatten())
}

fn in_memory(workload: Workload<'_>) -> f64 {
    workload(Box::new(MemoryStore::new()))
}

fn on_sqlite(workload: Workload<'_>) -> f64 {
    let folder = env::temp_dir().join(format!("shiftwork-bench-{}", process::id()));
    fs::create_dir(&folder).unwrap();
    let figure = workload(Box::new(SqliteStore::open(folder.join("jobs.db")).unwrap()));
    fs::remove_dir_all(folder).unwrap();
    figure
}

/// Starts `count` hourly jobs, and returns once each has run.
fn run_once(store: impl Store, count: u64) -> (Jobs, ManualClock) {
    let (clock, runs) = (ManualClock::new(), Arc::new(AtomicU64::new(0)));
    clock.set_wall_time(UNIX_EPOCH);
    let jobs = Jobs::builder().store(store).clock(&clock).build().unwrap();
    for number in 0..count {
        let runs = Arc::clone(&runs);
        let body = move |_: &_| {
            runs.fetch_add(1, Relaxed);
            Ok::<_, Infallible>(())
        };
        jobs.job(format!("job-{number}"), every(HOUR)).start(body).unwrap();
    }
    clock.advance(HOUR);
    assert_eq!(runs.load(Relaxed), count);
    (jobs, clock)
}

fn register_and_run(store: Box<dyn Store>, count: u64) -> f64 {
    let start = Instant::now();
    let _running = run_once(store, count);
    load::nanos_each(start.elapsed(), count)
}

fn queries_at_rest(store: Box<dyn Store>) -> f64 {
    let store = Arc::new(Counted(store, AtomicU64::new(0)));
    let (_jobs, clock) = run_once(Arc::clone(&store), 1000);
    assert!(store.1.swap(0, Relaxed) > 0);
    clock.advance(HOUR - Duration::from_secs(1));
    store.1.load(Relaxed) as f64
}

struct Counted(Box<dyn Store>, AtomicU64);

impl Store for Counted {
    fn load(&self, name: &str) -> Result<LoadedRow, StoreError> {
        self.1.fetch_add(1, Relaxed);
        self.0.load(name)
    }

    fn save(&self, name: &str, row: &JobRow) -> Result<bool, StoreError> {
        self.1.fetch_add(1, Relaxed);
        self.0.save(name, row)
    }
}
