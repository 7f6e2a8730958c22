//! The watch: a thread that sleeps until the pool's next deadline, and then acts on it. That
//! is a start deadline, an alarm, or one of its rounds. It leaves all user code to the aides.
//!
//! Watch:  act on what is due; set `alarm` to the next deadline, and sleep until then.
//! Anyone: after a change, if the next deadline is before `alarm`, lower that and wake
//!         the watch, or start it. A submit that would have to, takes both locks.
//! Both happen under `state`. Nothing but the watch raises `alarm`, so a stream of tasks
//! that start in time wakes it once for each length of their deadline.
//! Checked by `an_earlier_deadline_wakes_the_watch` and `deadline_against_the_watch_retiring`.

pub(super) mod aides;
pub(crate) mod alarms;
pub(super) mod rounds;

use std::io;
use std::time::Duration;

use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::thread::Builder;
use shiftwork_sync::{Condvar, MutexGuard, Standing, Tick};
use shiftwork_task::DropReason;
use shiftwork_task::internal::at_usual_priority;

use super::role::{self, Role};
use super::{Engine, Errand, Locked};

/// How many entries expire in one hold of the locks.
const EXPIRIES_AT_ONCE: usize = 256;

/// How long the pool does without a watch that could not be started.
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Watch {
    activity: Activity,
    /// The watch looks at the pool by this time at the latest. Without one it is never.
    alarm: Tick,
    /// Since when it has had nothing to wait for.
    idle_since: Option<Tick>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Absent {
        retry_at: Tick,
    },
    /// It looks at the pool before it sleeps.
    Awake,
    /// It has errands in hand.
    Busy,
    Asleep,
}

impl Default for Watch {
    fn default() -> Self {
        let activity = Activity::Absent { retry_at: Tick::ZERO };
        Self { activity, alarm: Tick::NEVER, idle_since: None }
    }
}

impl Watch {
    /// Whether it will be awake in time for `deadline` without being told.
    #[inline]
    pub(crate) fn covers(&self, deadline: Tick) -> bool {
        deadline == Tick::NEVER || self.alarm <= deadline
    }

    /// Whether it has tasks in hand whose handles have not resolved.
    #[inline]
    pub(crate) fn is_busy(&self) -> bool {
        self.activity == Activity::Busy
    }

    /// How many of its threads are there, and run no user code.
    pub(crate) fn standing_by(&self) -> usize {
        matches!(self.activity, Activity::Awake | Activity::Asleep).into()
    }

    /// After a failure to start it, lets the next change try again.
    pub(crate) fn try_again_now(&mut self) {
        if let Activity::Absent { retry_at } = &mut self.activity {
            *retry_at = Tick::ZERO;
        }
    }

    /// When to try again to start it, if that has failed.
    pub(crate) fn retry_at(&self) -> Tick {
        match self.activity {
            Activity::Absent { retry_at } if retry_at > Tick::ZERO => retry_at,
            _ => Tick::NEVER,
        }
    }

    pub(crate) fn wake(&mut self, wake: &Condvar) {
        if self.activity == Activity::Asleep {
            self.activity = Activity::Awake;
            wake.notify_one();
        }
    }

    /// See [`Follower::catch_up`](shiftwork_sync::Follower::catch_up).
    pub(crate) fn catch_up(&mut self, wake: &Condvar, now: Tick) -> Standing {
        if self.alarm <= now {
            self.wake(wake);
        }
        match self.activity {
            Activity::Absent { .. } | Activity::Asleep => Standing::AsleepUntil(self.alarm),
            Activity::Awake | Activity::Busy => Standing::Busy,
        }
    }
}

impl Locked<'_> {
    /// When the watch next has something to do, or earlier.
    #[inline]
    pub(crate) fn next_deadline(&mut self) -> Tick {
        if self.state.is_closed {
            // A task that `shutdown_now` handed out may bring a run limit at any time.
            return Tick::NEVER;
        }
        let next_round = self.state.rounds.as_ref().map_or(Tick::NEVER, |it| it.next_due());
        self.backlog()
            .next_expiry()
            .min(self.next_alarm())
            .min(next_round)
            .min(self.state.aides.stuck_at())
    }

    /// Has the watch awake by the next deadline.
    #[inline]
    pub(crate) fn set_watch(&mut self) {
        let next = self.next_deadline();
        let watch = &mut self.state.watch;
        if next == Tick::NEVER {
            return;
        }
        watch.idle_since = None;
        match watch.activity {
            _ if watch.alarm <= next => return,
            Activity::Absent { retry_at } if retry_at > Tick::ZERO && retry_at > self.now.get() => {
                return;
            }
            Activity::Absent { .. } => {
                watch.activity = Activity::Awake;
                self.state.starts.under_way += 1;
                self.errands.push(Errand::StartWatch);
            }
            _ => watch.wake(&self.engine.watch_wake),
        }
        watch.alarm = next;
    }

    /// The pool may be falling idle. If the tasks that the watch's alarm was set for are
    /// gone, its keep-alive starts now.
    pub(crate) fn let_watch_retire(&mut self) {
        if self.state.watch.activity == Activity::Asleep && self.next_deadline() == Tick::NEVER {
            let watch = &mut self.state.watch;
            let retirement =
                watch.idle_since.get_or_insert(self.now.get()).after(self.state.limits.keep_alive);
            if retirement < watch.alarm {
                watch.wake(&self.engine.watch_wake);
            }
        }
    }

    /// Drops some of the entries that are past their start deadline, and says whether there were any.
    pub(crate) fn drop_expired(&mut self) -> bool {
        let mut count = 0;
        while count < EXPIRIES_AT_ONCE
            && let Some(removed) = self.backlog().remove_expired()
        {
            self.drop_removed(removed, DropReason::Expired);
            count += 1;
        }
        count > 0
    }

    pub(crate) fn act_on_deadlines(&mut self) {
        self.drop_expired();
        self.sound_alarms();
        self.collect_parts();
        self.make_due_rounds();
    }

    /// One look at the pool by the watch. Returns what it does next.
    fn look(&mut self) -> Activity {
        (self.state.watch.activity, self.state.watch.alarm) = (Activity::Awake, Tick::ZERO);
        self.act_on_deadlines();
        self.hand_out();
        let (next, now) = (self.next_deadline(), self.now.get());
        let watch = &mut self.state.watch;
        (watch.activity, watch.alarm) = if !self.errands.is_empty() {
            (Activity::Busy, now)
        } else if next != Tick::NEVER {
            (Activity::Asleep, next)
        } else {
            let retirement =
                watch.idle_since.get_or_insert(now).after(self.state.limits.keep_alive);
            if self.state.is_closed || now >= retirement {
                watch.idle_since = None;
                (Activity::Absent { retry_at: Tick::ZERO }, Tick::NEVER)
            } else {
                (Activity::Asleep, retirement)
            }
        };
        watch.activity
    }
}

/// Starts the watch or an aide. They are no workers: the factory, the hooks and the counts never
/// see them.
pub(crate) fn spawn(engine: &Engine, live: fn(&Engine)) -> io::Result<()> {
    let (config, shared) = (&engine.config, engine.share());
    let mut builder = Builder::new().name(config.watch_name.clone());
    if let Some(bytes) = config.stack_size {
        builder = builder.stack_size(bytes);
    }
    let body = move || {
        role::take_for_good(shared.number, Role::Aside);
        shared.config.clock.awaited(|| live(&shared));
    };
    engine.exits.spawn(body, |body| at_usual_priority(|| builder.spawn(body)))
}

pub(crate) fn start(engine: &Engine) -> Vec<Errand> {
    let spawned = spawn(engine, live);
    engine.lacks_watch.store(spawned.is_err(), Relaxed);
    if let Err(error) = &spawned {
        engine.observers.watch_failed(error);
    }
    let note_outcome = |locked: &mut Locked<'_>| {
        locked.state.starts.under_way -= 1;
        engine.state_changed.notify_all();
        if spawned.is_err() {
            let activity = Activity::Absent { retry_at: locked.now.get().after(RETRY_AFTER) };
            locked.state.watch = Watch { activity, ..Watch::default() };
        }
    };
    engine.errands_of(note_outcome)
}

fn live(engine: &Engine) {
    let mut state = engine.state.lock();
    loop {
        let (activity, mut errands) = engine.change_locked(&mut state, |locked| locked.look());
        if !errands.is_empty() {
            // A busy watch keeps the pool open, and its next look calls an aide.
            if activity == Activity::Busy {
                for errand in errands.extract_if(.., |it| !it.is_housekeeping()) {
                    state.aides.add(errand);
                }
            }
            MutexGuard::unlocked(&mut state, || engine.run_errands(errands));
        } else if activity == Activity::Asleep && state.watch.activity == Activity::Asleep {
            let deadline = engine.config.clock.deadline(state.watch.alarm);
            engine.watch_wake.wait_until(&mut state, deadline);
        }
        if matches!(activity, Activity::Absent { .. }) {
            return;
        }
    }
}

/// No setting makes the watch fail to start and lets the workers, so this begins after a failure.
#[cfg(not(shiftwork_loom))]
#[test]
fn an_adaptive_pool_tries_again_for_its_watch_while_its_workers_stay_busy() {
    let builder = crate::ThreadPool::builder().core_threads(1).growth(crate::Growth::Adaptive);
    let pool = builder.build().unwrap();
    let engine = pool.engine.share();
    let retry_at = |retry_at| engine.state.lock().watch.activity = Activity::Absent { retry_at };
    retry_at(Tick::NEVER);
    engine.lacks_watch.store(true, Relaxed);

    let turn = std::sync::Arc::new(std::sync::Barrier::new(2));
    for _ in 0..2 {
        pool.execute_with(turn.clone(), |turn| (0..2).for_each(|_| _ = turn.wait())).unwrap();
    }
    // A join would itself try to start the watch.
    let (tell, told) = std::sync::mpsc::channel();
    let last = move |it: std::sync::Arc<Engine>| tell.send(it.lacks_watch.load(Relaxed)).unwrap();
    pool.execute_with(engine.share(), last).unwrap();
    // The worker is now in the second task, and has the last at hand.
    (0..3).for_each(|_| _ = turn.wait());
    retry_at(Tick::ZERO);
    turn.wait();
    assert!(!told.recv().unwrap());
}
