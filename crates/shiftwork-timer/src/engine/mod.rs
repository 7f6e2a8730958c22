//! The state behind the timer's one lock, and who is woken when it changes.
//!
//! Timer thread: with nothing due, lower `alarm` to the next deadline and sleep
//!               on `thread_wake` until then.
//! Anyone:       after a change, if the next deadline is before `alarm`, lower
//!               `alarm` and notify `thread_wake`. Notify it too when the timer is shut
//!               down and nothing is pending.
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
pub(crate) mod shutdown;

use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use shiftwork_sync::{Clock, Condvar, Follower, Mutex, MutexGuard, Standing, Tick};
use shiftwork_task::{Executor, Panic, ThreadFactory};

use crate::agenda::Agenda;
use crate::observers::{Counts, Observers};
use crate::run::exit::Exit;
use crate::run::thread_id::ThreadId;

pub(crate) struct Engine {
    pub(crate) state: Mutex<State>,
    pub(crate) thread_wake: Condvar,
    pub(crate) state_changed: Condvar,
    pub(crate) exit: Arc<Exit>,
    pub(crate) clock: Clock,
    pub(crate) executor: Option<Box<dyn Executor>>,
    pub(crate) factory: Box<dyn ThreadFactory>,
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
    pub(crate) is_shut_down: bool,
    /// A timed shutdown waits only for the runs that are due before this.
    pub(crate) drain_limit: Option<Tick>,
    /// Carriers that a manual clock waits for the executor to let go of.
    pub(crate) carriers_in_hand: usize,
    /// How many runs had started when a carrier last left nothing under way.
    pub(crate) fired_at_lull: u64,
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
}

impl State {
    /// Whether nothing will ever be due again.
    #[inline]
    pub(crate) fn has_no_run_to_come(&self) -> bool {
        self.is_shut_down && self.agenda.pending() == 0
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
        (self.has_no_run_to_come() || is_past_limit) && self.agenda.runs.is_empty()
    }

    pub(crate) fn is_terminated(&self) -> bool {
        self.has_no_run_to_come() && self.thread.is_absent() && self.agenda.runs.is_empty()
    }
}

/// The locked state, for changing the agenda.
#[must_use = "nobody learns of the change before `commit`"]
pub(crate) struct Change<'a> {
    engine: &'a Engine,
    state: MutexGuard<'a, State>,
    held_clock: bool,
    before: Counts,
}

impl Engine {
    #[inline]
    pub(crate) fn begin(&self) -> Change<'_> {
        self.begin_with(self.state.lock())
    }

    #[inline]
    pub(crate) fn begin_with<'a>(&'a self, state: MutexGuard<'a, State>) -> Change<'a> {
        let held_clock = self.clock.is_manual() && state.is_busy(self.clock.now());
        Change { engine: self, before: Counts::new(|| state.agenda.stats()), state, held_clock }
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
        let Self { engine, mut state, held_clock, before } = self;
        if earliest < state.alarm
            && let next_due = state.agenda.next_due()
            && next_due < state.alarm
        {
            state.alarm = next_due;
            engine.thread_wake.notify_one(); // To sleep less.
        }
        if state.is_shut_down {
            wake_for_shutdown(engine, &state);
        }
        if held_clock {
            engine.clock.report_progress();
        }
        let after = Counts::new(|| state.agenda.stats());
        drop(state);
        engine.observers.publish(&before, &after);
    }
}

#[cold]
fn wake_for_shutdown(engine: &Engine, state: &State) {
    if state.has_no_run_to_come() {
        engine.thread_wake.notify_one(); // To leave.
    }
    if state.is_drained() {
        engine.state_changed.notify_all();
    }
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
        let now = self.clock.read();
        if state.agenda.next_look() <= now.tick {
            // In the thread's place, which spares a year of virtual time half a million wake-ups.
            state.agenda.look(now);
        }
        state.alarm = state.agenda.next_due();
        if state.alarm <= now.tick {
            self.thread_wake.notify_one(); // In place of the time-out.
        }
        if state.is_busy(now.tick) { Standing::Busy } else { Standing::AsleepUntil(state.alarm) }
    }
}
