//! Checks that each item arrived exactly once.
//!
//! Tasks sign in with [`record`]. Each thread has a cache line of its own for
//! that, since one shared counter would cost more than the pools it measures.

use std::iter::Sum;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread;
use std::time::Duration;

/// The count and checksum of some numbered items, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Receipt {
    pub(crate) count: u64,
    checksum: u64,
}

impl Receipt {
    #[inline]
    pub(crate) fn add(&mut self, id: u64) {
        self.count += 1;
        self.checksum = self.checksum.wrapping_add(scramble(id));
    }

    pub(crate) fn check(self, sent: Self) {
        assert_eq!(self, sent, "what arrived is not what was sent");
    }
}

/// Not linear, so that items lost and items doubled do not cancel out.
#[inline]
fn scramble(id: u64) -> u64 {
    id.wrapping_mul(id ^ 0x9E37_79B9_7F4A_7C15)
}

impl FromIterator<u64> for Receipt {
    #[inline]
    fn from_iter<I: IntoIterator<Item = u64>>(ids: I) -> Self {
        let mut receipt = Self::default();
        ids.into_iter().for_each(|id| receipt.add(id));
        receipt
    }
}

impl Sum for Receipt {
    fn sum<I: Iterator<Item = Self>>(receipts: I) -> Self {
        receipts.fold(Self::default(), |a, b| Self {
            count: a.count + b.count,
            checksum: a.checksum.wrapping_add(b.checksum),
        })
    }
}

/// Written by one thread only.
#[derive(Default)]
#[repr(align(128))]
struct Slot {
    count: AtomicU64,
    checksum: AtomicU64,
}

static SLOTS: Mutex<Vec<&Slot>> = Mutex::new(Vec::new());
/// What earlier calls of `wait_for` have accounted for.
static SETTLED: Mutex<Receipt> = Mutex::new(Receipt { count: 0, checksum: 0 });

thread_local! {
    static SLOT: &'static Slot = {
        let slot = Box::leak(Box::default());
        SLOTS.lock().unwrap().push(slot);
        slot
    };
}

#[inline]
pub(crate) fn record(id: u64) {
    SLOT.with(|slot| {
        slot.checksum.store(slot.checksum.load(Relaxed).wrapping_add(scramble(id)), Relaxed);
        slot.count.store(slot.count.load(Relaxed) + 1, Release);
    });
}

/// Waits until the items `sent` since the last call are recorded, and checks them.
pub(crate) fn wait_for(sent: Receipt) {
    let mut settled = SETTLED.lock().unwrap();
    *settled = [*settled, sent].into_iter().sum();
    while recorded().count < settled.count {
        thread::sleep(Duration::from_micros(200));
    }
    recorded().check(*settled);
}

fn recorded() -> Receipt {
    let read = |slot: &&Slot| Receipt {
        count: slot.count.load(Acquire),
        checksum: slot.checksum.load(Relaxed),
    };
    SLOTS.lock().unwrap().iter().map(read).sum()
}

#[test]
fn two_items_lost_and_two_doubled_do_not_cancel_out() {
    assert_eq!(Receipt::from_iter([1, 2, 3, 4]), Receipt::from_iter([4, 2, 1, 3]));
    assert_ne!(Receipt::from_iter([1, 2, 3, 4]), Receipt::from_iter([2, 2, 3, 3]));
}
