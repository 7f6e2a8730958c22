//! A queue's items as a `Stream`.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};

use crate::futures::{Holder, Waiter};
use crate::waiting::{Need, Waitable};

/// A public queue, and the way to its engine.
pub(crate) struct Shared<Q, E>(pub(crate) Arc<Q>, pub(crate) fn(&Q) -> &E);

impl<Q, E: Waitable> Holder for Shared<Q, E> {
    type Queue = E;

    fn queue(&self) -> &E {
        self.1(&self.0)
    }
}

pub(crate) struct Items<H: Holder> {
    waiter: Waiter<H>,
    has_ended: bool,
}

impl<H: Holder> Items<H> {
    pub(crate) fn new(holder: H) -> Self {
        Self { waiter: Waiter::new(holder, Need::Item), has_ended: false }
    }
}

impl<H: Holder + Unpin> Stream for Items<H> {
    type Item = <H::Queue as Waitable>::Item;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let item = ready!(self.waiter.poll_pop(context)).ok();
        self.has_ended = item.is_none();
        Poll::Ready(item)
    }
}

impl<H: Holder + Unpin> FusedStream for Items<H> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}
