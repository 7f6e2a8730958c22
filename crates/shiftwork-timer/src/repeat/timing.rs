//! When one task runs next, under its jitter and an operator's controls. It has no clock.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use shiftwork_sync::{Reading, Tick};

use crate::repeat::jitter::Jitter;
use crate::repeat::rhythm::{Rhythm, WallSchedule};

/// A run that is less overdue than this is on time, and does not wait for its jitter again.
const ON_TIME: Duration = Duration::from_secs(1);

/// A point on one of the two clocks.
#[derive(Clone, Copy)]
pub(crate) enum Time {
    Monotonic(Tick),
    Wall(SystemTime),
}

impl Time {
    pub(crate) const NEVER: Self = Self::Monotonic(Tick::NEVER);

    /// Zero across clocks.
    fn since(self, earlier: Self) -> Duration {
        match (self, earlier) {
            (Self::Monotonic(later), Self::Monotonic(earlier)) => later.since(earlier),
            (Self::Wall(later), Self::Wall(earlier)) => {
                later.duration_since(earlier).unwrap_or_default()
            }
            _ => Duration::ZERO,
        }
    }
}

/// What a run is told of its time.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    /// Lateness counts from here.
    pub(crate) due: Tick,
    /// Its time before jitter. `None` for an extra run, which is no part of the schedule.
    pub(crate) planned: Option<Time>,
    pub(crate) jitter: Duration,
    /// What the wall clock shows, if the task has a wall schedule.
    pub(crate) wall_time: Option<SystemTime>,
}

impl Start {
    pub(crate) fn extra(due: Tick) -> Self {
        Self { due, planned: None, jitter: Duration::ZERO, wall_time: None }
    }
}

/// What a task needs of the wall clock.
pub(crate) enum WallNeed {
    Nothing,
    /// To be told when it shows this.
    Reach(SystemTime),
    /// Its schedule must be asked for the next time.
    NewPlan,
}

/// The wall clock has been put back.
#[derive(Clone, Copy)]
pub(crate) struct StepBack {
    pub(crate) to: SystemTime,
    /// Whether the step is so long that the clock must have been wrong.
    pub(crate) is_correction: bool,
}

/// What the timer knows of a task's wall schedule.
struct Followed {
    /// Weak, so that dropping it runs no user code.
    schedule: Weak<dyn WallSchedule>,
    has_fixed_times: bool,
    revision: u64,
    has_given_a_time: bool,
    /// The time of its last run, unless it has started afresh since.
    last_served: Option<SystemTime>,
}

/// What takes the place of a time that passed during a pause.
enum Replacement {
    Now,
    NextTick { period: Duration },
    NextOf(Box<Followed>),
}

#[derive(Clone, Copy)]
struct Pause {
    began: Reading,
    /// An ended pause is kept only while a run is in progress, whose next time may lie within it.
    ended: Option<Reading>,
}

pub(crate) struct Timing {
    /// The time of the next scheduled run, to which `delay` is added.
    planned: Time,
    delay: Duration,
    jitter: Jitter,
    /// When that is due, once the wall clock has reached it, and else never.
    reached_at: Tick,
    /// When an extra run was asked for, or never.
    requested_at: Tick,
    last_run_ended_at: Tick,
    replacement: Replacement,
    pause: Option<Pause>,
    /// An extra run was asked for before the pause, and follows it.
    has_held_request: bool,
    /// The run for `planned` is in progress.
    is_taken: bool,
    /// `planned` is void until the wall schedule has been asked for its first time after this.
    plan_from: Option<SystemTime>,
}

impl Timing {
    /// A one-shot has no `rhythm`. For a wall schedule, which this calls, [`Self::start_afresh`]
    /// must follow.
    pub(crate) fn new(first: Time, rhythm: Option<&Rhythm>) -> Self {
        let replacement = match rhythm {
            Some(Rhythm::Periodic(periodic)) if periodic.is_fixed_rate => {
                Replacement::NextTick { period: periodic.period }
            }
            Some(Rhythm::Wall(schedule)) => Replacement::NextOf(Box::new(Followed {
                schedule: Arc::downgrade(schedule),
                has_fixed_times: schedule.has_fixed_times(),
                revision: schedule.revision(),
                has_given_a_time: false,
                last_served: None,
            })),
            _ => Replacement::Now,
        };
        Self {
            planned: first,
            delay: Duration::ZERO,
            jitter: Jitter::default(),
            reached_at: Tick::NEVER,
            requested_at: Tick::NEVER,
            last_run_ended_at: Tick::ZERO,
            replacement,
            pause: None,
            has_held_request: false,
            is_taken: false,
            plan_from: None,
        }
    }

    pub(crate) fn set_jitter(&mut self, mut jitter: Jitter) {
        self.delay = jitter.draw();
        self.jitter = jitter;
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.pause.is_some_and(|pause| pause.ended.is_none())
    }

    fn followed(&self) -> Option<&Followed> {
        if let Replacement::NextOf(followed) = &self.replacement { Some(followed) } else { None }
    }

    pub(crate) fn has_wall_schedule(&self) -> bool {
        self.followed().is_some()
    }

    /// Its wall schedule, and the last known revision of that.
    pub(crate) fn wall_schedule(&self) -> Option<(&Weak<dyn WallSchedule>, u64)> {
        self.followed().map(|it| (&it.schedule, it.revision))
    }

    /// Whether it has a wall schedule whose date has never come. Such a task stays, to be run by hand.
    pub(crate) fn awaits_its_first_time(&self) -> bool {
        self.followed().is_some_and(|it| !it.has_given_a_time)
    }

    /// Whether the task may ever wait for the wall clock.
    pub(crate) fn follows_wall_clock(&self) -> bool {
        matches!(self.planned, Time::Wall(_)) || self.has_wall_schedule()
    }

    /// When the next run is due, as far as the monotonic clock can tell.
    pub(crate) fn due(&self) -> Tick {
        self.scheduled_due().min(self.requested_at)
    }

    /// Whether the next run was overdue already when the last one ended.
    pub(crate) fn is_behind(&self) -> bool {
        self.due() < self.last_run_ended_at
    }

    /// The next run's place among those of other tasks. One that is behind follows all that were due
    /// when the last run ended, or a task that always overruns would hold up the rest without bound.
    pub(crate) fn turn(&self) -> Tick {
        if self.is_behind() { Tick(self.last_run_ended_at.0 + 1) } else { self.due() }
    }

    fn scheduled_due(&self) -> Tick {
        match self.planned {
            _ if self.is_paused() || self.is_taken || self.plan_from.is_some() => Tick::NEVER,
            Time::Monotonic(tick) => tick.after(self.delay),
            Time::Wall(_) => self.reached_at,
        }
    }

    pub(crate) fn wall_need(&self) -> WallNeed {
        match self.planned {
            _ if self.is_paused() || self.is_taken => WallNeed::Nothing,
            // An extra run goes first, since the schedule's answer may end the task.
            _ if self.plan_from.is_some() && self.requested_at != Tick::NEVER => WallNeed::Nothing,
            _ if self.plan_from.is_some() => WallNeed::NewPlan,
            Time::Wall(time) if self.reached_at == Tick::NEVER => {
                time.checked_add(self.delay).map_or(WallNeed::Nothing, WallNeed::Reach)
            }
            _ => WallNeed::Nothing,
        }
    }

    /// The next run on the wall clock, if that is known.
    pub(crate) fn next_run(&self, now: Reading) -> Option<SystemTime> {
        let on_wall = if let WallNeed::Reach(time) = self.wall_need() { Some(time) } else { None };
        on_wall.into_iter().chain(now.wall_time_at(self.due())).min()
    }

    /// Notes that the next run starts. That serves any request for an extra one.
    pub(crate) fn start(&mut self) -> Start {
        let (due, is_extra) = (self.due(), self.requested_at < self.scheduled_due());
        self.withdraw_request();
        if is_extra {
            return Start::extra(due);
        }
        self.is_taken = true;
        if let (Replacement::NextOf(followed), Time::Wall(time)) =
            (&mut self.replacement, self.planned)
        {
            followed.last_served = Some(time);
        }
        Start { planned: Some(self.planned), jitter: self.delay, ..Start::extra(due) }
    }

    /// Goes on to `next` after a scheduled run, unless a reset has decided otherwise.
    pub(crate) fn go_on(&mut self, next: Time) {
        if self.is_taken {
            // Jitter that is longer than the step must not put a run before the last one.
            let least = self.delay.saturating_sub(next.since(self.planned));
            let delay = self.jitter.draw().max(least);
            self.set(next, delay);
            self.leave_out_pause();
        }
    }

    pub(crate) fn end_run(&mut self, now: Tick) {
        self.last_run_ended_at = now;
    }

    fn set(&mut self, planned: Time, delay: Duration) {
        if let (Replacement::NextOf(followed), Time::Wall(_)) = (&mut self.replacement, planned) {
            followed.has_given_a_time = true;
        }
        (self.planned, self.delay) = (planned, delay);
        (self.reached_at, self.is_taken) = (Tick::NEVER, false);
    }

    pub(crate) fn reset(&mut self, due: Tick) {
        self.set(Time::Monotonic(due), Duration::ZERO);
        self.plan_from = None;
        self.pause.take_if(|pause| pause.ended.is_some());
    }

    pub(crate) fn request_run(&mut self, now: Tick) {
        self.requested_at = self.requested_at.min(now);
    }

    pub(crate) fn withdraw_request(&mut self) {
        (self.requested_at, self.has_held_request) = (Tick::NEVER, false);
    }

    pub(crate) fn pause(&mut self, now: Reading) {
        let began = self.pause.map_or(now, |pause| pause.began);
        self.pause = Some(Pause { began, ended: None });
        self.has_held_request |= self.requested_at != Tick::NEVER;
        (self.requested_at, self.reached_at) = (Tick::NEVER, Tick::NEVER);
    }

    pub(crate) fn resume(&mut self, now: Reading) {
        let Some(Pause { ended: ended @ None, .. }) = &mut self.pause else { return };
        *ended = Some(now);
        if mem::take(&mut self.has_held_request) {
            self.request_run(now.tick);
        }
        if !self.is_taken {
            self.leave_out_pause();
        }
    }

    /// Replaces a planned time that passed before the end of a pause.
    fn leave_out_pause(&mut self) {
        let Some(Pause { began, ended: Some(ended) }) = self.pause else { return };
        self.pause = None;
        if let Some(from) = &mut self.plan_from {
            *from = ended.wall;
            return;
        }
        let Some(overdue) = self.overdue_at(ended).filter(|it| !it.is_zero()) else { return };
        // The pause only held back a run that was due before it, so an extra run makes up for it.
        let is_owed = self.overdue_at(began).is_some();
        match (&self.replacement, self.planned) {
            (Replacement::NextOf(_), Time::Wall(_)) => self.plan_from = Some(ended.wall),
            (Replacement::NextTick { period }, Time::Monotonic(tick)) => {
                let nanos = overdue.as_nanos().next_multiple_of(period.as_nanos());
                let skipped = Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX));
                self.planned = Time::Monotonic(tick.after(skipped));
            }
            _ => return self.set(Time::Monotonic(ended.tick), Duration::ZERO),
        }
        if is_owed {
            self.request_run(ended.tick);
        }
    }

    /// For how long the planned run had been due, if it had.
    fn overdue_at(&self, then: Reading) -> Option<Duration> {
        let since_planned = match self.planned {
            Time::Monotonic(tick) => Duration::from_nanos(then.tick.0.checked_sub(tick.0)?),
            Time::Wall(time) => then.wall.duration_since(time).ok()?,
        };
        since_planned.checked_sub(self.delay)
    }

    /// The wall clock reached the planned time, and its delay, at `tick`.
    pub(crate) fn reach(&mut self, tick: Tick, now: Tick) {
        // All that a suspend made overdue would start at one instant, so jitter spreads them again.
        let overdue = now.since(tick);
        let is_spread = overdue > ON_TIME && !self.delay.is_zero();
        self.reached_at = if is_spread { now.after(self.delay.min(overdue)) } else { tick };
    }

    /// Makes the run due now if the wall clock has reached it, as the timer shuts down.
    pub(crate) fn reach_for_the_last_time(&mut self, now: Reading) {
        match self.wall_need() {
            WallNeed::Reach(time) if time <= now.wall => self.reached_at = now.tick_at(time),
            _ if self.reached_at != Tick::NEVER => self.reached_at = self.reached_at.min(now.tick),
            _ => {}
        }
    }

    /// Has a wall schedule go on from `time`, whatever it has planned. A reset stands.
    pub(crate) fn start_afresh(&mut self, time: SystemTime) {
        if let Replacement::NextOf(followed) = &mut self.replacement
            && (self.is_taken || matches!(self.planned, Time::Wall(_)))
        {
            (self.plan_from, followed.last_served) = (Some(time), None);
        }
    }

    pub(crate) fn step_back(&mut self, StepBack { to, is_correction }: StepBack) {
        if is_correction || self.followed().is_some_and(|it| !it.has_fixed_times) {
            self.start_afresh(to);
        }
    }

    /// Has a wall schedule asked again, since its answers have changed. A time that has come stands,
    /// and so the change is noted only once the task waits for a later one.
    pub(crate) fn revise(&mut self, revision: u64, now: SystemTime) {
        let is_ahead = matches!(self.planned, Time::Wall(time) if time > now) && !self.is_taken;
        if let (Replacement::NextOf(followed), true, None) =
            (&mut self.replacement, is_ahead, self.plan_from)
        {
            followed.revision = revision;
            // The clock may have been put back, and the last run must not be repeated.
            self.plan_from = Some(followed.last_served.map_or(now, |last| last.max(now)));
        }
    }

    /// The schedule to ask and the time to ask about, if the task waits for that.
    pub(crate) fn question(&self) -> Option<(&Weak<dyn WallSchedule>, SystemTime)> {
        let needs_plan = matches!(self.wall_need(), WallNeed::NewPlan);
        Some((&self.followed().filter(|_| needs_plan)?.schedule, self.plan_from?))
    }

    pub(crate) fn set_wall_plan(&mut self, next: Time) {
        self.set(next, self.delay);
        self.plan_from = None;
    }
}
