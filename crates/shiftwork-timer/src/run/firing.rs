//! One run of a task, on the timer's thread or on an executor's.

use shiftwork_delay_heap::Key;
use shiftwork_sync::Tick;
use shiftwork_task::internal::{Dispatch, Finished};
use shiftwork_task::{Outcome, mark_failed};

use crate::agenda::action::Action;
use crate::engine::{Change, Engine};
use crate::repeat::repeating::{Repeating, outcome_of};
use crate::repeat::timing::Start;
use crate::run::thread_id::ThreadId;

/// Runs the waiting or offered task of `key` on this thread. It never unwinds.
///
/// It returns the change that ends the run, so that the next run can start under the same lock.
#[inline]
pub(crate) fn fire<'a>(
    engine: &'a Engine,
    mut change: Change<'a>,
    key: Key,
    me: ThreadId,
) -> Change<'a> {
    let Some((action, start)) = change.agenda.start_run(key, me) else { return change };
    match action {
        Action::Once(job) => {
            change.commit_from(Tick::NEVER);
            engine.observers.run_starts(start.due, &engine.clock);
            let finished = job.dispatch(&engine.reporter());
            let outcome = outcome_of(finished.ending);
            report_failure(engine, key, outcome);
            end_last_run(engine, key, outcome, Some(finished).filter(|it| !it.is_bare()))
        }
        Action::Repeating(task) => fire_repeating(engine, change, key, task, start),
    }
}

fn fire_repeating<'a>(
    engine: &'a Engine,
    mut change: Change<'a>,
    key: Key,
    mut task: Box<dyn Repeating>,
    mut start: Start,
) -> Change<'a> {
    if change.agenda.has_wall_schedule(key) {
        // The run plans from this reading, so the agenda must notice if that is corrected later.
        let now = engine.clock.read();
        change.agenda.observe(now);
        start.wall_time = Some(now.wall);
    }
    change.commit();
    engine.observers.run_starts(start.due, &engine.clock);
    let report = task.run(start, &engine.clock, &engine.reporter());
    let outcome = report.outcome;
    report_failure(engine, key, outcome);
    let mut change = engine.begin();
    let Some((task, how)) = change.agenda.put_back(key, task, report) else { return change };
    change.commit();
    // The run lasts until its closure is gone, which `cancel_and_wait` promises.
    end_last_run(engine, key, outcome, task.end(how, &engine.reporter()))
}

#[inline]
fn report_failure(engine: &Engine, key: Key, outcome: Outcome) {
    if outcome != Outcome::Completed {
        // For the pool whose task carries this run.
        mark_failed();
    }
    if outcome == Outcome::Panicked {
        let name = engine.change(|state| {
            state.agenda.totals.panicked += 1;
            state.agenda.name_of(key)
        });
        engine.observers.run_panicked(name.as_deref());
    }
}

/// Resolves the handle in the same step, so that it agrees with the counts.
#[inline]
fn end_last_run(
    engine: &Engine,
    key: Key,
    outcome: Outcome,
    finished: Option<Finished>,
) -> Change<'_> {
    if let Some(finished) = &finished {
        engine.observers.on_panic.outlast(finished);
    }
    let mut change = engine.begin();
    change.agenda.end_run(key, outcome);
    let Some(mut finished) = finished else { return change };
    finished.resolve();
    change.commit();
    finished.announce(&engine.reporter());
    engine.begin()
}
