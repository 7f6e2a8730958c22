//! The limits that the watch enforces on tasks that run, and on futures that wait for room.

use std::sync::Arc;
use std::time::Duration;

use shiftwork_backlog::Stage;
use shiftwork_delay_heap::Key;
use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::{Deadline, Tick};
use shiftwork_task::internal::{Task, current_task};
use shiftwork_task::{CancelReason, RejectReason};

use crate::engine::admission::PlaceInLine;
use crate::engine::{Engine, Errand, Locked};

/// How long a task with a run limit waits for a watch that fails to start, and how often it tries.
const WAIT_FOR_WATCH: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) enum Alarm {
    RunLimit(Arc<Task>),
    WaitLimit(PlaceInLine),
}

/// An alarm that has been set. [`lift`] must follow.
#[must_use]
pub(crate) struct AlarmKey(Key);

fn set(engine: &Engine, limit: Duration, alarm: Alarm) -> Option<AlarmKey> {
    let due = engine.config.clock.now().after(limit);
    let insert = |locked: &mut Locked<'_>| AlarmKey(locked.state.alarms.insert(due.0, alarm));
    (due != Tick::NEVER).then(|| engine.change(insert))
}

pub(crate) fn lift(engine: &Engine, AlarmKey(key): AlarmKey) {
    engine.change(|locked| {
        let lifted = locked.state.alarms.remove(key);
        if locked.load().has_no_work() {
            locked.let_watch_retire();
        }
        lifted
    });
}

/// Has the waiter at `place` refused if it still stands there after `limit`.
pub(crate) fn limit_wait(engine: &Engine, place: PlaceInLine, limit: Duration) -> Option<AlarmKey> {
    (limit != Duration::MAX).then(|| set(engine, limit, Alarm::WaitLimit(place)))?
}

/// The limit of the task that is running on this thread. Dropping it lifts that.
pub(crate) struct RunLimit<'a> {
    engine: &'a Engine,
    key: Option<AlarmKey>,
}

impl<'a> RunLimit<'a> {
    pub(crate) fn start(engine: &'a Engine, limit: Duration) -> Option<Self> {
        let task = current_task()?;
        if limit.is_zero() {
            let report = |panic| engine.observers.panics.report(panic);
            task.raise_token(CancelReason::RunLimit).wake(&report);
            return None;
        }
        let key = set(engine, limit, Alarm::RunLimit(task))?;
        if engine.lacks_watch.load(Relaxed) {
            await_watch(engine, key.0, limit);
        }
        Some(Self { engine, key: Some(key) })
    }
}

/// Once the task runs, there may be no thread left to try again. Its limit counts from then.
#[cold]
fn await_watch(engine: &Engine, key: Key, limit: Duration) {
    let deadline = Deadline::after(WAIT_FOR_WATCH);
    let mut has_watch = false;
    while !has_watch && !deadline.has_passed() {
        engine.pause(RETRY_INTERVAL);
        engine.change(|locked| {
            locked.state.alarms.reschedule(key, locked.now.get().after(limit).0);
            locked.state.watch.try_again_now();
        });
        has_watch = !engine.lacks_watch.load(Relaxed);
    }
}

impl Drop for RunLimit<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key.take() {
            lift(self.engine, key);
        }
    }
}

impl Locked<'_> {
    #[inline]
    pub(crate) fn next_alarm(&self) -> Tick {
        self.state.alarms.next_due().map_or(Tick::NEVER, Tick)
    }

    pub(crate) fn sound_alarms(&mut self) {
        while let Some(alarm) = self.state.alarms.pop_due(self.now.get().0) {
            match alarm {
                Alarm::RunLimit(task) => {
                    let cancelled = task.raise_token(CancelReason::RunLimit);
                    self.errands.extend(cancelled.into_iter().map(Errand::WakeCancelled));
                }
                // Its future holds the answer too, so no waker goes under the locks.
                Alarm::WaitLimit(PlaceInLine { place, .. }) => {
                    if let Some(waiter) = self.backlog().remove(place, Some(Stage::Waiting)) {
                        self.refuse_waiter(waiter, RejectReason::TimedOut, None);
                    }
                }
            }
        }
    }
}
