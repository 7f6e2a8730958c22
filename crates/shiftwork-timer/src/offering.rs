//! Handing due runs to an executor.
//!
//! The executor gets only a ticket. The closure stays on the agenda until a
//! worker redeems that, so until then a task can still be cancelled, reset or
//! handed back, and a ticket that is refused or evicted loses nothing.
//! Checked by `cancel_racing_a_ticket_wins_or_lets_it_run`.

use std::sync::Arc;
use std::task::{Wake, Waker};

use shiftwork_delay_heap::Key;
use shiftwork_sync::MutexGuard;
use shiftwork_task::internal::{Dispatch, contain_and_report, wake_when_announced};
use shiftwork_task::{DropReason, Executor, Job, RejectReason};

use crate::shared::{Shared, State};
use crate::thread::ThreadId;

impl Shared {
    pub(crate) fn offer(
        self: &Arc<Self>,
        state: MutexGuard<'_, State>,
        key: Key,
        executor: &dyn Executor,
    ) {
        self.change_locked(state, |state| state.agenda.offer(key));
        let report = self.reporter();
        contain_and_report(&report, || {
            if let Err(rejected) = executor.offer(self.ticket(key)) {
                let reason = DropReason::Rejected(rejected.reason());
                rejected.into_inner().discard(reason, &report).announce(&report);
            }
        });
    }

    fn ticket(self: &Arc<Self>, key: Key) -> Job {
        let ticket = Job::with_fallback(
            Arc::clone(self),
            move |timer| timer.with_ticket(|| timer.redeem(key)),
            move |timer, reason| timer.with_ticket(|| timer.take_back(key, reason)),
        );
        if self.clock.is_manual() {
            wake_when_announced(&ticket, &Waker::from(Arc::new(Release(Arc::clone(self)))));
        }
        ticket
    }

    /// Holds a manual clock until the executor has let go of the ticket.
    /// Otherwise the next run could find the worker still busy, but only sometimes.
    fn with_ticket(&self, act: impl FnOnce()) {
        if self.clock.is_manual() {
            self.state.lock().tickets_in_hand += 1;
        }
        self.clock.awaited(act);
    }

    fn redeem(&self, key: Key) {
        let state = self.state.lock();
        if state.agenda.is_offered(key) {
            self.fire(state, key, ThreadId::current());
        }
    }

    fn take_back(&self, key: Key, reason: DropReason) {
        match reason {
            DropReason::ShutDown | DropReason::Rejected(RejectReason::ShutDown) => {
                self.give_up(key, DropReason::ShutDown);
            }
            DropReason::Rejected(RejectReason::TooLarge) => self.give_up(key, reason),
            _ => {
                if let Some(pause) = self.change(|state| state.agenda.defer(key, self.clock.now()))
                {
                    self.monitor.run_deferred(reason, pause);
                }
            }
        }
    }

    /// Ends a task that the executor will never run.
    fn give_up(&self, key: Key, reason: DropReason) {
        let work = self
            .change(|State { agenda, .. }| agenda.is_offered(key).then(|| agenda.discard(key))?);
        if let Some(work) = work {
            self.monitor.task_given_up(reason);
            work.discard(reason, self);
        }
    }
}

/// Ends the hold of [`Shared::with_ticket`].
struct Release(Arc<Shared>);

impl Wake for Release {
    fn wake(self: Arc<Self>) {
        self.0.change(|state| state.tickets_in_hand -= 1);
    }
}
