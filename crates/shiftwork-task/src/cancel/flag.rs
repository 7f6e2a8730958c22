//! What sources, tasks and their tokens share: a flag that is set once, and follows other flags.
//!
//! Setter:   under a flag's lock, set it, and take its wakers, its ties and a list of its children.
//! Follower: under that lock, join one of those, unless the flag is set.
//! Checked by `child_made_during_a_cancel_is_cancelled`.
//!
//! A flag that nobody holds can only pass a cancel on. With one child it is bypassed, so that a
//! chain keeps no more flags than are in use. The child joins all the flag's parents before it leaves
//! the flag, and stays if one of them is set. So a setter always finds a way to it.
//! Checked by `cancel_reaches_a_child_whose_parent_is_being_dropped`.
//!
//! No two flags are locked at once, and no user code runs under one.

use std::collections::HashSet;
use std::mem;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use shiftwork_sync::atomic::{AtomicBool, AtomicU8, Ordering};
use shiftwork_sync::tally::AtomicU64;
use shiftwork_sync::{Mutex, Slab, WakerKey, Wakers};

use super::CancelReason;
use crate::panic::{Report, contain_and_report};
use crate::task::Task;

/// A hold on a flag, through which it can be set, read and followed.
pub(crate) struct Flag(Arc<Node>);

struct Node {
    /// Zero, or one more than the position in [`CancelReason::ALL`]. Written under the lock.
    reason: AtomicU8,
    /// Whether all below it are set too, so that a second cancel need not walk them.
    has_spread: AtomicBool,
    /// How many [`Flag`]s there are. Children share the node too, but are not counted.
    holds: AtomicU64,
    links: Mutex<Links>,
}

#[derive(Default)]
struct Links {
    wakers: Wakers,
    ties: Slab<Weak<Task>>,
    children: Slab<Weak<Node>>,
    parents: Vec<Parent>,
}

struct Parent {
    node: Arc<Node>,
    /// The child's place among its children.
    key: u32,
}

/// Has a task cancelled by a flag. It spares the task a flag of its own, which few ever look at.
pub(crate) struct Tie {
    pub(crate) flag: Flag,
    /// `None` if the flag was set already.
    key: Option<u32>,
}

struct Canceller(Weak<Task>);

/// Whoever waits for the tokens that have just been set.
#[derive(Debug, Default)]
#[must_use = "nobody hears of the cancel until `wake` is called"]
pub struct Wakeups(Vec<Waker>);

impl Wakeups {
    /// Calls callbacks and wakers, and drops the tied tasks that have not started. No lock may be held.
    pub fn wake(self, report: Report<'_>) {
        for waker in self.0 {
            contain_and_report(report, || waker.wake());
        }
    }

    /// Whether [`Self::wake`] would do nothing.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl IntoIterator for Wakeups {
    type Item = Waker;
    type IntoIter = std::vec::IntoIter<Waker>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Default for Flag {
    fn default() -> Self {
        Self(Arc::new(Node {
            reason: AtomicU8::new(0),
            has_spread: AtomicBool::new(false),
            holds: AtomicU64::new(1),
            links: Mutex::default(),
        }))
    }
}

impl Flag {
    #[inline]
    pub(crate) fn reason(&self) -> Option<CancelReason> {
        self.0.reason()
    }

    #[inline]
    pub(super) fn count_sharers(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// A flag that is set whenever one of `parents` is.
    pub(crate) fn child_of<'a>(parents: impl IntoIterator<Item = &'a Self>) -> Self {
        let child = Self::default();
        // Nobody waits for the child yet.
        parents.into_iter().for_each(|parent| _ = child.follow(parent));
        child
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether it is `other`, or a child of that.
    pub(super) fn is_at_or_just_below(&self, other: &Self) -> bool {
        self.is(other)
            || self.0.links.lock().parents.iter().any(|it| Arc::ptr_eq(&it.node, &other.0))
    }

    /// The caller must look at the flag after this.
    pub(crate) fn tie(&self, task: &Arc<Task>) -> Tie {
        let mut links = self.0.links.lock();
        let key = self.reason().is_none().then(|| links.ties.insert(Arc::downgrade(task)));
        Tie { flag: self.clone(), key }
    }

    /// Has this flag set whenever `parent` is, which may be now.
    pub(crate) fn follow(&self, parent: &Self) -> Wakeups {
        parent.0.adopt(&self.0).map_or_else(|reason| self.set(reason), |()| Wakeups::default())
    }

    /// Sets this flag and all below it. Those that are set already keep their reason.
    pub(crate) fn set(&self, reason: CancelReason) -> Wakeups {
        let (mut reached, mut visited) = (vec![Arc::clone(&self.0)], 0);
        let (mut wakers, mut found_set) = (Vec::new(), HashSet::new());
        while let Some(node) = reached.get(visited).cloned() {
            visited += 1;
            if node.has_spread.load(Ordering::Acquire) {
                continue;
            }
            let mut links = node.links.lock();
            if node.reason().is_none() {
                node.reason.store(reason as u8 + 1, Ordering::Release);
                wakers.extend(links.wakers.take_all());
                let tasks = links.ties.iter().map(|(_, task)| Canceller(Weak::clone(task)));
                wakers.extend(tasks.map(|canceller| Waker::from(Arc::new(canceller))));
            } else if !found_set.insert(Arc::as_ptr(&node)) {
                // Another setter may be half-way below it, but one walk of ours covers that.
                continue;
            }
            reached.extend(links.children.iter().filter_map(|(_, child)| child.upgrade()));
        }
        reached.iter().for_each(|node| node.has_spread.store(true, Ordering::Release));
        Wakeups(wakers)
    }

    /// Registers `waker`, unless the flag is set.
    pub(crate) fn watch(&self, waker: &Waker) -> Option<WakerKey> {
        let waker = waker.clone();
        let mut links = self.0.links.lock();
        if self.reason().is_some() { None } else { Some(links.wakers.insert(waker)) }
    }

    /// Takes back a waker that [`Self::watch`] registered, unless it is being woken.
    pub(crate) fn unwatch(&self, key: WakerKey) -> Option<Waker> {
        self.0.links.lock().wakers.remove(key)
    }
}

impl Clone for Flag {
    #[inline]
    fn clone(&self) -> Self {
        self.0.holds.fetch_add(1, Ordering::Relaxed);
        Self(Arc::clone(&self.0))
    }
}

impl Drop for Flag {
    #[inline]
    fn drop(&mut self) {
        let was_last_hold = self.0.holds.fetch_sub(1, Ordering::AcqRel) == 1;
        if was_last_hold && Arc::strong_count(&self.0) > 1 {
            self.0.bypass_if_unused();
        }
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        drop(self.key.and_then(|key| self.flag.0.links.lock().ties.remove(key)));
    }
}

impl Wake for Canceller {
    fn wake(self: Arc<Self>) {
        if let Some(task) = self.0.upgrade().filter(|task| !task.is_claimed()) {
            task.cancel();
        }
    }
}

impl Node {
    #[inline]
    fn reason(&self) -> Option<CancelReason> {
        let position = self.reason.load(Ordering::Acquire).checked_sub(1)?;
        Some(CancelReason::ALL[usize::from(position)])
    }

    /// Makes `child` one of its children, unless it is set.
    fn adopt(self: &Arc<Self>, child: &Arc<Self>) -> Result<(), CancelReason> {
        let mut links = self.links.lock();
        if let Some(reason) = self.reason() {
            return Err(reason);
        }
        let key = links.children.insert(Arc::downgrade(child));
        drop(links);
        child.links.lock().parents.push(Parent { node: Arc::clone(self), key });
        Ok(())
    }

    /// If nobody holds it and it has just one child, hands that to its own parents.
    fn bypass_if_unused(self: &Arc<Self>) {
        if self.holds.load(Ordering::Acquire) > 0 {
            return;
        }
        let links = self.links.lock();
        if links.children.len() != 1 || self.reason().is_some() {
            return;
        }
        let Some(child) = links.children.iter().find_map(|(_, child)| child.upgrade()) else {
            return;
        };
        let parents = links.parent_nodes();
        drop(links);

        let known = child.links.lock().parent_nodes();
        let is_new = |parent: &&Arc<Self>| !known.iter().any(|it| Arc::ptr_eq(it, parent));
        if parents.iter().filter(is_new).all(|parent| parent.adopt(&child).is_ok()) {
            let is_this = |parent: &mut Parent| Arc::ptr_eq(&parent.node, self);
            let left = Vec::from_iter(child.links.lock().parents.extract_if(.., is_this));
            left.into_iter().for_each(|parent| drop(parent.leave()));
        }
    }
}

impl Links {
    fn parent_nodes(&self) -> Vec<Arc<Node>> {
        self.parents.iter().map(|parent| Arc::clone(&parent.node)).collect()
    }
}

impl Parent {
    fn leave(self) -> Arc<Node> {
        self.node.links.lock().children.remove(self.key);
        self.node
    }
}

/// A loop, since a chain of any length may go at once.
impl Drop for Node {
    fn drop(&mut self) {
        let mut parents = mem::take(&mut self.links.get_mut().parents);
        while let Some(parent) = parents.pop() {
            let parent = parent.leave();
            parent.bypass_if_unused();
            if let Some(mut unused) = Arc::into_inner(parent) {
                parents.append(&mut unused.links.get_mut().parents);
            }
        }
    }
}
