//! A lower priority for the threads of one pool or timer, and for no others.
//!
//! Each system's module has the same three parts: `check` asks whether a priority may be set,
//! a `Lowering` is prepared before a thread starts and applied on it, and `at_usual_priority`
//! keeps a lowered thread from passing its priority on.

use std::io::{self, Write};

use shiftwork_sync::thread::JoinHandle;

use super::{NewThread, ThreadFactory};
use crate::error::ConfigError;

#[cfg_attr(
    all(not(shiftwork_loom), any(target_os = "linux", target_os = "android")),
    path = "linux.rs"
)]
#[cfg_attr(all(not(shiftwork_loom), target_vendor = "apple"), path = "apple.rs")]
#[cfg_attr(all(not(shiftwork_loom), windows), path = "windows.rs")]
#[cfg_attr(
    any(
        shiftwork_loom,
        not(any(target_os = "linux", target_os = "android", target_vendor = "apple", windows))
    ),
    path = "unsupported.rs"
)]
mod system;

/// How the system schedules the threads of a pool or timer, beside the program's other threads.
///
/// It is not passed on: the threads of other pools and timers have the usual priority, even if a
/// background task causes them to start. A thread that a task starts by other means is the
/// system's affair, and on Linux inherits the task's priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ThreadPriority {
    /// What the system gives a new thread.
    #[default]
    Normal,
    /// The threads give way to others that want the CPU, but are not starved.
    ///
    /// | System | Setting |
    /// |---|---|
    /// | Linux, Android | A nice value 10 above the usual one |
    /// | Apple's | The QoS class *utility* |
    /// | Windows | `THREAD_PRIORITY_BELOW_NORMAL` |
    ///
    /// On any other system, or in a sandbox that forbids it, `build` fails with
    /// [`ConfigError::PriorityRefused`]. A later refusal is a failure to start the thread.
    ///
    /// Linux lets no thread take its priority back. So while there are background threads, one
    /// more thread sleeps at the usual priority, to start threads on their behalf.
    Background,
}

impl ThreadPriority {
    /// Has the threads of `factory` take this priority before they do their work.
    pub(super) fn apply_to(
        self,
        factory: Box<dyn ThreadFactory>,
    ) -> Result<Box<dyn ThreadFactory>, ConfigError> {
        match self {
            Self::Normal => Ok(factory),
            Self::Background => {
                system::check().map_err(|error| ConfigError::PriorityRefused(error.kind()))?;
                Ok(Box::new(move |thread| spawn_lowered(&*factory, thread)))
            }
        }
    }
}

/// Calls `work` so that the threads which it starts have the usual priority.
///
/// That is a plain call, but on a background thread of Linux. There `work` runs on another
/// thread while this one waits, so whatever a factory must find in thread-locals is set inside it.
///
/// # Errors
///
/// If `work` fails, or that other thread cannot start.
pub fn at_usual_priority<R: Send>(work: impl FnOnce() -> io::Result<R> + Send) -> io::Result<R> {
    system::at_usual_priority(work)
}

fn spawn_lowered(factory: &dyn ThreadFactory, thread: NewThread) -> io::Result<JoinHandle<()>> {
    // The new thread inherits this one's sandbox. Asking here gives the caller the cause.
    system::check().map_err(refusal)?;
    let (lowering, work) = (system::Lowering::prepare()?, thread.body);
    let body = Box::new(move || match lowering.apply() {
        Ok(()) => work(),
        // Dropping `work` reports a failed start, but has no way to carry the cause.
        Err(error) => _ = writeln!(io::stderr(), "shiftwork: {}", refusal(error)),
    });
    factory.spawn(NewThread { body, ..thread })
}

fn refusal(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("the system refused `thread_priority`: {cause}"))
}
