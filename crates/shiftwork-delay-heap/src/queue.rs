//! A heap behind a lock, with consumers that sleep until something is due.
//!
//! One sleeper is enough to watch the earliest deadline. `alarm` is the
//! deadline that some sleeper is watching.
//!
//! Consumer: if the earliest deadline is before `alarm`, set `alarm` and sleep
//!           until then; otherwise sleep until woken.
//! Anyone:   after changing the heap, and on leaving `pop`, wake one sleeper if
//!           the earliest deadline is before `alarm`, and all of them if the
//!           queue is closed and empty.
//! Both happen under the lock, so no deadline goes unwatched while a consumer sleeps.
//! Checked by the models in `tests/loom.rs`.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use shiftwork_sync::{Clock, Condvar, Deadline, Follower, Mutex, Standing, Tick, drop_each};

use crate::{DelayHeap, Key, ManualClock, PopError, PushError};

/// An unbounded blocking queue whose items can be popped only once they are due.
///
/// Any number of threads may push and pop; share it by `&` or `Arc`. Items leave
/// in order of deadline, and equal deadlines in the order pushed. A delay too
/// large to represent means never. Every call may wait briefly for the queue's lock.
///
/// # Examples
///
/// ```
/// use std::time::Duration;
/// use shiftwork_delay_heap::{DelayQueue, ManualClock, PopError};
///
/// let clock = ManualClock::new();
/// let queue = DelayQueue::with_clock(&clock);
/// queue.push_after(Duration::from_secs(30), "lease expired")?;
/// assert_eq!(queue.try_pop(), Err(PopError::Empty));
///
/// clock.advance(Duration::from_secs(30));
/// assert_eq!(queue.pop()?, "lease expired");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct DelayQueue<T>(Arc<Shared<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
    clock: Clock,
}

struct State<T> {
    heap: DelayHeap<T>,
    alarm: Tick,
    closed: bool,
}

impl<T> State<T> {
    fn next_due(&self) -> Tick {
        self.heap.next_due().map_or(Tick::NEVER, Tick)
    }

    fn is_finished(&self) -> bool {
        self.closed && self.heap.is_empty()
    }

    fn pop_due(&mut self, now: Tick) -> Result<T, PopError> {
        let none = if self.is_finished() { PopError::Closed } else { PopError::Empty };
        self.heap.pop_due(now.0).ok_or(none)
    }
}

impl<T> DelayQueue<T> {
    /// Creates an empty queue on the system's monotonic clock.
    #[must_use]
    pub fn new() -> Self {
        Self::on(Clock::default())
    }

    /// Creates an empty queue whose delays follow `clock`. Time-outs stay real.
    #[must_use]
    pub fn with_clock(clock: &ManualClock) -> Self
    where
        T: Send + 'static,
    {
        let queue = Self::on(Clock::manual(clock));
        queue.0.clock.add_follower(Arc::<Shared<T>>::downgrade(&queue.0));
        queue
    }

    fn on(clock: Clock) -> Self {
        let state = State { heap: DelayHeap::new(), alarm: Tick::NEVER, closed: false };
        Self(Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new(), clock }))
    }

    /// Adds `item`, to come due after `delay`.
    ///
    /// # Errors
    ///
    /// Gives `item` back if the queue is closed.
    pub fn push_after(&self, delay: Duration, item: T) -> Result<Key, PushError<T>> {
        self.push(self.0.clock.now().after(delay), item)
    }

    /// Adds `item`, to come due at `deadline`.
    ///
    /// # Errors
    ///
    /// Gives `item` back if the queue is closed.
    pub fn push_at(&self, deadline: Instant, item: T) -> Result<Key, PushError<T>> {
        self.push(self.0.clock.tick_at(deadline), item)
    }

    fn push(&self, due: Tick, item: T) -> Result<Key, PushError<T>> {
        self.change(|state| {
            if state.closed {
                return Err(PushError::Closed(item));
            }
            Ok(state.heap.insert(due.0, item))
        })
    }

    /// Takes the item of `key`, due or not, if it is still queued.
    pub fn remove(&self, key: Key) -> Option<T> {
        self.change(|state| state.heap.remove(key))
    }

    /// Drops the items that `keep` refuses, due or not, outside the queue's lock.
    ///
    /// `keep` sees each item once, in the order of popping. It runs under the lock, so
    /// it must not use the queue or its clock. If it panics, the queue is left as it was.
    ///
    /// # Panics
    ///
    /// If destructors panic, all refused items are still dropped and the first panic is resumed.
    pub fn retain(&self, mut keep: impl FnMut(&T) -> bool) {
        drop_each(self.change(|State { heap, .. }| {
            let mut refused = heap.sorted_keys();
            refused.retain(|&key| heap.get(key).is_some_and(|item| !keep(item)));
            Vec::from_iter(refused.into_iter().filter_map(|key| heap.remove(key)))
        }));
    }

    /// Drops every item, due or not, outside the queue's lock.
    ///
    /// # Panics
    ///
    /// If destructors panic, all items are still dropped and the first panic is resumed.
    pub fn clear(&self) {
        drop_each(self.change(|state| mem::take(&mut state.heap)).into_values());
    }

    /// Makes the item of `key` due `delay` from now, and says whether it is still queued.
    pub fn reset(&self, key: Key, delay: Duration) -> bool {
        let due = self.0.clock.now().after(delay);
        self.change(|state| state.heap.reschedule(key, due.0))
    }

    /// Waits until an item is due, and takes it.
    ///
    /// # Errors
    ///
    /// [`PopError::Closed`] once the queue is closed and empty.
    pub fn pop(&self) -> Result<T, PopError> {
        self.pop_before(Deadline::NEVER)
    }

    /// Takes an item that is due now.
    ///
    /// # Errors
    ///
    /// [`PopError::Closed`] if the queue is closed and empty, and otherwise
    /// [`PopError::Empty`] if nothing is due.
    pub fn try_pop(&self) -> Result<T, PopError> {
        let now = self.0.clock.now();
        self.change(|state| state.pop_due(now))
    }

    /// Like [`pop`](Self::pop), but waits at most `timeout`.
    ///
    /// # Errors
    ///
    /// [`PopError::Closed`] once the queue is closed and empty, or [`PopError::TimedOut`].
    pub fn pop_timeout(&self, timeout: Duration) -> Result<T, PopError> {
        self.pop_before(Deadline::after(timeout))
    }

    fn pop_before(&self, limit: Deadline) -> Result<T, PopError> {
        let Shared { state, changed, clock } = &*self.0;
        let mut state = state.lock();
        let result = loop {
            match state.pop_due(clock.now()) {
                Err(PopError::Empty) if limit.has_passed() => break Err(PopError::TimedOut),
                Err(PopError::Empty) => {}
                result => break result,
            }
            let due = state.next_due();
            if due < state.alarm {
                state.alarm = due;
                changed.wait_until(&mut state, limit.min(clock.deadline(due)));
                if state.alarm == due {
                    state.alarm = Tick::NEVER;
                }
            } else {
                changed.wait_until(&mut state, limit);
            }
        };
        self.wake_consumers(&state); // Another consumer takes over the watch.
        result
    }

    /// Refuses further pushes. Queued items can still be popped, each when it is due.
    pub fn close(&self) {
        self.change(|state| state.closed = true);
    }

    /// Closes the queue and, in the same step, takes all items in order, due or not.
    #[must_use = "use `close` to leave the items for consumers"]
    pub fn close_and_drain(&self) -> Vec<T> {
        let heap = self.change(|state| {
            state.closed = true;
            mem::take(&mut state.heap)
        });
        heap.into_sorted_iter().collect()
    }

    /// Whether the queue is closed.
    #[must_use]
    pub fn is_closed(&self) -> bool {
        self.0.state.lock().closed
    }

    /// The number of items, due or not.
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.state.lock().heap.len()
    }

    /// Whether there are no items, due or not.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn change<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = self.0.state.lock();
        let result = change(&mut state);
        self.wake_consumers(&state); // The change may concern a sleeper.
        result
    }

    fn wake_consumers(&self, state: &State<T>) {
        if state.is_finished() {
            self.0.changed.notify_all();
        } else if state.next_due() < state.alarm {
            self.0.changed.notify_one();
        }
    }
}

impl<T: Send> Follower for Shared<T> {
    fn catch_up(&self) -> Standing {
        let state = self.state.lock();
        if state.alarm <= self.clock.now() {
            self.changed.notify_all();
        }
        // The clock does not wait for consumers, so it need not stop for them either.
        Standing::AsleepUntil(Tick::NEVER)
    }
}

impl<T> Drop for DelayQueue<T> {
    fn drop(&mut self) {
        self.clear();
    }
}

impl<T> Default for DelayQueue<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for DelayQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DelayQueue")
            .field("len", &self.len())
            .field("closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}

// A predicate that panics under the lock does so before anything has changed.
impl<T> UnwindSafe for DelayQueue<T> {}
impl<T> RefUnwindSafe for DelayQueue<T> {}
