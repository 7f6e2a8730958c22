//! The engine of the priority queue: a sorted sequence under one lock.
//!
//! Producers and consumers sleep under that lock, by the protocol of
//! [`waiting`](crate::waiting). A producer whose comparison panics may have been
//! woken for a place that it now leaves free, so it wakes another.
//! Checked by `panicking_comparison_passes_its_wake_up_on`.

use std::cmp::Ordering;
use std::panic::{self, AssertUnwindSafe};
use std::{iter, mem};

use shiftwork_sync::{Condvar, Deadline, Mutex, MutexGuard, Sleepers};

use super::sorted::{End, Sorted};
use crate::waiting::{Need, Waitable, sleep_on, unlock_and_wake_one};
use crate::{PopError, PushError, removal};

pub(super) struct Ranked<T> {
    state: Mutex<State<T>>,
    item_came: Condvar,
    room_came: Condvar,
    capacity: Option<usize>,
}

struct State<T> {
    items: Sorted<T>,
    closed: bool,
    consumers: Sleepers,
    producers: Sleepers,
}

impl<T> State<T> {
    fn consumers(&mut self) -> &mut Sleepers {
        &mut self.consumers
    }

    fn producers(&mut self) -> &mut Sleepers {
        &mut self.producers
    }
}

impl<T> Ranked<T> {
    pub(super) fn new(capacity: Option<usize>) -> Self {
        let state = State {
            items: Sorted::default(),
            closed: false,
            consumers: Sleepers::default(),
            producers: Sleepers::default(),
        };
        Self {
            state: Mutex::new(state),
            item_came: Condvar::new(),
            room_came: Condvar::new(),
            capacity,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().items.len()
    }

    pub(super) fn capacity(&self) -> Option<usize> {
        self.capacity
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub(super) fn remove_if(&self, predicate: &mut dyn FnMut(&T) -> bool) -> Vec<T> {
        let mut state = self.state.lock();
        let removed = state.items.remove_if(predicate);
        let claimed = !removed.is_empty() && state.producers.claim_all();
        drop(state);
        if claimed {
            self.room_came.notify_all();
        }
        removed
    }

    pub(super) fn close(&self) {
        self.close_and(|_| ());
    }

    pub(super) fn close_and_drain(&self) -> Vec<T> {
        let mut items = self.close_and(mem::take);
        iter::from_fn(|| items.pop(End::Greatest)).collect()
    }

    fn close_and<O>(&self, in_the_same_step: impl FnOnce(&mut Sorted<T>) -> O) -> O {
        let mut state = self.state.lock();
        state.closed = true;
        let output = in_the_same_step(&mut state.items);
        drop(state);
        self.item_came.notify_all();
        self.room_came.notify_all();
        output
    }

    fn is_full(&self, state: &State<T>) -> bool {
        Some(state.items.len()) == self.capacity
    }
}

impl<T: Ord> Ranked<T> {
    pub(super) fn push_evicting(&self, item: T) -> Result<Vec<T>, PushError<T>> {
        let state = self.state.lock();
        if state.closed {
            return Err(PushError::Closed(item));
        }
        if self.is_full(&state) {
            return Ok(Vec::from_iter(self.add(state, item, displace_least)));
        }
        self.add(state, item, Sorted::insert);
        Ok(Vec::new())
    }

    /// Has `place` put `item` among the items, and wakes whoever should know.
    fn add<O>(
        &self,
        mut state: MutexGuard<'_, State<T>>,
        item: T,
        place: impl FnOnce(&mut Sorted<T>, &mut Option<T>) -> O,
    ) -> O {
        let mut item = Some(item);
        match panic::catch_unwind(AssertUnwindSafe(|| place(&mut state.items, &mut item))) {
            Ok(output) => {
                unlock_and_wake_one(&self.item_came, state, State::consumers);
                output
            }
            Err(payload) => {
                unlock_and_wake_one(&self.room_came, state, State::producers);
                drop(item);
                panic::resume_unwind(payload)
            }
        }
    }
}

/// Puts `item` in the place of the least item, and returns whichever is left out.
fn displace_least<T: Ord>(items: &mut Sorted<T>, item: &mut Option<T>) -> Option<T> {
    let least = items.least()?;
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
        if self.is_full(&state) {
            return Err(PushError::Full(item));
        }
        self.add(state, item, Sorted::insert);
        Ok(())
    }

    fn try_pop(&self) -> Result<T, PopError> {
        let mut state = self.state.lock();
        let Some(item) = state.items.pop(End::Greatest) else {
            return Err(if state.closed { PopError::Closed } else { PopError::Empty });
        };
        unlock_and_wake_one(&self.room_came, state, State::producers);
        Ok(item)
    }

    fn spin(&self, _: Need) -> bool {
        false
    }

    fn sleep(&self, need: Need, deadline: Deadline) {
        let state = self.state.lock();
        match need {
            _ if state.closed => {}
            Need::Item if state.items.len() == 0 => {
                sleep_on(&self.item_came, state, State::consumers, deadline);
            }
            Need::Room if self.is_full(&state) => {
                sleep_on(&self.room_came, state, State::producers, deadline);
            }
            Need::Item | Need::Room => {}
        }
    }
}

impl<T> Drop for Ranked<T> {
    fn drop(&mut self) {
        let items = &mut self.state.get_mut().items;
        removal::drop_each(iter::from_fn(|| items.pop(End::Greatest)));
    }
}
