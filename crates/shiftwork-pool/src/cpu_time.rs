//! How much CPU time the whole process has used, where the system says so in one call.

use std::time::Duration;

#[cfg(all(any(target_os = "linux", target_os = "macos"), target_pointer_width = "64", not(miri)))]
pub(crate) fn of_process() -> Option<Duration> {
    // SAFETY: C's `clock` takes nothing, touches no memory of ours, and returns 64 bits here.
    #[allow(unsafe_code)]
    unsafe extern "C" {
        safe fn clock() -> i64;
    }
    u64::try_from(clock()).ok().map(Duration::from_micros)
}

#[cfg(not(all(
    any(target_os = "linux", target_os = "macos"),
    target_pointer_width = "64",
    not(miri)
)))]
pub(crate) fn of_process() -> Option<Duration> {
    None
}
