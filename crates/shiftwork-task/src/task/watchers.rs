//! Who waits for a task to end or to be cancelled. `state.rs` has the protocol.

use std::mem::take;
use std::task::Waker;

use shiftwork_sync::{WakerKey, Wakers};

use super::Task;
use super::state::{Bits, CANCELLED, ENDED, TIED, WATCHED};
use crate::panic::{Report, contain_and_report};

/// What can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    End,
    Cancel,
}

impl Event {
    fn bit(self) -> Bits {
        match self {
            Self::End => ENDED,
            Self::Cancel => CANCELLED,
        }
    }
}

/// A token that a task is tied to. Whoever sets it goes on to cancel the task, but
/// the task goes by it from that very moment.
pub(crate) trait Tie: Send {
    fn is_set(&self) -> bool;
}

#[derive(Default)]
pub(super) struct Watchers {
    of_end: Wakers,
    rare: Option<Box<Rare>>,
}

#[derive(Default)]
struct Rare {
    of_cancel: Wakers,
    ties: Vec<Box<dyn Tie>>,
    after_end: Vec<Box<dyn FnOnce() + Send>>,
    kept: Vec<Box<dyn Send>>,
}

impl Watchers {
    fn has_set_tie(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.ties.iter().any(|tie| tie.is_set()))
    }

    fn of(&mut self, event: Event) -> &mut Wakers {
        match event {
            Event::End => &mut self.of_end,
            Event::Cancel => &mut self.rare.get_or_insert_default().of_cancel,
        }
    }
}

impl Task {
    /// Registers `waker`, unless `event` has happened.
    pub(crate) fn watch(&self, event: Event, waker: &Waker) -> Option<WakerKey> {
        let waker = waker.clone();
        let mut watchers = self.watchers.lock();
        if self.state.raise(WATCHED) & event.bit() != 0 {
            return None;
        }
        Some(watchers.of(event).insert(waker))
    }

    /// Takes back a waker that [`Self::watch`] registered, unless it is being woken.
    pub(crate) fn unwatch(&self, event: Event, key: WakerKey) -> Option<Waker> {
        self.watchers.lock().of(event).remove(key)
    }

    /// Calls `epilogue` once the task has ended and its executor has let go of it, or
    /// at once if that has happened.
    pub fn after_end(&self, epilogue: impl FnOnce() + Send + 'static) {
        let mut watchers = self.watchers.lock();
        if self.state.raise(WATCHED) & ENDED == 0 {
            watchers.rare.get_or_insert_default().after_end.push(Box::new(epilogue));
        } else {
            drop(watchers);
            epilogue();
        }
    }

    /// Keeps `value` for as long as the task exists.
    pub(super) fn keep(&self, value: Box<dyn Send>) {
        self.watchers.lock().rare.get_or_insert_default().kept.push(value);
    }

    /// Keeps `tie` until the task ends.
    pub(crate) fn add_tie(&self, tie: Box<dyn Tie>) {
        let mut watchers = self.watchers.lock();
        if self.state.raise(WATCHED | TIED) & ENDED == 0 {
            watchers.rare.get_or_insert_default().ties.push(tie);
        }
    }

    /// After a cancel: lets go of every token. The task's own then stands in for the one that is set.
    pub(crate) fn untie(&self) {
        self.set_token();
        let ties = self.watchers.lock().rare.as_mut().map(|rare| take(&mut rare.ties));
        drop(ties);
    }

    /// Whether a token that it is or was tied to is set. It runs no user code.
    pub(crate) fn is_called_off(&self) -> bool {
        self.state.has(TIED) && (self.watchers.lock().has_set_tie() || self.state.has(CANCELLED))
    }

    /// Sets the task's token, and wakes whoever waits on it. No lock may be held.
    pub fn set_token(&self) {
        if self.state.raise(CANCELLED) & WATCHED != 0 {
            let wakers = self.watchers.lock().of(Event::Cancel).take_all();
            wakers.for_each(|waker| self.guard(|| waker.wake()));
        }
    }
}

impl<B: ?Sized> Task<B> {
    pub(super) fn tell_of_end(&self, report: Report<'_>) {
        let mut watchers = self.watchers.lock();
        let wakers = watchers.of_end.take_all();
        // A set tie stays until its setter unties the task, or the token could seem unset again.
        let keeps_ties = watchers.has_set_tie();
        let (epilogues, ties) = watchers.rare.as_mut().map_or_else(Default::default, |rare| {
            (take(&mut rare.after_end), (!keeps_ties).then(|| take(&mut rare.ties)))
        });
        drop(watchers);
        drop(ties);
        wakers.for_each(|waker| contain_and_report(report, || waker.wake()));
        epilogues.into_iter().for_each(|epilogue| contain_and_report(report, epilogue));
    }
}
