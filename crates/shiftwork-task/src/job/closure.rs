//! A `FnOnce` in four words, which allocates only if it captures more than three.

#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};

use crate::panic::contain;

type Storage = MaybeUninit<[usize; 3]>;

/// Invariant: `storage` holds a live value of the type that `actions` was made for.
#[repr(C)] // With the storage first, copying the whole and reading a part line up.
pub(super) struct Closure {
    storage: Storage,
    actions: &'static Actions,
}

/// Each takes the value out of the storage, so only one may be called, once.
struct Actions {
    call: unsafe fn(*const Storage),
    drop: unsafe fn(*const Storage),
}

// `Closure` is `Send` by its fields, rightly so since `new` takes only `Send`
// values, and `Sync`, rightly so since `&Closure` offers nothing.
impl Closure {
    #[inline]
    pub(super) fn new<F: FnOnce() + Send + 'static>(call: F) -> Self {
        if fits::<F>() { Self::inline(call) } else { Self::inline(Box::new(call)) }
    }

    #[inline]
    fn inline<F: FnOnce() + Send + 'static>(call: F) -> Self {
        assert!(fits::<F>());
        let mut storage = Storage::uninit();
        // SAFETY: the storage is ours, and large and aligned enough for `F`.
        unsafe { storage.as_mut_ptr().cast::<F>().write(call) };
        Self { actions: &Actions { call: call_stored::<F>, drop: drop_stored::<F> }, storage }
    }

    #[inline]
    pub(super) fn call(self) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the invariant holds, and `ManuallyDrop` rules out a second action.
        unsafe { (this.actions.call)(&raw const this.storage) }
    }

    /// Drops the closure, and lets a panic of its destructor through.
    pub(super) fn discard(self) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the invariant holds, and `ManuallyDrop` rules out a second action.
        unsafe { (this.actions.drop)(&raw const this.storage) }
    }
}

/// Two panicking destructors in one `Vec<Job>` would abort the process.
impl Drop for Closure {
    fn drop(&mut self) {
        // SAFETY: the invariant holds, and nothing uses `self` after its `drop`.
        _ = contain(|| unsafe { (self.actions.drop)(&raw const self.storage) });
    }
}

const fn fits<F>() -> bool {
    size_of::<F>() <= size_of::<Storage>() && align_of::<F>() <= align_of::<Storage>()
}

/// # Safety
///
/// `storage` holds an `F`, which is never used again.
unsafe fn call_stored<F: FnOnce()>(storage: *const Storage) {
    // SAFETY: the caller hands us the `F`.
    let call = unsafe { storage.cast::<F>().read() };
    call();
}

/// # Safety
///
/// `storage` holds an `F`, which is never used again.
unsafe fn drop_stored<F>(storage: *const Storage) {
    // SAFETY: the caller hands us the `F`.
    drop(unsafe { storage.cast::<F>().read() });
}
