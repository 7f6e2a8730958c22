//! Scheduling one task with options.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use shiftwork_task::internal::{Call, Describe, Draft, result_sender};
use shiftwork_task::{Job, RejectReason, Rejected, TaskInfo};

use crate::agenda::action::Action;
use crate::api::handle::TimerHandle;
use crate::api::scheduled_task::{ScheduledTask, TaskOwner};
use crate::api::timer_run::{LastRun, Next, TimerRun};
use crate::engine::{Engine, admission};
use crate::repeat::periodic::Periodic;
use crate::repeat::repeating::{Progress, Repeater};
use crate::repeat::rhythm::{Rhythm, WallSchedule};
use crate::repeat::timing::{Time, Timing};

/// Options for one task. [`Scheduler::task`](crate::Scheduler::task) makes it.
///
/// It ends in one of the [`Scheduler`](crate::Scheduler)'s methods, which say what each does
/// and when it fails.
///
/// ```
/// use std::time::Duration;
/// use shiftwork_timer::Timer;
///
/// let (timer, minute) = (Timer::new(), Duration::from_secs(60));
/// let sync = timer
///     .task()
///     .name("sync")
///     .jitter(minute)
///     .schedule_at_fixed_rate(minute, 15 * minute, || println!("syncing"))?;
/// sync.pause();
/// println!("{}", timer.named_tasks());
/// # Ok::<(), shiftwork_timer::Rejected>(())
/// ```
#[must_use = "nothing is scheduled until a `schedule` or `submit` method is called"]
pub struct TimerTaskBuilder<'a> {
    engine: &'a Arc<Engine>,
    info: TaskInfo,
    jitter: Duration,
}

#[allow(clippy::missing_errors_doc, reason = "the scheduler's methods have them")]
impl<'a> TimerTaskBuilder<'a> {
    pub(crate) fn new(engine: &'a Arc<Engine>) -> Self {
        Self { engine, info: TaskInfo::NONE, jitter: Duration::ZERO }
    }

    /// Names the task, for [`named_tasks`](crate::Scheduler::named_tasks), panics, events, and
    /// the hooks and `running_tasks` of a pool. Names need not be unique.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.info.set_name(name.into());
        self
    }

    /// Delays each run by a random time of up to `max`, so that many programs do not run it at once.
    ///
    /// A fixed rate or a schedule goes on from the time without jitter, so the delays do not add
    /// up. A [`reset`](TimerHandle::reset) or [`run_now`](TimerHandle::run_now) gets none.
    pub fn jitter(self, max: Duration) -> Self {
        Self { jitter: max, ..self }
    }

    /// See [`Scheduler::schedule`](crate::Scheduler::schedule).
    #[track_caller]
    pub fn schedule(
        self,
        delay: Duration,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        let (due, job) = (self.after(delay), self.job_for(task));
        self.add_once(due, job)
    }

    /// See [`Scheduler::schedule_at`](crate::Scheduler::schedule_at).
    #[track_caller]
    pub fn schedule_at(
        self,
        deadline: Instant,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        let (due, job) = (self.at(deadline), self.job_for(task));
        self.add_once(due, job)
    }

    /// See [`Scheduler::schedule_at_wall_time`](crate::Scheduler::schedule_at_wall_time).
    #[track_caller]
    pub fn schedule_at_wall_time(
        self,
        time: SystemTime,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        let job = self.job_for(task);
        self.add_once(Time::Wall(time), job)
    }

    /// See [`Scheduler::submit_after`](crate::Scheduler::submit_after).
    #[track_caller]
    pub fn submit_after<T: Send + 'static>(
        self,
        delay: Duration,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        let due = self.after(delay);
        self.submit(due, task)
    }

    /// See [`Scheduler::submit_at`](crate::Scheduler::submit_at).
    #[track_caller]
    pub fn submit_at<T: Send + 'static>(
        self,
        deadline: Instant,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        let due = self.at(deadline);
        self.submit(due, task)
    }

    /// See [`Scheduler::schedule_at_fixed_rate`](crate::Scheduler::schedule_at_fixed_rate).
    #[track_caller]
    pub fn schedule_at_fixed_rate(
        self,
        first_delay: Duration,
        period: Duration,
        task: impl FnMut() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        self.repeat_for_good(Periodic::fixed_rate(period).first_delay(first_delay), task)
    }

    /// See [`Scheduler::schedule_with_fixed_delay`](crate::Scheduler::schedule_with_fixed_delay).
    #[track_caller]
    pub fn schedule_with_fixed_delay(
        self,
        first_delay: Duration,
        delay: Duration,
        task: impl FnMut() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        self.repeat_for_good(Periodic::fixed_delay(delay).first_delay(first_delay), task)
    }

    /// See [`Scheduler::schedule_periodic`](crate::Scheduler::schedule_periodic).
    #[track_caller]
    pub fn schedule_periodic(
        self,
        periodic: Periodic,
        task: impl FnMut(&TimerRun) + Send + 'static,
    ) -> Result<ScheduledTask<()>, Rejected> {
        let first = self.after(periodic.first_delay);
        self.repeat(first, Rhythm::Periodic(periodic), Some(()), leaving_it_to_the_rhythm(task))
    }

    /// See [`Scheduler::schedule_repeating`](crate::Scheduler::schedule_repeating).
    #[track_caller]
    pub fn schedule_repeating<T: Send + 'static>(
        self,
        first_delay: Duration,
        task: impl FnMut(&TimerRun) -> Next<T> + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        let first = self.after(first_delay);
        self.repeat(first, Rhythm::SelfPaced, None, task)
    }

    /// See [`Scheduler::schedule_custom`](crate::Scheduler::schedule_custom).
    #[track_caller]
    pub fn schedule_custom(
        self,
        first_delay: Duration,
        schedule: impl FnMut(&LastRun) -> Option<Instant> + Send + 'static,
        task: impl FnMut(&TimerRun) + Send + 'static,
    ) -> Result<ScheduledTask<()>, Rejected> {
        let (first, rhythm) = (self.after(first_delay), Rhythm::Custom(Box::new(schedule)));
        self.repeat(first, rhythm, Some(()), leaving_it_to_the_rhythm(task))
    }

    /// See [`Scheduler::schedule_on`](crate::Scheduler::schedule_on).
    #[track_caller]
    pub fn schedule_on(
        self,
        schedule: impl WallSchedule,
        task: impl FnMut(&TimerRun) + Send + 'static,
    ) -> Result<ScheduledTask<()>, Rejected> {
        // The schedule's own answer replaces this first time.
        let (first, rhythm) = (Time::Wall(UNIX_EPOCH), Rhythm::Wall(Arc::new(schedule)));
        self.repeat(first, rhythm, Some(()), leaving_it_to_the_rhythm(task))
    }

    fn after(&self, delay: Duration) -> Time {
        Time::Monotonic(self.engine.clock.now().after(delay))
    }

    fn at(&self, deadline: Instant) -> Time {
        Time::Monotonic(self.engine.clock.tick_at(deadline))
    }

    fn job_for(&self, task: impl FnOnce() + Send + 'static) -> Job {
        match self.info.name() {
            None => admission::job_for(task),
            Some(_) => Draft::detached(Call(task), self.info.clone(), None).into_job(),
        }
    }

    #[track_caller]
    fn submit<T: Send + 'static>(
        self,
        due: Time,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        let owner = TaskOwner::new(self.engine);
        let draft = Draft::with_result(Call(task), self.info.clone(), Some(owner.clone()));
        let (job, result) = draft.into_parts();
        Ok(ScheduledTask::new(self.add_once(due, job)?, result, &owner, None))
    }

    #[track_caller]
    fn add_once(self, due: Time, job: Job) -> Result<TimerHandle, Rejected> {
        match due {
            Time::Monotonic(due) if self.info.name().is_none() && self.jitter.is_zero() => {
                admission::add_plain(self.engine, due, job)
            }
            _ => self.add(Action::Once(job), Timing::new(due, None)),
        }
    }

    /// The task cannot end by itself, so it needs no result.
    #[track_caller]
    fn repeat_for_good(
        self,
        periodic: Periodic,
        mut task: impl FnMut() + Send + 'static,
    ) -> Result<TimerHandle, Rejected> {
        let (first, task) = (self.after(periodic.first_delay), move |_: &TimerRun| task());
        let (task, rhythm) = (leaving_it_to_the_rhythm(task), Rhythm::Periodic(periodic));
        let repeater = Repeater::new(task, rhythm, self.info.clone(), None, None);
        self.add_repeating(first, repeater)
    }

    /// The handle gets `value` if the schedule runs out.
    #[track_caller]
    fn repeat<T: Send + 'static>(
        self,
        first: Time,
        rhythm: Rhythm,
        value: Option<T>,
        task: impl FnMut(&TimerRun) -> Next<T> + Send + 'static,
    ) -> Result<ScheduledTask<T>, Rejected> {
        let (owner, progress) = (TaskOwner::new(self.engine), Arc::<Progress>::default());
        let (result_sender, result) = result_sender(self.info.clone(), owner.clone());
        let result_sender = Some((result_sender, Arc::clone(&progress)));
        let repeater = Repeater::new(task, rhythm, self.info.clone(), value, result_sender);
        Ok(ScheduledTask::new(self.add_repeating(first, repeater)?, result, &owner, Some(progress)))
    }

    #[track_caller]
    fn add_repeating<T: Send + 'static>(
        self,
        first: Time,
        repeater: Repeater<impl FnMut(&TimerRun) -> Next<T> + Send + 'static, T>,
    ) -> Result<TimerHandle, Rejected> {
        let timing = Timing::new(first, Some(&repeater.rhythm));
        let has_no_period = matches!(repeater.rhythm, Rhythm::Periodic(it) if it.period.is_zero());
        let action = Action::Repeating(Box::new(repeater));
        if has_no_period {
            let refusal = Rejected::new((), RejectReason::ZeroPeriod);
            return Err(admission::refuse(self.engine, refusal, action, self.info.name()));
        }
        self.add(action, timing)
    }

    #[track_caller]
    fn add(mut self, action: Action, timing: Timing) -> Result<TimerHandle, Rejected> {
        self.info.set_location(Location::caller());
        admission::add(self.engine, action, timing, self.info, self.jitter)
    }
}

/// Only [`Rhythm::SelfPaced`] reads the delay that a run names.
fn leaving_it_to_the_rhythm(
    mut task: impl FnMut(&TimerRun) + Send,
) -> impl FnMut(&TimerRun) -> Next + Send {
    move |run| {
        task(run);
        Next::After(Duration::MAX)
    }
}

impl fmt::Debug for TimerTaskBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerTaskBuilder")
            .field("name", &self.info.name())
            .field("jitter", &self.jitter)
            .finish_non_exhaustive()
    }
}
