//! The jobs that have been accepted and have no worker yet.
//!
//! They wait in a line: first the workers' chunk in [`Front`], then the chunks
//! in [`Back`]. With a custom queue, the line holds only the jobs promised to
//! free workers, and the custom queue comes after it.
//!
//! A job that is cancelled, or taken back by its joiner, stops counting at once,
//! but leaves a husk. Husks are swept out when they outnumber the jobs, so a
//! cancel takes constant time on average. Dropping a husk runs no user code; any
//! other job that leaves is returned, to be dropped outside the locks.

mod by_priority;
mod chunks;
mod custom;
mod sides;
mod staleness;

use std::mem;

use shiftwork_blocking_queue::PushError;
use shiftwork_sync::Tick;
use shiftwork_task::internal::{Dispatch, QueueId, Task};
use shiftwork_task::{DropReason, Job};

pub(crate) use self::by_priority::ByPriority;
use self::custom::CustomQueue;
pub(crate) use self::sides::{Back, Front, Turn};
pub(crate) use self::staleness::Staleness;
use self::staleness::{Stragglers, expiry};

/// Sweeping fewer husks than this is not worth a pass.
const HARMLESS_HUSKS: usize = 32;

/// Both sides.
pub(crate) struct Backlog<'a> {
    pub(crate) back: &'a mut Back,
    pub(crate) front: &'a mut Front,
    pub(crate) id: QueueId,
}

pub(crate) fn pending(back: &Back, front: &Front) -> usize {
    (back.arrived - front.departed) as usize
}

impl Backlog<'_> {
    fn pending(&self) -> usize {
        pending(self.back, self.front)
    }

    fn line_len(&self) -> usize {
        self.front.jobs.len() + self.back.chunks.len()
    }

    fn husks(&self) -> usize {
        let custom = self.back.custom.as_ref().map_or(0, CustomQueue::len);
        (self.line_len() + custom).saturating_sub(self.pending())
    }

    pub(crate) fn pop(&mut self) -> Option<Turn> {
        let job = self.pop_line().or_else(|| self.pop_custom())?;
        self.count_departure();
        Some(self.front.start(job))
    }

    /// The first job of the line, which still counts as pending.
    fn pop_line(&mut self) -> Option<Job> {
        loop {
            if self.front.jobs.is_empty() {
                self.back.chunks.trade(&mut self.front.jobs);
            }
            let job = self.front.jobs.pop_front()?;
            if !job.is_withdrawn_from(self.id) {
                return Some(job);
            }
        }
    }

    /// The first job of the custom queue, which still counts as pending.
    fn pop_custom(&mut self) -> Option<Job> {
        let queue = self.back.custom.as_mut()?;
        std::iter::from_fn(|| queue.pop()).find(|job| !job.is_withdrawn_from(self.id))
    }

    /// After a pop that found nothing: forgets the jobs that a faulty custom
    /// queue has lost or withholds, so that no worker waits for them.
    pub(crate) fn write_off(&mut self) -> Vec<Job> {
        if self.pending() == 0 {
            return Vec::new();
        }
        let withheld = self.drain_after(0);
        self.front.departed = self.back.arrived;
        withheld
    }

    /// Moves jobs from the custom queue to the line, until each of the `free`
    /// workers has been promised one.
    pub(crate) fn promise(&mut self, free: usize) {
        while self.back.is_custom()
            && self.line_len() < free.min(self.pending())
            && let Some(job) = self.pop_custom()
        {
            self.back.chunks.push(job);
        }
    }

    /// Queues `job` behind the `free` promised ones, if there is room.
    pub(crate) fn try_push(&mut self, job: Job, free: usize) -> Result<(), PushError<Job>> {
        if !self.back.is_custom() {
            if self.pending() >= free.saturating_add(self.back.capacity) {
                return Err(PushError::Full(job));
            }
            self.back.push(job, self.id);
            return Ok(());
        }
        match self.push_custom(job, CustomQueue::try_push) {
            Err(PushError::Full(job)) if self.husks() > 0 => {
                self.remove_if(|_| false);
                self.push_custom(job, CustomQueue::try_push)
            }
            result => result,
        }
    }

    /// Queues `job`, and returns what had to leave for it. Promised jobs stay.
    pub(crate) fn push_evicting(
        &mut self,
        job: Job,
        free: usize,
    ) -> Result<Vec<Job>, PushError<Job>> {
        let mut evicted = if self.back.is_custom() {
            self.push_custom(job, CustomQueue::push_evicting)?
        } else if self.pending() > free {
            let promised = self.set_aside(free);
            let oldest = self.pop_line();
            self.put_back(promised);
            self.back.push(job, self.id);
            Vec::from_iter(oldest)
        } else {
            return Err(PushError::Full(job));
        };
        evicted.retain(|job| !job.is_withdrawn_from(self.id));
        self.release(&evicted);
        Ok(evicted)
    }

    fn push_custom<R>(
        &mut self,
        job: Job,
        push: impl FnOnce(&CustomQueue, Job) -> Result<R, PushError<Job>>,
    ) -> Result<R, PushError<Job>> {
        let Some(queue) = &self.back.custom else { return Err(PushError::Full(job)) };
        let (task, expires_at) = (job.task().cloned(), expiry(&job));
        let pushed = push(queue, job)?;
        task.inspect(|task| task.enter(self.id));
        self.back.stragglers.note(expires_at);
        self.back.arrived += 1;
        Ok(pushed)
    }

    /// Wins the claim of `task` and frees its slot, if it is here.
    pub(crate) fn withdraw(&mut self, task: &Task) -> bool {
        if !task.withdraw_from(self.id) {
            return false;
        }
        self.count_departure();
        if let Some(queue) = &mut self.back.custom {
            queue.has_shrunk = true;
            // `promise` goes by the line's length, which is at most one per worker.
            self.filter_line(&mut |_| false);
        }
        if self.husks() > self.pending().max(HARMLESS_HUSKS) {
            self.remove_if(|_| false);
        }
        true
    }

    /// Takes out the jobs that have waited too long.
    pub(crate) fn take_stale(&mut self) -> Vec<(Job, DropReason)> {
        let mut stale = Vec::new();
        while let Some(job) = self.pop_line() {
            let Some(reason) = self.front.staleness.in_queue(&job) else {
                self.front.jobs.push_front(job);
                break;
            };
            self.release([&job]);
            stale.push((job, reason));
        }
        let first_expiry = self.back.stragglers.first_expiry;
        if stale.is_empty() && first_expiry != Tick::NEVER {
            let now = self.front.staleness.now();
            if now >= first_expiry {
                stale.extend(
                    self.take_expired(now).into_iter().map(|job| (job, DropReason::Expired)),
                );
            }
        }
        stale
    }

    fn take_expired(&mut self, now: Tick) -> Vec<Job> {
        let mut stragglers = if self.back.is_custom() { Stragglers::ALL } else { Stragglers::NONE };
        let expired = self.remove_if(|job| {
            let expires_at = expiry(job);
            if expires_at > now {
                stragglers.note(expires_at);
            }
            expires_at <= now
        });
        self.back.stragglers = stragglers.resuming_at(self.back.arrived);
        expired
    }

    /// Takes out all jobs but the first `promised`, in queue order.
    pub(crate) fn drain_after(&mut self, promised: usize) -> Vec<Job> {
        self.promise(promised);
        let promised = self.set_aside(promised);
        let rest = self.remove_if(|_| true);
        self.put_back(promised);
        rest
    }

    /// Puts a job that was accepted earlier at the head of the line.
    pub(crate) fn push_first(&mut self, job: Job) {
        job.task().inspect(|task| task.enter(self.id));
        self.front.jobs.push_front(job);
        self.back.arrived += 1;
    }

    /// Whether a job that the custom queue refused might fit now.
    pub(crate) fn take_custom_shrank(&mut self) -> bool {
        self.back.custom.as_mut().is_some_and(|queue| mem::take(&mut queue.has_shrunk))
    }

    /// Takes out the jobs that `picks`, in queue order, and drops all husks.
    fn remove_if(&mut self, mut picks: impl FnMut(&Job) -> bool) -> Vec<Job> {
        let mut removed = self.filter_line(&mut picks);
        if let Some(queue) = &mut self.back.custom {
            let is_husk = |job: &Job| job.is_withdrawn_from(self.id);
            let taken = queue.remove_if(|job| is_husk(job) || picks(job));
            removed.extend(taken.into_iter().filter(|job| !is_husk(job)));
        }
        self.release(&removed);
        removed
    }

    fn filter_line(&mut self, picks: &mut impl FnMut(&Job) -> bool) -> Vec<Job> {
        let line = mem::take(&mut self.front.jobs).into_iter().chain(self.back.chunks.take_all());
        let mut removed = Vec::new();
        for job in line.filter(|job| !job.is_withdrawn_from(self.id)) {
            if picks(&job) { removed.push(job) } else { self.back.chunks.push(job) }
        }
        removed
    }

    fn set_aside(&mut self, count: usize) -> Vec<Job> {
        std::iter::from_fn(|| self.pop_line()).take(count).collect()
    }

    fn put_back(&mut self, first_jobs: Vec<Job>) {
        first_jobs.into_iter().rev().for_each(|job| self.front.jobs.push_front(job));
    }

    /// Counts `jobs` out, without claiming them.
    fn release<'j>(&mut self, jobs: impl IntoIterator<Item = &'j Job>) {
        for job in jobs {
            job.task().inspect(|task| task.leave(self.id));
            self.count_departure();
        }
    }

    /// A job that was written off may still turn up.
    fn count_departure(&mut self) {
        self.front.departed = self.back.arrived.min(self.front.departed + 1);
    }
}
