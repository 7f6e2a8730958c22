//! A lazy parallel map, with a bounded number of items under way.

mod batch;
mod batcher;
mod input;

use std::collections::VecDeque;
use std::fmt;
use std::iter::{Fuse, FusedIterator};
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

use shiftwork_task::internal::{
    Call, Describe, Draft, EndWatch, HasTaskHandle, Help, JoinInSteps, Need, block_until,
    expire_overdue, help,
};
use shiftwork_task::{Job, TaskError, TaskHandle, TaskInfo, TaskSet};

use self::batch::ItemBatch;
use self::batcher::{Batcher, Batching, Terms};
use self::input::Input;
use crate::answer::Answer;
use crate::entry::Stamp;
use crate::handle::PoolHandle;
use crate::scope::Scope;
use crate::submit::Intake;

/// A pool with no real limit on threads must not make the map take endless input.
const LARGEST_DEFAULT_WINDOW: usize = 1024;

type MakeTask<'a, A, T> = Box<dyn Fn(A, TaskInfo) -> (Job, TaskHandle<T>) + Send + Sync + 'a>;

/// The results of a function applied to each item of an iterator, on a pool.
/// [`PoolHandle::map`] and [`Scope::map`] make it.
///
/// It takes items only as results are asked for, so the input may be endless.
/// Each item gives one result, and an error does not end the iteration. In a full
/// pool it waits for room, whatever the rejection policy, and its items are never
/// shed. Dropping it cancels the tasks under way, without waiting for them.
///
/// The input is read on the thread that asks for a result, so a result may wait
/// for one slow item. Read an input that can fall silent on a thread of its own, and
/// [`submit`](PoolHandle::submit) from there.
#[must_use = "a map does nothing until it is iterated"]
pub struct Map<'a, I: Iterator, T> {
    intake: &'a Intake,
    make_task: MakeTask<'a, I::Item, T>,
    location: &'static Location<'static>,
    input: Input<Fuse<I>>,
    batcher: Box<dyn Batching<I::Item, T> + 'a>,
    is_batched: bool,
    under_way: UnderWay<T>,
    /// The map's one place in the line for room, which its newest task holds.
    in_line: Option<Arc<Answer>>,
    /// The refusal of the item after those under way.
    refusal: Option<TaskError>,
    window: Option<usize>,
    default_window: usize,
}

/// The tasks whose results have not been yielded.
enum UnderWay<T> {
    Ordered(VecDeque<TaskHandle<T>>),
    Unordered(TaskSet<T>),
}

impl<T> UnderWay<T> {
    fn len(&self) -> usize {
        match self {
            Self::Ordered(handles) => handles.len(),
            Self::Unordered(set) => set.len(),
        }
    }

    fn push(&mut self, handle: TaskHandle<T>) {
        match self {
            Self::Ordered(handles) => handles.push_back(handle),
            Self::Unordered(set) => set.insert(handle),
        }
    }

    fn has_result(&self) -> bool {
        match self {
            Self::Ordered(handles) => handles.front().is_some_and(TaskHandle::is_finished),
            Self::Unordered(set) => set.has_ended_task(),
        }
    }

    fn take_result(&mut self) -> Option<Result<T, TaskError>> {
        match self {
            Self::Ordered(handles) => handles.pop_front().map(TaskHandle::join),
            Self::Unordered(set) => set.join_next(),
        }
    }

    /// Helps or waits until there is a result, or the line has an `answer`.
    fn await_result_or(&mut self, answer: &Answer) {
        let watch = |waker: &Waker| _ = answer.watch(waker);
        let first = match self {
            Self::Unordered(set) => return set.wait(None, || answer.is_given(), watch),
            Self::Ordered(handles) => handles.front().map(HasTaskHandle::task),
        };
        if let Some(task) = first.filter(|task| help(task, Need::ThisTask, None) != Help::Given) {
            let mut end = None;
            let prepare = |waker: &Waker| {
                end.get_or_insert_with(|| EndWatch::new(task, waker));
                watch(waker);
                expire_overdue(task)
            };
            block_until(None, || task.has_ended() || answer.is_given(), prepare);
        }
    }
}

impl PoolHandle {
    /// Applies `function` to each of `items` on the pool, and yields the results
    /// in input order. To borrow local data, use [`Scope::map`].
    ///
    /// ```
    /// let pool = shiftwork_pool::ThreadPool::new(4);
    /// let squares: Result<Vec<u64>, _> = pool.map(1.., |n| n * n).window(8).take(4).collect();
    /// assert_eq!(squares?, [1, 4, 9, 16]);
    /// # Ok::<(), shiftwork_pool::TaskError>(())
    /// ```
    #[track_caller]
    pub fn map<I, T>(
        &self,
        items: I,
        function: impl Fn(I::Item) -> T + Send + Sync + 'static,
    ) -> Map<'_, I::IntoIter, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        T: Send + 'static,
    {
        let function = Arc::new(function);
        let for_batches = Arc::clone(&function);
        let batcher =
            Batcher::new(self.intake.as_owner(), move |batch: Arc<ItemBatch<_, _>>, info| {
                let (function, owner) = (Arc::clone(&for_batches), self.intake.as_owner());
                let work = Call(move || batch.run(&*function, owner));
                Draft::with_result(work, info, self.intake.owner()).into_parts()
            });
        let make_task = move |item, info| {
            let function = Arc::clone(&function);
            Draft::with_result(Call(move || function(item)), info, self.intake.owner()).into_parts()
        };
        Map::new(&self.intake, items.into_iter(), Box::new(make_task), Box::new(batcher))
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Like [`PoolHandle::map`], for items and a function that borrow.
    #[track_caller]
    pub fn map<I, T>(
        &'scope self,
        items: I,
        function: impl Fn(I::Item) -> T + Send + Sync + 'scope,
    ) -> Map<'scope, I::IntoIter, T>
    where
        I: IntoIterator<Item: Send + 'scope>,
        T: Send + 'scope,
    {
        let function = Arc::new(function);
        let for_batches = Arc::clone(&function);
        let batcher = Batcher::new(self.as_owner(), move |batch: Arc<ItemBatch<_, _>>, info| {
            let (function, owner) = (Arc::clone(&for_batches), self.as_owner());
            self.enlist(&self.draft(Call(move || batch.run(&*function, owner)), info))
        });
        let make_task = move |item, info| {
            let function = Arc::clone(&function);
            self.enlist(&self.draft(Call(move || function(item)), info))
        };
        Map::new(self.intake(), items.into_iter(), Box::new(make_task), Box::new(batcher))
    }
}

impl<'a, I: Iterator, T> Map<'a, I, T> {
    #[track_caller]
    fn new(
        intake: &'a Intake,
        items: I,
        make_task: MakeTask<'a, I::Item, T>,
        batcher: Box<dyn Batching<I::Item, T> + 'a>,
    ) -> Self {
        Self {
            intake,
            make_task,
            location: Location::caller(),
            input: Input::new(items.fuse()),
            batcher,
            is_batched: false,
            under_way: UnderWay::Ordered(VecDeque::new()),
            in_line: None,
            refusal: None,
            window: None,
            default_window: intake
                .engine
                .max_threads()
                .saturating_mul(2)
                .min(LARGEST_DEFAULT_WINDOW),
        }
    }

    /// Sets how many items may have been taken whose results have not been
    /// yielded. The item being waited for is always taken, so 0 acts as 1.
    ///
    /// The default is twice the pool's maximum of threads, and at most 1,024. A
    /// [batched](Self::batched) map takes up to twice that many batches.
    pub fn window(mut self, items: usize) -> Self {
        self.window = Some(items);
        self
    }

    /// Yields each result as soon as it is there, so that a slow item does not
    /// hold up the others.
    pub fn unordered(mut self) -> Self {
        if let UnderWay::Ordered(handles) = &mut self.under_way {
            let mut set = TaskSet::new();
            handles.drain(..).for_each(|handle| set.insert(handle));
            self.under_way = UnderWay::Unordered(set);
        }
        self
    }

    /// Puts several items in one task, for items that take microseconds.
    ///
    /// It measures the items, and takes as many as run for about 250 µs, up to 512. If one turns
    /// out slow, the results ahead of it are yielded, and the items behind it go to other workers.
    /// Each item still has its own result, and a panic costs that item alone. The pool's counters,
    /// hooks and capacity see the batches.
    ///
    /// While the input blocks, the items gathered so far have not started. So do not batch an
    /// input that can fall silent, or that waits for the map's own work, such as a channel.
    ///
    /// ```
    /// let pool = shiftwork_pool::ThreadPool::new(4);
    /// let sum: Result<u64, _> = pool.map(1..=100_000, |n| n % 7).batched().sum();
    /// assert_eq!(sum?, 300_000);
    /// # Ok::<(), shiftwork_pool::TaskError>(())
    /// ```
    pub fn batched(mut self) -> Self {
        self.is_batched = true;
        self
    }

    fn under_way_singly(&self) -> usize {
        self.under_way.len() + usize::from(self.refusal.is_some())
    }

    /// Submits items until the window is full, one stands in the line, or a result
    /// has waited long enough for the input.
    fn fill_window(&mut self) {
        self.input.start_round();
        self.in_line.take_if(|answer| answer.is_given());
        while self.in_line.is_none()
            && self.refusal.is_none()
            && self.under_way.len() < self.window.unwrap_or(self.default_window).max(1)
            && !(self.is_batched || self.input.is_slow() && self.under_way.has_result())
        {
            let mut next = None;
            self.input.pull(1, |item| next = Some(item));
            let Some(item) = next else { return };
            self.submit(item);
        }
    }

    fn submit(&mut self, item: I::Item) {
        let (job, handle) = (self.make_task)(item, TaskInfo::at(self.location));
        let stamp = Stamp { is_paced: true, ..self.intake.stamp_at(self.location, None) };
        match self.intake.submit_in_turn(job, stamp) {
            Ok(place) => {
                self.in_line = place.map(|place| place.answer);
                self.under_way.push(handle);
            }
            Err(rejected) => {
                // The result that it would have had is this refusal, which a scope must not see too.
                self.refusal = Some(rejected.into());
                drop(handle.try_join());
            }
        }
    }
}

impl<I: Iterator, T> Iterator for Map<'_, I, T> {
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_batched && self.under_way_singly() == 0 {
            let terms = Terms {
                intake: self.intake,
                location: self.location,
                tasks: self.default_window,
                window: self.window,
                is_ordered: matches!(self.under_way, UnderWay::Ordered(_)),
            };
            return self.batcher.next(&mut self.input, terms);
        }
        self.fill_window();
        while let Some(answer) = self.in_line.as_ref().filter(|_| !self.under_way.has_result()) {
            self.under_way.await_result_or(answer);
            self.fill_window();
        }
        self.under_way.take_result().or_else(|| self.refusal.take().map(Err))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let taken = self.under_way_singly() + self.batcher.len();
        let (least, most) = self.input.items.size_hint();
        (least.saturating_add(taken), most.and_then(|most| most.checked_add(taken)))
    }
}

impl<I: Iterator, T> FusedIterator for Map<'_, I, T> {}

impl<I: Iterator, T> Drop for Map<'_, I, T> {
    fn drop(&mut self) {
        match &self.under_way {
            // Newest first, or a worker freed by one cancel would start the next task.
            UnderWay::Ordered(handles) => handles.iter().rev().for_each(|it| _ = it.cancel()),
            UnderWay::Unordered(set) => set.cancel_all(),
        }
    }
}

impl<I: Iterator, T> fmt::Debug for Map<'_, I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map")
            .field("under_way", &(self.under_way.len() + self.batcher.len()))
            .field("window", &self.window.unwrap_or(self.default_window))
            .field("is_batched", &self.is_batched)
            .field("is_ordered", &matches!(self.under_way, UnderWay::Ordered(_)))
            .finish_non_exhaustive()
    }
}
