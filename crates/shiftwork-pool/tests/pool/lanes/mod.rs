//! Lanes.

mod joins;
mod keys;
mod order;
mod room;
mod shares;
mod turns;

use shiftwork_pool::*;

use crate::rig::*;

fn capped(pool: &PoolHandle, max_running: usize) -> Lanes<char> {
    pool.lanes().max_running(max_running).build().unwrap()
}

/// Has a task of `key` running until the gate is dropped.
fn holding(lanes: &Lanes<char>, key: char) -> Gate {
    let gate = Gate::default();
    lanes.task(key).execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    gate
}

/// Queued and running.
fn counts(lanes: &Lanes<char>, key: char) -> (usize, usize) {
    (lanes.queued(&key), lanes.running(&key))
}
