//! What [`Map::batched`](super::Map::batched) does: it cuts the input into batches that suit
//! the items' cost, and puts their results back in order.
//!
//! An item is known by its position in the input. It is `unsent`, `sent` or `done`, and
//! goes back from sent to unsent if a slow item ahead of it holds up its batch. One that is
//! ahead of the slow item is done before its batch is.

use std::collections::{BTreeMap, VecDeque};
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use shiftwork_sync::{Clock, Mutex, Tick};
use shiftwork_task::internal::{Describe, JoinInSteps, Owner, contain};
use shiftwork_task::{DropReason, Job, TaskError, TaskHandle, TaskInfo, TaskSet};

use super::batch::{ItemBatch, OVERDUE, Results, let_go};
use super::input::Input;
use crate::answer::Answer;
use crate::entry::Stamp;
use crate::submit::Intake;

/// Long enough to repay a wake-up, and short enough not to be noticed.
const BATCH_TIME: Duration = Duration::from_micros(250);
const LARGEST_BATCH: usize = 512;

/// What the map was told.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub(super) intake: &'a Intake,
    pub(super) location: &'static Location<'static>,
    /// How many tasks keep the pool busy.
    pub(super) tasks: usize,
    pub(super) window: Option<usize>,
    pub(super) is_ordered: bool,
}

type DynInput<'i, A> = Input<dyn Iterator<Item = A> + 'i>;

/// A [`Batcher`], with the type of its function erased.
pub(super) trait Batching<A, T>: Send + Sync {
    fn next(
        &mut self,
        input: &mut DynInput<'_, A>,
        terms: Terms<'_>,
    ) -> Option<Result<T, TaskError>>;

    /// How many items have been taken whose results have not been yielded.
    fn len(&self) -> usize;
}

pub(super) struct Batcher<A, T, M> {
    make_task: M,
    owner: Arc<dyn Owner>,
    /// By the position of the first item, as is `done`.
    unsent: BTreeMap<u64, VecDeque<A>>,
    /// By the task's number in `tasks`.
    sent: BTreeMap<u64, Sent<A, T>>,
    tasks: TaskSet<Results<T>>,
    done: BTreeMap<u64, Results<T>>,
    yielding: Option<Results<T>>,
    in_line: Option<Arc<Answer>>,
    taken: u64,
    yielded: u64,
    size: usize,
    /// When to look for overdue batches again.
    next_look: Tick,
}

struct Sent<A, T> {
    batch: Arc<ItemBatch<A, T>>,
    /// The position after its last item.
    end: u64,
    len: usize,
}

/// The lock is only there to be `Sync` where items are not.
impl<A: Send, T: Send, M> Batching<A, T> for Mutex<Batcher<A, T, M>>
where
    M: Fn(Arc<ItemBatch<A, T>>, TaskInfo) -> (Job, TaskHandle<Results<T>>) + Send,
{
    fn next(
        &mut self,
        input: &mut DynInput<'_, A>,
        terms: Terms<'_>,
    ) -> Option<Result<T, TaskError>> {
        let batcher = self.get_mut();
        loop {
            if let Some(result) = batcher.yielding.as_mut().and_then(|it| it.list.pop_front()) {
                batcher.yielded += 1;
                return Some(result);
            }
            batcher.yielding = Some(batcher.next_results(input, terms)?);
        }
    }

    fn len(&self) -> usize {
        self.lock().under_way()
    }
}

impl<A, T, M> Batcher<A, T, M>
where
    M: Fn(Arc<ItemBatch<A, T>>, TaskInfo) -> (Job, TaskHandle<Results<T>>),
{
    pub(super) fn new(owner: Arc<dyn Owner>, make_task: M) -> Mutex<Self> {
        let (unsent, sent, tasks, done) = Default::default();
        let (yielding, in_line, taken, yielded) = Default::default();
        Mutex::new(Self {
            make_task,
            owner,
            unsent,
            sent,
            tasks,
            done,
            yielding,
            in_line,
            taken,
            yielded,
            size: 1,
            next_look: Tick::ZERO,
        })
    }

    fn under_way(&self) -> usize {
        (self.taken - self.yielded) as usize
    }

    fn next_results(
        &mut self,
        input: &mut DynInput<'_, A>,
        terms: Terms<'_>,
    ) -> Option<Results<T>> {
        let mut patience = OVERDUE;
        loop {
            self.collect();
            if self.strip_overdue(terms) {
                patience = OVERDUE;
            }
            self.fill_window(input, terms);
            if self.has_results(terms) || self.sent.is_empty() && self.in_line.is_none() {
                return self.done.pop_first().map(|(_, results)| results);
            }
            let timeout = self.oldest_with_several(terms).next().map(|_| patience);
            let answer = self.in_line.as_deref();
            let watch = |waker: &Waker| _ = answer.map(|it| it.watch(waker));
            self.tasks.wait(timeout, || answer.is_some_and(Answer::is_given), watch);
            // Batches that wait in a busy pool are looked at ever more rarely.
            patience = patience.saturating_add(patience / 4);
        }
    }

    fn has_results(&self, terms: Terms<'_>) -> bool {
        self.done.keys().next().is_some_and(|&first| first == self.yielded || !terms.is_ordered)
    }

    /// Takes the results of the tasks that have ended, and learns the items' cost from them.
    fn collect(&mut self) {
        while let Some((number, result)) = self.tasks.take_ended() {
            let Sent { batch, end, len } = self.sent.remove(&number).expect("it was sent");
            let (first, left) = (end - len as u64, batch.take_back());
            let results = match result {
                Ok(results) => {
                    let fitting = BATCH_TIME.as_secs_f64() / results.seconds_each;
                    self.size = (fitting as usize).clamp(1, LARGEST_BATCH.min(4 * self.size));
                    self.put_back(end, left);
                    results
                }
                Err(error) => {
                    let reason = error.drop_reason().unwrap_or(DropReason::Discarded);
                    let_go(left, &*self.owner);
                    let errors = (0..len).map(|_| Err(TaskError::Dropped(reason)));
                    Results::new(errors.collect(), Arc::clone(&self.owner))
                }
            };
            self.put_done(first, results);
        }
    }

    fn put_done(&mut self, first: u64, results: Results<T>) {
        if !results.list.is_empty() {
            self.done.insert(first, results);
        }
    }

    fn put_back(&mut self, end: u64, items: VecDeque<A>) {
        if !items.is_empty() {
            self.unsent.insert(end - items.len() as u64, items);
        }
    }

    /// The tasks that may be running, and may have results or items to give up.
    fn oldest_with_several(&self, terms: Terms<'_>) -> impl Iterator<Item = (&u64, &Sent<A, T>)> {
        self.sent.iter().take(terms.tasks).filter(|(_, sent)| sent.len > 1)
    }

    /// Leaves each overdue batch only its running item. Says whether it found any.
    fn strip_overdue(&mut self, terms: Terms<'_>) -> bool {
        let now = Clock::default().now();
        if now < self.next_look {
            return false;
        }
        self.next_look = now.after(OVERDUE);
        let strip = |(&number, sent): (_, &Sent<A, T>)| {
            sent.batch.strip_if_overdue(now).map(|parts| (number, parts))
        };
        let stripped = Vec::from_iter(self.oldest_with_several(terms).filter_map(strip));
        let mut has_found = false;
        for (number, (finished, items)) in stripped {
            let sent = self.sent.get_mut(&number).expect("it was sent");
            let (first, end) = (sent.end - sent.len as u64, sent.end);
            sent.end -= items.len() as u64;
            sent.len -= finished.len() + items.len();
            if !items.is_empty() {
                (has_found, self.size) = (true, 1);
            }
            self.put_done(first, Results::new(finished, Arc::clone(&self.owner)));
            self.put_back(end, items);
        }
        has_found
    }

    fn fill_window(&mut self, input: &mut DynInput<'_, A>, terms: Terms<'_>) {
        let (size, most_tasks, window) = match terms.window.map(|window| window.max(1)) {
            None => (self.size, terms.tasks, 2 * terms.tasks * self.size),
            Some(window) => {
                let size = self.size.min(window / terms.tasks).max(1);
                (size, window / size, window)
            }
        };
        input.start_round();
        self.in_line.take_if(|answer| answer.is_given());
        while self.in_line.is_none() && self.sent.len() < most_tasks {
            if self.unsent.is_empty() {
                if input.is_slow() {
                    self.collect();
                }
                if self.under_way() + size > window || input.is_slow() && self.has_results(terms) {
                    return;
                }
                self.gather(input, size);
            }
            let Some((first, mut items)) = self.unsent.pop_first() else { return };
            if items.len() > size {
                let (end, mut rest) = (first + items.len() as u64, items);
                items = rest.drain(..size).collect();
                self.put_back(end, rest);
            }
            self.send(first, items, terms);
        }
    }

    /// Adds up to `count` new items to `unsent`, even if the input then panics.
    fn gather(&mut self, input: &mut DynInput<'_, A>, count: usize) {
        let mut items = VecDeque::with_capacity(count);
        let pulled = contain(|| input.pull(count, |item| items.push_back(item)));
        self.taken += items.len() as u64;
        self.put_back(self.taken, items);
        pulled.unwrap_or_else(|panic| panic.resume());
    }

    fn send(&mut self, first: u64, items: VecDeque<A>, Terms { intake, location, .. }: Terms<'_>) {
        let (len, end) = (items.len(), first + items.len() as u64);
        let batch = Arc::new(ItemBatch::new(items, intake.engine.is_own_thread()));
        let (job, handle) = (self.make_task)(Arc::clone(&batch), TaskInfo::at(location));
        self.sent.insert(self.tasks.insert_numbered(handle), Sent { batch, end, len });
        let stamp = Stamp { is_paced: true, ..intake.stamp_at(location, None) };
        // Dropping a refusal gives the handle its reason.
        self.in_line = intake.submit_in_turn(job, stamp).ok().flatten().map(|place| place.answer);
    }
}

impl<A, T, M> Drop for Batcher<A, T, M> {
    fn drop(&mut self) {
        let sent = Vec::from_iter(self.sent.values().map(|sent| sent.batch.take_back()));
        self.tasks.cancel_all();
        let unsent = std::mem::take(&mut self.unsent).into_values();
        let_go(sent.into_iter().chain(unsent).flatten(), &*self.owner);
    }
}
