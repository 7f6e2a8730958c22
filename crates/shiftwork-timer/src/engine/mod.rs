//! The state behind the timer's one lock, and who is woken when it changes.
//!
//! Timer thread: with nothing due, lower `alarm` to the next deadline and sleep
//!               on `thread_wake` until then.
//! Anyone:       after a change, if the next deadline is before `alarm`, lower
//!               `alarm` and notify `thread_wake`. Notify it too when the timer is shut
//!               down and nothing is pending or running.
//! Both happen under the lock, so the thread is always awake by the next deadline.
//! A cancel leaves `alarm` alone, so time-outs that are set and cancelled all day
//! wake the thread once per time-out's length, and not once each.
//! Checked by `an_earlier_deadline_wakes_the_thread_as_it_falls_asleep`.
//!
//! Whoever waits for a shutdown to take effect sleeps on `state_changed`, which is notified by every
//! change that leaves the timer drained.
//! Checked by `termination_waits_for_the_thread` and `a_timed_shutdown_ends_with_the_last_due_run`.

pub(crate) mod admission;
pub(crate) mod control;
pub(crate) mod planning;
pub(crate) mod shutdown;

use std::mem;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use shiftwork_sync::{Clock, Condvar, Follower, Mutex, MutexGuard, Standing, Tick};
use shiftwork_task::internal::{Exits, UntilEnd};
use shiftwork_task::{Executor, ExecutorEnd, Panic, ThreadFactory};

use crate::agenda::Agenda;
use crate::observers::Observers;
use crate::run::thread_id::ThreadId;

pub(crate) struct Engine {
    pub(crate) state: Mutex<State>,
    pub(crate) thread_wake: Condvar,
    pub(crate) state_changed: Condvar,
    pub(crate) exits: Arc<Exits>,
    pub(crate) clock: Clock,
    pub(crate) executor: Option<UntilEnd<dyn Executor>>,
    /// The executor holds it weakly.
    pub(crate) end_watcher: Arc<dyn Fn(ExecutorEnd) + Send + Sync>,
    pub(crate) factory: UntilEnd<dyn ThreadFactory>,
    pub(crate) observers: Observers,
    pub(crate) max_pending: usize,
    pub(crate) precise: bool,
    pub(crate) jitter_seed: u64,
}

// No user code runs under the timer's lock, so a panic cannot leave it half changed.
impl UnwindSafe for Engine {}
impl RefUnwindSafe for Engine {}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) agenda: Agenda,
    pub(crate) thread: ThreadState,
    /// The thread looks at the agenda by this time at the latest.
    pub(crate) alarm: Tick,
    /// Whether the thread runs the tasks itself, since its executor has ended.
    pub(crate) has_taken_over: bool,
    /// Someone waits for the thread to see to all that is due by then.
    pub(crate) catch_up_to: Option<Tick>,
    /// The thread has `WorkerLocal` states to drop.
    pub(crate) has_dead_states: bool,
    /// Whether it is left to end by itself, so that dropping its owner does nothing.
    pub(crate) is_detached: bool,
    pub(crate) is_terminated: bool,
    /// A timed shutdown waits only for the runs that are due before this.
    pub(crate) drain_limit: Option<Tick>,
    /// Carriers that a manual clock waits for the executor to let go of.
    pub(crate) carriers_in_hand: usize,
    /// How many runs had started when a carrier last left nothing under way.
    pub(crate) fired_when_last_idle: u64,
}

#[derive(Default)]
pub(crate) struct ThreadState {
    /// Who is calling the factory.
    pub(crate) starter: Option<ThreadId>,
    /// Whether the thread's body exists, be it running or still in the factory's hands.
    pub(crate) is_alive: bool,
    /// It outlasts the loop, for the sake of thread-local destructors.
    pub(crate) id: Option<ThreadId>,
    pub(crate) starts: u64,
}

impl ThreadState {
    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        self.is_alive && self.starter.is_none()
    }

    pub(crate) fn is_absent(&self) -> bool {
        !self.is_alive && self.starter.is_none()
    }

    /// Whether the caller is on the timer's thread, or is starting it.
    pub(crate) fn is_current(&self) -> bool {
        [self.id, self.starter].contains(&Some(ThreadId::current()))
    }
}

impl State {
    /// Whether nothing runs, or ever will again.
    #[inline]
    pub(crate) fn is_over(&self) -> bool {
        self.agenda.is_closed() && self.agenda.pending() == 0 && self.agenda.runs.is_empty()
    }

    /// Whether the timer cannot end while this thread waits for it to.
    pub(crate) fn waits_for_this_thread(&self) -> bool {
        self.thread.is_current() || self.agenda.runs.any_on(ThreadId::current())
    }

    pub(crate) fn take_over(&mut self) {
        self.has_taken_over = true;
        self.agenda.offers.end_back_off();
        self.agenda.offers.end_hold();
    }

    /// Whether anything is running, or the executor has accepted it.
    pub(crate) fn is_under_way(&self) -> bool {
        !self.agenda.runs.is_empty()
            || self.agenda.offers.any_accepted()
            || self.carriers_in_hand > 0
    }

    /// Whether a manual clock that shows `now` must stand still.
    fn is_busy(&self, now: Tick) -> bool {
        self.agenda.next_due() <= now || self.is_under_way()
    }

    /// Whether every run that the shutdown waits for is over.
    pub(crate) fn is_drained(&self) -> bool {
        let is_past_limit =
            self.drain_limit.is_some_and(|limit| !self.agenda.has_run_before(limit));
        self.is_over() || is_past_limit && self.agenda.runs.is_empty()
    }
}

/// The locked state, for changing the agenda.
#[must_use = "nobody learns of the change before `commit`"]
pub(crate) struct Change<'a> {
    engine: &'a Engine,
    state: MutexGuard<'a, State>,
    held_clock: bool,
}

impl Engine {
    #[inline]
    pub(crate) fn begin(&self) -> Change<'_> {
        self.begin_with(self.state.lock())
    }

    #[inline]
    pub(crate) fn begin_with<'a>(&'a self, state: MutexGuard<'a, State>) -> Change<'a> {
        let held_clock = self.clock.is_manual() && state.is_busy(self.clock.now());
        Change { engine: self, state, held_clock }
    }

    #[inline]
    pub(crate) fn change<R>(&self, edit: impl FnOnce(&mut State) -> R) -> R {
        let mut change = self.begin();
        let result = edit(&mut change);
        change.commit();
        result
    }

    #[inline]
    pub(crate) fn reporter(&self) -> impl Fn(Panic) {
        |panic| self.observers.on_panic.report(panic)
    }

    /// Gives the counts to the recorder, if there is one.
    #[cold]
    pub(crate) fn publish_counts(&self) {
        self.change(|_| ());
    }

    /// Dropping it may run user code.
    pub(crate) fn executor(&self) -> Option<Arc<dyn Executor>> {
        self.executor.as_ref()?.get()
    }

    pub(crate) fn release_executor(&self) {
        if let Some(executor) = &self.executor {
            self.observers.on_panic.guard(|| executor.release());
        }
    }

    /// Lets go of the user's code, which may hold a scheduler and so keep the engine alive.
    #[cold]
    fn terminate(&self) {
        // Before the user's code goes, since its destructors may wait for the timer.
        self.exits.close();
        self.release_executor();
        self.observers.on_panic.guard(|| self.factory.release());
        self.observers.on_panic.release();
    }
}

impl Change<'_> {
    /// Wakes whoever the change concerns, unlocks, and publishes the counts.
    #[inline]
    pub(crate) fn commit(self) {
        self.commit_from(Tick::ZERO);
    }

    /// Commits a change that made nothing due before `earliest`, which often spares a look.
    #[inline(always)]
    pub(crate) fn commit_from(self, earliest: Tick) {
        let Self { engine, mut state, held_clock } = self;
        if earliest < state.alarm
            && let next_due = state.agenda.next_due()
            && next_due < state.alarm
        {
            state.alarm = next_due;
            engine.thread_wake.notify_one(); // To sleep less.
        }
        let terminates = state.agenda.is_closed() && wake_for_shutdown(engine, &mut state);
        if held_clock {
            engine.clock.report_progress();
        }
        let unsent = engine.observers.meters.note(|| state.agenda.stats());
        drop(state);
        if engine.observers.publish(unsent) {
            engine.publish_counts();
        }
        if terminates {
            engine.terminate();
        }
    }
}

/// Says whether this is the change that terminates the timer.
#[cold]
fn wake_for_shutdown(engine: &Engine, state: &mut State) -> bool {
    if state.is_over() {
        engine.thread_wake.notify_one(); // To leave.
    }
    if state.is_drained() {
        engine.state_changed.notify_all();
    }
    state.is_over() && state.thread.is_absent() && !mem::replace(&mut state.is_terminated, true)
}

impl Deref for Change<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Change<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Follower for Engine {
    fn catch_up(&self) -> Standing {
        let mut state = self.state.lock();
        // In the thread's place, which spares a year of virtual time half a million wake-ups.
        if state.agenda.next_look() <= self.clock.now() {
            planning::review_schedules(self, &mut state);
        }
        let now = self.clock.read();
        if state.agenda.next_look() <= now.tick {
            state.agenda.look(now);
        }
        state.alarm = state.agenda.next_due();
        if state.alarm <= now.tick {
            self.thread_wake.notify_one(); // In place of the time-out.
        }
        if state.is_busy(now.tick) { Standing::Busy } else { Standing::AsleepUntil(state.alarm) }
    }
}
