//! How much of this thread's stack is left.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;

// It is std's under loom too, where a model's stacks lie outside the range and are never low.
std::thread_local! {
    /// The addresses of the stack's last sixteenth, or its last 32 KiB.
    static RESERVE: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// Whether less than a sixteenth of this thread's stack is left, or less than 32 KiB.
/// It is false where the system does not say, and on a stack that is not the thread's own.
#[inline(never)]
pub fn stack_is_low() -> bool {
    let (start, end) = RESERVE.get().unwrap_or_else(|| {
        let reserve =
            bounds().map_or((0, 0), |it| (it.start, it.start + (it.len() / 16).max(32 << 10)));
        RESERVE.set(Some(reserve));
        reserve
    });
    let here = 0u8;
    (start..end).contains(&std::hint::black_box(&raw const here).addr())
}

#[cfg(all(any(target_os = "linux", target_os = "android"), not(miri)))]
fn bounds() -> Option<Range<usize>> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after the first call has filled them in.
    let error = unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        let error = libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        error
    };
    (error == 0).then(|| start.addr()..start.addr() + size)
}

#[cfg(all(target_vendor = "apple", not(miri)))]
fn bounds() -> Option<Range<usize>> {
    // SAFETY: both calls only read what the system knows of a living thread.
    let (end, size) = unsafe {
        let thread = libc::pthread_self();
        (libc::pthread_get_stackaddr_np(thread).addr(), libc::pthread_get_stacksize_np(thread))
    };
    Some(end - size..end)
}

#[cfg(all(windows, not(miri)))]
fn bounds() -> Option<Range<usize>> {
    // SAFETY: this is the documented signature, and the call only fills in the two addresses.
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GetCurrentThreadStackLimits(low: &mut usize, high: &mut usize);
    }
    let (mut start, mut end) = (0, 0);
    GetCurrentThreadStackLimits(&mut start, &mut end);
    Some(start..end)
}

#[cfg(any(
    miri,
    not(any(target_os = "linux", target_os = "android", target_vendor = "apple", windows))
))]
fn bounds() -> Option<Range<usize>> {
    None
}
