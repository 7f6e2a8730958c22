//! Running a task on a thread that is in the middle of something else: a worker
//! that joins it, or a submitter for which the pool has no room.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;

use shiftwork_task::Job;
use shiftwork_task::internal::{Finished, Help, Need, Task, with_stop_latch};

use super::role::{self, Role};
use super::{Engine, Locked};
use crate::backlog::Stage;
use crate::entry::Stamp;
use crate::hand::Hand;
use crate::lane::{self, LaneRef};
use crate::now::Now;

/// How many tasks may run inside one another because a policy said so.
const DEEPEST_NESTING: u32 = 16;

shiftwork_sync::thread_local! {
    static NESTING: Cell<u32> = Cell::new(0);
}

/// Why a submitter may not run its task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hindrance {
    /// Its stack is deep enough, or it is the watch.
    Thread,
    /// The lane's cap or its order.
    Lane,
}

/// Runs a job that was never accepted on its submitter's thread, or gives it back.
pub(crate) fn run_on_submitter(
    engine: &Engine,
    job: Job,
    lane: Option<&LaneRef>,
) -> Result<(), (Job, Hindrance)> {
    let nesting = NESTING.with(Cell::get);
    if nesting >= DEEPEST_NESTING || role::of_this_thread(engine.number) == Some(Role::Watch) {
        return Err((job, Hindrance::Thread));
    }
    let started = engine.change(|locked| {
        let counted_in =
            lane.map(|lane| locked.sorted().start_unqueued(lane).ok_or(())).transpose();
        locked.state.submitted += u64::from(counted_in.is_ok());
        counted_in
    });
    let Ok(counted_in) = started else { return Err((job, Hindrance::Lane)) };
    let stamp = Stamp { lane: lane.cloned(), ..Stamp::of(&job, false) };
    NESTING.with(|it| it.set(nesting + 1));
    let mut hand = Box::new(Hand::EMPTY);
    (hand.job, hand.stamp) = (Some(job), stamp);
    hand.claim(counted_in, false, &Now::new(&engine.config.clock));
    run(engine, hand);
    NESTING.with(|it| it.set(nesting));
    Ok(())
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
            HelpStep::Run { hand, is_its_own } => {
                run(engine, hand);
                if is_its_own {
                    // If a token of the task's is set, it is for the setter to end it.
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
    let is_worker = role::of_this_thread(engine.number) == Some(Role::Worker);
    if !is_worker && !lane::is_any_entered() || task.is_claimed() {
        return HelpStep::Wait(Help::NotNeeded);
    }
    // Whichever waker is left here is dropped outside the locks.
    let mut waker = ask_again.cloned();
    engine.change(|locked| locked.offer_help(task, need, is_worker, &mut waker))
}

impl Locked<'_> {
    fn offer_help(
        &mut self,
        task: &Arc<Task>,
        need: Need,
        is_worker: bool,
        waker: &mut Option<Waker>,
    ) -> HelpStep {
        let Some(node) = self.backlog().find(task) else { return HelpStep::Wait(Help::NotNeeded) };
        let (sorted, now) = (&mut self.front.outbox.sorted, &self.now);
        let (stage, id) = (sorted.nodes[node].stage, sorted.nodes[node].lane);
        let its_lane = sorted.nodes[node].stamp.lane.as_ref();
        let is_inside = its_lane.is_some_and(|lane| lane.is_entered());
        // A joiner lends its place to a child in its own lane. Tasks in no lane are one lane too.
        let lends_place = is_inside || its_lane.is_none() && !lane::is_any_entered();
        let (is_serial, is_below_cap) =
            (sorted.lanes[id].limits.is_serial(), sorted.lanes[id].is_below_cap());
        let next = match stage {
            Stage::Queued(_) if is_inside && is_serial => return HelpStep::Wait(Help::Never),
            Stage::Queued(_) if is_inside => node,
            _ if !is_worker => return HelpStep::Wait(Help::NotNeeded),
            Stage::Promised { .. } if need == Need::AnyTask => {
                return HelpStep::Wait(Help::NotNeeded);
            }
            Stage::Promised { .. } => node,
            Stage::Queued(_) if is_below_cap && is_serial => sorted.first_of(id).unwrap_or(node),
            Stage::Queued(_) if is_below_cap => node,
            Stage::Queued(_) => {
                *waker = waker.take().and_then(|waker| sorted.add_helper(node, need, waker));
                return HelpStep::Wait(Help::Later);
            }
            // Only the items of a map have a handle while they wait, and they are in no lane.
            Stage::Waiting(_) => {
                let mut hand = Box::new(Hand::EMPTY);
                let answer = sorted.remove_into(node, &mut hand);
                hand.claim(None, false, now);
                self.state.submitted += 1;
                self.answer_later(answer, Ok(()));
                return HelpStep::Run { hand, is_its_own: true };
            }
        };
        let mut hand = Box::new(Hand::EMPTY);
        sorted.start(next, !lends_place, &mut hand, now);
        HelpStep::Run { hand, is_its_own: next == node }
    }
}

fn run(engine: &Engine, mut hand: Box<Hand>) {
    let now = Now::new(&engine.config.clock);
    let finished = with_stop_latch(&engine.stop, || hand.see_to(&engine.observers, None, &now));
    finish(engine, hand, finished);
}

#[inline(never)]
fn finish(engine: &Engine, hand: Box<Hand>, finished: Finished) {
    match hand.counted_in {
        None => engine.front.lock().endings.count(finished.ending),
        Some(lane) => engine.change(|locked| {
            locked.front.endings.count(finished.ending);
            locked.front.outbox.finish(lane, &locked.now);
        }),
    }
    engine.observers.announce(finished);
    engine.observers.panics.guard(|| drop(hand));
}
