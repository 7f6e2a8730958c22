//! Every decision about a job, as a plain function of its record and the time.
//!
//! A function here changes the record, and says what follows. The caller acts on that only once the
//! store has taken the change, which it does only if nobody else's came first. So all processes
//! together change a record one step at a time, and no time is claimed twice, because claiming it
//! moves `settled_until` past it. Checked by `simulation`.

#[cfg(test)]
mod simulation;

use std::mem;
use std::time::{Duration, SystemTime};

use crate::error::storable;
use crate::plan::{MOST_MISSED, Plan, Position, random_part};
use crate::record::{Attempt, Claim, JobOutcome, Record, Waiting, after, between, never};

/// A run that is no later than this is on time.
const PUNCTUAL: Duration = Duration::from_secs(1);

/// How long an attempt waits after a process could not start it, since that one may ask again.
const AFTER_GIVING_BACK: Duration = Duration::from_secs(5);

/// One [`Jobs`](crate::Jobs), among all that share a store.
pub(crate) struct Process {
    pub(crate) id: i64,
    pub(crate) name: String,
    pub(crate) lease: Duration,
}

/// Which runs a process takes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Takes {
    All,
    /// It is shutting down, and owes a `run_now`.
    Requested,
    Nothing,
}

/// How a claim came to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Ran(Ran),
    /// The executor got to it too late.
    LeftOut,
    NeverStarted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ran {
    pub(crate) started: SystemTime,
    pub(crate) ended: SystemTime,
    pub(crate) duration: Option<Duration>,
    pub(crate) outcome: JobOutcome,
    pub(crate) error: Option<String>,
}

/// What a process does about a job that it is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// It has the claim, and starts the attempt unless the wall clock is past `start_by`.
    Start { attempt: Attempt, start_by: SystemTime },
    /// It has counted another's attempt as failed, and looks again.
    Expired(Attempt),
    /// It has left out a run or put one off, and looks again.
    Again,
    /// It looks again at `until`, or when the lease that another has is over.
    Wait { until: Option<SystemTime>, lease_left: Option<Duration> },
}

/// One process's look at one job, at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) process: &'a Process,
    /// The process's wall clock, which schedules go by.
    pub(crate) now: SystemTime,
    /// The store's clock, which leases go by.
    pub(crate) store_now: SystemTime,
}

/// What an operator and a deployment do.
impl Rules<'_> {
    /// Has this schedule take over from whichever the record was made by. It starts from now, or
    /// from the time that the old one owes, so that a change neither makes up a run nor loses one.
    pub(crate) fn register(self, record: &mut Record) {
        if self.plan.time_after(record.settled_until) == record.next_time {
            return;
        }
        let Some(owed) = record.next_time.filter(|&time| time <= self.now) else {
            return self.settle(record, self.now);
        };
        // Windows has no shorter step.
        self.settle(record, owed - Duration::from_nanos(100));
        if record.next_time.is_some_and(|first| first > self.now) {
            self.settle(record, self.now);
            let attempt = Attempt { scheduled_for: owed, number: 1, missed: 0, is_by_hand: false };
            if !record.is_paused {
                record.waiting = Some(Waiting { attempt, until: self.plan.due(record, owed) });
            }
        }
    }

    pub(crate) fn request(self, record: &mut Record) {
        record.requested_at.get_or_insert(self.now);
    }

    /// A time that is due already is set aside, since a resume passes over all that are not.
    pub(crate) fn pause(self, record: &mut Record) {
        if !mem::replace(&mut record.is_paused, true)
            && let Position { latest: Some(time), missed, .. } =
                self.plan.position(record, self.now)
        {
            let attempt = self.first_attempt(record, time, missed);
            record.waiting = Some(Waiting { attempt, until: self.now });
        }
    }

    pub(crate) fn resume(self, record: &mut Record) {
        if mem::take(&mut record.is_paused)
            && let Some(passed) = self.plan.position(record, self.now).latest
        {
            self.settle(record, passed);
            record.waiting.take_if(|it| it.attempt.number > 1);
        }
    }

    pub(crate) fn next_run(self, record: &Record) -> Option<SystemTime> {
        let Position { latest, next_due, .. } = self.plan.position(record, self.now);
        let scheduled = latest.map(|time| self.plan.due(record, time)).or(next_due);
        let planned = earlier(scheduled, record.waiting.map(|it| it.until));
        earlier(record.requested_at, planned.filter(|_| !record.is_paused))
    }

    /// Settles `time`, which `skipped` others came before. Whatever waits gives way to it, and is
    /// one more missed time if it never had an attempt.
    fn first_attempt(self, record: &mut Record, time: SystemTime, skipped: u32) -> Attempt {
        let unrun = record.waiting.take().map(|it| it.attempt).filter(|it| it.number == 1);
        let newly_missed = skipped + u32::from(unrun.is_some());
        let missed = newly_missed.saturating_add(unrun.map_or(0, |it| it.missed)).min(MOST_MISSED);
        record.missed += u64::from(newly_missed);
        self.settle(record, time);
        Attempt { scheduled_for: time, number: 1, missed, is_by_hand: false }
    }

    fn settle(self, record: &mut Record, time: SystemTime) {
        record.settled_until = record.settled_until.max(time);
        record.next_time = self.plan.time_after(record.settled_until);
    }
}

/// What a process does while it has no run of the job.
impl Rules<'_> {
    pub(crate) fn step(self, record: &mut Record, takes: Takes) -> Step {
        let position = self.plan.position(record, self.now);
        if let Some(claim) = record.claim {
            return self.look_at_claim(record, claim, position.next_due);
        }
        let follows_schedule = takes == Takes::All && !record.is_paused;
        let latest = position.latest.filter(|_| follows_schedule);

        // The older of the two goes first, so that neither kind starves the other.
        let is_first = |at: &mut SystemTime| {
            takes != Takes::Nothing && latest.is_none_or(|time| *at < self.plan.due(record, time))
        };
        if let Some(scheduled_for) = { record.requested_at }.take_if(is_first) {
            record.requested_at = None;
            let attempt = Attempt { scheduled_for, number: 1, missed: 0, is_by_hand: true };
            return self.claim(record, attempt);
        }
        if let Some(time) = latest {
            return self.take_on(record, time, &position);
        }
        match record.waiting.filter(|_| follows_schedule) {
            Some(Waiting { attempt, until }) if until <= self.now => {
                record.waiting = None;
                self.claim(record, attempt)
            }
            waiting => {
                let until = earlier(position.next_due, waiting.map(|it| it.until));
                Step::Wait { until, lease_left: None }
            }
        }
    }

    fn look_at_claim(self, record: &mut Record, claim: Claim, next: Option<SystemTime>) -> Step {
        if claim.process == self.process.id {
            // The store took our claim, and its answer was lost.
            record.claim = None;
            return self.claim(record, claim.attempt);
        }
        let lease_left = between(self.store_now, claim.lease_until);
        if !lease_left.is_zero() {
            // Its holder may finish and leave well before the lease is over.
            return Step::Wait { until: next, lease_left: Some(lease_left) };
        }
        let runner = record.runner.as_deref().unwrap_or_default();
        let ran = Ran {
            started: claim.since,
            ended: self.now,
            duration: None,
            outcome: JobOutcome::Lost,
            error: Some(format!("the lease of {runner} ran out")),
        };
        self.close(record, claim.attempt, &Ending::Ran(ran));
        Step::Expired(claim.attempt)
    }

    fn take_on(self, record: &mut Record, time: SystemTime, position: &Position) -> Step {
        let attempt = self.first_attempt(record, time, position.missed);

        // After a restart all jobs are overdue at once, so each takes its jitter again. That must
        // not cost the run, by reaching its deadline or the next time.
        let lateness = between(self.plan.due(record, time), self.now);
        let last_chance =
            self.start_by(record, attempt).min(position.next_due.unwrap_or_else(never));
        let window = self.plan.jitter.min(lateness).min(between(self.now, last_chance) / 2);
        if lateness <= PUNCTUAL || window.is_zero() {
            return self.claim(record, attempt);
        }
        let until = after(self.now, random_part(record, time, window));
        record.waiting = Some(Waiting { attempt, until });
        Step::Again
    }

    fn claim(self, record: &mut Record, attempt: Attempt) -> Step {
        let start_by = self.start_by(record, attempt);
        if self.now > start_by {
            record.left_out += 1;
            return Step::Again;
        }
        let (process, lease_until) = (self.process.id, self.lease_until());
        record.claim = Some(Claim { attempt, process, since: self.now, lease_until });
        record.runner = Some(self.process.name.clone());
        Step::Start { attempt, start_by }
    }

    fn start_by(self, record: &Record, attempt: Attempt) -> SystemTime {
        if attempt.is_by_hand || attempt.number > 1 {
            return never();
        }
        after(self.plan.due(record, attempt.scheduled_for), self.plan.start_within)
    }

    fn lease_until(self) -> SystemTime {
        after(self.store_now, self.process.lease)
    }
}

/// What a process does with its claim. Both say whether it still had that, and else change nothing.
/// A lease that is over stays good until somebody acts on that.
impl Rules<'_> {
    pub(crate) fn renew(self, record: &mut Record) -> bool {
        let own = record.claim.as_mut().filter(|claim| claim.process == self.process.id);
        own.map(|claim| claim.lease_until = self.lease_until()).is_some()
    }

    pub(crate) fn finish(self, record: &mut Record, ending: &Ending) -> bool {
        let Some(claim) = record.claim.filter(|claim| claim.process == self.process.id) else {
            return false;
        };
        self.close(record, claim.attempt, ending);
        true
    }

    fn close(self, record: &mut Record, attempt: Attempt, ending: &Ending) {
        record.claim = None;
        let again = match ending {
            Ending::Ran(ran) => self.count(record, attempt, ran),
            Ending::LeftOut => {
                record.left_out += 1;
                None
            }
            Ending::NeverStarted => {
                Some(Waiting { attempt, until: after(self.now, AFTER_GIVING_BACK) })
            }
        };
        // A run by hand, or one that saw a pause, can find another waiting, which stands in for both.
        record.waiting = record.waiting.or(again);
    }

    /// Returns the retry, if there is to be one.
    fn count(self, record: &mut Record, attempt: Attempt, ran: &Ran) -> Option<Waiting> {
        record.last_start = Some(ran.started);
        record.last_duration = ran.duration;
        record.last_outcome = Some(ran.outcome);
        if ran.outcome == JobOutcome::Succeeded {
            record.last_success = Some(ran.ended);
            record.failures_in_a_row = 0;
            return None;
        }
        record.last_error = ran.error.as_deref().map(storable);
        record.failures_in_a_row += 1;

        let until = after(ran.ended, self.plan.retry.delay_after(attempt.number)?);
        let next = self.plan.time_after(record.settled_until);
        let gives_way_at = next.map_or_else(never, |time| self.plan.due(record, time));
        let attempt = Attempt { number: attempt.number.checked_add(1)?, ..attempt };
        (until < gives_way_at).then_some(Waiting { attempt, until })
    }
}

fn earlier(one: Option<SystemTime>, other: Option<SystemTime>) -> Option<SystemTime> {
    one.into_iter().chain(other).min()
}
