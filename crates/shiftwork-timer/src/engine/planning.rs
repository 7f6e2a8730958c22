//! Asking a task's wall schedule, which is user code: the question is read under the lock, and the
//! answer counts only if the question still stands.
//! Checked by `a_wall_schedule_that_answers_late_leaves_a_reset_standing`.

use shiftwork_delay_heap::Key;
use shiftwork_sync::MutexGuard;
use shiftwork_task::internal::{contain, contain_and_report};

use crate::agenda::Removed;
use crate::agenda::action::Action;
use crate::engine::{Engine, State};
use crate::repeat::rhythm;

/// Asks the task's wall schedule for its next time, if the task waits for that.
pub(crate) fn plan_anew(engine: &Engine, key: Key) {
    let state = engine.state.lock();
    let question = state.agenda.question(key).and_then(|(it, from)| Some((it.upgrade()?, from)));
    drop(state);
    let Some((schedule, asked_from)) = question else { return };
    let answer = rhythm::ask(&*schedule, asked_from);
    contain_and_report(&engine.reporter(), || drop(schedule));

    let removed = engine.change(|state| {
        state.agenda.observe(engine.clock.read());
        // Another thread or a reset may have been faster. After a correction, the thread asks again.
        state.agenda.question(key).filter(|&(_, from)| from == asked_from)?;
        match answer {
            Ok(next) => state.agenda.set_wall_plan(key, next),
            Err(_) => state.agenda.complete(key),
        }
    });
    if let Some(Removed { action: Some(Action::Repeating(task)), .. }) = removed {
        task.end_by_itself(answer.map(drop), &engine.observers.on_panic);
    }
}

/// If it is time to, unlocks to ask each schedule for its revision.
pub(crate) fn review_schedules(engine: &Engine, state: &mut MutexGuard<'_, State>) {
    let schedules = state.agenda.schedules_to_review(engine.clock.now());
    if schedules.is_empty() {
        return;
    }
    MutexGuard::unlocked(state, || {
        for (key, schedule, known) in schedules {
            match contain(|| schedule.upgrade().map(|it| it.revision())) {
                Ok(Some(revision)) if revision != known => engine.change(|state| {
                    let now = engine.clock.read();
                    state.agenda.observe(now);
                    state.agenda.adjust(key, |timing| timing.revise(revision, now.wall));
                }),
                Ok(_) => {}
                Err(panic) => engine.reporter()(panic),
            }
        }
    });
}
