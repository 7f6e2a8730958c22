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
pub(crate) enum Turn {
    New,
    Yielded,
    Begun,
}

impl Turn {
    /// Goes before each try of the call, and is pending if it is time to yield.
    #[inline]
    pub(crate) fn begin(&mut self, context: &Context<'_>) -> Poll<()> {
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
        Poll::Ready(())
    }

    /// Counts the call, which has ended.
    #[inline]
    pub(crate) fn end(&mut self, _context: &mut Context<'_>) {
        *self = Self::New;
        SPENT.with(|spent| spent.set(spent.get() + u8::from(spent.get() < CALLS)));
        // Asking with no budget left would wake the task for nothing.
        #[cfg(feature = "tokio")]
        if tokio::task::coop::has_budget_remaining()
            && let Poll::Ready(unit) = tokio::task::coop::poll_proceed(_context)
        {
            unit.made_progress();
        }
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
