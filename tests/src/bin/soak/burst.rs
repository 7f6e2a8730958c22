//! What a burst took goes with the burst, even while one task from its middle stays queued.

use std::sync::{Arc, RwLock};

use anyhow::{Result, ensure};
use fastrand::Rng;
use shiftwork::ThreadPool;
use shiftwork_tests::{eventually, pick};

use crate::audit::PATIENCE;
use crate::heap_size;

const TASKS: usize = 40_000;
/// Room kept for the next burst. The burst itself takes ten to fifty times as much.
const MOST_KEPT: usize = 512 * 1024;

pub(crate) fn leaves_little(rng: &mut Rng) -> Result<()> {
    let (keys, has_priorities, has_handles) = (pick(rng, [1, 300, TASKS]), rng.bool(), rng.bool());
    let pool = ThreadPool::builder().core_threads(2).priorities(has_priorities).build()?;
    let lanes = pool.lanes().max_running(1).build()?;
    let [endless, during_burst] = [(); 2].map(|()| Arc::new(RwLock::new(())));
    let (_never_ends, burst) = (endless.write(), during_burst.write());
    let wait_for = |gate: &Arc<RwLock<()>>| {
        let gate = Arc::clone(gate);
        move || drop(gate.read())
    };
    lanes.task(None).execute(wait_for(&endless))?;
    pool.execute(wait_for(&during_burst))?;

    let (before, stays) = (heap_size(), rng.usize(TASKS / 2..TASKS));
    for number in 0..TASKS {
        let task = match rng.u8(..4) {
            _ if number == stays => lanes.task(None),
            0 => pool.task(),
            _ => lanes.task(Some(rng.usize(..keys))),
        };
        let task = if has_priorities { task.priority(rng.i32(-2..=2)) } else { task };
        if !has_handles {
            task.execute(|| ())?;
        } else if let handle = task.submit(|| ())?
            && number != stays
            && rng.u8(..8) == 0
        {
            _ = handle.cancel();
        }
    }
    let taken = heap_size().saturating_sub(before);
    drop(burst);
    eventually(PATIENCE, || {
        let (stats, kept) = (pool.stats(), heap_size().saturating_sub(before));
        ensure!((stats.active, stats.queued) == (1, 1), "the burst goes on: {stats:?}");
        ensure!(
            kept <= MOST_KEPT,
            "{kept} of {taken} bytes stay ({keys} keys, priorities: {has_priorities}, \
             handles: {has_handles})"
        );
        Ok(())
    })
}
