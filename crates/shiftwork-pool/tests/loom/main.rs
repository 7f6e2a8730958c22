//! Models of the pool. A lost wake-up or a lost task shows as a deadlock, so each
//! model waits for its tasks before it drops the pool, which would wake everyone.

#![cfg(shiftwork_loom)]

mod awaiting;
mod blocking;
mod clock;
mod ending;
mod growing;
mod lanes;
mod retiring;
mod scopes;
mod sizing;
mod tasks;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use shiftwork_pool::{PoolBuilder, PoolHandle, ThreadPool};
use shiftwork_sync::{Condvar, Mutex, thread};

const SECOND: Duration = Duration::from_secs(1);

fn sized(core: usize, max: usize) -> PoolBuilder {
    ThreadPool::builder().core_threads(core).max_threads(max)
}

/// Gives `outcome` back, and has loom try only one order for what is left: the pool's drop. That has
/// models of its own, and would multiply the runs of any other.
fn before_the_drop<O>(outcome: O) -> O {
    shiftwork_sync::model::loom::skip_branch();
    outcome
}

/// Calls `call` on another thread.
fn meanwhile<R: 'static>(
    pool: &ThreadPool,
    call: impl FnOnce(PoolHandle) -> R + 'static,
) -> thread::JoinHandle<R> {
    let pool = pool.handle();
    thread::spawn(|| call(pool))
}

/// Opens once it has been knocked on often enough.
#[derive(Clone)]
struct Gate(Arc<(Mutex<usize>, Condvar)>);

impl Gate {
    fn new(knocks: usize) -> Self {
        Self(Arc::new((Mutex::new(knocks), Condvar::new())))
    }

    /// Says whether this was the knock that opened it.
    fn knock(&self) -> bool {
        let mut missing = self.0.0.lock();
        *missing -= 1;
        self.0.1.notify_all();
        *missing == 0
    }

    fn wait(&self) {
        let mut missing = self.0.0.lock();
        while *missing > 0 {
            self.0.1.wait(&mut missing);
        }
    }

    fn knocking(&self) -> impl Fn() + Send + Sync + use<> {
        let gate = self.clone();
        move || _ = gate.knock()
    }

    fn waiting(&self) -> impl Fn() + Send + Sync + use<> {
        let gate = self.clone();
        move || gate.wait()
    }

    /// A task that ends only when the others have started. It says whether it was the last.
    fn meeting(&self) -> impl FnOnce() -> bool + Send + use<> {
        let gate = self.clone();
        move || {
            let was_last = gate.knock();
            gate.wait();
            was_last
        }
    }
}
