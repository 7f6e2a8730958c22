//! Entries of a lane that have no node, and lie in a row behind one.
//!
//! The nodes of one lane lie far apart, so a long backlog would cost each entry several cache
//! misses. An entry needs no node if nothing can single it out, since it then leaves only from the
//! front of its queue. It gets one when the node ahead of it leaves.

use std::collections::VecDeque;
use std::mem;

use shiftwork_sync::Tick;

use super::{NodeId, Sorted, Spot};
use crate::entry::{Cargo, Stamp, Taken, Work};
use crate::lanes::{LaneId, NO_LANE};

/// In a shorter queue, a row would not repay its allocation.
const LONG_QUEUE: usize = 4;

/// It bounds what a row copies as it grows, and what it keeps unused.
const MOST_FOLLOWERS: usize = 32;

/// What comes between a node and the next. It is boxed, since most nodes have none.
pub(crate) struct Followers<C: Cargo>(pub(super) Option<Box<Row<C>>>);

type Row<C> = VecDeque<(<C as Cargo>::Job, <C as Cargo>::Stamp)>;

impl<C: Cargo> Followers<C> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |row| row.len())
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<(C::Job, C::Stamp)> {
        self.0.as_mut()?.pop_front()
    }
}

/// Whether nothing can find the entry, and no count or judgement depends on it.
#[inline(always)]
fn is_anonymous<C: Cargo>(job: Option<&C::Job>, stamp: &C::Stamp) -> bool {
    job.is_some_and(|job| C::name(job).is_none())
        && stamp.submitted_at().min(stamp.expires_at()) == Tick::NEVER
        && !stamp.is_surplus()
}

impl<C: Cargo> Sorted<C> {
    /// Queues what is in `taken` behind the last node of its lane, and says whether it could.
    #[inline(always)]
    pub(crate) fn follow(&mut self, taken: &mut Taken<C>) -> bool {
        // With priorities, it is the last entry that is evicted.
        if !self.has_priorities
            && is_anonymous::<C>(taken.job.as_ref(), &taken.stamp)
            && let Some(id) = self.lanes.find(taken.stamp.lane()).filter(|&id| id != NO_LANE)
            && self.lanes[id].queue.len >= LONG_QUEUE
            && let Some(queue) = self.lanes[id].queue.most_urgent()
            && let Some(last) = self.queues[queue].list.last()
            && let leader = &mut self.nodes.slab[last]
            && leader.followers.len() < MOST_FOLLOWERS
            && is_anonymous::<C>(leader.job(), &leader.stamp)
            && let Some(job) = taken.job.take()
        {
            let stamp = mem::replace(&mut taken.stamp, Stamp::plain(0));
            leader.followers.0.get_or_insert_default().push_back((job, stamp));
            self.count_followers(id, 1);
            return true;
        }
        false
    }

    /// Takes out the entry of a queued node, if that has a follower to move up.
    #[inline(always)]
    pub(crate) fn take_leader(&mut self, node: NodeId) -> Option<(C::Job, C::Stamp)> {
        let follower = self.nodes.slab[node].followers.pop()?;
        self.count_followers(self.nodes[node].lane, -1);
        Some(self.nodes.replace(node, follower))
    }

    /// Gives the followers of a node that is about to leave its queue a node of their own.
    #[inline]
    pub(super) fn appoint_heir(&mut self, node: NodeId) {
        let leader = &mut self.nodes.slab[node];
        if let Spot::Queue(queue) = leader.spot
            && let Some((job, stamp)) = leader.followers.pop()
        {
            let (lane, followers) = (leader.lane, leader.followers.0.take());
            let heir = self.nodes.insert(Work::Job(job), stamp, lane);
            let slot = &mut self.nodes.slab[heir];
            (slot.spot, slot.followers.0) = (Spot::Queue(queue), followers);
            self.queues.list_mut(queue).insert_after(&mut self.nodes.slab, node, heir);
        }
    }

    #[inline(always)]
    fn count_followers(&mut self, id: LaneId, more: isize) {
        let lane = &mut self.lanes[id];
        let before = lane.listing(id);
        lane.queue.len = lane.queue.len.wrapping_add_signed(more);
        self.queued = self.queued.wrapping_add_signed(more);
        self.lanes.relist(id, &before);
    }
}
