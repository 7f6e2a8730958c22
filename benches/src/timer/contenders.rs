//! Each timer behind one interface, used as its own docs advise.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use scheduled_thread_pool::{JobHandle, ScheduledThreadPool};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Sleep, sleep};
use tokio_util::time::delay_queue;

/// 16 bytes, and one type, so that a queue of values need not box it.
#[derive(Clone, Copy)]
pub(super) struct Task(pub(super) fn(u64), pub(super) u64);

impl Task {
    fn run(self) {
        self.0(self.1);
    }
}

pub(super) trait Timer: 'static {
    type Handle;

    fn start() -> Self;

    /// For a task that will be cancelled, or never come due.
    fn schedule(&mut self, delay: Duration, task: Task) -> Self::Handle;

    fn cancel(&mut self, handle: Self::Handle);

    /// For a task that will run.
    fn fire_after(&mut self, delay: Duration, task: Task) {
        self.schedule(delay, task);
    }

    /// Runs the next `count` tasks, if the timer has no thread to do that.
    fn drive(&mut self, _count: u64) {}
}

pub(super) fn precise() -> shiftwork_timer::Timer {
    shiftwork_timer::Timer::builder().precise(true).build().unwrap()
}

impl Timer for shiftwork_timer::Timer {
    type Handle = shiftwork_timer::TimerHandle;

    fn start() -> Self {
        Self::new()
    }

    fn schedule(&mut self, delay: Duration, task: Task) -> Self::Handle {
        (**self).schedule(delay, move || task.run()).unwrap()
    }

    fn cancel(&mut self, handle: Self::Handle) {
        assert!(handle.cancel(), "a pending timer could not be cancelled");
    }
}

impl Timer for ScheduledThreadPool {
    type Handle = JobHandle;

    fn start() -> Self {
        Self::new(1)
    }

    fn schedule(&mut self, delay: Duration, task: Task) -> JobHandle {
        self.execute_after(delay, move || task.run())
    }

    fn cancel(&mut self, handle: JobHandle) {
        handle.cancel();
    }
}

impl Timer for ::timer::Timer {
    type Handle = ::timer::Guard;

    fn start() -> Self {
        Self::new()
    }

    fn schedule(&mut self, delay: Duration, task: Task) -> Self::Handle {
        self.schedule_with_delay(chrono::Duration::from_std(delay).unwrap(), move || task.run())
    }

    fn cancel(&mut self, handle: Self::Handle) {
        drop(handle);
    }

    fn fire_after(&mut self, delay: Duration, task: Task) {
        Timer::schedule(self, delay, task).ignore();
    }
}

/// A runtime that this thread stays inside for good.
fn enter(builder: &mut Builder) -> &'static Runtime {
    let runtime = Box::leak(Box::new(builder.enable_time().build().unwrap()));
    mem::forget(runtime.enter());
    runtime
}

/// A task that will run is spawned. One that will be cancelled is a bare
/// `Sleep`, as inside `timeout`: tokio's cheapest way to do each.
pub(super) struct TokioSleep(&'static Runtime);

impl Timer for TokioSleep {
    type Handle = Pin<Box<Sleep>>;

    fn start() -> Self {
        Self(enter(Builder::new_multi_thread().worker_threads(1)))
    }

    fn schedule(&mut self, delay: Duration, _: Task) -> Self::Handle {
        let mut sleep = Box::pin(sleep(delay));
        // The first poll puts it on the wheel.
        assert!(sleep.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        sleep
    }

    fn cancel(&mut self, handle: Self::Handle) {
        drop(handle);
    }

    fn fire_after(&mut self, delay: Duration, task: Task) {
        let due = tokio::time::Instant::now() + delay;
        self.0.spawn(async move {
            tokio::time::sleep_until(due).await;
            task.run();
        });
    }
}

/// tokio-util's queue, which one thread owns, fills and polls.
pub(super) struct DelayQueue {
    runtime: &'static Runtime,
    queue: delay_queue::DelayQueue<Task>,
}

impl Timer for DelayQueue {
    type Handle = delay_queue::Key;

    fn start() -> Self {
        let runtime = enter(&mut Builder::new_current_thread());
        Self { runtime, queue: delay_queue::DelayQueue::new() }
    }

    fn schedule(&mut self, delay: Duration, task: Task) -> Self::Handle {
        self.queue.insert(task, delay)
    }

    fn cancel(&mut self, handle: Self::Handle) {
        self.queue.remove(&handle);
    }

    fn drive(&mut self, count: u64) {
        self.runtime.block_on(async {
            for _ in 0..count {
                poll_fn(|cx| self.queue.poll_expired(cx)).await.unwrap().into_inner().run();
            }
        });
    }
}
