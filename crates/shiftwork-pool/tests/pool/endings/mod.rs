//! A graceful end finishes the work, and leaves nothing behind.

mod children;
mod leftovers;
mod start_hook;

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

/// Each way to end a pool gracefully. It returns once the pool has terminated.
const GRACEFUL_ENDS: [fn(ThreadPool); 4] = [
    drop,
    |pool| assert!(pool.shutdown_timeout(HOUR).is_complete()),
    |pool| {
        pool.shutdown();
        assert!(pool.await_termination(HOUR));
    },
    |pool| {
        let handle = pool.handle();
        pool.detach();
        assert!(handle.await_termination(HOUR));
    },
];

/// Has `task` start on the pool, and go on only once `end` has shut that down.
fn during_end<T: Send + 'static>(
    builder: PoolBuilder,
    end: fn(ThreadPool),
    task: impl FnOnce(PoolHandle) -> T + Send + 'static,
) -> (T, PoolStats) {
    let (_watchdog, pool) = (Watchdog::start(), builder.build().unwrap());
    let handle = pool.handle();
    let root = pool.submit_with(pool.handle(), |pool| {
        eventually(|| pool.is_shutdown());
        task(pool)
    });
    end(pool);
    (root.unwrap().try_join().expect("the end did not wait").unwrap(), handle.stats())
}
