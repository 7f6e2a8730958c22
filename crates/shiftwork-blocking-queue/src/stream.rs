//! A queue's items as a `Stream`.

use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};

use crate::futures::Waiter;
use crate::waiting::{Need, Waitable};

/// A public queue, and the way to its engine.
pub(crate) struct Shared<Q, E>(pub(crate) Arc<Q>, pub(crate) fn(&Q) -> &E);

impl<Q, E> Deref for Shared<Q, E> {
    type Target = E;

    fn deref(&self) -> &E {
        self.1(&self.0)
    }
}

pub(crate) struct Items<P: Deref<Target: Waitable + Sized>> {
    waiter: Waiter<P>,
    has_ended: bool,
}

impl<Q: Waitable, P: Deref<Target = Q>> Items<P> {
    pub(crate) fn new(queue: P) -> Self {
        Self { waiter: Waiter::new(queue, Need::Item), has_ended: false }
    }
}

impl<Q: Waitable, P: Deref<Target = Q> + Unpin> Stream for Items<P> {
    type Item = Q::Item;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let item = ready!(self.waiter.poll_pop(context)).ok();
        self.has_ended = item.is_none();
        Poll::Ready(item)
    }
}

impl<Q: Waitable, P: Deref<Target = Q> + Unpin> FusedStream for Items<P> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}
