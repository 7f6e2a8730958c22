//! A task that runs more than once, and how its end reaches its handle.

use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::tally::{AtomicU64, Relaxed};
use shiftwork_sync::{Clock, Tick};
use shiftwork_task::internal::{
    Ending, FailureMark, Finished, PanicHandler, Report, ResultSender, contain, contain_and_report,
    with_task_name,
};
use shiftwork_task::{Outcome, Panic, TaskError, TaskInfo};

use crate::api::timer_run::{LastRun, Next, TimerRun};
use crate::observers::Link;
use crate::repeat::rhythm::{NextTime, Rhythm, skip_missed};
use crate::repeat::timing::{Start, Time};
use crate::run::thread_id::ThreadId;

/// What a task wants after a run.
pub(crate) enum AfterRun {
    RunAt(Time),
    /// The run was an extra one, so the schedule stands.
    AsPlanned,
    Cancel,
    /// It has a value, its schedule is over, or a panic ends it.
    End(Result<(), Panic>),
}

impl From<Result<Option<Time>, Panic>> for AfterRun {
    fn from(next: Result<Option<Time>, Panic>) -> Self {
        match next {
            Ok(Some(time)) => Self::RunAt(time),
            end => Self::End(end.map(drop)),
        }
    }
}

pub(crate) struct RunReport {
    pub(crate) after: AfterRun,
    pub(crate) missed: u64,
    pub(crate) outcome: Outcome,
    pub(crate) ended_at: Tick,
}

/// How a run ended. A job that a cancel got to first did no harm.
#[inline]
pub(crate) fn outcome_of(ending: Ending) -> Outcome {
    if let Ending::Ran(outcome) = ending { outcome } else { Outcome::Completed }
}

/// A [`Repeater`] with its types erased. Both methods call user code, and neither unwinds.
pub(crate) trait Repeating: Send {
    fn run(&mut self, start: Start, clock: &Clock, report: Report<'_>) -> RunReport;

    /// Drops the user's code, and gives the handle the task's value, or else the error.
    fn end(self: Box<Self>, how: Result<(), TaskError>, report: Report<'_>) -> Option<Finished>;
}

impl dyn Repeating {
    /// Ends a task that is not on the agenda, by its own doing. No lock may be held.
    pub(crate) fn end_by_itself(self: Box<Self>, how: Result<(), Panic>, on_panic: &PanicHandler) {
        let report = |panic| on_panic.report(panic);
        if let Some(finished) = self.end(how.map_err(TaskError::Panicked), &report) {
            on_panic.outlast(&finished);
            finished.announce(&report);
        }
    }
}

/// What a repeating task shares with its [`ScheduledTask`](crate::ScheduledTask).
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) missed: AtomicU64,
    /// The thread that is in user code for the task, or 0. A thread only looks for itself here.
    runner: AtomicU64,
}

impl Progress {
    pub(crate) fn is_on_this_thread(&self) -> bool {
        self.runner.load(Relaxed) == ThreadId::current().0
    }
}

/// Lets the task's handle, if it has one, tell when `user_code` joins it.
fn as_part_of<R>(progress: Option<&Progress>, user_code: impl FnOnce() -> R) -> R {
    let Some(Progress { runner, .. }) = progress else { return user_code() };
    runner.store(ThreadId::current().0, Relaxed);
    let result = user_code();
    runner.store(0, Relaxed);
    result
}

pub(crate) struct Repeater<F, T: Send + 'static> {
    task: F,
    pub(crate) rhythm: Rhythm,
    info: TaskInfo,
    link: Link,
    runs: u64,
    /// What the handle gets if the task ends well.
    value: Option<T>,
    /// Every task that can end by itself has one.
    result_sender: Option<(ResultSender<T>, Arc<Progress>)>,
}

impl<F, T: Send + 'static> Repeater<F, T> {
    /// `value` is for the handle if the schedule runs out.
    pub(crate) fn new(
        task: F,
        rhythm: Rhythm,
        info: TaskInfo,
        value: Option<T>,
        result_sender: Option<(ResultSender<T>, Arc<Progress>)>,
    ) -> Self {
        Self { task, rhythm, info, link: Link::to_current_span(), runs: 0, value, result_sender }
    }

    /// Returns the ticks that are due behind this run, the share of them to count as missed now,
    /// and a wall schedule's next time.
    fn look_ahead(&self, start: Start, lateness: Duration) -> (u64, u64, NextTime) {
        match (&self.rhythm, start.planned, start.wall_time) {
            (Rhythm::Periodic(periodic), Some(_), _) => {
                let behind = periodic.ticks_behind(lateness);
                (behind, periodic.newly_missed(behind), Ok(None))
            }
            (Rhythm::Wall(schedule), Some(planned), Some(now)) => {
                let now = now.checked_sub(start.jitter).unwrap_or(now);
                let due = if let Time::Wall(due) = planned { due } else { now };
                let (missed, next) = skip_missed(&**schedule, due, now);
                (missed, missed, next)
            }
            _ => (0, 0, Ok(None)),
        }
    }
}

impl<F: FnMut(&TimerRun) -> Next<T>, T: Send + 'static> Repeater<F, T> {
    fn run_and_plan(&mut self, start: Start, clock: &Clock, report: Report<'_>) -> RunReport {
        let started = clock.now();
        let lateness = started.since(start.due);
        let (behind, missed, next_on_wall) = self.look_ahead(start, lateness);
        if let Some((_, progress)) = &self.result_sender {
            progress.missed.fetch_add(missed, Relaxed);
        }

        self.runs += 1;
        let run = TimerRun { number: self.runs, lateness, missed: behind, cancelled: false.into() };
        let call = || contain(|| (self.task)(&run));
        let mark = FailureMark::begin();
        let answer = self.link.in_span_of_run(self.info.name(), report, call);
        let (outcome, ended_at) = (outcome_of(mark.end(answer.is_ok())), clock.now());
        let conclude = |after| RunReport { after, missed, outcome, ended_at };
        let delay = match answer.map_err(|panic| with_task_name(panic, self.info.name())) {
            Ok(Next::After(delay)) => delay,
            Ok(Next::Stop(value)) => {
                self.value = Some(value);
                return conclude(AfterRun::End(Ok(())));
            }
            Err(panic) if !self.rhythm.survives_a_panic() => {
                return conclude(AfterRun::End(Err(panic)));
            }
            Err(panic) => {
                report(panic);
                Duration::MAX
            }
        };
        if run.cancelled.get() {
            return conclude(AfterRun::Cancel);
        }
        if start.planned.is_none() {
            return conclude(AfterRun::AsPlanned);
        }

        // Planning from the time before jitter keeps that from adding up.
        let due = start.due.before(start.jitter);
        let next = match &mut self.rhythm {
            Rhythm::Periodic(periodic) => {
                Ok(Some(Time::Monotonic(periodic.next_due(due, due.after(lateness), ended_at))))
            }
            Rhythm::SelfPaced => Ok(Some(Time::Monotonic(ended_at.after(delay)))),
            Rhythm::Custom(schedule) => {
                let [due, started, ended] = [due, started, ended_at].map(|t| clock.instant_at(t));
                let last = LastRun { number: self.runs, due, started, ended, outcome };
                contain(|| schedule(&last).map(|next| Time::Monotonic(clock.tick_at(next))))
            }
            Rhythm::Wall(_) => next_on_wall.map(|next| next.map(Time::Wall)),
        };
        conclude(next.into())
    }
}

impl<F, T> Repeating for Repeater<F, T>
where
    F: FnMut(&TimerRun) -> Next<T> + Send,
    T: Send + 'static,
{
    fn run(&mut self, start: Start, clock: &Clock, report: Report<'_>) -> RunReport {
        let progress = self.result_sender.as_ref().map(|(_, progress)| Arc::clone(progress));
        as_part_of(progress.as_deref(), || self.run_and_plan(start, clock, report))
    }

    fn end(self: Box<Self>, how: Result<(), TaskError>, report: Report<'_>) -> Option<Finished> {
        let Self { task, rhythm, info, link, value, result_sender, .. } = *self;
        let (result_sender, progress) = result_sender.unzip();
        as_part_of(progress.as_deref(), || {
            contain_and_report(report, || drop(task));
            contain_and_report(report, || drop((rhythm, link)));
        });
        let result = match how {
            Ok(()) => Ok(value.expect("a task that ends well has a value")),
            Err(TaskError::Panicked(panic)) => {
                Err(TaskError::Panicked(with_task_name(panic, info.name())))
            }
            Err(error) => Err(error),
        };
        Some(result_sender?.keep(result, report))
    }
}
