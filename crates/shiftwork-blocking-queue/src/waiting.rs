//! Turns a queue's non-blocking calls into blocking ones.
//!
//! Sleeper: under the lock that the awaited call takes, look once more, join
//!          the `Sleepers` and wait.
//! Waker:   under that lock, make the change and claim a sleeper; unlock; notify.
//! The lock puts one of them first, so the sleeper sees the change or is claimed.
//! Checked by `item_wakes_a_consumer` and `room_wakes_a_producer`.
//!
//! A call times out only after a try that began when its time was already up, so
//! a wake-up that races a time-out is used, not lost.
//! Checked by `item_that_came_in_time_is_delivered` and `room_that_came_in_time_is_used`.
//!
//! Where no lock orders a push against a pop, a try can miss the other side's
//! latest call. So before a caller is told "full", "empty" or "timed out", it passes
//! through the other side's lock and tries again. Every call there has then either
//! been seen, or comes after all that the caller did.
//! Checked by `refusal_is_ordered_before_the_call_that_it_missed` and `queue_is_not_both_*`.

use std::time::Duration;

use shiftwork_sync::Deadline;

use crate::waiters::Line;
use crate::{PopError, PushError};

/// What a blocked call waits for.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    Item,
    Room,
}

/// A queue that threads and futures can wait on.
///
/// Its tries may miss the other side's latest call, unless they follow [`Self::catch_up`].
pub(crate) trait Waitable {
    type Item;

    fn try_push(&self, item: Self::Item) -> Result<(), PushError<Self::Item>>;

    fn try_pop(&self) -> Result<Self::Item, PopError>;

    /// Waits until `need` is met, the queue is closed or `deadline` passes.
    /// It may return early.
    fn wait(&self, need: Need, deadline: Deadline);

    /// Lends the futures that wait for `need`, under the lock of the calls that meet it, and
    /// says whether `need` looks met or the queue is closed. False is certain.
    fn with_line<R>(&self, need: Need, visit: impl FnOnce(&mut Line, bool) -> R) -> R;

    /// Passes through the lock of the calls that meet `need`, unless the tries take it anyway.
    fn catch_up(&self, _need: Need) {}
}

#[inline]
pub(crate) fn try_push<Q: Waitable>(queue: &Q, item: Q::Item) -> Result<(), PushError<Q::Item>> {
    queue.try_push(item).or_else(|refusal| {
        try_once_more(queue, Need::Room, || queue.try_push(refusal.into_inner()))
    })
}

#[inline]
pub(crate) fn try_pop<Q: Waitable>(queue: &Q) -> Result<Q::Item, PopError> {
    queue.try_pop().or_else(|_| try_once_more(queue, Need::Item, || queue.try_pop()))
}

/// Catching up only after a failure keeps the cost from calls that succeed.
#[cold]
fn try_once_more<R>(queue: &impl Waitable, need: Need, call: impl FnOnce() -> R) -> R {
    queue.catch_up(need);
    call()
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

/// Waits until `try_pop_batch` finds an item, or the queue closed.
pub(crate) fn pop_batch<Q: Waitable>(
    queue: &Q,
    max: usize,
    try_pop_batch: impl Fn(&Q, usize) -> Result<Vec<Q::Item>, PopError>,
) -> Result<Vec<Q::Item>, PopError> {
    if max == 0 {
        return Ok(Vec::new());
    }
    loop {
        match try_pop_batch(queue, max) {
            Err(PopError::Empty) => queue.wait(Need::Item, Deadline::NEVER),
            done => return done,
        }
    }
}

#[cold]
fn push_when_room<Q: Waitable>(
    queue: &Q,
    mut item: Q::Item,
    deadline: Deadline,
) -> Result<(), PushError<Q::Item>> {
    loop {
        let last_try = wait(queue, Need::Room, deadline);
        match queue.try_push(item) {
            Err(PushError::Full(refused)) if last_try => return Err(PushError::TimedOut(refused)),
            Err(PushError::Full(refused)) => item = refused,
            done => return done,
        }
    }
}

#[cold]
fn pop_when_item<Q: Waitable>(queue: &Q, deadline: Deadline) -> Result<Q::Item, PopError> {
    loop {
        let last_try = wait(queue, Need::Item, deadline);
        match queue.try_pop() {
            Err(PopError::Empty) if last_try => return Err(PopError::TimedOut),
            Err(PopError::Empty) => {}
            done => return done,
        }
    }
}

/// Waits for a reason to try again, or returns true at once if the time is up.
fn wait(queue: &impl Waitable, need: Need, deadline: Deadline) -> bool {
    let time_is_up = deadline.has_passed();
    if time_is_up {
        queue.catch_up(need);
    } else {
        queue.wait(need, deadline);
    }
    time_is_up
}

#[inline]
fn deadline(timeout: Option<Duration>) -> Deadline {
    timeout.map_or(Deadline::NEVER, Deadline::after)
}

#[cfg(test)]
#[cfg(not(shiftwork_loom))]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Full and empty until it has been waited on this many more times.
    struct Overtaken(Cell<u8>);

    impl Waitable for Overtaken {
        type Item = ();

        fn try_push(&self, (): ()) -> Result<(), PushError<()>> {
            self.try_pop().map_err(|_| PushError::Full(()))
        }

        fn try_pop(&self) -> Result<(), PopError> {
            if self.0.get() == 0 { Ok(()) } else { Err(PopError::Empty) }
        }

        fn wait(&self, _: Need, _: Deadline) {
            self.0.update(|waits| waits - 1);
        }

        fn with_line<R>(&self, _: Need, visit: impl FnOnce(&mut Line, bool) -> R) -> R {
            visit(&mut Line::default(), self.0.get() == 0)
        }
    }

    #[test]
    fn call_that_is_woken_for_nothing_waits_again() {
        for timeout in [None, Some(Duration::from_secs(3600))] {
            assert_eq!(push(&Overtaken(Cell::new(3)), (), timeout), Ok(()));
            assert_eq!(pop(&Overtaken(Cell::new(3)), timeout), Ok(()));
        }
    }
}
