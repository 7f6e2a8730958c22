//! What becomes of an entry for which there is no room: the policy's rule, as far as its
//! submitter can follow that.

use std::cell::Cell;
use std::task::Poll;
use std::time::Duration;

use shiftwork_sync::{Deadline, spin};
use shiftwork_task::internal::{Dispatch, Owner, block_until};
use shiftwork_task::{Job, RejectReason, Rejected};

use super::Engine;
use super::admission::{self, PlaceInLine, Refusal, WhenFull, admit};
use super::in_place::{self, Hindrance, OwnRun};
use crate::entry::{Entry, PoolEntry, Stamp};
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

/// Who submits, as far as that limits what a policy can do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Submitter {
    Thread,
    /// Its thread neither blocks nor runs the task.
    Future,
    /// A scope, whose task has no policy of its own. It is never given up for lack of room.
    Scope,
}

/// One submit that takes a decision.
pub(crate) struct Submission<'a> {
    pub(crate) engine: &'a Engine,
    submitter: Submitter,
    /// Where a future was left standing, and for how long it may.
    place: Cell<Option<(PlaceInLine, Duration)>>,
    /// Such runs nest, so each waits until the frames of the decision have left the stack.
    own_run: Cell<Option<OwnRun>>,
}

impl<'a> Submission<'a> {
    pub(crate) fn new(engine: &'a Engine, submitter: Submitter) -> Self {
        Self { engine, submitter, place: Cell::new(None), own_run: Cell::new(None) }
    }

    pub(crate) fn into_place(self) -> Option<(PlaceInLine, Duration)> {
        self.place.into_inner()
    }

    pub(crate) fn may_wait(&self) -> bool {
        self.submitter == Submitter::Future || self.engine.may_wait()
    }

    /// Submits `entry` under `policy`, or under the pool's own. The caller counts a refusal.
    pub(crate) fn submit(
        &self,
        entry: Entry,
        policy: Option<&dyn RejectionPolicy>,
    ) -> Result<(), Rejected> {
        let decided = match policy.map_or(self.engine.config.rule, RejectionPolicy::rule) {
            // Running a scope's task in place could hang a pipeline.
            _ if self.submitter == Submitter::Scope && !self.may_wait() => {
                self.admit(entry, WhenFull::Exceed)
            }
            Some(rule) => self.decide(rule, entry),
            None => self.unless_full(entry, |entry| self.consult(policy, entry)),
        };
        self.finish(decided)
    }

    /// For a user's policy that falls back on one of ours.
    pub(crate) fn follow(&self, rule: Rule, entry: Entry) -> Result<(), Rejected> {
        self.finish(self.decide(rule, entry))
    }

    fn finish(&self, decided: Result<(), Rejected>) -> Result<(), Rejected> {
        if let Some(own_run) = self.own_run.take() {
            own_run.run(self.engine);
        }
        decided
    }

    #[inline(never)]
    fn decide(&self, rule: Rule, entry: Entry) -> Result<(), Rejected> {
        match (self.submitter, rule) {
            (_, Rule::RunOnCaller) => {
                self.unless_full(entry, |entry| self.start_here(entry, WhenFull::Refuse))
            }
            (Submitter::Scope, _) => {
                self.unless_full(entry, |entry| self.wait_for_room(entry, Deadline::NEVER))
            }
            (_, Rule::Refuse) => self.admit(entry, WhenFull::Refuse),
            (_, Rule::Discard) => self.admit(entry, WhenFull::Discard),
            (_, Rule::Evict) => self.admit(entry, WhenFull::Evict),
            (Submitter::Future, Rule::Block(Duration::ZERO)) => {
                self.admit(entry, WhenFull::Block(Deadline::after(Duration::ZERO)))
            }
            (Submitter::Future, Rule::Block(timeout)) => {
                let place = admit(self.engine, entry, WhenFull::Line);
                self.place.set(place.map_err(Refusal::into_rejected)?.map(|it| (it, timeout)));
                Ok(())
            }
            (Submitter::Thread, Rule::Block(timeout)) => self.unless_full(entry, |entry| {
                if self.may_wait() {
                    self.wait_for_room(entry, Deadline::after(timeout))
                } else {
                    self.start_here(entry, WhenFull::Exceed)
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

    #[inline(never)]
    fn consult(&self, policy: Option<&dyn RejectionPolicy>, entry: Entry) -> Result<(), Rejected> {
        let (engine, lane) = (self.engine, entry.stamp.lane.clone());
        // The pool may terminate meanwhile, and a task that is discarded still has its hook.
        let (_hooks, pools) = (engine.observers.keep_hooks(), engine.config.policy.get());
        let Some(policy) = policy.or(pools.as_deref()) else {
            return Err(Refusal::new(entry, RejectReason::ShutDown).into_rejected());
        };
        let verdict = FullPool::consult(self, policy, entry.into_job(), lane.as_ref());
        let entry_of = |job| {
            engine.take_back_from_policy(&job);
            let stamp = Stamp { lane, ..Stamp::of(&job, engine.config.has_priorities) };
            Entry::new(job, stamp)
        };
        let is_scoped = self.submitter == Submitter::Scope;
        match verdict {
            Verdict::Placed => Ok(()),
            Verdict::RunOnCaller(job) => self.start_here(entry_of(job), WhenFull::Refuse),
            Verdict::Discard(job) if is_scoped => {
                self.wait_for_room(entry_of(job), Deadline::NEVER)
            }
            Verdict::Discard(job) => {
                admission::discard(engine, entry_of(job));
                Ok(())
            }
            Verdict::Reject(rejected) => match rejected.reason() {
                RejectReason::Full | RejectReason::TimedOut if is_scoped => {
                    self.wait_for_room(entry_of(rejected.into_inner()), Deadline::NEVER)
                }
                _ => Err(rejected),
            },
        }
    }

    /// Has `entry` run on this thread. If its lane does not let it start, `when_held` decides.
    fn start_here(&self, entry: Entry, when_held: WhenFull) -> Result<(), Rejected> {
        if self.submitter == Submitter::Future {
            return Err(Refusal::new(entry, RejectReason::CallerCannotRun).into_rejected());
        }
        match in_place::start_on_submitter(self.engine, entry) {
            Ok(own_run) => self.own_run.set(Some(own_run)),
            Err((entry, Hindrance::Lane)) => self.admit(entry, when_held)?,
            Err((entry, Hindrance::Thread)) => self.admit(entry, WhenFull::Exceed)?,
        }
        Ok(())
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

impl Engine {
    /// The policy may have offered `job` to another pool first, to which its handle would then turn.
    pub(crate) fn take_back_from_policy(&self, job: &Job) {
        if let Some(task) = job.task() {
            task.move_to(self.share());
        }
    }
}
