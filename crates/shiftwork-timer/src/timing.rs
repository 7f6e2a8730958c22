//! When one task runs next, under its jitter and an operator's controls. It has no clock.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use shiftwork_sync::{Reading, Tick};

use crate::jitter::Jitter;
use crate::rhythm::{Rhythm, WallSchedule};

/// A point on one of the two clocks.
#[derive(Clone, Copy)]
pub(crate) enum Time {
    Monotonic(Tick),
    Wall(SystemTime),
}

impl Time {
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
}

impl Start {
    pub(crate) fn extra(due: Tick) -> Self {
        Self { due, planned: None, jitter: Duration::ZERO }
    }
}

/// What a task needs of the wall clock.
pub(crate) enum WallNeed {
    Nothing,
    /// To be told when it shows this.
    Reach(SystemTime),
    /// Its schedule must be asked for the first time from now on.
    NewPlan,
}

/// What takes the place of a time that passed during a pause.
enum Replacement {
    Now,
    NextTick {
        period: Duration,
    },
    /// Weak, so that dropping it runs no user code.
    NextOf(Weak<dyn WallSchedule>),
}

pub(crate) struct Timing {
    /// The time of the next scheduled run, to which `delay` is added.
    planned: Time,
    delay: Duration,
    jitter: Jitter,
    /// When the wall clock reached that, or never.
    reached_at: Tick,
    /// When an extra run was asked for, or never.
    requested_at: Tick,
    replacement: Replacement,
    is_paused: bool,
    /// The run for `planned` is in progress.
    is_taken: bool,
    /// `planned` is void until the wall schedule has been asked again.
    needs_plan: bool,
}

impl Timing {
    /// A one-shot has no `rhythm`. A wall schedule has yet to be asked, so its `first` is void.
    pub(crate) fn new(first: Time, rhythm: Option<&Rhythm>) -> Self {
        let replacement = match rhythm {
            Some(Rhythm::Periodic(periodic)) if periodic.is_fixed_rate => {
                Replacement::NextTick { period: periodic.period }
            }
            Some(Rhythm::Wall(schedule)) => Replacement::NextOf(Arc::downgrade(schedule)),
            _ => Replacement::Now,
        };
        Self {
            planned: first,
            delay: Duration::ZERO,
            jitter: Jitter::default(),
            reached_at: Tick::NEVER,
            requested_at: Tick::NEVER,
            replacement,
            is_paused: false,
            is_taken: false,
            needs_plan: matches!(rhythm, Some(Rhythm::Wall(_))),
        }
    }

    pub(crate) fn set_jitter(&mut self, mut jitter: Jitter) {
        self.delay = jitter.draw();
        self.jitter = jitter;
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Whether the task may ever wait for the wall clock.
    pub(crate) fn follows_wall_clock(&self) -> bool {
        matches!(self.planned, Time::Wall(_)) || matches!(self.replacement, Replacement::NextOf(_))
    }

    /// When the next run is due, as far as the monotonic clock can tell.
    pub(crate) fn due(&self) -> Tick {
        self.scheduled_due().min(self.requested_at)
    }

    fn scheduled_due(&self) -> Tick {
        match self.planned {
            _ if self.is_paused || self.is_taken || self.needs_plan => Tick::NEVER,
            Time::Monotonic(tick) => tick.after(self.delay),
            Time::Wall(_) => self.reached_at,
        }
    }

    pub(crate) fn wall_need(&self) -> WallNeed {
        match self.planned {
            _ if self.is_paused || self.is_taken => WallNeed::Nothing,
            _ if self.needs_plan => WallNeed::NewPlan,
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
        self.requested_at = Tick::NEVER;
        if is_extra {
            return Start::extra(due);
        }
        self.is_taken = true;
        Start { due, planned: Some(self.planned), jitter: self.delay }
    }

    /// Goes on to `next` after a scheduled run, unless a reset has decided otherwise.
    pub(crate) fn go_on(&mut self, next: Time) {
        if self.is_taken {
            // Jitter that is longer than the step must not put a run before the last one.
            let least = self.delay.saturating_sub(next.since(self.planned));
            let delay = self.jitter.draw().max(least);
            self.set(next, delay);
        }
    }

    fn set(&mut self, planned: Time, delay: Duration) {
        (self.planned, self.delay) = (planned, delay);
        (self.reached_at, self.is_taken) = (Tick::NEVER, false);
    }

    pub(crate) fn reset(&mut self, due: Tick) {
        self.set(Time::Monotonic(due), Duration::ZERO);
        self.needs_plan = false;
    }

    pub(crate) fn request_run(&mut self, now: Tick) {
        self.requested_at = self.requested_at.min(now);
    }

    pub(crate) fn pause(&mut self) {
        (self.is_paused, self.reached_at) = (true, Tick::NEVER);
    }

    pub(crate) fn resume(&mut self, now: Reading) {
        if !std::mem::take(&mut self.is_paused) || self.is_taken {
            return;
        }
        let overdue = match self.planned {
            Time::Monotonic(_) => Time::Monotonic(now.tick),
            Time::Wall(_) => Time::Wall(now.wall),
        };
        let overdue = overdue.since(self.planned).saturating_sub(self.delay);
        match (&self.replacement, self.planned) {
            _ if overdue.is_zero() => {}
            (Replacement::NextOf(_), Time::Wall(_)) => self.needs_plan = true,
            (Replacement::NextTick { period }, Time::Monotonic(tick)) => {
                let nanos = overdue.as_nanos().next_multiple_of(period.as_nanos());
                let skipped = Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX));
                self.planned = Time::Monotonic(tick.after(skipped));
            }
            _ => self.set(Time::Monotonic(now.tick), self.delay),
        }
    }

    /// The wall clock reached the planned time, and its delay, at `tick`.
    pub(crate) fn reach(&mut self, tick: Tick) {
        self.reached_at = tick;
    }

    /// The wall clock was corrected, so that a schedule starts afresh.
    pub(crate) fn void_wall_plan(&mut self) {
        let has_schedule = matches!(self.replacement, Replacement::NextOf(_));
        self.needs_plan |= has_schedule && (self.is_taken || matches!(self.planned, Time::Wall(_)));
    }

    /// The schedule to ask, if the task waits for that.
    pub(crate) fn schedule_to_ask(&self) -> Option<&Weak<dyn WallSchedule>> {
        match (&self.replacement, self.wall_need()) {
            (Replacement::NextOf(schedule), WallNeed::NewPlan) => Some(schedule),
            _ => None,
        }
    }

    pub(crate) fn set_wall_plan(&mut self, next: SystemTime) {
        self.set(Time::Wall(next), self.delay);
        self.needs_plan = false;
    }
}
