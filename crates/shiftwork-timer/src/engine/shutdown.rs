//! The ways in which a timer ends, and waiting for that.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{Deadline, MutexGuard};
use shiftwork_task::{DropReason, Job};

use crate::agenda::{Agenda, Removed};
use crate::api::listing::{NamedTasks, TimerState};
use crate::engine::control;
use crate::engine::{Change, Engine, State};
use crate::run::thread_id::ThreadId;

/// What was left when [`Timer::shutdown_timeout`](crate::Timer::shutdown_timeout) returned.
#[derive(Debug)]
#[non_exhaustive]
pub struct TimerShutdownReport {
    /// The one-shots that never started, in order of deadline.
    pub never_ran: Vec<Job>,
    /// How many runs were still in progress.
    pub still_running: usize,
    /// Those of them that have a name.
    pub running_tasks: NamedTasks,
    /// 1 if the timer's thread had not exited, be it busy or in a thread-local's destructor.
    pub threads_alive: usize,
}

impl TimerShutdownReport {
    /// Whether every one-shot ran, and every run ended, in time.
    #[must_use]
    pub fn is_complete(&self) -> bool {
        self.never_ran.is_empty() && self.still_running == 0
    }
}

impl fmt::Display for TimerShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_complete() {
            let rest = if self.threads_alive == 0 { "" } else { ", but the thread had not exited" };
            return write!(f, "all tasks ended in time{rest}");
        }
        write!(f, "{} never ran, {} still running", self.never_ran.len(), self.still_running)?;
        if self.running_tasks.is_empty() { Ok(()) } else { write!(f, "\n{}", self.running_tasks) }
    }
}

pub(crate) fn dropping_pending(engine: &Engine) {
    let pending = close(engine, |state| state.agenda.abandon_all(engine.clock.read()));
    pending.into_actions().for_each(|it| it.discard(DropReason::ShutDown, &engine.reporter()));
}

pub(crate) fn now(engine: &Arc<Engine>) -> Vec<Job> {
    stop(engine, engine.begin())
}

/// Hands back what is pending, and sets the tokens of the runs in progress.
fn stop(engine: &Arc<Engine>, mut change: Change<'_>) -> Vec<Job> {
    change.is_shut_down = true;
    let pending = change.agenda.abandon_all(engine.clock.read());
    let tokens = change.agenda.runs.begin_setting_all_tokens();
    change.commit();
    // Places first, or a worker that a token sets free would go through each of them.
    let pending = pending.into_actions();
    tokens.into_iter().for_each(|token| token.finish_setting(&engine.reporter()));
    pending.map(|action| control::hand_back(engine, action, DropReason::ShutDown)).collect()
}

pub(crate) fn after_pending(engine: &Engine) {
    discard(engine, close(engine, |state| state.agenda.abandon_repeating(Agenda::is_never_due)));
}

pub(crate) fn within(engine: &Arc<Engine>, timeout: Duration) -> TimerShutdownReport {
    let deadline = Deadline::after(timeout);
    let repeating = close(engine, |state| {
        let now = engine.clock.read();
        state.agenda.observe(now);
        state.drain_limit = Some(now.tick.after(timeout));
        state.agenda.abandon_repeating(|_, _| false)
    });
    discard(engine, repeating);

    let (state, _) = await_state(engine, deadline, State::is_drained);
    let still_running = state.agenda.runs.len();
    let mut running_tasks = state.agenda.named_tasks(engine.clock.read());
    running_tasks.tasks.retain(|task| task.state == TimerState::Running);
    let never_ran = stop(engine, engine.begin_with(state));
    let threads_alive = usize::from(!await_termination(engine, deadline, deadline));
    TimerShutdownReport { never_ran, still_running, running_tasks, threads_alive }
}

fn close<R>(engine: &Engine, take: impl FnOnce(&mut State) -> R) -> R {
    engine.change(|state| {
        state.is_shut_down = true;
        take(state)
    })
}

fn discard(engine: &Engine, tasks: Vec<Removed>) {
    tasks.into_iter().for_each(|task| control::discard(engine, task, DropReason::ShutDown));
}

/// Waits until `deadline` for the timer to terminate, and then until `exit_deadline` for its
/// thread to be gone.
pub(crate) fn await_termination(
    engine: &Engine,
    deadline: Deadline,
    exit_deadline: Deadline,
) -> bool {
    let (state, is_terminated) = await_state(engine, deadline, State::is_terminated);
    let never_started = state.thread.starts == 0;
    drop(state);
    is_terminated && (never_started || engine.exit.join(exit_deadline))
}

/// A timer may be dropped by a thread-local's destructor. On Windows that holds the loader lock,
/// without which no thread can exit, so there only the end of the thread's work is awaited.
pub(crate) fn await_on_drop(engine: &Engine) {
    let (_, is_terminated) = await_state(engine, Deadline::NEVER, State::is_terminated);
    if is_terminated && !cfg!(windows) {
        engine.exit.join(Deadline::NEVER);
    }
}

/// Says whether `is_reached` came true. A thread that the timer itself waits for does not wait.
fn await_state(
    engine: &Engine,
    deadline: Deadline,
    is_reached: fn(&State) -> bool,
) -> (MutexGuard<'_, State>, bool) {
    let me = ThreadId::current();
    let mut state = engine.state.lock();
    if [state.thread.id, state.thread.starter].contains(&Some(me)) || state.agenda.runs.any_on(me) {
        return (state, false);
    }
    while !is_reached(&state) && !deadline.has_passed() {
        engine.state_changed.wait_until(&mut state, deadline);
    }
    let is_reached = is_reached(&state);
    (state, is_reached)
}
