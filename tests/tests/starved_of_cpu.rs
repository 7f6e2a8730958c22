//! An adaptive pool that gets fewer CPUs than it has counted. Only Linux says who waits for one.

#![cfg(all(target_os = "linux", not(shiftwork_loom)))]

use std::thread;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use shiftwork::{CancelToken, Growth, ThreadPool};

#[test]
fn tasks_that_wait_for_a_cpu_are_no_stall() {
    let pool = ThreadPool::builder().growth(Growth::Adaptive).build().unwrap();
    // The workers start later, and inherit this.
    let mut one_cpu = CpuSet::new();
    one_cpu.set(sched_getcpu().unwrap()).unwrap();
    sched_setaffinity(Pid::from_raw(0), &one_cpu).unwrap();

    for _ in 0..pool.stats().max_threads {
        pool.execute(|| while !CancelToken::current().is_cancelled() {}).unwrap();
    }
    // By then a stall has doubled the threads three times.
    thread::sleep(Duration::from_secs(1));
    let stats = pool.stats();
    drop(pool.shutdown_now());
    assert!(stats.peak_threads <= stats.core_threads + 1, "{stats:?}");
}
