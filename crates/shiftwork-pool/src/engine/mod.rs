//! The pool's shared state, and the one place that decides who must be woken.
//!
//! There are two locks. `state` guards the submitters' side of the backlog and
//! everything about threads; `front` guards the workers' side, and is taken
//! second. A submit that surely has room takes only `state`, and a worker with a
//! job at hand only `front`. Everything else takes both, as a [`Locked`], and
//! ends in [`Locked::settle`].
//!
//! Every sleeper checks its condition and sleeps under `state`, and every change
//! to a condition is made under `state`, with one exception: a worker makes room
//! under `front` alone. So a submitter that waits for room first raises `detour`,
//! under both locks, which sends the next worker through `settle`.
//! Checked by `blocked_submitter_is_woken_by_a_pop`.

mod admission;
mod crew;
mod home;
mod lifecycle;
mod running;
mod sizing;
mod staffing;
mod worker;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::atomic::{AtomicBool, Ordering};
use shiftwork_sync::tally::{AtomicU32, AtomicU64, Relaxed};
use shiftwork_sync::{CachePadded, Clock, Condvar, Latch, Mutex, MutexGuard, Sleepers};
use shiftwork_task::ThreadFactory;
use shiftwork_task::internal::QueueId;

pub(crate) use self::admission::{Refusal, WhenFull};
use self::crew::Crew;
use self::staffing::Roster;
use crate::backlog::{self, Back, Backlog, Staleness};
use crate::observe::Observers;
use crate::rules::{Limits, Load};
use crate::stats::Endings;
use crate::{PoolStats, RejectionPolicy};

shiftwork_sync::thread_local! {
    /// The number of the pool that may be waiting for this thread.
    static WORKS_FOR: Cell<u64> = Cell::new(0);
}

/// What never changes after the pool is built.
pub(crate) struct Config {
    pub(crate) factory: Box<dyn ThreadFactory>,
    pub(crate) policy: Box<dyn RejectionPolicy>,
    pub(crate) clock: Clock,
    pub(crate) start_within: Option<Duration>,
    pub(crate) has_priorities: bool,
    /// Whether every task must carry the time of its submission.
    pub(crate) stamps_tasks: bool,
    /// Whether no task may travel as a bare closure.
    pub(crate) labels_tasks: bool,
    /// Whether submitters can run far enough ahead for workers to take batches.
    pub(crate) has_long_queue: bool,
}

pub(crate) struct Engine {
    state: CachePadded<Mutex<State>>,
    front: CachePadded<Mutex<Front>>,
    /// Not zero if a job may have come for the spinning workers. It is only a
    /// hint: they look under the lock before they sleep.
    bell: CachePadded<AtomicU32>,
    /// Where submitters wait for room.
    room: Condvar,
    /// Where callers wait for an idle moment, a thread start or termination.
    milestone: Condvar,
    terminated: AtomicBool,
    /// Set by `shutdown_now`, for the tokens of running tasks.
    stop: Arc<Latch>,
    number: u64,
    pub(crate) config: Config,
    pub(crate) observers: Observers,
}

#[repr(C)] // What a plain submit touches comes first, in the lock's cache line.
struct State {
    /// A job surely has room while `back.arrived` is below this.
    open_until: u64,
    to_alert: Alert,
    back: Back,
    limits: Limits,
    crew: Crew,
    roster: Roster,
    is_shut_down: bool,
    /// Tasks that were submitted and never entered the backlog.
    bypassed: u64,
    blocked: Sleepers,
    /// Counts the idle moments that someone was waiting for.
    idle_moments: u64,
    idle_is_awaited: bool,
    is_being_joined: bool,
    clock_is_waiting: bool,
}

struct Front {
    jobs: backlog::Front,
    /// Whether a worker must take both locks for its next job.
    detour: bool,
    endings: Endings,
}

/// Whom a submitter must tell of its job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Alert {
    Nobody,
    Spinner,
    Sleeper,
}

impl Engine {
    pub(crate) fn new(
        config: Config,
        limits: Limits,
        back: Back,
        staleness: Staleness,
        observers: Observers,
    ) -> Arc<Self> {
        static POOLS: AtomicU64 = AtomicU64::new(1);
        let state = State {
            open_until: 0,
            to_alert: Alert::Nobody,
            back,
            limits,
            crew: Crew::default(),
            roster: Roster::default(),
            is_shut_down: false,
            bypassed: 0,
            blocked: Sleepers::default(),
            idle_moments: 0,
            idle_is_awaited: false,
            is_being_joined: false,
            clock_is_waiting: false,
        };
        let jobs = backlog::Front::new(staleness);
        let front = Front { jobs, detour: false, endings: Endings::default() };
        let engine = Arc::new(Self {
            state: CachePadded::new(Mutex::new(state)),
            front: CachePadded::new(Mutex::new(front)),
            bell: CachePadded::default(),
            room: Condvar::new(),
            milestone: Condvar::new(),
            terminated: AtomicBool::new(false),
            stop: Arc::default(),
            number: POOLS.fetch_add(1, Relaxed),
            config,
            observers,
        });
        engine.config.clock.add_follower(Arc::<Self>::downgrade(&engine));
        engine
    }

    pub(crate) fn stats(&self) -> PoolStats {
        let mut stats = self.locked(|locked| {
            let (load, state) = (locked.load(), &locked.state);
            PoolStats {
                threads: load.threads,
                idle: load.idle(),
                active: load.active(),
                queued: load.queued(),
                peak_threads: state.roster.peak,
                core_threads: state.limits.core,
                max_threads: state.limits.max,
                submitted: state.back.arrived + state.bypassed,
                threads_started: state.roster.started,
                threads_retired: state.roster.retired,
                failed_starts: state.roster.failed,
                ..locked.front.endings.into_stats()
            }
        });
        (stats.queue_wait, stats.run_time) = self.observers.timings();
        stats
    }

    pub(crate) fn max_threads(&self) -> usize {
        self.state.lock().limits.max
    }

    #[inline]
    fn queue_id(&self) -> QueueId {
        QueueId::of(self)
    }

    fn wake_all_blocked(&self, state: &mut State) {
        if state.blocked.claim_all() {
            self.room.notify_all();
        }
    }

    fn locked<R>(&self, change: impl FnOnce(&mut Locked<'_>) -> R) -> R {
        change(&mut Locked::new(self, &mut self.state.lock()))
    }
}

/// The pool with both locks held. Dropping it settles the pool, and releases `front`.
struct Locked<'a> {
    engine: &'a Engine,
    state: &'a mut State,
    front: MutexGuard<'a, Front>,
}

impl<'a> Locked<'a> {
    fn new(engine: &'a Engine, state: &'a mut State) -> Self {
        Self { engine, state, front: engine.front.lock() }
    }

    fn backlog(&mut self) -> Backlog<'_> {
        let id = self.engine.queue_id();
        Backlog { back: &mut self.state.back, front: &mut self.front.jobs, id }
    }

    fn load(&self) -> Load {
        let pending = backlog::pending(&self.state.back, &self.front.jobs);
        Load { threads: self.state.crew.threads, free: self.state.crew.free, pending }
    }

    /// Wakes whoever can go on now, and renews what the one-lock paths go by.
    fn settle(&mut self) {
        let surplus = self.state.limits.idle_surplus(self.load());
        self.state.crew.dismiss(surplus);
        let load = self.load();
        let custom_shrank = self.backlog().take_custom_shrank();
        let (engine, state) = (self.engine, &mut *self.state);

        if load.pending > 0 {
            state.crew.ensure_searcher();
        }
        state.to_alert = state.crew.whom_to_alert();
        if load.pending > 0 && state.to_alert == Alert::Spinner {
            state.to_alert = Alert::Nobody;
            engine.bell.store(1, Relaxed);
        }

        // A custom queue may have room for one submitter's job and not another's.
        if custom_shrank {
            engine.wake_all_blocked(state);
        }
        let has_room = load.pending < load.free.saturating_add(state.back.capacity());
        if has_room && state.blocked.claim_one() {
            engine.room.notify_one();
        }
        self.front.detour = state.blocked.any() || load.threads > state.limits.max;

        let is_open = !state.is_shut_down && !state.back.is_custom() && !state.has_only_recruits();
        let room = if is_open { state.limits.sure_room(load, state.back.capacity()) } else { 0 };
        state.open_until =
            state.back.arrived.saturating_add(room.saturating_sub(load.pending) as u64);

        if state.idle_is_awaited && load.is_at_rest() {
            state.idle_is_awaited = false;
            state.idle_moments += 1;
            engine.milestone.notify_all();
        }
        if state.is_terminated() {
            engine.terminated.store(true, Ordering::Release);
            engine.milestone.notify_all();
        }
        if state.clock_is_waiting {
            state.clock_is_waiting = false;
            engine.config.clock.report_progress();
        }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}
