//! A timer's settings.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};

use shiftwork_sync::{Clock, Condvar, ManualClock, Mutex};
use shiftwork_task::internal::{Exits, PanicHandler, ThreadSettings, UntilEnd};
use shiftwork_task::{ConfigError, Executor, ExecutorEnd, Panic, ThreadFactory, ThreadPriority};

use crate::api::scheduler::Scheduler;
use crate::api::timer::Timer;
use crate::engine::{Engine, shutdown};
use crate::observers::Observers;

const DEFAULT_NAME: &str = "shiftwork-timer";

/// Configures a [`Timer`]. Start with [`Timer::builder`].
///
/// ```
/// use shiftwork_timer::Timer;
///
/// let timer = Timer::builder()
///     .name("leases")
///     .max_pending(100_000)
///     .on_panic(|panic| eprintln!("{panic}"))
///     .build()?;
/// # Ok::<(), shiftwork_timer::ConfigError>(())
/// ```
#[derive(Default)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct TimerBuilder {
    thread: ThreadSettings,
    label: Option<String>,
    clock: Clock,
    executor: Option<Arc<dyn Executor>>,
    on_panic: PanicHandler,
    jitter_seed: Option<u64>,
    max_pending: Option<usize>,
    precise: bool,
    timings: bool,
}

impl Timer {
    /// Creates a timer that runs tasks on its own thread, which starts with the first task.
    #[must_use]
    pub fn new() -> Self {
        Self::builder().build().unwrap_or_else(|error| unreachable!("default settings: {error}"))
    }

    /// Starts to configure a timer.
    pub fn builder() -> TimerBuilder {
        TimerBuilder::default()
    }
}

impl Default for Timer {
    fn default() -> Self {
        Self::new()
    }
}

impl TimerBuilder {
    /// Names the timer's thread `NAME-1`. The default is `shiftwork-timer`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.thread.name = Some(name.into());
        self
    }

    /// Sets the stack size of the timer's thread.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.thread.stack_size = Some(bytes);
        self
    }

    /// Sets how the system schedules the timer's thread, also one from a `thread_factory`.
    pub fn thread_priority(mut self, priority: ThreadPriority) -> Self {
        self.thread.priority = priority;
        self
    }

    /// Starts the thread through `factory`, in place of `name` and `stack_size`.
    ///
    /// The first call that schedules a task calls it, and calls on other threads
    /// wait for its answer. If it fails, the next call tries again.
    pub fn thread_factory(mut self, factory: impl ThreadFactory) -> Self {
        self.thread.factory = Some(Box::new(factory));
        self
    }

    /// What metrics and events call this timer. The default is its name.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = Some(label.into());
        self
    }

    /// Follows `clock` instead of the system's monotonic clock and wall clock.
    pub fn clock(mut self, clock: &ManualClock) -> Self {
        self.clock = Clock::manual(clock);
        self
    }

    /// Runs tasks on `executor`, such as a pool's handle, so that a slow task
    /// does not delay the others.
    ///
    /// No rejection policy applies. If a pool is full, a due run waits its turn in the pool's line
    /// for room, and counts as [`deferred`](crate::TimerStats::deferred). An executor that has no
    /// [line](Executor::offer_in_turn) is asked again after 1 ms, doubling up to 64 ms until a run starts.
    ///
    /// In a flood of runs that take under 2 µs, one worker of an otherwise idle pool makes them in a
    /// row. If one of them blocks, the others go to other workers after half a millisecond.
    ///
    /// If the pool is shut down by a call, so is the timer. If it is dropped or detached, the
    /// timer goes on, and runs its tasks on its own thread.
    ///
    /// The timer contains the panics of its tasks. They count in its own
    /// [`panicked`](crate::TimerStats::panicked) and go to its [`on_panic`](Self::on_panic),
    /// while a pool counts the run as `failed`.
    pub fn executor(mut self, executor: impl Executor + 'static) -> Self {
        self.executor = Some(Arc::new(executor));
        self
    }

    /// Refuses new tasks with [`Full`](crate::RejectReason::Full) while `limit` are pending.
    pub fn max_pending(mut self, limit: usize) -> Self {
        self.max_pending = Some(limit);
        self
    }

    /// Spins through the last 100 µs before each deadline instead of sleeping.
    ///
    /// On a free core, that cuts lateness from tens of microseconds to about one.
    pub fn precise(mut self, enabled: bool) -> Self {
        self.precise = enabled;
        self
    }

    /// Makes [jitter](crate::TimerTaskBuilder::jitter) repeatable: with one seed, tasks that are
    /// scheduled in the same order get the same delays. By default each timer has a random seed.
    pub fn jitter_seed(mut self, seed: u64) -> Self {
        self.jitter_seed = Some(seed);
        self
    }

    /// Measures [`lateness`](crate::TimerStats::lateness), which reads the clock for each run.
    pub fn timings(mut self, enabled: bool) -> Self {
        self.timings = enabled;
        self
    }

    /// Calls `handler` with each panic that no handle takes. The process's panic
    /// hook, which prints the message by default, sees every panic in any case.
    pub fn on_panic(mut self, handler: impl Fn(Panic) + Send + Sync + 'static) -> Self {
        self.on_panic = PanicHandler::new(handler);
        self
    }

    /// Builds the timer. Its thread starts with the first task.
    ///
    /// # Errors
    ///
    /// If `max_pending` is zero, the name contains a NUL, `thread_factory` is combined with
    /// `name` or `stack_size`, or the system refuses the `thread_priority`.
    pub fn build(self) -> Result<Timer, ConfigError> {
        if self.max_pending == Some(0) {
            return Err(ConfigError::Zero("max_pending"));
        }
        let label = self.label.or_else(|| self.thread.name.clone());
        let label = label.unwrap_or_else(|| DEFAULT_NAME.to_owned());
        let exits = Exits::new(self.thread.factory.is_some());
        let factory = UntilEnd::new(Arc::from(self.thread.into_factory(DEFAULT_NAME)?));
        let engine = Arc::new_cyclic(|engine| Engine {
            state: Mutex::default(),
            thread_wake: Condvar::new(),
            state_changed: Condvar::new(),
            exits,
            clock: self.clock,
            executor: self.executor.map(UntilEnd::new),
            end_watcher: Arc::new(end_watcher(Weak::clone(engine))),
            factory,
            observers: Observers::new(label, self.on_panic, self.timings),
            max_pending: self.max_pending.unwrap_or(usize::MAX),
            precise: self.precise,
            jitter_seed: self.jitter_seed.unwrap_or_else(|| RandomState::new().hash_one(())),
        });
        engine.clock.add_follower(Arc::<Engine>::downgrade(&engine));
        engine.publish_counts();
        if let Some(executor) = engine.executor() {
            executor.watch_end(Arc::downgrade(&engine.end_watcher));
        }
        Ok(Timer { scheduler: Scheduler(engine) })
    }
}

fn end_watcher(engine: Weak<Engine>) -> impl Fn(ExecutorEnd) + Send + Sync {
    move |end| {
        if let Some(engine) = engine.upgrade() {
            shutdown::executor_ends(&engine, end);
        }
    }
}

impl fmt::Debug for TimerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerBuilder")
            .field("thread", &self.thread)
            .field("label", &self.label)
            .field("has_executor", &self.executor.is_some())
            .field("max_pending", &self.max_pending)
            .field("precise", &self.precise)
            .field("timings", &self.timings)
            .finish_non_exhaustive()
    }
}
