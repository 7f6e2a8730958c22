//! The items that a map has under way. It cuts the input into tasks, of one item or of a batch that
//! suits the items' cost, and puts their results back in order.
//!
//! An item is known by its position in the input. It is `unsent`, `sent` or `done`, and
//! goes back from sent to unsent if a slow item ahead of it holds up its batch. One that is
//! ahead of the slow item is done before its batch is.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use shiftwork_sync::{Clock, Tick};
use shiftwork_task::internal::{
    Describe, Dispatch, HasTaskHandle, JoinInSteps, Owner, Task, adds_to, contain,
};
use shiftwork_task::{CancelToken, DropReason, Job, TaskError, TaskHandle, TaskInfo, TaskSet};

use super::batch::{Batch, Items, OVERDUE, Results, give_up, let_go};
use super::input::Input;
use crate::engine::Engine;
use crate::engine::answer::Answer;
use crate::entry::Stamp;
use crate::scope::shared::drop_reason;

/// Long enough to repay a wake-up, and short enough not to be noticed.
const BATCH_TIME: Duration = Duration::from_micros(250);
const LARGEST_BATCH: usize = 512;

/// A pool with no real limit on threads must not make the map take endless input.
const MOST_TASKS: usize = 1024;

pub(super) type MakeTask<'a, A, T> =
    Box<dyn Fn(Items<A, T>, TaskInfo) -> (Job, TaskHandle<Results<T>>) + Send + Sync + 'a>;

type DynInput<'i, A> = Input<dyn Iterator<Item = A> + 'i>;

/// What the map was told.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) window: Option<usize>,
    pub(super) is_ordered: bool,
    pub(super) is_batched: bool,
}

/// Where a map's tasks go, and whose they are.
pub(super) struct Outlet<'a, A, T> {
    pub(super) engine: &'a Arc<Engine>,
    pub(super) make_task: MakeTask<'a, A, T>,
    pub(super) owner: Arc<dyn Owner>,
    /// What every task is tied to.
    pub(super) token: CancelToken,
    pub(super) location: &'static Location<'static>,
}

impl<A, T> Outlet<'_, A, T> {
    fn task_for(&self, items: Items<A, T>) -> (Job, TaskHandle<Results<T>>) {
        (self.make_task)(items, TaskInfo::at(self.location))
    }
}

pub(super) struct Window<'a, A, T> {
    pub(super) terms: Terms,
    outlet: Outlet<'a, A, T>,
    /// How many tasks keep the pool busy.
    busy_tasks: usize,
    /// By the position of the first item, as is `done`.
    unsent: BTreeMap<u64, VecDeque<A>>,
    /// By the task's number in `tasks`.
    sent: BTreeMap<u64, Sent<A, T>>,
    tasks: TaskSet<Results<T>>,
    /// The newest tasks, of one item each, which are in neither of those. While only the oldest is
    /// of interest, it is joined directly: telling the set of an end costs a worker as much as a task.
    unwatched: VecDeque<TaskHandle<Results<T>>>,
    /// Kept until the next join, so that its worker is not the one to free it: the two threads
    /// would fight for the allocator's lock.
    last_joined: Option<Arc<Task>>,
    done: BTreeMap<u64, Results<T>>,
    yielding: Results<T>,
    /// The map's one place in the line for room, which its newest task holds.
    in_line: Option<Arc<Answer>>,
    taken: u64,
    yielded: u64,
    batch_size: usize,
    /// When to look for overdue batches again.
    next_look: Tick,
    /// Whether a cancel needs no further error: the last result was one, or the map has ended.
    is_told: bool,
}

struct Sent<A, T> {
    batch: Option<Arc<Batch<A, T>>>,
    /// The position after its last item.
    end: u64,
    len: usize,
}

/// How much may be under way.
struct Bounds {
    items_per_task: usize,
    tasks: usize,
    items: usize,
}

impl<'a, A, T> Window<'a, A, T> {
    pub(super) fn new(outlet: Outlet<'a, A, T>) -> Self {
        let (unsent, sent, tasks, done) = Default::default();
        Self {
            terms: Terms { window: None, is_ordered: true, is_batched: false },
            busy_tasks: outlet.engine.max_threads().saturating_mul(2).min(MOST_TASKS),
            outlet,
            unsent,
            sent,
            tasks,
            unwatched: VecDeque::new(),
            last_joined: None,
            done,
            yielding: Results::One(None),
            in_line: None,
            taken: 0,
            yielded: 0,
            batch_size: 1,
            next_look: Tick::ZERO,
            is_told: false,
        }
    }

    /// How many items have been taken whose results have not been yielded.
    pub(super) fn len(&self) -> usize {
        (self.taken - self.yielded) as usize
    }

    /// How many may be, as things stand.
    pub(super) fn most_items(&self) -> usize {
        self.bounds().items
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.outlet.token.is_cancelled()
    }

    #[inline]
    pub(super) fn next(&mut self, input: &mut DynInput<'_, A>) -> Option<Result<T, TaskError>> {
        loop {
            if let Some(result) = self.yielding.next() {
                self.yielded += 1;
                self.is_told = result.as_ref().is_err_and(TaskError::is_cancelled);
                return Some(result);
            }
            let Some(results) = self.next_results(input) else { return self.last_word() };
            self.yielding = results;
        }
    }

    /// A map that was cancelled ends in an error, even if no item was dropped.
    fn last_word(&mut self) -> Option<Result<T, TaskError>> {
        let was_told = mem::replace(&mut self.is_told, true);
        let reason = self.outlet.token.reason().filter(|_| !was_told)?;
        Some(Err(TaskError::Dropped(drop_reason(reason))))
    }

    fn next_results(&mut self, input: &mut DynInput<'_, A>) -> Option<Results<T>> {
        let mut patience = OVERDUE;
        loop {
            if !self.waits_only_for_oldest() {
                self.watch_all();
            }
            self.collect();
            if self.terms.is_batched && self.strip_overdue() {
                patience = OVERDUE;
            }
            self.fill(input);
            if self.has_results() || self.sent.is_empty() && self.in_line.is_none() {
                let done = self.done.pop_first().map(|(_, results)| results);
                return done.or_else(|| self.join_oldest());
            }
            self.watch_all();
            let may_strip = self.terms.is_batched && self.oldest_with_several().next().is_some();
            let answer = self.in_line.as_deref();
            let watch = |waker: &Waker| _ = answer.map(|it| it.watch(waker));
            let is_admitted = || answer.is_some_and(Answer::is_given);
            self.tasks.wait(may_strip.then_some(patience), is_admitted, watch);
            // Batches that wait in a busy pool are looked at ever more rarely.
            patience = patience.saturating_add(patience / 4);
        }
    }

    fn join_oldest(&mut self) -> Option<Results<T>> {
        let handle = self.unwatched.pop_front()?;
        let task = Arc::clone(handle.task());
        let result = handle.join();
        // One that panicked holds the user's handler.
        self.last_joined = result.is_ok().then_some(task);
        Some(Results::of_task(result))
    }

    /// A worker also looks at the later tasks, since it may have to run them.
    fn waits_only_for_oldest(&self) -> bool {
        self.terms.is_ordered && !self.terms.is_batched && !self.outlet.engine.is_own_thread()
    }

    fn watch_all(&mut self) {
        while let Some(handle) = self.unwatched.pop_front() {
            let sent = Sent { batch: None, end: self.taken - self.unwatched.len() as u64, len: 1 };
            self.sent.insert(self.tasks.insert_numbered(handle), sent);
        }
    }

    fn has_results(&self) -> bool {
        match self.done.keys().next() {
            Some(&first) => first == self.yielded || !self.terms.is_ordered,
            None => {
                self.sent.is_empty() && self.unwatched.front().is_some_and(|it| it.is_finished())
            }
        }
    }

    /// Takes the results of the tasks that have ended, and learns the items' cost from them.
    fn collect(&mut self) {
        while self.tasks.has_ended_task()
            && let Some((number, result)) = self.tasks.take_ended()
        {
            let Sent { batch, end, len } = self.sent.remove(&number).expect("it was sent");
            if let Ok(Results::Batch(results)) = &result {
                let fitting = BATCH_TIME.as_secs_f64() / results.seconds_each;
                self.batch_size =
                    (fitting as usize).clamp(1, LARGEST_BATCH.min(4 * self.batch_size));
            }
            let results = match (result, batch) {
                (result, None) => Results::of_task(result),
                (Ok(results), Some(batch)) => {
                    self.put_back(end, batch.take_back());
                    results
                }
                (Err(error), Some(batch)) => {
                    let reason = error.drop_reason().unwrap_or(DropReason::Discarded);
                    let_go(batch.take_back(), &*self.outlet.owner);
                    batch.results((0..len).map(|_| Err(TaskError::Dropped(reason))).collect())
                }
            };
            self.put_done(end - len as u64, results);
        }
    }

    fn put_done(&mut self, first: u64, results: Results<T>) {
        if !results.is_empty() {
            self.done.insert(first, results);
        }
    }

    fn put_back(&mut self, end: u64, items: VecDeque<A>) {
        if !items.is_empty() {
            self.unsent.insert(end - items.len() as u64, items);
        }
    }

    /// The batches that may be running, and may have results or items to give up.
    fn oldest_with_several(&self) -> impl Iterator<Item = (u64, &Arc<Batch<A, T>>)> {
        let oldest = self.sent.iter().take(self.busy_tasks).filter(|(_, sent)| sent.len > 1);
        oldest.filter_map(|(&number, sent)| Some((number, sent.batch.as_ref()?)))
    }

    /// Leaves each overdue batch only its running item. Says whether it found any.
    fn strip_overdue(&mut self) -> bool {
        let now = Clock::default().now();
        if now < self.next_look {
            return false;
        }
        self.next_look = now.after(OVERDUE);
        let strip = |(number, batch): (_, &Arc<Batch<A, T>>)| {
            let (finished, items) = batch.strip_if_overdue(now)?;
            Some((number, finished.len(), batch.results(finished), items))
        };
        let stripped = Vec::from_iter(self.oldest_with_several().filter_map(strip));
        let mut has_found = false;
        for (number, finished, results, items) in stripped {
            let sent = self.sent.get_mut(&number).expect("it was sent");
            let (first, end) = (sent.end - sent.len as u64, sent.end);
            sent.end -= items.len() as u64;
            sent.len -= finished + items.len();
            if !items.is_empty() {
                (has_found, self.batch_size) = (true, 1);
            }
            self.put_done(first, results);
            self.put_back(end, items);
        }
        has_found
    }

    fn bounds(&self) -> Bounds {
        let (tasks, window) = (self.busy_tasks, self.terms.window.map(|window| window.max(1)));
        if !self.terms.is_batched {
            let items = window.unwrap_or(tasks);
            return Bounds { items_per_task: 1, tasks: items, items };
        }
        // Items that are short enough to share a task gain nothing from more threads than CPUs.
        let (size, batches) = (self.batch_size, tasks.min(2 * self.outlet.engine.config.cpus));
        match window {
            None => Bounds { items_per_task: size, tasks, items: 2 * tasks.max(batches * size) },
            Some(items) => {
                let items_per_task = size.min(items / batches).max(1);
                Bounds { items_per_task, tasks: items / items_per_task, items }
            }
        }
    }

    /// Submits items until the window is full, a task stands in the line, or a result
    /// has waited long enough for the input.
    fn fill(&mut self, input: &mut DynInput<'_, A>) {
        let Bounds { items_per_task: size, tasks, items } = self.bounds();
        input.start_round();
        self.in_line.take_if(|answer| answer.is_given());
        while self.in_line.is_none() && self.sent.len() < tasks {
            if let Some((first, mut items)) = self.unsent.pop_first() {
                if items.len() > size {
                    let (end, mut rest) = (first + items.len() as u64, items);
                    items = rest.drain(..size).collect();
                    self.put_back(end, rest);
                }
                self.send_batch(first, items);
                continue;
            }
            if input.is_slow() {
                self.collect();
            }
            let is_full = self.len() + size > items || input.is_slow() && self.has_results();
            // `collect` may have put items back, and nothing else would send them.
            if self.unsent.is_empty() && (is_full || self.is_cancelled() || !self.take(input, size))
            {
                return;
            }
        }
    }

    /// Takes up to `count` new items, and loses none if the input panics. Says whether there were any.
    fn take(&mut self, input: &mut DynInput<'_, A>, count: usize) -> bool {
        let before = self.taken;
        if self.terms.is_batched {
            let mut items = VecDeque::with_capacity(count);
            let pulled = contain(|| input.pull(count, |item| items.push_back(item)));
            self.taken += items.len() as u64;
            self.put_back(self.taken, items);
            pulled.unwrap_or_else(|panic| panic.resume());
        } else {
            let mut next = None;
            input.pull(1, |item| next = Some(item));
            if let Some(item) = next {
                self.taken += 1;
                let (job, handle) = self.outlet.task_for(Items::One(item));
                self.unwatched.push_back(handle);
                if !self.waits_only_for_oldest() {
                    self.watch_all();
                }
                self.send(job);
            }
        }
        self.taken > before
    }

    fn send_batch(&mut self, first: u64, items: VecDeque<A>) {
        let Outlet { engine, owner, token, .. } = &self.outlet;
        let (len, times_itself) = (items.len(), engine.is_own_thread());
        let batch = Arc::new(Batch::new(items, times_itself, token.clone(), Arc::clone(owner)));
        let sent = Sent { batch: Some(Arc::clone(&batch)), end: first + len as u64, len };
        let (job, handle) = self.outlet.task_for(Items::Batch(batch));
        self.sent.insert(self.tasks.insert_numbered(handle), sent);
        self.send(job);
    }

    fn send(&mut self, mut job: Job) {
        let Outlet { engine, token, location, .. } = &self.outlet;
        // `shutdown_now` sees to the pool's own tasks anyway.
        if adds_to(token, &engine.stop_token) {
            job.tie(token);
        }
        let stamp = Stamp { is_paced: true, ..engine.stamp_at(location, None) };
        // Dropping a refusal gives the handle its reason.
        self.in_line = engine.submit_in_turn(job, stamp).ok().flatten().map(|place| place.answer);
    }
}

impl<A, T> Drop for Window<'_, A, T> {
    fn drop(&mut self) {
        self.watch_all();
        let batches = self.sent.values().filter_map(|sent| sent.batch.as_ref());
        let sent = Vec::from_iter(batches.map(|batch| batch.take_back()));
        self.tasks.cancel_all();
        let (unsent, done) = (mem::take(&mut self.unsent), mem::take(&mut self.done));
        let_go(sent.into_iter().chain(unsent.into_values()).flatten(), &*self.outlet.owner);
        give_up(done.into_values().flatten(), &*self.outlet.owner);
    }
}
