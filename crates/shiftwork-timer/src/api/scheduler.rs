//! What any thread can do with a timer.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use shiftwork_sync::Deadline;
use shiftwork_task::{Job, Rejected, Terminated};

use crate::agenda::Keep;
use crate::api::handle::TimerHandle;
use crate::api::listing::NamedTasks;
use crate::api::scheduled_task::ScheduledTask;
use crate::api::stats::TimerStats;
use crate::api::task_builder::TimerTaskBuilder;
use crate::api::timer_run::{LastRun, Next, TimerRun};
use crate::engine::{Engine, admission, shutdown};
use crate::repeat::periodic::Periodic;
use crate::repeat::rhythm::WallSchedule;

/// Schedules tasks on a [`Timer`](crate::Timer), from any thread or task.
///
/// It does not keep the timer running: once the `Timer` is dropped, every task is refused.
///
/// A delay too large to represent means never. A refusal gives the task back as a
/// [`Job`], which runs it once.
#[derive(Clone)]
pub struct Scheduler(pub(crate) Arc<Engine>);

impl Scheduler {
    /// Starts to schedule a task with a name or with jitter.
    pub fn task(&self) -> TimerTaskBuilder<'_> {
        TimerTaskBuilder::new(&self.0)
    }

    /// Runs `task` once, after `delay`.
    ///
    /// # Errors
    ///
    /// If the timer is shut down, is at its [`max_pending`](crate::TimerBuilder::max_pending),
    /// or cannot start its thread.
    #[inline]
    #[track_caller]
    pub fn schedule(
        &self,
        delay: Duration,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        admission::add_plain(&self.0, self.0.clock.now().after(delay), admission::job_for(task))
    }

    /// Runs `task` once, at `deadline`, or at once if that has passed.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    #[track_caller]
    pub fn schedule_at(
        &self,
        deadline: Instant,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        admission::add_plain(&self.0, self.0.clock.tick_at(deadline), admission::job_for(task))
    }

    /// Runs `task` once, after `delay`, and keeps its result for the handle.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    #[track_caller]
    pub fn submit_after<T: Send + 'static>(
        &self,
        delay: Duration,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        self.task().submit_after(delay, task)
    }

    /// Runs `task` once, at `deadline` or at once if that has passed, and keeps
    /// its result for the handle.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    #[track_caller]
    pub fn submit_at<T: Send + 'static>(
        &self,
        deadline: Instant,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        self.task().submit_at(deadline, task)
    }

    /// Runs `task` after `first_delay`, and then once every `period`.
    ///
    /// Missed runs are made up, and a panic is reported and does not end the task.
    /// [`schedule_periodic`](Self::schedule_periodic) offers the alternatives.
    ///
    /// # Errors
    ///
    /// If `period` is zero, and as for [`schedule`](Self::schedule).
    #[track_caller]
    pub fn schedule_at_fixed_rate(
        &self,
        first_delay: Duration,
        period: Duration,
        task: impl FnMut() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        self.task().schedule_at_fixed_rate(first_delay, period, task)
    }

    /// Runs `task` after `first_delay`, and again `delay` after the end of each run.
    ///
    /// A panic is reported and does not end the task.
    ///
    /// # Errors
    ///
    /// If `delay` is zero, and as for [`schedule`](Self::schedule).
    #[track_caller]
    pub fn schedule_with_fixed_delay(
        &self,
        first_delay: Duration,
        delay: Duration,
        task: impl FnMut() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        self.task().schedule_with_fixed_delay(first_delay, delay, task)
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
    /// _ = timer.schedule_periodic(frames, |run| println!("{} frames dropped", run.missed()))?;
    /// # Ok::<(), shiftwork_timer::Rejected>(())
    /// ```
    #[track_caller]
    pub fn schedule_periodic(
        &self,
        periodic: Periodic,
        task: impl FnMut(&TimerRun) + Send + 'static,
    ) -> Result<ScheduledTask<()>, Rejected> {
        self.task().schedule_periodic(periodic, task)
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
    #[track_caller]
    pub fn schedule_repeating<T: Send + 'static>(
        &self,
        first_delay: Duration,
        task: impl FnMut(&TimerRun) -> Next<T> + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        self.task().schedule_repeating(first_delay, task)
    }

    /// Runs `task` after `first_delay`, and after each run at the time that `schedule` gives.
    ///
    /// A panic of `task` is reported, and `schedule` is asked all the same. The task ends when
    /// `schedule` gives `None`, or panics.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    ///
    /// # Examples
    ///
    /// ```
    /// use std::time::Duration;
    /// use shiftwork_timer::{LastRun, Outcome, Timer};
    ///
    /// let sooner_after_a_failure = |last: &LastRun| match last.outcome {
    ///     Outcome::Completed => Some(last.due + Duration::from_secs(3600)),
    ///     _ => Some(last.ended + Duration::from_secs(60)),
    /// };
    /// let timer = Timer::new();
    /// _ = timer.schedule_custom(Duration::ZERO, sooner_after_a_failure, |_| println!("renewing"))?;
    /// # Ok::<(), shiftwork_timer::Rejected>(())
    /// ```
    #[track_caller]
    pub fn schedule_custom(
        &self,
        first_delay: Duration,
        schedule: impl FnMut(&LastRun) -> Option<Instant> + Send + 'static,
        task: impl FnMut(&TimerRun) + Send + 'static,
    ) -> Result<ScheduledTask<()>, Rejected> {
        self.task().schedule_custom(first_delay, schedule, task)
    }

    /// Runs `task` once, when the wall clock shows `time`, or at once if that has passed.
    ///
    /// If the clock is set or the machine is suspended, the timer notices within a minute.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    #[track_caller]
    pub fn schedule_at_wall_time(
        &self,
        time: SystemTime,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        self.task().schedule_at_wall_time(time, task)
    }

    /// Runs `task` whenever the wall clock reaches a time of `schedule`, such as a cron schedule.
    ///
    /// Times that pass during a suspend, a step forward or a long run give one run, which is told
    /// how many more it has [`missed`](TimerRun::missed). After a step back of up to three hours,
    /// [fixed times](WallSchedule::has_fixed_times) are not repeated.
    ///
    /// A panic of `task` is reported. The task ends when `schedule` has no more times, or panics.
    /// If it never had one, the task stays, for [`run_now`](TimerHandle::run_now).
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    #[track_caller]
    pub fn schedule_on(
        &self,
        schedule: impl WallSchedule,
        task: impl FnMut(&TimerRun) + Send + 'static,
    ) -> Result<ScheduledTask<()>, Rejected> {
        self.task().schedule_on(schedule, task)
    }

    /// The tasks that have a [name](TimerTaskBuilder::name), and are pending or running.
    #[must_use]
    pub fn named_tasks(&self) -> NamedTasks {
        self.0.state.lock().agenda.named_tasks(self.0.clock.read())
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

    /// Refuses new tasks. Each task that is due, or was granted a [`run_now`](TimerHandle::run_now),
    /// gets that one run, and the rest is dropped. Runs in progress finish.
    ///
    /// It does not wait: [`await_termination`](Self::await_termination) does.
    pub fn shutdown(&self) {
        shutdown::close(&self.0, Keep::Due);
    }

    /// Refuses new tasks, and hands back the pending ones in order of deadline.
    ///
    /// The job of a repeating task runs it once. Each run in progress has its
    /// [`CancelToken`](crate::CancelToken) set.
    pub fn shutdown_now(&self) -> Vec<Job> {
        shutdown::now(&self.0)
    }

    /// Refuses new tasks, but still runs each pending one-shot at its deadline.
    ///
    /// A repeating task gets one more run if that is due now, and ends. One-shots that are paused
    /// or never due are dropped. Dropping the `Timer` after this neither waits nor drops anything.
    pub fn shutdown_after_pending(&self) {
        shutdown::after_pending(&self.0);
    }

    /// Waits at most `timeout` for the timer to terminate, and says whether it did.
    ///
    /// After `true`, no run is in progress, the thread has exited, and the timer has let go of its
    /// executor, factory and panic handler. In one of its own tasks, it returns `false` at once.
    #[must_use = "the timer may not have terminated"]
    pub fn await_termination(&self, timeout: Duration) -> bool {
        shutdown::await_termination(&self.0, Deadline::after(timeout))
    }

    /// Resolves once the timer has terminated, after which dropping it waits for no task.
    ///
    /// It does not shut the timer down. Async code awaits this before it drops the `Timer`: the drop
    /// blocks its thread, and a run may need that thread's runtime.
    pub fn terminated(&self) -> Terminated {
        self.0.exits.terminated()
    }

    /// Whether the timer refuses new tasks.
    #[must_use]
    pub fn is_shutdown(&self) -> bool {
        self.0.state.lock().agenda.is_closed()
    }

    /// Whether the timer is shut down, with nothing pending or running.
    #[must_use]
    pub fn is_terminated(&self) -> bool {
        self.0.state.lock().is_terminated
    }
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
