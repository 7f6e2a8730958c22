//! The wakers that wait for an event which happens once.

use std::task::Waker;

use crate::Slab;

/// Names one registration of a waker, which a waker's own address cannot do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WakerKey(u32);

const FIRST: WakerKey = WakerKey(u32::MAX);

/// A set of wakers, which allocates only for a second one.
///
/// It never calls or drops a waker, which is user code: it hands them back.
#[derive(Debug, Default)]
pub struct Wakers {
    first: Option<Waker>,
    others: Option<Box<Slab<Waker>>>,
}

impl Wakers {
    /// Adds `waker`.
    #[inline]
    pub fn insert(&mut self, waker: Waker) -> WakerKey {
        if self.first.is_some() {
            return WakerKey(self.others.get_or_insert_default().insert(waker));
        }
        self.first = Some(waker);
        FIRST
    }

    /// Takes back the waker of `key`.
    #[inline]
    pub fn remove(&mut self, key: WakerKey) -> Option<Waker> {
        if key == FIRST { self.first.take() } else { self.others.as_mut()?.remove(key.0) }
    }

    /// Takes out all of them. Nothing may be inserted afterwards, since their keys are still about.
    #[inline]
    pub fn take_all(&mut self) -> impl Iterator<Item = Waker> + use<> {
        let others = self.others.take().into_iter().flat_map(|others| others.into_values());
        self.first.take().into_iter().chain(others)
    }
}
