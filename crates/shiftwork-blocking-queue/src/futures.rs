//! Turns a queue's non-blocking calls into futures.
//!
//! Future: leave the line, then try. If that fails: under the lock that the awaited
//!         call takes, look once more and join the line.
//! Waker:  under that lock, make the change and see whether the line is empty. If not,
//!         for each new item or place: lock again, take the first waker, unlock, wake.
//! The lock puts one of them first, so the future sees the change or is in the line.
//! Checked by `item_wakes_a_future`, `room_wakes_a_future` and `close_wakes_every_future`.
//!
//! A wake-up reserves nothing. A future is out of the line while it tries, so each
//! wake-up is followed by a try, or else by the future's drop, which passes it on.
//! Checked by `dropped_future_passes_its_wake_up_on` and `needless_poll_swallows_no_wake_up`.

use std::future::poll_fn;
use std::ops::Deref;
use std::task::{Context, Poll, Waker, ready};

use crate::budget::Turn;
use crate::waiters::{self, Place};
use crate::waiting::{Need, Waitable};
use crate::{PopError, PushError};

pub(crate) fn push<Q: Waitable>(
    queue: &Q,
    item: Q::Item,
) -> impl Future<Output = Result<(), PushError<Q::Item>>> {
    let (mut waiter, mut item) = (Waiter::new(queue, Need::Room), Some(item));
    poll_fn(move |context| {
        waiter.poll(context, |queue| {
            match queue.try_push(item.take().expect("the push has ended")) {
                Err(PushError::Full(refused)) => {
                    item = Some(refused);
                    Poll::Pending
                }
                done => Poll::Ready(done),
            }
        })
    })
}

pub(crate) fn pop<Q: Waitable>(queue: &Q) -> impl Future<Output = Result<Q::Item, PopError>> {
    let mut waiter = Waiter::new(queue, Need::Item);
    poll_fn(move |context| waiter.poll_pop(context))
}

/// Makes one call after another, for a future or a stream. `P` points to the queue.
pub(crate) struct Waiter<P: Deref<Target: Waitable + Sized>> {
    queue: P,
    need: Need,
    turn: Turn,
    /// Set while the future is in the line, or was woken and has not tried since.
    place: Option<Place>,
}

impl<Q: Waitable, P: Deref<Target = Q>> Waiter<P> {
    pub(crate) fn new(queue: P, need: Need) -> Self {
        Self { queue, need, turn: Turn::New, place: None }
    }

    pub(crate) fn poll_pop(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Q::Item, PopError>> {
        self.poll(context, |queue| match queue.try_pop() {
            Err(PopError::Empty) => Poll::Pending,
            done => Poll::Ready(done),
        })
    }

    fn poll<R>(&mut self, context: &mut Context<'_>, call: impl FnMut(&Q) -> Poll<R>) -> Poll<R> {
        ready!(self.turn.begin(context));
        let result = ready!(self.call_or_join(context, call));
        self.turn.end(context);
        Poll::Ready(result)
    }

    fn call_or_join<R>(
        &mut self,
        context: &Context<'_>,
        mut call: impl FnMut(&Q) -> Poll<R>,
    ) -> Poll<R> {
        let old_place = self.place.take();
        if let Some(place) = old_place {
            self.leave(place);
        }
        loop {
            let result = call(&self.queue);
            if result.is_ready() {
                return result;
            }
            match self.join(old_place, context.waker().clone()) {
                Ok(place) => {
                    self.place = Some(place);
                    return Poll::Pending;
                }
                Err(unused) => waiters::discard(unused),
            }
        }
    }

    /// Gives `waker` back if there is reason to try again.
    fn join(&self, place: Option<Place>, waker: Waker) -> Result<Place, Waker> {
        self.queue.with_line(self.need, |line, can_go_on| {
            if can_go_on { Err(waker) } else { Ok(line.join(place, waker)) }
        })
    }

    /// Says whether the future had been woken.
    fn leave(&self, place: Place) -> bool {
        self.queue.with_line(self.need, |line, _| line.leave(place)).map(waiters::discard).is_none()
    }
}

impl<P: Deref<Target: Waitable + Sized>> Drop for Waiter<P> {
    fn drop(&mut self) {
        if self.place.is_some_and(|place| self.leave(place)) {
            pass_on(&*self.queue, self.need);
        }
    }
}

/// Wakes up to `count` futures, for as long as they can go on. No lock may be held.
pub(crate) fn wake(queue: &impl Waitable, need: Need, count: usize) {
    let next = || queue.with_line(need, |line, can_go_on| can_go_on.then(|| line.take_first())?);
    for _ in 0..count {
        loop {
            let Some(waker) = next() else { return };
            if waiters::wake(waker) {
                break;
            }
        }
    }
}

/// Waking may drop a future, as when its executor is gone. If each such drop woke the next,
/// the stack would grow with the line. So whoever is passing one on already does the rest.
fn pass_on(queue: &impl Waitable, need: Need) {
    let count_by = |step: isize| {
        queue.with_line(need, |line, _| {
            line.to_pass_on = line.to_pass_on.wrapping_add_signed(step);
            line.to_pass_on
        })
    };
    let mut is_our_turn = count_by(1) == 1;
    while is_our_turn {
        wake(queue, need, 1);
        is_our_turn = count_by(-1) != 0;
    }
}
