//! The engine of both first-in-first-out queues: a store for one writer and one
//! reader, with a lock on each end.
//!
//! A thread or future waits on the *other* end: a consumer on `back`, where every push
//! looks for it, and a producer on `front`. So neither a push nor a pop needs a
//! fence, or the other side's lock, to learn that nobody waits.
//!
//! Whatever needs both locks takes `front` first. Closing does, so either lock
//! shows whether the queue is closed, and then all that was pushed before.
//! Checked by `close_wakes_every_consumer`, `close_wakes_every_producer`,
//! `push_racing_close_is_popped_or_refused` and `drain_wakes_every_producer`.

pub(crate) mod chunks;
#[cfg(any(test, not(shiftwork_loom)))]
mod lock;
pub(crate) mod ring;
mod side;

use std::iter;
use std::ops::ControlFlow;

use shiftwork_sync::{Deadline, drop_each};

use self::side::{Locked, Side};
use crate::level::Level;
use crate::patience::Patience;
use crate::waiters::{Claim, Line};
use crate::waiting::{Need, Waitable};
use crate::{PopError, PushError, futures};

/// Holds items in order, and lets one writer and one reader work at once.
pub(crate) trait Store {
    type Item;
    type Writer;
    type Reader;

    /// Gives `item` back if the store is full.
    fn push(writer: &mut Self::Writer, level: &Level, item: Self::Item) -> Result<(), Self::Item>;

    /// The oldest item, unless there is none or it takes a `refill` to reach it.
    fn pop(reader: &mut Self::Reader) -> Option<Self::Item>;

    /// After `pop` found nothing: whether the writer holds items.
    #[inline]
    fn can_refill(_level: &Level) -> bool {
        false
    }

    /// After `pop` found nothing: fetches some of the writer's items, if it has any.
    fn refill(_reader: &mut Self::Reader, _writer: &mut Self::Writer) {}

    /// Shows the items, oldest first, until `visit` breaks.
    fn try_for_each<B>(
        reader: &mut Self::Reader,
        writer: &Self::Writer,
        visit: impl FnMut(&Self::Item) -> ControlFlow<B>,
    ) -> ControlFlow<B>;

    /// A guess, for threads that poll without a lock.
    fn looks_met(&self, level: &Level, need: Need) -> bool;
}

/// A new store and its two ends.
pub(crate) type Parts<S> = (S, <S as Store>::Writer, <S as Store>::Reader);

pub(crate) struct Fifo<S: Store> {
    back: Side<S::Writer>,
    front: Side<S::Reader>,
    store: S,
    level: Level,
    patience: Patience,
}

impl<S: Store> Fifo<S> {
    pub(crate) fn new((store, writer, reader): Parts<S>, capacity: Option<usize>) -> Self {
        Self {
            back: Side::new(writer),
            front: Side::new(reader),
            store,
            level: Level::new(capacity),
            patience: Patience::default(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        let _both = self.lock_both();
        self.level.len()
    }

    pub(crate) fn capacity(&self) -> Option<usize> {
        self.level.capacity()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.front.lock().closed
    }

    pub(crate) fn push_evicting(&self, item: S::Item) -> Result<Vec<S::Item>, PushError<S::Item>> {
        let mut both = self.lock_both();
        if both.back.closed {
            return Err(PushError::Closed(item));
        }
        let evicted = if self.level.looks_met(Need::Room) { None } else { both.pop() };
        both.push_into_room(item);
        drop(both.front);
        self.unlock_and_wake(both.back, Need::Item, 1);
        Ok(Vec::from_iter(evicted))
    }

    pub(crate) fn remove_if(&self, predicate: &mut dyn FnMut(&S::Item) -> bool) -> Vec<S::Item> {
        let mut both = self.lock_both();
        // Asking first leaves the queue as it was if the predicate panics.
        let mut picks = Vec::new();
        _ = S::try_for_each(&mut both.front.end, &both.back.end, |item| {
            picks.push(predicate(item));
            ControlFlow::<()>::Continue(())
        });
        if !picks.contains(&true) {
            return Vec::new();
        }
        let removed: Vec<_> =
            picks.into_iter().filter_map(|picked| both.pop_or_requeue(picked)).collect();
        drop(both.back);
        self.unlock_and_wake(both.front, Need::Room, removed.len());
        removed
    }

    pub(crate) fn peek_with<R>(&self, look: impl FnOnce(&S::Item) -> R) -> Option<R> {
        let (mut both, mut look) = (self.lock_both(), Some(look));
        let at_the_first = |item: &_| ControlFlow::Break(look.take().map(|look| look(item)));
        S::try_for_each(&mut both.front.end, &both.back.end, at_the_first).break_value()?
    }

    pub(crate) fn try_pop_batch(&self, max: usize) -> Result<Vec<S::Item>, PopError> {
        let mut front = self.front.lock();
        // Items that come meanwhile are left, so that producers cannot keep the lock held.
        let count = max.min(self.level.len().max(1));
        let first = self.take_oldest(&mut front)?;
        let mut batch = Vec::with_capacity(count);
        batch.push(first);
        batch.extend((1..count).map_while(|_| self.take_oldest(&mut front).ok()));
        self.unlock_and_wake(front, Need::Room, batch.len());
        Ok(batch)
    }

    pub(crate) fn close(&self) {
        self.close_and(|_| ());
    }

    pub(crate) fn close_and_drain(&self) -> Vec<S::Item> {
        self.close_and(|both| iter::from_fn(|| both.pop()).collect())
    }

    fn close_and<O>(&self, in_the_same_step: impl FnOnce(&mut Both<'_, S>) -> O) -> O {
        let mut both = self.lock_both();
        both.front.closed = true;
        both.back.closed = true;
        let output = in_the_same_step(&mut both);
        let consumers = both.back.waiters.claim(usize::MAX);
        let producers = both.front.waiters.claim(usize::MAX);
        drop(both);
        self.wake(Need::Item, consumers);
        self.wake(Need::Room, producers);
        output
    }

    fn lock_both(&self) -> Both<'_, S> {
        Both { front: self.front.lock(), back: self.back.lock(), level: &self.level }
    }

    /// `side` has just met `need`, `count` times.
    #[inline]
    fn unlock_and_wake<E>(&self, side: Locked<'_, E>, need: Need, count: usize) {
        if side.waiters.any() {
            self.claim_unlock_and_wake(side, need, count);
        }
    }

    #[cold]
    fn claim_unlock_and_wake<E>(&self, mut side: Locked<'_, E>, need: Need, count: usize) {
        let claim = side.waiters.claim(count);
        drop(side);
        self.wake(need, claim);
    }

    fn wake(&self, need: Need, claim: Claim) {
        match need {
            Need::Item => self.back.notify(claim.threads),
            Need::Room => self.front.notify(claim.threads),
        }
        futures::wake(self, need, claim.futures);
    }

    #[inline]
    fn take_oldest(&self, front: &mut Locked<'_, S::Reader>) -> Result<S::Item, PopError> {
        let Some(item) = S::pop(&mut front.end).or_else(|| self.refill_and_pop(&mut front.end))
        else {
            return Err(if front.closed { PopError::Closed } else { PopError::Empty });
        };
        self.level.record_pops(1);
        Ok(item)
    }

    #[cold]
    fn refill_and_pop(&self, reader: &mut S::Reader) -> Option<S::Item> {
        if !S::can_refill(&self.level) {
            return None;
        }
        self.patience.fetch_a_batch(&self.level, || S::refill(reader, &mut self.back.lock().end));
        S::pop(reader)
    }
}

impl<S: Store> Waitable for Fifo<S> {
    type Item = S::Item;

    #[inline]
    fn try_push(&self, item: S::Item) -> Result<(), PushError<S::Item>> {
        let mut back = self.back.lock();
        if back.closed {
            return Err(PushError::Closed(item));
        }
        S::push(&mut back.end, &self.level, item).map_err(PushError::Full)?;
        self.level.record_push();
        self.unlock_and_wake(back, Need::Item, 1);
        Ok(())
    }

    #[inline]
    fn try_pop(&self) -> Result<S::Item, PopError> {
        let mut front = self.front.lock();
        let item = self.take_oldest(&mut front)?;
        self.unlock_and_wake(front, Need::Room, 1);
        Ok(item)
    }

    fn wait(&self, need: Need, deadline: Deadline) {
        let ready = || self.store.looks_met(&self.level, need) || deadline.has_passed();
        let is_met = || self.level.looks_met(need);
        self.patience.wait(need, &self.level, ready, || match need {
            Need::Item => self.back.sleep(deadline, is_met),
            Need::Room => self.front.sleep(deadline, is_met),
        });
    }

    fn with_line<R>(&self, need: Need, visit: impl FnOnce(&mut Line, bool) -> R) -> R {
        let is_met = || self.level.looks_met(need);
        match need {
            Need::Item => self.back.with_line(is_met, visit),
            Need::Room => self.front.with_line(is_met, visit),
        }
    }

    fn catch_up(&self, need: Need) {
        match need {
            Need::Item => drop(self.back.lock()),
            Need::Room => drop(self.front.lock()),
        }
    }
}

impl<S: Store> Drop for Fifo<S> {
    fn drop(&mut self) {
        // No destructor can reach the queue any more, so these locks bar nobody.
        let mut both = self.lock_both();
        drop_each(iter::from_fn(|| both.pop()));
    }
}

/// Both locks: nobody else sees the queue, so any number of changes are one step.
struct Both<'a, S: Store> {
    front: Locked<'a, S::Reader>,
    back: Locked<'a, S::Writer>,
    level: &'a Level,
}

impl<S: Store> Both<'_, S> {
    fn pop(&mut self) -> Option<S::Item> {
        let reader = &mut self.front.end;
        let item = S::pop(reader).or_else(|| {
            S::refill(reader, &mut self.back.end);
            S::pop(reader)
        })?;
        self.level.record_pops(1);
        Some(item)
    }

    fn push_into_room(&mut self, item: S::Item) {
        assert!(S::push(&mut self.back.end, self.level, item).is_ok(), "room was made");
        self.level.record_push();
    }

    /// Returns the oldest item if it is `picked`, or else moves it to the back.
    fn pop_or_requeue(&mut self, picked: bool) -> Option<S::Item> {
        let item = self.pop()?;
        if picked {
            return Some(item);
        }
        self.push_into_room(item);
        None
    }
}

#[cfg(test)]
#[cfg(not(shiftwork_loom))]
mod tests {
    use super::*;

    /// A wrong "yes" would keep a waiter from ever sleeping.
    fn assert_polls_see_the_level<S: Store<Item = u8>>(parts: Parts<S>) {
        let queue = Fifo::new(parts, Some(2));
        let poll =
            || [Need::Item, Need::Room].map(|need| queue.store.looks_met(&queue.level, need));
        assert_eq!(poll(), [false, true]);
        queue.try_push(1).unwrap();
        assert_eq!(poll(), [true, true]);
        queue.try_push(2).unwrap();
        assert_eq!(poll(), [true, false]);
        queue.try_pop().unwrap();
        assert_eq!(poll(), [true, true]);
    }

    #[test]
    fn polls_see_items_and_room() {
        assert_polls_see_the_level(ring::new(2).unwrap());
        assert_polls_see_the_level(chunks::new());
    }
}
