//! What every timer is asked to do.

use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::contenders::{Task, Timer};
use crate::results::median;
use crate::tally::{self, Receipt};
use crate::{allocator, load};

const MILLION: usize = 1_000_000;

/// A timer, and the handles of its tasks that are one to two hours away.
struct Filled<T: Timer> {
    timer: T,
    handles: Vec<T::Handle>,
    random: Rng,
}

impl<T: Timer> Filled<T> {
    /// Never dropped, since that takes some timers longer than the sample.
    fn empty() -> &'static mut Self {
        let handles = Vec::with_capacity(MILLION);
        let this =
            Box::leak(Box::new(Self { timer: T::start(), handles, random: Rng::with_seed(1) }));
        settle(&mut this.timer);
        this
    }

    fn fill(&mut self, count: usize) -> &mut Self {
        for _ in 0..count {
            let handle = self.schedule();
            self.handles.push(handle);
        }
        settle(&mut self.timer);
        self
    }

    fn schedule(&mut self) -> T::Handle {
        let delay = Duration::from_micros(self.random.u64(3_600_000_000..7_200_000_000));
        self.timer.schedule(delay, Task(|_| panic!("a timer fired an hour early"), 0))
    }

    fn time(&mut self, mut step: impl FnMut(&mut Self)) -> f64 {
        let start = Instant::now();
        let steps = load::stream(0, MILLION as u64, |_| step(self));
        settle(&mut self.timer);
        load::nanos_each(start.elapsed(), steps.count)
    }
}

/// Waits until the timer has taken in all it was sent, which some do on another thread.
fn settle(timer: &mut impl Timer) {
    timer.fire_after(Duration::ZERO, Task(tally::record, 0));
    timer.drive(1);
    tally::wait_for(Receipt::from_iter([0]));
}

pub(super) fn schedule_then_cancel<T: Timer>() -> f64 {
    Filled::<T>::empty().fill(MILLION).time(|filled| {
        let handle = filled.schedule();
        filled.timer.cancel(handle);
    })
}

pub(super) fn replace_random<T: Timer>() -> f64 {
    Filled::<T>::empty().fill(MILLION).time(|filled| {
        let old = filled.handles.swap_remove(filled.random.usize(..MILLION));
        filled.timer.cancel(old);
        let new = filled.schedule();
        filled.handles.push(new);
    })
}

/// From the first deadline until the last task has run. Scheduling is over by then.
pub(super) fn fire_a_million<T: Timer>() -> f64 {
    let timer = Box::leak(Box::new(T::start()));
    let mut random = Rng::with_seed(1);
    // A short try shows how far ahead the deadlines must lie for this timer.
    let mut head_start = Duration::from_millis(40);
    loop {
        let first_due = Instant::now() + head_start;
        let mut sent = Receipt::default();
        while sent.count < MILLION as u64
            && let Some(wait) = first_due.checked_duration_since(Instant::now())
        {
            let delay = wait + Duration::from_nanos(random.u64(..10_000_000));
            timer.fire_after(delay, Task(tally::record, sent.count));
            sent.add(sent.count);
        }
        let spare = first_due.saturating_duration_since(Instant::now());
        thread::sleep(spare);
        timer.drive(sent.count);
        tally::wait_for(sent);
        // With a fifth of the time to spare, a thread that takes in timers has caught up too.
        if spare > head_start / 5 {
            return load::nanos_each(first_due.elapsed(), sent.count);
        }
        let enough = head_start.mul_f64(1.75 * MILLION as f64 / sent.count.max(1) as f64);
        // The cap keeps one stall in a short try from costing many seconds.
        head_start = enough.min(head_start + Duration::from_secs(2));
    }
}

pub(super) fn lateness<T: Timer>() -> f64 {
    lateness_of(T::start())
}

/// One timer at a time. Firing early counts as much as firing late.
pub(super) fn lateness_of(mut timer: impl Timer) -> f64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    static ERRORS: Mutex<Vec<f64>> = Mutex::new(Vec::new());
    fn note(due: u64) {
        let error = EPOCH.elapsed().abs_diff(Duration::from_nanos(due));
        ERRORS.lock().unwrap().push(load::micros(error));
        tally::record(due);
    }

    settle(&mut timer);
    let mut random = Rng::with_seed(1);
    for _ in 0..61 {
        let delay = Duration::from_micros(random.u64(1_000..5_000));
        let due = EPOCH.elapsed() + delay;
        let id = due.as_nanos() as u64;
        timer.fire_after(delay, Task(note, id));
        timer.drive(1);
        // Stay asleep past the deadline, or our own wake-up could serve the timer's.
        thread::sleep((due + Duration::from_millis(1)).saturating_sub(EPOCH.elapsed()));
        tally::wait_for(Receipt::from_iter([id]));
    }
    median(ERRORS.lock().unwrap().clone())
}

/// Heap bytes, without the caller's own list of handles.
pub(super) fn bytes_per_timer<T: Timer>() -> f64 {
    let filled = Filled::<T>::empty();
    allocator::start_counting();
    filled.fill(MILLION);
    allocator::bytes_held() / MILLION as f64
}

pub(super) fn held_after_cancelling<T: Timer>() -> f64 {
    let filled = Filled::<T>::empty();
    allocator::start_counting();
    let Filled { timer, handles, .. } = filled.fill(MILLION);
    handles.drain(..).for_each(|handle| timer.cancel(handle));
    settle(timer);
    allocator::megabytes_held()
}

#[cfg(target_os = "linux")]
pub(super) fn idle_wake_ups<T: Timer>() -> f64 {
    Filled::<T>::empty().fill(1);
    crate::linux::wake_ups_per_second()
}
