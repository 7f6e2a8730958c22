//! How much CPU time the whole process has used, where the system says so in one call.
//!
//! The count may wrap, which spoils one sample.

#![allow(unsafe_code)]

use std::time::Duration;

pub(crate) fn of_process() -> Option<Duration> {
    if cfg!(any(miri, shiftwork_loom)) { None } else { ask_system() }
}

#[cfg(all(any(target_os = "linux", target_os = "macos"), not(target_abi = "x32")))]
fn ask_system() -> Option<Duration> {
    use std::ffi::c_ulong;

    // SAFETY: C's `clock` takes nothing and touches no memory of ours. On these targets its
    // result is as wide as a `long`.
    unsafe extern "C" {
        safe fn clock() -> c_ulong;
    }
    // POSIX fixes the unit. All ones mean a failure.
    let micros = Some(clock()).filter(|&it| it != c_ulong::MAX)?;
    #[allow(clippy::useless_conversion, reason = "a `long` may have 32 bits")]
    Some(Duration::from_micros(micros.into()))
}

/// C's `clock` gives the wall time here.
#[cfg(windows)]
fn ask_system() -> Option<Duration> {
    use std::ffi::c_void;

    // SAFETY: these are the documented signatures, and the first function only returns a
    // constant. A `FILETIME` is two 32-bit halves, the low one first, as a `u64` is on Windows.
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GetCurrentProcess() -> *mut c_void;
        fn GetProcessTimes(
            process: *mut c_void,
            created: &mut u64,
            exited: &mut u64,
            kernel: &mut u64,
            user: &mut u64,
        ) -> i32;
    }
    let [mut created, mut exited, mut kernel, mut user] = [0; 4];
    // SAFETY: a process's handle to itself is always valid, and the call only fills in the four times.
    let succeeded = unsafe {
        GetProcessTimes(GetCurrentProcess(), &mut created, &mut exited, &mut kernel, &mut user)
    };
    // The unit is 100 ns.
    (succeeded != 0).then(|| Duration::from_micros((kernel + user) / 10))
}

#[cfg(not(any(
    all(any(target_os = "linux", target_os = "macos"), not(target_abi = "x32")),
    windows
)))]
fn ask_system() -> Option<Duration> {
    None
}

#[cfg(all(test, any(target_os = "linux", target_os = "macos", windows)))]
#[cfg(not(any(miri, shiftwork_loom, target_abi = "x32")))]
mod tests {
    use std::time::Instant;

    use super::*;

    /// With the unit wrong by a thousand, this would take 50 s, or no time.
    #[test]
    fn it_counts_in_real_seconds() {
        let (start, before) = (Instant::now(), of_process().unwrap());
        let used = || of_process().unwrap().saturating_sub(before);
        while used() < Duration::from_millis(50) {
            assert!(start.elapsed() < Duration::from_secs(30));
        }
        // The other tests' threads count too, and each CPU may be a tick ahead.
        let cpus = std::thread::available_parallelism().unwrap().get() as u32;
        assert!(used() < (start.elapsed() + Duration::from_millis(20)) * cpus * 4);
    }
}
