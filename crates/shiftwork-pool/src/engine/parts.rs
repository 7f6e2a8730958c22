//! What a scope needs to run tasks that never were in the backlog, at the cost of no lock.

use std::sync::OnceLock;

use shiftwork_sync::CachePadded;
use shiftwork_sync::tally::{AtomicU64, Relaxed};
use shiftwork_task::Outcome;
use shiftwork_task::internal::Ending;

use super::{Engine, Locked};

const STRIPES: usize = 32;

/// Such tasks that have completed, and are not in the pool's counts yet.
#[derive(Default)]
pub(super) struct Parts(OnceLock<Box<[CachePadded<AtomicU64>; STRIPES]>>);

impl Engine {
    /// Counts a task as submitted and ended. Threads that give different `stripe`s rarely meet.
    #[inline]
    pub(crate) fn count_part(&self, stripe: usize, ending: Ending) {
        if ending == Ending::Ran(Outcome::Completed) {
            self.parts.0.get_or_init(Box::default)[stripe % STRIPES].fetch_add(1, Relaxed);
        } else {
            self.change(|locked| locked.count_passing(ending));
        }
    }

    /// Whether a task of a priority above zero waits for a worker.
    #[inline]
    pub(crate) fn is_outranked(&self) -> bool {
        self.config.has_priorities
            && (self.urgency() > 0 || self.front.lock().outbox.urgency() > Some(0))
    }

    /// Whether it has not been shut down.
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Whether its queue has no limit.
    #[inline]
    pub(crate) fn is_unbounded(&self) -> bool {
        self.is_unbounded.load(Relaxed)
    }
}

impl Locked<'_> {
    /// Brings the pool's counts up to date, for someone who reads them.
    pub(super) fn collect_parts(&mut self) {
        let Some(stripes) = self.engine.parts.0.get() else { return };
        self.count_successes(stripes.iter().map(|stripe| stripe.swap(0, Relaxed)).sum());
    }
}
