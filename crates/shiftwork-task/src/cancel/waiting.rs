//! Waiting for a token, on a thread or in async code.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use shiftwork_sync::{Deadline, Parker, WakerKey};

use super::{CancelToken, Cancelled};

impl CancelToken {
    /// Sleeps for `duration` of real time.
    ///
    /// # Errors
    ///
    /// As soon as the task is asked to stop.
    pub fn sleep(&self, duration: Duration) -> Result<(), Cancelled> {
        let deadline = Deadline::after(duration);
        let parker = Arc::<Parker>::default();
        let _watch = CancelWatch::new(self.clone(), &Waker::from(Arc::clone(&parker)));
        while !self.is_cancelled() && !deadline.has_passed() {
            parker.park_until(deadline);
        }
        self.check()
    }

    /// Resolves once the token is set, on any runtime.
    ///
    /// ```
    /// async fn log_the_end(token: shiftwork_task::CancelToken) {
    ///     token.cancelled().await;
    ///     println!("stopping: {:?}", token.reason());
    /// }
    /// ```
    pub fn cancelled(&self) -> WhenCancelled {
        WhenCancelled(CancelWatch { token: self.clone(), key: None })
    }
}

/// A waker's registration with a token. Dropping it takes the waker back.
#[derive(Debug)]
pub(super) struct CancelWatch {
    token: CancelToken,
    key: Option<WakerKey>,
}

impl CancelWatch {
    /// The caller must look at the token after this, and before it sleeps.
    pub(super) fn new(token: CancelToken, waker: &Waker) -> Self {
        let mut watch = Self { token, key: None };
        watch.set_waker(Some(waker));
        watch
    }

    fn set_waker(&mut self, waker: Option<&Waker>) {
        if let Some(flag) = &self.token.0 {
            drop(self.key.take().and_then(|key| flag.unwatch(key)));
            self.key = waker.and_then(|waker| flag.watch(waker));
        }
    }
}

impl Drop for CancelWatch {
    fn drop(&mut self) {
        self.set_waker(None);
    }
}

/// The future of [`CancelToken::cancelled`].
#[derive(Debug)]
#[must_use = "a future does nothing until it is awaited"]
pub struct WhenCancelled(CancelWatch);

impl Future for WhenCancelled {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0.set_waker(Some(context.waker()));
        if self.0.token.is_cancelled() { Poll::Ready(()) } else { Poll::Pending }
    }
}
