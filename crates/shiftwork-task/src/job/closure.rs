//! A `FnOnce` that lies in a fixed number of words, and is boxed only if it needs more.

#![allow(unsafe_code)]

use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};

use crate::error::DropReason;
use crate::failure::FailureMark;
use crate::info::Ending;
use crate::panic::{Report, contain};

/// A closure with room for `WORDS` words of captures. It is one word longer than that.
///
/// Invariant: `storage` holds a live value of the type that `actions` was made for.
#[repr(C)] // With the storage first, copying the whole and reading a part line up.
pub struct Closure<const WORDS: usize> {
    storage: MaybeUninit<[usize; WORDS]>,
    actions: &'static Actions,
}

/// Each takes the value out of the storage, so only one may be called, once.
struct Actions {
    call: unsafe fn(*const ()),
    drop: unsafe fn(*const ()),
}

// `Closure` is `Send` by its fields, rightly so since `new` takes only `Send`
// values, and `Sync`, rightly so since `&Closure` offers nothing.
impl<const WORDS: usize> Closure<WORDS> {
    /// Whether an `F` is stored without a box.
    #[inline]
    pub const fn fits<F>() -> bool {
        size_of::<F>() <= size_of::<[usize; WORDS]>() && align_of::<F>() <= align_of::<usize>()
    }

    /// Stores `call`.
    #[inline]
    pub fn new<F: FnOnce() + Send + 'static>(call: F) -> Self {
        // SAFETY: it borrows nothing.
        unsafe { Self::borrowing(call) }
    }

    /// Stores `call`, borrows and all.
    ///
    /// # Safety
    ///
    /// The closure must be called or dropped before anything that it borrows goes away.
    #[inline]
    pub unsafe fn borrowing<F: FnOnce() + Send>(call: F) -> Self {
        if Self::fits::<F>() { Self::inline(call) } else { Self::inline(Box::new(call)) }
    }

    #[inline]
    fn inline<F: FnOnce() + Send>(call: F) -> Self {
        assert!(Self::fits::<F>());
        let mut storage = MaybeUninit::<[usize; WORDS]>::uninit();
        // SAFETY: the storage is ours, and large and aligned enough for `F`.
        unsafe { storage.as_mut_ptr().cast::<F>().write(call) };
        Self { actions: &Actions { call: call_stored::<F>, drop: drop_stored::<F> }, storage }
    }

    /// Calls the closure, and lets its panic through.
    #[inline]
    pub fn call(self) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the invariant holds, and `ManuallyDrop` rules out a second action.
        unsafe { (this.actions.call)(this.storage.as_ptr().cast()) }
    }

    /// Calls the closure. It never unwinds.
    #[inline]
    pub fn run(self, report: Report<'_>) -> Ending {
        let this = ManuallyDrop::new(self);
        let mark = FailureMark::begin();
        // SAFETY: as in `call`.
        let result = contain(|| unsafe { (this.actions.call)(this.storage.as_ptr().cast()) });
        let ending = mark.end(result.is_ok());
        if let Err(panic) = result {
            report(panic);
        }
        ending
    }

    /// Drops the closure. It never unwinds.
    pub fn discard(self, reason: DropReason, report: Report<'_>) -> Ending {
        let this = ManuallyDrop::new(self);
        // SAFETY: as in `call`.
        if let Err(panic) = contain(|| unsafe { (this.actions.drop)(this.storage.as_ptr().cast()) })
        {
            report(panic);
        }
        Ending::Dropped(reason)
    }
}

/// Two panicking destructors in one `Vec<Job>` would abort the process.
impl<const WORDS: usize> Drop for Closure<WORDS> {
    fn drop(&mut self) {
        // SAFETY: the invariant holds, and nothing uses `self` after its `drop`.
        _ = contain(|| unsafe { (self.actions.drop)(self.storage.as_ptr().cast()) });
    }
}

impl<const WORDS: usize> fmt::Debug for Closure<WORDS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Closure").finish_non_exhaustive()
    }
}

/// # Safety
///
/// `storage` holds an `F`, which is never used again.
unsafe fn call_stored<F: FnOnce()>(storage: *const ()) {
    // SAFETY: the caller hands us the `F`.
    let call = unsafe { storage.cast::<F>().read() };
    call();
}

/// # Safety
///
/// `storage` holds an `F`, which is never used again.
unsafe fn drop_stored<F>(storage: *const ()) {
    // SAFETY: the caller hands us the `F`.
    drop(unsafe { storage.cast::<F>().read() });
}
