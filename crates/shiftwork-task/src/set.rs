//! Many tasks, whose results are taken as they come.
//!
//! Each task's end puts its key on a list, under that list's lock, and takes the
//! waker there. The joiner stores its waker under the same lock, unless the list
//! has a key. Checked by `set_is_woken_by_either_task` and `set_future_is_woken_by_a_result`.

use std::collections::VecDeque;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{fmt, future};

use shiftwork_sync::tally::{AtomicBool, Relaxed};
use shiftwork_sync::{Deadline, Mutex, Slab};

use crate::error::TaskError;
use crate::handle::{HasTaskHandle, TaskHandle};
use crate::task::{Help, Need, Task};
use crate::wait::{ENDLESS_WAIT, block_until, expire_overdue, help};

/// Tasks whose results are taken in the order in which they end.
///
/// Each result costs the same, however many tasks are outstanding. Dropping the
/// set drops its handles, which does not cancel their tasks. With the feature `futures-core` it is a
/// `Stream`, which ends whenever the set is empty.
///
/// ```
/// use shiftwork_task::{TaskHandle, TaskSet};
///
/// /// The first answer, like Java's `invokeAny`.
/// fn first_answer(mirrors: Vec<TaskHandle<String>>) -> Option<String> {
///     let mut set = TaskSet::from_iter(mirrors);
///     let answer = std::iter::from_fn(|| set.join_next()).find_map(Result::ok);
///     set.cancel_all();
///     answer
/// }
/// ```
pub struct TaskSet<T> {
    members: Slab<Member<T>>,
    /// The members that may not have started, in order of insertion, among some that have left.
    unstarted: VecDeque<MemberId>,
    inserted: u64,
    /// The number of the newest member that a joiner has offered to run.
    offered: u64,
    /// The members up to this number have started, or are blocked.
    passed: u64,
    /// How many members are.
    blocked: usize,
    ended: Arc<Ended>,
}

struct Member<T> {
    handle: TaskHandle<T>,
    number: u64,
    /// Whether it was found to start only after the joiner's own task.
    is_blocked: bool,
}

/// A key is given out again, but a number is not.
#[derive(Clone, Copy)]
struct MemberId {
    key: u32,
    number: u64,
}

#[derive(Default)]
struct Ended {
    list: Mutex<EndedList>,
    /// Whether the list has a key. It lets a joiner spin without the lock.
    has_keys: AtomicBool,
}

#[derive(Default)]
struct EndedList {
    keys: VecDeque<u32>,
    joiner: Option<Waker>,
}

impl MemberId {
    fn if_unstarted<T>(self, members: &Slab<Member<T>>) -> Option<&Arc<Task>> {
        let member = members.get(self.key).filter(|member| member.number == self.number)?;
        Some(member.handle.task()).filter(|task| !task.is_claimed())
    }
}

impl Ended {
    fn set_joiner(&self, waker: Option<Waker>) {
        let former = std::mem::replace(&mut self.list.lock().joiner, waker);
        drop(former);
    }
}

/// Woken by the end of one member.
struct Messenger {
    ended: Arc<Ended>,
    key: u32,
}

impl Wake for Messenger {
    fn wake(self: Arc<Self>) {
        let mut list = self.ended.list.lock();
        list.keys.push_back(self.key);
        self.ended.has_keys.store(true, Relaxed);
        let joiner = list.joiner.take();
        drop(list);
        joiner.into_iter().for_each(Waker::wake);
    }
}

impl<T> TaskSet<T> {
    /// Creates an empty set.
    #[must_use]
    pub fn new() -> Self {
        let (members, unstarted, ended) = Default::default();
        Self { members, unstarted, inserted: 0, offered: 0, passed: 0, blocked: 0, ended }
    }

    /// How many results have not been taken.
    #[must_use]
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether every result has been taken.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Adds a task, which may have ended already.
    pub fn insert(&mut self, handle: TaskHandle<T>) {
        self.inserted += 1;
        let key = self.members.insert(Member { handle, number: self.inserted, is_blocked: false });
        self.unstarted.push_back(MemberId { key, number: self.inserted });
        let waker = Waker::from(Arc::new(Messenger { ended: Arc::clone(&self.ended), key }));
        if self.members[key].handle.task().watch(&waker).is_none() {
            waker.wake();
        }
    }

    /// Waits for the next task to end, and returns its result, or `None` if the set is empty.
    ///
    /// Like [`wait_any`](crate::wait_any), a worker may run one of the tasks itself.
    ///
    /// # Panics
    ///
    /// In a task of a serial lane, if the set holds only later tasks of that lane.
    pub fn join_next(&mut self) -> Option<Result<T, TaskError>> {
        while !self.is_empty() {
            if let Some(result) = self.take_result() {
                return Some(result);
            }
            self.wait(None, || false, |_| ());
        }
        None
    }

    /// Like [`join_next`](Self::join_next), but it never runs a task, and also returns
    /// `None` after `timeout` of real time. With zero it does not wait.
    pub fn join_next_timeout(&mut self, timeout: Duration) -> Option<Result<T, TaskError>> {
        if !self.is_empty() && !self.has_ended_task() {
            let prepare = |waker: &Waker| {
                self.ended.set_joiner(Some(waker.clone()));
                self.expire_overdue()
            };
            block_until(Some(timeout), || self.has_ended_task(), prepare);
        }
        self.take_result()
    }

    /// Like [`join_next`](Self::join_next), for async code. It never runs a task, and
    /// dropping the future loses no result.
    pub async fn join_next_async(&mut self) -> Option<Result<T, TaskError>> {
        struct Joining(Arc<Ended>);

        impl Drop for Joining {
            fn drop(&mut self) {
                self.0.set_joiner(None);
            }
        }
        let _joining = Joining(Arc::clone(&self.ended));
        future::poll_fn(|context| self.poll_result(context)).await
    }

    fn poll_result(&mut self, context: &Context<'_>) -> Poll<Option<Result<T, TaskError>>> {
        if self.is_empty() || self.has_ended_task() {
            return Poll::Ready(self.take_result());
        }
        self.ended.set_joiner(Some(context.waker().clone()));
        self.take_result().map_or(Poll::Pending, |result| Poll::Ready(Some(result)))
    }

    /// Cancels every task, as [`TaskHandle::cancel`] does. Their results stay in the set.
    pub fn cancel_all(&self) {
        // The running ones last, or a worker freed by one cancel would start the next task.
        self.unstarted_tasks().rev().for_each(|task| _ = task.cancel_for_handle());
        let unfinished = self.members.iter().filter(|(_, member)| !member.handle.is_finished());
        unfinished.for_each(|(_, member)| _ = member.handle.cancel());
    }

    fn take_result(&mut self) -> Option<Result<T, TaskError>> {
        self.take_ended().map(|(_, result)| result)
    }

    fn unstarted_tasks(&self) -> impl DoubleEndedIterator<Item = &Arc<Task>> {
        self.unstarted.iter().filter_map(|id| id.if_unstarted(&self.members))
    }

    /// Forgets started tasks: at both ends, and all of them once half the list has left the set.
    fn prune(&mut self) {
        let is_stale = |id: &MemberId| id.if_unstarted(&self.members).is_none();
        while self.unstarted.front().is_some_and(is_stale) {
            self.unstarted.pop_front();
        }
        while self.unstarted.back().is_some_and(is_stale) {
            self.unstarted.pop_back();
        }
        if self.unstarted.len() > 2 * self.members.len() {
            self.unstarted.retain(|id| !is_stale(id));
        }
    }

    fn expire_overdue(&self) -> Deadline {
        self.unstarted_tasks().next_back().map_or(Deadline::NEVER, expire_overdue)
    }

    /// Offers to run the oldest task that has not started, and then each that has had no offer.
    /// Asking for them all each time would cost every result a pass over the set.
    fn help(&mut self, ask_again: Option<&Waker>) -> bool {
        let need = if self.len() == 1 { Need::ThisTask } else { Need::AnyTask };
        self.prune();
        if self.blocked > 0 {
            // The set may have come to another joiner, which the blocked tasks do not wait for.
            let answer = self.unstarted_tasks().next().map(|oldest| help(oldest, need, ask_again));
            match answer {
                Some(Help::Given) => return true,
                Some(Help::Never) if self.blocked < self.len() => {}
                _ => self.forget_blocked(),
            }
        }
        let first = self.unstarted.partition_point(|id| id.number <= self.passed);
        for position in first..self.unstarted.len() {
            let id = self.unstarted[position];
            if let Some(task) = id.if_unstarted(&self.members) {
                match help(task, need, ask_again) {
                    Help::Given => return true,
                    Help::Never => {
                        self.members[id.key].is_blocked = true;
                        self.blocked += 1;
                    }
                    Help::NotNeeded if task.is_claimed() => {}
                    Help::NotNeeded | Help::Later => return self.help_newer(need, ask_again),
                }
            }
            self.passed = id.number;
        }
        assert!(self.blocked == 0 || self.blocked < self.len(), "{ENDLESS_WAIT}");
        false
    }

    fn forget_blocked(&mut self) {
        self.members.values_mut().for_each(|member| member.is_blocked = false);
        (self.passed, self.blocked) = (0, 0);
    }

    /// The oldest task may be another pool's, or be held by its lane for any length of time.
    fn help_newer(&mut self, need: Need, ask_again: Option<&Waker>) -> bool {
        if self.offered == self.inserted {
            return false;
        }
        let first = self.unstarted.partition_point(|id| id.number <= self.offered);
        let helped = self.unstarted.range(first..).find(|id| {
            id.if_unstarted(&self.members)
                .is_some_and(|it| help(it, need, ask_again) == Help::Given)
        });
        self.offered = helped.map_or(self.inserted, |id| id.number);
        helped.is_some()
    }
}

/// The parts of [`TaskSet::join_next`], for a map that also waits for room.
pub trait JoinInSteps<T> {
    /// Inserts `handle`, and returns its number, which is above all before it.
    fn insert_numbered(&mut self, handle: TaskHandle<T>) -> u64;

    /// Whether a result can be taken now.
    fn has_ended_task(&self) -> bool;

    /// The number and the result of the task that ended first, if one has.
    fn take_ended(&mut self) -> Option<(u64, Result<T, TaskError>)>;

    /// Helps or waits until a task has ended, or until `is_over`, for which `watch` has a waker woken.
    fn wait(
        &mut self,
        timeout: Option<Duration>,
        is_over: impl Fn() -> bool,
        watch: impl Fn(&Waker),
    );
}

impl<T> JoinInSteps<T> for TaskSet<T> {
    fn insert_numbered(&mut self, handle: TaskHandle<T>) -> u64 {
        self.insert(handle);
        self.inserted
    }

    fn has_ended_task(&self) -> bool {
        self.ended.has_keys.load(Relaxed)
    }

    fn take_ended(&mut self) -> Option<(u64, Result<T, TaskError>)> {
        let mut list = self.ended.list.lock();
        let key = list.keys.pop_front()?;
        self.ended.has_keys.store(!list.keys.is_empty(), Relaxed);
        drop(list);
        let member = self.members.remove(key)?;
        self.blocked -= usize::from(member.is_blocked);
        self.prune();
        Some((member.number, member.handle.join()))
    }

    fn wait(
        &mut self,
        timeout: Option<Duration>,
        is_over: impl Fn() -> bool,
        watch: impl Fn(&Waker),
    ) {
        if self.help(None) {
            return;
        }
        let ended = Arc::clone(&self.ended);
        let prepare = |waker: &Waker| {
            ended.set_joiner(Some(waker.clone()));
            watch(waker);
            if !self.has_ended_task() {
                self.help(Some(waker));
            }
            self.expire_overdue()
        };
        block_until(timeout, || ended.has_keys.load(Relaxed) || is_over(), prepare);
    }
}

#[cfg(feature = "futures-core")]
impl<T> futures_core::Stream for TaskSet<T> {
    type Item = Result<T, TaskError>;

    fn poll_next(
        self: std::pin::Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_result(context)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len(), Some(self.len()))
    }
}

impl<T> Extend<TaskHandle<T>> for TaskSet<T> {
    fn extend<I: IntoIterator<Item = TaskHandle<T>>>(&mut self, handles: I) {
        handles.into_iter().for_each(|handle| self.insert(handle));
    }
}

impl<T> FromIterator<TaskHandle<T>> for TaskSet<T> {
    fn from_iter<I: IntoIterator<Item = TaskHandle<T>>>(handles: I) -> Self {
        let mut set = Self::new();
        set.extend(handles);
        set
    }
}

impl<T> Default for TaskSet<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for TaskSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskSet").field("len", &self.len()).finish_non_exhaustive()
    }
}

// No user code runs under the list's lock.
impl<T> UnwindSafe for TaskSet<T> {}
impl<T> RefUnwindSafe for TaskSet<T> {}
