//! Shutting down, and waiting for the pool to fall idle or to end.
//!
//! Checked by `submit_against_shutdown` and `wait_idle_sees_the_idle_moment`.

use shiftwork_sync::Deadline;
use shiftwork_sync::atomic::Ordering;
use shiftwork_task::internal::{Dispatch, Ending};
use shiftwork_task::{DropReason, Job, RejectReason};

use super::{Engine, Errand, Locked};
use crate::entry::Entry;

impl Locked<'_> {
    fn shut_down(&mut self) {
        self.state.is_shut_down = true;
        self.state.crew.wake_all();
        self.engine.state_changed.notify_all();
        self.refuse_waiters(RejectReason::ShutDown, None);
    }
}

pub(crate) fn shutdown(engine: &Engine) {
    engine.change(|locked| locked.shut_down());
}

pub(crate) fn shutdown_now(engine: &Engine) -> Vec<Job> {
    let reason = DropReason::ShutDown;
    let returned = engine.change(|locked| {
        locked.shut_down();
        locked.errands.push(Errand::Stop);
        // Handing these out would leave their scopes waiting.
        let (scoped, returned): (Vec<_>, Vec<_>) =
            locked.backlog().take_queued().into_iter().partition(Entry::borrows);
        scoped.into_iter().for_each(|entry| _ = locked.drop_later(entry, reason));
        returned.iter().for_each(|_| locked.front.endings.count(Ending::Dropped(reason)));
        returned
    });
    let hand_back = |mut entry: Entry| {
        engine.observers.left_unrun(reason);
        let lane = entry.stamp.lane.take();
        engine.observers.panics.guard(|| drop(lane));
        let mut job = entry.into_job();
        job.set_drop_reason(reason);
        job
    };
    returned.into_iter().map(hand_back).collect()
}

pub(crate) fn is_shutdown(engine: &Engine) -> bool {
    engine.state.lock().is_shut_down
}

pub(crate) fn is_terminated(engine: &Engine) -> bool {
    engine.terminated.load(Ordering::Acquire)
}

pub(crate) fn wait_idle(engine: &Engine, deadline: Deadline) -> bool {
    if engine.is_own_thread() {
        return false;
    }
    let seen = engine.change(|locked| {
        locked.state.idle_is_awaited = true;
        locked.state.idle_moments
    });
    let mut state = engine.state.lock();
    while state.idle_moments == seen && !deadline.has_passed() {
        engine.state_changed.wait_until(&mut state, deadline);
    }
    state.idle_moments != seen
}

pub(crate) fn await_termination(engine: &Engine, deadline: Deadline) -> bool {
    !engine.is_own_thread() && engine.exits.wait(deadline)
}

/// Like [`await_termination`]. Returns how many threads have not exited.
pub(crate) fn await_exits(engine: &Engine, deadline: Deadline) -> usize {
    if await_termination(engine, deadline) {
        return 0;
    }
    // The watch is there for the sake of the workers that are left, unless it is stuck itself.
    let is_standing_by = engine.state.lock().watch.is_standing_by();
    engine.exits.count_alive().saturating_sub(is_standing_by.into()).max(1)
}
