//! Submitting from async code. A future stands in the same line for room as a thread.
//!
//! Checked by `future_in_the_line_is_woken_by_room_through_its_latest_waker` and the models beside it.

use std::fmt;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use shiftwork_sync::Mutex;
use shiftwork_task::internal::{Call, Draft};
use shiftwork_task::{Rejected, TaskError, TaskHandle, Terminated};

use crate::api::handle::PoolHandle;
use crate::api::task_builder::TaskBuilder;
use crate::engine::Engine;
use crate::engine::admission::PlaceInLine;
use crate::engine::alarms::{self, AlarmKey};
use crate::engine::answer::Answer;
use crate::engine::full::Submitter;
use crate::engine::polling::{Awaited, Polling};

/// From async code. These need no particular runtime, do nothing until their first
/// poll, and never block in one. With the feature `tokio`, the task is inside the runtime
/// that polled first.
impl PoolHandle {
    /// Waits for room, whatever the pool's rejection policy, runs `task`, and gives its result.
    ///
    /// Dropping the future cancels the task: it never starts or, if it is running, its
    /// [`CancelToken`](crate::CancelToken) is set. A closure that never runs is dropped on one of
    /// the pool's threads, unless the pool has ended.
    ///
    /// ```
    /// # async fn handler(pool: shiftwork_pool::PoolHandle) -> Result<(), Box<dyn std::error::Error>> {
    /// let text = pool.run(|| std::fs::read_to_string("motd.txt")).await??;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the task panicked or never ran, as when the pool is shut down.
    #[inline]
    #[track_caller]
    pub fn run<F, T>(&self, task: F) -> Run<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.task().run(task)
    }

    /// Waits for room, whatever the pool's rejection policy, and gives the task's handle as soon
    /// as it is accepted.
    ///
    /// Dropping the future before that cancels the task, though it may have run already.
    ///
    /// # Errors
    ///
    /// If the pool is shut down, or can never take the task. The task is dropped.
    #[track_caller]
    pub fn submit_async<F, T>(&self, task: F) -> SubmitAsync<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.task().submit_async(task)
    }

    /// Resolves once the pool has been shut down, and its threads have run their stop
    /// hooks and dropped their thread-locals. It does not shut the pool down.
    pub fn terminated(&self) -> Terminated {
        self.engine.exits.terminated()
    }
}

impl TaskBuilder<'_> {
    /// Like [`PoolHandle::run`]. A start deadline counts from the first poll.
    ///
    /// A [policy](Self::rejection) given to this task is followed, with no thread blocked. So
    /// [`Abort`](crate::rejection::Abort) makes a full pool an error at once, and
    /// [`Block::at_most`](crate::rejection::Block::at_most) after that time by the pool's clock.
    ///
    /// # Errors
    ///
    /// If the task panicked or never ran, or its policy is [`CallerRuns`](crate::rejection::CallerRuns).
    #[inline]
    #[track_caller]
    pub fn run<F, T>(self, task: F) -> Run<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        Run(Submit::new(self, task))
    }

    /// Like [`PoolHandle::submit_async`], with options as for [`run`](Self::run).
    ///
    /// # Errors
    ///
    /// If the task is refused.
    #[track_caller]
    pub fn submit_async<F, T>(self, task: F) -> SubmitAsync<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        SubmitAsync(Submit::new(self, task))
    }
}

/// The future of [`PoolHandle::run`].
#[must_use = "a future does nothing unless it is awaited"]
pub struct Run<T>(Submit<T>);

/// The future of [`PoolHandle::submit_async`].
#[must_use = "a future does nothing unless it is awaited"]
pub struct SubmitAsync<T>(Submit<T>);

impl<T> Future for Run<T> {
    type Output = Result<T, TaskError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.send()?;
        // The handle also hears of a refusal in the line, so nobody waits for the answer.
        let result = ready!(Pin::new(self.0.handle.as_mut().expect(POLLED_AGAIN)).poll(context));
        self.0.handle = None;
        Poll::Ready(result)
    }
}

impl<T> Future for SubmitAsync<T> {
    type Output = Result<TaskHandle<T>, Rejected<()>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.send()?;
        let admitted = match &self.0.answer {
            Some(answer) if answer.watch(context.waker()) => return Poll::Pending,
            Some(answer) => ready!(answer.take()).map_err(|rejected| rejected.map(drop)),
            None => Ok(()),
        };
        self.0.answer = None;
        let handle = self.0.handle.take().expect(POLLED_AGAIN);
        Poll::Ready(admitted.map(|()| handle))
    }
}

const POLLED_AGAIN: &str = "the future was polled after it had resolved";

type Sent<T> = (TaskHandle<T>, Option<(PlaceInLine, Duration)>);
type Unsent<T> = Box<dyn FnOnce(&Arc<Engine>) -> Result<Sent<T>, Rejected<()>> + Send>;

/// A task that is submitted at the first poll, and cancelled by a drop while its handle is here.
struct Submit<T> {
    engine: Arc<Engine>,
    /// It is boxed so that the future's type does not name the closure's.
    /// The mutex only makes it `Sync`.
    unsent: Mutex<Option<Unsent<T>>>,
    handle: Option<TaskHandle<T>>,
    answer: Option<Arc<Answer>>,
    wait_limit: Option<AlarmKey>,
}

impl<T: Send + 'static> Submit<T> {
    #[inline]
    #[track_caller]
    fn new(builder: TaskBuilder<'_>, task: impl FnOnce() -> T + Send + 'static) -> Self {
        let (engine, mut options) = (Arc::clone(builder.engine), builder.options);
        let (task, location) = (Awaited::new(task), Location::caller());
        let send = move |engine: &Arc<Engine>| {
            let work = options.limit(engine, Call(in_this_runtime(move || task.into_inner()())));
            let draft =
                Draft::with_result(work, options.take_info(location), Some(engine.as_owner()));
            let (job, handle) = draft.into_parts();
            let place = options.send_as(Submitter::Future, engine, job, location);
            Ok((handle, place.map_err(|rejected| rejected.map(drop))?))
        };
        Self {
            engine,
            unsent: Mutex::new(Some(Box::new(send))),
            handle: None,
            answer: None,
            wait_limit: None,
        }
    }
}

impl<T> Submit<T> {
    #[inline]
    fn send(&mut self) -> Result<(), Rejected<()>> {
        let Some(send) = self.unsent.get_mut().take() else { return Ok(()) };
        let engine = &self.engine;
        let _polling = Polling::start(engine);
        let (handle, place) = send(&self.engine)?;
        self.handle = Some(handle);
        if let Some((place, limit)) = place {
            self.answer = Some(Arc::clone(&place.answer));
            self.wait_limit = alarms::limit_wait(engine, place, limit);
        }
        Ok(())
    }
}

impl<T> Drop for Submit<T> {
    #[inline]
    fn drop(&mut self) {
        let engine = &self.engine;
        let _polling = Polling::start(engine);
        *self.unsent.get_mut() = None;
        if let Some(answer) = &self.answer {
            answer.unwatch();
        }
        drop(self.handle.take().map(TaskHandle::cancel_on_drop));
        if let Some(key) = self.wait_limit.take() {
            alarms::lift(engine, key);
        }
    }
}

#[inline]
fn in_this_runtime<T>(task: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
    #[cfg(feature = "tokio")]
    let runtime = tokio::runtime::Handle::try_current().ok();
    move || {
        #[cfg(feature = "tokio")]
        let _inside = runtime.as_ref().map(tokio::runtime::Handle::enter);
        task()
    }
}

impl<T> fmt::Debug for Run<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("handle", &self.0.handle).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for SubmitAsync<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SubmitAsync").field("handle", &self.0.handle).finish_non_exhaustive()
    }
}

// What the closure captures can only be reached by polling or dropping the future.
impl<T> UnwindSafe for Submit<T> {}
impl<T> RefUnwindSafe for Submit<T> {}
