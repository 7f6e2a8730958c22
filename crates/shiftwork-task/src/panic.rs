//! Catching panics, and getting rid of their payloads safely.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::panic::{self, AssertUnwindSafe, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use shiftwork_sync::{Mutex, drop_payload};

use crate::info::{Ending, Outcome};
use crate::task::Finished;
use crate::until_end::UntilEnd;

type Payload = Box<dyn Any + Send>;

/// Where a panic goes when no handle can take it.
pub type Report<'a> = &'a dyn Fn(Panic);

/// A panic that was caught.
///
/// Dropping it is harmless even if the payload's own destructor panics.
pub struct Panic(Box<Caught>);

struct Caught {
    message: Option<String>,
    task_name: Option<String>,
    /// The mutex only makes the payload `Sync`.
    payload: Mutex<Payload>,
}

impl Panic {
    #[cold]
    fn new(payload: Payload) -> Self {
        let message = match payload.downcast_ref::<&str>() {
            Some(text) => Some((*text).to_owned()),
            None => payload.downcast_ref::<String>().cloned(),
        };
        Self(Box::new(Caught { message, task_name: None, payload: Mutex::new(payload) }))
    }

    pub(crate) fn in_task(mut self, name: Option<&str>) -> Self {
        self.0.task_name = self.0.task_name.take().or_else(|| name.map(str::to_owned));
        self
    }

    /// The text given to `panic!`, unless the payload is of another type.
    #[must_use]
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// The name of the task that panicked, if it has one.
    #[must_use]
    pub fn task_name(&self) -> Option<&str> {
        self.0.task_name.as_deref()
    }

    /// The value that the panic carried.
    #[must_use]
    pub fn into_payload(mut self) -> Box<dyn Any + Send> {
        self.0.take_payload()
    }

    /// Continues the panic on the current thread.
    pub fn resume(self) -> ! {
        panic::resume_unwind(self.into_payload())
    }
}

impl Caught {
    fn take_payload(&mut self) -> Payload {
        std::mem::replace(self.payload.get_mut(), Box::new(()))
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        drop_payload(self.take_payload());
    }
}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Panic")
            .field("message", &self.message())
            .field("task_name", &self.task_name())
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task_name() {
            Some(name) => write!(f, "task {name:?} panicked")?,
            None => f.write_str("a task panicked")?,
        }
        self.message().map_or(Ok(()), |message| write!(f, ": {message}"))
    }
}

impl Error for Panic {}

// The payload can only be reached by value.
impl UnwindSafe for Panic {}
impl RefUnwindSafe for Panic {}

/// Calls user code.
///
/// # Errors
///
/// If it panics.
#[inline]
pub fn contain<R>(user_code: impl FnOnce() -> R) -> Result<R, Panic> {
    panic::catch_unwind(AssertUnwindSafe(user_code)).map_err(Panic::new)
}

/// Calls user code, and reports it if it panics.
#[inline]
pub fn contain_and_report(report: Report<'_>, user_code: impl FnOnce()) {
    if let Err(panic) = contain(user_code) {
        report(panic);
    }
}

/// Names the task in which `panic` happened, for work that runs outside a job.
pub fn with_task_name(panic: Panic, name: Option<&str>) -> Panic {
    panic.in_task(name)
}

/// Where a pool or a timer sends every panic that no handle takes.
#[derive(Default)]
pub struct PanicHandler(Option<UntilEnd<dyn Fn(Panic) + Send + Sync>>);

impl PanicHandler {
    /// One that calls `handler`. The default does nothing, since the process's
    /// panic hook has already shown the panic.
    pub fn new(handler: impl Fn(Panic) + Send + Sync + 'static) -> Self {
        Self(Some(UntilEnd::new(Arc::new(handler))))
    }

    /// Passes `panic` on. It never unwinds, and no lock may be held.
    #[cold]
    pub fn report(&self, panic: Panic) {
        if let Some(handler) = self.0.as_ref().and_then(UntilEnd::get) {
            _ = contain(|| handler(panic));
            _ = contain(|| drop(handler));
        }
    }

    /// Keeps the handler, even past [`release`](Self::release), until the result is dropped.
    pub fn keep(&self) -> impl Send + Sync + use<> {
        self.0.as_ref().and_then(UntilEnd::get)
    }

    /// Keeps the handler for a task that has panicked, whose handle may go at any later time.
    #[inline]
    pub fn outlast(&self, finished: &Finished) {
        if finished.ending == Ending::Ran(Outcome::Panicked) && self.0.is_some() {
            finished.keep_with_task(Box::new(self.keep()));
        }
    }

    /// Lets go of the handler, once its pool or timer has terminated. It never unwinds.
    pub fn release(&self) {
        if let Some(handler) = &self.0 {
            _ = contain(|| handler.release());
        }
    }

    /// Calls user code, and reports it if it panics.
    #[inline]
    pub fn guard(&self, user_code: impl FnOnce()) {
        contain_and_report(&|panic| self.report(panic), user_code);
    }
}

impl fmt::Debug for PanicHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PanicHandler").finish_non_exhaustive()
    }
}
