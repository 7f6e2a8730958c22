//! Shutting down, and waiting for the pool to fall idle or to end.
//!
//! A pool that ends gracefully still accepts what its own running tasks submit. Such a task
//! counts as work, so the pool cannot terminate between its submit and that submit's thread.
//! Checked by `submit_against_shutdown`, `child_against_the_last_idle_worker_leaving` and
//! `wait_idle_sees_the_idle_moment`.

use std::sync::Weak;
use std::time::Duration;

use shiftwork_sync::atomic::Ordering;
use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::{Deadline, Tick};
use shiftwork_task::internal::{Dispatch, Ending};
use shiftwork_task::{DropReason, ExecutorEnd, Job, RejectReason};

use super::role::{self, Role};
use super::{Engine, Errand, Locked};
use crate::entry::{Entry, PoolEntry, Stamp};
use crate::rules::Load;

/// How long tasks may go on submitting after a shutdown, before that is worth a warning.
const LONG_END: Duration = Duration::from_secs(10);

type EndWatcher = Weak<dyn Fn(ExecutorEnd) + Send + Sync>;

/// A pool only moves down this list.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    #[default]
    Open,
    /// It is shut down. A worker that finds no task leaves.
    Draining,
    /// Its tasks have submitted more since. Idle workers stay for their keep-alive or until all
    /// is done, or each child could cost a new thread.
    Lingering,
    /// It accepts nothing at all.
    Stopping,
}

#[derive(Default)]
pub(super) struct Life {
    pub(super) phase: Phase,
    /// When to warn that tasks still submit, if they do.
    warn_at: Tick,
    /// Outside threads that are running one of the pool's tasks.
    pub(super) guests: usize,
    /// Workers without a task that still owe the last one's wakers, or other user code.
    pub(super) finishing: usize,
    /// Accepted tasks that were dropped since the shutdown, because no thread could start.
    pub(super) stranded: usize,
    /// Counts the idle moments that someone was waiting for.
    idle_moments: u64,
    idle_is_awaited: bool,
}

/// Those who feed the pool, such as timers, and the most that they have been told of its end.
#[derive(Default)]
pub(super) struct EndWatchers {
    told: Option<ExecutorEnd>,
    watchers: Vec<EndWatcher>,
}

impl Life {
    #[inline]
    pub(super) fn is_shut_down(&self) -> bool {
        self.phase != Phase::Open
    }
}

impl Locked<'_> {
    /// Whether the pool takes a task from this thread. If so, it is ready to run that.
    #[inline]
    pub(super) fn lets_this_thread_in(&mut self) -> bool {
        let life = &mut self.state.life;
        if life.phase == Phase::Open {
            return true;
        }
        if life.phase == Phase::Stopping || !self.engine.is_in_own_task() {
            return false;
        }
        (life.phase, self.state.limits.core_timeout) = (Phase::Lingering, true);
        if self.now.has_reached(life.warn_at) {
            life.warn_at = Tick::NEVER;
            self.errands.push(Errand::ReportLongEnd);
        }
        true
    }

    /// Whether a worker that has found no task should leave for the sake of the pool's end.
    pub(super) fn sends_idle_workers_away(&self) -> bool {
        match self.state.life.phase {
            Phase::Open => false,
            Phase::Lingering => self.load().has_no_work() && self.state.life.guests == 0,
            Phase::Draining | Phase::Stopping => true,
        }
    }

    /// Tells those who wait of an idle moment, and ends the pool if it is shut down.
    #[inline]
    pub(super) fn note_if_idle(&mut self, load: Load) {
        let (engine, state) = (self.engine, &mut *self.state);
        if !load.has_no_work() {
            return;
        }
        if state.life.phase == Phase::Lingering && state.life.guests == 0 {
            state.crew.wake_all();
        }
        if state.life.finishing > 0 || state.watch.is_busy() || state.aides.has_work() {
            return;
        }
        if state.life.idle_is_awaited {
            state.life.idle_is_awaited = false;
            state.life.idle_moments += 1;
            engine.state_changed.notify_all();
        }
        let threads = state.crew.with_resting() + state.crew.dismissed + state.life.guests;
        if state.life.is_shut_down() && threads == 0 {
            state.life.phase = Phase::Stopping;
            engine.terminated.store(true, Ordering::Release);
            if state.starts.under_way == 0 && !std::mem::replace(&mut state.is_closed, true) {
                state.watch.wake(&engine.watch_wake);
                engine.aide_wake.notify_all();
                self.errands.push(Errand::Close);
            }
        }
    }

    fn shut_down(&mut self, phase: Phase) {
        let life = &mut self.state.life;
        if life.phase == Phase::Open {
            life.warn_at = self.now.get().after(LONG_END);
        }
        life.phase = life.phase.max(phase);
        self.engine.is_open.store(false, Relaxed);
        self.state.crew.wake_all();
        self.engine.state_changed.notify_all();
        let is_refused = |stamp: &Stamp| phase == Phase::Stopping || !stamp.outlasts_shutdown;
        self.refuse_waiters(is_refused, RejectReason::ShutDown, None);
    }
}

pub(crate) fn watch_end(engine: &Engine, watcher: EndWatcher) {
    let mut end = engine.end_watchers.lock();
    // Pruning before each growth keeps the list small, in constant time for each watcher.
    if end.watchers.len() == end.watchers.capacity() {
        end.watchers.retain(|it| it.strong_count() > 0);
        let alive = end.watchers.len();
        end.watchers.reserve(alive);
    }
    end.watchers.push(watcher.clone());
    let told = end.told;
    drop(end);
    if let Some(how) = told {
        tell(engine, &watcher, how);
    }
}

fn tell(engine: &Engine, watcher: &EndWatcher, how: ExecutorEnd) {
    engine.observers.panics.guard(|| {
        if let Some(watcher) = watcher.upgrade() {
            watcher(how);
        }
    });
}

/// Tells the watchers, unless they know of an end that is at least as abrupt.
fn tell_watchers(engine: &Engine, how: ExecutorEnd) {
    let mut end = engine.end_watchers.lock();
    if end.told.is_none_or(|told| (told as u8) < how as u8) {
        end.told = Some(how);
        let watchers = end.watchers.clone();
        drop(end);
        watchers.iter().for_each(|watcher| tell(engine, watcher, how));
    }
}

/// Ends the pool gracefully, by a call or because its owner has gone.
pub(crate) fn shutdown(engine: &Engine, how: ExecutorEnd) {
    tell_watchers(engine, how);
    engine.change(|locked| locked.shut_down(Phase::Draining));
}

pub(crate) fn shutdown_now(engine: &Engine) -> Vec<Job> {
    tell_watchers(engine, ExecutorEnd::ShutDownNow);
    let reason = DropReason::ShutDown;
    let returned = engine.change(|locked| {
        locked.shut_down(Phase::Stopping);
        locked.errands.push(Errand::Stop);
        // Handing these out would leave their scopes waiting.
        let (scoped, returned): (Vec<_>, Vec<_>) =
            locked.backlog().remove_queued(false).into_iter().partition(Entry::borrows);
        for entry in scoped {
            locked.drop_later(entry, reason);
        }
        for _ in &returned {
            locked.front.count(Ending::Dropped(reason));
        }
        returned
    });
    let hand_back = |mut entry: Entry| {
        engine.observers.left_unrun(reason);
        let lane = entry.stamp.lane.take();
        engine.observers.panics.guard(|| drop(lane));
        let mut job = entry.into_job();
        job.set_drop_reason(reason);
        job
    };
    returned.into_iter().map(hand_back).collect()
}

/// Puts off what [`close`] does, for as long as the result is kept.
pub(crate) fn keep_settings(engine: &Engine) -> impl Sized + use<> {
    (engine.config.factory.get(), engine.config.policy.get(), engine.observers.keep_hooks())
}

/// Lets go of the user's hooks, factory and policy, which may hold a handle to the pool.
pub(super) fn close(engine: &Engine) {
    let (config, observers) = (&engine.config, &engine.observers);
    observers.panics.guard(|| config.factory.release());
    observers.panics.guard(|| config.policy.release());
    observers.release();
    engine.exits.close();
}

pub(crate) fn is_shutdown(engine: &Engine) -> bool {
    engine.state.lock().life.is_shut_down()
}

pub(crate) fn is_terminated(engine: &Engine) -> bool {
    engine.terminated.load(Ordering::Acquire)
}

pub(crate) fn wait_idle(engine: &Engine, deadline: Deadline) -> bool {
    if engine.may_wait_for_this_thread() {
        return false;
    }
    let seen = engine.change(|locked| {
        locked.state.life.idle_is_awaited = true;
        locked.state.life.idle_moments
    });
    let mut state = engine.state.lock();
    while state.life.idle_moments == seen && !deadline.has_passed() {
        engine.state_changed.wait_until(&mut state, deadline);
    }
    let was_idle = state.life.idle_moments != seen;
    drop(state);
    engine.send_metrics();
    was_idle
}

pub(crate) fn await_termination(engine: &Engine, deadline: Deadline) -> bool {
    !engine.may_wait_for_this_thread() && engine.exits.wait(deadline)
}

/// What is left of a pool that is shut down.
pub(crate) struct Remains {
    pub(crate) running: usize,
    pub(crate) stranded: usize,
    pub(crate) threads: usize,
}

/// Like [`await_termination`].
pub(crate) fn await_remains(engine: &Engine, deadline: Deadline) -> Remains {
    let has_ended = await_termination(engine, deadline);
    let alive = engine.exits.count_alive();
    engine.change(|locked| {
        let (load, state) = (locked.load(), &locked.state);
        // These are there only for the sake of the tasks that are left, and go with them.
        let standing_by = state.crew.sleepers() + state.watch.standing_by() + state.aides.free();
        let running = load.active() - state.crew.tidying + state.life.guests;
        // A thread that is not listed may still be in the code of a user's factory.
        let at_least = usize::from(!has_ended && running == 0);
        let threads = alive.saturating_sub(standing_by).max(at_least);
        Remains { running, stranded: state.life.stranded, threads }
    })
}

impl Engine {
    /// Whether this is one of the pool's threads, or is inside its factory.
    pub(crate) fn is_own_thread(&self) -> bool {
        role::of_this_thread(self.number).is_some_and(|role| role != Role::Guest)
    }

    /// Whether this thread runs a task of the pool, or what comes with one, such as a hook.
    pub(crate) fn is_in_own_task(&self) -> bool {
        matches!(role::of_this_thread(self.number), Some(Role::Worker | Role::Guest))
    }

    /// Whether this thread may block until the pool has room. One that holds a worker or a
    /// lane's place could be waiting for itself.
    pub(crate) fn may_wait(&self) -> bool {
        match role::of_this_thread(self.number) {
            None => true,
            Some(role) => role == Role::Guest && !crate::entry::lane::is_any_entered(),
        }
    }

    pub(crate) fn may_wait_for_this_thread(&self) -> bool {
        role::of_this_thread(self.number).is_some()
    }
}
