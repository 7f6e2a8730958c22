//! Counts the threads on a condition variable, so that each is woken once.

/// The threads that wait on one [`Condvar`](crate::Condvar). It lives under
/// that condition variable's mutex.
///
/// `woken` never exceeds the waiters that are really awake: a waiter that timed
/// out may use up another's wake-up, which costs a spare notification but never
/// loses one. Every waiter must look at its condition again after waiting.
#[derive(Debug, Default)]
pub struct Sleepers {
    waiting: usize,
    woken: usize,
}

impl Sleepers {
    /// Call before waiting.
    #[inline]
    pub fn enter(&mut self) {
        self.waiting += 1;
    }

    /// Call after waiting, however the wait ended.
    #[inline]
    pub fn leave(&mut self) {
        self.waiting -= 1;
        self.woken = self.woken.saturating_sub(1);
    }

    /// Whether a waiter may still be asleep.
    #[inline]
    pub fn any(&self) -> bool {
        self.woken < self.waiting
    }

    /// If this returns true, the caller must `notify_one`.
    #[inline]
    #[must_use]
    pub fn claim_one(&mut self) -> bool {
        let any = self.any();
        self.woken += usize::from(any);
        any
    }
}
