//! Several items of a map in one task. Only the one that is running is out of the map's reach.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{Clock, Mutex, Tick};
use shiftwork_task::TaskError;
use shiftwork_task::internal::{Owner, contain};

/// A batch that has run for this long has met a slow item, and should give up the rest.
pub(super) const OVERDUE: Duration = Duration::from_micros(700);

pub(super) struct ItemBatch<A, T> {
    progress: Mutex<Progress<A, T>>,
    /// Whether the map's thread may run it, and so cannot notice that it is overdue.
    times_itself: bool,
}

struct Progress<A, T> {
    unstarted: VecDeque<A>,
    /// Empty unless the batch is running.
    finished: List<T>,
    overdue_at: Tick,
}

type List<T> = VecDeque<Result<T, TaskError>>;

/// The results of consecutive items. An error that nobody takes goes to the owner.
pub(super) struct Results<T> {
    pub(super) list: List<T>,
    pub(super) seconds_each: f64,
    owner: Arc<dyn Owner>,
}

impl<A, T> ItemBatch<A, T> {
    pub(super) fn new(unstarted: VecDeque<A>, times_itself: bool) -> Self {
        let progress = Progress { unstarted, finished: List::new(), overdue_at: Tick::NEVER };
        Self { progress: Mutex::new(progress), times_itself }
    }

    /// Returns the results that the map has not taken meanwhile.
    pub(super) fn run(&self, function: &impl Fn(A) -> T, owner: Arc<dyn Owner>) -> Results<T> {
        let clock = Clock::default();
        let (started_at, mut progress, mut count) = (clock.now(), self.progress.lock(), 0);
        progress.overdue_at = started_at.after(OVERDUE);
        progress.finished = List::with_capacity(progress.unstarted.len());
        while let Some(item) = progress.unstarted.pop_front() {
            drop(progress);
            let result = contain(|| function(item)).map_err(TaskError::Panicked);
            progress = self.progress.lock();
            progress.finished.push_back(result);
            count += 1;
            if self.times_itself && clock.now() >= progress.overdue_at {
                break;
            }
        }
        let seconds_each = clock.now().since(started_at).as_secs_f64() / f64::from(count);
        Results { list: mem::take(&mut progress.finished), seconds_each, owner }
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
    pub(super) fn new(list: List<T>, owner: Arc<dyn Owner>) -> Self {
        Self { list, seconds_each: 0.0, owner }
    }
}

impl<T> Drop for Results<T> {
    fn drop(&mut self) {
        for result in self.list.drain(..) {
            match result {
                Ok(value) => let_go([value], &*self.owner),
                Err(error) => self.owner.unobserved(error),
            }
        }
    }
}

/// Drops users' values one at a time, since two panics at once would abort the process.
pub(super) fn let_go<V>(values: impl IntoIterator<Item = V>, owner: &dyn Owner) {
    for panic in values.into_iter().filter_map(|value| contain(|| drop(value)).err()) {
        owner.unobserved(TaskError::Panicked(panic));
    }
}
