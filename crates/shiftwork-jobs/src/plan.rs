//! A job's settings, and when its times are due.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use shiftwork_timer::WallSchedule;

use crate::error::contain;
use crate::record::{self, Record, after, between, nanos, never, saturate};
use crate::retry::Retry;

/// Counting stops here, so that a year of missed seconds stalls nothing.
pub(crate) const MOST_MISSED: u32 = 1000;

/// A plain interval: the multiples of `period` since 1970 began in UTC.
///
/// So an hour means on the hour, and neither a restart nor another replica shifts the times.
/// A `period` of zero is refused when the job is started.
pub fn every(period: Duration) -> impl WallSchedule + Copy {
    let period = saturate(period.as_nanos());
    move |time: SystemTime| match nanos(time).checked_div_euclid(period) {
        Some(periods) => Some(record::time(periods.checked_add(1)?.checked_mul(period)?)),
        None => Some(time),
    }
}

/// All that a process knows of a job, but for its body.
pub(crate) struct Plan {
    pub(crate) name: Arc<str>,
    pub(crate) schedule: Box<dyn WallSchedule>,
    pub(crate) jitter: Duration,
    pub(crate) start_within: Duration,
    pub(crate) run_within: Duration,
    pub(crate) retry: Retry,
    pub(crate) is_async: bool,
    /// What the schedule did wrong, if it ever has.
    pub(crate) fault: OnceLock<String>,
}

/// Where a moment lies among a job's times that are not settled.
pub(crate) struct Position {
    /// The latest time that is due.
    pub(crate) latest: Option<SystemTime>,
    /// How many came before that one.
    pub(crate) missed: u32,
    /// When the one after it will be due.
    pub(crate) next_due: Option<SystemTime>,
}

impl Plan {
    pub(crate) fn new(name: &str, schedule: impl WallSchedule) -> Self {
        Self {
            name: name.into(),
            schedule: Box::new(schedule),
            jitter: Duration::ZERO,
            start_within: Duration::MAX,
            run_within: Duration::MAX,
            retry: Retry::times(0),
            is_async: false,
            fault: OnceLock::new(),
        }
    }

    /// A faulty answer counts as no more times, so that a run can still be recorded.
    pub(crate) fn time_after(&self, time: SystemTime) -> Option<SystemTime> {
        let fault = match contain(|| self.schedule.next_after(time)) {
            Ok(Some(next)) if next <= time => {
                "must give a later time than it is given, so an interval cannot be zero".to_owned()
            }
            Ok(next) => return next.filter(|&next| next < never()),
            Err(panic) => panic,
        };
        self.fault.get_or_init(|| format!("its schedule {fault}"));
        None
    }

    /// `time` with its jitter, which ends before the next time so that none overtakes another.
    pub(crate) fn due(&self, record: &Record, time: SystemTime) -> SystemTime {
        if self.jitter.is_zero() {
            return time;
        }
        let gap = self.time_after(time).map_or(Duration::MAX, |next| between(time, next));
        after(time, random_part(record, time, self.jitter.min(gap)))
    }

    pub(crate) fn position(&self, record: &Record, now: SystemTime) -> Position {
        let (mut latest, mut passed) = (None, 0);
        let mut next = self.time_after(record.settled_until);
        while let Some(time) = next.filter(|&time| self.due(record, time) <= now) {
            (latest, passed) = (Some(time), passed + 1);
            next = self.time_after(if passed == MOST_MISSED + 1 {
                self.leap(time, now)
            } else {
                time
            });
        }
        let missed = passed.saturating_sub(1).min(MOST_MISSED);
        Position { latest, missed, next_due: next.map(|time| self.due(record, time)) }
    }

    /// The last moment after `from` that two times follow by `now`, or else `from`. It takes two,
    /// because the last may still be in its jitter.
    fn leap(&self, mut from: SystemTime, now: SystemTime) -> SystemTime {
        let mut step = between(from, now);
        while step > Duration::from_nanos(1) {
            step -= step / 2;
            let moment = after(from, step);
            let second = self.time_after(moment).and_then(|first| self.time_after(first));
            if second.is_some_and(|second| second <= now) {
                from = moment;
            }
        }
        from
    }
}

/// A part of `whole` that every process works out alike, and that differs for each job and time.
pub(crate) fn random_part(record: &Record, time: SystemTime, whole: Duration) -> Duration {
    // Multiplying, and folding the halves together, spreads each bit over all of them.
    let fold = |bits: u64, factor: u64| {
        let product = u128::from(bits) * u128::from(factor);
        (product >> 64) as u64 ^ product as u64
    };
    let bits = fold((record.jitter_seed ^ nanos(time)) as u64, 0x9e37_79b9_7f4a_7c15);
    let bits = fold(bits, 0xd6e8_feb8_6659_fd93);
    Duration::from_nanos(((u128::from(bits) * saturate(whole.as_nanos()) as u128) >> 64) as u64)
}
