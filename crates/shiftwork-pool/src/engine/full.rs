//! What becomes of an entry for which there is no room: the policy's rule, as far as its
//! submitter can follow that.

use std::cell::Cell;
use std::task::Poll;
use std::time::Duration;

use shiftwork_sync::{Deadline, spin};
use shiftwork_task::internal::{Owner, block_until};
use shiftwork_task::{RejectReason, Rejected};

use super::Engine;
use super::admission::{self, PlaceInLine, Refusal, WhenFull, admit};
use super::in_place::{self, Hindrance};
use crate::entry::{Entry, Stamp};
use crate::rejection::{FullPool, RejectionPolicy, Verdict};

/// What one of our own policies does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(unreachable_pub, reason = "a hidden method of `RejectionPolicy` returns it")]
pub enum Rule {
    Refuse,
    Discard,
    Evict,
    RunOnCaller,
    Block(Duration),
}

/// One submit that takes a decision.
pub(crate) struct Submission<'a> {
    pub(crate) engine: &'a Engine,
    /// A future's thread neither blocks nor runs the task.
    is_polled: bool,
    /// Where a future was left standing, and for how long it may.
    place: Cell<Option<(PlaceInLine, Duration)>>,
}

impl<'a> Submission<'a> {
    pub(crate) fn by_thread(engine: &'a Engine) -> Self {
        Self { engine, is_polled: false, place: Cell::new(None) }
    }

    pub(crate) fn by_future(engine: &'a Engine) -> Self {
        Self { is_polled: true, ..Self::by_thread(engine) }
    }

    pub(crate) fn into_place(self) -> Option<(PlaceInLine, Duration)> {
        self.place.into_inner()
    }

    pub(crate) fn may_wait(&self) -> bool {
        self.is_polled || self.engine.may_wait()
    }

    /// Submits `entry` under `policy`, or under the pool's own. The caller counts a refusal.
    pub(crate) fn submit(
        &self,
        entry: Entry,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        let config = &self.engine.config;
        if let Some(rule) = policy.map_or(config.rule, RejectionPolicy::rule) {
            return self.follow(rule, entry);
        }
        self.unless_full(entry, |entry| match (policy, config.policy.get()) {
            (Some(policy), _) => self.consult(policy, entry),
            (None, Some(policy)) => self.consult(&*policy, entry),
            (None, None) => Err(Refusal::new(entry, RejectReason::ShutDown).into_rejected()),
        })
    }

    pub(crate) fn follow(&self, rule: Rule, entry: Entry) -> Result<(), Rejected> {
        match rule {
            Rule::Refuse => self.admit(entry, WhenFull::Refuse),
            Rule::Discard => self.admit(entry, WhenFull::Discard),
            Rule::Evict => self.admit(entry, WhenFull::Evict),
            Rule::RunOnCaller => {
                self.unless_full(entry, |entry| self.run_here(entry, WhenFull::Refuse))
            }
            Rule::Block(Duration::ZERO) if self.is_polled => {
                self.admit(entry, WhenFull::Block(Deadline::after(Duration::ZERO)))
            }
            Rule::Block(timeout) if self.is_polled => {
                let place =
                    admit(self.engine, entry, WhenFull::Line).map_err(Refusal::into_rejected)?;
                self.place.set(place.map(|place| (place, timeout)));
                Ok(())
            }
            Rule::Block(timeout) => self.unless_full(entry, |entry| {
                if self.may_wait() {
                    self.wait_for_room(entry, Deadline::after(timeout))
                } else {
                    self.run_here(entry, WhenFull::Exceed)
                }
            }),
        }
    }

    fn admit(&self, entry: Entry, when_full: WhenFull) -> Result<(), Rejected> {
        admit(self.engine, entry, when_full).map(drop).map_err(Refusal::into_rejected)
    }

    /// Has `entry` accepted if there is room, and else gives it to `when_full`.
    fn unless_full(
        &self,
        entry: Entry,
        when_full: impl FnOnce(Entry) -> Result<(), Rejected>,
    ) -> Result<(), Rejected> {
        match admit(self.engine, entry, WhenFull::Refuse) {
            Ok(_) => Ok(()),
            Err(Refusal { entry, reason: RejectReason::Full, start_error }) => {
                when_full(entry).map_err(|rejected| match start_error {
                    // "Full" would hide that the pool could not grow.
                    Some(error) if rejected.reason() == RejectReason::Full => {
                        Rejected::no_thread(rejected.into_inner(), error)
                    }
                    _ => rejected,
                })
            }
            Err(refusal) => Err(refusal.into_rejected()),
        }
    }

    fn consult(&self, policy: &dyn RejectionPolicy, entry: Entry) -> Result<(), Rejected> {
        let (engine, lane) = (self.engine, entry.stamp.lane.clone());
        // The pool may terminate meanwhile, and a task that is discarded still has its hook.
        let _hooks = engine.observers.keep_hooks();
        match FullPool::consult(self, policy, entry.into_job(), lane.as_ref()) {
            Verdict::Placed => Ok(()),
            Verdict::Reject(rejected) => Err(rejected),
            Verdict::Discard(job) => {
                admission::discard(engine, Entry::new(job, Stamp::BLANK));
                Ok(())
            }
            Verdict::RunOnCaller(job) => {
                let stamp = Stamp { lane, ..Stamp::of(&job, engine.config.has_priorities) };
                self.run_here(Entry::new(job, stamp), WhenFull::Refuse)
            }
        }
    }

    /// Runs `entry` on this thread. If its lane does not let it start, `when_held` decides.
    fn run_here(&self, entry: Entry, when_held: WhenFull) -> Result<(), Rejected> {
        if self.is_polled {
            return Err(Refusal::new(entry, RejectReason::CallerCannotRun).into_rejected());
        }
        match in_place::run_on_submitter(self.engine, entry) {
            Ok(()) => Ok(()),
            Err((entry, Hindrance::Lane)) => self.admit(entry, when_held),
            Err((entry, Hindrance::Thread)) => self.admit(entry, WhenFull::Exceed),
        }
    }

    fn wait_for_room(&self, entry: Entry, deadline: Deadline) -> Result<(), Rejected> {
        let engine = self.engine;
        // A waiter is woken for each single place. If workers are waiting for this
        // CPU, lending it to them frees many places, and wakes nobody.
        if !deadline.has_passed() && !admission::has_line(engine) {
            spin::yield_to_peers(|_| admission::seems_to_have_room(engine));
        }
        // The line gives a refused job back without its lane, whose key must not go under the locks.
        let _lane = entry.stamp.lane.clone();
        let place =
            admit(engine, entry, WhenFull::Block(deadline)).map_err(Refusal::into_rejected)?;
        let Some(place) = place else { return Ok(()) };
        let answer = &place.answer;
        let wait_until = |deadline: Deadline| {
            let prepare = |waker: &_| {
                answer.watch(waker);
                deadline.min(engine.expire_overdue())
            };
            block_until(None, || answer.is_given() || deadline.has_passed(), prepare);
        };
        wait_until(deadline);
        if !answer.is_given() {
            if let Some(entry) = admission::leave_line(engine, &place) {
                return Err(Rejected::new(entry.into_job(), RejectReason::TimedOut));
            }
            wait_until(Deadline::NEVER);
        }
        let Poll::Ready(result) = answer.take() else { unreachable!("it has been given") };
        result.map_err(|rejected| rejected.map(|job| job.expect("this waiter takes its job back")))
    }
}
