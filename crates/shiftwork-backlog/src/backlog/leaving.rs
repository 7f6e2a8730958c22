//! The ways out for an entry whose turn has not come.

use shiftwork_sync::Tick;

use super::{Backlog, in_streams};
use crate::entry::{Cargo, Entry, Removed, Stamp, Taken};
use crate::lanes::Lane;
use crate::sorted::{NodeId, Place, Sorted, Spot, Stage, To};
use crate::stream::PLAIN;

/// How many entries one search sorts, so that nobody waits long for the backlog meanwhile.
const SORTED_AT_ONCE: usize = 1024;

/// What a search has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// The entry is there.
    At(Place),
    /// It is not in the backlog.
    Nowhere,
    /// Let others use the backlog, and search again.
    NotYet,
}

/// How an entry stands, for one who would run it out of its turn.
pub struct Standing<'a> {
    /// Its stage.
    pub stage: Stage,
    /// Its lane.
    pub lane: Option<&'a Lane>,
    /// Whether its lane has a seat to spare.
    pub has_seat: bool,
    /// The entry itself, or the first that is queued in its serial lane.
    pub first_in_order: Place,
}

impl<C: Cargo> Backlog<'_, C> {
    /// Looks for the job that has `name`. Unless it is `worth_a_search`, only among the nodes.
    pub fn find(&mut self, name: &C::Name, worth_a_search: bool) -> Found {
        for _ in 0..SORTED_AT_ONCE {
            let nodes = &self.outbox.sorted.nodes;
            if let Some(node) = nodes.find(name) {
                return Found::At(nodes.place_of(node));
            }
            if !worth_a_search || in_streams(self.inbox, self.outbox) == 0 {
                return Found::Nowhere;
            }
            self.sort_streams(1);
        }
        Found::NotYet
    }

    /// How the entry at `place` stands, unless it has left. A waiter that is let in may get a
    /// new place.
    pub fn standing(&self, place: Place) -> Option<Standing<'_>> {
        let Sorted { nodes, lanes, queues, .. } = &self.outbox.sorted;
        let node = nodes.get(place)?;
        let stage = match node.spot {
            Spot::Line(_) => Stage::Waiting,
            Spot::Queue(_) => Stage::Queued,
            Spot::Promised(_) => Stage::Promised,
            Spot::Nowhere => return None,
        };
        let lane = &lanes[node.lane];
        let is_in_order = lane.limits.is_serial() && stage != Stage::Promised;
        let first = queues.first_of(&lane.queue).filter(|_| is_in_order);
        Some(Standing {
            stage,
            lane: node.stamp.lane(),
            has_seat: lane.is_below_cap(),
            first_in_order: first.map_or(place, |first| nodes.place_of(first)),
        })
    }

    /// Takes the entry at `place`, which is there, out of its turn. Unless it `takes_seat`, it
    /// runs in that of work which waits for it.
    pub fn start(&mut self, place: Place, takes_seat: bool, taken: &mut Taken<C>) {
        self.outbox.sorted.take(place.node, if takes_seat { To::Running } else { To::Out }, taken);
    }

    /// Has `helper` called when the queued entry at `place` may be able to start. One that is not
    /// `sure` to answer does not use up the call. Returns the helper that it replaces.
    pub fn add_helper(&mut self, place: Place, helper: C::Helper, sure: bool) -> Option<C::Helper> {
        let sorted = &mut self.outbox.sorted;
        sorted.helpers.add((sorted.nodes[place.node].lane, place.node), helper, sure)
    }

    /// Takes out the entry at `place`, if it is in `stage` or none is given.
    pub fn remove(&mut self, place: Place, stage: Option<Stage>) -> Option<Removed<C>> {
        let is_in = self.standing(place)?.stage;
        stage.is_none_or(|stage| stage == is_in).then(|| self.outbox.sorted.remove(place.node))
    }

    /// When the first entry expires, or earlier.
    #[inline]
    pub fn next_expiry(&mut self) -> Tick {
        if self.inbox.first_expiry != Tick::NEVER && in_streams(self.inbox, self.outbox) == 0 {
            self.inbox.first_expiry = Tick::NEVER;
        }
        self.inbox.first_expiry.min(self.outbox.sorted.nodes.next_expiry())
    }

    /// Takes out an entry whose start deadline has passed. In a long stream, finding one may take
    /// several calls, until which [`Self::next_expiry`] stays in the past.
    pub fn remove_expired(&mut self) -> Option<Removed<C>> {
        let next = self.next_expiry();
        if next == Tick::NEVER || next > self.now.get() {
            return None;
        }
        if self.outbox.sorted.nodes.next_expiry() > self.now.get() {
            self.sort_streams(SORTED_AT_ONCE);
        }
        let node = self.outbox.sorted.nodes.first_expired(self.now.get())?;
        Some(self.outbox.sorted.remove(node))
    }

    /// Takes out an entry that should be shed, since one of `newcomer` has found no room. Nothing
    /// is shed only so that a lane leaves room for the others.
    pub fn remove_shed(&mut self, newcomer: Option<&Lane>) -> Option<Removed<C>> {
        if !self.outbox.sorted.queues.sheds() || !self.is_full_for(newcomer) {
            return None;
        }
        let culprit = self.culprit(newcomer)?;
        while !self.outbox.sorted.queues.plain_has_sheddable() && self.refill(PLAIN) {
            self.outbox.sort_first_sheddable();
        }
        let node = self.outbox.sorted.shed_for_room(culprit, self.now.get())?;
        Some(self.outbox.sorted.remove(node))
    }

    /// Takes out the waiters that `picks` says.
    pub fn remove_waiters(
        &mut self,
        mut picks: impl FnMut(&C::Stamp, &C::Waiter) -> bool,
    ) -> Vec<Removed<C>> {
        let sorted = &mut self.outbox.sorted;
        let mut waiters = in_order(sorted, true);
        let nodes = &sorted.nodes;
        waiters
            .retain(|&id| nodes[id].waiter.as_ref().is_some_and(|it| picks(&nodes[id].stamp, it)));
        waiters.into_iter().map(|node| sorted.remove(node)).collect()
    }

    /// Takes out the queued entries: lane by lane, and each in its own order. Those that a faulty
    /// foreign queue keeps back stay, unless `all` are wanted.
    pub fn remove_queued(&mut self, all: bool) -> Vec<Entry<C>> {
        self.break_promises();
        self.sort_streams(usize::MAX);
        let sorted = &mut self.outbox.sorted;
        let mut entries = Vec::with_capacity(sorted.queued);
        if let Some(foreign) = &mut sorted.foreign {
            let drained = foreign.drain(&mut sorted.nodes, &mut sorted.notices);
            entries.extend(drained.into_iter().map(|node| sorted.remove(node).entry));
        }
        if all || sorted.foreign.is_none() {
            for node in in_order(sorted, false) {
                while let Some((job, stamp)) = sorted.take_leader(node) {
                    entries.push(Entry::new(job, stamp));
                }
                entries.push(sorted.remove(node).entry);
            }
        }
        entries
    }

    /// Makes nodes of at most that many entries of the streams.
    pub(super) fn sort_streams(&mut self, most: usize) {
        let before = in_streams(self.inbox, self.outbox);
        // The first entries of the plain stream may count as promised.
        self.promise();
        let mut left = most.saturating_sub(before - in_streams(self.inbox, self.outbox));
        for stream in 0..self.outbox.priorities.open {
            while left > 0 && self.refill(stream) {
                self.outbox.sort_first(stream, To::Queue);
                left -= 1;
            }
        }
    }
}

/// The nodes that wait, or those that are queued.
fn in_order<C: Cargo>(sorted: &Sorted<C>, waits: bool) -> Vec<NodeId> {
    let rows = sorted.lanes.iter().map(|(id, it)| (id, if waits { &it.line } else { &it.queue }));
    let queues = rows.flat_map(|(id, row)| sorted.queues.of((id, waits), row));
    queues.flat_map(|queue| sorted.nodes.from(sorted.queues[queue].list.first())).collect()
}
