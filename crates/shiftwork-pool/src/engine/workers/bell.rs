//! Where one worker sleeps, and how it learns that it has a `WorkerLocal`'s state to drop.
//!
//! Last clone: raise the flag, take `state` and release it, then notify.
//! Worker:     look at the flag after each task, and under `state` before it sleeps.
//! Checked by `idle_worker_drops_the_state_of_a_worker_local_that_has_gone`.

use std::sync::atomic::Ordering::AcqRel;
use std::sync::{Arc, Weak};
use std::task::Wake;

use shiftwork_sync::Condvar;
use shiftwork_sync::tally::{AtomicBool, Relaxed};
use shiftwork_task::internal::drop_dead_states;

use crate::engine::Engine;

pub(crate) struct Bell {
    pub(crate) condvar: Condvar,
    has_dead_states: AtomicBool,
    engine: Weak<Engine>,
}

impl Bell {
    pub(crate) fn new(engine: &Engine) -> Arc<Self> {
        let (condvar, has_dead_states) = Default::default();
        Arc::new(Self { condvar, has_dead_states, engine: engine.this.clone() })
    }

    #[inline]
    pub(crate) fn has_dead_states(&self) -> bool {
        self.has_dead_states.load(Relaxed)
    }

    /// It runs user code.
    #[inline]
    pub(crate) fn drop_dead_states(&self) {
        if self.has_dead_states() && self.has_dead_states.swap(false, AcqRel) {
            drop_dead_states();
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_dead_states.swap(true, AcqRel);
        if let Some(engine) = self.engine.upgrade() {
            drop(engine.state.lock());
            self.condvar.notify_one();
        }
    }
}
