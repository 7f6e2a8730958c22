//! The items of one task of a map. Of a batch, only the one that is running is out of the map's reach.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{Clock, Mutex, Tick};
use shiftwork_task::internal::{Owner, contain};
use shiftwork_task::{CancelToken, TaskError};

/// A batch that has run for this long has met a slow item, and should give up the rest.
pub(super) const OVERDUE: Duration = Duration::from_micros(700);

/// What one task of a map is given.
pub(super) enum Items<A, T> {
    /// Its panic is the task's own.
    One(A),
    Batch(Arc<Batch<A, T>>),
}

/// What one task of a map gives: the results of consecutive items.
pub(super) enum Results<T> {
    /// `None` once it has been yielded.
    One(Option<Result<T, TaskError>>),
    Batch(BatchResults<T>),
}

pub(super) struct Batch<A, T> {
    progress: Mutex<Progress<A, T>>,
    /// Whether the map's thread may run it, and so cannot notice that it is overdue.
    times_itself: bool,
    token: CancelToken,
    owner: Arc<dyn Owner>,
}

struct Progress<A, T> {
    unstarted: VecDeque<A>,
    /// Empty unless the batch is running.
    finished: List<T>,
    overdue_at: Tick,
}

type List<T> = VecDeque<Result<T, TaskError>>;

/// An error that nobody takes goes to the owner.
pub(super) struct BatchResults<T> {
    list: List<T>,
    pub(super) seconds_each: f64,
    owner: Arc<dyn Owner>,
}

impl<A, T> Items<A, T> {
    #[inline]
    pub(super) fn run(self, function: &impl Fn(A) -> Result<T, TaskError>) -> Results<T> {
        match self {
            Self::One(item) => Results::One(Some(function(item))),
            Self::Batch(batch) => Results::Batch(batch.run(function)),
        }
    }
}

impl<A, T> Batch<A, T> {
    pub(super) fn new(
        unstarted: VecDeque<A>,
        times_itself: bool,
        token: CancelToken,
        owner: Arc<dyn Owner>,
    ) -> Self {
        let progress = Progress { unstarted, finished: List::new(), overdue_at: Tick::NEVER };
        Self { progress: Mutex::new(progress), times_itself, token, owner }
    }

    /// Returns the results that the map has not taken meanwhile.
    fn run(&self, function: &impl Fn(A) -> Result<T, TaskError>) -> BatchResults<T> {
        let clock = Clock::default();
        let (started_at, mut progress, mut count) = (clock.now(), self.progress.lock(), 0);
        progress.overdue_at = started_at.after(OVERDUE);
        progress.finished = List::with_capacity(progress.unstarted.len());
        while let Some(item) = progress.unstarted.pop_front() {
            drop(progress);
            let result =
                contain(|| function(item)).unwrap_or_else(|it| Err(TaskError::Panicked(it)));
            progress = self.progress.lock();
            progress.finished.push_back(result);
            count += 1;
            if self.token.is_cancelled() || self.times_itself && clock.now() >= progress.overdue_at
            {
                break;
            }
        }
        let seconds_each = clock.now().since(started_at).as_secs_f64() / f64::from(count);
        let list = mem::take(&mut progress.finished);
        BatchResults { list, seconds_each, owner: Arc::clone(&self.owner) }
    }

    /// `list`, as results of this batch.
    pub(super) fn results(&self, list: List<T>) -> Results<T> {
        Results::Batch(BatchResults { list, seconds_each: 0.0, owner: Arc::clone(&self.owner) })
    }

    /// Takes the items that have not started, which are its last.
    pub(super) fn take_back(&self) -> VecDeque<A> {
        mem::take(&mut self.progress.lock().unstarted)
    }

    /// If it is overdue, takes the results ahead of the running item, and the items behind it.
    pub(super) fn strip_if_overdue(&self, now: Tick) -> Option<(List<T>, VecDeque<A>)> {
        let Progress { unstarted, finished, overdue_at } = &mut *self.progress.lock();
        (*overdue_at <= now).then(|| (mem::take(finished), mem::take(unstarted)))
    }
}

impl<T> Results<T> {
    /// Those of a task of one item, whose error is that item's.
    pub(super) fn of_task(result: Result<Self, TaskError>) -> Self {
        result.unwrap_or_else(|error| Self::One(Some(Err(error))))
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::One(result) => result.is_none(),
            Self::Batch(results) => results.list.is_empty(),
        }
    }
}

impl<T> Iterator for Results<T> {
    type Item = Result<T, TaskError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::One(result) => result.take(),
            Self::Batch(results) => results.list.pop_front(),
        }
    }
}

impl<T> Drop for BatchResults<T> {
    fn drop(&mut self) {
        give_up(self.list.drain(..), &*self.owner);
    }
}

/// Drops results that will never be yielded. Their errors go to `owner`.
pub(super) fn give_up<T>(results: impl Iterator<Item = Result<T, TaskError>>, owner: &dyn Owner) {
    for result in results {
        match result {
            Ok(value) => let_go([value], owner),
            Err(error) => owner.unobserved(error),
        }
    }
}

/// Drops users' values one at a time, since two panics at once would abort the process.
pub(super) fn let_go<V>(values: impl IntoIterator<Item = V>, owner: &dyn Owner) {
    for panic in values.into_iter().filter_map(|value| contain(|| drop(value)).err()) {
        owner.unobserved(TaskError::Panicked(panic));
    }
}
