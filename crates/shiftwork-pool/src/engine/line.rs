//! Answering those who stand in the line for room.
//!
//! The backlog moves a waiter's entry in as soon as it has a place or a worker. So nobody races
//! for room, only the waiter that got it is woken, and one that does not listen holds up nobody.

use std::io;
use std::sync::Arc;

use shiftwork_backlog::{Notice, Removed};
use shiftwork_task::{DropReason, RejectReason, Rejected};

use super::Locked;
use super::errand::Errand;
use crate::engine::answer::Answer;
use crate::entry::custom_queue::NotQueued;
use crate::entry::{PoolEntry, Stamp, Tasks};

impl Locked<'_> {
    /// Turns what the backlog has to tell into errands.
    #[inline(never)]
    pub(super) fn heed(&mut self, notice: Notice<Tasks>) {
        match notice {
            Notice::Admitted(answer) => self.accept_waiter(answer),
            Notice::Refused(waiter, NotQueued::Refused(reason)) => {
                self.refuse_waiter(*waiter, reason, None);
            }
            Notice::Refused(waiter, NotQueued::Panicked(panic)) => {
                self.errands.push(Errand::Report(panic));
                self.drop_removed(*waiter, DropReason::Discarded);
            }
            Notice::Call(helper) => self.errands.push(Errand::Wake(helper)),
            Notice::Spare(spare) => self.errands.push(Errand::DropSpare(spare)),
        }
    }

    pub(super) fn accept_waiter(&mut self, answer: Arc<Answer>) {
        self.state.ledger.accept();
        self.answer_later(answer, Ok(()));
    }

    pub(super) fn refuse_waiters(
        &mut self,
        is_refused: impl Fn(&Stamp) -> bool,
        reason: RejectReason,
        cause: Option<&io::Error>,
    ) {
        for waiter in self.backlog().remove_waiters(|stamp, _| is_refused(stamp)) {
            self.refuse_waiter(waiter, reason, cause);
        }
    }

    pub(super) fn refuse_waiter(
        &mut self,
        Removed { entry, waiter }: Removed<Tasks>,
        reason: RejectReason,
        cause: Option<&io::Error>,
    ) {
        let answer = waiter.expect("it stood in the line");
        let job = if answer.takes_job_back {
            // The waiter still holds the entry's lane, so no key is dropped here.
            Some(entry.into_job())
        } else {
            self.drop_unaccepted(entry, DropReason::Rejected(reason));
            None
        };
        let rejected = match cause {
            Some(cause) => Rejected::no_thread(job, io::Error::from(cause.kind())),
            None => Rejected::new(job, reason),
        };
        self.answer_later(answer, Err(rejected));
    }
}
