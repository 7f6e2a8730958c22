//! The life of the timer's thread: starting it, its loop, and waiting for its end.
//!
//! The factory is user code, so it is called with the lock released and
//! `starter` set. Other threads wait for its answer before they add a task,
//! so that each is told if there is no thread to run it.
//! Checked by `two_first_tasks_start_one_thread`.

use std::cell::Cell;
use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use shiftwork_delay_heap::Key;
use shiftwork_sync::tally::{AtomicU64, Relaxed};
use shiftwork_sync::{Deadline, Latch, MutexGuard, Tick, spin};
use shiftwork_task::internal::{contain, spawn_thread, with_stop_latch};
use shiftwork_task::{DropReason, RejectReason};

use crate::engine::{Engine, State};
use crate::slack::Slack;

/// In precise mode, how long before a deadline the thread stops sleeping. It
/// covers the time that a wake-up usually takes.
const FINAL_SPIN: Duration = Duration::from_micros(100);

/// Spin hints between two looks at the agenda, during which others can lock it.
const SPIN_PAUSE: u32 = 8;

/// In a backlog, one reading of the clock serves this many tasks. A much older one
/// would hide the backlog's size from the heap.
const TURNS_PER_READING: u64 = 64;

/// Unlike std's, it can be read in a thread-local's destructor and in a model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadId(pub(crate) u64);

impl ThreadId {
    pub(crate) fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        shiftwork_sync::thread_local! {
            static ID: Cell<Option<ThreadId>> = Cell::new(None);
        }
        ID.with(|cell| {
            let id = cell.get().unwrap_or_else(|| Self(NEXT.fetch_add(1, Relaxed)));
            cell.set(Some(id));
            id
        })
    }
}

#[derive(Default)]
pub(crate) struct ThreadState {
    /// Who is calling the factory.
    starter: Option<ThreadId>,
    /// Whether a [`Life`] exists.
    is_alive: bool,
    /// It outlasts the loop, for the sake of thread-local destructors.
    id: Option<ThreadId>,
    starts: u64,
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

/// Owned by the thread's body, so it ends even if a faulty factory never runs that.
struct Life(Arc<Engine>);

impl Drop for Life {
    fn drop(&mut self) {
        let timer = &self.0;
        let stranded = timer.change(|state| {
            state.thread.is_alive = false;
            timer.settled.notify_all(); // The thread has left.
            state.agenda.abandon_all()
        });
        let reason = DropReason::Rejected(RejectReason::NoThread);
        stranded.into_work().for_each(|work| work.discard(reason, timer));
    }
}

impl Engine {
    /// Starts the thread, unless it runs already or the timer is shut down.
    #[cold]
    pub(crate) fn start_thread(
        self: &Arc<Self>,
        state: &mut MutexGuard<'_, State>,
    ) -> io::Result<()> {
        let me = ThreadId::current();
        while state.thread.starter.is_some_and(|starter| starter != me) {
            self.settled.wait(state);
        }
        if state.thread.is_absent() && !state.is_shutdown {
            state.thread.starter = Some(me);
            state.thread.is_alive = true;
            state.thread.starts += 1;
            let number = state.thread.starts;
            let spawned = MutexGuard::unlocked(state, || self.spawn(number));
            state.thread.starter = None;
            self.settled.notify_all(); // The factory has answered.
            spawned?;
        }
        if state.thread.is_alive || state.is_shutdown {
            Ok(())
        } else {
            Err(io::Error::other("the thread factory did not run its `NewThread`"))
        }
    }

    fn spawn(self: &Arc<Self>, number: u64) -> io::Result<()> {
        let life = Life(Arc::clone(self));
        let handle = spawn_thread(&*self.factory, number, false, move || {
            let timer = &life.0;
            timer.clock.awaited(|| timer.serve());
        })?;
        let former = self.join_handle.lock().replace(handle);
        // It may hold the payload of a factory's panic.
        _ = contain(|| drop(former));
        Ok(())
    }

    fn serve(self: &Arc<Self>) {
        let me = ThreadId::current();
        self.state.lock().thread.id = Some(me);
        let slack = Slack::of_this_thread();
        loop {
            let latch = self.state.lock().agenda.runs.renew_latch();
            if with_stop_latch(&latch, || self.serve_with(&latch, me, &slack)).is_break() {
                return;
            }
        }
    }

    /// Goes on until the timer is spent, or until a run has used up `latch`.
    fn serve_with(
        self: &Arc<Self>,
        latch: &Arc<Latch>,
        me: ThreadId,
        slack: &Slack,
    ) -> ControlFlow<()> {
        let holders = Arc::strong_count(latch);
        loop {
            let mut now = self.clock.now();
            for _ in 0..TURNS_PER_READING {
                let Some((state, key)) = self.await_due(&mut now, slack) else { return Break(()) };
                match &self.executor {
                    None => self.fire(state, key, me),
                    Some(executor) => self.offer(state, key, executor),
                }
                if latch.is_set() || Arc::strong_count(latch) > holders {
                    return Continue(());
                }
            }
        }
    }

    /// Waits until a task is due, or until none ever will be. `now` may be an old reading.
    #[inline]
    fn await_due(&self, now: &mut Tick, slack: &Slack) -> Option<(MutexGuard<'_, State>, Key)> {
        let mut state = self.state.lock();
        let mut due = state.agenda.peek_due(*now);
        while due.is_none() && !state.has_no_run_to_come() {
            *now = self.clock.now();
            due = state.agenda.peek_due(*now);
            if due.is_none() {
                self.sleep(&mut state, *now, slack);
            }
        }
        Some((state, due?))
    }

    fn sleep(&self, state: &mut MutexGuard<'_, State>, now: Tick, slack: &Slack) {
        let next_due = state.agenda.next_due();
        state.alarm = if state.alarm <= now { next_due } else { state.alarm.min(next_due) };
        let mut wake_at = state.alarm;
        if self.precise && !self.clock.is_manual() && next_due != Tick::NEVER {
            let spin_from = Tick::ZERO.after(next_due.since(Tick::ZERO.after(FINAL_SPIN)));
            if spin_from <= now {
                return MutexGuard::unlocked(state, || spin::pause(SPIN_PAUSE));
            }
            wake_at = wake_at.min(spin_from);
        }
        slack.tightened(|| self.work.wait_until(state, self.clock.deadline(wake_at)));
    }

    /// Waits for the timer to terminate and its thread to exit, unless that
    /// would be waiting for the caller itself.
    pub(crate) fn await_termination(&self, deadline: Deadline) -> bool {
        let me = ThreadId::current();
        let mut state = self.state.lock();
        if [state.thread.id, state.thread.starter].contains(&Some(me))
            || state.agenda.runs.any_on(me)
        {
            return false;
        }
        while !state.is_terminated() {
            if deadline.has_passed() {
                return false;
            }
            self.settled.wait_until(&mut state, deadline);
        }
        drop(state);

        let mut handle = self.join_handle.lock();
        let exit = handle.take().map(|handle| handle.join());
        drop(handle);
        // Only a factory's own code can have panicked, and the panic hook has seen that.
        _ = contain(|| drop(exit));
        true
    }
}
