//! One attempt in this process, from its claim until its end is recorded.

pub(crate) mod blocking;
#[cfg(feature = "tokio")]
pub(crate) mod spawned;

use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant, SystemTime};

use shiftwork_pool::CancelSource;
use shiftwork_timer::{CancelToken, TimerGuard, TimerHandle};

use crate::error::{BoxError, contain, describe};
use crate::lock;
use crate::observe::JobFailure;
use crate::plan::Plan;
use crate::record::{Attempt, JobOutcome};
use crate::rules::{Ending, Ran};
use crate::services::Services;

/// How long a runtime that shuts down is held up, so that the run it drops gets recorded.
const TIME_TO_RECORD: Duration = Duration::from_secs(1);

/// What a job's body knows about its run.
#[derive(Clone, Debug)]
pub struct JobRun {
    attempt: Attempt,
    token: CancelToken,
}

impl JobRun {
    /// The time that this run is for, without jitter, or when [`run_now`](crate::Jobs::run_now)
    /// asked for it.
    ///
    /// It is the same for each attempt, in any process, so it is the key that makes a job idempotent.
    #[must_use]
    pub fn scheduled_for(&self) -> SystemTime {
        self.attempt.scheduled_for
    }

    /// Counts this run's attempts, from 1.
    #[must_use]
    pub fn attempt(&self) -> u32 {
        self.attempt.number
    }

    /// How many earlier times were missed, and get no run of their own. The count stops at 1,000.
    #[must_use]
    pub fn missed(&self) -> u64 {
        self.attempt.missed.into()
    }

    /// Is set when the run passes its [limit](crate::JobBuilder::run_within), when the process
    /// loses its lease, and when the time of a shutdown runs out.
    ///
    /// In a body that is not async, this is [`CancelToken::current`]. Its reason does not tell
    /// these causes apart, as the [outcome](crate::JobOutcome) does.
    #[must_use]
    pub fn token(&self) -> &CancelToken {
        &self.token
    }
}

/// A job's code, together with the way to get it going. It never blocks.
pub(crate) type Body = Arc<dyn Fn(Launch) + Send + Sync>;

/// Why a run was asked to stop.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    Limit,
    Lease,
    Shutdown,
}

pub(crate) struct Run {
    pub(crate) plan: Arc<Plan>,
    pub(crate) attempt: Attempt,
    /// Is set once the ending is in the store, or never will be.
    pub(crate) settled: CancelSource,
    /// Its failure is told once, however many tries it takes to record.
    pub(crate) reported: Once,
    #[cfg(feature = "tracing")]
    span: tracing::Span,
    stopped: CancelSource,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stop: Option<Stop>,
    /// The task of a blocking body, whose own token is the one to set.
    task: Option<TimerHandle>,
    limit_alarm: Option<TimerGuard>,
    lease_alarm: Option<TimerGuard>,
    ending: Option<Ending>,
}

impl Run {
    pub(crate) fn new(plan: Arc<Plan>, attempt: Attempt) -> Arc<Self> {
        Arc::new(Self {
            #[cfg(feature = "tracing")]
            span: contain(|| {
                let (job, attempt) = (&*plan.name, attempt.number);
                tracing::info_span!(target: "shiftwork::jobs", parent: None, "job", job, attempt)
            })
            .unwrap_or_else(|_| tracing::Span::none()),
            plan,
            attempt,
            settled: CancelSource::new(),
            reported: Once::new(),
            stopped: CancelSource::new(),
            state: Mutex::default(),
        })
    }

    /// Calls `work` in the run's span, and describes its panic.
    pub(crate) fn enter<T>(&self, work: impl FnOnce() -> T) -> Result<T, String> {
        #[cfg(feature = "tracing")]
        let work = || self.span.in_scope(work);
        contain(work)
    }

    pub(crate) fn ending(&self) -> Option<Ending> {
        lock(&self.state).ending.clone()
    }

    pub(crate) fn is_awaiting_runtime(&self) -> bool {
        self.plan.is_async && lock(&self.state).ending.is_none()
    }

    /// Sets the run's token, or keeps it from starting. That calls the user's `on_cancel` callbacks.
    pub(crate) fn stop(&self, why: Stop) {
        let mut state = lock(&self.state);
        state.stop.get_or_insert(why);
        let task = state.task.take();
        drop(state);
        self.stopped.cancel();
        if let Some(task) = task {
            task.cancel();
        }
    }

    /// Calls [`stop`](Self::stop) on a thread of its own, unless the guard is dropped first.
    pub(crate) fn stop_after(
        self: &Arc<Self>,
        services: &Arc<Services>,
        delay: Duration,
        why: Stop,
    ) -> Option<TimerGuard> {
        let (this, inner) = (Arc::clone(self), Arc::clone(services));
        let task = services.chores.schedule(delay, move || inner.inside(|| this.stop(why)));
        Some(task.ok()?.cancel_on_drop())
    }

    /// Keeps `alarm` in place of the last one, until the run ends.
    pub(crate) fn set_lease_alarm(&self, mut alarm: Option<TimerGuard>) {
        let mut state = lock(&self.state);
        if state.ending.is_none() {
            std::mem::swap(&mut state.lease_alarm, &mut alarm);
        }
    }

    fn set_task(&self, task: TimerHandle) {
        let mut state = lock(&self.state);
        if state.stop.is_none() {
            state.task = Some(task);
        } else {
            drop(state);
            task.cancel();
        }
    }
}

/// The duty to give a run its ending. Whoever drops it early does that too, so no executor or
/// runtime can leave a claim hanging.
pub(crate) struct Launch {
    run: Arc<Run>,
    services: Arc<Services>,
    start_by: SystemTime,
    started: Option<(SystemTime, Instant)>,
    /// Only the ending takes it.
    on_end: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Launch {
    pub(crate) fn new(
        run: Arc<Run>,
        services: Arc<Services>,
        start_by: SystemTime,
        on_end: impl FnOnce() + Send + Sync + 'static,
    ) -> Self {
        Self { run, services, start_by, started: None, on_end: Some(Box::new(on_end)) }
    }

    /// Starts the run's limit, unless the run is not to start after all.
    fn begin(&mut self, token: CancelToken) -> Option<JobRun> {
        let now = self.services.wall_time();
        if now > self.start_by {
            self.conclude(Ending::LeftOut);
            return None;
        }
        if lock(&self.run.state).stop.is_some() {
            return None;
        }
        self.started = Some((now, self.services.now()));
        if self.run.plan.run_within < Duration::MAX {
            let alarm = self.run.stop_after(&self.services, self.run.plan.run_within, Stop::Limit);
            lock(&self.run.state).limit_alarm = alarm;
        }
        Some(JobRun { attempt: self.run.attempt, token })
    }

    /// Calls some of the user's code as part of this run.
    fn enter<T>(&self, user_code: impl FnOnce() -> T) -> Result<T, String> {
        self.services.inside(|| self.run.enter(user_code))
    }

    /// Ends a run that has begun.
    fn end(&mut self, result: Result<(), String>) {
        let (started, start) = self.started.expect("the run has begun");
        let (ended, duration) = (self.services.wall_time(), Some(self.services.now() - start));
        let stop = lock(&self.run.state).stop;
        let (outcome, context) = match stop {
            _ if result.is_ok() => (JobOutcome::Succeeded, String::new()),
            None => (JobOutcome::Failed, String::new()),
            Some(Stop::Limit) => (
                JobOutcome::TimedOut,
                format!("ran over its limit of {:?}: ", self.run.plan.run_within),
            ),
            Some(Stop::Lease) => (JobOutcome::Lost, "lost its lease: ".to_owned()),
            Some(Stop::Shutdown) => (JobOutcome::Failed, "stopped by a shutdown: ".to_owned()),
        };
        let error = result.err().map(|error| context + &error);
        self.conclude(Ending::Ran(Ran { started, ended, duration, outcome, error }));
    }

    fn conclude(&mut self, ending: Ending) {
        let mut state = lock(&self.run.state);
        state.ending = Some(ending);
        let alarms = (state.limit_alarm.take(), state.lease_alarm.take());
        drop(state);
        drop(alarms);
        if let Some(on_end) = self.on_end.take() {
            on_end();
        }
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        if self.on_end.is_none() {
            return;
        }
        if self.started.is_some() {
            self.end(Err("its runtime was shut down".to_owned()));
            // The process is likely to exit next.
            _ = self.run.settled.token().sleep(TIME_TO_RECORD);
            return;
        }
        if lock(&self.run.state).stop.is_none() {
            let error = "its executor or runtime did not take the run";
            self.services.report(JobFailure::of_job(&self.run.plan, error));
        }
        self.conclude(Ending::NeverStarted);
    }
}

/// Printing and dropping an error are user code too.
fn in_words(result: Result<(), impl Into<BoxError>>) -> Result<(), String> {
    result.map_err(|error| describe(&*error.into()))
}
