//! The pool's decisions, as plain functions of its counts.

use std::time::Duration;

use shiftwork_backlog::Opening;
use shiftwork_sync::Tick;
use shiftwork_task::ConfigError;

/// When a pool starts threads beyond its core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Growth {
    /// A task goes to an idle worker; else to a new thread, up to the maximum;
    /// else to the queue. This is Tomcat's rule.
    #[default]
    ThreadsFirst,
    /// Below core, a task starts a thread even if one is idle. Then it goes to
    /// an idle worker or to the queue, and only if that is full to a new thread,
    /// up to the maximum. This is Java's rule.
    ///
    /// An unbounded queue is never full, so **with one the pool never grows
    /// beyond its core**.
    QueueFirst,
    /// Like `ThreadsFirst`, but up to a limit that the pool finds for itself: the fewest
    /// threads that give nearly the best throughput.
    ///
    /// The limit stays between core, which defaults to the number of CPUs, and the
    /// maximum, which defaults to 256. It also rises while tasks wait and none ends.
    /// Threads above a lowered limit end their tasks, and then idle until their keep-alive.
    ///
    /// A pool at its limit with a full queue is full, so its rejection policy decides.
    Adaptive,
}

/// The default maximum of an adaptive pool.
const ADAPTIVE_MAX: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) core: usize,
    pub(crate) max: usize,
    /// How many threads may take tasks. It is `max`, unless the pool is adaptive.
    pub(crate) limit: usize,
    pub(crate) growth: Growth,
    pub(crate) keep_alive: Duration,
    pub(crate) core_timeout: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    /// Workers, without those that rest above the limit.
    pub(crate) threads: usize,
    /// Workers without a job.
    pub(crate) free: usize,
    /// Jobs without a worker that could start. The first `free` of them are promised to the free
    /// workers, and count as running. Only the rest count as queued.
    pub(crate) pending: usize,
    /// Jobs that their lanes keep from starting. They count as queued.
    pub(crate) held: usize,
}

impl Load {
    pub(crate) fn idle(self) -> usize {
        self.free.saturating_sub(self.pending)
    }

    /// The queued jobs that lack nothing but a worker.
    pub(crate) fn unserved(self) -> usize {
        self.pending.saturating_sub(self.free)
    }

    pub(crate) fn queued(self) -> usize {
        self.unserved() + self.held
    }

    pub(crate) fn active(self) -> usize {
        self.threads - self.idle()
    }

    pub(crate) fn has_no_work(self) -> bool {
        self.pending + self.held == 0 && self.free == self.threads
    }
}

/// Where a new job goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    IdleWorker,
    NewThread,
    Queue,
    Nowhere,
}

pub(crate) fn check_size(core: usize, max: usize) -> Result<(), ConfigError> {
    if max == 0 {
        Err(ConfigError::Zero("max_threads"))
    } else if core > max {
        Err(ConfigError::CoreAboveMax { core, max })
    } else {
        Ok(())
    }
}

/// Core and max, with the defaults filled in.
pub(crate) fn size(
    core: Option<usize>,
    max: Option<usize>,
    growth: Growth,
    cpus: usize,
) -> (usize, usize) {
    match (core, max) {
        (Some(core), None) if growth == Growth::Adaptive => (core, core.max(ADAPTIVE_MAX)),
        (Some(core), Some(max)) => (core, max),
        (Some(core), None) => (core, core.max(1)),
        (None, Some(max)) => (max.min(cpus), max),
        (None, None) => size(Some(cpus), None, growth, cpus),
    }
}

impl Limits {
    /// Sets both bounds, and brings the limit within them.
    pub(crate) fn resize(&mut self, core: usize, max: usize) {
        let lowest = if self.growth == Growth::Adaptive { core.max(1) } else { max };
        (self.core, self.max, self.limit) = (core, max, self.limit.clamp(lowest, max));
    }

    /// How many threads the pool starts before it queues anything.
    fn eager_threads(self) -> usize {
        match self.growth {
            Growth::ThreadsFirst | Growth::Adaptive => self.limit,
            // Without a thread, the queue would be stranded.
            Growth::QueueFirst => self.core.max(1),
        }
    }

    fn ignores_idle_workers(self, load: Load) -> bool {
        self.growth == Growth::QueueFirst && load.threads < self.core
    }

    /// These limits for a submitter whose thread has just failed to start.
    pub(crate) fn without_growth(self, load: Load) -> Self {
        Self { core: 0, limit: load.threads, ..self }
    }

    pub(crate) fn admit(self, load: Load, queue_is_full: bool) -> Admission {
        if load.idle() > 0 && !self.ignores_idle_workers(load) {
            Admission::IdleWorker
        } else if load.threads >= self.eager_threads() && !queue_is_full {
            Admission::Queue
        } else if load.threads < self.limit {
            Admission::NewThread
        } else {
            Admission::Nowhere
        }
    }

    /// Like [`Self::admit`], for a job that its lane keeps from starting.
    pub(crate) fn admit_held(queue_is_full: bool) -> Admission {
        if queue_is_full { Admission::Nowhere } else { Admission::Queue }
    }

    /// Where [`Self::admit`] would send jobs without starting a thread, if they have room there.
    #[inline]
    pub(crate) fn opening(self, load: Load) -> Opening {
        if load.threads >= self.eager_threads() {
            Opening::Queue
        } else if self.ignores_idle_workers(load) {
            Opening::Closed
        } else {
            Opening::IdleWorkers
        }
    }

    /// How many threads to start for the queue, which only has any to start after a change:
    /// the limits were raised, or a lane let a job go.
    pub(crate) fn threads_for_backlog(self, load: Load) -> usize {
        self.eager_threads().saturating_sub(load.threads).min(load.unserved())
    }

    /// How many idle workers must stop taking tasks, since the limit was lowered.
    pub(crate) fn idle_above_limit(self, load: Load) -> usize {
        load.threads.saturating_sub(self.limit).min(load.idle())
    }

    /// When a worker that fell idle at `idle_since` retires, if nothing changes.
    pub(crate) fn retirement(self, threads: usize, idle_since: Tick) -> Tick {
        if self.core_timeout || threads > self.core {
            idle_since.after(self.keep_alive)
        } else {
            Tick::NEVER
        }
    }
}

#[cfg(test)]
mod tests;
