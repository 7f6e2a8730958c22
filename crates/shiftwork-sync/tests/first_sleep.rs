//! The first sleep in a process is special, so this test has a process to itself.

#![cfg(not(shiftwork_loom))]

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use shiftwork_sync::{Condvar, Deadline, Mutex, thread};

const MILLI: Duration = Duration::from_millis(1);

struct LocksOnDrop {
    lock: Arc<Mutex<()>>,
    has_begun: Sender<()>,
    got_the_lock: Sender<bool>,
}

impl Drop for LocksOnDrop {
    fn drop(&mut self) {
        self.has_begun.send(()).unwrap();
        // It polls, since a wait for the lock would be the first sleep.
        let try_later = |_| {
            std::thread::sleep(MILLI);
            self.lock.try_lock().is_some()
        };
        self.got_the_lock.send((0..30_000).any(try_later)).unwrap();
    }
}

/// On Windows, a thread-local's destructor runs under the loader lock.
#[test]
fn the_first_sleep_releases_its_lock_to_a_thread_that_is_exiting() {
    let (lock, condvar) = (Arc::new(Mutex::new(())), Condvar::new());
    let ((has_begun, beginning), (got_the_lock, outcome)) = (mpsc::channel(), mpsc::channel());
    let witness = LocksOnDrop { lock: Arc::clone(&lock), has_begun, got_the_lock };
    let mut guard = lock.lock();
    thread::spawn(|| thread::outlast_locals(witness, || ()));
    beginning.recv().unwrap();
    let after_a_sleep = || {
        condvar.wait_until(&mut guard, Deadline::after(10 * MILLI));
        outcome.try_recv().ok()
    };
    assert_eq!(std::iter::repeat_with(after_a_sleep).flatten().next(), Some(true));
}
