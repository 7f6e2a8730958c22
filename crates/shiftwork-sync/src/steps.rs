//! Counts visits to the entries of every [`Slab`](crate::Slab), so that a test can tell
//! a search from a look-up without a clock. Only tests switch the feature `steps` on.

#[cfg(feature = "steps")]
std::thread_local! {
    static STEPS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

#[inline(always)]
pub(crate) fn count() {
    #[cfg(feature = "steps")]
    STEPS.set(STEPS.get() + 1);
}

/// How many entries this thread has visited.
#[cfg(feature = "steps")]
pub fn steps_taken() -> u64 {
    STEPS.get()
}
