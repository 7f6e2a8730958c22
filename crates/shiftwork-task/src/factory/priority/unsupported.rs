//! Systems where we know no way to lower one thread's priority. On most, nice is for a process.

use std::io;

pub(super) fn check() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) struct Lowering;

impl Lowering {
    pub(super) fn prepare() -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) fn apply(self) -> io::Result<()> {
        check()
    }
}

pub(super) fn at_usual_priority<R>(work: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
    work()
}
