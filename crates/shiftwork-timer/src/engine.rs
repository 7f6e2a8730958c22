//! The state behind the timer's one lock, and who is woken when it changes.
//!
//! Timer thread: with nothing due, lower `alarm` to the next deadline and sleep
//!               on `work` until then.
//! Anyone:       after a change, if the next deadline is before `alarm`, lower
//!               `alarm` and notify `work`. Notify it too when the timer is shut
//!               down and nothing is pending.
//! Both happen under the lock, so the thread is always awake by the next deadline.
//! A cancel leaves `alarm` alone, so time-outs that are set and cancelled all day
//! wake the thread once per time-out's length, and not once each.
//! Checked by `an_earlier_deadline_wakes_the_thread_as_it_falls_asleep`.
//!
//! Whoever waits for a run to end, or for the thread to start or leave, sleeps
//! on `settled`, which each of those events notifies.
//! Checked by `cancel_and_wait_outlasts_the_run` and `termination_waits_for_the_thread`.

use shiftwork_sync::thread::JoinHandle;
use shiftwork_sync::{Clock, Condvar, Follower, Mutex, MutexGuard, Standing, Tick};
use shiftwork_task::{Executor, Panic, ThreadFactory};

use crate::agenda::Agenda;
use crate::observers::Observers;
use crate::thread::ThreadState;

pub(crate) struct Engine {
    pub(crate) state: Mutex<State>,
    pub(crate) work: Condvar,
    pub(crate) settled: Condvar,
    /// Locked for as long as the thread is being joined, so that every waiter waits for that.
    pub(crate) join_handle: Mutex<Option<JoinHandle<()>>>,
    pub(crate) clock: Clock,
    pub(crate) executor: Option<Box<dyn Executor>>,
    pub(crate) factory: Box<dyn ThreadFactory>,
    pub(crate) observers: Observers,
    pub(crate) max_pending: usize,
    pub(crate) precise: bool,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) agenda: Agenda,
    pub(crate) thread: ThreadState,
    /// The thread looks at the agenda by this time at the latest.
    pub(crate) alarm: Tick,
    pub(crate) is_shutdown: bool,
    /// Tickets that a manual clock waits for the executor to let go of.
    pub(crate) tickets_in_hand: usize,
    /// How many runs had started when a ticket last left nothing under way.
    pub(crate) fired_at_lull: u64,
}

impl State {
    /// Whether nothing will ever be due again.
    #[inline]
    pub(crate) fn has_no_run_to_come(&self) -> bool {
        self.is_shutdown && self.agenda.pending() == 0
    }

    /// Whether anything is running, or is in the executor's hands.
    pub(crate) fn is_under_way(&self) -> bool {
        !self.agenda.runs.is_empty() || self.agenda.has_offers() || self.tickets_in_hand > 0
    }

    /// Whether a manual clock that shows `now` must stand still.
    fn is_busy(&self, now: Tick) -> bool {
        self.agenda.next_due() <= now || self.is_under_way()
    }

    pub(crate) fn is_terminated(&self) -> bool {
        self.has_no_run_to_come() && self.thread.is_absent() && self.agenda.runs.is_empty()
    }
}

impl Engine {
    /// Every change to the agenda goes through here, or through [`Self::change_locked`].
    #[inline]
    pub(crate) fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        self.change_locked(self.state.lock(), change)
    }

    #[inline]
    pub(crate) fn change_locked<R>(
        &self,
        mut state: MutexGuard<'_, State>,
        change: impl FnOnce(&mut State) -> R,
    ) -> R {
        let holds_clock = self.clock.is_manual() && state.is_busy(self.clock.now());
        let before = state.agenda.stats();
        let result = change(&mut state);
        let after = state.agenda.stats();

        let next_due = state.agenda.next_due();
        if next_due < state.alarm {
            state.alarm = next_due;
            self.work.notify_one(); // To sleep less.
        } else if state.has_no_run_to_come() {
            self.work.notify_one(); // To leave.
        }
        if holds_clock {
            self.clock.report_progress();
        }
        drop(state);
        self.observers.publish(&before, &after);
        result
    }

    #[inline]
    pub(crate) fn reporter(&self) -> impl Fn(Panic) {
        |panic| self.observers.report(panic)
    }
}

impl Follower for Engine {
    fn catch_up(&self) -> Standing {
        let state = self.state.lock();
        let now = self.clock.now();
        if state.alarm <= now {
            self.work.notify_one(); // In place of the time-out.
        }
        if state.is_busy(now) {
            Standing::Busy
        } else {
            Standing::AsleepUntil(state.agenda.next_due())
        }
    }
}
