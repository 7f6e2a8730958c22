//! What is recorded about runs. Each worker has a log of its own, so that they
//! share no cache line. Tasks that run in place share one.

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use shiftwork_sync::{Mutex, Slab, Tick};
use shiftwork_task::internal::Histogram;
use shiftwork_task::{Percentiles, TaskInfo};

use super::Observing;
use super::cpu::ThreadProbe;
use super::running::RunningTask;

/// How many workers are probed at a time, since each takes a few system calls.
const MOST_PROBES: usize = 8;

#[derive(Default)]
pub(crate) struct RunLog {
    /// A worker keeps the hooks for its runs, rather than count itself in as an owner for each.
    pub(super) hooks: Option<Arc<Observing>>,
    pub(super) timings: Option<Timings>,
    runs: Mutex<Slab<Run>>,
    /// A worker's log knows its thread, so a run need not.
    thread: Option<Thread>,
    probe: Option<ThreadProbe>,
}

#[derive(Default)]
pub(super) struct Timings {
    pub(super) queue_wait: Histogram,
    pub(super) run_time: Histogram,
}

struct Run {
    thread: Option<Thread>,
    info: TaskInfo,
    started_at: Tick,
    is_reported: bool,
}

pub(super) struct RunLogs {
    /// It also has the timings of the workers that have left.
    pub(super) shared: RunLog,
    of_workers: Mutex<Slab<Arc<RunLog>>>,
}

impl RunLog {
    /// Lists a run until [`Self::unlist`].
    #[inline]
    pub(super) fn list(&self, info: TaskInfo, started_at: Tick) -> u32 {
        let thread = self.thread.is_none().then(thread::current);
        self.runs.lock().insert(Run { thread, info, started_at, is_reported: false })
    }

    #[inline]
    pub(super) fn unlist(&self, key: u32) {
        self.runs.lock().remove(key);
    }
}

impl Timings {
    fn add(&self, log: &RunLog) {
        if let Some(other) = &log.timings {
            self.queue_wait.add(&other.queue_wait);
            self.run_time.add(&other.run_time);
        }
    }
}

impl RunLogs {
    pub(super) fn new(has_timings: bool) -> Self {
        let shared = RunLog { timings: has_timings.then(Timings::default), ..RunLog::default() };
        Self { shared, of_workers: Mutex::default() }
    }

    /// Calls `work`, which must not unwind, with a log for the current thread. Returns that log.
    pub(super) fn with_own(
        &self,
        hooks: Option<Arc<Observing>>,
        probe: Option<ThreadProbe>,
        work: impl FnOnce(&RunLog),
    ) -> Arc<RunLog> {
        let timings = self.shared.timings.is_some().then(Timings::default);
        let thread = Some(thread::current());
        let log = Arc::new(RunLog { hooks, timings, runs: Mutex::default(), thread, probe });
        let key = self.of_workers.lock().insert(Arc::clone(&log));
        work(&log);
        let mut logs = self.of_workers.lock();
        logs.remove(key);
        if let Some(total) = &self.shared.timings {
            total.add(&log);
        }
        log
    }

    /// Queue wait and run time.
    pub(super) fn percentiles(&self) -> Option<(Percentiles, Percentiles)> {
        let total = self.shared.timings.is_some().then(Timings::default)?;
        self.for_each(|log| total.add(log));
        Some((total.queue_wait.percentiles(), total.run_time.percentiles()))
    }

    /// How many workers are on a CPU or wait for one, judged from the few whose `turn` it is.
    pub(super) fn count_computing(&self, turn: usize) -> Option<f64> {
        let logs = self.of_workers.lock();
        let stride = logs.iter().count().div_ceil(MOST_PROBES).max(1);
        let probed = logs.iter().skip(turn % stride).step_by(stride);
        let answers = probed.map(|(_, log)| log.probe.as_ref()?.is_computing().map(usize::from));
        Some((answers.sum::<Option<usize>>()? * stride) as f64)
    }

    pub(super) fn running(&self, now: Tick) -> Vec<RunningTask> {
        self.pick(now, |_| true)
    }

    /// The runs that have lasted `limit` and were not returned before, and when the next will have.
    pub(super) fn take_slow(&self, limit: Duration, now: Tick) -> (Vec<RunningTask>, Tick) {
        let mut next = Tick::NEVER;
        let slow = self.pick(now, |run| match run.started_at.after(limit) {
            _ if run.is_reported => false,
            due if due <= now => !std::mem::replace(&mut run.is_reported, true),
            due => {
                next = next.min(due);
                false
            }
        });
        (slow, next)
    }

    /// The oldest come first.
    fn pick(&self, now: Tick, mut is_wanted: impl FnMut(&mut Run) -> bool) -> Vec<RunningTask> {
        let mut picked = Vec::new();
        self.for_each(|log| {
            for run in log.runs.lock().values_mut() {
                if is_wanted(run)
                    && let Some(thread) = run.thread.as_ref().or(log.thread.as_ref()).cloned()
                {
                    let elapsed = now.since(run.started_at);
                    picked.push(RunningTask { thread, info: run.info.clone(), elapsed });
                }
            }
        });
        picked.sort_by_key(|task| std::cmp::Reverse(task.elapsed));
        picked
    }

    fn for_each(&self, visit: impl FnMut(&RunLog)) {
        let logs = self.of_workers.lock();
        logs.iter().map(|(_, log)| &**log).chain([&self.shared]).for_each(visit);
    }
}
