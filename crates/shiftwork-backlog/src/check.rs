//! The invariants of the crate's documentation, as code.

use crate::backlog::{Backlog, Counts, MOST_LOOSE};
use crate::entry::{Cargo, Stamp};
use crate::lanes::{LaneId, LaneState, NO_LANE};
use crate::sorted::Spot;
use crate::stream::{LOOSE, STREAMS};

impl<C: Cargo> Backlog<'_, C> {
    /// Recomputes every count from the structures, after [`Self::reopen`]. It visits every entry,
    /// and allocates nothing.
    ///
    /// # Panics
    ///
    /// If an invariant does not hold.
    pub fn check(&self) {
        let sorted = &self.outbox.sorted;
        sorted.nodes.check();
        sorted.queues.check(&sorted.nodes);
        sorted.lanes.check();
        let surplus_in_streams = self.check_streams();
        for (id, lane) in sorted.lanes.iter() {
            let in_streams = if id == NO_LANE { surplus_in_streams } else { 0 };
            assert_eq!(lane.surplus, self.check_rows(id, lane) + in_streams);
        }
        let sum = |part: fn(&LaneState) -> usize| sorted.lanes.iter().map(|it| part(it.1)).sum();
        assert_eq!(
            (sorted.queued, sorted.waiting),
            (sum(|it| it.queue.len), sum(|it| it.line.len))
        );
        let promised = sorted.nodes.from(sorted.promised_list.first());
        let is_promised = |&node: &u32| matches!(sorted.nodes[node].spot, Spot::Promised(_));
        assert_eq!(sorted.promised, promised.filter(is_promised).count());
        let entries: usize = sorted.nodes.slab.iter().map(|it| 1 + it.1.followers.len()).sum();
        assert_eq!(entries, sorted.promised + sorted.queued + sorted.waiting);
        assert!(
            sorted
                .helpers
                .nodes()
                .all(|node| matches!(sorted.nodes[node].spot, Spot::Queue(_) | Spot::Promised(_)))
        );
        assert!(sorted.notices.is_empty());
        self.check_progress();
    }

    /// Returns how many entries of the streams are above capacity.
    fn check_streams(&self) -> usize {
        let (inbox, priorities) = (&*self.inbox, self.outbox.priorities);
        assert!(inbox.priorities == priorities && inbox.streams[LOOSE].len() == 0);
        let mut surplus = 0;
        for id in 0..STREAMS {
            let (stream, oldest) = (&inbox.streams[id], &self.outbox.batches[id]);
            assert!(id < priorities.open || stream.len() + oldest.len() == 0);
            assert!(stream.len() == 0 || priorities.of[id] <= inbox.urgency);
            for batch in stream.full.iter().chain([&stream.newest, oldest]) {
                batch.check();
                for stamp in batch.stamps() {
                    assert!(stamp.priority() == priorities.of[id] && stamp.lane().is_none());
                    assert!(stamp.expires_at() >= inbox.first_expiry);
                    surplus += usize::from(stamp.is_surplus());
                }
            }
        }
        surplus
    }

    /// Returns how many of the lane's queued nodes are above capacity.
    fn check_rows(&self, id: LaneId, lane: &LaneState) -> usize {
        let (sorted, mut surplus) = (&self.outbox.sorted, 0);
        for (waits, row) in [(false, &lane.queue), (true, &lane.line)] {
            let (mut len, mut above) = (0, None);
            for queue in sorted.queues.of((id, waits), row) {
                let priority = sorted.queues[queue].priority;
                assert!(above.replace(priority).is_none_or(|above| above > priority));
                for node in sorted.nodes.from(sorted.queues[queue].list.first()) {
                    let node = &sorted.nodes[node];
                    assert_eq!(
                        node.spot,
                        if waits { Spot::Line(queue) } else { Spot::Queue(queue) }
                    );
                    assert!(node.lane == id && sorted.lanes.find(node.stamp.lane()) == Some(id));
                    if waits || !lane.limits.is_serial() {
                        assert_eq!(node.stamp.priority(), priority);
                    } else if len == 0 {
                        assert_eq!(node.stamp.priority(), lane.first_priority);
                    }
                    len += 1 + node.followers.len();
                    surplus += usize::from(!waits && node.stamp.is_surplus());
                }
            }
            assert_eq!(row.len, len);
        }
        surplus
    }

    fn check_progress(&self) {
        let (inbox, sorted) = (&*self.inbox, &self.outbox.sorted);
        let Counts { pending, waiting_for_worker, .. } = self.counts();
        assert!(sorted.promised <= self.free);
        // A faulty foreign queue may keep an entry back.
        if sorted.promised < self.free && !self.is_one_stream() && sorted.foreign.is_none() {
            assert_eq!((pending, waiting_for_worker), (sorted.promised, 0), "a worker idles");
        }
        assert_eq!(sorted.lanes.next_in_line(self.free_places()), None, "a waiter has room");

        let idle = self.free.saturating_sub(pending);
        assert!(inbox.room as usize <= self.free_places().saturating_add(idle));
        assert!(!inbox.may_pass || idle == 0);
        assert!(
            !inbox.may_pass || (inbox.room - inbox.room_kept_from_loose) as usize <= MOST_LOOSE
        );
        assert!(!self.outbox.is_plain || sorted.nodes.slab.is_empty() && !sorted.lanes.are_in_use);
    }
}
