//! The real primitives. `model::primitives` mirrors this module for loom.

pub mod spin;
#[cfg(shiftwork_timed_locks)]
pub(crate) mod timed;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

#[cfg(not(shiftwork_timed_locks))]
use parking_lot as locks;
#[cfg(shiftwork_timed_locks)]
use timed as locks;

pub use self::locks::{Mutex, MutexGuard};

use crate::time::origin_before;
use crate::{Deadline, Tick};

/// Atomics that take part in a protocol.
pub mod atomic {
    #[cfg(target_has_atomic = "64")]
    pub use std::sync::atomic::AtomicU64;
    pub use std::sync::atomic::{
        AtomicBool, AtomicU8, AtomicU32, AtomicUsize, Ordering, compiler_fence,
    };
}

/// Threads.
pub mod thread {
    use std::cell::RefCell;
    pub use std::thread::{Builder, JoinHandle, ThreadId, current, spawn};

    /// Calls `body`, and keeps `witness` until the thread-locals that `body` first used are
    /// destroyed. That goes by std destroying the newest first, and comes too early elsewhere.
    pub fn outlast_locals(witness: impl Send + 'static, body: impl FnOnce()) {
        std::thread_local! {
            static KEPT: RefCell<Vec<Box<dyn Send>>> = const { RefCell::new(Vec::new()) };
        }
        _ = KEPT.try_with(|kept| kept.borrow_mut().push(Box::new(witness)));
        body();
    }

    /// Whether `thread` is the one that asks.
    pub fn is_current(thread: &JoinHandle<()>) -> bool {
        thread.thread().id() == std::thread::current().id()
    }
}

/// Declares a thread-local with a constant initial value.
///
/// Give it a type without a destructor: it then stays usable while other
/// thread-locals are being destroyed.
#[macro_export]
macro_rules! thread_local {
    ($(#[$attr:meta])* static $name:ident: $type:ty = $init:expr;) => {
        ::std::thread_local! { $(#[$attr])* static $name: $type = const { $init }; }
    };
}

static ORIGIN: LazyLock<Instant> = LazyLock::new(|| origin_before(Instant::now()));

/// The instant of the system clock's tick zero.
#[inline]
pub(crate) fn origin() -> Instant {
    *ORIGIN
}

#[inline]
pub(crate) fn now() -> Tick {
    Tick::ZERO.after(origin().elapsed())
}

/// A condition variable. Any wait may end early, so callers loop.
#[derive(Debug)]
pub struct Condvar(locks::Condvar);

impl Default for Condvar {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl Condvar {
    /// Creates a condition variable with no waiters.
    #[inline]
    pub fn new() -> Self {
        if cfg!(windows) {
            sleep_for_the_first_time();
        }
        Self(locks::Condvar::default())
    }

    /// Sleeps until notified.
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.0.wait(guard);
    }

    /// Sleeps until notified, or until `deadline`.
    pub fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, deadline: Deadline) {
        match deadline.tick().to_instant(origin()) {
            Some(instant) => _ = self.0.wait_until(guard, instant),
            None => self.0.wait(guard),
        }
    }

    /// Wakes one waiter, if there is one.
    #[inline]
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// Wakes every waiter.
    #[inline]
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// On Windows, parking_lot's first sleep can wait for the loader lock before it releases the
/// caller's mutex. An exiting thread holds that lock, and its destructors may need that mutex.
fn sleep_for_the_first_time() {
    // A `Once` would make such a destructor wait for the first caller.
    static HAS_SLEPT: atomic::AtomicBool = atomic::AtomicBool::new(false);
    if !HAS_SLEPT.load(atomic::Ordering::Acquire) {
        let lock = parking_lot::Mutex::new(());
        parking_lot::Condvar::new().wait_for(&mut lock.lock(), Duration::ZERO);
        HAS_SLEPT.store(true, atomic::Ordering::Release);
    }
}

/// A cell whose accesses loom can check for races.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    /// Wraps `value`.
    #[inline]
    pub fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    /// Lends a pointer for reading.
    #[inline]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    /// Lends a pointer for writing.
    #[inline]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
