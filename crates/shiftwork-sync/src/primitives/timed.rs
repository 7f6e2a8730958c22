//! parking_lot's locks with every hold timed, for one row of the benchmarks.
//!
//! Only `--cfg shiftwork_timed_locks` builds this. Time under several locks at once counts once.

#![allow(missing_docs, reason = "each item stands in for parking_lot's of its name")]

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

static NANOS_HELD: AtomicU64 = AtomicU64::new(0);

/// For how long threads have held a lock, in all.
pub fn time_held() -> Duration {
    Duration::from_nanos(NANOS_HELD.load(Relaxed))
}

std::thread_local! {
    static LOCKS_HELD: Cell<u32> = const { Cell::new(0) };
    static HELD_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
    /// Added to the shared sum only between holds, so that this lengthens none.
    static UNCOUNTED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

fn begin_hold() {
    if LOCKS_HELD.replace(LOCKS_HELD.get() + 1) == 0 {
        HELD_SINCE.set(Some(Instant::now()));
    }
}

fn end_hold() {
    if LOCKS_HELD.replace(LOCKS_HELD.get() - 1) == 1 {
        let time = HELD_SINCE.take().map_or(Duration::ZERO, |since| since.elapsed());
        UNCOUNTED.set(UNCOUNTED.get() + time);
    }
}

fn count_past_holds() {
    if LOCKS_HELD.get() == 0 {
        NANOS_HELD.fetch_add(UNCOUNTED.take().as_nanos() as u64, Relaxed);
    }
}

/// Leaves out of the hold the time of `pause`, which releases one lock and takes it again.
fn released_for<R>(pause: impl FnOnce() -> R) -> R {
    end_hold();
    let result = pause();
    begin_hold();
    result
}

#[derive(Debug, Default)]
pub struct Mutex<T>(parking_lot::Mutex<T>);

#[derive(Debug)]
pub struct MutexGuard<'a, T>(parking_lot::MutexGuard<'a, T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        count_past_holds();
        let guard = self.0.lock();
        begin_hold();
        MutexGuard(guard)
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

impl<T> MutexGuard<'_, T> {
    pub fn unlocked<R>(guard: &mut Self, work: impl FnOnce() -> R) -> R {
        let count_and_work = || {
            count_past_holds();
            work()
        };
        released_for(|| parking_lot::MutexGuard::unlocked(&mut guard.0, count_and_work))
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        end_hold();
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[derive(Debug, Default)]
pub(super) struct Condvar(parking_lot::Condvar);

impl Condvar {
    pub(super) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        released_for(|| self.0.wait(&mut guard.0));
    }

    pub(super) fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, end: Instant) -> bool {
        released_for(|| self.0.wait_until(&mut guard.0, end).timed_out())
    }

    pub(super) fn notify_one(&self) -> bool {
        self.0.notify_one()
    }

    pub(super) fn notify_all(&self) -> usize {
        self.0.notify_all()
    }
}
