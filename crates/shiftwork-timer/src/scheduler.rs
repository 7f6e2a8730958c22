//! Adding tasks to a timer, and shutting it down.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use shiftwork_sync::{Deadline, MutexGuard, Tick};
use shiftwork_task::internal::{Call, Context, Describe, Draft};
use shiftwork_task::{DropReason, Job, RejectReason, Rejected, TaskInfo};

use crate::action::Action;
use crate::agenda::Agenda;
use crate::engine::{Engine, State};
use crate::owner::TaskOwner;
use crate::repeating::Repeater;
use crate::{Next, Periodic, ScheduledTask, TimerHandle, TimerRun, TimerStats};

/// Schedules tasks on a [`Timer`](crate::Timer), from any thread or task.
///
/// It does not keep the timer running: once the `Timer` is dropped, every task is refused.
///
/// A delay too large to represent means never. A refusal gives the task back as a
/// [`Job`], which runs it once.
#[derive(Clone)]
pub struct Scheduler(pub(crate) Arc<Engine>);

impl Scheduler {
    /// Runs `task` once, after `delay`.
    ///
    /// # Errors
    ///
    /// If the timer is shut down, is at its [`max_pending`](crate::TimerBuilder::max_pending),
    /// or cannot start its thread.
    #[inline]
    pub fn schedule(
        &self,
        delay: Duration,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        self.add(self.after(delay), once(task))
    }

    /// Runs `task` once, at `deadline`, or at once if that has passed.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    pub fn schedule_at(
        &self,
        deadline: Instant,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        self.add(self.0.clock.tick_at(deadline), once(task))
    }

    /// Runs `task` once, after `delay`, and keeps its result for the handle.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    pub fn submit_after<T: Send + 'static>(
        &self,
        delay: Duration,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        self.submit(self.after(delay), task)
    }

    /// Runs `task` once, at `deadline` or at once if that has passed, and keeps
    /// its result for the handle.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    pub fn submit_at<T: Send + 'static>(
        &self,
        deadline: Instant,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        self.submit(self.0.clock.tick_at(deadline), task)
    }

    /// Runs `task` after `first_delay`, and then once every `period`.
    ///
    /// Missed runs are made up, and a panic is reported and does not end the task.
    /// [`schedule_periodic`](Self::schedule_periodic) offers the alternatives.
    ///
    /// # Errors
    ///
    /// If `period` is zero, and as for [`schedule`](Self::schedule).
    pub fn schedule_at_fixed_rate(
        &self,
        first_delay: Duration,
        period: Duration,
        mut task: impl FnMut() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        let periodic = Periodic::fixed_rate(period).first_delay(first_delay);
        self.add_periodic(periodic, periodically(periodic, move |_| task()))
    }

    /// Runs `task` after `first_delay`, and again `delay` after the end of each run.
    ///
    /// A panic is reported and does not end the task.
    ///
    /// # Errors
    ///
    /// If `delay` is zero, and as for [`schedule`](Self::schedule).
    pub fn schedule_with_fixed_delay(
        &self,
        first_delay: Duration,
        delay: Duration,
        mut task: impl FnMut() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        let periodic = Periodic::fixed_delay(delay).first_delay(first_delay);
        self.add_periodic(periodic, periodically(periodic, move |_| task()))
    }

    /// Runs `task` as `periodic` says. The handle tells why it ended.
    ///
    /// # Errors
    ///
    /// If the period is zero, and as for [`schedule`](Self::schedule).
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    /// use shiftwork_timer::{MissedTicks, Periodic, Timer};
    ///
    /// let timer = Timer::new();
    /// let frames = Periodic::fixed_rate(Duration::from_millis(16)).missed_ticks(MissedTicks::Skip);
    /// timer.schedule_periodic(frames, |run| println!("{} frames dropped", run.missed()))?;
    /// # Ok::<(), shiftwork_timer::Rejected>(())
    /// ```
    pub fn schedule_periodic(
        &self,
        periodic: Periodic,
        task: impl FnMut(&TimerRun) + Send + 'static,
    ) -> Result<ScheduledTask<()>, Rejected> {
        let mut task = periodically(periodic, task);
        let owner = TaskOwner::new(&self.0);
        let result = task.observe(&owner);
        Ok(ScheduledTask::new(self.add_periodic(periodic, task)?, result, owner))
    }

    /// Runs `task` after `first_delay`, and again for as long as it returns a next delay.
    ///
    /// The handle gets the value that it stops with. A panic ends it too.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    /// use shiftwork_timer::{Next, Timer};
    ///
    /// # let mut attempts = 0;
    /// # let mut connect = move || { attempts += 1; if attempts < 3 { Err("busy") } else { Ok(7) } };
    /// let timer = Timer::new();
    /// let retry = timer.schedule_repeating(Duration::ZERO, move |run| match connect() {
    ///     Err(_) if run.number() < 5 => Next::After(Duration::from_millis(1 << run.number())),
    ///     result => Next::Stop(result),
    /// })?;
    /// assert_eq!(retry.join()?, Ok(7));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn schedule_repeating<T: Send + 'static>(
        &self,
        first_delay: Duration,
        task: impl FnMut(&TimerRun) -> Next<T> + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        let mut task = Repeater::new(task, None);
        let owner = TaskOwner::new(&self.0);
        let result = task.observe(&owner);
        let handle = self.add(self.after(first_delay), Action::Repeating(Box::new(task)))?;
        Ok(ScheduledTask::new(handle, result, owner))
    }

    #[inline]
    fn after(&self, delay: Duration) -> Tick {
        self.0.clock.now().after(delay)
    }

    fn submit<T: Send + 'static>(
        &self,
        due: Tick,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        let owner = TaskOwner::new(&self.0);
        let (job, result) = owner.job_and_handle(task);
        Ok(ScheduledTask::new(self.add(due, Action::Once(job))?, result, owner))
    }

    fn add_periodic(
        &self,
        periodic: Periodic,
        task: Repeater<impl FnMut(&TimerRun) -> Next + Send + 'static, ()>,
    ) -> Result<TimerHandle, Rejected> {
        let work = Action::Repeating(Box::new(task));
        if periodic.period.is_zero() {
            let rejected = Rejected::new(work, RejectReason::ZeroPeriod);
            return Err(self.refuse(self.0.state.lock(), rejected));
        }
        self.add(self.after(periodic.first_delay), work)
    }

    #[inline]
    fn add(&self, due: Tick, work: Action) -> Result<TimerHandle, Rejected> {
        let mut state = self.0.state.lock();
        if !state.thread.is_ready()
            && let Err(cause) = self.0.start_thread(&mut state)
        {
            return Err(self.refuse(state, Rejected::no_thread(work, cause)));
        }
        if state.is_shutdown {
            return Err(self.refuse(state, Rejected::new(work, RejectReason::ShutDown)));
        }
        if state.agenda.pending() >= self.0.max_pending {
            return Err(self.refuse(state, Rejected::new(work, RejectReason::Full)));
        }
        let key = self.0.change_locked(state, |state| state.agenda.add(due, work));
        Ok(TimerHandle::new(Arc::clone(&self.0), key))
    }

    #[cold]
    fn refuse(&self, state: MutexGuard<'_, State>, rejected: Rejected<Action>) -> Rejected {
        self.0.change_locked(state, |state| state.agenda.totals.rejected += 1);
        let reason = rejected.reason();
        self.0.observers.task_refused(reason);
        rejected.map(|work| work.into_job(DropReason::Rejected(reason), &self.0))
    }

    /// The number of tasks that have a run to come.
    #[must_use]
    pub fn pending(&self) -> usize {
        self.0.state.lock().agenda.pending()
    }

    /// The timer's counts.
    #[must_use]
    pub fn stats(&self) -> TimerStats {
        let stats = self.0.state.lock().agenda.stats();
        TimerStats { lateness: self.0.observers.lateness(), ..stats }
    }

    /// Refuses new tasks, and drops the pending ones. Runs in progress finish.
    ///
    /// It does not wait: [`await_termination`](Self::await_termination) does.
    pub fn shutdown(&self) {
        self.discard(self.close(Agenda::abandon_all).into_work());
    }

    /// Refuses new tasks, and hands back the pending ones in order of deadline.
    ///
    /// The job of a repeating task runs it once. Each run in progress has its
    /// [`CancelToken`](crate::CancelToken) set.
    pub fn shutdown_now(&self) -> Vec<Job> {
        let (pending, runs) =
            self.close(|agenda| (agenda.abandon_all(), agenda.runs.interrupt_all()));
        runs.into_iter().for_each(|run| run.deliver(&self.0.reporter()));
        pending.into_work().map(|work| work.into_job(DropReason::ShutDown, &self.0)).collect()
    }

    /// Refuses new tasks, but still runs each pending one-shot at its deadline.
    ///
    /// Repeating tasks end, and so do one-shots that would never come due. Dropping
    /// the `Timer` discards the rest, so [`await_termination`](Self::await_termination)
    /// first, or [`detach`](crate::Timer::detach) it.
    pub fn shutdown_after_pending(&self) {
        self.discard(self.close(Agenda::abandon_endless));
    }

    fn close<R>(&self, take: impl FnOnce(&mut Agenda) -> R) -> R {
        self.0.change(|state| {
            state.is_shutdown = true;
            self.0.settled.notify_all(); // With no thread, the timer has terminated.
            take(&mut state.agenda)
        })
    }

    fn discard(&self, tasks: impl IntoIterator<Item = Action>) {
        tasks.into_iter().for_each(|work| work.discard(DropReason::ShutDown, &self.0));
    }

    /// Waits at most `timeout` for the timer to terminate, and says whether it did.
    ///
    /// After `true`, no run is in progress and the thread has exited, even if its
    /// thread-local destructors overran the time-out. In one of the timer's own
    /// tasks, it returns `false` at once.
    pub fn await_termination(&self, timeout: Duration) -> bool {
        self.0.await_termination(Deadline::after(timeout))
    }

    /// Whether the timer refuses new tasks.
    #[must_use]
    pub fn is_shutdown(&self) -> bool {
        self.0.state.lock().is_shutdown
    }

    /// Whether the timer is shut down, with nothing pending or running.
    #[must_use]
    pub fn is_terminated(&self) -> bool {
        self.0.state.lock().is_terminated()
    }
}

#[inline]
fn once(task: impl FnOnce() + Send + 'static) -> Action {
    Action::Once(if Context::current().is_empty() {
        Job::new(task)
    } else {
        Draft::detached(Call(task), TaskInfo::NONE, None).into_job()
    })
}

fn periodically(
    periodic: Periodic,
    mut task: impl FnMut(&TimerRun) + Send,
) -> Repeater<impl FnMut(&TimerRun) -> Next + Send, ()> {
    let again = move |run: &TimerRun| {
        task(run);
        Next::After(periodic.period)
    };
    Repeater::new(again, Some(periodic))
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler")
            .field("label", &self.0.observers.label)
            .field("pending", &self.pending())
            .field("is_shutdown", &self.is_shutdown())
            .finish_non_exhaustive()
    }
}

// No user code runs under the timer's lock, so a panic cannot leave it half changed.
impl UnwindSafe for Engine {}
impl RefUnwindSafe for Engine {}
