//! Turns a queue's non-blocking calls into blocking ones: try, spin, sleep.
//!
//! Sleeper: under the lock that the awaited call takes, look once more, join
//!          the `Sleepers` and wait.
//! Waker:   under that lock, make the change and claim a sleeper; unlock; notify.
//! The lock puts one of them first, so the sleeper sees the change or is claimed.
//!
//! A thread that wakes always tries again before it looks at its deadline, so a
//! wake-up that races a time-out is used, not lost.
//! Checked by `item_wakes_a_consumer`, `room_wakes_a_producer` and
//! `item_racing_a_time_out_reaches_a_consumer`.

use std::time::Duration;

use shiftwork_sync::{Condvar, Deadline, MutexGuard, Sleepers};

use crate::{PopError, PushError};

/// What a blocked call waits for.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    Item,
    Room,
}

/// A queue that [`push`] and [`pop`] can wait on.
pub(crate) trait Waitable {
    type Item;

    fn try_push(&self, item: Self::Item) -> Result<(), PushError<Self::Item>>;

    fn try_pop(&self) -> Result<Self::Item, PopError>;

    /// Busy-waits briefly, and says whether another try looks worthwhile.
    fn spin(&self, need: Need) -> bool;

    /// Sleeps, unless `need` is met or the queue is closed. It may return early.
    fn sleep(&self, need: Need, deadline: Deadline);
}

#[inline]
pub(crate) fn push<Q: Waitable>(
    queue: &Q,
    item: Q::Item,
    timeout: Option<Duration>,
) -> Result<(), PushError<Q::Item>> {
    match queue.try_push(item) {
        Err(PushError::Full(item)) => push_when_room(queue, item, deadline(timeout)),
        done => done,
    }
}

#[inline]
pub(crate) fn pop<Q: Waitable>(queue: &Q, timeout: Option<Duration>) -> Result<Q::Item, PopError> {
    match queue.try_pop() {
        Err(PopError::Empty) => pop_when_item(queue, deadline(timeout)),
        done => done,
    }
}

#[cold]
fn push_when_room<Q: Waitable>(
    queue: &Q,
    mut item: Q::Item,
    deadline: Deadline,
) -> Result<(), PushError<Q::Item>> {
    while wait(queue, Need::Room, deadline) {
        match queue.try_push(item) {
            Err(PushError::Full(refused)) => item = refused,
            done => return done,
        }
    }
    Err(PushError::TimedOut(item))
}

#[cold]
fn pop_when_item<Q: Waitable>(queue: &Q, deadline: Deadline) -> Result<Q::Item, PopError> {
    while wait(queue, Need::Item, deadline) {
        match queue.try_pop() {
            Err(PopError::Empty) => {}
            done => return done,
        }
    }
    Err(PopError::TimedOut)
}

#[inline]
fn deadline(timeout: Option<Duration>) -> Deadline {
    timeout.map_or(Deadline::NEVER, Deadline::after)
}

/// Waits for a reason to try again. Returns false if the time was already up.
fn wait(queue: &impl Waitable, need: Need, deadline: Deadline) -> bool {
    if deadline.has_passed() {
        return false;
    }
    if !queue.spin(need) {
        queue.sleep(need, deadline);
    }
    true
}

/// The sleeper's half of the protocol, once it has found its need unmet.
pub(crate) fn sleep_on<S>(
    condvar: &Condvar,
    mut state: MutexGuard<'_, S>,
    sleepers: impl Fn(&mut S) -> &mut Sleepers,
    deadline: Deadline,
) {
    sleepers(&mut state).enter();
    condvar.wait_until(&mut state, deadline);
    sleepers(&mut state).leave();
}

/// The waker's half of the protocol, after one item or one place became free.
#[inline]
pub(crate) fn unlock_and_wake_one<S>(
    condvar: &Condvar,
    mut state: MutexGuard<'_, S>,
    sleepers: impl Fn(&mut S) -> &mut Sleepers,
) {
    let claimed = sleepers(&mut state).claim_one();
    drop(state);
    if claimed {
        condvar.notify_one();
    }
}
