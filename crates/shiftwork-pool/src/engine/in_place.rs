//! Running a task on a thread that is in the middle of something else: a worker
//! that joins it, or a submitter for which the pool has no room.

use std::sync::Arc;
use std::task::Waker;

use shiftwork_backlog::{Found, Stage, Stamp as _, Standing};
use shiftwork_sync::stack_is_low;
use shiftwork_task::DropReason;
use shiftwork_task::internal::{Finished, Help, Need, Task, with_token};

use super::role::{self, OnSubmitter, Role};
use super::{Engine, Locked};
use crate::entry::hand::Hand;
use crate::entry::lane;
use crate::entry::{Entry, Work};
use crate::now::Now;

/// Why a submitter may not run its task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hindrance {
    /// Its stack is deep enough, it holds a lane's place, or it never runs tasks.
    Thread,
    /// The lane's cap or its order.
    Lane,
}

/// A task that the pool counts as running on its submitter's thread.
#[must_use]
pub(super) struct OwnRun {
    hand: Box<Hand>,
    is_guest: bool,
    _nesting: OnSubmitter,
}

impl OwnRun {
    pub(super) fn run(self, engine: &Engine) {
        run(engine, self.hand);
        if self.is_guest {
            engine.change(|locked| locked.state.life.guests -= 1);
        }
    }
}

/// Starts an entry that was never accepted on its submitter's thread, or gives it back.
#[allow(clippy::result_large_err)]
pub(super) fn start_on_submitter(
    engine: &Engine,
    entry: Entry,
) -> Result<OwnRun, (Entry, Hindrance)> {
    let role = role::of_this_thread(engine.number);
    // A task in no lane, or in another, may wait for the lane whose place its submitter holds.
    let is_other_lane = || !entry.stamp.lane.as_ref().is_some_and(|lane| lane.is_entered());
    let would_hold_lane = role.is_some() && lane::is_any_entered() && is_other_lane();
    let may_run = role != Some(Role::Aside) && !would_hold_lane && !stack_is_low();
    let is_guest = matches!(role, None | Some(Role::Guest));
    let started = engine.change(|locked| {
        if !may_run || !locked.lets_this_thread_in() {
            return Err(Hindrance::Thread);
        }
        let nesting = OnSubmitter::enter(engine.number).ok_or(Hindrance::Thread)?;
        let take_seat = |lane| locked.backlog().take_seat(lane).ok_or(Hindrance::Lane);
        let seat = entry.stamp.lane().map(take_seat).transpose()?;
        locked.state.ledger.accept();
        locked.state.life.guests += usize::from(is_guest);
        Ok((nesting, seat))
    });
    let (nesting, seat) = match started {
        Ok(started) => started,
        Err(hindrance) => return Err((entry, hindrance)),
    };
    let mut hand = Box::<Hand>::default();
    match entry.work {
        Work::Job(job) => hand.taken.job = Some(job),
        Work::Wide(closure) => hand.taken.wide = Some(closure),
    }
    (hand.taken.stamp, hand.taken.seat) = (entry.stamp, seat);
    hand.claim(&Now::new(&engine.config.clock));
    Ok(OwnRun { hand, is_guest, _nesting: nesting })
}

/// What a thread that waits for a task does next.
enum HelpStep {
    /// It runs that task, or one that must come before it.
    Run {
        /// Joins nest, so a task stays in a box while it runs, which keeps their frames small.
        hand: Box<Hand>,
        is_its_own: bool,
    },
    Wait(Help),
    /// The backlog is long, and the task has not been found yet.
    AskAgain,
}

/// See [`Owner::help`](shiftwork_task::internal::Owner::help).
pub(super) fn help(
    engine: &Engine,
    task: &Arc<Task>,
    need: Need,
    ask_again: Option<&Waker>,
) -> Help {
    loop {
        match offer_help(engine, task, need, ask_again) {
            HelpStep::Wait(help) => return help,
            HelpStep::AskAgain => {}
            HelpStep::Run { hand, is_its_own } => {
                run(engine, hand);
                if is_its_own {
                    // A spare job on another thread may have won its claim.
                    return if task.has_ended() { Help::Given } else { Help::NotNeeded };
                }
            }
        }
    }
}

#[inline(never)]
fn offer_help(
    engine: &Engine,
    task: &Arc<Task>,
    need: Need,
    ask_again: Option<&Waker>,
) -> HelpStep {
    let is_worker =
        matches!(role::of_this_thread(engine.number), Some(Role::Worker | Role::Starting));
    if !is_worker && !lane::is_any_entered() || task.is_claimed() {
        return HelpStep::Wait(Help::NotNeeded);
    }
    // Whichever waker is left here is dropped outside the locks.
    let mut waker = ask_again.cloned();
    let has_stack = !stack_is_low();
    match engine.change(|locked| locked.offer_help(task, need, is_worker, has_stack, &mut waker)) {
        HelpStep::Wait(_) if task.has_ended() => HelpStep::Wait(Help::Given),
        step => step,
    }
}

impl Locked<'_> {
    fn offer_help(
        &mut self,
        task: &Arc<Task>,
        need: Need,
        is_worker: bool,
        has_stack: bool,
        waker: &mut Option<Waker>,
    ) -> HelpStep {
        let mut backlog = self.backlog();
        let place = match backlog.find(task, !task.is_claimed()) {
            Found::At(place) => place,
            Found::Nowhere => return HelpStep::Wait(Help::NotNeeded),
            Found::NotYet => return HelpStep::AskAgain,
        };
        let Standing { stage, lane: its_lane, has_seat, first_in_order } =
            backlog.standing(place).expect("it has just been found");
        let is_inside = its_lane.is_some_and(lane::is_entered);
        let is_serial = its_lane.is_some_and(|lane| lane.limits.is_serial());
        // A joiner lends its seat to a child in its own lane. Tasks in no lane are one lane too.
        let lends_seat = is_inside || its_lane.is_none() && !lane::is_any_entered();
        let next = match stage {
            Stage::Queued if is_inside && is_serial => return HelpStep::Wait(Help::Never),
            Stage::Queued if is_inside => place,
            _ if !is_worker => return HelpStep::Wait(Help::NotNeeded),
            Stage::Queued if has_seat => first_in_order,
            Stage::Promised if need == Need::ThisTask && has_stack => place,
            // Only the items of a map have a handle while they wait, and they are in no lane.
            Stage::Waiting => place,
            // It is called when the lane has a seat, or when the promised thread fails to start.
            Stage::Queued | Stage::Promised => {
                // One that waits for any of several tasks may have gone on by then.
                let is_sure = need == Need::ThisTask && stage == Stage::Queued;
                *waker = waker.take().and_then(|waker| backlog.add_helper(place, waker, is_sure));
                return HelpStep::Wait(Help::Later);
            }
        };
        if !has_stack {
            // Running it could overflow the stack, and every other worker may be waiting too.
            if let Some(removed) = backlog.remove(place, None) {
                self.drop_removed(removed, DropReason::TooDeep);
            }
            return HelpStep::Wait(Help::NotNeeded);
        }
        let mut hand = Box::<Hand>::default();
        backlog.start(next, !lends_seat, &mut hand.taken);
        hand.claim(&self.now);
        HelpStep::Run { hand, is_its_own: next == place }
    }
}

#[inline]
fn run(engine: &Engine, mut hand: Box<Hand>) {
    let now = Now::new(&engine.config.clock);
    let finished = with_token(&engine.stop_token, || hand.see_to(&engine.observers, None, &now));
    finish(engine, hand, finished);
}

#[inline(never)]
fn finish(engine: &Engine, hand: Box<Hand>, finished: Finished) {
    match hand.taken.seat {
        None => engine.front.lock().count(finished.ending),
        Some(seat) => engine.change(|locked| {
            locked.front.count(finished.ending);
            locked.front.outbox.finish(seat, &locked.now);
        }),
    }
    engine.observers.announce(finished);
    engine.observers.panics.guard(|| drop(hand));
}
