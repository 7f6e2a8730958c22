//! What a cancel source and its tokens share: one flag in a tree of them.
//!
//! Canceller: set the flag, then read its children under their lock.
//! New child: join the children under that lock, then read the flag.
//! Checked by `child_made_during_a_cancel_is_cancelled`.

use std::sync::{Arc, Weak};
use std::task::Waker;

use shiftwork_sync::atomic::{AtomicBool, Ordering};
use shiftwork_sync::{Latch, Mutex, Slab};

use crate::panic::contain;

#[derive(Default)]
pub(super) struct Flag {
    pub(super) latch: Latch,
    children: Mutex<Slab<Weak<Self>>>,
    /// Whether all below it are set too, so that a second cancel need not walk them.
    has_spread: AtomicBool,
    /// Only for its drop.
    parent: Mutex<Option<Parent>>,
}

enum Parent {
    Flag(Arc<Flag>, u32),
    /// A registration with some other token.
    Other {
        _watch: Box<dyn Send>,
    },
}

impl Flag {
    pub(super) fn child_of(parent: &Arc<Self>) -> Arc<Self> {
        let child = Arc::<Self>::default();
        let key = parent.children.lock().insert(Arc::downgrade(&child));
        *child.parent.lock() = Some(Parent::Flag(Arc::clone(parent), key));
        child
    }

    /// A flag that is set by the waker that it gives to `watch`. It keeps what that returns.
    pub(super) fn woken_by<W: Send + 'static>(watch: impl FnOnce(&Waker) -> W) -> Arc<Self> {
        struct Setter(Weak<Flag>);

        impl std::task::Wake for Setter {
            fn wake(self: Arc<Self>) {
                self.0.upgrade().into_iter().for_each(|flag| flag.set());
            }
        }
        let flag = Arc::<Self>::default();
        let _watch = Box::new(watch(&Arc::new(Setter(Arc::downgrade(&flag))).into()));
        *flag.parent.lock() = Some(Parent::Other { _watch });
        flag
    }

    /// Sets the whole tree before it wakes anyone, since a waker may take any length of time.
    pub(super) fn set(self: &Arc<Self>) {
        let (mut tree, mut visited) = (vec![Arc::clone(self)], 0);
        while let Some(flag) = tree.get(visited).cloned() {
            visited += 1;
            if !flag.has_spread.load(Ordering::Acquire) {
                flag.latch.set();
                tree.extend(flag.children.lock().iter().filter_map(|(_, child)| child.upgrade()));
            }
        }
        tree.iter().for_each(|flag| flag.has_spread.store(true, Ordering::Release));
        for waker in tree.iter().flat_map(|flag| flag.latch.take_wakers()) {
            // There is no handler to tell, and the panic hook has shown it.
            _ = contain(|| waker.wake());
        }
    }
}

/// A loop, since a chain of any length may go at once.
impl Drop for Flag {
    fn drop(&mut self) {
        let mut next = self.parent.get_mut().take();
        while let Some(Parent::Flag(parent, key)) = next {
            parent.children.lock().remove(key);
            next = Arc::into_inner(parent).and_then(|mut parent| parent.parent.get_mut().take());
        }
    }
}
