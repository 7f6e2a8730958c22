//! The timer's thread: starting it, and its loop.
//!
//! The factory is user code, so it is called with the lock released and
//! `starter` set. Other threads wait for its answer before they add a task,
//! so that each is told if there is no thread to run it.
//! Checked by `two_first_tasks_start_one_thread`.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;
use std::{io, mem};

use shiftwork_sync::{MutexGuard, Tick, spin};
use shiftwork_task::internal::{
    at_usual_priority, drop_dead_states, host_states, spawn_thread, with_token,
};
use shiftwork_task::{CancelSource, DropReason, RejectReason};

use crate::engine::planning::{plan_anew, review_schedules};
use crate::engine::{Engine, State};
use crate::run::firing::{SharedToken, fire};
use crate::run::offering::Feeder;
use crate::run::slack::Slack;
use crate::run::thread_id::ThreadId;

/// In precise mode, how long before a deadline the thread stops sleeping. It
/// covers the time that a wake-up usually takes.
const FINAL_SPIN: Duration = Duration::from_micros(100);

/// Spin hints between two looks at the agenda, during which others can lock it.
const SPIN_PAUSE: u32 = 8;

/// In a backlog, one reading of the clock serves this many tasks. A much older one
/// would hide the backlog's size from the heap.
const RUNS_PER_READING: u32 = 64;

/// Starts the thread, unless it runs already or the timer is shut down.
#[cold]
pub(crate) fn start(engine: &Arc<Engine>, state: &mut MutexGuard<'_, State>) -> io::Result<()> {
    let me = ThreadId::current();
    while state.thread.starter.is_some_and(|starter| starter != me) {
        engine.state_changed.wait(state);
    }
    if state.thread.is_absent() && !state.agenda.is_closed() {
        state.thread.starter = Some(me);
        state.thread.is_alive = true;
        state.thread.starts += 1;
        let number = state.thread.starts;
        let spawned = MutexGuard::unlocked(state, || spawn(engine, number));
        state.thread.starter = None;
        engine.state_changed.notify_all(); // The factory has answered.
        spawned?;
    }
    if state.thread.is_alive || state.agenda.is_closed() {
        Ok(())
    } else {
        Err(io::Error::other("the thread factory did not run its `NewThread`"))
    }
}

fn spawn(engine: &Arc<Engine>, number: u64) -> io::Result<()> {
    let life = Life(Arc::clone(engine));
    let body = move || {
        let Life(engine) = &life;
        let dead_states = Waker::from(Arc::new(DeadStates(Arc::downgrade(engine))));
        engine.clock.awaited(|| host_states(dead_states, || serve(engine)));
    };
    let factory = engine.factory.get().expect("a timer that starts a thread has not terminated");
    at_usual_priority(|| {
        // This may be another thread by now.
        engine.state.lock().thread.starter = Some(ThreadId::current());
        engine.exits.spawn(body, |body| spawn_thread(&*factory, number, false, body))
    })
}

/// Wakes the thread when the last clone of a `WorkerLocal` has gone that it has a state of.
struct DeadStates(Weak<Engine>);

impl Wake for DeadStates {
    fn wake(self: Arc<Self>) {
        if let Some(engine) = self.0.upgrade() {
            let mut state = engine.state.lock();
            state.has_dead_states = true;
            engine.thread_wake.notify_one(); // To drop them.
        }
    }
}

/// Owned by the thread's body, so it ends even if a faulty factory never runs that.
struct Life(Arc<Engine>);

impl Drop for Life {
    fn drop(&mut self) {
        let engine = &self.0;
        let stranded = engine.change(|state| {
            state.thread.is_alive = false;
            if state.catch_up_to.take().is_some() {
                engine.state_changed.notify_all(); // There is nothing left to catch up with.
            }
            state.agenda.abandon_all(engine.clock.read())
        });
        let reason = DropReason::Rejected(RejectReason::NoThread);
        stranded.into_actions().for_each(|action| action.discard(reason, &engine.reporter()));
    }
}

fn serve(engine: &Arc<Engine>) {
    let me = ThreadId::current();
    engine.state.lock().thread.id = Some(me);
    let slack = Slack::of_this_thread();
    if engine.executor.is_some() {
        feed_executor(engine, &slack);
    }
    loop {
        let source = engine.state.lock().agenda.runs.renew_source();
        if with_token(&source.token(), || run_tasks(engine, &source, me, &slack)).is_break() {
            return;
        }
    }
}

/// Goes on until the timer is over, or has to run its tasks itself.
fn feed_executor(engine: &Arc<Engine>, slack: &Slack) {
    let mut feeder = Feeder::new(engine);
    while let Some((state, now)) = await_due(engine, slack)
        && !state.has_taken_over
        && let Some(executor) = engine.executor()
    {
        feeder.offer_due(&*executor, engine.begin_with(state), now);
        engine.observers.on_panic.guard(|| drop(executor));
    }
}

/// Goes on until the timer is over, or until a run has set the token of `source`, or kept it.
fn run_tasks(
    engine: &Engine,
    source: &CancelSource,
    me: ThreadId,
    slack: &Slack,
) -> ControlFlow<()> {
    let token = SharedToken::of(source);
    while token.is_fresh() {
        let Some((state, now)) = await_due(engine, slack) else { return Break(()) };
        let mut change = engine.begin_with(state);
        for _ in 0..RUNS_PER_READING {
            let Some(key) = change.agenda.peek_due(now) else { break };
            change = fire(engine, change, key, me);
            if !token.is_fresh() {
                break;
            }
        }
        change.commit();
    }
    Continue(())
}

/// Waits until a run is due, or until the timer is over.
fn await_due<'a>(engine: &'a Engine, slack: &Slack) -> Option<(MutexGuard<'a, State>, Tick)> {
    let mut state = engine.state.lock();
    while !state.is_over() {
        if state.catch_up_to.is_some_and(|limit| limit < state.agenda.next_start()) {
            state.catch_up_to = None;
            engine.state_changed.notify_all(); // It has caught up.
        }
        let now = engine.clock.now();
        if mem::take(&mut state.has_dead_states) {
            MutexGuard::unlocked(&mut state, drop_dead_states);
        } else if state.agenda.next_look() <= now {
            review_schedules(engine, &mut state);
            let mut change = engine.begin_with(state);
            let unplanned = change.agenda.look(engine.clock.read());
            change.commit();
            if let Some(key) = unplanned {
                plan_anew(engine, key);
            }
            state = engine.state.lock();
        } else if state.agenda.next_start() <= now {
            return Some((state, now));
        } else {
            sleep(engine, &mut state, now, slack);
        }
    }
    None
}

fn sleep(engine: &Engine, state: &mut MutexGuard<'_, State>, now: Tick, slack: &Slack) {
    let next_due = state.agenda.next_due();
    state.alarm = if state.alarm <= now { next_due } else { state.alarm.min(next_due) };
    let mut wake_at = state.alarm;
    if engine.precise && !engine.clock.is_manual() && next_due != Tick::NEVER {
        let spin_from = next_due.before(FINAL_SPIN);
        if spin_from <= now {
            return MutexGuard::unlocked(state, || spin::pause(SPIN_PAUSE));
        }
        wake_at = wake_at.min(spin_from);
    }
    slack.tightened(|| engine.thread_wake.wait_until(state, engine.clock.deadline(wake_at)));
}
