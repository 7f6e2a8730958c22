//! What only Linux can set or tell. Elsewhere, the rows that need it are left out.

use std::thread;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::resource::{Usage, UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

/// Threads started from now on inherit the setting.
pub(crate) fn pin_to_one_cpu() -> nix::Result<()> {
    pin_to(sched_getcpu()?)
}

/// The CPUs that this thread may run on.
pub(crate) fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).expect("a thread can read its own CPUs");
    (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect()
}

pub(crate) fn pin_to(cpu: usize) -> nix::Result<()> {
    let mut cpus = CpuSet::new();
    cpus.set(cpu)?;
    sched_setaffinity(Pid::from_raw(0), &cpus)
}

/// Of all threads, in user code and in the kernel.
pub(crate) fn cpu_micros() -> f64 {
    let usage = usage(UsageWho::RUSAGE_SELF);
    (usage.user_time() + usage.system_time()).num_microseconds() as f64
}

/// Lets the other threads fall asleep, then counts how often they wake in a second.
pub(crate) fn wake_ups_per_second() -> f64 {
    let sleeps = |who| usage(who).voluntary_context_switches();
    let others = || sleeps(UsageWho::RUSAGE_SELF) - sleeps(UsageWho::RUSAGE_THREAD);
    thread::sleep(Duration::from_millis(100));
    let before = others();
    thread::sleep(Duration::from_secs(1));
    (others() - before) as f64
}

fn usage(who: UsageWho) -> Usage {
    getrusage(who).expect("a process can read its own usage")
}
