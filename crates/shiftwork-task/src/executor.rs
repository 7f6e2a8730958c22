//! What a timer needs from a pool.

use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use crate::job::Job;
use crate::rejected::Rejected;
use crate::task::Owner;

/// How an [`Executor`] is about to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExecutorEnd {
    /// Its owner has dropped or detached it. Nobody asked for those who feed it to stop.
    Dropped,
    /// It has been told to finish its work, and to take no more.
    ShutDown,
    /// It has been told to give up its work. This may follow either of the others.
    ShutDownNow,
}

/// Something that runs jobs, such as a thread pool.
pub trait Executor: Send + Sync {
    /// Takes `job` if there is room now. It never waits for room, and applies
    /// no rejection policy.
    ///
    /// An accepted job must be run or dropped in the end: either tells whoever
    /// waits for it.
    ///
    /// # Errors
    ///
    /// Gives the job back with [`ShutDown`](crate::RejectReason::ShutDown) if
    /// no job will ever be accepted again, or with
    /// [`Full`](crate::RejectReason::Full) if a later one might be.
    fn offer(&self, job: Job) -> Result<(), Rejected>;

    /// Like [`offer`](Self::offer), but an executor that is full may keep `job`
    /// in its line for room, and return `Pending`. It never blocks.
    ///
    /// It then wakes `left_line` once, when it has accepted or dropped the job.
    /// The default has no line. An executor that wraps a pool should pass this
    /// call on, or a timer has to poll it while it is full.
    ///
    /// # Errors
    ///
    /// As for [`offer`](Self::offer).
    fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
        _ = left_line;
        Poll::Ready(self.offer(job))
    }

    /// Has `watcher`, for as long as it lives, called just before the executor starts to refuse
    /// jobs, so that it can still offer its last ones. If that is past, it is called here and now.
    ///
    /// The default never calls it. An executor that wraps a pool should pass this call on, or
    /// a timer learns of the end only from the first refusal.
    fn watch_end(&self, watcher: Weak<dyn Fn(ExecutorEnd) + Send + Sync>) {
        _ = watcher;
    }

    /// Whether this thread is one of the executor's own, which must not wait for a job that it holds.
    ///
    /// The default is `false`. An executor that wraps a pool should pass this call on.
    fn is_own_thread(&self) -> bool {
        false
    }

    /// The pool that this is, whose workers may take a timer's runs without a job for each.
    /// An executor that wraps a pool is none, and so sees every job.
    #[doc(hidden)]
    fn as_pool(&self) -> Option<&dyn Owner> {
        None
    }
}

macro_rules! pass_on {
    ($($pointer:ty),*) => {$(
        impl<E: Executor + ?Sized> Executor for $pointer {
            fn offer(&self, job: Job) -> Result<(), Rejected> {
                (**self).offer(job)
            }

            fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
                (**self).offer_in_turn(job, left_line)
            }

            fn watch_end(&self, watcher: Weak<dyn Fn(ExecutorEnd) + Send + Sync>) {
                (**self).watch_end(watcher);
            }

            fn is_own_thread(&self) -> bool {
                (**self).is_own_thread()
            }

            fn as_pool(&self) -> Option<&dyn Owner> {
                (**self).as_pool()
            }
        }
    )*};
}

pass_on!(&E, Box<E>, Arc<E>);
