//! The pool's shared state, and the one way in which it changes.
//!
//! There are two locks. `state` guards the submitters' side of the backlog and
//! everything about threads; `front` guards the workers' side, and is taken
//! second. A submit that surely has room takes only `state`, and a worker with an
//! entry at hand only `front`. Everything else goes through [`Engine::change`]:
//!
//! 1. Take both locks, as a [`Locked`], and make the change.
//! 2. [Settle](Locked::settle): serve the line, and wake whoever can go on.
//! 3. Unlock, and run the [errands](Errand), which are all the user code that came of it.

pub(crate) mod admission;
pub(crate) mod answer;
mod errand;
pub(crate) mod full;
mod gauges;
mod in_place;
mod ledger;
pub(crate) mod lifecycle;
mod line;
mod owner;
mod parts;
pub(crate) mod polling;
mod role;
mod run_errands;
pub(crate) mod settings;
mod settle;
mod watch;
mod workers;

use std::sync::{Arc, Weak};
use std::time::Duration;

use shiftwork_backlog::{Counts, Inbox, Outbox, Settings};
use shiftwork_delay_heap::DelayHeap;
use shiftwork_sync::atomic::AtomicBool;
use shiftwork_sync::tally::{AtomicI32, AtomicU32, AtomicU64, Relaxed};
use shiftwork_sync::{CachePadded, Clock, Condvar, Deadline, Mutex, MutexGuard, Parker};
use shiftwork_task::internal::{Exits, UntilEnd};
use shiftwork_task::{CancelSource, CancelToken, ThreadFactory};

use self::errand::Errand;
use self::full::Rule;
use self::ledger::{Ledger, Tally};
use self::lifecycle::{EndWatchers, Life};
use self::watch::Watch;
use self::watch::aides::Aides;
pub(crate) use self::watch::alarms;
use self::watch::alarms::Alarm;
use self::watch::rounds::Rounds;
use self::workers::crew::{Alert, Crew};
use self::workers::starts::Starts;
use crate::api::stats::Endings;
use crate::entry::Tasks;
use crate::now::Now;
use crate::observe::Observers;
use crate::rejection::RejectionPolicy;
use crate::rules::{Limits, Load};

pub(crate) type Backlog<'a> = shiftwork_backlog::Backlog<'a, Tasks>;

/// What never changes after the pool is built.
pub(crate) struct Config {
    pub(crate) factory: UntilEnd<dyn ThreadFactory>,
    pub(crate) policy: UntilEnd<dyn RejectionPolicy>,
    /// What that policy does, if it is one of ours.
    pub(crate) rule: Option<Rule>,
    /// Whether a user's code runs on each thread before ours.
    pub(crate) has_own_factory: bool,
    pub(crate) watch_name: String,
    pub(crate) stack_size: Option<usize>,
    pub(crate) clock: Clock,
    pub(crate) start_within: Option<Duration>,
    pub(crate) has_priorities: bool,
    pub(crate) has_custom_queue: bool,
    /// What that said when the pool was built.
    pub(crate) custom_capacity: Option<usize>,
    /// As many as the thread that built the pool could use.
    pub(crate) cpus: usize,
    /// Whether the pool finds its own size.
    pub(crate) is_adaptive: bool,
    /// Whether every task must carry the time of its submission.
    pub(crate) times_tasks: bool,
    /// Whether every task must carry a stamp.
    pub(crate) stamps_tasks: bool,
}

pub(crate) struct Engine {
    state: CachePadded<Mutex<State>>,
    front: CachePadded<Mutex<Front>>,
    /// Not zero if an entry may have come for the searching workers. It is only a
    /// hint: they look under the lock before they sleep.
    work_hint: CachePadded<AtomicU32>,
    /// The inbox's urgency, for workers that hold only `front`.
    urgency: CachePadded<AtomicI32>,
    /// Where callers wait for an idle moment or a thread start.
    state_changed: Condvar,
    /// Where the watch sleeps.
    watch_wake: Condvar,
    aide_wake: Condvar,
    /// Whether deadlines have no thread, because that could not be started.
    lacks_watch: shiftwork_sync::tally::AtomicBool,
    /// Copies for those who hold no lock.
    is_open: shiftwork_sync::tally::AtomicBool,
    is_unbounded: shiftwork_sync::tally::AtomicBool,
    terminated: AtomicBool,
    parts: parts::Parts,
    /// Set by `shutdown_now`, for the tokens of running tasks.
    stop: CancelSource,
    pub(crate) stop_token: CancelToken,
    end_watchers: Mutex<EndWatchers>,
    pub(crate) exits: Arc<Exits>,
    /// For the threads that it starts.
    this: Weak<Self>,
    number: u64,
    pub(crate) config: Config,
    pub(crate) observers: Observers,
}

#[repr(C)] // What a plain submit touches comes first, in the lock's cache line.
struct State {
    to_alert: Alert,
    accepted: Tally,
    inbox: Inbox<Tasks>,
    ledger: Ledger,
    limits: Limits,
    crew: Crew,
    starts: Starts,
    watch: Watch,
    aides: Aides,
    alarms: DelayHeap<Alarm>,
    rounds: Option<Box<Rounds>>,
    life: Life,
    /// Whether it has terminated, and every thread's handle is known.
    is_closed: bool,
    clock_is_waiting: bool,
    /// Answers on their way out of the line, for which a manual clock waits.
    answers_under_way: usize,
    /// Counted only in the project's own tests.
    settles: u64,
}

#[repr(C)]
struct Front {
    /// Whether a worker must take both locks for its next entry.
    must_settle: bool,
    successes: Tally,
    outbox: Outbox<Tasks>,
    endings: Endings,
}

/// What the two locks guard. It takes kilobytes, so it is kept off the stack as far as that can be.
struct Guarded(Box<CachePadded<Mutex<State>>>, Box<CachePadded<Mutex<Front>>>);

impl Guarded {
    #[inline(never)]
    fn new(limits: Limits, backlog: Settings<Tasks>, rounds: Option<Box<Rounds>>) -> Self {
        let (inbox, outbox) = backlog.build();
        let state = State {
            to_alert: Alert::Nobody,
            accepted: Tally::default(),
            inbox,
            ledger: Ledger::default(),
            limits,
            crew: Crew::default(),
            starts: Starts::default(),
            watch: Watch::default(),
            aides: Aides::default(),
            alarms: DelayHeap::new(),
            rounds,
            life: Life::default(),
            is_closed: false,
            clock_is_waiting: false,
            answers_under_way: 0,
            settles: 0,
        };
        let (successes, endings) = Default::default();
        let front = Front { must_settle: true, successes, outbox, endings };
        Self(Self::boxed(state), Self::boxed(front))
    }

    #[inline(never)]
    fn boxed<T>(value: T) -> Box<CachePadded<Mutex<T>>> {
        Box::new(Mutex::new(value).into())
    }
}

impl Engine {
    pub(crate) fn new(
        config: Config,
        limits: Limits,
        backlog: Settings<Tasks>,
        observers: Observers,
    ) -> Arc<Self> {
        let guarded = Guarded::new(limits, backlog, Rounds::new(&config, limits.core, &observers));
        let engine = Self::assemble(guarded, config, observers);
        engine.config.clock.add_follower(Arc::<Self>::downgrade(&engine));
        let capacity = engine.change(|locked| locked.front.outbox.capacity());
        engine.is_unbounded.store(capacity == usize::MAX, Relaxed);
        engine.look_for_recorder();
        engine
    }

    #[inline(never)]
    fn assemble(guarded: Guarded, config: Config, observers: Observers) -> Arc<Self> {
        static POOLS: AtomicU64 = AtomicU64::new(1);
        let stop = CancelSource::new();
        Arc::new_cyclic(move |this| Self {
            state: *guarded.0,
            front: *guarded.1,
            work_hint: CachePadded::default(),
            urgency: CachePadded::default(),
            state_changed: Condvar::new(),
            watch_wake: Condvar::new(),
            aide_wake: Condvar::new(),
            lacks_watch: false.into(),
            is_open: true.into(),
            is_unbounded: false.into(),
            parts: parts::Parts::default(),
            terminated: AtomicBool::new(false),
            stop_token: stop.token(),
            stop,
            end_watchers: Mutex::default(),
            exits: Exits::new(config.has_own_factory),
            this: this.clone(),
            number: POOLS.fetch_add(1, Relaxed),
            config,
            observers,
        })
    }

    /// Makes a change under both locks, and sees to all that follows from it.
    fn change<R>(&self, change: impl FnOnce(&mut Locked<'_>) -> R) -> R {
        let (result, errands) = self.change_locked(&mut self.state.lock(), change);
        self.run_errands(errands);
        result
    }

    /// Like [`Self::change`], for a caller that is running errands, and runs these too.
    fn errands_of(&self, change: impl FnOnce(&mut Locked<'_>)) -> Vec<Errand> {
        self.change_locked(&mut self.state.lock(), change).1
    }

    /// The first two steps of [`Self::change`]. The caller unlocks, and runs the errands.
    #[inline]
    fn change_locked<R>(
        &self,
        state: &mut State,
        change: impl FnOnce(&mut Locked<'_>) -> R,
    ) -> (R, Vec<Errand>) {
        let now = Now::new(&self.config.clock);
        let mut locked =
            Locked { engine: self, state, front: self.front.lock(), now, errands: Vec::new() };
        locked.collect_tallies();
        locked.backlog().catch_up();
        let result = change(&mut locked);
        locked.settle();
        (result, locked.errands)
    }

    #[inline]
    fn run_errands(&self, errands: Vec<Errand>) {
        if !errands.is_empty() {
            run_errands::run_all(self, errands);
        }
    }

    /// Sleeps for `time` of real time.
    fn pause(&self, time: Duration) {
        Parker::default().park_until(Deadline::after(time));
    }

    /// A share of the engine, for a thread. Whoever can call this holds another.
    fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("the engine is in use")
    }

    #[inline]
    fn urgency(&self) -> i32 {
        self.urgency.load(Relaxed)
    }

    pub(crate) fn max_threads(&self) -> usize {
        self.state.lock().limits.max
    }

    /// Reads or changes the backlog, for what has no business with threads.
    pub(crate) fn with_backlog<R>(&self, change: impl FnOnce(&mut Backlog<'_>) -> R) -> R {
        self.change(|locked| change(&mut locked.backlog()))
    }
}

/// The pool with both locks held.
struct Locked<'a> {
    engine: &'a Engine,
    state: &'a mut State,
    front: MutexGuard<'a, Front>,
    now: Now<'a>,
    errands: Vec<Errand>,
}

impl Locked<'_> {
    #[inline]
    fn backlog(&mut self) -> Backlog<'_> {
        let (inbox, outbox) = (&mut self.state.inbox, &mut self.front.outbox);
        Backlog { inbox, outbox, free: self.state.crew.free, now: &self.now }
    }

    #[inline]
    fn counts(&self) -> Counts {
        Counts::of(&self.state.inbox, &self.front.outbox)
    }

    #[inline]
    fn load(&self) -> Load {
        let Counts { pending, held, .. } = self.counts();
        Load { threads: self.state.crew.threads, free: self.state.crew.free, pending, held }
    }
}
