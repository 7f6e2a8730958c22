//! Running a task on a thread that is in the middle of something else: a worker
//! that joins it, or a submitter for which the pool has no room.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;

use shiftwork_task::Job;
use shiftwork_task::internal::{Finished, Help, Need, Task, with_stop_latch};

use super::role::{self, Role};
use super::{Engine, Locked};
use crate::backlog::{Claimed, Place, Sorted};
use crate::entry::Stamp;
use crate::lane::{self, LaneRef};
use crate::now::Now;

/// How many tasks may run inside one another because a policy said so.
const DEEPEST_NESTING: u32 = 16;

shiftwork_sync::thread_local! {
    static NESTING: Cell<u32> = Cell::new(0);
}

/// Joins nest, so a task stays in its box while it runs, which keeps their frames small.
type Boxed = Box<Claimed<Option<Job>>>;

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
        let place = lane.map(|lane| locked.sorted().start_unqueued(lane).ok_or(())).transpose();
        locked.state.submitted += u64::from(place.is_ok());
        place
    });
    let Ok(place) = started else { return Err((job, Hindrance::Lane)) };
    let stamp = Stamp { lane: lane.cloned(), ..Stamp::of(&job, false) };
    NESTING.with(|it| it.set(nesting + 1));
    run(engine, Box::new(Claimed { work: Some(job), stamp, stale: None, lane: place }));
    NESTING.with(|it| it.set(nesting));
    Ok(())
}

/// What a thread that waits for a task does next.
enum Offer {
    /// It runs that task, or one that must come before it.
    Run {
        claimed: Boxed,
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
            Offer::Wait(help) => return help,
            Offer::Run { claimed, is_its_own } => {
                run(engine, claimed);
                if is_its_own {
                    // If a token of the task's is set, it is for the setter to end it.
                    return if task.has_ended() { Help::Given } else { Help::NotNeeded };
                }
            }
        }
    }
}

#[inline(never)]
fn offer_help(engine: &Engine, task: &Arc<Task>, need: Need, ask_again: Option<&Waker>) -> Offer {
    let is_worker = role::of_this_thread(engine.number) == Some(Role::Worker);
    if !is_worker && !lane::is_any_entered() || task.is_claimed() {
        return Offer::Wait(Help::NotNeeded);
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
    ) -> Offer {
        let Some(node) = self.backlog().find(task) else { return Offer::Wait(Help::NotNeeded) };
        let (sorted, now) = (&mut self.front.outbox.sorted, &self.now);
        let (place, id) = (sorted.nodes[node].place, sorted.nodes[node].lane);
        let is_inside =
            sorted.nodes[node].stamp.lane.as_ref().is_some_and(|lane| lane.is_entered());
        let (is_serial, is_below_cap) =
            (sorted.lanes[id].limits.is_serial(), sorted.lanes[id].is_below_cap());
        let (next, takes_place) = match place {
            Place::Queued(_) if is_inside && is_serial => return Offer::Wait(Help::Never),
            // A joiner lends its place to a child in its own lane, even if it is no worker.
            Place::Queued(_) if is_inside => (node, is_below_cap),
            _ if !is_worker => return Offer::Wait(Help::NotNeeded),
            Place::Promised { .. } if need == Need::AnyTask => return Offer::Wait(Help::NotNeeded),
            Place::Promised { .. } => (node, true),
            Place::Queued(_) if is_below_cap && is_serial => {
                (sorted.first_of(id).unwrap_or(node), true)
            }
            Place::Queued(_) if is_below_cap => (node, true),
            Place::Queued(_) => {
                *waker = waker.take().and_then(|waker| sorted.add_helper(node, need, waker));
                return Offer::Wait(Help::Later);
            }
            // Only the items of a map have a handle while they wait, and they are in no lane.
            Place::Waiting(_) => {
                let removed = sorted.remove_stored(node);
                let claimed = boxed(Claimed::new(removed.entry, None, false, now), sorted);
                self.state.submitted += 1;
                self.answer_later(removed.waiter.flatten(), Ok(()));
                return Offer::Run { claimed, is_its_own: true };
            }
        };
        Offer::Run {
            claimed: boxed(sorted.start(next, takes_place, now), sorted),
            is_its_own: next == node,
        }
    }
}

fn boxed(Claimed { work, stamp, stale, lane }: Claimed, sorted: &mut Sorted) -> Boxed {
    let work = Some(sorted.nodes.fetch(work).into_job());
    Box::new(Claimed { work, stamp, stale, lane })
}

fn run(engine: &Engine, mut claimed: Boxed) {
    let finished = with_stop_latch(&engine.stop, || {
        let (observers, job) = (&engine.observers, claimed.work.take().expect("it has not run"));
        match claimed.stale {
            None => observers.run(job, &claimed.stamp, None, &Now::new(&engine.config.clock)),
            Some(reason) => observers.discard(job, &claimed.stamp, reason),
        }
    });
    finish(engine, claimed, finished);
}

#[inline(never)]
fn finish(engine: &Engine, claimed: Boxed, finished: Finished) {
    match claimed.lane {
        None => engine.front.lock().endings.count(finished.ending),
        Some(lane) => engine.change(|locked| {
            locked.front.endings.count(finished.ending);
            locked.front.outbox.finish(lane, &locked.now);
        }),
    }
    engine.observers.announce(finished);
    engine.observers.panics.guard(|| drop(claimed));
}
