//! The runs in progress, and the cancel token of each.
//!
//! A run on an executor is inside a [`Task`], its own or its ticket's, and has
//! that task's token, which also follows the executor's shutdown. Runs on the
//! timer's thread share one latch, which the thread replaces after a run that
//! leaves it set or keeps a token. So a plain task allocates nothing for its token.
//!
//! Canceller: under the lock, find the run and set the latch; then wake its sleepers.
//! Thread:    under the lock, end the run; then look at the latch.
//! So a cancel that found the run is seen before the next run starts.
//! Checked by `a_cancel_that_races_the_end_of_a_run_spares_the_next_task`.

use std::sync::Arc;

use shiftwork_delay_heap::Key;
use shiftwork_sync::Latch;
use shiftwork_task::internal::{Report, Task, set_and_wake};

use crate::thread::ThreadId;

struct Run {
    key: Key,
    thread: ThreadId,
    /// `None` on the timer's thread.
    task: Option<Arc<Task>>,
    is_cancelled: bool,
}

/// There is at most one for each thread, so they are simply searched.
#[derive(Default)]
pub(crate) struct Runs {
    runs: Vec<Run>,
    latch: Arc<Latch>,
}

/// The part of setting a run's token that calls wakers, and so must wait for the unlock.
#[must_use]
pub(crate) enum RunToken {
    Latch(Arc<Latch>),
    Task(Arc<Task>),
}

impl RunToken {
    fn of(run: &Run, latch: &Arc<Latch>) -> Self {
        run.task.clone().map(Self::Task).unwrap_or_else(|| {
            latch.set();
            Self::Latch(Arc::clone(latch))
        })
    }

    /// No lock may be held.
    pub(crate) fn deliver(self, report: Report<'_>) {
        match self {
            Self::Latch(latch) => set_and_wake(&latch, report),
            Self::Task(task) => task.set_token(),
        }
    }
}

impl Runs {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.runs.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(crate) fn any_on(&self, thread: ThreadId) -> bool {
        self.runs.iter().any(|run| run.thread == thread)
    }

    pub(crate) fn thread_of(&self, key: Key) -> Option<ThreadId> {
        self.find(key).map(|run| run.thread)
    }

    /// A new latch for the coming runs on the timer's thread.
    pub(crate) fn renew_latch(&mut self) -> Arc<Latch> {
        self.latch = Arc::default();
        Arc::clone(&self.latch)
    }

    #[inline]
    pub(crate) fn start(&mut self, key: Key, thread: ThreadId, task: Option<Arc<Task>>) {
        self.runs.push(Run { key, thread, task, is_cancelled: false });
    }

    #[inline]
    pub(crate) fn end(&mut self, key: Key) {
        self.runs.retain(|run| run.key != key);
    }

    /// Notes that a cancel has made this run its task's last.
    pub(crate) fn mark_cancelled(&mut self, key: Key) {
        self.runs.iter_mut().for_each(|run| run.is_cancelled |= run.key == key);
    }

    pub(crate) fn is_cancelled(&self, key: Key) -> bool {
        self.find(key).is_some_and(|run| run.is_cancelled)
    }

    pub(crate) fn interrupt(&self, key: Key) -> Option<RunToken> {
        self.find(key).map(|run| RunToken::of(run, &self.latch))
    }

    pub(crate) fn interrupt_all(&self) -> Vec<RunToken> {
        self.runs.iter().map(|run| RunToken::of(run, &self.latch)).collect()
    }

    fn find(&self, key: Key) -> Option<&Run> {
        self.runs.iter().find(|run| run.key == key)
    }
}
