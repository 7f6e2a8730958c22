//! One thread's private place to sleep.

use std::sync::Arc;
use std::task::Wake;

use crate::{Condvar, Deadline, Mutex};

/// Lets one thread sleep until any of several events wakes it as a `Waker`.
///
/// Unlike `std::thread::park`, it shares no token with user code.
#[derive(Debug, Default)]
pub struct Parker {
    woken: Mutex<bool>,
    wake: Condvar,
}

impl Parker {
    /// Sleeps until woken or until `deadline`. An earlier wake-up counts. Says whether it was woken.
    pub fn park_until(&self, deadline: Deadline) -> bool {
        let mut woken = self.woken.lock();
        while !*woken && !deadline.has_passed() {
            self.wake.wait_until(&mut woken, deadline);
        }
        std::mem::take(&mut *woken)
    }

    fn unpark(&self) {
        *self.woken.lock() = true;
        self.wake.notify_one();
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.unpark();
    }
}
