//! Who waits for a task to end, and what few tasks need. `state.rs` has the protocol.

use std::mem::take;
use std::sync::Arc;
use std::task::Waker;

use shiftwork_sync::{WakerKey, Wakers};

use super::state::{ENDED, MOVED, TIED, WATCHED};
use super::{Owner, Task};
use crate::cancel::{CancelReason, CancelToken, Flag, Tie, Wakeups};
use crate::error::TaskError;
use crate::panic::{Report, contain_and_report};

#[derive(Default)]
pub(super) struct Watchers {
    of_end: Wakers,
    rare: Option<Box<Rare>>,
}

#[derive(Default)]
struct Rare {
    /// The task's token, which is made when it is first needed, and follows those of the ties.
    flag: Option<Flag>,
    ties: Vec<Tie>,
    /// Whether that follows the token of the thread that runs the task.
    follows_outer: bool,
    host: Option<Arc<dyn Owner>>,
    after_end: Vec<Box<dyn FnOnce() + Send>>,
    kept: Vec<Box<dyn Send>>,
}

impl Rare {
    fn flag(&mut self) -> Flag {
        let parents = self.ties.iter().map(|tie| &tie.flag);
        self.flag.get_or_insert_with(|| Flag::child_of(parents)).clone()
    }
}

impl Watchers {
    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }
}

impl Task {
    /// Has `waker` woken by the task's end, unless that has come.
    pub(crate) fn watch(&self, waker: &Waker) -> Option<WakerKey> {
        let waker = waker.clone();
        let mut watchers = self.watchers.lock();
        if self.state.raise(WATCHED) & ENDED != 0 {
            return None;
        }
        Some(watchers.of_end.insert(waker))
    }

    /// Takes back a waker that [`Self::watch`] registered, unless it is being woken.
    pub(crate) fn unwatch(&self, key: WakerKey) -> Option<Waker> {
        self.watchers.lock().of_end.remove(key)
    }

    /// Calls `epilogue` once the task has ended and its executor has let go of it, or
    /// at once if that has happened.
    pub fn after_end(&self, epilogue: impl FnOnce() + Send + 'static) {
        let mut watchers = self.watchers.lock();
        if self.state.raise(WATCHED) & ENDED == 0 {
            watchers.rare().after_end.push(Box::new(epilogue));
        } else {
            drop(watchers);
            epilogue();
        }
    }

    /// Keeps `value` for as long as the task exists.
    pub(super) fn keep(&self, value: Box<dyn Send>) {
        self.watchers.lock().rare().kept.push(value);
    }

    /// Notes that the task now waits in `host`, which its handle then turns to. Its errors still
    /// go to its owner. No lock may be held.
    pub fn move_to(&self, host: Arc<dyn Owner>) {
        let former = self.watchers.lock().rare().host.replace(host);
        self.state.raise(MOVED);
        drop(former);
    }

    #[cold]
    pub(super) fn latest_host(&self) -> Option<Arc<dyn Owner>> {
        self.watchers.lock().rare().host.clone()
    }

    fn flag(&self) -> Flag {
        self.watchers.lock().rare().flag()
    }

    /// The flag, for the thread that runs the task, whose own is `outer`.
    pub(super) fn flag_within(&self, outer: Option<&Flag>) -> Flag {
        let mut watchers = self.watchers.lock();
        let flag = watchers.rare().flag();
        let is_first_time = !std::mem::replace(&mut watchers.rare().follows_outer, true);
        drop(watchers);
        if let Some(outer) = outer.filter(|_| is_first_time) {
            self.wake(flag.follow(outer));
        }
        flag
    }

    /// The task's token. It follows `shutdown_now` only once the task has asked for it.
    pub fn token(&self) -> CancelToken {
        CancelToken(Some(self.flag()))
    }

    /// Has the task, which has not been submitted, cancelled when `parent` is set.
    pub(crate) fn tie(self: &Arc<Self>, parent: &Flag) {
        let tie = parent.tie(self);
        let mut watchers = self.watchers.lock();
        watchers.rare().ties.push(tie);
        let own = watchers.rare().flag.clone();
        drop(watchers);
        self.state.raise(TIED);
        if let Some(own) = own {
            self.wake(own.follow(parent));
        }
        if parent.reason().is_some() && !self.is_claimed() {
            self.cancel();
        }
    }

    /// Whether it is tied to a token that is set. Whoever set that goes on to cancel the task,
    /// which goes by it from that very moment. It runs no user code.
    pub(crate) fn is_called_off(&self) -> bool {
        let is_set = |tie: &Tie| tie.flag.reason().is_some();
        self.state.has(TIED) && self.watchers.lock().rare().ties.iter().any(is_set)
    }

    /// Sets the task's token. It runs no user code, so a lock may be held.
    pub fn raise_token(&self, reason: CancelReason) -> Wakeups {
        self.flag().set(reason)
    }

    /// Wakes on the task's behalf. A panic goes to the owner.
    pub(crate) fn wake(&self, wakeups: Wakeups) {
        wakeups.wake(&|panic| self.pass_on(TaskError::Panicked(panic), &drop));
    }
}

impl<B: ?Sized> Task<B> {
    pub(super) fn tell_of_end(&self, report: Report<'_>) {
        let mut watchers = self.watchers.lock();
        let wakers = watchers.of_end.take_all();
        let epilogues = watchers.rare.as_mut().map(|rare| take(&mut rare.after_end));
        drop(watchers);
        wakers.for_each(|waker| contain_and_report(report, || waker.wake()));
        epilogues.into_iter().flatten().for_each(|epilogue| contain_and_report(report, epilogue));
    }
}
