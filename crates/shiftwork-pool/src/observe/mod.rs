//! Everything that observes the pool: hooks, timings, the running tasks and telemetry.
//!
//! All user code runs outside the pool's locks, and nothing here unwinds.

mod desk;
mod levels;
#[cfg(feature = "metrics")]
mod meters;
#[cfg(feature = "metrics")]
mod peak;
mod running;
mod telemetry;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{Clock, Tick};
use shiftwork_task::internal::{Describe, Ending, Finished, PanicHandler, UntilEnd, contain};
use shiftwork_task::{DropReason, Outcome, Panic, Percentiles, TaskError, TaskInfo};

pub(crate) use self::desk::Desk;
use self::desk::Desks;
pub(crate) use self::levels::Levels;
pub use self::running::{RunningTask, RunningTasks};
use self::telemetry::Telemetry;
use crate::entry::{Runnable, Stamp};
use crate::lane;
use crate::now::Now;
use crate::sizer::Reason;

type Hook<F> = Option<Box<F>>;
type SlowTaskHook = Box<dyn Fn(&RunningTask) + Send + Sync>;
type TaskHook<T> = Hook<dyn Fn(&TaskInfo, T) + Send + Sync>;

/// What a builder has been told about observing.
#[derive(Default)]
pub(crate) struct Observing {
    pub(crate) on_thread_start: Hook<dyn Fn() + Send + Sync>,
    pub(crate) on_thread_stop: Hook<dyn Fn() + Send + Sync>,
    pub(crate) before_task: TaskHook<()>,
    pub(crate) after_task: TaskHook<Outcome>,
    pub(crate) on_task_dropped: TaskHook<DropReason>,
    pub(crate) on_slow_task: Option<(Duration, SlowTaskHook)>,
    pub(crate) timings: bool,
    pub(crate) track_tasks: bool,
}

pub(crate) struct Observers {
    /// Whether every run is of interest to someone.
    pub(crate) follows_runs: bool,
    pub(crate) has_start_hook: bool,
    pub(crate) panics: PanicHandler,
    hooks: UntilEnd<Observing>,
    has_run_hooks: bool,
    timings: bool,
    track_tasks: bool,
    slow_task_limit: Option<Duration>,
    clock: Clock,
    desks: Desks,
    telemetry: Telemetry,
}

/// What is known about a run when it starts.
struct Started {
    info: TaskInfo,
    /// Zero unless it is timed or tracked.
    at: Tick,
    listed_as: Option<u32>,
}

impl Observers {
    pub(crate) fn new(
        settings: Observing,
        panics: PanicHandler,
        clock: Clock,
        label: String,
        times_tasks: bool,
    ) -> Self {
        let telemetry = Telemetry::new(label, settings.timings, times_tasks);
        let has_run_hooks = settings.before_task.is_some() || settings.after_task.is_some();
        Self {
            follows_runs: has_run_hooks
                || settings.timings
                || settings.track_tasks
                || telemetry.is_metered(),
            desks: Desks::new(settings.timings),
            has_start_hook: settings.on_thread_start.is_some(),
            has_run_hooks,
            timings: settings.timings,
            track_tasks: settings.track_tasks,
            slow_task_limit: settings.on_slow_task.as_ref().map(|&(limit, _)| limit),
            hooks: UntilEnd::new(Arc::new(settings)),
            panics,
            clock,
            telemetry,
        }
    }

    /// Queue wait and run time.
    pub(crate) fn timings(&self) -> (Option<Percentiles>, Option<Percentiles>) {
        self.desks.percentiles().unzip()
    }

    pub(crate) fn running_tasks(&self) -> RunningTasks {
        RunningTasks::of(self.track_tasks.then(|| self.desks.runs()), &self.clock)
    }

    #[inline]
    pub(crate) fn is_metered(&self) -> bool {
        self.telemetry.is_metered()
    }

    pub(crate) fn slow_task_limit(&self) -> Option<Duration> {
        self.slow_task_limit
    }

    /// The tasks that have turned slow, and when the next of those running will. It runs no user code.
    pub(crate) fn take_slow_tasks(&self, now: Tick) -> (Vec<RunningTask>, Tick) {
        let limit = self.slow_task_limit().unwrap_or(Duration::MAX);
        let (runs, next) = self.desks.take_slow_runs(limit, now);
        (runs.into_iter().filter_map(|run| RunningTask::of(run, now)).collect(), next)
    }

    pub(crate) fn slow_task(&self, task: &RunningTask) {
        self.call(|hooks| hooks.on_slow_task.as_ref().map(|(_, hook)| hook(task)));
    }

    /// Keeps the hooks and the panic handler past [`Self::release`], until the result is dropped.
    pub(crate) fn keep_hooks(&self) -> impl Sized + use<> {
        (self.hooks.get(), self.panics.keep())
    }

    /// Lets go of the user's code, which may hold a handle to the pool.
    pub(crate) fn release(&self) {
        self.panics.guard(|| self.hooks.release());
        self.panics.release();
    }

    /// Warns that the pool's tasks still submit more, long after it was shut down.
    pub(crate) fn end_drags_on(&self) {
        self.emit(Telemetry::end_drags_on);
    }

    pub(crate) fn limit_changed(&self, from: usize, to: usize, reason: Reason) {
        self.emit(|telemetry| telemetry.limit_changed(from, to, reason));
    }

    pub(crate) fn levels_changed(&self, from: Levels, to: Levels) {
        self.emit(|telemetry| telemetry.levels_changed(from, to));
    }

    pub(crate) fn oldest_queued(&self, age: Duration) {
        self.emit(|telemetry| telemetry.oldest_queued(age));
    }

    /// Calls `work` with a desk for the current worker.
    pub(crate) fn with_desk(&self, work: impl FnOnce(&Desk)) {
        if self.timings || self.track_tasks {
            self.desks.with_own(work);
        } else {
            work(&self.desks.shared);
        }
    }

    /// Runs a task, at a worker's `desk` or in place. It starts `now`, and leaves there
    /// the time of its end if that was read and is still good.
    #[inline(always)]
    pub(crate) fn run(
        &self,
        work: impl Runnable,
        stamp: &Stamp,
        desk: Option<&Desk>,
        now: &Now<'_>,
    ) -> Finished {
        if let Some(lane) = &stamp.lane {
            lane.enter();
        }
        let finished = if self.follows_runs || Telemetry::has_subscriber() {
            self.run_followed(work, stamp, desk, now)
        } else {
            now.forget();
            work.run(&|panic| self.task_panicked(panic, stamp))
        };
        if stamp.lane.is_some() {
            lane::leave();
        }
        finished
    }

    #[inline(never)]
    fn run_followed(
        &self,
        work: impl Runnable,
        stamp: &Stamp,
        desk: Option<&Desk>,
        now: &Now<'_>,
    ) -> Finished {
        let started = self.start_run(stamp.info(&work), desk, now);
        now.forget();
        let finished = work.run(&|panic| self.task_panicked(panic, stamp));
        self.end_run(&started, finished.ending, stamp, desk, now);
        finished
    }

    #[inline]
    fn start_run(&self, info: TaskInfo, desk: Option<&Desk>, now: &Now<'_>) -> Started {
        let Self { timings, track_tasks, .. } = *self;
        let at = if timings || track_tasks { now.get() } else { Tick::ZERO };
        let listed_as =
            track_tasks.then(|| desk.unwrap_or(&self.desks.shared).list(info.clone(), at));
        self.emit(|telemetry| telemetry.run_started(desk.is_some()));
        if self.has_run_hooks {
            self.call(|hooks| hooks.before_task.as_ref().map(|hook| hook(&info, ())));
        }
        Started { info, at, listed_as }
    }

    #[inline]
    fn end_run(
        &self,
        started: &Started,
        ending: Ending,
        stamp: &Stamp,
        desk: Option<&Desk>,
        now: &Now<'_>,
    ) {
        let (is_on_worker, desk) = (desk.is_some(), desk.unwrap_or(&self.desks.shared));
        if let Some(timings) = &desk.timings {
            let (wait, run_time) =
                (started.at.since(stamp.submitted_at), now.get().since(started.at));
            timings.queue_wait.record(wait);
            timings.run_time.record(run_time);
            self.emit(|telemetry| telemetry.timed(wait, run_time));
        }
        if let Ending::Ran(outcome) = ending {
            if self.has_run_hooks {
                self.call(|hooks| {
                    hooks.after_task.as_ref().map(|hook| hook(&started.info, outcome))
                });
            }
            self.emit(|telemetry| telemetry.run_ended(&started.info, outcome, is_on_worker));
        }
        started.listed_as.inspect(|&key| desk.unlist(key));
        if self.has_run_hooks || self.clock.is_manual() {
            now.forget();
        }
    }

    #[cold]
    fn task_panicked(&self, panic: Panic, stamp: &Stamp) {
        match &stamp.bundle {
            Some(bundle) => bundle.fail(TaskError::Panicked(panic)),
            None => self.panics.report(panic),
        }
    }

    /// Takes the panic of a closure that was run without [`Self::run`].
    #[cold]
    pub(crate) fn bare_task_panicked(&self, panic: Panic) {
        self.panics.report(panic);
        self.emit(|telemetry| telemetry.run_ended(&TaskInfo::NONE, Outcome::Panicked, true));
    }

    pub(crate) fn discard(
        &self,
        work: impl Runnable,
        stamp: &Stamp,
        reason: DropReason,
    ) -> Finished {
        let info = stamp.info(&work);
        let finished = work.discard(reason, &|panic| self.task_panicked(panic, stamp));
        if let Ending::Dropped(reason) = finished.ending {
            stamp.bundle.iter().for_each(|bundle| bundle.fail(TaskError::Dropped(reason)));
            self.call(|hooks| hooks.on_task_dropped.as_ref().map(|hook| hook(&info, reason)));
            self.left_unrun(reason);
        }
        finished
    }

    /// Resolves a task's handle, and wakes whoever waits for it.
    #[inline]
    pub(crate) fn announce(&self, finished: Finished) {
        self.panics.outlast(&finished);
        finished.announce(&|panic| self.panics.report(panic));
    }

    #[inline]
    pub(crate) fn submitted(&self) {
        if self.telemetry.is_metered() {
            self.emit(Telemetry::submitted);
        }
    }

    pub(crate) fn left_unrun(&self, reason: DropReason) {
        self.emit(|telemetry| telemetry.left_unrun(reason));
    }

    /// Says whether the start hook returned.
    pub(crate) fn thread_started(&self, number: u64, peak_threads: usize) -> bool {
        self.emit(|telemetry| telemetry.thread_started(number, peak_threads));
        self.call(|hooks| hooks.on_thread_start.as_ref().map(|hook| hook()))
    }

    /// The stop hook is only for a thread that `was_set_up` by the start hook.
    pub(crate) fn thread_stopped(&self, number: u64, was_set_up: bool) {
        self.call(|hooks| hooks.on_thread_stop.as_ref().filter(|_| was_set_up).map(|hook| hook()));
        self.emit(|telemetry| telemetry.thread_stopped(number));
    }

    pub(crate) fn thread_failed(&self, error: &io::Error) {
        self.emit(|telemetry| telemetry.thread_failed(error));
    }

    pub(crate) fn watch_failed(&self, error: &io::Error) {
        self.emit(|telemetry| telemetry.watch_failed(error));
    }

    /// Says whether `call` went without a panic.
    #[inline]
    fn call(&self, call: impl FnOnce(&Observing) -> Option<()>) -> bool {
        let called = contain(|| self.hooks.get().and_then(|hooks| call(&hooks)));
        called.map_err(|panic| self.panics.report(panic)).is_ok()
    }

    /// Subscribers and recorders are user code too.
    #[inline]
    fn emit(&self, event: impl FnOnce(&Telemetry)) {
        if self.telemetry.is_metered() || Telemetry::has_subscriber() {
            self.panics.guard(|| event(&self.telemetry));
        }
    }
}
