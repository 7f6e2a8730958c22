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
//! A full executor may keep a carrier in its line, and calls the waker once it has left that. Only a
//! manual clock needs to know, since it does not wait for a run in the line.
//! Timer thread: offer; if the answer is `Pending`, then under the lock count the run as in the
//!               line, unless its waker has been called.
//! Waker:        under the lock, note the call.
//! Checked by `a_manual_clock_waits_for_a_run_that_has_left_the_line`.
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

use crate::agenda::{Carrier, Keep, Ticket};
use crate::engine::{Change, Engine, State};
use crate::run::firing::fire;
use crate::run::streak;
use crate::run::thread_id::ThreadId;

/// The most runs that are taken off the agenda under one lock.
const LARGEST_BATCH: usize = 64;

/// The timer's thread's end of the way to the executor.
pub(crate) struct Feeder {
    way_back: Arc<WayBack>,
    /// It grows only while the executor refuses nothing, since the rest of a batch is wasted then.
    batch_size: usize,
    due: Vec<(Ticket, TaskInfo)>,
    carriers: Vec<(Ticket, Job)>,
    in_line: Vec<Ticket>,
}

/// How carriers reach the timer. Were each to clone the engine's `Arc`, the workers would contend
/// for its count with every thread that schedules.
struct WayBack(Arc<Engine>);

impl Feeder {
    pub(crate) fn new(engine: &Arc<Engine>) -> Self {
        let (due, carriers, in_line) = Default::default();
        Self {
            way_back: Arc::new(WayBack(Arc::clone(engine))),
            batch_size: 1,
            due,
            carriers,
            in_line,
        }
    }

    /// Offers the next few runs that are due by `now`, in order.
    pub(crate) fn offer_due(&mut self, executor: &dyn Executor, change: Change<'_>, now: Tick) {
        let engine = &self.way_back.0;
        let (before_hold, mut change) =
            streak::offers_before_hold(engine, change, executor.as_pool());
        while self.due.len() < before_hold.unwrap_or(self.batch_size.min(LARGEST_BATCH))
            && let Some(key) = change.agenda.peek_due(now)
        {
            self.due.extend(change.agenda.offer(key));
        }
        if before_hold.is_some() {
            streak::hold(engine, &mut change);
        }
        change.commit();

        // Carriers allocate, so they are made unlocked. A run may be taken back meanwhile.
        let carry = |(ticket, info)| (ticket, self.way_back.carrier(ticket, info));
        self.carriers.extend(self.due.drain(..).map(carry));
        let mut state = engine.state.lock();
        let is_void = |(ticket, job): &mut (Ticket, Job)| {
            !state.agenda.offers.set_carrier(*ticket, job.task())
        };
        let void = Vec::from_iter(self.carriers.extract_if(.., is_void));
        drop(state);
        drop(void);

        self.batch_size = self.batch_size.max(2 * self.carriers.len());
        let mut carriers = self.carriers.drain(..);
        for (ticket, job) in carriers.by_ref() {
            match offer(engine, executor, job, &left_line(engine, ticket)) {
                Poll::Ready(true) => {}
                Poll::Pending => self.in_line.push(ticket),
                Poll::Ready(false) => {
                    self.batch_size = 1;
                    break;
                }
            }
        }

        let mut change = engine.begin();
        let taken_back = change.agenda.offers.all_delivered();
        for (unoffered, _) in carriers.as_slice() {
            if change.agenda.offers.honours(*unoffered) {
                change.agenda.recall(unoffered.key);
            }
        }
        let names_in_line = Vec::from_iter(self.in_line.drain(..).map(|ticket| {
            change.agenda.defer_in_line(ticket);
            change.agenda.name_of(ticket.key)
        }));
        change.commit();
        taken_back.into_iter().for_each(Carrier::withdraw);
        for name in names_in_line {
            engine.observers.run_waits_in_line(name.as_deref());
        }
    }
}

fn left_line(engine: &Arc<Engine>, ticket: Ticket) -> Waker {
    struct LeftLine(Arc<Engine>, Ticket);

    impl Wake for LeftLine {
        fn wake(self: Arc<Self>) {
            self.0.change(|state| state.agenda.offers.leave_line(self.1));
        }
    }
    if engine.clock.is_manual() {
        Waker::from(Arc::new(LeftLine(Arc::clone(engine), ticket)))
    } else {
        Waker::noop().clone()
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
            let me = ThreadId::current();
            streak::follow(engine, fire(engine, change, self.ticket.key, me), me);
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
    const REFUSED_FOR_GOOD: DropReason = DropReason::Rejected(RejectReason::ShutDown);
    let name = change.agenda.name_of(ticket.key);
    // A timer that knew of its executor's end, or that ended first, still owes this run.
    let owes_it = change.has_taken_over || change.agenda.is_closed();
    let final_reason = match reason {
        _ if change.agenda.keeps() == Some(Keep::Offered) => DropReason::ShutDown,
        REFUSED_FOR_GOOD if owes_it => {
            change.agenda.recall(ticket.key);
            change.take_over();
            return change.commit();
        }
        DropReason::ShutDown | REFUSED_FOR_GOOD => DropReason::ShutDown,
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
    let mut dropped = Vec::from_iter(change.agenda.abandon(ticket.key));
    if final_reason == DropReason::ShutDown && change.agenda.keeps() != Some(Keep::Offered) {
        // An executor that gave no notice of its end. Nothing may look pending that will never run.
        dropped.extend(change.agenda.close(Keep::Offered, engine.clock.read()));
    }
    change.commit();
    engine.observers.task_given_up(name.as_deref(), final_reason);
    for action in dropped.into_iter().filter_map(|removed| removed.action) {
        action.discard(final_reason, &engine.reporter());
    }
}

/// Ends the hold of [`CarriedRun::redeem`].
fn release_carrier(state: &mut State) {
    state.carriers_in_hand -= 1;
    let fired = state.agenda.totals.fired;
    if !state.is_under_way() && state.fired_when_last_idle < fired {
        state.fired_when_last_idle = fired;
        state.agenda.offers.end_back_off();
    }
}
