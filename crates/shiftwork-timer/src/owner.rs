//! What ties the result of a [`ScheduledTask`](crate::ScheduledTask) to its timer.

use std::panic::RefUnwindSafe;
use std::sync::Arc;

use shiftwork_delay_heap::Key;
use shiftwork_sync::Mutex;
use shiftwork_sync::tally::{AtomicU64, Relaxed};
use shiftwork_task::internal::{Call, Describe, Draft, Owner, Task};
use shiftwork_task::{Job, TaskError, TaskHandle, TaskInfo};

use crate::engine::Engine;
use crate::thread::ThreadId;

const NOBODY: u64 = u64::MAX;

/// One task's own, so that a cancel through its `TaskHandle` finds it on the agenda.
pub(crate) struct TaskOwner {
    timer: Arc<Engine>,
    /// Known once the task is accepted, which is before anyone has its handle.
    pub(crate) key: Mutex<Option<Key>>,
    pub(crate) missed: AtomicU64,
    /// The thread that is in user code for a repeating task. A thread only looks for itself here.
    runner: AtomicU64,
}

impl TaskOwner {
    pub(crate) fn new(timer: &Arc<Engine>) -> Arc<Self> {
        let (timer, key) = (Arc::clone(timer), Mutex::new(None));
        Arc::new(Self { timer, key, missed: 0.into(), runner: NOBODY.into() })
    }

    /// Calls `user_code`, which must not unwind, as part of the task.
    pub(crate) fn inside<R>(&self, user_code: impl FnOnce() -> R) -> R {
        self.runner.store(ThreadId::current().0, Relaxed);
        let result = user_code();
        self.runner.store(NOBODY, Relaxed);
        result
    }

    pub(crate) fn is_inside(&self) -> bool {
        self.runner.load(Relaxed) == ThreadId::current().0
    }

    pub(crate) fn job_and_handle<T: Send + 'static>(
        self: &Arc<Self>,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> (Job, TaskHandle<T>) {
        Draft::with_result(Call(task), TaskInfo::NONE, Some(Arc::<Self>::clone(self))).into_parts()
    }
}

// The key is written once, and no user code runs under its lock.
impl RefUnwindSafe for TaskOwner {}

impl Owner for TaskOwner {
    fn withdraw(&self, _task: &Arc<Task>) -> bool {
        let key = *self.key.lock();
        key.is_some_and(|key| self.timer.cancel(key))
    }

    fn unobserved(&self, error: TaskError) {
        if let TaskError::Panicked(panic) = error {
            self.timer.observers.report(panic);
        }
    }
}
