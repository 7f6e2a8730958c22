//! Hints to the processor's cache. They do nothing except on x86-64 and AArch64.

#![allow(unsafe_code)]

use std::ptr;

/// The distance between cache lines, or less.
const LINE: usize = 64;

/// Starts to bring both ends of `value` into the cache. Unlike a read, it holds up no later
/// instruction.
#[inline]
pub fn prefetch<T>(value: &T) {
    let start = ptr::from_ref(value).cast::<u8>();
    fetch_to_read(start);
    if size_of::<T>() > align_of::<T>() {
        fetch_to_read(start.wrapping_add(size_of::<T>() - 1));
    }
}

/// Starts to take `bytes` from `start` on away from the core that used them last. A lock waits for
/// every write before it, so without this each miss is paid in full. Any address will do.
#[inline(always)]
pub fn prefetch_to_write<T: ?Sized>(start: *const T, bytes: usize) {
    let start = start.cast::<u8>();
    (0..bytes).step_by(LINE).for_each(|offset| fetch_to_write(start.wrapping_add(offset)));
}

#[inline]
fn fetch_to_read(_address: *const u8) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse", not(miri)))]
    // SAFETY: the target has the instruction, which neither faults nor changes anything.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly));
    }
}

#[inline(always)]
fn fetch_to_write(_address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: the instruction neither faults nor changes anything, the flags included.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}
