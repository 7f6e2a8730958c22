//! Futures, polled by hand.

mod dropping;
mod policies;
mod room;
mod terminated;

use std::pin::Pin;
use std::sync::mpsc::{self, Receiver};
use std::task::{Context, Poll, Waker};

use shiftwork_pool::*;

use crate::rig::*;

/// A future that gets a new waker at every poll. Only the latest is listened to.
pub(crate) struct Polled<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + Send + 'a>>,
    wakes: Receiver<()>,
}

impl<'a, T> Polled<'a, T> {
    pub(crate) fn new(future: impl Future<Output = T> + Send + 'a) -> Self {
        Self { future: Box::pin(future), wakes: mpsc::channel().1 }
    }

    /// After two polls, so that its waker has changed.
    #[track_caller]
    pub(crate) fn pending(future: impl Future<Output = T> + Send + 'a) -> Self {
        let mut polled = Self::new(future);
        assert!(polled.poll().is_pending() && polled.poll().is_pending());
        polled
    }

    pub(crate) fn poll(&mut self) -> Poll<T> {
        let (wake, wakes) = mpsc::channel();
        self.wakes = wakes;
        self.poll_with(&waker(move || _ = wake.send(())))
    }

    fn poll_with(&mut self, waker: &Waker) -> Poll<T> {
        self.future.as_mut().poll(&mut Context::from_waker(waker))
    }

    pub(crate) fn was_woken(&self) -> bool {
        self.wakes.try_recv().is_ok()
    }

    /// Whether anyone still has the latest waker.
    pub(crate) fn drop_leaves_waker(self) -> bool {
        drop(self.future);
        self.wakes.try_iter().count();
        self.wakes.try_recv() == Err(mpsc::TryRecvError::Empty)
    }

    /// Waits for a wake-up, after which it must be ready.
    #[track_caller]
    pub(crate) fn woken(mut self) -> T {
        self.wakes.recv().expect("the waker was dropped unwoken");
        self.ready()
    }

    #[track_caller]
    pub(crate) fn ready(&mut self) -> T {
        let Poll::Ready(output) = self.poll() else { panic!("it is not ready") };
        output
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> T {
        if let Poll::Ready(output) = self.poll() { output } else { self.woken() }
    }
}

/// One worker before each kind of queue, and before none.
fn queues_of_one_and_none() -> impl Iterator<Item = (Rig, usize)> {
    let none = [false, true].map(|on| (fixed(1).queue_capacity(0).priorities(on), 0));
    let one = with_each_queue(1).map(|builder| (builder, 1));
    none.into_iter().chain(one).map(|(builder, capacity)| (Rig::new(builder), capacity))
}

/// Holds the only worker, and takes every place.
fn fill(pool: &PoolHandle, capacity: usize) -> Gate {
    let gate = Gate::holding(pool, 1);
    (0..capacity).for_each(|_| pool.try_execute(|| ()).unwrap());
    gate
}
