//! A new thread's start hook, and what follows if it panics.
//!
//! That thread runs no task. It keeps its place in the crew through a pause, and then gives it to
//! a new one, so that no other thread has to keep the time.

use std::io;
use std::time::Duration;

use super::starts::Reservation;
use crate::engine::role::{self, Role};
use crate::engine::{Engine, Errand, Locked};

/// `on_thread_start` states both. Each pause is twice as long as the one before it.
const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(10);

/// Says whether the thread is set up. If not, it no longer counts as a worker.
pub(crate) fn run(engine: &Engine, number: u64, attempt: u32) -> bool {
    let observers = &engine.observers;
    let is_set_up = engine.config.clock.awaited(|| {
        // A peak may be over by the next round.
        engine.send_metrics();
        observers.thread_started(number)
    });
    if observers.has_start_hook {
        engine.change(|locked| {
            let starts = &mut locked.state.starts;
            starts.hook_has_failed = !is_set_up;
            starts.in_hook -= usize::from(is_set_up);
            if !is_set_up {
                locked.state.ledger.fail_to_start();
            }
        });
    }
    if !is_set_up {
        role::take_for_good(engine.number, Role::Aside);
        engine.config.clock.awaited(|| make_way(engine, attempt));
    }
    is_set_up
}

fn make_way(engine: &Engine, attempt: u32) {
    let error = io::Error::other("the `on_thread_start` hook panicked");
    engine.observers.thread_failed(&error);
    let may_retry = attempt < ATTEMPTS;
    if may_retry && engine.change(|locked| locked.needs_thread()) {
        engine.pause(FIRST_PAUSE * (1 << (attempt - 1)));
    }
    engine.change(|locked| {
        locked.state.starts.in_hook -= 1;
        // The pool is not idle until the handles of the tasks that this strands have resolved.
        locked.state.life.finishing += 1;
        locked.state.ledger.retire();
        if may_retry && locked.needs_thread() {
            locked.state.crew.remove_free();
            let next = Reservation { attempt: attempt + 1, ..locked.reserve_thread(None) };
            locked.errands.push(Errand::StartThreads(vec![next]));
        } else {
            locked.cancel_reservation(&error);
        }
    });
    engine.change(|locked| locked.state.life.finishing -= 1);
}

impl Locked<'_> {
    /// Whether a thread that has failed should be replaced.
    fn needs_thread(&self) -> bool {
        let is_surplus = self.state.crew.dismissed + self.state.crew.resting > 0;
        !is_surplus && (!self.state.life.is_shut_down() || !self.load().has_no_work())
    }
}
