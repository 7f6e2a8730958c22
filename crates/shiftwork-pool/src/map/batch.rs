//! Several items of a map in one task. Each stays within the map's reach until it starts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::{Clock, Mutex, Tick};
use shiftwork_task::TaskError;
use shiftwork_task::internal::{Owner, contain};

/// A batch that has run for this long has met a slow item, and should give up the rest.
pub(super) const OVERDUE: Duration = Duration::from_micros(700);

pub(super) struct Batch<A> {
    unstarted: Mutex<Unstarted<A>>,
    /// Whether the map's thread may run it, and so cannot notice that it is overdue.
    times_itself: bool,
}

struct Unstarted<A> {
    items: VecDeque<A>,
    overdue_at: Tick,
}

/// The results of consecutive items. An error that nobody takes goes to the owner.
pub(super) struct Results<T> {
    pub(super) list: VecDeque<Result<T, TaskError>>,
    pub(super) took: Duration,
    owner: Arc<dyn Owner>,
}

impl<A> Batch<A> {
    pub(super) fn new(items: VecDeque<A>, times_itself: bool) -> Self {
        Self { unstarted: Mutex::new(Unstarted { items, overdue_at: Tick::NEVER }), times_itself }
    }

    pub(super) fn run<T>(&self, function: &impl Fn(A) -> T, owner: Arc<dyn Owner>) -> Results<T> {
        let clock = Clock::default();
        let (started_at, mut unstarted) = (clock.now(), self.unstarted.lock());
        unstarted.overdue_at = started_at.after(OVERDUE);
        let mut list = VecDeque::with_capacity(unstarted.items.len());
        while let Some(item) = unstarted.items.pop_front() {
            drop(unstarted);
            list.push_back(contain(|| function(item)).map_err(TaskError::Panicked));
            unstarted = self.unstarted.lock();
            if self.times_itself && clock.now() >= unstarted.overdue_at {
                break;
            }
        }
        Results { list, took: clock.now().since(started_at), owner }
    }

    /// Takes the items that have not started, which are its last.
    pub(super) fn take_back(&self) -> VecDeque<A> {
        std::mem::take(&mut self.unstarted.lock().items)
    }

    pub(super) fn is_overdue(&self, now: Tick) -> bool {
        self.unstarted.lock().overdue_at <= now
    }
}

impl<T> Results<T> {
    pub(super) fn new(list: VecDeque<Result<T, TaskError>>, owner: Arc<dyn Owner>) -> Self {
        Self { list, took: Duration::ZERO, owner }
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
