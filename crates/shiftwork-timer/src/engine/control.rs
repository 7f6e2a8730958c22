//! Cancelling and moving a task, wherever it is: decided under the lock, and carried out after it.

use std::sync::Arc;

use shiftwork_delay_heap::Key;
use shiftwork_sync::Tick;
use shiftwork_task::internal::Dispatch;
use shiftwork_task::{DropReason, Job};

use crate::agenda::action::Action;
use crate::agenda::{Agenda, Carrier, Removed};
use crate::engine::planning::plan_anew;
use crate::engine::{Change, Engine};
use crate::repeat::repeating::AfterRun;
use crate::repeat::timing::Start;

/// Says whether it prevented a run.
#[inline]
pub(crate) fn cancel(engine: &Engine, key: Key) -> bool {
    let mut job = Job::new(|| ());
    let mut change = engine.begin();
    if !change.agenda.cancel_plain(key, &mut job) {
        return cancel_any(engine, change, key);
    }
    change.commit_from(Tick::NEVER);
    let finished = job.discard(DropReason::Cancelled, &engine.reporter());
    if !finished.is_bare() {
        finished.announce(&engine.reporter());
    }
    true
}

/// Out of line, so that the common case above stays small.
#[inline(never)]
fn cancel_any(engine: &Engine, mut change: Change<'_>, key: Key) -> bool {
    let (removed, wakeups) = (change.agenda.cancel(key), change.agenda.runs.set_token(key));
    change.commit();
    wakeups.wake(&engine.reporter());
    removed.map(|removed| discard(engine, removed, DropReason::Cancelled)).is_some()
}

/// This and the three below say whether the task has a run to come.
#[inline]
pub(crate) fn reset(engine: &Engine, key: Key, due: Tick) -> bool {
    postpone(engine, key, |agenda| agenda.reset(key, due))
}

pub(crate) fn pause(engine: &Engine, key: Key) -> bool {
    postpone(engine, key, |agenda| {
        let carrier = agenda.recall(key);
        agenda.adjust(key, |timing| timing.pause(engine.clock.read())).then_some(carrier)
    })
}

pub(crate) fn resume(engine: &Engine, key: Key) -> bool {
    let has_run = engine.change(|state| {
        let now = engine.clock.read();
        state.agenda.observe(now);
        state.agenda.adjust(key, |timing| timing.resume(now))
    });
    plan_anew(engine, key);
    has_run
}

pub(crate) fn run_now(engine: &Engine, key: Key) -> bool {
    let now = engine.clock.now();
    engine.change(|state| state.agenda.adjust(key, |timing| timing.request_run(now)))
}

/// Makes an `edit` that takes back the task's offer, and may put its run off.
#[inline]
fn postpone(
    engine: &Engine,
    key: Key,
    edit: impl FnOnce(&mut Agenda) -> Option<Option<Carrier>>,
) -> bool {
    let mut change = engine.begin();
    let carrier = edit(&mut change.agenda);
    if change.agenda.is_closed()
        && let Some(removed) = change.agenda.abandon_unless_kept(key, engine.clock.now())
    {
        // It would keep the timer from terminating.
        change.commit();
        discard(engine, Removed { carrier: carrier.flatten(), ..removed }, DropReason::ShutDown);
        return false;
    }
    change.commit();
    carrier.map(free_place).is_some()
}

/// No lock may be held.
pub(crate) fn discard(engine: &Engine, removed: Removed, reason: DropReason) {
    free_place(removed.carrier);
    if let Some(action) = removed.action {
        action.discard(reason, &engine.reporter());
    }
}

#[inline]
fn free_place(carrier: Option<Carrier>) {
    if let Some(carrier) = carrier {
        carrier.withdraw();
    }
}

/// A job that runs the task once. Unless that gives a result, its handle gets `reason`.
pub(crate) fn hand_back(engine: &Arc<Engine>, action: Action, reason: DropReason) -> Job {
    let mut job = match action {
        Action::Once(job) => job,
        Action::Repeating(task) => Job::with_fallback(
            (task, Arc::clone(engine)),
            move |(mut task, engine)| {
                let (start, report) = (Start::extra(engine.clock.now()), engine.reporter());
                match task.run(start, &engine.clock, &report).after {
                    AfterRun::End(how) => task.end_by_itself(how, &engine.observers.on_panic),
                    _ => Action::Repeating(task).discard(reason, &report),
                }
            },
            |(task, engine), reason| Action::Repeating(task).discard(reason, &engine.reporter()),
        ),
    };
    job.set_drop_reason(reason);
    if let Some(task) = job.task() {
        // It may be run or dropped, and panic, after the timer has terminated.
        let on_panic = engine.observers.on_panic.keep();
        task.after_end(move || drop(on_panic));
    }
    job
}
