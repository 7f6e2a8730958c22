//! The system clock of a model. Loom has none: its timed waits never end.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use loom::sync::atomic::{AtomicU64, Ordering::Relaxed};
use loom::sync::{Condvar, Mutex};

use crate::Tick;

type TimedWait = (Arc<Mutex<()>>, Arc<Condvar>);

struct RealTime {
    /// Only ever read and written in one step, so that loom tries every order.
    now: AtomicU64,
    waits: RefCell<Vec<TimedWait>>,
}

// All threads of a model share one OS thread, and so this value.
std::thread_local! {
    static TIME: RefCell<Option<Rc<RealTime>>> = const { RefCell::new(None) };
}

fn time() -> Rc<RealTime> {
    TIME.with_borrow(Clone::clone).expect("models run through `model::check`")
}

pub(super) fn reset() {
    TIME.set(Some(Rc::new(RealTime { now: AtomicU64::new(0), waits: RefCell::default() })));
}

pub(crate) fn now() -> Tick {
    Tick(time().now.fetch_add(0, Relaxed))
}

/// Has [`pass_time`] notify `condvar`, which is waited on with `mutex`.
pub(super) fn notify_when_time_passes(mutex: &Arc<Mutex<()>>, condvar: &Arc<Condvar>) {
    let time = time();
    let mut waits = time.waits.borrow_mut();
    if !waits.iter().any(|(_, known)| Arc::ptr_eq(known, condvar)) {
        waits.push((Arc::clone(mutex), Arc::clone(condvar)));
    }
}

/// Moves the model's system clock, and wakes every timed wait to look at it.
///
/// A time-out counts from the call that it was given to, so a call that starts
/// after this one never times out.
pub fn pass_time(duration: Duration) {
    let time = time();
    time.now.fetch_add(Tick::ZERO.after(duration).0, Relaxed);
    let waits = time.waits.take();
    for (mutex, condvar) in waits {
        // Under the mutex, a waiter has either not read the time or is asleep.
        let _guard = mutex.lock();
        condvar.notify_all();
    }
}
