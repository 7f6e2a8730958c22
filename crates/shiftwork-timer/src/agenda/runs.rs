//! The runs in progress, and the cancel token of each.
//!
//! A run on an executor is inside a [`Task`], its own or its carrier, and has
//! that task's token, which also follows the executor's shutdown. Runs on the
//! timer's thread share one source, which the thread replaces after a run that
//! leaves it set or keeps a token. So a plain task allocates nothing for its token.
//!
//! Canceller: under the lock, find the run and set its token; then wake its sleepers.
//! Thread:    under the lock, end the run; then look at the token.
//! So a cancel that found the run is seen before the next run starts.
//! Checked by `a_cancel_that_races_the_end_of_a_run_spares_the_next_task`.
//!
//! Whoever waits for a run to end sleeps on that run's own condition variable.
//! Checked by `cancel_and_wait_outlasts_the_run`.

use std::collections::HashMap;
use std::sync::Arc;

use shiftwork_delay_heap::Key;
use shiftwork_sync::Condvar;
use shiftwork_task::internal::{Task, Wakeups, set_source};
use shiftwork_task::{CancelReason, CancelSource};

use crate::run::thread_id::ThreadId;

pub(super) struct Run {
    thread: ThreadId,
    /// `None` on the timer's thread, and in a streak.
    task: Option<Arc<Task>>,
    ended: Option<Arc<Condvar>>,
    /// Its task's place in the listing.
    pub(super) row: Option<u64>,
    /// A cancel has made this run its task's last.
    pub(super) is_cancelled: bool,
}

impl Run {
    fn watch(&mut self, key: Key) -> RunWatch {
        RunWatch { key, ended: Arc::clone(self.ended.get_or_insert_default()) }
    }
}

/// One run, for whoever waits for its end.
pub(crate) struct RunWatch {
    key: Key,
    pub(crate) ended: Arc<Condvar>,
}

#[derive(Default)]
pub(crate) struct Runs {
    /// There is often only one, which is then not hashed.
    first: Option<(Key, Run)>,
    others: HashMap<Key, Run>,
    source: CancelSource,
    /// The workers that are in a streak, whose runs share a source too.
    streaks: Vec<(ThreadId, CancelSource)>,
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

    /// A new source for the token of the coming runs on the timer's thread.
    pub(crate) fn renew_source(&mut self) -> CancelSource {
        self.source = CancelSource::new();
        self.source.clone()
    }

    pub(crate) fn begin_streak(&mut self, worker: ThreadId, source: &CancelSource) {
        self.streaks.push((worker, source.clone()));
    }

    pub(crate) fn end_streak(&mut self, worker: ThreadId) {
        self.streaks.retain(|(other, _)| *other != worker);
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

    /// A way to wait for the task's run, unless it has none, or that is on `waiter`.
    pub(crate) fn watch(&mut self, key: Key, waiter: ThreadId) -> Option<RunWatch> {
        Some(self.get_mut(key).filter(|run| run.thread != waiter)?.watch(key))
    }

    pub(crate) fn watch_all(&mut self) -> Vec<RunWatch> {
        let first = self.first.iter_mut().map(|(key, run)| (&*key, run));
        first.chain(&mut self.others).map(|(&key, run)| run.watch(key)).collect()
    }

    /// Whether the watched run goes on. A later run of its task does not count.
    pub(crate) fn is_in_progress(&self, watch: &RunWatch) -> bool {
        let ended = self.get(watch.key).and_then(|run| run.ended.as_ref());
        ended.is_some_and(|ended| Arc::ptr_eq(ended, &watch.ended))
    }

    pub(crate) fn set_token(&self, key: Key) -> Wakeups {
        self.get(key).map(|run| self.set(run, CancelReason::Requested)).unwrap_or_default()
    }

    pub(crate) fn set_all_tokens(&self) -> Vec<Wakeups> {
        self.iter().map(|run| self.set(run, CancelReason::ShutDown)).collect()
    }

    fn set(&self, run: &Run, reason: CancelReason) -> Wakeups {
        if let Some(task) = &run.task {
            return task.raise_token(reason);
        }
        let streak = self.streaks.iter().find(|(worker, _)| *worker == run.thread);
        set_source(streak.map_or(&self.source, |(_, source)| source), reason)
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
