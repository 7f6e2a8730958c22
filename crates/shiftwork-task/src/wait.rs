//! Waiting for tasks to finish: help, spin, then sleep on their latches.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use shiftwork_sync::{Deadline, Latch, Parker, spin};

use crate::panic::{Report, contain_and_report};
use crate::task::{Body, Home, Task};

/// About what it costs to sleep and be woken.
const SPIN: Duration = Duration::from_micros(50);

/// A wait this short may have been spent on wake-ups alone: one for each side.
const SHORT_WAIT: Duration = Duration::from_micros(200);

shiftwork_sync::thread_local! {
    static JOIN_PATIENCE: Cell<Patience> = Cell::new(Patience::NONE);
}

/// Whether a thread should spin before it sleeps: only while its waits are
/// short, so that a trickle of work burns no CPU.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    last_wait_was_short: bool,
}

impl Patience {
    /// For a thread that has not waited yet.
    pub const NONE: Self = Self { last_wait_was_short: false };

    /// Whether [`Self::spin`] would poll at all.
    pub fn would_spin(self) -> bool {
        self.last_wait_was_short
    }

    /// Polls `ready` for a while, and says whether it came true.
    #[inline]
    pub fn spin(self, ready: impl FnMut() -> bool) -> bool {
        self.would_spin() && spin::until(SPIN, ready)
    }

    /// Calls `sleep`, and learns from how long it takes.
    pub fn sleep<R>(&mut self, sleep: impl FnOnce() -> R) -> R {
        let started = Instant::now();
        let result = sleep();
        // A model must repeat exactly, so there a thread spins from its first sleep on.
        self.last_wait_was_short = cfg!(shiftwork_loom) || started.elapsed() < SHORT_WAIT;
        result
    }
}

/// A thread that any of some latches can wake.
pub(crate) struct Sleeper<'a, L: Iterator<Item = &'a Latch>> {
    parker: Arc<Parker>,
    waker: Waker,
    latches: L,
}

impl<'a, L: Iterator<Item = &'a Latch> + Clone> Sleeper<'a, L> {
    /// The caller must look at the latches after this, and before it sleeps.
    pub(crate) fn watching(latches: L) -> Self {
        let parker = Arc::<Parker>::default();
        let waker = Waker::from(Arc::clone(&parker));
        latches.clone().for_each(|latch| latch.watch(&waker));
        Self { parker, waker, latches }
    }

    pub(crate) fn sleep_until(&self, deadline: Deadline) {
        self.parker.park_until(deadline);
    }
}

impl<'a, L: Iterator<Item = &'a Latch>> Drop for Sleeper<'a, L> {
    fn drop(&mut self) {
        for latch in &mut self.latches {
            latch.unwatch(&self.waker);
        }
    }
}

/// Wakes whoever watches `latch`, which this thread has set.
#[inline]
pub(crate) fn wake_watchers(latch: &Latch, report: Report<'_>) {
    for waker in latch.take_wakers() {
        contain_and_report(report, || waker.wake());
    }
}

/// Has the announcement of `job`'s end wake `waker`. A plain closure has none.
pub fn wake_when_announced(job: &crate::Job, waker: &Waker) {
    if let Some(task) = crate::job::Dispatch::task(job) {
        task.done.watch(waker);
    }
}

/// Sets `latch`. A waker's panic has nobody to go to but the panic hook.
pub(crate) fn set_and_wake(latch: &Latch) {
    latch.set();
    wake_watchers(latch, &drop);
}

/// Waits until `task` has finished.
pub fn wait_for(task: &Arc<Task>) {
    first_finished(std::iter::once(task), Arc::clone, None);
}

/// Waits for any of `tasks`, and returns its position, or `None` on time-out.
pub(crate) fn first_finished<'a, B: Body + ?Sized + 'a>(
    tasks: impl Iterator<Item = &'a Arc<Task<B>>> + Clone,
    erase: fn(&Arc<Task<B>>) -> Arc<Task>,
    timeout: Option<Duration>,
) -> Option<usize> {
    let finished = || tasks.clone().position(|task| task.done.is_set());
    if let Some(position) = finished() {
        return Some(position);
    }
    // A task may run for any length of time. So a timed wait never helps, and a
    // wait for the first of several helps only if it must.
    let is_single = tasks.clone().nth(1).is_none();
    let may_help = |home: &&dyn Home| home.is_own_thread() && (is_single || home.is_backlogged());
    if timeout.is_none()
        && let Some(position) = tasks.clone().position(|task| {
            task.home().filter(may_help).is_some_and(|home| home.run_if_queued(erase(task)))
        })
    {
        return Some(position);
    }

    let deadline = timeout.map_or(Deadline::NEVER, Deadline::after);
    let mut patience = JOIN_PATIENCE.with(Cell::get);
    if timeout.is_none_or(|timeout| timeout > SPIN) && patience.spin(|| finished().is_some()) {
        return finished();
    }
    let position = patience.sleep(|| {
        let sleeper = Sleeper::watching(tasks.clone().map(|task| &task.done));
        let mut expiring: Vec<_> = tasks.clone().filter(|task| task.can_expire()).collect();
        for home in expiring.iter().filter_map(|task| task.home()) {
            home.clock().add_follower(Arc::<Parker>::downgrade(&sleeper.parker));
        }
        loop {
            let mut wake_at = deadline;
            expiring.retain(|task| {
                erase(task).expire_if_due().inspect(|&due| wake_at = wake_at.min(due)).is_some()
            });
            let position = finished();
            if position.is_some() || deadline.has_passed() {
                return position;
            }
            sleeper.sleep_until(wake_at);
        }
    });
    JOIN_PATIENCE.with(|cell| cell.set(patience));
    position
}
