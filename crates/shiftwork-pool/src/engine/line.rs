//! The line for room. Whoever frees a place moves the first waiter's entry into it.
//!
//! So nobody races for room, only the waiter that got it is woken, and one that
//! does not listen holds up nobody.

use std::io;

use shiftwork_task::{DropReason, RejectReason, Rejected};

use super::Locked;
use super::errand::Errand;
use crate::backlog::{NodeId, NotQueued, Removed};
use crate::entry::Stamp;
use crate::rules::Admission;

impl Locked<'_> {
    pub(super) fn serve_line(&mut self) {
        while let Some((node, admission)) = self.next_to_serve() {
            let Removed { entry, waiter } = self.sorted().serve(node);
            let reservation = self.accept(entry, admission);
            self.answer_later(waiter.flatten(), Ok(()));
            self.errands
                .extend(reservation.map(|it| Errand::StartThreads(vec![it.keeping_its_entry()])));
        }
        if self.sorted().custom.as_mut().is_some_and(|it| std::mem::take(&mut it.has_shrunk)) {
            self.serve_custom_queue();
        }
    }

    /// Serves those for whom the worker that has just come free is the only room.
    pub(super) fn serve_line_before_queue(&mut self) {
        // With only entries above capacity, this worker's place is a waiter's.
        if self.sorted().surplus > 0 {
            self.serve_line();
        }
        if self.sorted().promised < self.state.crew.free
            && let Some(node) = self.sorted().waiter_to_start()
        {
            let Removed { entry, waiter } = self.sorted().serve(node);
            self.state.submitted += 1;
            self.backlog().push_promised(entry, 0);
            self.answer_later(waiter.flatten(), Ok(()));
        }
    }

    fn next_to_serve(&self) -> Option<(NodeId, Admission)> {
        let (sorted, mut load) = (&self.front.outbox.sorted, self.load());
        // Or a task that keeps resubmitting itself would keep the line out for good.
        let surplus_that_could_start = sorted.surplus.saturating_sub(load.held);
        load.held = load.held.saturating_sub(sorted.surplus);
        load.pending -= surplus_that_could_start;

        let may_grow = self.state.starts.may_try_unasked();
        let admission = |node| (node, self.admission(&sorted.nodes[node].stamp, load, may_grow));
        sorted.first_waiters().map(admission).find(|&(_, place)| place != Admission::Nowhere)
    }

    /// Only the queue knows what fits, so every waiter's job is tried.
    fn serve_custom_queue(&mut self) {
        let mut next = self.sorted().waiter_after(None);
        while let Some(node) = next {
            let sorted = self.sorted();
            next = sorted.waiter_after(Some(node));
            let (Some(custom), Some(job)) = (&mut sorted.custom, sorted.nodes[node].job()) else {
                return;
            };
            match custom.push(&sorted.nodes, job) {
                Ok(()) => {
                    let Removed { entry, waiter } = sorted.serve(node);
                    sorted.enqueue(entry);
                    self.state.submitted += 1;
                    self.answer_later(waiter.flatten(), Ok(()));
                }
                Err(NotQueued::Refused(RejectReason::Full))
                    if custom.is_at_capacity(sorted.queued) =>
                {
                    return;
                }
                Err(NotQueued::Refused(RejectReason::Full)) => {}
                Err(NotQueued::Refused(reason)) => self.refuse_waiter(node, reason, None),
                Err(NotQueued::Panicked(panic)) => {
                    let removed = sorted.remove(node);
                    self.errands.push(Errand::Report(panic));
                    self.drop_removed(removed, DropReason::Discarded);
                }
            }
        }
    }

    pub(super) fn refuse_waiters(
        &mut self,
        is_refused: impl Fn(&Stamp) -> bool,
        reason: RejectReason,
        cause: Option<&io::Error>,
    ) {
        for node in self.sorted().all_waiters() {
            if is_refused(&self.sorted().nodes[node].stamp) {
                self.refuse_waiter(node, reason, cause);
            }
        }
    }

    pub(super) fn refuse_waiter(
        &mut self,
        node: NodeId,
        reason: RejectReason,
        cause: Option<&io::Error>,
    ) {
        let Removed { entry, waiter } = self.sorted().remove(node);
        let answer = waiter.flatten();
        let job = if answer.as_ref().is_some_and(|it| it.takes_job_back) {
            // The waiter still holds the entry's lane, so no key is dropped here.
            Some(entry.into_job())
        } else {
            self.state.submitted += 1;
            self.drop_later(entry, DropReason::Rejected(reason));
            None
        };
        let rejected = match cause {
            Some(cause) => Rejected::no_thread(job, io::Error::from(cause.kind())),
            None => Rejected::new(job, reason),
        };
        self.answer_later(answer, Err(rejected));
    }
}
