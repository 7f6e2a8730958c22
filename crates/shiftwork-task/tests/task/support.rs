//! What the tests share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Wake, Waker};
use std::time::Duration;
use std::{panic, thread};

use shiftwork_task::{DropReason, Job, Panic, TaskError, TaskHandle};

/// No wait takes this long unless it hangs.
pub(crate) const HANG: Duration = Duration::from_secs(30);

/// Counts drops, or wake-ups.
#[derive(Default)]
pub(crate) struct Count(AtomicUsize);

impl Count {
    pub(crate) fn new() -> Arc<Self> {
        Arc::default()
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn waker(self: &Arc<Self>) -> Waker {
        Arc::clone(self).into()
    }

    /// One word that counts when it is dropped.
    pub(crate) fn guard(self: &Arc<Self>) -> Guard {
        Guard(Arc::clone(self))
    }
}

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

pub(crate) struct Guard(Arc<Count>);

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.wake_by_ref();
    }
}

/// Panics when it is dropped: with text, or with another such bomb.
pub(crate) struct Bomb<const ENDLESS: bool>;

impl<const ENDLESS: bool> Drop for Bomb<ENDLESS> {
    fn drop(&mut self) {
        if ENDLESS { fail(Self) } else { fail("bomb") }
    }
}

/// Panics without calling the panic hook, which would print.
pub(crate) fn fail(payload: impl Send + 'static) {
    panic::resume_unwind(Box::new(payload));
}

pub(crate) fn caught(task: impl FnOnce() + Send + 'static) -> Panic {
    let (job, handle) = Job::with_handle(task);
    job.run();
    let Err(TaskError::Panicked(panic)) = handle.join() else { panic!("it did not panic") };
    panic
}

pub(crate) fn drop_reason<T>(handle: TaskHandle<T>) -> Option<DropReason> {
    handle.try_join().expect("the handle has not resolved").err()?.drop_reason()
}

/// What `call` returns on a thread of its own.
pub(crate) fn elsewhere<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> impl FnOnce() -> T {
    let (send, receive) = std::sync::mpsc::channel();
    thread::spawn(move || send.send(call()));
    move || receive.recv_timeout(HANG).expect("the thread hangs or has panicked")
}
