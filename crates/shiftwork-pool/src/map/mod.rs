//! A lazy parallel map, with a bounded number of items under way.

mod batch;
mod input;
mod window;

use std::fmt;
use std::iter::{Fuse, FusedIterator};
use std::panic::Location;
use std::sync::Arc;

use shiftwork_sync::Mutex;
use shiftwork_task::internal::{Call, Draft};
use shiftwork_task::{CancelToken, TaskError};

use self::batch::Items;
use self::input::Input;
use self::window::{Outlet, Window};
use crate::api::handle::PoolHandle;
use crate::scope::Scope;

/// The results of a function applied to each item of an iterator, on a pool.
/// [`PoolHandle::map`] and [`Scope::map`] make it.
///
/// It takes items only as results are asked for, so the input may be endless.
/// Each item gives one result, and an error does not end the iteration. In a full
/// pool it waits for room, whatever the rejection policy, and its items are never
/// shed. Dropping it cancels the tasks under way, without waiting for them.
///
/// A map belongs to the task that made it, or to its scope. If that is cancelled, so are the items
/// under way, no more are taken, and the last result is an error.
///
/// The input is read on the thread that asks for a result, so a result may wait
/// for one slow item. Read an input that can fall silent on a thread of its own, and
/// [`submit`](PoolHandle::submit) from there.
#[must_use = "a map does nothing until it is iterated"]
pub struct Map<'a, I: Iterator, T> {
    input: Input<Fuse<I>>,
    /// The lock is only there to be `Sync` where items are not.
    window: Mutex<Window<'a, I::Item, T>>,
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
        let function = Arc::new(move |item| Ok(function(item)));
        let make_task = move |items: Items<_, _>, info| {
            let function = Arc::clone(&function);
            let work = Call(move || items.run(&*function));
            Draft::with_result(work, info, Some(self.engine.as_owner())).into_parts()
        };
        let outlet = Outlet {
            engine: &self.engine,
            make_task: Box::new(make_task),
            owner: self.engine.as_owner(),
            token: CancelToken::current(),
            location: Location::caller(),
        };
        Map::new(items.into_iter(), outlet)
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
        self.try_map(items, move |item| Ok(function(item)))
    }

    #[track_caller]
    pub(crate) fn try_map<I, T>(
        &'scope self,
        items: I,
        function: impl Fn(I::Item) -> Result<T, TaskError> + Send + Sync + 'scope,
    ) -> Map<'scope, I::IntoIter, T>
    where
        I: IntoIterator<Item: Send + 'scope>,
        T: Send + 'scope,
    {
        let function = Arc::new(function);
        let make_task = move |items: Items<_, _>, info| {
            let function = Arc::clone(&function);
            self.enlist(Call(move || items.run(&*function)), info)
        };
        let outlet = Outlet {
            engine: &self.shared.engine,
            make_task: Box::new(make_task),
            owner: Arc::clone(&self.shared) as _,
            token: self.shared.token.clone(),
            location: Location::caller(),
        };
        Map::new(items.into_iter(), outlet)
    }
}

impl<'a, I: Iterator, T> Map<'a, I, T> {
    fn new(items: I, outlet: Outlet<'a, I::Item, T>) -> Self {
        Self { input: Input::new(items.fuse()), window: Mutex::new(Window::new(outlet)) }
    }

    /// Sets how many items may have been taken whose results have not been
    /// yielded. The item being waited for is always taken, so 0 acts as 1.
    ///
    /// The default is twice the pool's maximum of threads, and at most 1,024. A
    /// [batched](Self::batched) map takes twice that many items, or up to four batches for each CPU.
    pub fn window(mut self, items: usize) -> Self {
        self.window.get_mut().terms.window = Some(items);
        self
    }

    /// Yields each result as soon as it is there, so that a slow item does not
    /// hold up the others.
    pub fn unordered(mut self) -> Self {
        self.window.get_mut().terms.is_ordered = false;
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
        self.window.get_mut().terms.is_batched = true;
        self
    }
}

impl<I: Iterator, T> Iterator for Map<'_, I, T> {
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.window.get_mut().next(&mut self.input)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let ((least, most), window) = (self.input.items.size_hint(), self.window.lock());
        let taken = window.len();
        if window.is_cancelled() {
            return (taken, taken.checked_add(1));
        }
        (least.saturating_add(taken), most.and_then(|most| most.checked_add(taken)))
    }
}

impl<I: Iterator, T> FusedIterator for Map<'_, I, T> {}

// Nothing pins an item or a result.
impl<I: Iterator + Unpin, T> Unpin for Map<'_, I, T> {}

impl<I: Iterator, T> fmt::Debug for Map<'_, I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let window = self.window.lock();
        let (under_way, most, terms) = (window.len(), window.most_items(), window.terms);
        drop(window);
        f.debug_struct("Map")
            .field("under_way", &under_way)
            .field("window", &most)
            .field("is_batched", &terms.is_batched)
            .field("is_ordered", &terms.is_ordered)
            .finish_non_exhaustive()
    }
}
