//! A task that runs more than once, and how its end reaches its handle.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::{Clock, Mutex, Tick};
use shiftwork_task::internal::{Context, Dispatch, Finished, Report, contain, contain_and_report};
use shiftwork_task::{DropReason, Job, Panic, TaskHandle};

use crate::owner::TaskOwner;
use crate::{AfterPanic, Periodic};

/// What a task given to [`schedule_repeating`](crate::Scheduler::schedule_repeating) does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next<T = ()> {
    /// Runs again, this long after the end of this run.
    After(Duration),
    /// Ends, and gives this value to its handle.
    Stop(T),
}

/// What a repeating task knows about its current run.
#[derive(Debug)]
pub struct TimerRun {
    number: u64,
    lateness: Duration,
    missed: u64,
    cancelled: Cell<bool>,
}

impl TimerRun {
    /// Counts the task's runs, from 1.
    #[must_use]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// How long after its deadline this run started.
    #[must_use]
    pub fn lateness(&self) -> Duration {
        self.lateness
    }

    /// How many later ticks of a fixed-rate task were already due when this run
    /// started. [`MissedTicks`](crate::MissedTicks) says whether they will run.
    #[must_use]
    pub fn missed(&self) -> u64 {
        self.missed
    }

    /// Cancels the task as this run ends.
    pub fn cancel(&self) {
        self.cancelled.set(true);
    }
}

/// What a task wants after a run.
#[derive(Clone, Copy)]
pub(crate) enum Sequel {
    RunAt(Tick),
    Complete,
    Cancel,
}

#[derive(Clone, Copy)]
pub(crate) struct RunReport {
    pub(crate) sequel: Sequel,
    pub(crate) missed: u64,
    pub(crate) panicked: bool,
}

/// A [`Repeater`] with its types erased. Both methods call user code, and neither unwinds.
pub(crate) trait Repeating: Send {
    fn run(&mut self, due: Tick, clock: &Clock, report: Report<'_>) -> RunReport;

    /// Drops the closure. `reason` counts unless the last run gave a result.
    fn end(self: Box<Self>, reason: DropReason, report: Report<'_>) -> Option<Finished>;
}

pub(crate) struct Repeater<F, T> {
    task: F,
    /// Overrides the delay that `task` returns.
    periodic: Option<Periodic>,
    context: Context,
    runs: u64,
    result: Option<Result<T, Panic>>,
    /// Every task that can have a result has one.
    observer: Option<Observer<T>>,
}

/// The task's side of a [`ScheduledTask`](crate::ScheduledTask).
struct Observer<T> {
    /// Running it passes `result` to the handle; discarding it passes the reason.
    job: Job,
    result: Arc<Mutex<Option<Result<T, Panic>>>>,
    owner: Arc<TaskOwner>,
}

/// Lets the task's handle, if it has one, tell when `user_code` joins it.
fn inside<T, R>(observer: Option<&Observer<T>>, user_code: impl FnOnce() -> R) -> R {
    match observer {
        Some(observer) => observer.owner.inside(user_code),
        None => user_code(),
    }
}

impl<F, T: Send + 'static> Repeater<F, T> {
    pub(crate) fn new(task: F, periodic: Option<Periodic>) -> Self {
        Self { task, periodic, context: Context::current(), runs: 0, result: None, observer: None }
    }

    /// Returns the handle of the task's end.
    pub(crate) fn observe(&mut self, owner: &Arc<TaskOwner>) -> TaskHandle<T> {
        let result = Arc::<Mutex<Option<Result<T, Panic>>>>::default();
        let stored = Arc::clone(&result);
        let pass_on = move || {
            let result = stored.lock().take().expect("the job runs after the result is stored");
            result.unwrap_or_else(|panic| panic.resume())
        };
        let (mut job, handle) = owner.job_and_handle(pass_on);
        // Only the task's end may resolve the handle, even after a hand-back.
        job.claim();
        self.observer = Some(Observer { job, result, owner: Arc::clone(owner) });
        handle
    }

    /// The delay that the task asks for after a run. If there is none, it has a result.
    fn plan(&mut self, next: Result<Next<T>, Panic>, report: Report<'_>) -> Option<Duration> {
        self.result = Some(match (next, self.periodic) {
            (Ok(Next::After(delay)), _) => return Some(delay),
            (Err(panic), Some(periodic)) if periodic.after_panic == AfterPanic::Continue => {
                inside(self.observer.as_ref(), || report(panic));
                return Some(periodic.period);
            }
            (Ok(Next::Stop(value)), _) => Ok(value),
            (Err(panic), _) => Err(panic),
        });
        None
    }
}

impl<F, T> Repeating for Repeater<F, T>
where
    F: FnMut(&TimerRun) -> Next<T> + Send,
    T: Send + 'static,
{
    fn run(&mut self, due: Tick, clock: &Clock, report: Report<'_>) -> RunReport {
        let started = clock.now();
        let lateness = started.since(due);
        let behind = self.periodic.map_or(0, |periodic| periodic.ticks_behind(lateness));
        let missed = self.periodic.map_or(0, |periodic| periodic.newly_missed(behind));
        if let Some(observer) = &self.observer {
            observer.owner.missed.fetch_add(missed, Relaxed);
        }

        self.runs += 1;
        let run = TimerRun { number: self.runs, lateness, missed: behind, cancelled: false.into() };
        let call = || contain(|| self.context.enter(|| (self.task)(&run)));
        let next = inside(self.observer.as_ref(), call);
        let panicked = next.is_err();
        let sequel = match self.plan(next, report) {
            None => Sequel::Complete,
            Some(_) if run.cancelled.get() => Sequel::Cancel,
            Some(delay) => Sequel::RunAt(match self.periodic {
                Some(periodic) => periodic.next_due(due, started, clock.now()),
                None => clock.now().after(delay),
            }),
        };
        RunReport { sequel, missed, panicked }
    }

    fn end(self: Box<Self>, reason: DropReason, report: Report<'_>) -> Option<Finished> {
        let Self { task, context, result, observer, .. } = *self;
        let discard = move || contain_and_report(report, move || context.enter(|| drop(task)));
        inside(observer.as_ref(), discard);
        let observer = observer?;
        let Some(result) = result else { return Some(observer.job.discard(reason, report)) };
        *observer.result.lock() = Some(result);
        Some(observer.job.dispatch(report))
    }
}
