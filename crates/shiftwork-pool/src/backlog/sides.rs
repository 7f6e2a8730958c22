//! The backlog's two halves, and what each can do under its own lock alone.

use std::collections::VecDeque;

use shiftwork_blocking_queue::Queue;
use shiftwork_sync::Tick;
use shiftwork_task::internal::{Dispatch, QueueId};
use shiftwork_task::{DropReason, Job};

use super::chunks::Chunks;
use super::custom::CustomQueue;
use super::staleness::{Staleness, Stragglers, expiry};

/// A claimed job, and the reason to drop it instead of running it, if any.
pub(crate) struct Turn {
    pub(crate) job: Job,
    pub(crate) stale: Option<DropReason>,
}

/// The submitters' side.
#[repr(C)] // What `push` touches comes first, in the lock's cache line.
pub(crate) struct Back {
    /// How many jobs have ever come in.
    pub(crate) arrived: u64,
    pub(super) chunks: Chunks,
    pub(super) stragglers: Stragglers,
    /// The limit of the line. It is zero with a custom queue.
    pub(super) capacity: usize,
    pub(super) custom: Option<CustomQueue>,
}

impl Back {
    pub(crate) fn new(capacity: usize, custom: Option<Box<dyn Queue<Job>>>) -> Self {
        let (capacity, stragglers) =
            if custom.is_some() { (0, Stragglers::ALL) } else { (capacity, Stragglers::NONE) };
        let custom = custom.map(CustomQueue::new);
        Self { arrived: 0, chunks: Chunks::default(), stragglers, capacity, custom }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many jobs can be queued, as far as a custom queue says.
    pub(crate) fn most_jobs(&self) -> usize {
        self.custom.as_ref().map_or(self.capacity, |queue| queue.capacity)
    }

    pub(crate) fn is_custom(&self) -> bool {
        self.custom.is_some()
    }

    /// Adds `job` to the line, whatever the capacity.
    #[inline]
    pub(crate) fn push(&mut self, job: Job, id: QueueId) {
        if let Some(task) = job.task() {
            task.enter(id);
            let expires_at = expiry(&job);
            if expires_at != Tick::NEVER {
                self.stragglers.note_arrival(self.arrived, expires_at);
            }
        }
        self.chunks.push(job);
        self.arrived += 1;
    }
}

/// The workers' side.
pub(crate) struct Front {
    pub(super) jobs: VecDeque<Job>,
    /// How many jobs have ever left or turned into husks.
    pub(super) departed: u64,
    pub(super) staleness: Staleness,
}

impl Front {
    pub(crate) fn new(staleness: Staleness) -> Self {
        Self { jobs: VecDeque::new(), departed: 0, staleness }
    }

    /// How many entries can be popped without the submitters' side.
    pub(crate) fn at_hand(&self) -> usize {
        self.jobs.len()
    }

    /// The next job of the workers' chunk.
    #[inline]
    pub(crate) fn pop(&mut self, id: QueueId) -> Option<Turn> {
        loop {
            let job = self.jobs.pop_front()?;
            if !job.is_withdrawn_from(id) {
                self.departed += 1;
                return Some(self.start(job));
            }
        }
    }

    /// The next job of the workers' chunk, if it is a bare closure.
    #[inline]
    pub(crate) fn pop_bare(&mut self) -> Option<Job> {
        let job = self.jobs.pop_front_if(|job| job.task().is_none())?;
        self.departed += 1;
        Some(job)
    }

    /// The clock is read under the lock, so a manual clock cannot move between
    /// taking a job and judging it.
    #[inline]
    pub(crate) fn start(&mut self, mut job: Job) -> Turn {
        job.claim();
        Turn { stale: self.staleness.at_start(&job), job }
    }
}
