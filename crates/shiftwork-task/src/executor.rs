//! What a timer needs from a pool.

use std::sync::Arc;

use crate::{Job, Rejected};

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
}

impl<E: Executor + ?Sized> Executor for &E {
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        (**self).offer(job)
    }
}

impl<E: Executor + ?Sized> Executor for Box<E> {
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        (**self).offer(job)
    }
}

impl<E: Executor + ?Sized> Executor for Arc<E> {
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        (**self).offer(job)
    }
}
