//! The ways in which a timer ends, and waiting for that.
//!
//! A graceful end closes the agenda, which keeps the runs that are owed. Only the timer's thread
//! starts or offers those, so whoever must know that it has, before a drop returns or an executor
//! starts to refuse, waits for it to catch up.
//!
//! Waiter: under the lock, set `catch_up_to` and wake the thread; sleep until it is cleared.
//! Thread: between two runs or offers, if nothing is due by then, clear it and notify `state_changed`.
//! Checked by `a_pool_that_is_shut_down_first_gets_the_run_that_is_due` and
//! `a_timer_loses_nothing_to_the_drop_of_its_pool`.

use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{Deadline, MutexGuard};
use shiftwork_task::{DropReason, ExecutorEnd, Job};

use crate::agenda::Keep;
use crate::api::listing::TimerState;
use crate::api::report::TimerShutdownReport;
use crate::engine::{Change, Engine, State, control};

/// Refuses new tasks, and drops the pending ones that `keep` does not name.
pub(crate) fn close(engine: &Engine, keep: Keep) {
    // The timer may terminate before the dropped tasks' destructors have run, which may panic.
    let _on_panic = engine.observers.on_panic.keep();
    let dropped = engine.change(|state| state.agenda.close(keep, engine.clock.read()));
    dropped.into_iter().for_each(|task| control::discard(engine, task, DropReason::ShutDown));
}

pub(crate) fn after_pending(engine: &Engine) {
    engine.state.lock().is_detached = true;
    close(engine, Keep::ComingOneShots);
}

pub(crate) fn now(engine: &Arc<Engine>) -> Vec<Job> {
    stop(engine, engine.begin())
}

/// Hands back what is pending, and sets the tokens of the runs in progress.
fn stop(engine: &Arc<Engine>, mut change: Change<'_>) -> Vec<Job> {
    let _on_panic = engine.observers.on_panic.keep();
    let pending = change.agenda.close_empty(engine.clock.read());
    let wakeups = change.agenda.runs.set_all_tokens();
    change.commit();
    // The carriers leave the pool first, or a worker that a token sets free would run each for nothing.
    let pending = pending.into_actions();
    wakeups.into_iter().for_each(|it| it.wake(&engine.reporter()));
    pending.map(|action| control::hand_back(engine, action, DropReason::ShutDown)).collect()
}

pub(crate) fn within(engine: &Arc<Engine>, timeout: Duration) -> TimerShutdownReport {
    let deadline = Deadline::after(timeout);
    let limit = engine.clock.now().after(timeout);
    engine.change(|state| (state.drain_limit, state.is_detached) = (Some(limit), true));
    close(engine, Keep::AllOneShots);

    let mut state = engine.state.lock();
    let may_wait = !state.waits_for_this_thread();
    while may_wait && !state.is_drained() && !deadline.has_passed() {
        engine.state_changed.wait_until(&mut state, deadline);
    }
    let still_running = state.agenda.runs.len();
    let mut running_tasks = state.agenda.named_tasks(engine.clock.read());
    running_tasks.tasks.retain(|task| task.state == TimerState::Running);
    let never_ran = stop(engine, engine.begin_with(state));
    let threads_alive = usize::from(!await_termination(engine, deadline));
    TimerShutdownReport { never_ran, still_running, running_tasks, threads_alive }
}

pub(crate) fn await_termination(engine: &Engine, deadline: Deadline) -> bool {
    let may_wait = !engine.state.lock().waits_for_this_thread();
    may_wait && engine.exits.wait(deadline)
}

/// What dropping the owner does.
pub(crate) fn on_drop(engine: &Engine) {
    if engine.state.lock().is_detached {
        return;
    }
    // The timer may own its pool. That must then be dropped here, and not by a thread that this
    // one waits for: it could be one of that pool's workers.
    let _executor = engine.executor();
    close(engine, Keep::Due);

    let mut state = engine.state.lock();
    if state.waits_for_this_thread() {
        return;
    }
    for run in state.agenda.runs.watch_all() {
        while state.agenda.runs.is_in_progress(&run) {
            run.ended.wait(&mut state);
        }
    }
    await_catch_up(engine, &mut state);
    if state.is_over() {
        drop(state);
        engine.exits.wait_in_drop();
    } else if state.agenda.pending() == state.agenda.offers.len() {
        // The executor has all that is owed. If the timer owns it, its drop waits for that.
        drop(state);
        engine.release_executor();
    }
}

/// Called just before the executor starts to refuse jobs.
pub(crate) fn executor_ends(engine: &Engine, end: ExecutorEnd) {
    match end {
        ExecutorEnd::Dropped => {}
        ExecutorEnd::ShutDownNow => {
            // The runs that the executor holds stay there, so that it hands them back with its own.
            close(engine, Keep::Offered);
            let wakeups = engine.state.lock().agenda.runs.set_all_tokens();
            return wakeups.into_iter().for_each(|it| it.wake(&engine.reporter()));
        }
        _ => close(engine, Keep::Due),
    }
    let mut state = engine.state.lock();
    if !state.has_taken_over && !state.thread.is_current() {
        await_catch_up(engine, &mut state);
    }
    let mut change = engine.begin_with(state);
    change.take_over();
    change.commit();
}

/// Waits until the thread has run or offered all that is due now, or has been refused.
fn await_catch_up(engine: &Engine, state: &mut MutexGuard<'_, State>) {
    if state.thread.is_ready() {
        state.catch_up_to = Some(engine.clock.now());
        state.agenda.offers.end_hold();
        engine.thread_wake.notify_one(); // To catch up.
    }
    while state.catch_up_to.is_some() {
        engine.state_changed.wait(state);
    }
}
