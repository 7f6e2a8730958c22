//! Thread priorities. Windows starts every thread at the normal one, so none is passed on.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io;

const THREAD_PRIORITY_BELOW_NORMAL: c_int = -1;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetCurrentThread() -> *mut c_void;
    fn SetThreadPriority(thread: *mut c_void, priority: c_int) -> c_int;
}

pub(super) fn check() -> io::Result<()> {
    Ok(())
}

pub(super) struct Lowering;

impl Lowering {
    pub(super) fn prepare() -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) fn apply(self) -> io::Result<()> {
        // SAFETY: the handle is a constant that always names the calling thread.
        match unsafe { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_BELOW_NORMAL) } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

pub(super) fn at_usual_priority<R>(work: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
    work()
}
