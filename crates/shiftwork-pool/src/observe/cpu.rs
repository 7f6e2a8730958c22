//! What the system says of the use of its CPUs, for an adaptive pool.

#![allow(unsafe_code)]

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

/// Tells a thread that computes from one that is blocked, even if it gets no CPU. Only Linux says.
pub(super) struct ThreadProbe {
    stat_file: PathBuf,
}

impl ThreadProbe {
    pub(super) fn of_this_thread() -> Option<Self> {
        let has_files = cfg!(all(target_os = "linux", not(any(miri, shiftwork_loom))));
        Some(Self {
            stat_file: has_files.then(|| fs::canonicalize("/proc/thread-self/stat"))?.ok()?,
        })
    }

    pub(super) fn is_computing(&self) -> Option<bool> {
        let stat = fs::read(&self.stat_file).ok()?;
        // The state follows the thread's name, which is in brackets and may hold anything.
        let end_of_name = stat.iter().rposition(|&byte| byte == b')')?;
        Some(stat[end_of_name..].starts_with(b") R"))
    }
}

/// How much CPU time the whole process has used.
pub(crate) fn time_of_process() -> Option<Duration> {
    if cfg!(any(miri, shiftwork_loom)) { None } else { ask_system() }
}

#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
fn ask_system() -> Option<Duration> {
    let mut time = std::mem::MaybeUninit::uninit();
    // SAFETY: the call writes only to `time`, and fills it in if it returns zero.
    let time = unsafe {
        let status = libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, time.as_mut_ptr());
        (status == 0).then(|| time.assume_init())?
    };
    Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
}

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

#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple", windows)))]
fn ask_system() -> Option<Duration> {
    None
}

#[cfg(all(test, any(target_os = "linux", target_os = "macos", windows)))]
#[cfg(not(any(miri, shiftwork_loom)))]
mod tests {
    use std::time::Instant;

    use super::*;

    /// With the unit wrong by a thousand, this would take 50 s, or no time.
    #[test]
    fn it_counts_in_real_seconds() {
        let (start, before) = (Instant::now(), time_of_process().unwrap());
        let used = || time_of_process().unwrap().saturating_sub(before);
        while used() < Duration::from_millis(50) {
            assert!(start.elapsed() < Duration::from_secs(30));
        }
        // The other tests' threads count too, and each CPU may be a tick ahead.
        let cpus = std::thread::available_parallelism().unwrap().get() as u32;
        assert!(used() < (start.elapsed() + Duration::from_millis(20)) * cpus * 4);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_probe_tells_computing_from_sleeping_whatever_the_threads_name() {
        let (tell, told) = std::sync::mpsc::sync_channel(0);
        let thread = std::thread::Builder::new().name(") S ) R éééé".into()).spawn(move || {
            let probe = ThreadProbe::of_this_thread().unwrap();
            assert_eq!(probe.is_computing(), Some(true));
            tell.send(Some(probe)).unwrap();
            tell.send(None).unwrap();
        });
        let (probe, start) = (told.recv().unwrap().unwrap(), Instant::now());
        while probe.is_computing().unwrap() {
            assert!(start.elapsed() < Duration::from_secs(30));
        }
        told.recv().unwrap();
        thread.unwrap().join().unwrap();
    }
}
