//! How a thread waits: it helps if it may, spins if that has paid, and then sleeps.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use shiftwork_sync::{Deadline, Parker, WakerKey, spin};

use crate::task::{Help, Need, Owner, Task};

/// About what it costs to sleep and be woken.
const SPIN: Duration = Duration::from_micros(50);

/// A wait this short may have been spent on wake-ups alone: one for each side.
const SHORT_WAIT: Duration = Duration::from_micros(200);

pub(crate) const ENDLESS_WAIT: &str = "a task cannot wait for a later task of its own serial lane, \
    or for another task of the timer whose thread it is on: that starts only after it";

shiftwork_sync::thread_local! {
    static HABIT: Cell<SpinHabit> = Cell::new(SpinHabit::NEW);
}

/// Whether a thread should spin before it sleeps: only while its waits are
/// short, so that a trickle of work burns no CPU.
#[derive(Clone, Copy, Debug)]
pub struct SpinHabit {
    last_wait_was_short: bool,
}

impl SpinHabit {
    /// For a thread that has not waited yet.
    pub const NEW: Self = Self { last_wait_was_short: false };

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

/// Blocks until `is_ready`, for at most `timeout`, and says whether it came true.
///
/// Before each sleep it calls `prepare`, which has the waker woken when `is_ready`
/// may have changed, and returns when to be called again in any case.
pub fn block_until(
    timeout: Option<Duration>,
    mut is_ready: impl FnMut() -> bool,
    mut prepare: impl FnMut(&Waker) -> Deadline,
) -> bool {
    let deadline = timeout.map_or(Deadline::NEVER, Deadline::after);
    let mut habit = HABIT.with(Cell::get);
    if timeout.is_none_or(|timeout| timeout > SPIN) && habit.spin(&mut is_ready) {
        return true;
    }
    let came_true = habit.sleep(|| {
        let parker = Arc::<Parker>::default();
        let waker = Waker::from(Arc::clone(&parker));
        loop {
            let look_again = prepare(&waker);
            if is_ready() {
                return true;
            }
            if deadline.has_passed() {
                return false;
            }
            parker.park_until(deadline.min(look_again));
        }
    });
    HABIT.with(|cell| cell.set(habit));
    came_true
}

/// A waker's registration for a task's end. Dropping it takes the waker back.
#[derive(Debug)]
pub struct EndWatch<'a>(&'a Task, Option<WakerKey>);

impl<'a> EndWatch<'a> {
    /// The caller must look at the task after this, and before it sleeps.
    pub fn new(task: &'a Task, waker: &Waker) -> Self {
        Self(task, task.watch(waker))
    }
}

impl Drop for EndWatch<'_> {
    fn drop(&mut self) {
        drop(self.1.and_then(|key| self.0.unwatch(key)));
    }
}

/// Offers to run `task` on this thread. See [`Owner::help`](crate::task::Owner::help).
#[inline]
pub fn help(task: &Arc<Task>, need: Need, ask_again: Option<&Waker>) -> Help {
    let moved_to = task.moved_to();
    let Some(host) = moved_to.as_deref().or(task.owner()) else { return Help::NotNeeded };
    host.help(task, need, ask_again)
}

/// Ends `task` if it can no longer start, for a thread that waits for it. Returns when to look again.
pub fn expire_overdue(task: &Arc<Task>) -> Deadline {
    // Whoever set its token would end it, but may be this very thread, in a callback.
    if !task.is_claimed() && task.is_called_off() {
        task.cancel();
    }
    task.moved_to().as_deref().or(task.owner()).map_or(Deadline::NEVER, Owner::expire_overdue)
}

/// Waits until `task` has ended, and runs it if it may.
#[inline]
pub fn wait_for(task: &Arc<Task>) {
    // Joins can nest deeply, so the way to running a task in place has few frames.
    if !task.has_ended() && help(task, Need::ThisTask, None) != Help::Given {
        sleep_for_any(std::iter::once(task), None);
    }
}

/// Waits for any of `tasks`, and returns its position.
pub(crate) fn wait_for_any<'a>(
    tasks: impl Iterator<Item = &'a Arc<Task>> + Clone,
) -> Option<usize> {
    let need = need_of(&tasks);
    first_ended(&tasks)
        .or_else(|| tasks.clone().position(|task| help(task, need, None) == Help::Given))
        .or_else(|| sleep_for_any(tasks, None))
}

/// Waits for any of `tasks`, and returns its position, or `None` on time-out.
///
/// A task may run for any length of time, so a timed wait never helps.
#[inline(never)]
pub(crate) fn sleep_for_any<'a>(
    tasks: impl Iterator<Item = &'a Arc<Task>> + Clone,
    timeout: Option<Duration>,
) -> Option<usize> {
    let (need, mut watches) = (need_of(&tasks), None);
    let prepare = |waker: &Waker| {
        watches.get_or_insert_with(|| {
            let mut watches = tasks.clone().map(|task| EndWatch::new(task, waker));
            // One task needs no allocation.
            (watches.next(), Vec::from_iter(watches))
        });
        if timeout.is_none() && (need == Need::ThisTask || first_ended(&tasks).is_none()) {
            let mut answers = tasks.clone().map(|task| help(task, need, Some(waker)));
            let mut can_end = false;
            answers.any(|answer| {
                can_end |= answer != Help::Never;
                answer == Help::Given
            });
            assert!(can_end, "{ENDLESS_WAIT}");
        }
        tasks.clone().map(expire_overdue).min().unwrap_or(Deadline::NEVER)
    };
    let mut position = None;
    let is_ready = || {
        position = first_ended(&tasks);
        position.is_some()
    };
    block_until(timeout, is_ready, prepare);
    position
}

fn first_ended<'a>(tasks: &(impl Iterator<Item = &'a Arc<Task>> + Clone)) -> Option<usize> {
    tasks.clone().position(|task| task.has_ended())
}

fn need_of(tasks: &(impl Iterator + Clone)) -> Need {
    if tasks.clone().nth(1).is_none() { Need::ThisTask } else { Need::AnyTask }
}
