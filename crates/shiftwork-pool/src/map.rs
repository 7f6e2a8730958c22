//! A lazy parallel map, with a bounded number of items under way.

use std::collections::VecDeque;
use std::fmt;
use std::iter::{Fuse, FusedIterator};
use std::panic::Location;
use std::sync::Arc;

use shiftwork_task::internal::{Call, Draft, Label};
use shiftwork_task::{TaskError, TaskHandle, wait_any};

use crate::engine::Engine;
use crate::rejection::Block;
use crate::{PoolHandle, Scope};

/// A pool with no real limit on threads must not make the map take endless input.
const LARGEST_DEFAULT_WINDOW: usize = 1024;

type Submit<'a, A, T> =
    Box<dyn Fn(A, Label) -> Result<TaskHandle<T>, TaskError> + Send + Sync + 'a>;

/// The results of a function applied to each item of an iterator, on a pool.
/// [`PoolHandle::map`] and [`Scope::map`] make it.
///
/// It takes items only as results are asked for, so the input may be endless.
/// Each item gives one result, and an error does not end the iteration. In a full
/// pool it waits for room, whatever the rejection policy. Dropping it cancels the
/// tasks under way, without waiting for them.
#[must_use = "a map does nothing until it is iterated"]
pub struct Map<'a, I: Iterator, T> {
    engine: &'a Engine,
    submit: Submit<'a, I::Item, T>,
    label: Label,
    items: Fuse<I>,
    under_way: VecDeque<TaskHandle<T>>,
    /// The refusal of the item after those under way.
    refusal: Option<TaskError>,
    window: usize,
    is_ordered: bool,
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
        let (engine, function) = (&self.engine, Arc::new(function));
        let submit = move |item, label| {
            let function = Arc::clone(&function);
            let (job, handle) =
                Draft::with_handle(Call(move || function(item)), label, engine.home());
            engine.submit(job, Some(&Block::forever()))?;
            Ok(handle)
        };
        Map::new(engine, items.into_iter(), Box::new(submit))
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
        let submit = move |item, label| {
            let function = Arc::clone(&function);
            Ok(self.submit_labelled(move || function(item), label, Some(&Block::forever()))?)
        };
        Map::new(self.engine(), items.into_iter(), Box::new(submit))
    }
}

impl<'a, I: Iterator, T> Map<'a, I, T> {
    #[track_caller]
    fn new(engine: &'a Engine, items: I, submit: Submit<'a, I::Item, T>) -> Self {
        let mut label = Label::default();
        label.set_location(Location::caller());
        Self {
            engine,
            submit,
            label,
            items: items.fuse(),
            under_way: VecDeque::new(),
            refusal: None,
            window: engine.max_threads().saturating_mul(2).min(LARGEST_DEFAULT_WINDOW),
            is_ordered: true,
        }
    }

    /// Sets how many items may have been taken whose results have not been
    /// yielded. The item being waited for is always taken, so 0 acts as 1.
    ///
    /// The default is twice the pool's maximum of threads, and at most 1,024.
    pub fn window(mut self, items: usize) -> Self {
        self.window = items;
        self
    }

    /// Yields each result as soon as it is there, so that a slow item does not
    /// hold up the others.
    pub fn unordered(mut self) -> Self {
        self.is_ordered = false;
        self
    }

    /// It waits for room only if it has no result to wait for instead.
    fn fill_window(&mut self) {
        while self.refusal.is_none()
            && (self.under_way.is_empty()
                || self.under_way.len() < self.window && self.engine.seems_to_have_room())
            && let Some(item) = self.items.next()
        {
            match (self.submit)(item, self.engine.stamp(self.label.clone(), None)) {
                Ok(handle) => self.under_way.push_back(handle),
                Err(refusal) => self.refusal = Some(refusal),
            }
        }
    }
}

impl<I: Iterator, T> Iterator for Map<'_, I, T> {
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.fill_window();
        let index = if self.is_ordered { None } else { wait_any(&self.under_way) };
        match self.under_way.remove(index.unwrap_or(0)) {
            Some(handle) => Some(handle.join()),
            None => self.refusal.take().map(Err),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let taken = self.under_way.len() + usize::from(self.refusal.is_some());
        let (least, most) = self.items.size_hint();
        (least.saturating_add(taken), most.and_then(|most| most.checked_add(taken)))
    }
}

impl<I: Iterator, T> FusedIterator for Map<'_, I, T> {}

impl<I: Iterator, T> Drop for Map<'_, I, T> {
    fn drop(&mut self) {
        // Newest first, or a worker freed by one cancel would start the next task.
        self.under_way.iter().rev().for_each(|handle| _ = handle.cancel());
    }
}

impl<I: Iterator, T> fmt::Debug for Map<'_, I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map")
            .field("under_way", &self.under_way.len())
            .field("window", &self.window)
            .field("is_ordered", &self.is_ordered)
            .finish_non_exhaustive()
    }
}
