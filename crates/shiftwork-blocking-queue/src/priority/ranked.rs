//! The engine of the priority queue: a sorted sequence under one lock.
//!
//! Producers and consumers sleep under that lock, by the protocol of
//! [`waiting`](crate::waiting). A producer whose comparison panics may have been
//! woken for a place that it now leaves free, so it wakes another.
//! Checked by `panicking_comparison_passes_its_wake_up_on`.

use std::cmp::Ordering;
use std::panic::{self, AssertUnwindSafe};
use std::{iter, mem};

use shiftwork_sync::{Condvar, Deadline, Mutex, MutexGuard, drop_each};

use super::sorted::{End, Sorted};
use crate::level::Level;
use crate::patience::Patience;
use crate::waiters::{Claim, Line, Waiters};
use crate::waiting::{Need, Waitable};
use crate::{PopError, PushError, futures};

pub(super) struct Ranked<T> {
    state: Mutex<State<T>>,
    /// One for each [`Need`].
    need_met: [Condvar; 2],
    level: Level,
    patience: Patience,
}

struct State<T> {
    items: Sorted<T>,
    closed: bool,
    /// One for each [`Need`].
    waiters: [Waiters; 2],
}

impl<T> State<T> {
    fn why_no_item(&self) -> PopError {
        if self.closed { PopError::Closed } else { PopError::Empty }
    }
}

type Locked<'a, T> = MutexGuard<'a, State<T>>;

impl<T> Ranked<T> {
    pub(super) fn new(capacity: Option<usize>) -> Self {
        let state = State { items: Sorted::default(), closed: false, waiters: Default::default() };
        Self {
            state: Mutex::new(state),
            need_met: Default::default(),
            level: Level::new(capacity),
            patience: Patience::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        let _state = self.state.lock();
        self.level.len()
    }

    pub(super) fn capacity(&self) -> Option<usize> {
        self.level.capacity()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    fn sleep(&self, need: Need, deadline: Deadline) {
        let mut state = self.state.lock();
        if !self.can_go_on(&state, need) {
            state.waiters[need as usize].threads.enter();
            self.need_met[need as usize].wait_until(&mut state, deadline);
            state.waiters[need as usize].threads.leave();
        }
    }

    fn can_go_on(&self, state: &State<T>, need: Need) -> bool {
        state.closed || self.level.looks_met(need)
    }
}

impl<T: Ord> Ranked<T> {
    pub(super) fn peek_with<R>(&self, look: impl FnOnce(&T) -> R) -> Option<R> {
        self.state.lock().items.peek(End::Greatest).map(|item| look(item))
    }

    pub(super) fn try_pop_batch(&self, max: usize) -> Result<Vec<T>, PopError> {
        let mut state = self.state.lock();
        let batch = Vec::from_iter((0..max).map_while(|_| state.items.pop(End::Greatest)));
        if batch.is_empty() {
            return Err(state.why_no_item());
        }
        self.unlock_after_pops(state, batch.len());
        Ok(batch)
    }

    pub(super) fn remove_if(&self, predicate: &mut dyn FnMut(&T) -> bool) -> Vec<T> {
        let mut state = self.state.lock();
        let removed = state.items.remove_if(predicate);
        self.unlock_after_pops(state, removed.len());
        removed
    }

    pub(super) fn close(&self) {
        self.close_and(|_| ());
    }

    pub(super) fn close_and_drain(&self) -> Vec<T> {
        let mut items = self.close_and(|items| {
            self.level.record_pops(self.level.len());
            mem::take(items)
        });
        iter::from_fn(|| items.pop(End::Greatest)).collect()
    }

    fn close_and<O>(&self, in_the_same_step: impl FnOnce(&mut Sorted<T>) -> O) -> O {
        let mut state = self.state.lock();
        state.closed = true;
        let output = in_the_same_step(&mut state.items);
        let [consumers, producers] = state.waiters.each_mut().map(|all| all.claim(usize::MAX));
        drop(state);
        self.wake(Need::Item, consumers);
        self.wake(Need::Room, producers);
        output
    }

    #[inline]
    fn unlock_after_pops(&self, state: Locked<'_, T>, count: usize) {
        self.level.record_pops(count);
        self.unlock_and_wake(state, Need::Room, count);
    }

    #[inline]
    fn unlock_and_wake(&self, state: Locked<'_, T>, need: Need, count: usize) {
        if state.waiters[need as usize].any() {
            self.claim_unlock_and_wake(state, need, count);
        }
    }

    #[cold]
    fn claim_unlock_and_wake(&self, mut state: Locked<'_, T>, need: Need, count: usize) {
        let claim = state.waiters[need as usize].claim(count);
        drop(state);
        self.wake(need, claim);
    }

    fn wake(&self, need: Need, claim: Claim) {
        (0..claim.threads).for_each(|_| self.need_met[need as usize].notify_one());
        futures::wake(self, need, claim.futures);
    }

    pub(super) fn push_evicting(&self, item: T) -> Result<Vec<T>, PushError<T>> {
        let state = self.state.lock();
        if state.closed {
            return Err(PushError::Closed(item));
        }
        if self.level.looks_met(Need::Room) {
            self.insert(state, item);
            return Ok(Vec::new());
        }
        let (_, evicted) = self.compare(state, item, displace_least);
        Ok(Vec::from_iter(evicted))
    }

    fn insert(&self, state: Locked<'_, T>, item: T) {
        let (state, ()) = self.compare(state, item, Sorted::insert);
        self.level.record_push();
        self.unlock_and_wake(state, Need::Item, 1);
    }

    /// Calls `place`, which compares `item` with others and so may panic.
    fn compare<'a, O>(
        &self,
        mut state: Locked<'a, T>,
        item: T,
        place: impl FnOnce(&mut Sorted<T>, &mut Option<T>) -> O,
    ) -> (Locked<'a, T>, O) {
        let mut item = Some(item);
        match panic::catch_unwind(AssertUnwindSafe(|| place(&mut state.items, &mut item))) {
            Ok(output) => (state, output),
            Err(payload) => {
                self.unlock_and_wake(state, Need::Room, 1);
                drop(item);
                panic::resume_unwind(payload)
            }
        }
    }
}

/// Puts `item` in the place of the least item, and returns whichever is left out.
fn displace_least<T: Ord>(items: &mut Sorted<T>, item: &mut Option<T>) -> Option<T> {
    let least = items.peek(End::Least)?;
    match item.as_ref()?.cmp(least) {
        Ordering::Less => item.take(),
        Ordering::Equal => Some(mem::replace(least, item.take()?)),
        Ordering::Greater => {
            items.insert(item);
            items.pop(End::Least)
        }
    }
}

impl<T: Ord> Waitable for Ranked<T> {
    type Item = T;

    fn try_push(&self, item: T) -> Result<(), PushError<T>> {
        let state = self.state.lock();
        if state.closed {
            return Err(PushError::Closed(item));
        }
        if !self.level.looks_met(Need::Room) {
            return Err(PushError::Full(item));
        }
        self.insert(state, item);
        Ok(())
    }

    #[inline]
    fn try_pop(&self) -> Result<T, PopError> {
        let mut state = self.state.lock();
        let item = state.items.pop(End::Greatest).ok_or_else(|| state.why_no_item())?;
        self.unlock_after_pops(state, 1);
        Ok(item)
    }

    fn wait(&self, need: Need, deadline: Deadline) {
        let ready = || self.level.looks_met(need) || deadline.has_passed();
        self.patience.wait(need, &self.level, ready, || self.sleep(need, deadline));
    }

    fn with_line<R>(&self, need: Need, visit: impl FnOnce(&mut Line, bool) -> R) -> R {
        let mut state = self.state.lock();
        let can_go_on = self.can_go_on(&state, need);
        visit(&mut state.waiters[need as usize].futures, can_go_on)
    }
}

impl<T> Drop for Ranked<T> {
    fn drop(&mut self) {
        let items = &mut self.state.get_mut().items;
        drop_each(iter::from_fn(|| items.pop(End::Greatest)));
    }
}

#[cfg(test)]
#[cfg(not(shiftwork_loom))]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn sleeper_takes_a_last_look() {
        let (queue, deadline) = (Ranked::<u8>::new(None), Deadline::after(Duration::from_secs(10)));
        queue.sleep(Need::Room, deadline);
        queue.close();
        queue.sleep(Need::Item, deadline);
        assert!(!deadline.has_passed(), "it slept although there was nothing to wait for");
    }
}
