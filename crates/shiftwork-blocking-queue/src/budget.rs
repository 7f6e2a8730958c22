//! Makes a task yield now and then, although the queue never makes it wait.
//!
//! Each thread counts the futures that have ended on it. After enough of them, new futures wake
//! themselves and are pending once. With the feature `tokio`, so they do when tokio's budget is
//! spent. Unlike tokio's own futures, ours go on at their second poll whatever the budget: a
//! `block_on` inside a tokio task never renews it, and would hang.

use std::cell::Cell;
use std::task::{Context, Poll};

/// As many as tokio allows a task.
const CALLS: u8 = 128;

/// Several futures in a row must yield, or another branch of a `select!` would keep the task
/// running. But not all, since a caller that polls each future just once would get nothing.
const MOST_YIELDS: u8 = 32;

shiftwork_sync::thread_local! {
    /// Up to `CALLS` it counts calls, and from there on yields.
    static SPENT: Cell<u8> = Cell::new(0);
}

/// Where one call is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Turn {
    #[default]
    New,
    Yielded,
    Begun,
}

impl Turn {
    /// Polls `call`, unless it is time to yield. After `Ready`, the next call begins.
    #[inline]
    pub(crate) fn poll<R>(
        &mut self,
        context: &mut Context<'_>,
        call: impl FnOnce(&Context<'_>) -> Poll<R>,
    ) -> Poll<R> {
        match self {
            // A waker without data, as in `now_or_never`, stands for no task that could yield.
            Self::New if !context.waker().data().is_null() && must_yield() => {
                *self = Self::Yielded;
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            Self::Yielded => SPENT.with(|spent| spent.set(0)),
            Self::New | Self::Begun => {}
        }
        *self = Self::Begun;
        let result = call(context);
        if result.is_ready() {
            *self = Self::New;
            spend(context);
        }
        result
    }
}

#[inline]
fn must_yield() -> bool {
    let is_spent = SPENT.with(|spent| {
        let count = spent.get();
        if count >= CALLS {
            spent.set((count + 1) % (CALLS + MOST_YIELDS));
        }
        count >= CALLS
    });
    #[cfg(feature = "tokio")]
    let is_spent = is_spent || !tokio::task::coop::has_budget_remaining();
    is_spent
}

#[inline]
fn spend(_context: &mut Context<'_>) {
    SPENT.with(|spent| spent.set(spent.get() + u8::from(spent.get() < CALLS)));
    // Asking with no budget left would wake the task for nothing.
    #[cfg(feature = "tokio")]
    if tokio::task::coop::has_budget_remaining()
        && let Poll::Ready(unit) = tokio::task::coop::poll_proceed(_context)
    {
        unit.made_progress();
    }
}
