//! Entries that can be found anywhere: by name, by deadline, or along a list.

use std::mem;
use std::ops::Index;

use shiftwork_delay_heap::{DelayHeap, Key};
use shiftwork_sync::{Slab, Tick};

use super::followers::Followers;
use super::queues::QueueId;
use crate::entry::{Cargo, Entry, Removed, Stamp, Taken, Work};
use crate::lanes::{LaneId, Seat};
use crate::list::{Linked, Links};

pub(crate) type NodeId = u32;

/// Names one entry for as long as it is in the backlog, and none afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub(crate) node: NodeId,
    serial: u64,
}

/// The list that a node is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spot {
    /// Only on its way in or out.
    Nowhere,
    Line(QueueId),
    Queue(QueueId),
    Promised(Option<Seat>),
}

pub(crate) struct Node<C: Cargo> {
    work: Stored<C>,
    pub(crate) stamp: C::Stamp,
    pub(crate) spot: Spot,
    pub(crate) lane: LaneId,
    /// It has one exactly while it is in the line.
    pub(crate) waiter: Option<C::Waiter>,
    /// Whether a foreign queue still counts on it.
    pub(crate) is_in_foreign_queue: bool,
    /// Whether it was found stale when its turn came.
    pub(super) is_shed: bool,
    pub(crate) followers: Followers<C>,
    serial: u64,
    expiry: Option<Key>,
    links: Links,
}

/// [`Work`] that is quick to move: what is wide stays in `Nodes::wides`.
enum Stored<C: Cargo> {
    Job(C::Job),
    Wide(u32),
}

impl<C: Cargo> Linked for Node<C> {
    #[inline]
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

impl<C: Cargo> Node<C> {
    #[inline]
    pub(crate) fn job(&self) -> Option<&C::Job> {
        if let Stored::Job(job) = &self.work { Some(job) } else { None }
    }

    #[inline]
    pub(crate) fn next(&self) -> Option<NodeId> {
        self.links.next()
    }
}

pub(crate) struct Nodes<C: Cargo> {
    pub(crate) slab: Slab<Node<C>>,
    wides: Slab<C::Wide>,
    expiries: DelayHeap<NodeId>,
    last_serial: u64,
}

impl<C: Cargo> Index<NodeId> for Nodes<C> {
    type Output = Node<C>;

    #[inline]
    fn index(&self, id: NodeId) -> &Node<C> {
        &self.slab[id]
    }
}

impl<C: Cargo> Nodes<C> {
    pub(super) fn new() -> Self {
        let (slab, wides, expiries) = Default::default();
        Self { slab, wides, expiries, last_serial: 0 }
    }

    pub(crate) fn place_of(&self, node: NodeId) -> Place {
        Place { node, serial: self.slab[node].serial }
    }

    pub(crate) fn get(&self, place: Place) -> Option<&Node<C>> {
        self.slab.get(place.node).filter(|node| node.serial == place.serial)
    }

    /// A name's note is only a hint, since a node's number is given out again.
    #[inline]
    pub(crate) fn find(&self, name: &C::Name) -> Option<NodeId> {
        let id = C::note(name);
        std::ptr::addr_eq(C::name(self.slab.get(id)?.job()?)?, name).then_some(id)
    }

    /// `first`, and the nodes behind it on its list.
    pub(crate) fn from(&self, first: Option<NodeId>) -> impl Iterator<Item = NodeId> {
        std::iter::successors(first, |&id| self.slab[id].next())
    }

    #[inline]
    pub(crate) fn next_expiry(&self) -> Tick {
        self.expiries.next_due().map_or(Tick::NEVER, Tick)
    }

    pub(crate) fn first_expired(&mut self, now: Tick) -> Option<NodeId> {
        let key = self.expiries.peek_due_key(now.0)?;
        self.expiries.get(key).copied()
    }

    /// Makes a node that is on no list.
    #[inline(always)]
    pub(crate) fn insert(&mut self, work: Work<C>, stamp: C::Stamp, lane: LaneId) -> NodeId {
        let id = self.slab.next_key();
        let work = match work {
            Work::Job(job) => {
                if let Some(name) = C::name(&job) {
                    C::set_note(name, id);
                }
                Stored::Job(job)
            }
            Work::Wide(wide) => Stored::Wide(self.wides.insert(wide)),
        };
        let expires_at = stamp.expires_at();
        let expiry = (expires_at != Tick::NEVER).then(|| self.expiries.insert(expires_at.0, id));
        self.last_serial += 1;
        self.slab.insert(Node {
            work,
            stamp,
            spot: Spot::Nowhere,
            lane,
            waiter: None,
            is_in_foreign_queue: false,
            is_shed: false,
            followers: Followers(None),
            serial: self.last_serial,
            expiry,
            links: Links::default(),
        })
    }

    /// Moves out the work and the stamp of a node that is on no list.
    #[inline(always)]
    pub(super) fn take(&mut self, id: NodeId, taken: &mut Taken<C>) -> Option<C::Waiter> {
        let Node { work, stamp, expiry, waiter, is_shed, .. } = self.slab.remove(id)?;
        if let Some(key) = expiry {
            self.expiries.remove(key);
        }
        match work {
            Stored::Job(job) => taken.job = Some(job),
            Stored::Wide(key) => taken.wide = self.wides.remove(key),
        }
        (taken.stamp, taken.is_shed) = (stamp, is_shed);
        waiter
    }

    /// Swaps the job and the stamp of a node for others. Neither has a name or an expiry.
    #[inline(always)]
    pub(super) fn replace(
        &mut self,
        id: NodeId,
        (job, stamp): (C::Job, C::Stamp),
    ) -> (C::Job, C::Stamp) {
        let node = &mut self.slab[id];
        let Stored::Job(former) = &mut node.work else { unreachable!("it has no followers") };
        self.last_serial += 1;
        node.serial = self.last_serial;
        (mem::replace(former, job), mem::replace(&mut node.stamp, stamp))
    }

    /// Like [`Self::take`], for an entry that does not start.
    pub(super) fn remove(&mut self, id: NodeId) -> Removed<C> {
        let mut taken = Taken::default();
        let waiter = self.take(id, &mut taken);
        let work = taken.job.map(Work::Job).or(taken.wide.map(Work::Wide));
        Removed {
            entry: Entry { work: work.expect("the node is here"), stamp: taken.stamp },
            waiter,
        }
    }

    pub(crate) fn check(&self) {
        let count = |pick: fn(&Node<C>) -> bool| self.slab.iter().filter(|it| pick(it.1)).count();
        assert_eq!(self.wides.len(), count(|node| node.job().is_none()));
        assert_eq!(self.expiries.len(), count(|node| node.stamp.expires_at() != Tick::NEVER));
        assert_eq!(0, count(|node| node.waiter.is_some() != matches!(node.spot, Spot::Line(_))));
    }
}
