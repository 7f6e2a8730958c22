//! All that is known of a job across processes and restarts, and its form as a [`JobRow`].

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::store::JobRow;

/// A record that is further ahead than this was written by a clock that was wrong.
const FAR_AHEAD: Duration = Duration::from_secs(24 * 3600);

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobOutcome {
    /// It returned `Ok`.
    Succeeded,
    /// It returned an error, panicked, or marked itself as failed.
    Failed,
    /// It failed after its [limit](crate::JobBuilder::run_within) had passed.
    TimedOut,
    /// Its lease ran out, so its process has died, or stalled, or cannot reach the store.
    Lost,
}

impl JobOutcome {
    const ALL: [Self; 4] = [Self::Succeeded, Self::Failed, Self::TimedOut, Self::Lost];

    /// These words are stored, so they never change.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::Lost => "lost",
        }
    }
}

impl fmt::Display for JobOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One try at one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attempt {
    pub(crate) scheduled_for: SystemTime,
    pub(crate) number: u32,
    /// How many earlier times this run stands in for.
    pub(crate) missed: u32,
    pub(crate) is_by_hand: bool,
}

/// The right of one process to make an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(crate) attempt: Attempt,
    pub(crate) process: i64,
    pub(crate) since: SystemTime,
    /// On the store's clock.
    pub(crate) lease_until: SystemTime,
}

/// An attempt that anybody may claim from `until` on: a retry, or a run that was put off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Waiting {
    pub(crate) attempt: Attempt,
    pub(crate) until: SystemTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    /// 0 until it is first saved.
    pub(crate) revision: i64,
    pub(crate) registered_at: SystemTime,
    pub(crate) jitter_seed: i64,
    /// No time up to this one is ever claimed again. It only grows.
    pub(crate) settled_until: SystemTime,
    /// The schedule's first time after that, by which a changed schedule is noticed.
    pub(crate) next_time: Option<SystemTime>,
    pub(crate) is_paused: bool,
    /// When `run_now` asked for a run that has not been claimed.
    pub(crate) requested_at: Option<SystemTime>,
    pub(crate) claim: Option<Claim>,
    pub(crate) waiting: Option<Waiting>,
    /// Who has the claim, or had the last one.
    pub(crate) runner: Option<String>,
    pub(crate) last_start: Option<SystemTime>,
    pub(crate) last_duration: Option<Duration>,
    pub(crate) last_outcome: Option<JobOutcome>,
    pub(crate) last_success: Option<SystemTime>,
    pub(crate) last_error: Option<String>,
    pub(crate) failures_in_a_row: u64,
    pub(crate) missed: u64,
    pub(crate) left_out: u64,
}

impl Record {
    pub(crate) fn new(now: SystemTime, jitter_seed: i64) -> Self {
        Self {
            revision: 0,
            registered_at: now,
            jitter_seed,
            settled_until: now,
            next_time: None,
            is_paused: false,
            requested_at: None,
            claim: None,
            waiting: None,
            runner: None,
            last_start: None,
            last_duration: None,
            last_outcome: None,
            last_success: None,
            last_error: None,
            failures_in_a_row: 0,
            missed: 0,
            left_out: 0,
        }
    }

    /// How long the job stands still because a clock was wrong, if one was.
    pub(crate) fn lead_over(&self, now: SystemTime) -> Option<Duration> {
        Some(between(now, self.settled_until)).filter(|&lead| lead > FAR_AHEAD)
    }

    /// The values are in the order of [`JobRow::INTEGERS`] and [`JobRow::TEXTS`].
    pub(crate) fn to_row(&self) -> JobRow {
        let attempt = |attempt: Option<Attempt>| {
            [
                attempt.map(|it| nanos(it.scheduled_for)),
                attempt.map(|it| it.number.into()),
                attempt.map(|it| it.missed.into()),
                attempt.map(|it| it.is_by_hand.into()),
            ]
        };
        let (claim, waiting) = (self.claim, self.waiting);
        let integers: [&[Option<i64>]; 8] = [
            &[nanos(self.registered_at), self.jitter_seed, nanos(self.settled_until)].map(Some),
            &[self.next_time.map(nanos), Some(self.is_paused.into()), self.requested_at.map(nanos)],
            &attempt(claim.map(|it| it.attempt)),
            &claim.map_or([None; 3], |it| {
                [it.process, nanos(it.since), nanos(it.lease_until)].map(Some)
            }),
            &attempt(waiting.map(|it| it.attempt)),
            &[waiting.map(|it| nanos(it.until)), self.last_start.map(nanos)],
            &[self.last_duration.map(|it| saturate(it.as_nanos())), self.last_success.map(nanos)],
            &[self.failures_in_a_row, self.missed, self.left_out].map(|n| Some(saturate(n.into()))),
        ];
        let outcome = self.last_outcome.map(|it| it.as_str().to_owned());
        let texts = vec![self.runner.clone(), outcome, self.last_error.clone()];
        JobRow { revision: self.revision, integers: integers.concat(), texts }
    }

    /// `None` if a value is missing or makes no sense.
    pub(crate) fn from_row(row: JobRow) -> Option<Self> {
        let (start, rest) = row.integers.split_first_chunk()?;
        let (claimed, rest) = rest.split_first_chunk::<4>()?;
        let (&[process, since, lease_until], rest) = rest.split_first_chunk()?;
        let (waiting, rest) = rest.split_first_chunk::<4>()?;
        let &[registered_at, jitter_seed, settled_until, next_time, paused, requested_at] = start;
        let &[until, last_start, duration, last_success, failures, missed, left_out] = rest else {
            return None;
        };
        let [runner, outcome, last_error] = row.texts.try_into().ok()?;

        let attempt = |&[scheduled_for, number, missed, by_hand]: &[Option<i64>; 4]| {
            Some(Attempt {
                scheduled_for: time(scheduled_for?),
                number: number?.try_into().ok()?,
                missed: missed?.try_into().ok()?,
                is_by_hand: by_hand? != 0,
            })
        };
        let claim = match claimed {
            [None, ..] => None,
            _ => Some(Claim {
                attempt: attempt(claimed)?,
                process: process?,
                since: time(since?),
                lease_until: time(lease_until?),
            }),
        };
        let waiting = match waiting {
            [None, ..] => None,
            _ => Some(Waiting { attempt: attempt(waiting)?, until: time(until?) }),
        };
        let count = |value: Option<i64>| u64::try_from(value?).ok();
        let is_stored = |it: &JobOutcome| Some(it.as_str()) == outcome.as_deref();
        Some(Self {
            revision: Some(row.revision).filter(|revision| (1..i64::MAX).contains(revision))?,
            registered_at: time(registered_at?),
            jitter_seed: jitter_seed?,
            settled_until: time(settled_until?),
            next_time: next_time.map(time),
            is_paused: paused? != 0,
            requested_at: requested_at.map(time),
            claim,
            waiting,
            runner,
            last_start: last_start.map(time),
            last_duration: count(duration).map(Duration::from_nanos),
            last_outcome: JobOutcome::ALL.into_iter().find(is_stored),
            last_success: last_success.map(time),
            last_error,
            failures_in_a_row: count(failures)?,
            missed: count(missed)?,
            left_out: count(left_out)?,
        })
    }
}

/// The first time that cannot be stored, in the year 2262. It stands for never.
pub(crate) fn never() -> SystemTime {
    time(i64::MAX)
}

pub(crate) fn after(time: SystemTime, delay: Duration) -> SystemTime {
    time.checked_add(delay).map_or_else(never, |sum| sum.min(never()))
}

/// Zero if `to` is the earlier one.
pub(crate) fn between(from: SystemTime, to: SystemTime) -> Duration {
    to.duration_since(from).unwrap_or_default()
}

pub(crate) fn nanos(time: SystemTime) -> i64 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(later) => saturate(later.as_nanos()),
        Err(earlier) => -saturate(earlier.duration().as_nanos()),
    }
}

pub(crate) fn time(nanos: i64) -> SystemTime {
    let distance = Duration::from_nanos(nanos.unsigned_abs());
    if nanos < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance }
}

pub(crate) fn saturate(number: u128) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
