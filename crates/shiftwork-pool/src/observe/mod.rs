//! Everything that watches the pool: hooks, timings, the task tracker and telemetry.
//!
//! All of it runs outside the pool's locks, and nothing here unwinds.

#[cfg(feature = "metrics")]
mod meters;
mod running;
mod telemetry;

use std::io;

use shiftwork_sync::Clock;
use shiftwork_task::internal::{
    Dispatch, Ending, Finished, Histogram, contain, contain_and_report,
};
use shiftwork_task::{DropReason, Job, Outcome, Panic, Percentiles, TaskInfo};

use self::running::Tracker;
pub use self::running::{RunningTask, RunningTasks};
use self::telemetry::Telemetry;

type Hook<F> = Option<Box<F>>;
type TaskHook<T> = Hook<dyn Fn(&TaskInfo, T) + Send + Sync>;

/// What a builder has been told about watching.
#[derive(Default)]
pub(crate) struct Watching {
    pub(crate) on_thread_start: Hook<dyn Fn() + Send + Sync>,
    pub(crate) on_thread_stop: Hook<dyn Fn() + Send + Sync>,
    pub(crate) before_task: TaskHook<()>,
    pub(crate) after_task: TaskHook<Outcome>,
    pub(crate) on_task_dropped: TaskHook<DropReason>,
    pub(crate) on_panic: Hook<dyn Fn(Panic) + Send + Sync>,
    pub(crate) timings: bool,
    pub(crate) track_tasks: bool,
}

pub(crate) struct Observers {
    /// Whether a run is of interest to anyone.
    pub(crate) watches_runs: bool,
    hooks: Watching,
    clock: Clock,
    timings: Option<Timings>,
    tracker: Option<Tracker>,
    telemetry: Telemetry,
}

#[derive(Default)]
struct Timings {
    queue_wait: Histogram,
    run_time: Histogram,
}

impl Observers {
    pub(crate) fn new(hooks: Watching, clock: Clock, label: String) -> Self {
        let has_run_hooks = hooks.before_task.is_some() || hooks.after_task.is_some();
        Self {
            watches_runs: has_run_hooks || hooks.timings || hooks.track_tasks || Telemetry::IS_ON,
            timings: hooks.timings.then(Timings::default),
            tracker: hooks.track_tasks.then(Tracker::default),
            telemetry: Telemetry::new(label, hooks.timings),
            hooks,
            clock,
        }
    }

    /// Queue wait and run time.
    pub(crate) fn timings(&self) -> (Option<Percentiles>, Option<Percentiles>) {
        self.timings
            .as_ref()
            .map(|it| (it.queue_wait.percentiles(), it.run_time.percentiles()))
            .unzip()
    }

    pub(crate) fn running_tasks(&self) -> RunningTasks {
        RunningTasks::of(self.tracker.as_ref(), &self.clock)
    }

    #[inline]
    pub(crate) fn run(&self, job: Job, occupies_worker: bool) -> Finished {
        if self.watches_runs {
            return self.run_watched(job, occupies_worker);
        }
        job.dispatch(&|panic| self.report(panic))
    }

    #[inline(never)]
    fn run_watched(&self, mut job: Job, occupies_worker: bool) -> Finished {
        if !job.claim() {
            return self.discard(job, DropReason::Cancelled);
        }
        let label = job.label().cloned().unwrap_or_default();
        let started = (self.timings.is_some() || self.tracker.is_some()).then(|| self.clock.now());
        let tracked =
            self.tracker.as_ref().zip(started).map(|(it, now)| it.enter(&label.info, now));
        self.emit(|telemetry| telemetry.run_started(occupies_worker));
        self.call(&self.hooks.before_task, |hook| hook(&label.info, ()));

        let finished = job.dispatch(&|panic| self.report(panic));

        if let Some((timings, started)) = self.timings.as_ref().zip(started) {
            let wait = started.since(label.submitted_at.unwrap_or(started));
            let run_time = self.clock.now().since(started);
            timings.queue_wait.record(wait);
            timings.run_time.record(run_time);
            self.emit(|telemetry| telemetry.timed(wait, run_time));
        }
        if let Ending::Ran(outcome) = finished.ending {
            self.call(&self.hooks.after_task, |hook| hook(&label.info, outcome));
            self.emit(|telemetry| telemetry.run_ended(&label.info, outcome, occupies_worker));
        }
        drop(tracked);
        finished
    }

    pub(crate) fn discard(&self, job: Job, reason: DropReason) -> Finished {
        let info = job.info().clone();
        let finished = job.discard(reason, &|panic| self.report(panic));
        if let Ending::Dropped(reason) = finished.ending {
            self.call(&self.hooks.on_task_dropped, |hook| hook(&info, reason));
            self.left_unrun(reason);
        }
        finished
    }

    #[inline]
    pub(crate) fn submitted(&self) {
        self.emit(Telemetry::submitted);
    }

    pub(crate) fn left_unrun(&self, reason: DropReason) {
        self.emit(|telemetry| telemetry.left_unrun(reason));
    }

    pub(crate) fn thread_started(&self, number: u64, peak_rise: usize) {
        self.emit(|telemetry| telemetry.thread_started(number, peak_rise));
        self.call(&self.hooks.on_thread_start, |hook| hook());
    }

    pub(crate) fn thread_stopped(&self, number: u64) {
        self.call(&self.hooks.on_thread_stop, |hook| hook());
        self.emit(|telemetry| telemetry.thread_stopped(number));
    }

    pub(crate) fn thread_failed(&self, error: &io::Error) {
        self.emit(|telemetry| telemetry.thread_failed(error));
    }

    /// Without a handler, the process's panic hook has already shown the panic.
    #[cold]
    pub(crate) fn report(&self, panic: Panic) {
        if let Some(handler) = &self.hooks.on_panic {
            _ = contain(|| handler(panic));
        }
    }

    fn call<F: ?Sized>(&self, hook: &Hook<F>, call: impl FnOnce(&F)) {
        if let Some(hook) = hook {
            contain_and_report(&|panic| self.report(panic), || call(hook));
        }
    }

    /// Subscribers and recorders are user code too.
    #[inline]
    fn emit(&self, event: impl FnOnce(&Telemetry)) {
        if Telemetry::IS_ON {
            contain_and_report(&|panic| self.report(panic), || event(&self.telemetry));
        }
    }
}
