//! A task's way onto the agenda, or back to its caller.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{MutexGuard, Tick};
use shiftwork_task::internal::{Call, Context, Describe, Draft};
use shiftwork_task::{DropReason, Job, RejectReason, Rejected, TaskInfo};

use crate::agenda::Record;
use crate::agenda::action::Action;
use crate::api::handle::TimerHandle;
use crate::engine::{Engine, State, control, planning};
use crate::repeat::timing::Timing;
use crate::run::thread;

/// A job for a one-shot that has neither a name nor a result. Only a span makes it allocate.
#[inline]
pub(crate) fn job_for(task: impl FnOnce() + Send + 'static) -> Job {
    if Context::current().is_empty() {
        Job::new(task)
    } else {
        Draft::detached(Call(task), TaskInfo::NONE, None).into_job()
    }
}

/// Adds a one-shot that has no option.
#[inline]
#[track_caller]
pub(crate) fn add_plain(
    engine: &Arc<Engine>,
    due: Tick,
    job: Job,
) -> Result<TimerHandle, Rejected> {
    let mut state = engine.state.lock();
    if !is_open(engine, &state)
        && let Err(refusal) = open(engine, &mut state)
    {
        drop(state);
        return Err(refuse(engine, refusal, Action::Once(job), None));
    }
    let mut change = engine.begin_with(state);
    let key = change.agenda.add_plain(due, job, Location::caller());
    change.commit_from(due);
    Ok(TimerHandle::new(Arc::clone(engine), key))
}

pub(crate) fn add(
    engine: &Arc<Engine>,
    action: Action,
    mut timing: Timing,
    info: TaskInfo,
    jitter: Duration,
) -> Result<TimerHandle, Rejected> {
    let mut state = engine.state.lock();
    if let Err(refusal) = open(engine, &mut state) {
        drop(state);
        return Err(refuse(engine, refusal, action, info.name()));
    }
    let mut change = engine.begin_with(state);
    if timing.follows_wall_clock() {
        let now = engine.clock.read();
        change.agenda.observe(now);
        timing.start_afresh(now.wall);
    }
    let needs_plan = timing.has_wall_schedule();
    let key = change.agenda.add(Record::new(action, timing, info), jitter, engine.jitter_seed);
    change.commit();
    if needs_plan {
        planning::plan_anew(engine, key);
    }
    Ok(TimerHandle::new(Arc::clone(engine), key))
}

#[inline]
fn is_open(engine: &Engine, state: &State) -> bool {
    state.thread.is_ready()
        && !state.agenda.is_closed()
        && state.agenda.pending() < engine.max_pending
}

/// Starts the thread if it is missing, and says why the timer takes no task, if it takes none.
fn open(engine: &Arc<Engine>, state: &mut MutexGuard<'_, State>) -> Result<(), Rejected<()>> {
    if !state.thread.is_ready() {
        thread::start(engine, state).map_err(|cause| Rejected::no_thread((), cause))?;
    }
    if state.agenda.is_closed() {
        Err(Rejected::new((), RejectReason::ShutDown))
    } else if state.agenda.pending() >= engine.max_pending {
        Err(Rejected::new((), RejectReason::Full))
    } else {
        Ok(())
    }
}

/// Counts a refusal, and puts the task into it. No lock may be held.
#[cold]
pub(crate) fn refuse(
    engine: &Arc<Engine>,
    refusal: Rejected<()>,
    action: Action,
    name: Option<&str>,
) -> Rejected {
    let reason = refusal.reason();
    engine.change(|state| state.agenda.totals.rejected += 1);
    engine.observers.task_refused(name, reason);
    refusal.map(|()| control::hand_back(engine, action, DropReason::Rejected(reason)))
}
