//! Loom's twins of the real primitives, which document them.

#![allow(missing_docs, clippy::missing_errors_doc, clippy::missing_panics_doc)]

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock, PoisonError};
use std::time::Instant;

pub use loom::cell::UnsafeCell;

use super::real_time;
pub(crate) use super::real_time::now;
use crate::Deadline;

pub mod thread {
    pub use loom::thread::{Builder, JoinHandle, ThreadId, current, spawn};

    pub fn outlast_locals(_witness: impl Send + 'static, body: impl FnOnce()) {
        body();
    }

    pub fn is_current(thread: &JoinHandle<()>) -> bool {
        thread.thread().id() == loom::thread::current().id()
    }
}

/// A model's spins are over at once, which leaves the paths that sleep.
pub mod spin {
    pub fn pause(_rounds: u32) {}

    pub fn idle(_time: std::time::Duration) {}

    pub fn yield_now() -> bool {
        false
    }

    pub fn yield_to_peers(_made_good_use: impl FnOnce(std::time::Duration) -> bool) -> bool {
        false
    }

    pub fn until(_budget: std::time::Duration, mut ready: impl FnMut() -> bool) -> bool {
        ready()
    }
}

#[macro_export]
macro_rules! thread_local {
    ($(#[$attr:meta])* static $name:ident: $type:ty = $init:expr;) => {
        $crate::model::loom::thread_local! { static $name: $type = $init; }
    };
}

pub(crate) fn origin() -> Instant {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    *ORIGIN
}

/// Loom skips orders in which a load races a load followed by a store. Bumping
/// `turn` first makes all accesses conflict, and adds no happens-before edge.
pub mod atomic {
    pub use std::sync::atomic::compiler_fence;

    pub use loom::sync::atomic::Ordering;

    macro_rules! atomic {
        ($name:ident, $type:ty, $($update:ident),*) => {
            #[derive(Debug, Default)]
            pub struct $name {
                turn: loom::sync::atomic::AtomicUsize,
                value: loom::sync::atomic::$name,
            }

            impl $name {
                pub fn new(value: $type) -> Self {
                    Self { turn: Default::default(), value: loom::sync::atomic::$name::new(value) }
                }

                fn take_turn(&self) -> &loom::sync::atomic::$name {
                    self.turn.fetch_add(1, Ordering::Relaxed);
                    &self.value
                }

                pub fn load(&self, order: Ordering) -> $type {
                    self.take_turn().load(order)
                }

                pub fn store(&self, value: $type, order: Ordering) {
                    self.take_turn().store(value, order);
                }

                pub fn compare_exchange(
                    &self,
                    current: $type,
                    new: $type,
                    success: Ordering,
                    failure: Ordering,
                ) -> Result<$type, $type> {
                    self.take_turn().compare_exchange(current, new, success, failure)
                }

                $(pub fn $update(&self, value: $type, order: Ordering) -> $type {
                    self.take_turn().$update(value, order)
                })*
            }
        };
    }

    atomic!(AtomicBool, bool, swap, fetch_or, fetch_and);
    atomic!(AtomicU8, u8, swap, fetch_or, fetch_and, fetch_add, fetch_sub);
    atomic!(AtomicU32, u32, swap, fetch_or, fetch_and, fetch_add, fetch_sub);
    atomic!(AtomicU64, u64, swap, fetch_or, fetch_and, fetch_add, fetch_sub);
    atomic!(AtomicUsize, usize, swap, fetch_or, fetch_and, fetch_add, fetch_sub);
}

/// Loom's lock is apart from the data, so that the model's clock can take it
/// without knowing `T`. The std mutex is never contended.
#[derive(Debug, Default)]
pub struct Mutex<T> {
    lock: Arc<loom::sync::Mutex<()>>,
    data: std::sync::Mutex<T>,
}

#[derive(Debug)]
pub struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    held: Option<(std::sync::MutexGuard<'a, T>, loom::sync::MutexGuard<'a, ()>)>,
}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self { lock: Arc::default(), data: std::sync::Mutex::new(value) }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        let mut guard = MutexGuard { mutex: self, held: None };
        guard.hold(self.lock.lock().unwrap());
        guard
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.data.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_inner(self) -> T {
        self.data.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a, T> MutexGuard<'a, T> {
    pub fn unlock_fair(_guard: Self) {}

    pub fn unlocked<R>(guard: &mut Self, work: impl FnOnce() -> R) -> R {
        drop(guard.release());
        let result = work();
        guard.hold(guard.mutex.lock.lock().unwrap());
        result
    }

    fn hold(&mut self, lock: loom::sync::MutexGuard<'a, ()>) {
        self.held = Some((self.mutex.data.lock().unwrap_or_else(PoisonError::into_inner), lock));
    }

    fn release(&mut self) -> loom::sync::MutexGuard<'a, ()> {
        self.held.take().unwrap().1
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.held.as_ref().unwrap().0
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.held.as_mut().unwrap().0
    }
}

#[derive(Debug, Default)]
pub struct Condvar(Arc<loom::sync::Condvar>);

impl Condvar {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        let lock = self.0.wait(guard.release()).unwrap();
        guard.hold(lock);
    }

    pub fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, deadline: Deadline) {
        if deadline != Deadline::NEVER {
            real_time::notify_when_time_passes(&guard.mutex.lock, &self.0);
            if now() >= deadline.tick() {
                return;
            }
        }
        self.wait(guard);
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}
