//! The aides: threads that run errands for those who must not, which are the watch and a thread
//! that polls a future.
//!
//! One is enough until it is stuck in an errand. Then the watch starts more, so that a slow
//! fallback or callback holds up no other task's end.
//!
//! Anyone: under `state`, queue the errands; then wake an aide that is free, or start the first.
//! Aide:   under `state`, take an errand or sleep.
//! Checked by `errand_against_the_aide_falling_asleep`.

use std::collections::VecDeque;
use std::task::Waker;
use std::time::Duration;

use shiftwork_sync::{Deadline, MutexGuard, Tick};
use shiftwork_task::internal::host_states;

use crate::engine::{Engine, Errand, Locked, watch};

/// If no errand has been taken for this long, the number of aides doubles.
const PATIENCE: Duration = Duration::from_millis(10);

/// A model has five threads in all.
const MOST_AIDES: usize = if cfg!(shiftwork_loom) { 1 } else { 256 };

/// How long the last aide stays without an errand, unless the pool's keep-alive is shorter.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Aides {
    errands: VecDeque<Errand>,
    /// It includes those being started.
    threads: usize,
    busy: usize,
    /// When an errand was last taken, or more aides were last called for.
    last_progress: Tick,
}

impl Aides {
    pub(crate) fn add(&mut self, errand: Errand) {
        // Waking someone is quick, and what has been woken may be what a slow errand waits for.
        if errand.wakes_someone() {
            self.errands.push_front(errand);
        } else {
            self.errands.push_back(errand);
        }
    }

    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        self.errands.len() + self.busy > 0
    }

    pub(crate) fn free(&self) -> usize {
        self.threads - self.busy
    }

    /// When more aides will be needed, if none takes an errand before.
    #[inline]
    pub(crate) fn stuck_at(&self) -> Tick {
        let may_grow = self.free() == 0 && self.threads > 0 && self.threads < MOST_AIDES;
        if may_grow && !self.errands.is_empty() {
            self.last_progress.after(PATIENCE)
        } else {
            Tick::NEVER
        }
    }
}

impl Locked<'_> {
    /// Has an aide come for the errands that are queued.
    #[inline]
    pub(crate) fn call_aides(&mut self) {
        let aides = &mut self.state.aides;
        if aides.errands.is_empty() {
            return;
        }
        if aides.free() > 0 {
            self.engine.aide_wake.notify_one();
        } else if aides.threads == 0 || self.now.has_reached(aides.stuck_at()) {
            let more = aides.threads.clamp(1, aides.errands.len()).min(MOST_AIDES - aides.threads);
            aides.threads += more;
            aides.last_progress = self.now.get();
            self.state.starts.under_way += more;
            self.errands.extend(std::iter::repeat_with(|| Errand::StartAide).take(more));
        }
    }
}

/// Starts an aide. If there then is none, the caller gets their errands too.
pub(crate) fn start(engine: &Engine) -> Vec<Errand> {
    let spawned = watch::spawn(engine, |engine| {
        // It is never idle for long, so nobody needs to wake it for a state that has gone.
        host_states(Waker::noop().clone(), || live(engine));
    });
    let note_outcome = |locked: &mut Locked<'_>| {
        locked.state.starts.under_way -= 1;
        let aides = &mut locked.state.aides;
        aides.threads -= usize::from(spawned.is_err());
        if spawned.is_err() && aides.threads == 0 {
            locked.errands.push(Errand::keep_hooks(engine));
            locked.errands.extend(aides.errands.drain(..));
        }
    };
    engine.errands_of(note_outcome)
}

fn live(engine: &Engine) {
    let mut state = engine.state.lock();
    let (mut is_busy, mut retirement) = (false, None);
    loop {
        let (stays, errands) = engine.change_locked(&mut state, |locked| {
            let (is_closed, keep_alive) = (locked.state.is_closed, locked.state.limits.keep_alive);
            let aides = &mut locked.state.aides;
            let errand = aides.errands.pop_front();
            aides.busy = aides.busy + usize::from(errand.is_some()) - usize::from(is_busy);
            is_busy = errand.is_some();
            if let Some(errand) = errand {
                (aides.last_progress, retirement) = (locked.now.get(), None);
                locked.errands.push(errand);
                return true;
            }
            aides.errands = VecDeque::new();
            let retirement =
                retirement.get_or_insert_with(|| Deadline::after(keep_alive.min(KEEP_ALIVE)));
            let stays = aides.free() == 1 && !is_closed && !retirement.has_passed();
            aides.threads -= usize::from(!stays);
            stays
        });
        if !errands.is_empty() {
            MutexGuard::unlocked(&mut state, || engine.run_errands(errands));
        } else if let (true, Some(retirement)) = (stays, retirement) {
            engine.aide_wake.wait_until(&mut state, retirement);
        }
        if !stays {
            return;
        }
    }
}
