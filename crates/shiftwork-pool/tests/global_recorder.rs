//! The `metrics` feature with a global recorder, which takes a process of its own.

#![cfg(all(feature = "metrics", not(shiftwork_loom)))]

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use metrics_exporter_prometheus::PrometheusBuilder;
use metrics_util::MetricKindMask;
use shiftwork_pool::ThreadPool;

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(5));
    }
}

/// A pool whose one worker is in the first of three tasks. Each ends with one message.
fn with_backlog(label: &str, timings: bool) -> (ThreadPool, mpsc::Sender<()>) {
    let pool = ThreadPool::builder().max_threads(1).label(label).timings(timings).build().unwrap();
    let ((open, gate), (tell, started)) = (mpsc::channel(), mpsc::channel());
    let gate = std::sync::Arc::new(std::sync::Mutex::new(gate));
    for _ in 0..3 {
        let (gate, tell) = (gate.clone(), tell.clone());
        pool.execute(move || _ = (tell.send(()), gate.lock().unwrap().recv())).unwrap();
    }
    started.recv().unwrap();
    (pool, open)
}

#[test]
fn metrics_appear_with_the_next_work_after_the_recorder_and_after_they_were_dropped() {
    let (submitted_to, open_first) = with_backlog("submit", true);
    let (_running, open_second) = with_backlog("run", false);

    let idle_timeout = Some(Duration::from_secs(1));
    let builder = PrometheusBuilder::new().idle_timeout(MetricKindMask::ALL, idle_timeout);
    let exporter = builder.install_recorder().unwrap();
    let shows = |name: &str, pool: &str, value: u32| {
        exporter.render().contains(&format!("shiftwork_pool_{name}{{pool=\"{pool}\"}} {value}\n"))
    };
    submitted_to.execute(|| ()).unwrap();
    eventually(|| {
        shows("queued_tasks", "submit", 3) && shows("tasks_submitted_total", "submit", 4)
    });
    open_second.send(()).unwrap();
    eventually(|| shows("queued_tasks", "run", 1) && shows("tasks_completed_total", "run", 1));

    drop((open_first, open_second));
    eventually(|| exporter.render().trim().is_empty());
    submitted_to.execute(|| ()).unwrap();
    eventually(|| shows("threads", "submit", 1) && shows("run_time_seconds_count", "submit", 1));
}
