//! The timer's thread: starting it, and its loop.
//!
//! The factory is user code, so it is called with the lock released and
//! `starter` set. Other threads wait for its answer before they add a task,
//! so that each is told if there is no thread to run it.
//! Checked by `two_first_tasks_start_one_thread`.

use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{Latch, MutexGuard, Tick, spin};
use shiftwork_task::internal::{spawn_thread, with_stop_latch};
use shiftwork_task::{DropReason, RejectReason};

use crate::engine::control::plan_anew;
use crate::engine::{Engine, State};
use crate::run::firing::fire;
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
    if state.thread.is_absent() && !state.is_shut_down {
        state.thread.starter = Some(me);
        state.thread.is_alive = true;
        state.thread.starts += 1;
        let number = state.thread.starts;
        let spawned = MutexGuard::unlocked(state, || spawn(engine, number));
        state.thread.starter = None;
        engine.state_changed.notify_all(); // The factory has answered.
        spawned?;
    }
    if state.thread.is_alive || state.is_shut_down {
        Ok(())
    } else {
        Err(io::Error::other("the thread factory did not run its `NewThread`"))
    }
}

fn spawn(engine: &Arc<Engine>, number: u64) -> io::Result<()> {
    let (life, exit) = (Life(Arc::clone(engine)), Arc::clone(&engine.exit));
    let body = move || {
        let life = life;
        life.0.clock.awaited(|| serve(&life.0));
    };
    engine.exit.set_handle(spawn_thread(&*engine.factory, number, false, || exit.watch(body))?);
    Ok(())
}

/// Owned by the thread's body, so it ends even if a faulty factory never runs that.
struct Life(Arc<Engine>);

impl Drop for Life {
    fn drop(&mut self) {
        let engine = &self.0;
        let stranded = engine.change(|state| {
            state.thread.is_alive = false;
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
    if let Some(executor) = &engine.executor {
        let mut feeder = Feeder::new(engine, executor);
        while let Some((state, now)) = await_due(engine, &slack) {
            feeder.offer_due(engine, engine.begin_with(state), now);
        }
        return;
    }
    loop {
        let latch = engine.state.lock().agenda.runs.renew_latch();
        if with_stop_latch(&latch, || run_tasks(engine, &latch, me, &slack)).is_break() {
            return;
        }
    }
}

/// Goes on until no run is to come, or until a run has used up `latch`.
fn run_tasks(engine: &Engine, latch: &Arc<Latch>, me: ThreadId, slack: &Slack) -> ControlFlow<()> {
    let holders = Arc::strong_count(latch);
    let is_fresh = || !latch.is_set() && Arc::strong_count(latch) == holders;
    while is_fresh() {
        let Some((state, now)) = await_due(engine, slack) else { return Break(()) };
        let mut change = engine.begin_with(state);
        for _ in 0..RUNS_PER_READING {
            let Some(key) = change.agenda.peek_due(now) else { break };
            change = fire(engine, change, key, me);
            if !is_fresh() {
                break;
            }
        }
        change.commit();
    }
    Continue(())
}

/// Waits until a run is due, or until none ever will be.
fn await_due<'a>(engine: &'a Engine, slack: &Slack) -> Option<(MutexGuard<'a, State>, Tick)> {
    let mut state = engine.state.lock();
    while !state.has_no_run_to_come() {
        let now = engine.clock.now();
        if state.agenda.next_look() <= now {
            let mut change = engine.begin_with(state);
            let unplanned = change.agenda.look(engine.clock.read());
            change.commit();
            unplanned.into_iter().for_each(|key| plan_anew(engine, key));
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
