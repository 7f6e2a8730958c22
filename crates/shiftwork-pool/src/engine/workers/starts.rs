//! Starting workers.
//!
//! A thread is reserved under the lock, so that growth never passes max, and
//! started outside it, since a factory is user code. From its reservation on it
//! counts as a free worker. The entry that it is started for is promised to it, but
//! a worker that has none of its own may take that first. Checked by `growth_never_passes_max`.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use shiftwork_backlog::{Place, Stage};
use shiftwork_task::internal::{at_usual_priority, host_states, spawn_thread};
use shiftwork_task::{DropReason, RejectReason};

use super::bell::Bell;
use super::{start_hook, worker};
use crate::engine::lifecycle::Phase;
use crate::engine::role::{self, Role};
use crate::engine::{Engine, Errand, Locked, State};
use crate::entry::Entry;
use crate::rules::Growth;

#[derive(Default)]
pub(crate) struct Starts {
    /// The threads that are reserved, and have not reported for work.
    expected: BTreeMap<u64, Progress>,
    /// How many of those are not `Spawned`.
    unproven: usize,
    /// Threads of any kind whose handle is not known yet.
    pub(crate) under_way: usize,
    /// Until something changes, only a submitter tries again.
    pub(crate) last_has_failed: bool,
    /// The threads that are in the start hook, or wait to be replaced after it has panicked.
    pub(crate) in_hook: usize,
    /// Whether the start hook panicked the last time that it ended.
    pub(crate) hook_has_failed: bool,
    last_number: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    InFactory,
    /// The factory has dropped the thread's body, and has not returned yet.
    Abandoned,
    Spawned,
}

/// A thread that has been counted, and must now be started.
#[must_use]
pub(crate) struct Reservation {
    pub(crate) number: u64,
    pub(crate) above_core: bool,
    /// The entry that it is for, which goes back to its submitter if the thread does not start.
    pub(crate) first_entry: Option<Place>,
    /// One more than the threads before it in this place, whose start hooks panicked.
    pub(crate) attempt: u32,
}

/// Why a thread did not start, and the entry that it was for.
pub(crate) type Failure = (io::Error, Option<Entry>);

/// What a new thread runs. If it is dropped unrun, the thread will never come.
struct ThreadBody {
    engine: Option<Arc<Engine>>,
    number: u64,
    first_entry: Option<Place>,
    attempt: u32,
}

impl Starts {
    /// Whether threads may start for tasks that have been accepted or wait for room.
    #[inline]
    pub(crate) fn may_try_unasked(&self) -> bool {
        !self.last_has_failed && !self.hook_has_failed
    }

    /// While the start hook fails, one thread at a time tries it. Else a stream of submitters
    /// could keep threads coming for good, and their tasks would neither run nor end.
    pub(crate) fn awaits_verdict_on_hook(&self) -> bool {
        self.hook_has_failed && self.in_hook + self.expected.len() > 0
    }

    fn remove(&mut self, number: u64) -> Option<Progress> {
        let progress = self.expected.remove(&number)?;
        self.unproven -= usize::from(progress != Progress::Spawned);
        Some(progress)
    }
}

impl State {
    /// Whether there are threads, but all of them may yet fail to start.
    #[inline]
    pub(crate) fn has_only_unproven_threads(&self) -> bool {
        self.starts.unproven >= self.crew.threads.max(1)
    }
}

impl Locked<'_> {
    pub(crate) fn reserve_thread(&mut self, first: Option<Entry>) -> Reservation {
        let first_entry = first.map(|entry| self.backlog().push_promised(entry));
        let State { crew, starts, limits, .. } = &mut *self.state;
        if crew.threads == limits.core {
            // Those who slept as core threads set themselves no time limit.
            crew.wake_all();
        }
        let above_core = crew.threads >= limits.core;
        crew.threads += 1;
        crew.free += 1;
        starts.under_way += 1;
        starts.unproven += 1;
        starts.last_number += 1;
        let number = starts.last_number;
        starts.expected.insert(number, Progress::InFactory);
        Reservation { number, above_core, first_entry, attempt: 1 }
    }

    /// Each thread takes an entry, which may make room for a waiter, who may need another.
    pub(crate) fn start_threads_for_backlog(&mut self) {
        let mut reservations = Vec::new();
        while let wanted @ 1.. = self.threads_wanted() {
            reservations.extend((0..wanted).map(|_| self.reserve_thread(None)));
            self.backlog().hand_out();
        }
        if !reservations.is_empty() {
            self.errands.push(Errand::StartThreads(reservations));
        }
    }

    #[inline]
    fn threads_wanted(&self) -> usize {
        let (load, state) = (self.load(), &*self.state);
        // These pools may come to need more threads for the tasks that they have accepted.
        let is_open = matches!(state.life.phase, Phase::Open | Phase::Lingering)
            || state.limits.growth == Growth::Adaptive
            || self.front.outbox.has_lanes();
        let may_try = state.starts.may_try_unasked();
        let most = if is_open && may_try { usize::MAX } else { usize::from(load.threads == 0) };
        // A waiter has found the queue full, so it gets a thread under every rule of growth.
        let has_waiter = self.counts().waiting_for_worker > 0 && load.threads < state.limits.limit;
        let for_waiter = has_waiter && (may_try || load.threads == 0);
        state.limits.threads_for_backlog(load).min(most).max(for_waiter.into())
    }

    /// Undoes a reservation. With no thread left, nothing would make room or run the backlog.
    pub(crate) fn cancel_reservation(&mut self, error: &io::Error) {
        self.state.starts.last_has_failed = true;
        self.state.crew.remove_free();
        if self.state.crew.threads == 0 {
            let reason = DropReason::Rejected(RejectReason::NoThread);
            for entry in self.backlog().remove_queued(true) {
                let is_stranded = self.drop_later(entry, reason) && self.state.life.is_shut_down();
                self.state.life.stranded += usize::from(is_stranded);
            }
            self.refuse_waiters(|_| true, RejectReason::NoThread, Some(error));
        }
    }

    /// Takes back the entry that a thread was reserved for, if it is still there.
    fn take_first_entry(&mut self, reservation: &Reservation) -> Option<Entry> {
        let removed = self.backlog().remove(reservation.first_entry?, Some(Stage::Promised))?;
        self.state.ledger.take_back();
        Some(removed.entry)
    }
}

/// Calls the factory. The caller runs the errands.
pub(crate) fn start(
    engine: &Engine,
    reservation: Reservation,
) -> (Result<(), Failure>, Vec<Errand>) {
    let Reservation { number, above_core, first_entry, attempt, .. } = reservation;
    let body = ThreadBody { engine: Some(engine.share()), number, first_entry, attempt };
    // The pool now waits for this thread, so the factory must wait for neither it nor its clock.
    let spawned = engine.exits.spawn(
        move || body.run(),
        |body| {
            let factory = engine.config.factory.get().expect("a pool outlasts its starts");
            let spawn = || spawn_thread(&*factory, number, above_core, body);
            at_usual_priority(|| {
                role::in_factory(engine.number, || engine.config.clock.awaited(spawn))
            })
        },
    );
    let mut error = spawned.err();
    let (failure, errands) = engine.change_locked(&mut engine.state.lock(), |locked| {
        let starts = &mut locked.state.starts;
        starts.under_way -= 1;
        engine.state_changed.notify_all();
        let progress = starts.remove(number);
        if progress.is_none() || error.is_none() && progress == Some(Progress::InFactory) {
            starts.expected.extend(progress.map(|_| (number, Progress::Spawned)));
            starts.last_has_failed = false;
            return None;
        }
        let dropped =
            || io::Error::other("the thread factory dropped the thread without running it");
        let error = error.take().unwrap_or_else(dropped);
        let entry = locked.take_first_entry(&reservation);
        locked.state.ledger.fail_to_start();
        locked.cancel_reservation(&error);
        Some((error, entry))
    });
    if let Some((error, _)) = &failure {
        engine.observers.thread_failed(error);
    }
    (failure.map_or(Ok(()), Err), errands)
}

/// Starts one thread after another, and gives up the rest at the first failure.
pub(crate) fn start_all(engine: &Engine, reservations: Vec<Reservation>) -> Vec<Errand> {
    let (mut reservations, mut errands) = (reservations.into_iter(), Vec::new());
    while let Some(reservation) = reservations.next() {
        let (result, more) = start(engine, reservation);
        errands.extend(more);
        let Err((error, _)) = result else { continue };
        let give_up = |locked: &mut Locked<'_>| {
            for Reservation { number, .. } in reservations.by_ref() {
                locked.state.starts.under_way -= 1;
                locked.state.starts.remove(number);
                locked.cancel_reservation(&error);
            }
            engine.state_changed.notify_all();
        };
        errands.extend(engine.errands_of(give_up));
    }
    errands
}

impl ThreadBody {
    fn run(mut self) {
        let Some(engine) = self.engine.take() else { return };
        let arrival = engine.change(|locked| {
            let State { starts, crew, ledger, .. } = &mut *locked.state;
            starts.remove(self.number)?;
            engine.state_changed.notify_all();
            starts.in_hook += usize::from(engine.observers.has_start_hook);
            ledger.arrive(crew.with_resting().saturating_sub(starts.expected.len()));
            Some(())
        });
        if arrival.is_none() {
            return;
        }
        let (observers, bell) = (&engine.observers, Bell::new(&engine));
        // The stop hook may come after the pool has terminated.
        let hooks = observers.keep_hooks();
        role::take_for_good(engine.number, Role::Starting);
        host_states(Arc::clone(&bell).into(), || {
            let is_set_up = start_hook::run(&engine, self.number, self.attempt);
            if is_set_up {
                worker::live(&engine, bell, self.first_entry);
            }
            observers.thread_stopped(self.number, is_set_up);
        });
        observers.panics.guard(|| drop(hooks));
    }
}

impl Drop for ThreadBody {
    fn drop(&mut self) {
        let Some(engine) = self.engine.take() else { return };
        let error = io::Error::other("the thread ended without running");
        let has_failed = engine.change(|locked| {
            let progress = locked.state.starts.expected.get_mut(&self.number)?;
            if *progress == Progress::InFactory {
                *progress = Progress::Abandoned;
                return None;
            }
            locked.state.starts.remove(self.number);
            locked.state.ledger.fail_to_start();
            locked.cancel_reservation(&error);
            Some(())
        });
        if has_failed.is_some() {
            engine.observers.thread_failed(&error);
        }
    }
}
