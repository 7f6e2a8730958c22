//! The clock, timers and threads that all jobs share.
//!
//! Nothing here has a thread or a wait of its own. All work is a task of some timer, which is also
//! why a `ManualClock` waits for it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ptr;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant, SystemTime};

use shiftwork_pool::ThreadPool;
use shiftwork_timer::{Executor, ManualClock, RejectReason, Scheduler, Timer};

use crate::error::{JobError, contain, describe};
use crate::lock;
use crate::observe::{self, FailureHook, JobFailure};

const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Failures that wait for a hook that is stuck must not take all memory.
const MOST_UNTOLD: usize = 100_000;

thread_local! {
    /// The jobs whose end waits for what this thread is doing.
    static INSIDE: Cell<*const Services> = const { Cell::new(ptr::null()) };
}

pub(crate) struct Services {
    pub(crate) manual_clock: Option<ManualClock>,
    /// Its tasks run on its own thread, so they only say that a job needs a look.
    pub(crate) alarms: Timer,
    /// Its tasks each get a thread of `pool`, so they may block.
    pub(crate) chores: Timer,
    /// Leads to the user's executor.
    runs: Option<Timer>,
    /// `runs` owns it, and lets go of it at the end.
    executor: Option<Weak<dyn Executor>>,
    _pool: ThreadPool,
    hook: Option<FailureHook>,
    /// `None` unless a chore is telling the hook of them.
    untold: Mutex<Option<VecDeque<JobFailure>>>,
}

impl Services {
    pub(crate) fn new(
        manual_clock: Option<ManualClock>,
        executor: Option<Arc<dyn Executor>>,
        hook: Option<FailureHook>,
    ) -> Result<Self, JobError> {
        let timer = |name: &str, executor: Option<Arc<dyn Executor>>| {
            let mut builder = Timer::builder().name(name);
            if let Some(clock) = &manual_clock {
                builder = builder.clock(clock);
            }
            if let Some(executor) = executor {
                builder = builder.executor(executor);
            }
            let timer = builder.build().expect("the settings are valid");
            // This starts its thread, so that no later task is refused for want of one.
            match timer.schedule(Duration::MAX, || ()) {
                Ok(task) => _ = task.cancel(),
                Err(it) if it.reason() == RejectReason::ShutDown => return Err(JobError::ShutDown),
                Err(refusal) => return Err(JobError::NoThread(describe(&refusal))),
            }
            Ok(timer)
        };
        let pool = ThreadPool::builder().name("jobs").core_threads(0).max_threads(usize::MAX);
        let pool = pool.keep_alive(KEEP_ALIVE).build().expect("the settings are valid");
        Ok(Self {
            alarms: timer("jobs-alarms", None)?,
            chores: timer("jobs-chores", Some(Arc::new(pool.handle())))?,
            executor: executor.as_ref().map(Arc::downgrade),
            runs: executor.map(|executor| timer("jobs-runs", Some(executor))).transpose()?,
            _pool: pool,
            manual_clock,
            hook,
            untold: Mutex::default(),
        })
    }

    pub(crate) fn now(&self) -> Instant {
        self.manual_clock.as_ref().map_or_else(Instant::now, ManualClock::now)
    }

    pub(crate) fn wall_time(&self) -> SystemTime {
        self.manual_clock.as_ref().map_or_else(SystemTime::now, ManualClock::wall_time)
    }

    pub(crate) fn runs(&self) -> &Scheduler {
        self.runs.as_ref().unwrap_or(&self.chores)
    }

    /// Has `work` done soon on a thread of its own, or here if the jobs have ended.
    pub(crate) fn chore(self: &Arc<Self>, work: impl FnOnce() + Send + 'static) {
        let this = Arc::clone(self);
        if let Err(refusal) = self.chores.schedule(Duration::ZERO, move || this.inside(work)) {
            refusal.into_inner().run();
        }
    }

    /// It does not wait for the hook. One chore tells that of all failures in turn, so that a slow
    /// hook and a store that fails a thousand jobs do not make a thousand threads.
    pub(crate) fn report(self: &Arc<Self>, failure: JobFailure) {
        let is_traced = observe::trace(&failure);
        let mut untold = lock(&self.untold);
        if self.hook.is_none() || untold.as_ref().is_some_and(|it| it.len() >= MOST_UNTOLD) {
            drop(untold);
            if !is_traced {
                observe::print(&failure);
            }
            return;
        }
        let has_chore = untold.is_some();
        untold.get_or_insert_default().push_back(failure);
        drop(untold);
        if !has_chore {
            let this = Arc::clone(self);
            self.chore(move || this.tell_hook());
        }
    }

    fn tell_hook(&self) {
        let next = || {
            let mut untold = lock(&self.untold);
            untold.take_if(|queue| queue.is_empty());
            untold.as_mut()?.pop_front()
        };
        while let (Some(hook), Some(failure)) = (&self.hook, next()) {
            if contain(|| hook(&failure)).is_err() {
                observe::print(&failure);
            }
        }
    }

    /// Calls `work`, which may drop the jobs, and must then not wait for itself.
    pub(crate) fn inside<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(*const Services);

        impl Drop for Restore {
            fn drop(&mut self) {
                INSIDE.set(self.0);
            }
        }
        let _restore = Restore(INSIDE.replace(self));
        work()
    }

    pub(crate) fn is_inside(&self) -> bool {
        ptr::eq(INSIDE.get(), self)
    }

    /// A run may then be queued behind this very thread.
    pub(crate) fn is_on_executor(&self) -> bool {
        self.executor.as_ref().and_then(Weak::upgrade).is_some_and(|it| it.is_own_thread())
    }

    /// Call it when no job has work left. The end of `chores` is then the end of the jobs.
    pub(crate) fn close(&self) {
        self.alarms.shutdown();
        self.runs().shutdown_after_pending();
        self.chores.shutdown_after_pending();
    }

    /// Also waits until no task holds on to the store or the hook any more.
    pub(crate) fn await_end(&self) {
        for timer in [&*self.chores, &self.alarms, self.runs()] {
            _ = timer.await_termination(Duration::MAX);
        }
    }
}

#[test]
fn a_hook_that_is_stuck_leaves_a_bounded_queue() {
    let gate = Arc::new(Mutex::new(()));
    let (inner, _closed) = (Arc::clone(&gate), lock(&gate));
    let hook = Box::new(move |_: &JobFailure| drop(lock(&inner)));
    let services = Arc::new(Services::new(None, None, Some(hook)).unwrap());
    let failure = JobFailure::of_job(&crate::plan::Plan::new("job", |_| None), "one too many");
    (0..MOST_UNTOLD + 3).for_each(|_| services.report(failure.clone()));
    assert!(lock(&services.untold).as_ref().unwrap().len() <= MOST_UNTOLD);
}
