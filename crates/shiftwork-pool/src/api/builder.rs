//! A pool's settings.

use std::num::NonZero;
use std::time::Duration;
use std::{fmt, thread};

use shiftwork_backlog::{ForeignQueue, Settings};
use shiftwork_blocking_queue::Queue;
use shiftwork_sync::{Clock, ManualClock};
use shiftwork_task::internal::{PanicHandler, ThreadSettings, UntilEnd};
use shiftwork_task::{
    ConfigError, DropReason, Job, Outcome, Panic, TaskInfo, ThreadFactory, ThreadPriority,
};

use crate::api::handle::PoolHandle;
use crate::api::pool::ThreadPool;
use crate::api::shedding::Shedding;
use crate::engine::{Config, Engine};
use crate::entry::custom_queue::CustomQueue;
use crate::observe::{Observers, Observing, RunningTask};
use crate::rejection::{Abort, RejectionPolicy};
use crate::rules::{self, Growth, Limits};

const DEFAULT_NAME: &str = "shiftwork";
/// How long workers may go on with the lanes that they know, before they look for new ones.
const LOOK_FOR_LANES: Duration = Duration::from_micros(20);

const DEFAULT_KEEP_ALIVE: Duration = Duration::from_secs(60);

impl ThreadPool {
    /// A pool of up to `threads` threads that never retire, with an unbounded queue.
    ///
    /// # Panics
    ///
    /// If `threads` is zero.
    #[must_use]
    #[track_caller]
    pub fn new(threads: usize) -> Self {
        match Self::try_new(threads) {
            Ok(pool) => pool,
            Err(error) => panic!("cannot build a thread pool: {error}"),
        }
    }

    /// Like [`new`](Self::new), without the panic.
    ///
    /// # Errors
    ///
    /// If `threads` is zero.
    pub fn try_new(threads: usize) -> Result<Self, ConfigError> {
        Self::builder().core_threads(threads).max_threads(threads).build()
    }

    /// Starts on a pool with other settings.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::default()
    }
}

/// The settings of a [`ThreadPool`].
///
/// ```
/// use std::time::Duration;
/// use shiftwork_pool::{ThreadPool, rejection::Block};
///
/// let pool = ThreadPool::builder()
///     .name("http")
///     .core_threads(4)
///     .max_threads(64)
///     .keep_alive(Duration::from_secs(30))
///     .queue_capacity(1000)
///     .rejection(Block::forever())
///     .build()?;
/// # Ok::<(), shiftwork_pool::ConfigError>(())
/// ```
#[derive(Default)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct PoolBuilder {
    core: Option<usize>,
    max: Option<usize>,
    keep_alive: Option<Duration>,
    core_timeout: bool,
    growth: Growth,
    capacity: Option<usize>,
    queue: Option<Box<dyn Queue<Job>>>,
    priorities: bool,
    policy: Option<Box<dyn RejectionPolicy>>,
    start_within: Option<Duration>,
    shedding: Option<Shedding>,
    threads: ThreadSettings,
    label: Option<String>,
    clock: Clock,
    observing: Observing,
    panics: PanicHandler,
}

/// Threads.
impl PoolBuilder {
    /// Sets how many threads stay when they are idle. They start on demand.
    ///
    /// The default is the number of CPUs, or the maximum if that is lower.
    pub fn core_threads(self, threads: usize) -> Self {
        Self { core: Some(threads), ..self }
    }

    /// Sets the most threads that the pool may have.
    ///
    /// The default is the number of core threads, and at least 1. With
    /// [`Growth::Adaptive`] it is at least 256.
    pub fn max_threads(self, threads: usize) -> Self {
        Self { max: Some(threads), ..self }
    }

    /// Sets how long a thread above core may be idle before it retires. The
    /// default is 60 seconds.
    pub fn keep_alive(self, idle_time: Duration) -> Self {
        Self { keep_alive: Some(idle_time), ..self }
    }

    /// Sets whether core threads retire too. By default they do not.
    pub fn core_timeout(self, enabled: bool) -> Self {
        Self { core_timeout: enabled, ..self }
    }

    /// Sets whether a task starts a thread or waits in the queue when it could do either,
    /// or has the pool [find its own size](Growth::Adaptive).
    pub fn growth(self, growth: Growth) -> Self {
        Self { growth, ..self }
    }

    /// Names the threads `NAME-1`, `NAME-2` and so on. The default is `shiftwork`.
    ///
    /// Linux shows only the first 15 bytes of a thread's name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.threads.name = Some(name.into());
        self
    }

    /// Sets each thread's stack size in bytes.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.threads.stack_size = Some(bytes);
        self
    }

    /// Has `factory` start the threads, in place of `name` and `stack_size`.
    pub fn thread_factory(mut self, factory: impl ThreadFactory) -> Self {
        self.threads.factory = Some(Box::new(factory));
        self
    }

    /// Sets how the system schedules the workers, also those of a `thread_factory`.
    pub fn thread_priority(mut self, priority: ThreadPriority) -> Self {
        self.threads.priority = priority;
        self
    }

    /// Has `clock` drive the keep-alive, deadlines, shedding, sizing and timings.
    pub fn clock(self, clock: &ManualClock) -> Self {
        Self { clock: Clock::manual(clock), ..self }
    }
}

/// The queue, and overload.
impl PoolBuilder {
    /// Sets how many tasks may wait for a worker. With 0, a task is accepted only
    /// if a thread can take it at once. By default there is no limit.
    ///
    /// Memory is allocated as the queue fills.
    pub fn queue_capacity(self, tasks: usize) -> Self {
        Self { capacity: Some(tasks), ..self }
    }

    /// Has tasks wait in `queue`, in place of the pool's own, faster one.
    ///
    /// It sees only the tasks that no thread can take at once. It is called under
    /// the pool's lock, so it must not call the pool, and it must give up a job
    /// whenever it holds one. If it withholds one, or panics in a pop, what it
    /// holds is dropped as [`Discarded`](DropReason::Discarded).
    ///
    /// When it is full, it is searched once for the tasks that have been cancelled,
    /// expired or shed since the last time.
    pub fn queue(self, queue: impl Queue<Job> + 'static) -> Self {
        Self { queue: Some(Box::new(queue)), ..self }
    }

    /// Sets whether tasks may have a [priority](crate::TaskBuilder::priority).
    /// Together with a custom [`queue`](Self::queue), ordering them is up to that.
    pub fn priorities(self, enabled: bool) -> Self {
        Self { priorities: enabled, ..self }
    }

    /// Sets what happens to a task when threads and queue are full. The default
    /// is [`Abort`].
    pub fn rejection(self, policy: impl RejectionPolicy) -> Self {
        Self { policy: Some(Box::new(policy)), ..self }
    }

    /// Sets a start deadline: a task that has waited longer than `limit` since
    /// it was submitted never starts, and is dropped as [`Expired`](DropReason::Expired).
    ///
    /// That happens when the deadline passes, on a thread that the pool starts for
    /// the purpose. A timer's runs are exempt.
    pub fn start_within(self, limit: Duration) -> Self {
        Self { start_within: Some(limit), ..self }
    }

    /// Drops tasks under sustained overload, so that the others finish in time.
    pub fn shedding(self, shedding: Shedding) -> Self {
        Self { shedding: Some(shedding), ..self }
    }
}

/// Observing. Hooks run outside all locks and may call the pool. A panic in one
/// goes to the panic handler. They are dropped when the pool has terminated, as are its
/// factory and policy, so they may hold a handle to it.
impl PoolBuilder {
    /// Sets the pool's name in `tracing` events and `metrics` labels. The
    /// default is its [`name`](Self::name).
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Sets whether [`stats`](PoolHandle::stats) has percentiles of queue wait and
    /// run time. That costs two clock readings per task.
    pub fn timings(mut self, enabled: bool) -> Self {
        self.observing.timings = enabled;
        self
    }

    /// Sets whether [`running_tasks`](PoolHandle::running_tasks) can tell what is
    /// running. That costs a clock reading per task.
    pub fn track_tasks(mut self, enabled: bool) -> Self {
        self.observing.track_tasks = enabled;
        self
    }

    /// Calls `hook` on each new thread, before its first task.
    ///
    /// A thread inherits CPU affinity and the like from whichever submitter made
    /// the pool grow. This is the place to reset them.
    ///
    /// If `hook` panics, that is a failed start, and the thread runs no task. Another takes its
    /// place after 10 ms, then 20, 40 and 80. If the fifth fails too and the pool has no worker,
    /// the queued tasks end as [`NoThread`](crate::RejectReason::NoThread).
    pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.observing.on_thread_start = Some(Box::new(hook));
        self
    }

    /// Calls `hook` on each thread, after its last task.
    pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.observing.on_thread_stop = Some(Box::new(hook));
        self
    }

    /// Calls `hook` before each task, on the thread that runs it.
    ///
    /// That may be its submitter or its joiner, inside another task. So the task hooks
    /// nest, and one that sets a thread-local must restore the old value rather than clear it.
    pub fn before_task(mut self, hook: impl Fn(&TaskInfo) + Send + Sync + 'static) -> Self {
        self.observing.before_task = Some(Box::new(move |info, ()| hook(info)));
        self
    }

    /// Calls `hook` after each task, on the thread that ran it, and before its
    /// handle resolves.
    pub fn after_task(mut self, hook: impl Fn(&TaskInfo, Outcome) + Send + Sync + 'static) -> Self {
        self.observing.after_task = Some(Box::new(hook));
        self
    }

    /// Calls `hook` for each task that the pool drops unrun. Tasks that go back
    /// to a caller, by refusal or from `shutdown_now`, are not among them.
    pub fn on_task_dropped(
        mut self,
        hook: impl Fn(&TaskInfo, DropReason) + Send + Sync + 'static,
    ) -> Self {
        self.observing.on_task_dropped = Some(Box::new(hook));
        self
    }

    /// Calls `hook` once for each task that has run for `limit`, while it still runs.
    ///
    /// This switches [`track_tasks`](Self::track_tasks) on. A `limit` of zero is an error.
    pub fn on_slow_task(
        mut self,
        limit: Duration,
        hook: impl Fn(&RunningTask) + Send + Sync + 'static,
    ) -> Self {
        self.observing.on_slow_task = Some((limit, Box::new(hook)));
        self
    }

    /// Calls `handler` with each panic that nobody takes from a handle: those of
    /// tasks, and those of hooks, wakers and destructors.
    ///
    /// With or without it, the process's panic hook sees every panic first.
    pub fn on_panic(mut self, handler: impl Fn(Panic) + Send + Sync + 'static) -> Self {
        self.panics = PanicHandler::new(handler);
        self
    }
}

impl PoolBuilder {
    /// Builds the pool. It starts no thread.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, two contradict each other, or the system refuses the
    /// [`thread_priority`](Self::thread_priority).
    pub fn build(mut self) -> Result<ThreadPool, ConfigError> {
        let cpus = cpus();
        let (core, max) = rules::size(self.core, self.max, self.growth, cpus);
        rules::check_size(core, max)?;
        let keep_alive = self.keep_alive.unwrap_or(DEFAULT_KEEP_ALIVE);
        let Self { growth, core_timeout, .. } = self;
        let mut limits = Limits { core, max, limit: 0, keep_alive, growth, core_timeout };
        limits.resize(core, max);
        if self.observing.on_slow_task.as_ref().is_some_and(|(limit, _)| limit.is_zero()) {
            return Err(ConfigError::Zero("on_slow_task"));
        }

        let (queue, capacity) = match self.queue {
            Some(_) if self.capacity.is_some() => {
                return Err(ConfigError::Conflict("queue", "queue_capacity"));
            }
            Some(queue) if !queue.is_empty() => return Err(ConfigError::QueueNotEmpty),
            Some(queue) => (Some(Box::new(CustomQueue(queue)) as Box<dyn ForeignQueue<_>>), 0),
            None => (None, self.capacity.unwrap_or(usize::MAX)),
        };
        let shedder = self.shedding.map(Shedding::into_shedder).transpose()?;

        self.observing.is_adaptive = growth == Growth::Adaptive;
        self.observing.track_tasks |= self.observing.on_slow_task.is_some();
        let name = self.threads.name.clone().unwrap_or_else(|| DEFAULT_NAME.to_owned());
        let times_tasks =
            self.observing.timings || self.start_within.is_some() || shedder.is_some();
        let policy = self.policy.unwrap_or_else(|| Box::new(Abort));
        let config = Config {
            rule: policy.rule(),
            policy: UntilEnd::new(policy.into()),
            has_own_factory: self.threads.factory.is_some(),
            watch_name: format!("{name}-watch"),
            stack_size: self.threads.stack_size,
            factory: UntilEnd::new(self.threads.into_factory(DEFAULT_NAME)?.into()),
            clock: self.clock.clone(),
            start_within: self.start_within,
            has_priorities: self.priorities,
            has_custom_queue: queue.is_some(),
            custom_capacity: queue.as_ref().and_then(|queue| queue.capacity()),
            cpus,
            is_adaptive: growth == Growth::Adaptive,
            times_tasks,
            stamps_tasks: times_tasks || self.observing.track_tasks,
        };
        // A manual clock stands still, so its workers would never look.
        let looking_interval = if self.clock.is_manual() { Duration::ZERO } else { LOOK_FOR_LANES };
        let backlog = Settings {
            capacity,
            has_priorities: self.priorities,
            shedder,
            queue,
            looking_interval,
        };
        let label = self.label.unwrap_or(name);
        let observers = Observers::new(self.observing, self.panics, self.clock, label, times_tasks);
        let engine = Engine::new(config, limits, backlog, observers);
        Ok(ThreadPool::owning(PoolHandle { engine }))
    }
}

fn cpus() -> usize {
    // A model is the same on every machine.
    if cfg!(shiftwork_loom) { 2 } else { thread::available_parallelism().map_or(1, NonZero::get) }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder")
            .field("core_threads", &self.core)
            .field("max_threads", &self.max)
            .field("keep_alive", &self.keep_alive)
            .field("growth", &self.growth)
            .field("queue_capacity", &self.capacity)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
