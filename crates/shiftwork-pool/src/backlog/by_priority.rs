//! The queue of a pool with priorities.

use std::cmp::Ordering;

use shiftwork_blocking_queue::{PopError, PriorityQueue, PushError, Queue};
use shiftwork_task::Job;

pub(crate) struct ByPriority(PriorityQueue<Ranked>);

/// The priority is copied out so that a comparison follows no pointer.
struct Ranked {
    priority: i32,
    job: Job,
}

impl ByPriority {
    /// `None` for a capacity of zero, where no job ever waits to be ordered.
    pub(crate) fn new(capacity: Option<usize>) -> Option<Self> {
        match capacity {
            None => Some(Self(PriorityQueue::unbounded())),
            Some(capacity) => PriorityQueue::try_bounded(capacity).ok().map(Self),
        }
    }
}

impl Queue<Job> for ByPriority {
    fn try_push(&self, job: Job) -> Result<(), PushError<Job>> {
        self.0.try_push(Ranked::new(job)).map_err(|error| error.map(Ranked::into_job))
    }

    fn try_pop(&self) -> Result<Job, PopError> {
        self.0.try_pop().map(Ranked::into_job)
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn capacity(&self) -> Option<usize> {
        self.0.capacity()
    }

    fn remove_if(&self, predicate: &mut dyn FnMut(&Job) -> bool) -> Vec<Job> {
        jobs(self.0.remove_if(&mut |ranked| predicate(&ranked.job)))
    }

    fn push_evicting(&self, job: Job) -> Result<Vec<Job>, PushError<Job>> {
        self.0
            .push_evicting(Ranked::new(job))
            .map(jobs)
            .map_err(|error| error.map(Ranked::into_job))
    }
}

fn jobs(ranked: Vec<Ranked>) -> Vec<Job> {
    ranked.into_iter().map(Ranked::into_job).collect()
}

impl Ranked {
    fn new(job: Job) -> Self {
        Self { priority: job.info().priority(), job }
    }

    fn into_job(self) -> Job {
        self.job
    }
}

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        self.priority.cmp(&other.priority)
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.priority == other.priority
    }
}

impl Eq for Ranked {}
