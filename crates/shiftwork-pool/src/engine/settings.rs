//! Changing the limits of a running pool.
//!
//! Checked by `blocked_submitter_against_resize`, `larger_capacity_admits_a_blocked_submitter`
//! and `shorter_keep_alive_wakes_a_sleeper`.

use std::time::Duration;
use std::{io, mem};

use shiftwork_sync::tally::Relaxed;
use shiftwork_task::ConfigError;

use super::Engine;
use super::workers::starts;
use crate::rules;

pub(crate) fn prestart(engine: &Engine) -> io::Result<usize> {
    // Workers with a short keep-alive may retire as fast as they are started.
    let missing = engine.change(|locked| locked.state.crew.threads..locked.state.limits.core);
    let mut started = 0;
    while started < missing.len()
        && let Some(reservation) = engine.change(|locked| {
            let state = &locked.state;
            let is_wanted = !state.life.is_shut_down() && state.crew.threads < state.limits.core;
            is_wanted.then(|| locked.reserve_thread(None))
        })
    {
        let (result, errands) = starts::start(engine, reservation);
        engine.run_errands(errands);
        result.map_err(|(error, _)| error)?;
        started += 1;
    }
    Ok(started)
}

/// Settling starts the threads that the new limits allow. A failure is counted and
/// logged, and the workers that exist carry on.
pub(crate) fn resize(engine: &Engine, core: usize, max: usize) -> Result<(), ConfigError> {
    rules::check_size(core, max)?;
    engine.change(|locked| {
        locked.state.limits.resize(core, max);
        locked.take_sample();
        locked.state.starts.last_has_failed = false;
        locked.state.crew.wake_all();
    });
    Ok(())
}

pub(crate) fn set_core_timeout(engine: &Engine, enabled: bool) {
    engine.change(|locked| {
        let was_enabled = mem::replace(&mut locked.state.limits.core_timeout, enabled);
        if enabled && !was_enabled {
            locked.state.crew.idle_floor = locked.now.get();
            locked.state.crew.wake_all();
        }
    });
}

pub(crate) fn set_keep_alive(engine: &Engine, idle_time: Duration) {
    engine.change(|locked| {
        locked.state.limits.keep_alive = idle_time;
        locked.state.crew.wake_all();
        locked.state.watch.wake(&engine.watch_wake);
    });
}

pub(crate) fn set_queue_capacity(engine: &Engine, tasks: usize) -> Result<(), ConfigError> {
    if engine.config.has_custom_queue {
        return Err(ConfigError::Conflict("queue", "queue_capacity"));
    }
    engine.change(|locked| {
        locked.backlog().set_capacity(tasks);
        engine.is_unbounded.store(tasks == usize::MAX, Relaxed);
    });
    Ok(())
}
