//! One run of a task, on the timer's thread or on an executor's.

use shiftwork_delay_heap::Key;
use shiftwork_sync::Tick;
use shiftwork_task::internal::{Dispatch, Finished, count_sharers};
use shiftwork_task::{CancelSource, CancelToken, Job, Outcome, mark_failed};

use crate::agenda::action::Action;
use crate::engine::{Change, Engine};
use crate::repeat::repeating::{Repeating, outcome_of};
use crate::repeat::timing::Start;
use crate::run::thread_id::ThreadId;

/// The token of runs that follow each other on one thread, which spares each an allocation.
pub(crate) struct SharedToken<'a> {
    source: &'a CancelSource,
    token: CancelToken,
    sharers: usize,
}

impl<'a> SharedToken<'a> {
    pub(crate) fn of(source: &'a CancelSource) -> Self {
        let token = source.token();
        Self { source, token, sharers: count_sharers(source) }
    }

    /// Whether the next run may have it, since no run has left it set or kept it.
    #[inline]
    pub(crate) fn is_fresh(&self) -> bool {
        !self.token.is_cancelled() && count_sharers(self.source) == self.sharers
    }
}

/// Runs the waiting or offered task of `key` on this thread. It never unwinds.
///
/// It returns the change that ends the run, so that the next run can start under the same lock.
#[inline(always)]
pub(crate) fn fire<'a>(
    engine: &'a Engine,
    mut change: Change<'a>,
    key: Key,
    me: ThreadId,
) -> Change<'a> {
    let mut job = Job::new(|| ());
    match change.agenda.start_plain(key, me, &mut job) {
        Some(due) => fire_once(engine, change, key, job, due),
        None => fire_any(engine, change, key, me),
    }
}

/// Out of line, so that the common case above stays small.
#[inline(never)]
fn fire_any<'a>(engine: &'a Engine, mut change: Change<'a>, key: Key, me: ThreadId) -> Change<'a> {
    match change.agenda.start_run(key, me) {
        None => change,
        Some((Action::Once(job), start)) => fire_once(engine, change, key, job, start.due),
        Some((Action::Repeating(task), start)) => fire_repeating(engine, change, key, task, start),
    }
}

#[inline(always)]
fn fire_once<'a>(
    engine: &'a Engine,
    change: Change<'a>,
    key: Key,
    job: Job,
    due: Tick,
) -> Change<'a> {
    change.commit_from(Tick::NEVER);
    engine.observers.run_starts(due, &engine.clock);
    let finished = job.dispatch(&engine.reporter());
    let outcome = outcome_of(finished.ending);
    report_failure(engine, key, outcome);
    if !finished.is_bare() {
        return end_last_run(engine, key, outcome, Some(finished));
    }
    let mut change = engine.begin();
    change.agenda.end_run(key, outcome);
    change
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
