//! Which jobs have waited too long: start deadlines and shedding.

use shiftwork_sync::{Clock, Tick};
use shiftwork_task::internal::{Dispatch, Label};
use shiftwork_task::{DropReason, Job};

use crate::shedding::Shedder;

/// Judges jobs by their time in the queue.
pub(crate) struct Staleness {
    clock: Clock,
    shedder: Option<Shedder>,
}

impl Staleness {
    pub(crate) fn new(clock: Clock, shedder: Option<Shedder>) -> Self {
        Self { clock, shedder }
    }

    /// Why `job`, which is about to start, should be dropped instead.
    #[inline]
    pub(super) fn at_start(&mut self, job: &Job) -> Option<DropReason> {
        let label = self.label_if_mortal(job)?;
        let now = self.clock.now();
        if let Some(shedder) = &mut self.shedder {
            shedder.observe(now.since(label.submitted_at?), now);
        }
        self.judge(label, now)
    }

    /// Why `job`, which is still queued, should be dropped.
    pub(super) fn in_queue(&self, job: &Job) -> Option<DropReason> {
        self.judge(self.label_if_mortal(job)?, self.clock.now())
    }

    pub(super) fn now(&self) -> Tick {
        self.clock.now()
    }

    #[inline]
    fn label_if_mortal<'a>(&self, job: &'a Job) -> Option<&'a Label> {
        let label = job.label()?;
        (label.expires_at != Tick::NEVER || self.shedder.is_some()).then_some(label)
    }

    fn judge(&self, label: &Label, now: Tick) -> Option<DropReason> {
        if now >= label.expires_at {
            return Some(DropReason::Expired);
        }
        let wait = now.since(label.submitted_at?);
        self.shedder.as_ref()?.sheds(wait, now).then_some(DropReason::Shed)
    }
}

/// Knows when searching a whole queue for expired jobs could find any that
/// looking at its head would miss.
pub(super) struct Stragglers {
    /// The latest deadline queued so far. A job with an earlier one is a straggler.
    latest: Tick,
    pub(super) first_expiry: Tick,
    /// The number of the arrival after the last one noted.
    next_arrival: u64,
}

impl Stragglers {
    pub(super) const NONE: Self =
        Self { latest: Tick::ZERO, first_expiry: Tick::NEVER, next_arrival: 0 };

    /// For a queue whose head cannot be looked at.
    pub(super) const ALL: Self = Self { latest: Tick::NEVER, ..Self::NONE };

    pub(super) fn resuming_at(self, next_arrival: u64) -> Self {
        Self { next_arrival, ..self }
    }

    /// Jobs without a deadline skip this call, which keeps them cheap. So a gap
    /// in the numbers means that one of them is ahead.
    pub(super) fn note_arrival(&mut self, number: u64, expires_at: Tick) {
        if std::mem::replace(&mut self.next_arrival, number + 1) != number {
            self.latest = Tick::NEVER;
        }
        self.note(expires_at);
    }

    pub(super) fn note(&mut self, expires_at: Tick) {
        if expires_at < self.latest {
            self.first_expiry = self.first_expiry.min(expires_at);
        } else {
            self.latest = expires_at;
        }
    }
}

#[inline]
pub(super) fn expiry(job: &Job) -> Tick {
    job.label().map_or(Tick::NEVER, |label| label.expires_at)
}
