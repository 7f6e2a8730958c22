//! What is recorded about runs. Each worker has a desk of its own, so that they
//! share no cache line. Tasks that run in place share one.

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use shiftwork_sync::{Mutex, Slab, Tick};
use shiftwork_task::internal::Histogram;
use shiftwork_task::{Percentiles, TaskInfo};

pub(crate) struct Desk {
    pub(super) timings: Option<Timings>,
    runs: Mutex<Slab<Run>>,
    /// A worker's desk knows its thread, so a run need not.
    thread: Option<Thread>,
}

#[derive(Default)]
pub(super) struct Timings {
    pub(super) queue_wait: Histogram,
    pub(super) run_time: Histogram,
}

#[derive(Clone)]
pub(super) struct Run {
    pub(super) thread: Option<Thread>,
    pub(super) info: TaskInfo,
    pub(super) started_at: Tick,
    is_reported: bool,
}

pub(super) struct Desks {
    /// It also has the timings of the workers that have left.
    pub(super) shared: Desk,
    of_workers: Mutex<Slab<Arc<Desk>>>,
}

impl Desk {
    fn new(timings: bool, thread: Option<Thread>) -> Self {
        Self { timings: timings.then(Timings::default), runs: Mutex::default(), thread }
    }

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
    fn add(&self, other: &Self) {
        self.queue_wait.add(&other.queue_wait);
        self.run_time.add(&other.run_time);
    }
}

impl Desks {
    pub(super) fn new(timings: bool) -> Self {
        Self { shared: Desk::new(timings, None), of_workers: Mutex::default() }
    }

    /// Calls `work`, which must not unwind, with a desk for the current thread.
    pub(super) fn with_own(&self, work: impl FnOnce(&Desk)) {
        let desk = Arc::new(Desk::new(self.shared.timings.is_some(), Some(thread::current())));
        let key = self.of_workers.lock().insert(Arc::clone(&desk));
        work(&desk);
        let mut desks = self.of_workers.lock();
        desks.remove(key);
        if let Some((total, timings)) = self.shared.timings.as_ref().zip(desk.timings.as_ref()) {
            total.add(timings);
        }
    }

    /// Queue wait and run time.
    pub(super) fn percentiles(&self) -> Option<(Percentiles, Percentiles)> {
        let (shared, total) = (self.shared.timings.as_ref()?, Timings::default());
        let desks = self.of_workers.lock();
        total.add(shared);
        desks.iter().filter_map(|(_, desk)| desk.timings.as_ref()).for_each(|it| total.add(it));
        drop(desks);
        Some((total.queue_wait.percentiles(), total.run_time.percentiles()))
    }

    pub(super) fn runs(&self) -> Vec<Run> {
        self.pick_runs(|_| true)
    }

    /// The runs that have lasted `limit` and were not returned before, and when the next will have.
    pub(super) fn take_slow_runs(&self, limit: Duration, now: Tick) -> (Vec<Run>, Tick) {
        let mut next = Tick::NEVER;
        let slow = self.pick_runs(|run| match run.started_at.after(limit) {
            _ if run.is_reported => false,
            due if due <= now => !std::mem::replace(&mut run.is_reported, true),
            due => {
                next = next.min(due);
                false
            }
        });
        (slow, next)
    }

    /// Each with its thread, the oldest first.
    fn pick_runs(&self, mut is_wanted: impl FnMut(&mut Run) -> bool) -> Vec<Run> {
        let (desks, mut picked) = (self.of_workers.lock(), Vec::new());
        for desk in desks.iter().map(|(_, desk)| &**desk).chain([&self.shared]) {
            for run in desk.runs.lock().values_mut() {
                if is_wanted(run) {
                    let thread = run.thread.clone().or(desk.thread.clone());
                    picked.push(Run { thread, ..run.clone() });
                }
            }
        }
        picked.sort_by_key(|run| run.started_at);
        picked
    }
}
