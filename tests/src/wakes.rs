//! A waker that counts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Wake, Waker};

/// How often a waker made from it has been woken.
#[derive(Debug)]
pub struct Wakes {
    count: AtomicUsize,
    next: Waker,
}

impl Wakes {
    /// Each wake-up is counted, and then goes on to `next`.
    pub fn passed_on_to(next: &Waker) -> Arc<Self> {
        Arc::new(Self { count: AtomicUsize::new(0), next: next.clone() })
    }

    /// The wake-ups so far.
    pub fn count(&self) -> usize {
        self.count.load(SeqCst)
    }
}

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.count.fetch_add(1, SeqCst);
        self.next.wake_by_ref();
    }
}
