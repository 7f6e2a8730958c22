//! Entries that can be found and taken out anywhere: by task, by deadline, or along a list.

use std::sync::Arc;

use shiftwork_delay_heap::{DelayHeap, Key};
use shiftwork_sync::{Slab, Tick};
use shiftwork_task::Job;
use shiftwork_task::internal::{Dispatch, Task};

use crate::entry::{Entry, Stamp, Wide, Work};
use crate::hand::Hand;

pub(crate) type NodeId = u32;
pub(crate) type LaneId = u32;
pub(super) type QueueId = u32;

const END: NodeId = NodeId::MAX;

pub(crate) struct Node {
    work: Stored,
    pub(crate) stamp: Stamp,
    pub(crate) stage: Stage,
    pub(crate) lane: LaneId,
    expiry: Option<Key>,
    /// For its queue, or for the list of promised nodes.
    in_order: Links,
    /// For the list of all queued nodes that are timed.
    by_age: Links,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    previous: NodeId,
    pub(super) next: NodeId,
}

pub(super) type Row<T = Node> = fn(&mut T) -> &mut Links;

const IN_ORDER: Row = |node| &mut node.in_order;
const BY_AGE: Row = |node| &mut node.by_age;

/// [`Work`] that is quick to move: a wide closure stays in `Nodes::wides`.
pub(super) enum Stored {
    Job(Job),
    Wide(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// A free worker is on its way to it.
    Promised {
        /// Whether its lane counts it as running.
        is_counted: bool,
        /// The number of the thread that is being started for it, or zero.
        thread: u64,
    },
    Queued(QueueId),
    /// In the line for room, with this number.
    Waiting(u64),
}

impl Node {
    #[inline]
    fn has_age(&self) -> bool {
        self.stamp.submitted_at != Tick::NEVER && matches!(self.stage, Stage::Queued(_))
    }

    pub(crate) fn job(&self) -> Option<&Job> {
        if let Stored::Job(job) = &self.work { Some(job) } else { None }
    }
}

/// Nodes, or lanes, in a row.
#[derive(Clone, Copy)]
pub(super) struct List {
    first: NodeId,
    last: NodeId,
}

impl Default for List {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl List {
    pub(super) const EMPTY: Self = Self { first: END, last: END };

    #[inline]
    pub(super) fn first(self) -> Option<NodeId> {
        Some(self.first).filter(|&id| id != END)
    }

    pub(super) fn last(self) -> Option<NodeId> {
        Some(self.last).filter(|&id| id != END)
    }

    #[inline(always)]
    pub(super) fn push<T>(&mut self, nodes: &mut Slab<T>, row: Row<T>, id: NodeId) {
        let previous = std::mem::replace(&mut self.last, id);
        *row(&mut nodes[id]) = Links { previous, next: END };
        *nodes.get_mut(previous).map_or(&mut self.first, |node| &mut row(node).next) = id;
    }

    fn push_front(&mut self, nodes: &mut Slab<Node>, row: Row, id: NodeId) {
        let next = std::mem::replace(&mut self.first, id);
        *row(&mut nodes[id]) = Links { previous: END, next };
        *nodes.get_mut(next).map_or(&mut self.last, |node| &mut row(node).previous) = id;
    }

    #[inline(always)]
    pub(super) fn remove<T>(&mut self, nodes: &mut Slab<T>, row: Row<T>, id: NodeId) {
        let Links { previous, next } = *row(&mut nodes[id]);
        // The next node may be far away in memory, and the first one's `previous` is never read.
        if self.first == id {
            *self = if next == END { Self::EMPTY } else { Self { first: next, ..*self } };
            return;
        }
        row(&mut nodes[previous]).next = next;
        *nodes.get_mut(next).map_or(&mut self.last, |node| &mut row(node).previous) = previous;
    }
}

#[derive(Default)]
pub(crate) struct Nodes {
    nodes: Slab<Node>,
    wides: Slab<Wide>,
    expiries: DelayHeap<NodeId>,
    by_age: List,
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Nodes {
    pub(crate) fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id)
    }

    /// A task's note is only a hint, since a node's number is given out again.
    pub(crate) fn find(&self, task: &Arc<Task>) -> Option<NodeId> {
        let found = self.get(task.note())?.job()?.task()?;
        Arc::ptr_eq(found, task).then(|| task.note())
    }

    /// When the first of them expires.
    #[inline]
    pub(crate) fn next_expiry(&self) -> Tick {
        self.expiries.next_due().map_or(Tick::NEVER, Tick)
    }

    pub(crate) fn first_expired(&mut self, now: Tick) -> Option<NodeId> {
        let key = self.expiries.peek_due_key(now.0)?;
        self.expiries.get(key).copied()
    }

    pub(super) fn store(&mut self, Entry { work, stamp }: Entry) -> Entry<Stored> {
        let work = match work {
            Work::Job(job) => Stored::Job(job),
            Work::Wide(closure) => Stored::Wide(self.wides.insert(closure)),
        };
        Entry { work, stamp }
    }

    /// Empties `hand`.
    #[inline(always)]
    pub(super) fn store_from(&mut self, hand: &mut Hand) -> Entry<Stored> {
        let wide =
            || Stored::Wide(self.wides.insert(hand.wide.take().expect("the hand is not empty")));
        Entry { work: hand.job.take().map_or_else(wide, Stored::Job), stamp: hand.stamp.take() }
    }

    #[inline(always)]
    pub(super) fn fetch_into(&mut self, Entry { work, stamp }: Entry<Stored>, hand: &mut Hand) {
        match work {
            Stored::Job(job) => hand.job = Some(job),
            Stored::Wide(key) => hand.wide = self.wides.remove(key),
        }
        hand.stamp = stamp;
    }

    pub(super) fn fetch(&mut self, work: Stored) -> Work {
        match work {
            Stored::Job(job) => Work::Job(job),
            Stored::Wide(key) => Work::Wide(self.wides.remove(key).expect("its closure is here")),
        }
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, entry: Entry<Stored>, lane: LaneId, stage: Stage) -> NodeId {
        let (id, Entry { work, stamp }) = (self.nodes.next_key(), entry);
        if let Stored::Job(job) = &work {
            job.task().inspect(|task| task.set_note(id));
        }
        let expiry =
            (stamp.expires_at != Tick::NEVER).then(|| self.expiries.insert(stamp.expires_at.0, id));
        let links = Links { previous: END, next: END };
        self.nodes.insert(Node { work, stamp, stage, lane, expiry, in_order: links, by_age: links })
    }

    /// The node must be on no list.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: NodeId) -> Entry<Stored> {
        let Node { work, stamp, expiry, .. } = self.nodes.remove(id).expect("the node is here");
        expiry.and_then(|key| self.expiries.remove(key));
        Entry { work, stamp }
    }

    pub(super) fn set_stage(&mut self, id: NodeId, stage: Stage) {
        self.nodes[id].stage = stage;
    }

    #[inline]
    pub(super) fn after(&self, id: NodeId) -> Option<NodeId> {
        Some(self.nodes[id].in_order.next).filter(|&next| next != END)
    }

    /// The nodes of one lane lie far apart, and other lanes have their turns in between.
    #[inline]
    pub(super) fn prefetch_after(&self, id: NodeId) {
        if let Some(next) = self.after(id) {
            self.nodes.prefetch(next);
        }
    }

    pub(super) fn oldest_queued(&self) -> Tick {
        self.by_age.first().map_or(Tick::NEVER, |id| self.nodes[id].stamp.submitted_at)
    }

    /// Adds a node to `list`, which must be that of its place.
    #[inline]
    pub(super) fn link(&mut self, list: &mut List, id: NodeId) {
        list.push(&mut self.nodes, IN_ORDER, id);
        if self.nodes[id].has_age() {
            self.by_age.push(&mut self.nodes, BY_AGE, id);
        }
    }

    pub(super) fn link_front(&mut self, list: &mut List, id: NodeId) {
        list.push_front(&mut self.nodes, IN_ORDER, id);
        if self.nodes[id].has_age() {
            self.by_age.push_front(&mut self.nodes, BY_AGE, id);
        }
    }

    #[inline]
    pub(super) fn unlink(&mut self, list: &mut List, id: NodeId) {
        list.remove(&mut self.nodes, IN_ORDER, id);
        if self.nodes[id].has_age() {
            self.by_age.remove(&mut self.nodes, BY_AGE, id);
        }
    }
}
