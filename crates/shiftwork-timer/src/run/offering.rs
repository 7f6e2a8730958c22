//! Handing due runs to an executor.
//!
//! The executor gets only a carrier, which holds a ticket. The closure stays on the agenda until
//! a worker redeems that, so until then a task can still be cancelled, moved or handed back, and a
//! carrier that is refused or evicted loses nothing.
//! Checked by `cancel_racing_a_ticket_wins_or_lets_it_run`.
//!
//! Whoever takes an offer back withdraws its carrier, which frees its place in a pool. If that may
//! have overtaken the carrier on its way, the timer's thread does it again after the offer.
//! Checked by `a_cancel_that_overtakes_its_carrier_still_frees_the_place` and
//! `a_shutdown_that_overtakes_a_carrier_still_frees_the_place`.
//!
//! A full executor may keep a carrier in its line, and calls the waker once it has left that.
//! Timer thread: under the lock, forget earlier calls; offer; if the answer is `Pending`, then
//!               under the lock hold back all other runs, unless the waker has been called.
//! Waker:        under the lock, note the call, which lets the other runs go.
//! Checked by `a_run_that_leaves_the_line_lets_the_next_one_be_offered`.
//!
//! A manual clock stands still until the executor has let go of every carrier that it accepted.
//! Without a line, whether the timer's own runs crowd out the next one is still a race. So a
//! back-off ends early once they are over, and that race cannot change when anything runs.
//! Checked by `runs_that_crowd_each_other_out_keep_their_time`.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use shiftwork_sync::Tick;
use shiftwork_task::internal::{Dispatch, Draft, Work, contain};
use shiftwork_task::{DropReason, Executor, Job, RejectReason, TaskInfo};

use crate::agenda::{Carrier, Ticket};
use crate::engine::{Change, Engine, State};
use crate::run::firing::fire;
use crate::run::thread_id::ThreadId;

/// The most runs that are taken off the agenda under one lock.
const LARGEST_BATCH: usize = 64;

/// The timer's thread's end of the way to the executor.
pub(crate) struct Feeder<'a> {
    executor: &'a dyn Executor,
    way_back: Arc<WayBack>,
    left_line: Waker,
    /// It grows only while the executor has room, since the rest of a batch is wasted otherwise.
    batch_size: usize,
    due: Vec<(Ticket, TaskInfo)>,
    carriers: Vec<(Ticket, Job)>,
}

/// How carriers and the line reach the timer. Its own count keeps them off that of the handles.
struct WayBack(Arc<Engine>);

impl<'a> Feeder<'a> {
    pub(crate) fn new(engine: &Arc<Engine>, executor: &'a dyn Executor) -> Self {
        let way_back = Arc::new(WayBack(Arc::clone(engine)));
        let left_line = Waker::from(Arc::clone(&way_back));
        Self { executor, way_back, left_line, batch_size: 1, due: Vec::new(), carriers: Vec::new() }
    }

    /// Offers the next few runs that are due by `now`, in order.
    pub(crate) fn offer_due(&mut self, engine: &Engine, mut change: Change<'_>, now: Tick) {
        while self.due.len() < self.batch_size.min(LARGEST_BATCH)
            && let Some(key) = change.agenda.peek_due(now)
        {
            self.due.extend(change.agenda.offer(key));
        }
        change.commit();

        let carry = |(ticket, info)| (ticket, self.way_back.carrier(ticket, info));
        self.carriers.extend(self.due.drain(..).map(carry));
        let mut state = engine.state.lock();
        let is_void = |(ticket, job): &mut (Ticket, Job)| {
            !state.agenda.offers.set_carrier(*ticket, job.task())
        };
        let void = Vec::from_iter(self.carriers.extract_if(.., is_void));
        drop(state);
        drop(void);

        let size = self.carriers.len();
        let mut carriers = self.carriers.drain(..);
        let no_room = carriers.find_map(|(ticket, job)| {
            let answer = offer(engine, self.executor, job, &self.left_line);
            (answer != Poll::Ready(true)).then_some((ticket, answer))
        });
        self.batch_size = if no_room.is_some() { 1 } else { self.batch_size.max(2 * size) };

        let mut change = engine.begin();
        let taken_back = change.agenda.offers.all_delivered();
        for (unoffered, _) in carriers.as_slice() {
            if change.agenda.offers.honours(*unoffered) {
                change.agenda.recall(unoffered.key);
            }
        }
        let mut in_line = None;
        if let Some((ticket, Poll::Pending)) = no_room {
            change.agenda.defer_in_line(ticket);
            in_line = Some(change.agenda.name_of(ticket.key));
        }
        change.commit();
        taken_back.into_iter().for_each(Carrier::withdraw);
        in_line.inspect(|name| engine.observers.run_waits_in_line(name.as_deref()));
    }
}

/// Says whether the executor had room.
fn offer(engine: &Engine, executor: &dyn Executor, job: Job, left_line: &Waker) -> Poll<bool> {
    let report = engine.reporter();
    let answer = contain(|| executor.offer_in_turn(job, left_line));
    match answer {
        Ok(Poll::Ready(Ok(()))) => return Poll::Ready(true),
        Ok(Poll::Pending) => return Poll::Pending,
        Ok(Poll::Ready(Err(rejected))) => {
            let reason = DropReason::Rejected(rejected.reason());
            rejected.into_inner().discard(reason, &report).announce(&report);
        }
        Err(panic) => report(panic),
    }
    Poll::Ready(false)
}

impl WayBack {
    fn carrier(self: &Arc<Self>, ticket: Ticket, info: TaskInfo) -> Job {
        let job =
            Draft::carrier(CarriedRun { way_back: Arc::clone(self), ticket }, info).into_job();
        if let Some(carrier) = job.task().filter(|_| self.0.clock.is_manual()) {
            let engine = Arc::clone(&self.0);
            carrier.after_end(move || engine.change(release_carrier));
        }
        job
    }
}

impl Wake for WayBack {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.change(|state| state.agenda.offers.leave_line());
    }
}

/// What a carrier does.
struct CarriedRun {
    way_back: Arc<WayBack>,
    ticket: Ticket,
}

impl CarriedRun {
    /// Calls `act` unless the ticket is void. A manual clock is held until the executor has let go
    /// of the carrier: otherwise the next run could find the worker still busy, but only sometimes.
    fn redeem(&self, act: impl for<'a> FnOnce(&'a Engine, Change<'a>)) {
        let engine = &*self.way_back.0;
        let mut change = engine.begin();
        change.carriers_in_hand += usize::from(engine.clock.is_manual());
        if change.agenda.offers.honours(self.ticket) {
            engine.clock.awaited(|| act(engine, change));
        } else {
            change.commit();
        }
    }
}

impl Work for CarriedRun {
    type Output = ();

    fn run(self) {
        self.redeem(|engine, change| {
            fire(engine, change, self.ticket.key, ThreadId::current()).commit();
        });
    }

    fn discard(self, reason: DropReason) {
        self.redeem(|engine, change| carrier_was_dropped(engine, change, self.ticket, reason));
    }
}

fn carrier_was_dropped(
    engine: &Engine,
    mut change: Change<'_>,
    ticket: Ticket,
    reason: DropReason,
) {
    let name = change.agenda.name_of(ticket.key);
    let final_reason = match reason {
        DropReason::ShutDown | DropReason::Rejected(RejectReason::ShutDown) => DropReason::ShutDown,
        DropReason::Rejected(RejectReason::TooLarge) => reason,
        _ => {
            change.agenda.defer(ticket);
            // After an eviction the executor is full, and will say whether it has a line.
            let back_off = match reason {
                DropReason::Evicted => Duration::ZERO,
                _ => change.agenda.offers.back_off(engine.clock.now()),
            };
            change.commit();
            return engine.observers.run_deferred(name.as_deref(), reason, back_off);
        }
    };
    let removed = change.agenda.abandon(ticket.key);
    change.commit();
    engine.observers.task_given_up(name.as_deref(), final_reason);
    if let Some(action) = removed.and_then(|removed| removed.action) {
        action.discard(final_reason, &engine.reporter());
    }
}

/// Ends the hold of [`CarriedRun::redeem`].
fn release_carrier(state: &mut State) {
    state.carriers_in_hand -= 1;
    let fired = state.agenda.totals.fired;
    if !state.is_under_way() && state.fired_at_lull < fired {
        state.fired_at_lull = fired;
        state.agenda.offers.end_back_off();
    }
}
