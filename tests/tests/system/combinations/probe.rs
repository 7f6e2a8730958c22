//! A task that says what happens to it, and on a worker runs until it is told to end.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use shiftwork::{CancelToken, ManualClock};

pub(super) const WORKER_NAME: &str = "worker";

/// Something for a running task to do.
pub(super) type Order = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Seen {
    /// When it started on a worker, and its token.
    pub(super) start: OnceLock<(Duration, CancelToken)>,
    pub(super) ran_on_caller: OnceLock<()>,
    /// When its closure went, whether or not that had run.
    pub(super) end: OnceLock<Duration>,
}

pub(super) struct Probe {
    clock: ManualClock,
    seen: Arc<Seen>,
    orders: Receiver<Order>,
}

impl Probe {
    /// Dropping the sender lets the task end.
    pub(super) fn new(clock: &ManualClock) -> (Self, Arc<Seen>, Sender<Order>) {
        let ((sender, orders), seen) = (mpsc::channel(), Arc::<Seen>::default());
        (Self { clock: clock.clone(), seen: Arc::clone(&seen), orders }, seen, sender)
    }

    pub(super) fn run(self) {
        if thread::current().name().is_some_and(|name| name.starts_with(WORKER_NAME)) {
            _ = self.seen.start.set((self.clock.elapsed(), CancelToken::current()));
            self.orders.iter().for_each(|order| order());
        } else {
            _ = self.seen.ran_on_caller.set(());
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        _ = self.seen.end.set(self.clock.elapsed());
    }
}
