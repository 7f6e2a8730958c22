//! A pool's counts.

use std::time::Duration;

use shiftwork_task::internal::Ending;
use shiftwork_task::{DropReason, Outcome, Percentiles};

/// A pool's counts at one moment.
///
/// While no call on the pool is under way, they add up exactly:
///
/// ```text
/// threads   = idle + active = threads_started - threads_retired
/// submitted = queued + active + completed + panicked + rejected
///           + cancelled + discarded + evicted + expired + shed + returned
/// ```
///
/// A thread that is just starting or leaving may be missing from
/// `threads_started` or `threads_retired` for a moment. A task is counted by the
/// time its handle resolves, unless it was cancelled on its way to a new thread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PoolStats {
    /// Worker threads.
    pub threads: usize,
    /// Workers that have no task.
    pub idle: usize,
    /// Workers that are running a task, or are being woken for one.
    pub active: usize,
    /// Tasks that wait for a worker.
    pub queued: usize,
    /// The most threads there have been at once.
    pub peak_threads: usize,
    /// The current setting.
    pub core_threads: usize,
    /// The current setting.
    pub max_threads: usize,
    /// How many tasks the workers may run at once: `max_threads`, or what
    /// [`Growth::Adaptive`](crate::Growth::Adaptive) has chosen.
    pub thread_limit: usize,
    /// The current setting, or a custom queue's own. `None` means no limit.
    pub queue_capacity: Option<usize>,
    /// Threads, futures, maps and timers that wait for room. Their tasks do not count
    /// as submitted yet.
    pub waiting_for_room: usize,
    /// How long the task that was queued first has waited, or zero if none is queued. It is
    /// known on a pool with timings, a start deadline or shedding.
    pub oldest_queued: Option<Duration>,
    /// Tasks submitted, whether accepted or not.
    pub submitted: u64,
    /// Tasks that returned, on a worker or on their caller.
    pub completed: u64,
    /// Those of them that called [`mark_failed`](crate::mark_failed).
    pub failed: u64,
    /// Tasks that panicked.
    pub panicked: u64,
    /// Tasks that were refused.
    pub rejected: u64,
    /// Tasks cancelled before they started.
    pub cancelled: u64,
    /// Tasks that the rejection policy dropped or sent elsewhere.
    pub discarded: u64,
    /// Tasks pushed out of the full queue.
    pub evicted: u64,
    /// Tasks that passed their start deadline.
    pub expired: u64,
    /// Tasks shed under overload.
    pub shed: u64,
    /// Tasks that `shutdown_now` took out of the queue.
    pub returned: u64,
    /// Threads started.
    pub threads_started: u64,
    /// Threads that have left, for any reason.
    pub threads_retired: u64,
    /// Threads that could not be started.
    pub failed_starts: u64,
    /// From submission to start, with [`timings`](crate::PoolBuilder::timings) on.
    pub queue_wait: Option<Percentiles>,
    /// From start to end, with [`timings`](crate::PoolBuilder::timings) on.
    pub run_time: Option<Percentiles>,
}

impl PoolStats {
    /// What a pool that has ended still adds to the metrics of its label.
    pub(crate) fn without_limits(self) -> Self {
        let queue_capacity = Some(0);
        Self {
            core_threads: 0,
            max_threads: 0,
            thread_limit: 0,
            peak_threads: 0,
            queue_capacity,
            ..self
        }
    }
}

/// The ways in which a task can end, as the counts tell them apart.
enum Way {
    Succeeded,
    Failed,
    Panicked,
    Rejected,
    Cancelled,
    Discarded,
    Evicted,
    Expired,
    Shed,
    Returned,
}

/// How many tasks have ended in each way.
#[derive(Clone, Copy, Default)]
pub(crate) struct Endings([u64; Way::Returned as usize + 1]);

impl Endings {
    #[inline]
    pub(crate) fn count(&mut self, ending: Ending) {
        let way = match ending {
            Ending::Ran(Outcome::Completed) => Way::Succeeded,
            Ending::Ran(Outcome::Failed) => Way::Failed,
            Ending::Ran(_) => Way::Panicked,
            Ending::Dropped(DropReason::Rejected(_)) => Way::Rejected,
            Ending::Dropped(DropReason::Cancelled) => Way::Cancelled,
            Ending::Dropped(DropReason::Evicted) => Way::Evicted,
            Ending::Dropped(DropReason::Expired) => Way::Expired,
            Ending::Dropped(DropReason::Shed) => Way::Shed,
            Ending::Dropped(DropReason::ShutDown) => Way::Returned,
            Ending::Dropped(_) => Way::Discarded,
        };
        self.0[way as usize] += 1;
    }

    pub(crate) fn add_successes(&mut self, tasks: u64) {
        self.0[Way::Succeeded as usize] += tasks;
    }

    fn of(&self, way: Way) -> u64 {
        self.0[way as usize]
    }

    pub(crate) fn successes(&self) -> u64 {
        self.of(Way::Succeeded)
    }

    /// How many tasks have run.
    pub(crate) fn runs(&self) -> u64 {
        self.successes() + self.of(Way::Failed) + self.of(Way::Panicked)
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Stats with nothing but these counts.
    pub(crate) fn into_stats(self) -> PoolStats {
        PoolStats {
            completed: self.successes() + self.of(Way::Failed),
            failed: self.of(Way::Failed),
            panicked: self.of(Way::Panicked),
            rejected: self.of(Way::Rejected),
            cancelled: self.of(Way::Cancelled),
            discarded: self.of(Way::Discarded),
            evicted: self.of(Way::Evicted),
            expired: self.of(Way::Expired),
            shed: self.of(Way::Shed),
            returned: self.of(Way::Returned),
            ..PoolStats::default()
        }
    }
}
