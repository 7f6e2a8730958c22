//! Shutting down, and waiting for the pool to fall idle or to end.
//!
//! Checked by `submit_against_shutdown` and `wait_idle_sees_the_idle_moment`.

use std::sync::Arc;

use shiftwork_sync::atomic::Ordering;
use shiftwork_sync::{Deadline, Parker, thread};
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

/// Waits until the last worker has left its loop, and every thread's handle is known.
fn await_last_worker(engine: &Engine, deadline: Deadline) -> bool {
    if engine.is_own_thread() {
        return false;
    }
    let mut state = engine.state.lock();
    while !state.is_closed {
        if deadline.has_passed() {
            return false;
        }
        engine.state_changed.wait_until(&mut state, deadline);
    }
    true
}

pub(crate) fn await_termination(engine: &Engine, deadline: Deadline) -> bool {
    let is_terminated = await_last_worker(engine, deadline);
    if is_terminated {
        engine.exits.join_all();
    }
    is_terminated
}

/// Like [`await_termination`], but it keeps its deadline whatever the threads do on
/// their way out. Returns how many have not exited.
pub(crate) fn await_exits(engine: &Engine, deadline: Deadline) -> usize {
    if !await_last_worker(engine, deadline) {
        // The watch is there for the sake of the workers that are left, unless it is stuck itself.
        let state = engine.state.lock();
        return engine.exits.count_alive().saturating_sub(state.watch.is_standing_by().into());
    }
    match engine.exits.count_alive_at(deadline) {
        // What a user's factory put on a thread goes after our witness, and only a join sees that.
        0 if engine.config.has_own_factory && engine.exits.has_started_any() => {
            usize::from(!join_elsewhere(engine, deadline))
        }
        0 => {
            engine.exits.join_all();
            0
        }
        alive => alive,
    }
}

/// A join has no time-out, so another thread makes it. Says whether it ended in time.
fn join_elsewhere(engine: &Engine, deadline: Deadline) -> bool {
    let (exits, joined) = (Arc::clone(&engine.exits), Arc::<Parker>::default());
    let tell = std::task::Waker::from(Arc::clone(&joined));
    let joiner = thread::Builder::new().spawn(move || {
        exits.join_all();
        tell.wake();
    });
    joiner.is_ok_and(|joiner| joined.park_until(deadline) && joiner.join().is_ok())
}
