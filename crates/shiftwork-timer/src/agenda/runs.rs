//! The runs in progress, and the cancel token of each.
//!
//! A run on an executor is inside a [`Task`], its own or its carrier, and has
//! that task's token, which also follows the executor's shutdown. Runs on the
//! timer's thread share one latch, which the thread replaces after a run that
//! leaves it set or keeps a token. So a plain task allocates nothing for its token.
//!
//! Canceller: under the lock, find the run and set the latch; then wake its sleepers.
//! Thread:    under the lock, end the run; then look at the latch.
//! So a cancel that found the run is seen before the next run starts.
//! Checked by `a_cancel_that_races_the_end_of_a_run_spares_the_next_task`.
//!
//! Whoever waits for a run to end sleeps on that run's own condition variable.
//! Checked by `cancel_and_wait_outlasts_the_run`.

use std::collections::HashMap;
use std::sync::Arc;

use shiftwork_delay_heap::Key;
use shiftwork_sync::{Condvar, Latch};
use shiftwork_task::internal::{Report, Task, set_and_wake};

use crate::run::thread_id::ThreadId;

pub(super) struct Run {
    thread: ThreadId,
    /// `None` on the timer's thread.
    task: Option<Arc<Task>>,
    ended: Option<Arc<Condvar>>,
    /// Its task's place in the listing.
    pub(super) row: Option<u64>,
    /// A cancel has made this run its task's last.
    pub(super) is_cancelled: bool,
}

#[derive(Default)]
pub(crate) struct Runs {
    /// There is often only one, which is then not hashed.
    first: Option<(Key, Run)>,
    others: HashMap<Key, Run>,
    latch: Arc<Latch>,
}

/// The part of setting a run's token that calls wakers, and so must wait for the unlock.
#[must_use]
pub(crate) enum RunToken {
    Latch(Arc<Latch>),
    Task(Arc<Task>),
}

impl RunToken {
    /// No lock may be held.
    pub(crate) fn finish_setting(self, report: Report<'_>) {
        match self {
            Self::Latch(latch) => set_and_wake(&latch, report),
            Self::Task(task) => task.set_token(),
        }
    }
}

impl Runs {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.others.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn any_on(&self, thread: ThreadId) -> bool {
        self.iter().any(|run| run.thread == thread)
    }

    /// A new latch for the coming runs on the timer's thread.
    pub(crate) fn renew_latch(&mut self) -> Arc<Latch> {
        self.latch = Arc::default();
        Arc::clone(&self.latch)
    }

    #[inline]
    pub(super) fn start(
        &mut self,
        key: Key,
        thread: ThreadId,
        task: Option<Arc<Task>>,
        row: Option<u64>,
    ) {
        let run = Run { thread, task, ended: None, row, is_cancelled: false };
        match &mut self.first {
            first @ None => *first = Some((key, run)),
            Some(_) => _ = self.others.insert(key, run),
        }
    }

    /// Returns the run's row.
    #[inline]
    pub(super) fn end(&mut self, key: Key) -> Option<u64> {
        let first = self.first.take_if(|(first, _)| *first == key);
        let run = first.map(|(_, run)| run).or_else(|| self.others.remove(&key))?;
        if let Some(ended) = &run.ended {
            ended.notify_all();
        }
        run.row
    }

    /// What the end of the task's run will notify, unless it has none, or that is on `waiter`.
    pub(crate) fn end_to_await(&mut self, key: Key, waiter: ThreadId) -> Option<Arc<Condvar>> {
        let run = self.get_mut(key).filter(|run| run.thread != waiter)?;
        Some(Arc::clone(run.ended.get_or_insert_default()))
    }

    pub(crate) fn begin_setting_token(&self, key: Key) -> Option<RunToken> {
        self.get(key).map(|run| self.begin_setting(run))
    }

    pub(crate) fn begin_setting_all_tokens(&self) -> Vec<RunToken> {
        self.iter().map(|run| self.begin_setting(run)).collect()
    }

    fn begin_setting(&self, run: &Run) -> RunToken {
        run.task.clone().map(RunToken::Task).unwrap_or_else(|| {
            self.latch.set();
            RunToken::Latch(Arc::clone(&self.latch))
        })
    }

    pub(super) fn get(&self, key: Key) -> Option<&Run> {
        match &self.first {
            Some((first, run)) if *first == key => Some(run),
            _ => self.others.get(&key),
        }
    }

    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut Run> {
        match &mut self.first {
            Some((first, run)) if *first == key => Some(run),
            _ => self.others.get_mut(&key),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &Run> {
        self.first.iter().map(|(_, run)| run).chain(self.others.values())
    }
}
