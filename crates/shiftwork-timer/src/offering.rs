//! Handing due runs to an executor.
//!
//! The executor gets only a ticket. The closure stays on the agenda until a
//! worker redeems that, so until then a task can still be cancelled, reset or
//! handed back, and a ticket that is refused or evicted loses nothing.
//! Checked by `cancel_racing_a_ticket_wins_or_lets_it_run`.
//!
//! A manual clock stands still until the executor has let go of every ticket.
//! Whether the timer's own runs crowd out the next one is still a race, so a pause
//! ends early once they are over, and that race cannot change when anything runs.
//! Checked by `runs_that_crowd_each_other_out_keep_their_time`.

use std::sync::Arc;

use shiftwork_delay_heap::Key;
use shiftwork_sync::MutexGuard;
use shiftwork_task::internal::{Dispatch, contain_and_report};
use shiftwork_task::{DropReason, Executor, Job, RejectReason};

use crate::agenda::Ticket;
use crate::engine::{Engine, State};
use crate::thread::ThreadId;

impl Engine {
    pub(crate) fn offer(
        self: &Arc<Self>,
        state: MutexGuard<'_, State>,
        key: Key,
        executor: &dyn Executor,
    ) {
        let ticket = self.change_locked(state, |state| state.agenda.offer(key));
        let report = self.reporter();
        contain_and_report(&report, || {
            if let Err(rejected) = executor.offer(self.job_for(ticket)) {
                let reason = DropReason::Rejected(rejected.reason());
                rejected.into_inner().discard(reason, &report).announce(&report);
            }
        });
    }

    fn job_for(self: &Arc<Self>, ticket: Ticket) -> Job {
        let job = Job::with_fallback(
            Arc::clone(self),
            move |timer| timer.with_ticket(|| timer.redeem(ticket)),
            move |timer, reason| timer.with_ticket(|| timer.take_back(ticket, reason)),
        );
        self.state.lock().agenda.set_carrier(ticket.key, job.task());
        if let Some(carrier) = job.task().filter(|_| self.clock.is_manual()) {
            let timer = Arc::clone(self);
            carrier.after_end(move || timer.change(State::release_ticket));
        }
        job
    }

    /// Holds a manual clock until the executor has let go of the ticket.
    /// Otherwise the next run could find the worker still busy, but only sometimes.
    fn with_ticket(&self, act: impl FnOnce()) {
        if self.clock.is_manual() {
            self.state.lock().tickets_in_hand += 1;
        }
        self.clock.awaited(act);
    }

    fn redeem(&self, ticket: Ticket) {
        let state = self.state.lock();
        if state.agenda.honours(ticket) {
            self.fire(state, ticket.key, ThreadId::current());
        }
    }

    fn take_back(&self, ticket: Ticket, reason: DropReason) {
        let state = self.state.lock();
        if !state.agenda.honours(ticket) {
            return;
        }
        match reason {
            DropReason::ShutDown | DropReason::Rejected(RejectReason::ShutDown) => {
                self.give_up(state, ticket.key, DropReason::ShutDown);
            }
            DropReason::Rejected(RejectReason::TooLarge) => self.give_up(state, ticket.key, reason),
            _ => {
                let now = self.clock.now();
                let pause = self.change_locked(state, |state| state.agenda.defer(ticket.key, now));
                self.observers.run_deferred(reason, pause);
            }
        }
    }

    /// Ends a task that the executor will never run.
    fn give_up(&self, state: MutexGuard<'_, State>, key: Key, reason: DropReason) {
        if let Some(work) = self.change_locked(state, |state| state.agenda.abandon(key)) {
            self.observers.task_given_up(reason);
            work.discard(reason, self);
        }
    }
}

impl State {
    /// Ends the hold of [`Engine::with_ticket`].
    fn release_ticket(&mut self) {
        self.tickets_in_hand -= 1;
        let fired = self.agenda.totals.fired;
        if !self.is_under_way() && self.fired_at_lull < fired {
            self.fired_at_lull = fired;
            self.agenda.end_pause();
        }
    }
}
