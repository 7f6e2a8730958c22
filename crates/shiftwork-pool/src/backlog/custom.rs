//! A user's queue, kept from unwinding through the pool.

use shiftwork_blocking_queue::{PushError, Queue};
use shiftwork_task::Job;
use shiftwork_task::internal::contain;

/// A panic in a push reaches the submitter, who has changed nothing yet. In any
/// other call it would break off a worker, a cancel or a scope, so it counts as
/// finding nothing.
pub(super) struct CustomQueue {
    queue: Box<dyn Queue<Job>>,
    pub(super) capacity: usize,
    /// Whether something has left since this was last cleared.
    pub(super) has_shrunk: bool,
}

impl CustomQueue {
    pub(super) fn new(queue: Box<dyn Queue<Job>>) -> Self {
        Self { capacity: queue.capacity().unwrap_or(usize::MAX), queue, has_shrunk: false }
    }

    pub(super) fn len(&self) -> usize {
        contain(|| self.queue.len()).unwrap_or(0)
    }

    pub(super) fn try_push(&self, job: Job) -> Result<(), PushError<Job>> {
        self.queue.try_push(job)
    }

    pub(super) fn push_evicting(&self, job: Job) -> Result<Vec<Job>, PushError<Job>> {
        self.queue.push_evicting(job)
    }

    pub(super) fn pop(&mut self) -> Option<Job> {
        let job = contain(|| self.queue.try_pop()).ok()?.ok()?;
        self.has_shrunk = true;
        Some(job)
    }

    pub(super) fn remove_if(&mut self, mut picks: impl FnMut(&Job) -> bool) -> Vec<Job> {
        let removed = contain(|| self.queue.remove_if(&mut picks)).unwrap_or_default();
        self.has_shrunk |= !removed.is_empty();
        removed
    }
}
