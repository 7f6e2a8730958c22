//! The ways in which a repeating task finds its next time.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use shiftwork_task::Panic;
use shiftwork_task::internal::contain;

use crate::api::timer_run::LastRun;
use crate::repeat::periodic::{AfterPanic, Periodic};

/// Counting stops here, so that a clock that is corrected by decades stalls nothing.
const MOST_MISSED: u64 = 1000;

/// Times on the wall clock, for [`schedule_on`](crate::Scheduler::schedule_on).
///
/// `shiftwork-calendar` has cron schedules, and any closure of the right shape is one:
///
/// ```
/// use std::time::{Duration, SystemTime, UNIX_EPOCH};
/// use shiftwork_timer::Timer;
///
/// let on_the_hour = |time: SystemTime| {
///     let hours = time.duration_since(UNIX_EPOCH).ok()?.as_secs() / 3600;
///     UNIX_EPOCH.checked_add(Duration::from_secs((hours + 1) * 3600))
/// };
/// let timer = Timer::new();
/// _ = timer.schedule_on(on_the_hour, |_| println!("ding"))?;
/// # Ok::<(), shiftwork_timer::Rejected>(())
/// ```
pub trait WallSchedule: Send + Sync + 'static {
    /// The first time that is later than `time`, or `None` if there is no more.
    ///
    /// It should be quick, and depend on nothing but `time`: the timer may ask on any thread, and
    /// more than once. An answer that is not later counts as a panic, which ends the task.
    fn next_after(&self, time: SystemTime) -> Option<SystemTime>;

    /// Whether its times are appointments, such as 03:00, rather than a pace, such as each minute.
    ///
    /// When the clock is put back, fixed times are not repeated, and a pace goes on from the new time.
    fn has_fixed_times(&self) -> bool {
        true
    }

    /// A number that changes when the schedule's answers do, as with new rules for a time zone.
    ///
    /// The timer looks at it every four minutes while the task waits, and after a change asks for
    /// the next time again.
    fn revision(&self) -> u64 {
        0
    }
}

impl<F: Fn(SystemTime) -> Option<SystemTime> + Send + Sync + 'static> WallSchedule for F {
    fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        self(time)
    }
}

pub(crate) type CustomSchedule = Box<dyn FnMut(&LastRun) -> Option<Instant> + Send>;

pub(crate) enum Rhythm {
    Periodic(Periodic),
    /// Each run names the next delay.
    SelfPaced,
    Custom(CustomSchedule),
    Wall(Arc<dyn WallSchedule>),
}

impl Rhythm {
    pub(crate) fn survives_a_panic(&self) -> bool {
        match self {
            Self::Periodic(periodic) => periodic.after_panic == AfterPanic::Continue,
            Self::SelfPaced => false,
            Self::Custom(_) | Self::Wall(_) => true,
        }
    }
}

/// A wall schedule's next time, its end, or its panic.
pub(crate) type NextTime = Result<Option<SystemTime>, Panic>;

pub(crate) fn ask(schedule: &dyn WallSchedule, after: SystemTime) -> NextTime {
    contain(|| {
        let next = schedule.next_after(after);
        assert!(
            next.is_none_or(|next| next > after),
            "`WallSchedule::next_after` must give a later time than it is given"
        );
        next
    })
}

/// How many times after `due` have passed by `now`, and the first that has not.
pub(crate) fn skip_missed(
    schedule: &dyn WallSchedule,
    due: SystemTime,
    now: SystemTime,
) -> (u64, NextTime) {
    let mut last = due;
    for missed in 0..MOST_MISSED {
        match ask(schedule, last) {
            Ok(Some(next)) if next <= now => last = next,
            answer => return (missed, answer),
        }
    }
    (MOST_MISSED, ask(schedule, now))
}
