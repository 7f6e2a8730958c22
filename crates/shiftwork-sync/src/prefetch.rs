//! A hint to the processor's cache.

#![allow(unsafe_code)]

use std::ptr;

/// Starts to bring both ends of `value` into the cache. Unlike a read, it holds up no later
/// instruction. It does nothing except on x86-64 and AArch64.
#[inline]
pub fn prefetch<T>(value: &T) {
    let start = ptr::from_ref(value).cast::<u8>();
    prefetch_line(start);
    if size_of::<T>() > align_of::<T>() {
        prefetch_line(start.wrapping_add(size_of::<T>() - 1));
    }
}

#[inline]
fn prefetch_line(_address: *const u8) {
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
