//! The running tasks whose tokens the watch sets when their time is up.

use std::time::Duration;

use shiftwork_delay_heap::Key;
use shiftwork_sync::Tick;
use shiftwork_task::internal::current_task;

use super::errand::Errand;
use super::{Engine, Locked};

/// The limit of the task that is running on this thread. Dropping it lifts that.
pub(crate) struct RunLimit<'a> {
    engine: &'a Engine,
    key: Key,
}

impl<'a> RunLimit<'a> {
    pub(crate) fn start(engine: &'a Engine, limit: Duration) -> Option<Self> {
        let (task, due) = (current_task()?, engine.config.clock.now().after(limit));
        if limit.is_zero() {
            task.set_token();
            return None;
        }
        let insert = |locked: &mut Locked<'_>| locked.state.run_limits.insert(due.0, task);
        (due != Tick::NEVER).then(|| Self { engine, key: engine.change(insert) })
    }
}

impl Drop for RunLimit<'_> {
    fn drop(&mut self) {
        self.engine.change(|locked| locked.state.run_limits.remove(self.key));
    }
}

impl Locked<'_> {
    #[inline]
    pub(super) fn next_run_limit(&self) -> Tick {
        self.state.run_limits.next_due().map_or(Tick::NEVER, Tick)
    }

    pub(super) fn enforce_run_limits(&mut self) {
        while let Some(task) = self.state.run_limits.pop_due(self.now.get().0) {
            self.errands.push(Errand::SetToken(task));
        }
    }
}
