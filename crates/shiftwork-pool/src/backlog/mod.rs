//! The entries that have been submitted and have no worker yet.
//!
//! An entry arrives in the [`Inbox`], and on a plain pool it goes from there to a
//! worker. Whatever needs more than arrival order first moves entries on into
//! [`Sorted`]: a lane, a cancel, an eviction, a deadline that passes or many priorities. No
//! entry is moved twice, so each of those takes logarithmic time on average. Queued
//! entries that are sorted are older than those of their priority that are not.
//!
//! Nothing here runs or drops user code, but for a custom queue's own. An entry that
//! leaves is returned, to be seen to outside the locks.

mod custom;
mod fairness;
mod inbox;
mod lanes;
mod nodes;
mod outbox;
mod queues;
mod sorted;

use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::Tick;
use shiftwork_task::RejectReason;
use shiftwork_task::internal::Task;

pub(crate) use self::custom::{CustomQueue, NotQueued};
pub(crate) use self::inbox::Inbox;
use self::inbox::{Batch, StreamId};
pub(crate) use self::nodes::{LaneId, NodeId, Stage};
pub(crate) use self::outbox::Outbox;
pub(crate) use self::sorted::{Removed, Sorted};
use crate::entry::{Entry, Kept, Runnable};
use crate::hand::Hand;
use crate::lane::Lane;
use crate::now::Now;

/// How long workers may go on with the lanes that they know, before they look for new ones.
const SORTING_INTERVAL: Duration = Duration::from_micros(20);

/// Both sides.
pub(crate) struct Backlog<'a> {
    pub(crate) inbox: &'a mut Inbox,
    pub(crate) outbox: &'a mut Outbox,
    /// The workers that have no entry. The first so many entries are theirs.
    pub(crate) free: usize,
    pub(crate) now: &'a Now<'a>,
}

/// The accepted entries that could start, and those that their lanes hold back.
pub(crate) fn count(inbox: &Inbox, outbox: &Outbox) -> (usize, usize) {
    let sorted = &outbox.sorted;
    let accepted = inbox.len() + outbox.in_batches() + sorted.promised + sorted.queued;
    (accepted - sorted.lanes.held, sorted.lanes.held)
}

impl Backlog<'_> {
    /// Sorts the inbox if its arrival order will not do. All that follows relies on that.
    #[inline]
    pub(crate) fn keep_order(&mut self, clock_is_manual: bool) {
        self.outbox.ranked.resize_with(self.inbox.ranked_streams(), Batch::default);
        if self.outbox.sorted.lanes.is_in_use {
            let now = self.now.get();
            self.outbox.sorted.lanes.advance(now);
            self.outbox.sorted_until =
                if clock_is_manual { now } else { now.after(SORTING_INTERVAL) };
            self.sort_all();
        } else if self.inbox.needs_sorting || self.outbox.sorted.sheds_below_zero() {
            self.sort_all();
        }
    }

    pub(crate) fn put_lanes_in_use(&mut self) {
        self.sort_all();
        self.outbox.sorted.lanes.advance(self.now.get());
        self.outbox.sorted.lanes.put_in_use();
    }

    fn sort_all(&mut self) {
        self.sort_until(|_| false);
    }

    fn sort_until(&mut self, is_enough: impl Fn(&Sorted) -> bool) {
        self.promise();
        while !is_enough(&self.outbox.sorted) {
            // The oldest first, for the list by age.
            let ids = std::iter::once(None).chain((0..self.outbox.ranked.len()).map(Some));
            let age = |id| self.refill(id).map(|batch| (batch.next_submitted_at(), id));
            if ids.filter_map(age).min().and_then(|(_, id)| self.outbox.sort_next(id)).is_none() {
                return self.inbox.note_all_gone();
            }
            self.outbox.sorted.promise_to(self.free);
        }
    }

    /// The workers' batch of a stream, unless the whole stream is empty.
    #[inline]
    fn refill(&mut self, id: StreamId) -> Option<&Batch> {
        let batch = self.outbox.batch_of(id);
        if batch.len() == 0 {
            self.inbox.trade(id, batch);
            self.outbox.ranked_len += if id.is_some() { batch.len() } else { 0 };
        }
        Some(&*self.outbox.batch_of(id)).filter(|batch| batch.len() > 0)
    }

    /// The stream whose first entry comes before all that are queued.
    #[inline]
    fn next_stream(&mut self) -> Option<StreamId> {
        let (priority, id) = self.outbox.batches().chain(self.inbox.streams()).max()?;
        (Some(priority) > self.outbox.sorted.urgency()).then_some(id)
    }

    /// Gives each free worker an entry that nothing later can pass. In a single stream, the
    /// first entries are that already. Streams by priority are open only while no worker lacks one.
    #[inline]
    pub(crate) fn promise(&mut self) {
        while self.inbox.may_rank && self.outbox.sorted.promised < self.free {
            let promised = self.outbox.sorted.promised;
            if let Some(id) = self.next_stream()
                && self.refill(id).is_some()
                && let Some(node) = self.outbox.sort_next(id)
            {
                self.outbox.sorted.promise(node, 0);
            } else {
                self.outbox.sorted.promise_to(promised + 1);
                self.inbox.may_rank = self.outbox.sorted.promised > promised;
            }
        }
        self.outbox.sorted.promise_to(self.free);
    }

    /// Lets priorities have streams of their own, if nothing needs to see them all in order.
    #[inline]
    pub(crate) fn allow_ranking(&mut self) {
        let sorted = &self.outbox.sorted;
        self.inbox.may_rank =
            sorted.promised >= self.free && !sorted.lanes.is_in_use && !sorted.queues.sheds();
    }

    /// Queues `entry` in the pool's own order, whatever the capacity.
    pub(crate) fn push(&mut self, entry: Entry) {
        let sorted = &mut self.outbox.sorted;
        if let (Some(custom), Some(job)) = (&mut sorted.custom, entry.work.job()) {
            custom.push_surplus(job);
        } else if !(sorted.lanes.is_in_use
            || sorted.sheds_below_zero()
            || entry.stamp.is_surplus
            || entry.stamp.priority != 0)
        {
            return self.inbox.push(Kept::new(entry.work), Kept::new(entry.stamp));
        }
        self.sort_all();
        self.outbox.sorted.enqueue(entry);
        self.outbox.sorted.promise_to(self.free);
    }

    /// Puts `entry` ahead of all that are queued, for an idle worker or for the
    /// new one numbered `thread`.
    pub(crate) fn push_promised(&mut self, entry: Entry, thread: u64) -> NodeId {
        let node = self.outbox.sorted.enqueue(entry);
        self.outbox.sorted.promise(node, thread);
        node
    }

    /// Queues `entry` in the custom queue, if that has room.
    #[allow(clippy::result_large_err)]
    pub(crate) fn push_custom(&mut self, entry: Entry) -> Result<(), (Entry, NotQueued)> {
        let sorted = &mut self.outbox.sorted;
        if let (Some(custom), Some(job)) = (&mut sorted.custom, entry.work.job())
            && let Err(why) = custom.push(&sorted.nodes, job)
        {
            return Err((entry, why));
        }
        sorted.enqueue(entry);
        Ok(())
    }

    /// Queues `entry`, and returns what had to leave for it, which may be `entry`.
    ///
    /// That comes from its own lane if that is full, and else from the longest: the
    /// oldest entry or, `by_priority`, the last in order.
    #[allow(clippy::result_large_err)]
    pub(crate) fn push_evicting(
        &mut self,
        entry: Entry,
        by_priority: bool,
    ) -> Result<Vec<Entry>, (Entry, NotQueued)> {
        if self.outbox.sorted.custom.is_some() {
            return self.push_evicting_custom(entry);
        }
        self.sort_all();
        let sorted = &mut self.outbox.sorted;
        let newcomer = entry.stamp.lane.as_deref();
        let (own, lane) = (sorted.lanes.find_any(newcomer), sorted.lanes.culprit(newcomer));
        let queue = lane.and_then(|id| sorted.lanes[id].levels.least_urgent());
        let list = queue.map(|id| sorted.queues[id].list);
        let Some(victim) = list.and_then(|it| if by_priority { it.last() } else { it.first() })
        else {
            return Err((entry, NotQueued::Refused(RejectReason::Full)));
        };
        if lane == own && entry.stamp.priority < sorted.nodes[victim].stamp.priority {
            return Ok(vec![entry]);
        }
        sorted.enqueue(entry);
        Ok(vec![sorted.remove(victim).entry])
    }

    #[allow(clippy::result_large_err)]
    fn push_evicting_custom(&mut self, entry: Entry) -> Result<Vec<Entry>, (Entry, NotQueued)> {
        let sorted = &mut self.outbox.sorted;
        let pushed =
            sorted.custom.as_mut().zip(entry.work.job()).map(|(it, job)| it.push_evicting(job));
        let spares = match pushed.transpose() {
            Ok(spares) => spares.unwrap_or_default(),
            Err(why) => return Err((entry, why)),
        };
        sorted.enqueue(entry);
        let evict = |spare| {
            let node = sorted.custom.as_mut()?.take(&sorted.nodes, spare)?;
            Some(sorted.remove_without_spare(node))
        };
        Ok(spares.into_iter().filter_map(evict).collect())
    }

    /// Puts in `hand` what a worker should see to next, and says whether there is any.
    pub(crate) fn pop(&mut self, hand: &mut Hand) -> bool {
        let id = if self.outbox.is_batch_next() && !self.inbox.may_rank {
            None
        } else if self.outbox.sorted.promised == 0
            && let Some(id) = self.next_stream()
        {
            id
        } else {
            return self.outbox.sorted.pop(hand, self.now);
        };
        self.refill(id).is_some() && self.outbox.pop_batch(id, hand, self.now)
    }

    /// The node of `task`, if it is here.
    pub(crate) fn find(&mut self, task: &Arc<Task>) -> Option<NodeId> {
        if !task.is_claimed() {
            self.sort_until(|sorted| sorted.nodes.find(task).is_some());
        }
        self.outbox.sorted.nodes.find(task)
    }

    /// When the entry that was queued first was submitted, if it was timed.
    pub(crate) fn oldest_queued(&mut self) -> Tick {
        self.sort_until(|sorted| sorted.queued > 0);
        self.outbox.sorted.nodes.oldest_queued()
    }

    /// When the first entry expires, or earlier.
    #[inline]
    pub(crate) fn next_expiry(&mut self) -> Tick {
        if self.inbox.first_expiry != Tick::NEVER
            && self.inbox.len() + self.outbox.in_batches() == 0
        {
            self.inbox.note_all_gone();
        }
        self.inbox.first_expiry.min(self.outbox.sorted.nodes.next_expiry())
    }

    /// Takes out an entry whose start deadline has passed, be it accepted or waiting.
    pub(crate) fn take_expired(&mut self) -> Option<Removed> {
        if !self.now.has_reached(self.next_expiry()) {
            return None;
        }
        if self.now.has_reached(self.inbox.first_expiry) {
            self.sort_all();
        }
        let node = self.outbox.sorted.nodes.first_expired(self.now.get())?;
        Some(self.outbox.sorted.remove(node))
    }

    /// Takes out an entry that should be shed, to make room for a task of `newcomer`.
    pub(crate) fn take_shed(&mut self, newcomer: Option<&Lane>) -> Option<Removed> {
        if !self.outbox.sorted.queues.sheds() {
            return None;
        }
        self.sort_all();
        let node = self.outbox.sorted.next_to_shed(newcomer, self.now.get())?;
        Some(self.outbox.sorted.remove(node))
    }

    /// Takes out the entries that are not promised, in queue order. A faulty custom
    /// queue may keep some back.
    pub(crate) fn take_queued(&mut self) -> Vec<Entry> {
        self.sort_all();
        let sorted = &mut self.outbox.sorted;
        // Those are left by threads that failed to start.
        let mut entries = sorted.take_promised_beyond(self.free);
        match sorted.custom.as_mut().map(|custom| custom.drain(&sorted.nodes)) {
            Some(nodes) => {
                entries.extend(nodes.into_iter().map(|it| sorted.remove_without_spare(it)))
            }
            None => entries.extend(sorted.take_queued()),
        }
        entries
    }

    /// Takes out every accepted entry, whatever a custom queue says.
    pub(crate) fn take_all(&mut self) -> Vec<Entry> {
        self.free = 0;
        let mut entries = self.take_queued();
        entries.extend(self.outbox.sorted.take_queued());
        entries
    }
}
