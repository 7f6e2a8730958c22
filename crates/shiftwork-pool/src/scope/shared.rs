//! What a scope shares with its tasks: the list of them, their token and their first failure.
//!
//! A task is on the list before its job exists anywhere else, and leaves it only once it has
//! ended and holds no result. The scope returns only when the list is empty. What may outlive the
//! scope, in a queue or a leaked handle, is an empty cell. Checked by `scope_outlives_its_tasks`.
//!
//! A scope on a worker runs its own queued tasks, also those that come while it sleeps.
//! Submitter: once the task is in the pool, raise `has_news` and take the waker, under the list's lock.
//! Scope:     lower `has_news` under that lock before it helps, and leave its waker there before it looks.
//! Checked by `scope_on_a_worker_is_woken_for_a_new_task`.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use shiftwork_sync::tally::{AtomicBool, Relaxed};
use shiftwork_sync::{Deadline, Mutex};
use shiftwork_task::internal::{
    Draft, EndWatch, Help, Lease, Need, Owner, Task, Work, adds_to, block_until, expire_overdue,
    help, set_source, wait_for,
};
use shiftwork_task::{
    CancelReason, CancelSource, CancelToken, DropReason, Job, TaskError, TaskHandle, TaskInfo,
};

use crate::engine::Engine;

pub(crate) struct Shared {
    pub(crate) engine: Arc<Engine>,
    /// What every task is tied to: the token of the task that runs the scope, or a child of that.
    pub(crate) token: CancelToken,
    /// What sets that child, in a scope that stops at its first failure.
    source: Option<CancelSource>,
    /// The first that nobody saw.
    failure: Mutex<Option<TaskError>>,
    list: Mutex<List>,
    is_on_own_thread: bool,
    has_news: AtomicBool,
}

#[derive(Default)]
struct List {
    tasks: Vec<Lease>,
    helper: Option<Waker>,
}

/// Why a part is dropped whose token was set for `reason`.
pub(crate) fn drop_reason(reason: CancelReason) -> DropReason {
    if reason == CancelReason::ShutDown { DropReason::ShutDown } else { DropReason::Cancelled }
}

impl Shared {
    pub(super) fn new(engine: &Arc<Engine>, stops_at_failure: bool) -> Self {
        let outer = CancelToken::current();
        let source = stops_at_failure.then(|| CancelSource::child_of(&outer));
        Self {
            engine: Arc::clone(engine),
            token: source.as_ref().map_or(outer, CancelSource::token),
            source,
            failure: Mutex::new(None),
            list: Mutex::default(),
            is_on_own_thread: engine.is_own_thread(),
            has_news: AtomicBool::new(false),
        }
    }

    /// Makes `work` a task of this scope.
    ///
    /// # Safety
    ///
    /// [`Self::finish`] must return after this does, and before anything that `W` borrows goes
    /// away. No call on the handle may be under way by then.
    #[allow(unsafe_code)]
    #[inline]
    pub(super) unsafe fn enlist<W: Work>(
        self: &Arc<Self>,
        work: W,
        info: TaskInfo,
    ) -> (Job, TaskHandle<W::Output>) {
        let draft = Draft::scoped(work, info, Arc::<Self>::clone(self));
        // SAFETY: the task is listed before the job leaves this function, and `finish` sees every
        // listed task spent. The caller vouches for the rest.
        let (job, handle, lease) = unsafe { draft.borrowing_parts() };
        let tasks = &mut self.list.lock().tasks;
        // Pruning before each growth keeps a long scope small, in constant time per task.
        if tasks.len() == tasks.capacity() {
            tasks.retain(|lease| !lease.is_spent());
            tasks.reserve(tasks.len());
        }
        tasks.push(lease);
        (job, handle)
    }

    /// The token to tie a task to, unless only `shutdown_now` sets it, which sees to the task anyway.
    pub(super) fn tie(&self) -> Option<&CancelToken> {
        adds_to(&self.token, &self.engine.stop_token).then_some(&self.token)
    }

    /// Call it once a task has reached the pool, where the scope's own thread may be the only one free.
    #[inline]
    pub(super) fn call_for_help(&self) {
        if self.is_on_own_thread {
            let mut list = self.list.lock();
            self.has_news.store(true, Relaxed);
            let helper = list.helper.take();
            drop(list);
            if let Some(helper) = helper {
                helper.wake();
            }
        }
    }

    /// Cancels all tasks, if the scope is one that stops at its first failure.
    pub(super) fn stop_after_failure(&self) {
        if let Some(source) = &self.source {
            let report = |panic| self.engine.observers.panics.report(panic);
            set_source(source, CancelReason::ScopeFailed).wake(&report);
        }
    }

    pub(super) fn take_failure(&self) -> Option<TaskError> {
        self.failure.lock().take()
    }

    /// Waits for every task, and then drops the results of leaked handles. Both
    /// tasks and destructors may submit more.
    pub(super) fn finish(&self) {
        let (mut unfinished, mut unspent) = (Vec::new(), Vec::<Lease>::new());
        loop {
            let mut list = self.list.lock();
            self.has_news.store(false, Relaxed);
            unfinished.append(&mut mem::take(&mut list.tasks));
            drop(list);
            if unfinished.is_empty() {
                let Some(lease) = unspent.pop() else { return };
                lease.abandon_result();
            }
            let tasks = unfinished.iter().map(Lease::task);
            if self.is_on_own_thread {
                // Before any wait: a running task may depend on a queued one.
                tasks.clone().for_each(|task| _ = help(task, Need::ThisTask, None));
                if let Some(task) = tasks.rev().find(|task| !task.has_ended()) {
                    self.await_end_or_news(task);
                }
            } else {
                // The newest is likely to end last, so one sleep covers them all.
                tasks.rev().for_each(wait_for);
            }
            let ended = unfinished.extract_if(.., |lease| lease.task().has_ended());
            unspent.extend(ended.filter(|lease| !lease.is_spent()));
        }
    }

    #[inline(never)]
    fn await_end_or_news(&self, task: &Arc<Task>) {
        let mut end = None;
        let prepare = |waker: &Waker| {
            end.get_or_insert_with(|| EndWatch::new(task, waker));
            self.list.lock().helper = Some(waker.clone());
            expire_overdue(task)
        };
        block_until(None, || task.has_ended() || self.has_news.load(Relaxed), prepare);
    }
}

/// The pool, but keeping the first failure that nobody saw.
impl Owner for Shared {
    fn withdraw(&self, task: &Arc<Task>) -> bool {
        self.engine.withdraw(task)
    }

    fn unobserved(&self, error: TaskError) {
        // The scope reports its own token as it closes, and that must not hide a panic.
        if error.is_cancelled() && self.token.is_cancelled() {
            return;
        }
        let mut failure = self.failure.lock();
        if failure.is_none() {
            *failure = Some(error);
            drop(failure);
            self.stop_after_failure();
        } else {
            drop(failure);
            self.engine.unobserved(error);
        }
    }

    fn help(&self, task: &Arc<Task>, need: Need, ask_again: Option<&Waker>) -> Help {
        self.engine.help(task, need, ask_again)
    }

    fn expire_overdue(&self) -> Deadline {
        self.engine.expire_overdue()
    }
}
