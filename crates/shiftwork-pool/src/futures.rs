//! Submitting from async code. A future stands in the same line for room as a thread.
//!
//! Checked by `future_in_the_line_is_woken_by_room_through_its_latest_waker` and the models beside it.

use std::future;
use std::panic::Location;
use std::sync::Arc;
use std::task::Poll;

use shiftwork_task::internal::{Call, Draft, HasTaskHandle, Task};
use shiftwork_task::{Rejected, TaskError, TaskHandle, Terminated};

use crate::answer::Answer;
use crate::engine::admission::PlaceInLine;
use crate::handle::PoolHandle;
use crate::options::Options;
use crate::submit::Intake;
use crate::task_builder::TaskBuilder;

/// From async code. These need no particular runtime, do nothing until their first
/// poll, and never block in one.
impl PoolHandle {
    /// Waits for room, whatever the rejection policy, runs `task`, and gives its result.
    ///
    /// Dropping the future cancels the task: it never starts or, if it is running, its
    /// [`CancelToken`](crate::CancelToken) is set.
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
    pub fn run<F, T>(
        &self,
        task: F,
    ) -> impl Future<Output = Result<T, TaskError>> + Send + 'static + use<F, T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.task().run(task)
    }

    /// Waits for room, whatever the rejection policy, and gives the task's handle as soon
    /// as it is accepted.
    ///
    /// Dropping the future before that cancels the task, though it may have run already.
    ///
    /// # Errors
    ///
    /// If the pool is shut down, or can never take the task. The task is dropped.
    #[track_caller]
    pub fn submit_async<F, T>(
        &self,
        task: F,
    ) -> impl Future<Output = Result<TaskHandle<T>, Rejected<()>>> + Send + 'static + use<F, T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.task().submit_async(task)
    }

    /// Resolves once the pool has been shut down, and its threads have run their stop
    /// hooks and dropped their thread-locals. It does not shut the pool down.
    pub fn terminated(&self) -> Terminated {
        self.intake.engine.exits.terminated()
    }
}

impl TaskBuilder<'_> {
    /// Like [`PoolHandle::run`]. A start deadline counts from the first poll.
    ///
    /// # Errors
    ///
    /// If the task panicked or never ran.
    #[inline]
    #[track_caller]
    pub fn run<F, T>(
        self,
        task: F,
    ) -> impl Future<Output = Result<T, TaskError>> + Send + 'static + use<F, T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (intake, mut options, location) =
            (Arc::clone(self.intake), self.options, Location::caller());
        async move {
            // The handle also hears of a refusal in the line, so nobody waits for the answer.
            let (handle, _) = submit(&intake, &mut options, location, task)?;
            handle.cancel_on_drop().await
        }
    }

    /// Like [`PoolHandle::submit_async`]. A start deadline counts from the first poll.
    ///
    /// # Errors
    ///
    /// If the pool is shut down, or can never take the task.
    #[track_caller]
    pub fn submit_async<F, T>(
        self,
        task: F,
    ) -> impl Future<Output = Result<TaskHandle<T>, Rejected<()>>> + Send + 'static + use<F, T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (intake, mut options, location) =
            (Arc::clone(self.intake), self.options, Location::caller());
        async move {
            let (handle, place) =
                submit(&intake, &mut options, location, task).map_err(|it| it.map(drop))?;
            if let Some(place) = place {
                Waiter { answer: &place.answer, task: Some(handle.task()) }.admitted().await?;
            }
            Ok(handle)
        }
    }
}

#[inline]
fn submit<T: Send + 'static>(
    intake: &Intake,
    options: &mut Options,
    location: &'static Location<'static>,
    task: impl FnOnce() -> T + Send + 'static,
) -> Result<(TaskHandle<T>, Option<PlaceInLine>), Rejected> {
    let (work, info) = (options.limit(intake, Call(task)), options.take_info(location));
    let (job, handle) = Draft::with_result(work, info, intake.owner()).into_parts();
    options.send_in_turn(intake, job, location).map(|place| (handle, place))
}

/// Cancels its task if it is dropped before it has taken its answer.
struct Waiter<'a> {
    answer: &'a Answer,
    task: Option<&'a Arc<Task>>,
}

impl Waiter<'_> {
    async fn admitted(mut self) -> Result<(), Rejected<()>> {
        let admitted = future::poll_fn(|context| {
            if self.answer.watch(context.waker()) { Poll::Pending } else { self.answer.take() }
        });
        let result = admitted.await.map_err(|rejected| rejected.map(drop));
        self.task = None;
        result
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Some(task) = self.task {
            self.answer.unwatch();
            task.cancel();
        }
    }
}
