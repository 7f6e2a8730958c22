//! Quality-of-service classes. A thread may change its own in either direction.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;

use libc::qos_class_t::{self, QOS_CLASS_DEFAULT, QOS_CLASS_UTILITY};

shiftwork_sync::thread_local! {
    static IS_LOWERED: Cell<bool> = Cell::new(false);
}

fn set_lowered(is_lowered: bool) -> io::Result<()> {
    // The class below *utility* can be kept from running for as long as the system likes.
    let class: qos_class_t = if is_lowered { QOS_CLASS_UTILITY } else { QOS_CLASS_DEFAULT };
    // SAFETY: it takes no pointer, and acts on the calling thread.
    match unsafe { libc::pthread_set_qos_class_self_np(class, 0) } {
        0 => {
            IS_LOWERED.set(is_lowered);
            Ok(())
        }
        code => Err(io::Error::from_raw_os_error(code)),
    }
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
        set_lowered(true)
    }
}

pub(super) fn at_usual_priority<R>(work: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
    if !IS_LOWERED.get() {
        return work();
    }
    set_lowered(false)?;
    let result = work();
    // It has worked on this thread before, and `result` may hold a thread that is running.
    _ = set_lowered(true);
    result
}
