//! Everything that observes the pool: hooks, timings, the running tasks, events and metrics.
//!
//! All user code runs outside the pool's locks, and nothing here unwinds.

pub(crate) mod cpu;
mod events;
mod metrics;
mod run_log;
mod running;

use std::sync::Arc;
use std::time::Duration;

use shiftwork_monitor::{Meters, Unsent};
use shiftwork_sizer::Reason;
use shiftwork_sync::{Clock, Tick};
use shiftwork_task::internal::{Describe, Ending, Finished, PanicHandler, UntilEnd, contain};
use shiftwork_task::{DropReason, Outcome, Panic, Percentiles, TaskInfo};

use self::cpu::ThreadProbe;
pub(crate) use self::run_log::RunLog;
use self::run_log::RunLogs;
pub use self::running::{RunningTask, RunningTasks};
use crate::api::stats::PoolStats;
use crate::entry::lane;
use crate::entry::{Runnable, Stamp};
use crate::now::Now;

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
    pub(crate) is_adaptive: bool,
}

pub(crate) struct Observers {
    /// Whether every run is of interest to someone.
    pub(crate) follows_runs: bool,
    pub(crate) has_start_hook: bool,
    pub(crate) slow_task_limit: Option<Duration>,
    pub(crate) panics: PanicHandler,
    pub(crate) meters: Meters<PoolStats>,
    hooks: UntilEnd<Observing>,
    has_run_hooks: bool,
    tracks_tasks: bool,
    probes_threads: bool,
    clock: Clock,
    logs: RunLogs,
    #[cfg(feature = "tracing")]
    label: String,
}

/// What was found under the pool's locks, and is told to the user's code after them.
pub(crate) enum Notice {
    SlowTask(RunningTask),
    LimitChanged { from: usize, to: usize, reason: Reason },
    Metrics(Unsent),
}

impl Observers {
    pub(crate) fn new(
        settings: Observing,
        panics: PanicHandler,
        clock: Clock,
        label: String,
        times_tasks: bool,
    ) -> Self {
        let has_run_hooks = settings.before_task.is_some() || settings.after_task.is_some();
        Self {
            follows_runs: has_run_hooks || settings.timings || settings.track_tasks,
            has_start_hook: settings.on_thread_start.is_some(),
            slow_task_limit: settings.on_slow_task.as_ref().map(|&(limit, _)| limit),
            panics,
            meters: metrics::meters(&label, times_tasks, settings.timings),
            has_run_hooks,
            tracks_tasks: settings.track_tasks,
            probes_threads: settings.is_adaptive && !clock.is_manual(),
            clock,
            logs: RunLogs::new(settings.timings),
            hooks: UntilEnd::new(Arc::new(settings)),
            #[cfg(feature = "tracing")]
            label,
        }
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

    /// Queue wait and run time.
    pub(crate) fn timings(&self) -> (Option<Percentiles>, Option<Percentiles>) {
        self.logs.percentiles().unzip()
    }

    pub(crate) fn running_tasks(&self) -> RunningTasks {
        RunningTasks(self.tracks_tasks.then(|| self.logs.running(self.clock.now())))
    }

    /// The tasks that have turned slow, and when the next of those running will. It runs no user code.
    pub(crate) fn take_slow_tasks(&self, now: Tick) -> (Vec<RunningTask>, Tick) {
        self.logs.take_slow(self.slow_task_limit.unwrap_or(Duration::MAX), now)
    }

    /// About how many workers are on a CPU or wait for one. Each `turn` looks at others of them.
    pub(crate) fn computing_workers(&self, turn: usize) -> Option<f64> {
        self.probes_threads.then(|| self.logs.count_computing(turn))?
    }

    pub(crate) fn tell(&self, notice: Notice) {
        match notice {
            Notice::SlowTask(task) => {
                self.call(|hooks| hooks.on_slow_task.as_ref().map(|(_, hook)| hook(&task)));
            }
            Notice::LimitChanged { from, to, reason } => self.log_limit(from, to, reason),
            Notice::Metrics(unsent) => self.panics.guard(|| self.meters.send(unsent)),
        }
    }

    /// Says whether the start hook returned.
    pub(crate) fn thread_started(&self, number: u64) -> bool {
        self.log_thread_start(number);
        self.call(|hooks| hooks.on_thread_start.as_ref().map(|hook| hook()))
    }

    /// The stop hook is only for a thread that `was_set_up` by the start hook.
    pub(crate) fn thread_stopped(&self, number: u64, was_set_up: bool) {
        self.call(|hooks| hooks.on_thread_stop.as_ref().filter(|_| was_set_up).map(|hook| hook()));
        self.log_thread_stop(number);
    }

    /// Calls `work`, the current worker's life, with a log for its runs.
    pub(crate) fn with_run_log(&self, work: impl FnOnce(&RunLog)) {
        if !self.follows_runs && !self.probes_threads {
            return work(&self.logs.shared);
        }
        let probe = self.probes_threads.then(ThreadProbe::of_this_thread).flatten();
        let log = self.logs.with_own(self.run_hooks(), probe, work);
        self.panics.guard(|| drop(log));
    }

    /// Dropping them may run their destructors, if the pool has ended meanwhile.
    fn run_hooks(&self) -> Option<Arc<Observing>> {
        self.has_run_hooks.then(|| self.hooks.get()).flatten()
    }

    /// Runs a task, on a worker with its `log` or in place. It starts `now`, and leaves there
    /// the time of its end if that was read and is still good.
    #[inline(always)]
    pub(crate) fn run(
        &self,
        work: impl Runnable,
        stamp: &Stamp,
        log: Option<&RunLog>,
        now: &Now<'_>,
    ) -> Finished {
        if let Some(lane) = &stamp.lane {
            lane.enter();
        }
        let finished = if self.follows_runs {
            self.run_followed(work, stamp, log, now)
        } else {
            self.run_unfollowed(work, now)
        };
        if stamp.lane.is_some() {
            lane::leave();
        }
        finished
    }

    #[inline(always)]
    fn run_unfollowed(&self, work: impl Runnable, now: &Now<'_>) -> Finished {
        let named =
            work.job().filter(|job| cfg!(feature = "tracing") && job.info().name().is_some());
        let named = named.map(|job| job.info().clone());
        now.forget();
        let finished = work.run(&|panic| self.panics.report(panic));
        if finished.ending == Ending::Ran(Outcome::Panicked) {
            self.log_panic(&named.unwrap_or(TaskInfo::NONE));
        }
        finished
    }

    #[inline(never)]
    fn run_followed(
        &self,
        work: impl Runnable,
        stamp: &Stamp,
        log: Option<&RunLog>,
        now: &Now<'_>,
    ) -> Finished {
        let borrowed_hooks = log.is_none().then(|| self.run_hooks()).flatten();
        let log = log.unwrap_or(&self.logs.shared);
        let (hooks, info) = (log.hooks.as_ref().or(borrowed_hooks.as_ref()), stamp.info(&work));
        let start = if log.timings.is_some() || self.tracks_tasks { now.get() } else { Tick::ZERO };
        let listed_as = self.tracks_tasks.then(|| log.list(info.clone(), start));
        if let Some(hook) = hooks.and_then(|it| it.before_task.as_ref()) {
            self.panics.guard(|| hook(&info, ()));
        }
        let finished = self.run_unfollowed(work, now);
        if let Some(timings) = &log.timings {
            let (wait, run_time) = (start.since(stamp.submitted_at), now.get().since(start));
            timings.queue_wait.record(wait);
            timings.run_time.record(run_time);
            self.panics.guard(|| self.meters.record(&[wait, run_time]));
        }
        if let Some(hook) = hooks.and_then(|it| it.after_task.as_ref())
            && let Ending::Ran(outcome) = finished.ending
        {
            self.panics.guard(|| hook(&info, outcome));
            now.forget();
        }
        if let Some(key) = listed_as {
            log.unlist(key);
        }
        self.panics.guard(|| drop(borrowed_hooks));
        if self.clock.is_manual() {
            now.forget();
        }
        finished
    }

    /// Takes the panic of a closure that was run without [`Self::run`].
    #[cold]
    pub(crate) fn bare_task_panicked(&self, panic: Panic) {
        self.panics.report(panic);
        self.log_panic(&TaskInfo::NONE);
    }

    pub(crate) fn discard(
        &self,
        work: impl Runnable,
        stamp: &Stamp,
        reason: DropReason,
    ) -> Finished {
        let info = stamp.info(&work);
        let finished = work.discard(reason, &|panic| self.panics.report(panic));
        if let Ending::Dropped(reason) = finished.ending {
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

    /// Says whether `call` went without a panic.
    #[inline]
    fn call(&self, call: impl FnOnce(&Observing) -> Option<()>) -> bool {
        let called = contain(|| self.hooks.get().and_then(|hooks| call(&hooks)));
        called.map_err(|panic| self.panics.report(panic)).is_ok()
    }
}
