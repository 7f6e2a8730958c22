//! Who gets a turn, when, and at what cost. Nothing here is timed.

mod in_place;
mod maps;
mod room;
mod shedding;
mod stack;
mod steps;
mod threads;
mod time;
mod user_code;

use std::task::{Poll, Waker};

use shiftwork_pool::*;

use crate::rig::*;

/// Has `job` stand in the line for room, as a timer's run does.
#[track_caller]
fn line_up(pool: &PoolHandle, job: Job, left_line: &Waker) {
    assert!(matches!(pool.offer_in_turn(job, left_line), Poll::Pending));
}

/// A waker, and a log with an entry for each time that it is woken.
fn counting_waker() -> (Waker, Log<()>) {
    let wakes = Log::default();
    let log = wakes.clone();
    (waker(move || log.push(())), wakes)
}
