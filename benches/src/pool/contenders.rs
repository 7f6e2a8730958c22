//! Each pool behind one interface, used as its own docs advise.

use std::convert::Infallible;
use std::thread;
use std::time::Duration;

use qubit_executor::service::{ExecutorService, SubmissionError};
use shiftwork_pool::rejection;

#[derive(Clone, Copy)]
pub(super) struct Size {
    /// A pool that cannot grow takes `max` threads from the start.
    pub(super) core: usize,
    pub(super) max: usize,
    pub(super) capacity: Option<usize>,
}

pub(super) trait Call: FnOnce() -> u64 + Copy + Send + 'static {}

impl<F: FnOnce() -> u64 + Copy + Send + 'static> Call for F {}

pub(super) trait Pool: Sync + 'static {
    /// Whether it honours `Size::capacity`, by making `execute` wait.
    const HAS_BACK_PRESSURE: bool = false;

    fn start(size: Size) -> Self;

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static);

    /// Submits, and returns what waits for the result. A pool that has no handles answers
    /// through a channel.
    fn call(&self, task: impl Call) -> impl FnOnce() -> u64;

    /// Submits them all, and then waits for each in turn.
    fn call_all(&self, tasks: impl Iterator<Item = impl Call>, mut take: impl FnMut(u64)) {
        Vec::from_iter(tasks.map(|task| self.call(task))).into_iter().for_each(|wait| take(wait()));
    }
}

/// The receiver spins before it sleeps, which makes this much quicker than rayon's `install`.
fn through_channel(send: impl FnOnce(crossbeam_channel::Sender<u64>)) -> impl FnOnce() -> u64 {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    send(sender);
    move || receiver.recv().unwrap()
}

impl Pool for shiftwork_pool::ThreadPool {
    const HAS_BACK_PRESSURE: bool = true;

    fn start(Size { core, max, capacity }: Size) -> Self {
        let mut builder = Self::builder().core_threads(core).max_threads(max);
        if let Some(capacity) = capacity {
            builder = builder.queue_capacity(capacity).rejection(rejection::Block::forever());
        }
        let pool = builder.build().unwrap();
        pool.prestart().unwrap();
        pool
    }

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static) {
        (**self).execute(task).unwrap();
    }

    fn call(&self, task: impl Call) -> impl FnOnce() -> u64 {
        let handle = self.submit(task).unwrap();
        move || handle.join().unwrap()
    }
}

impl Pool for rayon_core::ThreadPool {
    fn start(size: Size) -> Self {
        rayon_core::ThreadPoolBuilder::new().num_threads(size.max).build().unwrap()
    }

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static) {
        self.spawn(task);
    }

    fn call(&self, task: impl Call) -> impl FnOnce() -> u64 {
        through_channel(move |reply| self.spawn(move || reply.send(task()).unwrap()))
    }
}

impl Pool for threadpool::ThreadPool {
    fn start(size: Size) -> Self {
        Self::new(size.max)
    }

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static) {
        self.execute(task);
    }

    fn call(&self, task: impl Call) -> impl FnOnce() -> u64 {
        through_channel(move |reply| self.execute(move || reply.send(task()).unwrap()))
    }
}

impl Pool for rusty_pool::ThreadPool {
    fn start(size: Size) -> Self {
        let pool = Self::new(size.core, size.max, Duration::from_secs(60));
        pool.start_core_threads();
        pool
    }

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static) {
        self.execute(task);
    }

    fn call(&self, task: impl Call) -> impl FnOnce() -> u64 {
        let handle = self.evaluate(task);
        move || handle.await_complete()
    }
}

impl Pool for threadfin::ThreadPool {
    const HAS_BACK_PRESSURE: bool = true;

    fn start(Size { core, max, capacity }: Size) -> Self {
        let builder = Self::builder().size(core..=max);
        capacity.into_iter().fold(builder, threadfin::Builder::queue_limit).build()
    }

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static) {
        drop(self.execute(task));
    }

    fn call(&self, task: impl Call) -> impl FnOnce() -> u64 {
        let handle = self.execute(task);
        move || handle.join()
    }
}

/// qubit-thread-pool advises one type for a fixed size and another for a pool that grows.
pub(super) enum Qubit {
    Fixed(qubit_thread_pool::FixedThreadPool),
    Elastic(qubit_thread_pool::ThreadPool),
}

impl Pool for Qubit {
    const HAS_BACK_PRESSURE: bool = true;

    fn start(Size { core, max, capacity }: Size) -> Self {
        let Some(capacity) = capacity else {
            let builder = qubit_thread_pool::FixedThreadPool::builder();
            return Self::Fixed(builder.pool_size(max).unbounded_queue().build().unwrap());
        };
        let builder = qubit_thread_pool::ThreadPool::builder().queue_capacity(capacity);
        Self::Elastic(builder.core_pool_size(core).maximum_pool_size(max).build().unwrap())
    }

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static) {
        let task = move || {
            task();
            Ok::<_, Infallible>(())
        };
        match self {
            Self::Fixed(pool) => pool.submit(task).unwrap(),
            // It cannot wait for room, and its docs advise retrying.
            Self::Elastic(pool) => {
                while let Err(error) = pool.submit(task) {
                    assert!(matches!(error, SubmissionError::Saturated), "{error}");
                    thread::yield_now();
                }
            }
        }
    }

    fn call(&self, task: impl Call) -> impl FnOnce() -> u64 {
        let task = move || Ok::<_, Infallible>(task());
        let handle = match self {
            Self::Fixed(pool) => pool.submit_callable(task).unwrap(),
            Self::Elastic(pool) => pool.submit_callable(task).unwrap(),
        };
        move || handle.get().unwrap()
    }
}

/// What people write by hand: threads that take boxed closures from crossbeam's channel.
pub(super) struct Channel(crossbeam_channel::Sender<Box<dyn FnOnce() + Send>>);

impl Pool for Channel {
    const HAS_BACK_PRESSURE: bool = true;

    fn start(size: Size) -> Self {
        let (sender, receiver) = size.capacity.map_or_else(
            crossbeam_channel::unbounded::<Box<dyn FnOnce() + Send>>,
            crossbeam_channel::bounded,
        );
        for tasks in vec![receiver; size.max] {
            thread::spawn(move || tasks.iter().for_each(|task| task()));
        }
        Self(sender)
    }

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static) {
        self.0.send(Box::new(task)).unwrap();
    }

    fn call(&self, task: impl Call) -> impl FnOnce() -> u64 {
        through_channel(move |reply| {
            self.0.send(Box::new(move || reply.send(task()).unwrap())).unwrap()
        })
    }
}

/// The `blocking` crate's global pool.
pub(super) struct Blocking;

impl Pool for Blocking {
    fn start(size: Size) -> Self {
        blocking::set_max_blocking_threads(size.max.try_into().unwrap());
        Self
    }

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static) {
        blocking::unblock(task).detach();
    }

    fn call(&self, task: impl Call) -> impl FnOnce() -> u64 {
        let handle = blocking::unblock(task);
        move || futures_lite::future::block_on(handle)
    }
}

impl Pool for tokio::runtime::Runtime {
    fn start(size: Size) -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(1).max_blocking_threads(size.max).build().unwrap()
    }

    fn execute(&self, task: impl FnOnce() + Copy + Send + 'static) {
        drop(self.spawn_blocking(task));
    }

    fn call(&self, task: impl Call) -> impl FnOnce() -> u64 {
        let handle = self.spawn_blocking(task);
        move || self.block_on(handle).unwrap()
    }

    fn call_all(&self, tasks: impl Iterator<Item = impl Call>, mut take: impl FnMut(u64)) {
        self.block_on(async {
            for handle in Vec::from_iter(tasks.map(|task| self.spawn_blocking(task))) {
                take(handle.await.unwrap());
            }
        });
    }
}
