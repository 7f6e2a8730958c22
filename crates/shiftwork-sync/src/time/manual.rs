//! A clock that moves only when told to.
//!
//! Advancer: read `progress`; ask every follower to catch up; if one is busy,
//!           sleep until `progress` changes. Time moves only after a round in
//!           which nobody was busy and `progress` stood still, because one
//!           follower's task may have given work to a follower asked earlier.
//! Follower: raise `progress` under its own lock when it stops being busy.
//! Checked by `advance_waits_for_a_busy_follower` in shiftwork-pool.

use std::cell::Cell;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::{Reading, Tick, origin_before};
use crate::{Condvar, Mutex};

/// The last tick that a clock can show.
const END_OF_TIME: Tick = Tick(Tick::NEVER.0 - 1);

crate::thread_local! {
    /// The address of the clock that may be waiting for this thread.
    static AWAITED_BY: Cell<usize> = Cell::new(0);
}

/// Something whose threads sleep on a [`ManualClock`].
pub trait Follower: Send + Sync {
    /// Wakes whoever is due by the clock's current time, without waiting for
    /// them. It must read the time under the lock that its sleepers hold when
    /// they read it.
    fn catch_up(&self) -> Standing;
}

/// What a [`Follower`] is doing at the current time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Time must stand still until it calls
    /// [`report_progress`](super::Clock::report_progress).
    Busy,
    /// It has nothing to do before this tick, which is in the future.
    AsleepUntil(Tick),
}

/// A clock for tests, which moves only when [`advance`](Self::advance) is called.
///
/// Give it to a pool, timer or delay queue, and it drives their delays,
/// keep-alives and queue ages. A caller's own time-outs stay real. Clones share
/// one time.
#[derive(Clone)]
pub struct ManualClock(Arc<Shared>);

struct Shared {
    origin: Instant,
    start: Tick,
    state: Mutex<State>,
    progressed: Condvar,
}

struct State {
    now: Tick,
    /// When the wall time was last set, and to what.
    wall_set: Reading,
    /// Where the calls to `advance` now under way will end, so that they add up.
    target: Tick,
    progress: u64,
    followers: Vec<Weak<dyn Follower>>,
}

impl ManualClock {
    /// Creates a clock at which no time has elapsed.
    #[must_use]
    pub fn new() -> Self {
        let now = Instant::now();
        let origin = origin_before(now);
        let start = Tick::ZERO.after(now - origin);
        let state = Mutex::new(State {
            now: start,
            wall_set: Reading { tick: start, wall: SystemTime::now() },
            target: start,
            progress: 0,
            followers: Vec::new(),
        });
        Self(Arc::new(Shared { origin, start, state, progressed: Condvar::new() }))
    }

    /// How far the clock has moved. It stops after about 550 years.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.tick().since(self.0.start)
    }

    /// The clock's time as an `Instant`, for scheduling at a point in time.
    #[must_use]
    pub fn now(&self) -> Instant {
        self.0.origin + self.tick().since(Tick::ZERO)
    }

    /// What the wall clock shows. It starts at the system's time, and moves with
    /// [`advance`](Self::advance).
    #[must_use]
    pub fn wall_time(&self) -> SystemTime {
        self.read().wall
    }

    /// Sets the wall clock and nothing else, as an operator or a suspend does.
    ///
    /// As with the real clock, a timer is not told. It notices within the next minute of
    /// [`advance`](Self::advance).
    pub fn set_wall_time(&self, time: SystemTime) {
        let mut state = self.0.state.lock();
        state.wall_set = Reading { tick: state.now, wall: time };
    }

    /// Moves time forward by `duration`, stepping from deadline to deadline.
    ///
    /// It returns once every timer task due by then has finished and every
    /// expired worker has retired. It does not wait for ordinary pool tasks,
    /// nor for a run that waits for room in an executor.
    ///
    /// Inside a timer task it only moves time, which is how a test says that a
    /// run took long. The outer call then also runs what that made due.
    pub fn advance(&self, duration: Duration) {
        let mut state = self.0.state.lock();
        if AWAITED_BY.with(Cell::get) == self.address() {
            state.now = state.now.after(duration).min(END_OF_TIME);
            drop(state);
            self.report_progress();
            return;
        }
        let target = state.target.max(state.now).after(duration).min(END_OF_TIME);
        state.target = target;
        drop(state);
        while !self.step_towards(target) {}
    }

    /// Takes one step, and says whether everything has settled at `target`.
    fn step_towards(&self, target: Tick) -> bool {
        let (progress, followers) = {
            let state = self.0.state.lock();
            (state.progress, state.followers.clone())
        };
        let (mut busy, mut next) = (false, target);
        for follower in followers.iter().filter_map(Weak::upgrade) {
            match follower.catch_up() {
                Standing::Busy => busy = true,
                Standing::AsleepUntil(tick) => next = next.min(tick),
            }
        }

        let mut state = self.0.state.lock();
        while busy && state.progress == progress {
            self.0.progressed.wait(&mut state);
        }
        if state.progress != progress {
            return false;
        }
        if state.now >= target {
            return true;
        }
        state.now = state.now.max(next);
        // Another advancer's round is stale now.
        state.progress += 1;
        false
    }

    pub(super) fn tick(&self) -> Tick {
        self.0.state.lock().now
    }

    /// A wall time at the end of its range stands still.
    pub(super) fn read(&self) -> Reading {
        let State { now: tick, wall_set, .. } = *self.0.state.lock();
        Reading { tick, wall: wall_set.wall_time_at(tick).unwrap_or(wall_set.wall) }
    }

    pub(super) fn origin(&self) -> Instant {
        self.0.origin
    }

    pub(super) fn add_follower(&self, follower: Weak<dyn Follower>) {
        let mut state = self.0.state.lock();
        state.followers.retain(|other| other.strong_count() > 0);
        state.followers.push(follower);
    }

    pub(super) fn report_progress(&self) {
        self.0.state.lock().progress += 1;
        self.0.progressed.notify_all();
    }

    pub(super) fn enter_awaited(&self) -> Awaited {
        Awaited { outer: AWAITED_BY.with(|cell| cell.replace(self.address())) }
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

/// Marks the current thread as one that `advance` may be waiting for.
pub(super) struct Awaited {
    outer: usize,
}

impl Drop for Awaited {
    fn drop(&mut self) {
        AWAITED_BY.with(|cell| cell.set(self.outer));
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManualClock").field("elapsed", &self.elapsed()).finish()
    }
}

// No user code runs under the clock's lock.
impl UnwindSafe for ManualClock {}
impl RefUnwindSafe for ManualClock {}
