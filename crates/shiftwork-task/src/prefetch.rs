//! Asking for a cache line ahead of its use.

/// The distance between cache lines, or less.
const LINE: usize = 64;

/// Starts to fetch the lines from `start` on that hold `bytes`, which another core may have used
/// last, in order to write to them. A lock waits for every write before it, so without this each
/// miss is paid in full. Any address will do: it is only a hint.
#[inline(always)]
pub fn prefetch<T: ?Sized>(start: *const T, bytes: usize) {
    (0..bytes)
        .step_by(LINE)
        .for_each(|offset| prefetch_line(start.cast::<u8>().wrapping_add(offset)));
}

#[inline(always)]
#[allow(unsafe_code, unused_variables)]
fn prefetch_line(address: *const u8) {
    // SAFETY: these instructions change no state that a program can see, and never fault.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
}
