//! The engine of both first-in-first-out queues: a store for one writer and one
//! reader, with a lock on each end.
//!
//! A thread sleeps under the *other* end's lock: a consumer under `back`, where
//! every push looks for it, and a producer under `front`. That is the protocol
//! of [`waiting`](crate::waiting), and it costs a push or pop no fence. With
//! that lock held, the level can only err towards trying again.
//!
//! Whatever needs both locks takes `front` first. Closing does, so either lock
//! shows whether the queue is closed, and then all that was pushed before.
//! Checked by `close_wakes_every_consumer`, `close_wakes_every_producer`,
//! `push_racing_close_is_popped_or_refused` and `drain_wakes_every_producer`.

pub(crate) mod chunks;
mod level;
pub(crate) mod ring;

use std::iter;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{CachePadded, Condvar, Deadline, Mutex, MutexGuard, Sleepers, spin};

use self::level::Level;
use crate::waiting::{Need, Waitable, sleep_on, unlock_and_wake_one};
use crate::{PopError, PushError, removal};

/// The end of a store at which items enter.
pub(crate) trait WriteEnd<T> {
    /// Gives `item` back if the store is full.
    fn push(&mut self, item: T) -> Result<(), T>;
}

/// The end of a store at which items leave.
pub(crate) trait ReadEnd {
    type Item;
    type Writer: WriteEnd<Self::Item>;

    fn level(&self) -> &Arc<Level>;

    /// The oldest item, unless there is none or it takes a `refill` to reach it.
    fn pop(&mut self) -> Option<Self::Item>;

    /// After `pop` found nothing: whether the writer holds items.
    fn can_refill(&mut self) -> bool {
        false
    }

    /// After `can_refill`: fetches some of those items.
    fn refill(&mut self, _writer: &mut Self::Writer) {}

    /// Shows every item in the store, oldest first.
    fn for_each(&mut self, writer: &Self::Writer, visit: impl FnMut(&Self::Item));
}

/// What one of the two locks guards.
struct Side<E> {
    end: E,
    closed: bool,
    /// The threads of the other side, which wait for this one to act.
    sleepers: Sleepers,
}

impl<E> Side<E> {
    fn new(end: E) -> CachePadded<Mutex<Self>> {
        CachePadded::new(Mutex::new(Self { end, closed: false, sleepers: Sleepers::default() }))
    }

    fn sleepers(&mut self) -> &mut Sleepers {
        &mut self.sleepers
    }
}

pub(crate) struct Fifo<R: ReadEnd> {
    back: CachePadded<Mutex<Side<R::Writer>>>,
    front: CachePadded<Mutex<Side<R>>>,
    /// Waited on with `back`.
    item_came: Condvar,
    /// Waited on with `front`.
    room_came: Condvar,
    level: Arc<Level>,
    capacity: Option<usize>,
}

impl<R: ReadEnd> Fifo<R> {
    pub(crate) fn new(writer: R::Writer, reader: R, capacity: Option<usize>) -> Self {
        Self {
            level: Arc::clone(reader.level()),
            back: Side::new(writer),
            front: Side::new(reader),
            item_came: Condvar::new(),
            room_came: Condvar::new(),
            capacity,
        }
    }

    pub(crate) fn len(&self) -> usize {
        // With one count standing still, the difference is exact.
        let _front = self.front.lock();
        self.level.len()
    }

    pub(crate) fn capacity(&self) -> Option<usize> {
        self.capacity
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.front.lock().closed
    }

    pub(crate) fn push_evicting(&self, item: R::Item) -> Result<Vec<R::Item>, PushError<R::Item>> {
        let mut both = self.lock_both();
        if both.back.closed {
            return Err(PushError::Closed(item));
        }
        let mut evicted = Vec::new();
        if let Err(item) = both.back.end.push(item) {
            evicted.extend(both.pop());
            both.push_after_pop(item);
        }
        drop(both.front);
        unlock_and_wake_one(&self.item_came, both.back, Side::sleepers);
        Ok(evicted)
    }

    pub(crate) fn remove_if(&self, predicate: &mut dyn FnMut(&R::Item) -> bool) -> Vec<R::Item> {
        let mut both = self.lock_both();
        // Asking first leaves the queue as it was if the predicate panics.
        let mut picks = Vec::new();
        both.front.end.for_each(&both.back.end, |item| picks.push(predicate(item)));
        if !picks.contains(&true) {
            return Vec::new();
        }
        let removed = picks.into_iter().filter_map(|picked| both.pop_or_requeue(picked)).collect();
        let claimed = both.front.sleepers.claim_all();
        drop(both);
        if claimed {
            self.room_came.notify_all();
        }
        removed
    }

    pub(crate) fn close(&self) {
        self.close_and(|_| ());
    }

    pub(crate) fn close_and_drain(&self) -> Vec<R::Item> {
        self.close_and(|both| iter::from_fn(|| both.pop()).collect())
    }

    fn close_and<O>(&self, in_the_same_step: impl FnOnce(&mut Both<'_, R>) -> O) -> O {
        let mut both = self.lock_both();
        both.front.closed = true;
        both.back.closed = true;
        let output = in_the_same_step(&mut both);
        drop(both);
        self.item_came.notify_all();
        self.room_came.notify_all();
        output
    }

    fn lock_both(&self) -> Both<'_, R> {
        Both { front: self.front.lock(), back: self.back.lock() }
    }

    #[cold]
    fn refill_and_pop(&self, reader: &mut R) -> Option<R::Item> {
        reader.refill(&mut self.back.lock().end);
        reader.pop()
    }

    #[inline]
    fn looks_met(&self, need: Need) -> bool {
        match need {
            Need::Item => self.level.len() != 0,
            Need::Room => self.level.len() != self.level.capacity(),
        }
    }

    fn sleep_at<E>(&self, side: &Mutex<Side<E>>, condvar: &Condvar, need: Need, until: Deadline) {
        let side = side.lock();
        if !side.closed && !self.looks_met(need) {
            sleep_on(condvar, side, Side::sleepers, until);
        }
    }
}

impl<R: ReadEnd> Waitable for Fifo<R> {
    type Item = R::Item;

    #[inline]
    fn try_push(&self, item: R::Item) -> Result<(), PushError<R::Item>> {
        let mut back = self.back.lock();
        if back.closed {
            return Err(PushError::Closed(item));
        }
        back.end.push(item).map_err(PushError::Full)?;
        unlock_and_wake_one(&self.item_came, back, Side::sleepers);
        Ok(())
    }

    #[inline]
    fn try_pop(&self) -> Result<R::Item, PopError> {
        let mut front = self.front.lock();
        let reader = &mut front.end;
        let item =
            reader.pop().or_else(|| reader.can_refill().then(|| self.refill_and_pop(reader))?);
        let Some(item) = item else {
            return Err(if front.closed { PopError::Closed } else { PopError::Empty });
        };
        unlock_and_wake_one(&self.room_came, front, Side::sleepers);
        Ok(item)
    }

    fn spin(&self, need: Need) -> bool {
        if self.level.capacity() >= 64 {
            spin::pause(48);
        }
        spin::until(Duration::from_micros(20), || self.looks_met(need))
    }

    fn sleep(&self, need: Need, deadline: Deadline) {
        match need {
            Need::Item => self.sleep_at(&self.back, &self.item_came, need, deadline),
            Need::Room => self.sleep_at(&self.front, &self.room_came, need, deadline),
        }
    }
}

impl<R: ReadEnd> Drop for Fifo<R> {
    fn drop(&mut self) {
        let (reader, writer) = (&mut self.front.get_mut().end, &mut self.back.get_mut().end);
        removal::drop_each(iter::from_fn(|| pop_with_both(reader, writer)));
    }
}

/// Both locks: nobody else sees the queue, so any number of changes are one step.
struct Both<'a, R: ReadEnd> {
    front: MutexGuard<'a, Side<R>>,
    back: MutexGuard<'a, Side<R::Writer>>,
}

impl<R: ReadEnd> Both<'_, R> {
    fn pop(&mut self) -> Option<R::Item> {
        pop_with_both(&mut self.front.end, &mut self.back.end)
    }

    fn push_after_pop(&mut self, item: R::Item) {
        assert!(self.back.end.push(item).is_ok(), "a pop leaves room for a push");
    }

    /// Returns the oldest item if it is `picked`, or else moves it to the back.
    fn pop_or_requeue(&mut self, picked: bool) -> Option<R::Item> {
        let item = self.pop()?;
        if picked {
            return Some(item);
        }
        self.push_after_pop(item);
        None
    }
}

fn pop_with_both<R: ReadEnd>(reader: &mut R, writer: &mut R::Writer) -> Option<R::Item> {
    reader.pop().or_else(|| {
        reader.refill(writer);
        reader.pop()
    })
}
