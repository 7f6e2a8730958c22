//! How threads are started.

mod priority;

use std::sync::Arc;
use std::{fmt, io};

use shiftwork_sync::thread::{Builder, JoinHandle};

pub use self::priority::{ThreadPriority, at_usual_priority};
use crate::error::ConfigError;
use crate::panic::contain;

/// Starts the threads of a pool or timer.
///
/// It is called outside all locks, on the thread whose call made a new thread
/// necessary, or on a stand-in if that is a [background](ThreadPriority::Background)
/// thread. A panic counts as a failure to start. Any closure of the right shape is
/// a factory:
///
/// ```
/// use shiftwork_task::{NewThread, ThreadFactory};
///
/// fn staff() -> impl ThreadFactory {
///     |thread: NewThread| {
///         let kind = if thread.is_above_core() { "temp" } else { "staff" };
///         let name = format!("{kind}-{}", thread.number());
///         std::thread::Builder::new().name(name).spawn(|| thread.run())
///     }
/// }
/// ```
pub trait ThreadFactory: Send + Sync + 'static {
    /// Starts a new thread that calls [`NewThread::run`].
    ///
    /// # Errors
    ///
    /// If no thread can be started.
    fn spawn(&self, thread: NewThread) -> io::Result<JoinHandle<()>>;
}

impl<F> ThreadFactory for F
where
    F: Fn(NewThread) -> io::Result<JoinHandle<()>> + Send + Sync + 'static,
{
    fn spawn(&self, thread: NewThread) -> io::Result<JoinHandle<()>> {
        self(thread)
    }
}

impl ThreadFactory for Box<dyn ThreadFactory> {
    fn spawn(&self, thread: NewThread) -> io::Result<JoinHandle<()>> {
        (**self).spawn(thread)
    }
}

impl<F: ThreadFactory + ?Sized> ThreadFactory for Arc<F> {
    fn spawn(&self, thread: NewThread) -> io::Result<JoinHandle<()>> {
        (**self).spawn(thread)
    }
}

/// The work of a thread that a [`ThreadFactory`] is asked to start.
#[must_use = "the new thread must call `run`"]
pub struct NewThread {
    number: u64,
    above_core: bool,
    body: Box<dyn FnOnce() + Send>,
}

impl NewThread {
    /// Counts the threads that this pool or timer has asked for, from 1.
    #[must_use]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the pool already had its core threads. This does not mark the
    /// thread for retirement: only their number counts.
    #[must_use]
    pub fn is_above_core(&self) -> bool {
        self.above_core
    }

    /// Does the thread's work, and returns when the thread should end.
    pub fn run(self) {
        (self.body)();
    }
}

impl fmt::Debug for NewThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewThread")
            .field("number", &self.number)
            .field("above_core", &self.above_core)
            .finish_non_exhaustive()
    }
}

/// Asks `factory` for a thread that runs `body`. It does not inherit a background priority.
///
/// A faulty factory may run `body` and still fail, or succeed and drop it.
///
/// # Errors
///
/// If the factory fails or panics.
pub fn spawn_thread(
    factory: &dyn ThreadFactory,
    number: u64,
    above_core: bool,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let thread = NewThread { number, above_core, body: Box::new(body) };
    at_usual_priority(|| {
        contain(|| factory.spawn(thread)).unwrap_or_else(|panic| {
            let message = panic.message().unwrap_or("no message");
            Err(io::Error::other(format!("the thread factory panicked: {message}")))
        })
    })
}

/// What a builder has been told about threads.
#[derive(Default)]
pub struct ThreadSettings {
    /// The start of each thread's name.
    pub name: Option<String>,
    /// In bytes.
    pub stack_size: Option<usize>,
    /// It replaces `name` and `stack_size`.
    pub factory: Option<Box<dyn ThreadFactory>>,
    /// It holds for a user's factory too.
    pub priority: ThreadPriority,
}

impl ThreadSettings {
    /// The user's factory, or one that names its threads `NAME-NUMBER`.
    ///
    /// # Errors
    ///
    /// If the settings contradict each other, the name holds a NUL, or the system
    /// refuses the priority.
    pub fn into_factory(self, default_name: &str) -> Result<Box<dyn ThreadFactory>, ConfigError> {
        let Self { name, stack_size, factory, priority } = self;
        let factory: Result<Box<dyn ThreadFactory>, _> = match (factory, &name, stack_size) {
            (Some(_), Some(_), _) => Err(ConfigError::Conflict("thread_factory", "name")),
            (Some(_), _, Some(_)) => Err(ConfigError::Conflict("thread_factory", "stack_size")),
            (Some(factory), None, None) => Ok(factory),
            (None, Some(name), _) if name.contains('\0') => Err(ConfigError::NulInName),
            (None, ..) => {
                let name = name.unwrap_or_else(|| default_name.to_owned());
                Ok(Box::new(move |thread: NewThread| {
                    let mut builder = Builder::new().name(format!("{name}-{}", thread.number));
                    if let Some(bytes) = stack_size {
                        builder = builder.stack_size(bytes);
                    }
                    builder.spawn(|| thread.run())
                }))
            }
        };
        priority.apply_to(factory?)
    }
}

impl fmt::Debug for ThreadSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadSettings")
            .field("name", &self.name)
            .field("stack_size", &self.stack_size)
            .field("has_factory", &self.factory.is_some())
            .field("priority", &self.priority)
            .finish()
    }
}
