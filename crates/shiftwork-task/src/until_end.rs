//! A user's hook, factory or policy, which may hold a handle to the pool or timer that holds it.

use std::fmt;
use std::sync::{Arc, Weak};

use shiftwork_sync::Mutex;

/// Holds a value until [`release`](Self::release), which breaks such a cycle. The value
/// is still to be had for as long as anyone keeps what [`get`](Self::get) gave.
pub struct UntilEnd<T: ?Sized> {
    held: Mutex<Option<Arc<T>>>,
    value: Weak<T>,
}

impl<T: ?Sized> UntilEnd<T> {
    /// Holds `value`.
    pub fn new(value: Arc<T>) -> Self {
        Self { value: Arc::downgrade(&value), held: Mutex::new(Some(value)) }
    }

    /// The value, unless it has gone. Dropping that may run user code.
    #[inline]
    pub fn get(&self) -> Option<Arc<T>> {
        self.value.upgrade()
    }

    /// Lets go of the value, which may run user code.
    pub fn release(&self) {
        let held = self.held.lock().take();
        drop(held);
    }
}

impl<T: ?Sized> fmt::Debug for UntilEnd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UntilEnd").finish_non_exhaustive()
    }
}
