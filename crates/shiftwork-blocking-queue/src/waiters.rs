//! Who waits for an item, or for room. It all lives under the lock of the calls that supply it.

use std::collections::BTreeMap;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::task::Waker;

use shiftwork_sync::{Sleepers, drop_payload};

#[derive(Default)]
pub(crate) struct Waiters {
    pub(crate) threads: Sleepers,
    pub(crate) futures: Line,
}

impl Waiters {
    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.threads.any() || !self.futures.wakers.is_empty()
    }

    /// Picks who must hear of `count` new items or places.
    ///
    /// Threads and futures are counted apart. So a future that nobody polls cannot
    /// use up a thread's wake-up, and threads cannot use up all of the futures'.
    pub(crate) fn claim(&mut self, count: usize) -> Claim {
        Claim {
            threads: (0..count).take_while(|_| self.threads.claim_one()).count(),
            futures: count.min(self.futures.wakers.len()),
        }
    }
}

/// How many waiters to wake once all locks are released.
#[must_use]
pub(crate) struct Claim {
    pub(crate) threads: usize,
    pub(crate) futures: usize,
}

/// A future's place in a [`Line`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(u64);

/// The wakers of waiting futures, oldest first. Whatever leaves is handed back, not dropped.
#[derive(Default)]
pub(crate) struct Line {
    wakers: BTreeMap<Place, Waker>,
    places_given: u64,
    /// Unused wake-ups, the one that is being passed on included.
    pub(crate) to_pass_on: usize,
}

impl Line {
    /// A future that had a `place` before returns to it. It must have left it since.
    pub(crate) fn join(&mut self, place: Option<Place>, waker: Waker) -> Place {
        let place = place.unwrap_or_else(|| {
            self.places_given += 1;
            Place(self.places_given)
        });
        self.wakers.insert(place, waker);
        place
    }

    /// Returns nothing if the waker was taken to be woken.
    pub(crate) fn leave(&mut self, place: Place) -> Option<Waker> {
        self.wakers.remove(&place)
    }

    pub(crate) fn take_first(&mut self) -> Option<Waker> {
        self.wakers.pop_first().map(|(_, waker)| waker)
    }
}

/// Only leaked futures leave wakers behind.
impl Drop for Line {
    fn drop(&mut self) {
        mem::take(&mut self.wakers).into_values().for_each(discard);
    }
}

/// Says whether the waker returned. Its panic stops here, since the caller may hold an item.
pub(crate) fn wake(waker: Waker) -> bool {
    returns(|| waker.wake())
}

pub(crate) fn discard(waker: Waker) {
    returns(|| drop(waker));
}

fn returns(user_code: impl FnOnce()) -> bool {
    panic::catch_unwind(AssertUnwindSafe(user_code)).map_err(drop_payload).is_ok()
}
