//! The ways in: to the queue, to a new worker, in another's place, or through the line for room.

use std::mem::ManuallyDrop;

use super::{Backlog, in_stream};
use crate::entry::{Cargo, Entry, Notice, Removed, Stamp, Taken};
use crate::foreign::Refusal;
use crate::lanes::{Lane, LaneId, NO_LANE, Seat};
use crate::outbox::Turn;
use crate::sorted::{NodeId, Place, Sorted, To};
use crate::stream::{LOOSE, PLAIN, Priorities, STREAMS};

/// What the backlog allows a new entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    /// Whether it could start now, if there were a worker.
    pub may_start: bool,
    /// Whether it has a place in the queue. Only [`Backlog::offer`] can tell for a foreign one.
    pub may_queue: bool,
}

/// An entry that was not queued, and why.
type Refused<C> = (Entry<C>, Refusal<<C as Cargo>::Error>);

impl<C: Cargo> Backlog<'_, C> {
    /// What a new entry of `lane` would find.
    #[inline]
    pub fn room(&self, lane: Option<&Lane>) -> Room {
        let (lanes, free_places) = (&self.outbox.sorted.lanes, self.free_places());
        let Some(lane) = lane else { return Room { may_start: true, may_queue: free_places > 0 } };
        match lanes.find(Some(lane)).map(|id| (id, &lanes[id])) {
            None => {
                Room { may_start: true, may_queue: free_places > 0 && lane.limits.max_queued > 0 }
            }
            Some((id, state)) => Room {
                may_start: state.may_start(),
                may_queue: !state.is_full() && state.places_against_it(id) < free_places,
            },
        }
    }

    /// Accepts `entry`, whether or not there is room.
    pub fn push(&mut self, entry: Entry<C>) {
        self.prepare_for(entry.stamp.lane());
        // A worker that is still free has found nothing else to start, so no ranking is needed.
        let Sorted { promised, ref lanes, .. } = self.outbox.sorted;
        if lanes.are_in_use && promised < self.free && self.room(entry.stamp.lane()).may_start {
            self.outbox.sorted.add(entry, To::Promised);
            return;
        }
        if let Some(stream) = self.stream_for(&entry.stamp) {
            return self.append(stream, entry);
        }
        let sorted = &mut self.outbox.sorted;
        let node = sorted.add(entry, To::Queue);
        if let Some(foreign) = &mut sorted.foreign {
            foreign.force(&mut sorted.nodes, node);
        }
    }

    /// Promises `entry`, which may start, to a worker that is not yet counted as free.
    pub fn push_promised(&mut self, entry: Entry<C>) -> Place {
        self.prepare_for(entry.stamp.lane());
        self.promise();
        let node = self.outbox.sorted.add(entry, To::Promised);
        self.outbox.sorted.nodes.place_of(node)
    }

    /// Puts `entry` in the line for room.
    pub fn push_waiting(&mut self, entry: Entry<C>, waiter: C::Waiter) -> Place {
        self.prepare_for(entry.stamp.lane());
        let sorted = &mut self.outbox.sorted;
        let node = sorted.add(entry, To::Line);
        sorted.nodes.slab[node].waiter = Some(waiter);
        sorted.nodes.place_of(node)
    }

    /// Queues `entry` if the foreign queue takes it.
    ///
    /// # Errors
    ///
    /// If that does not, or there is none.
    pub fn offer(&mut self, entry: Entry<C>) -> Result<(), Refused<C>> {
        let sorted = &mut self.outbox.sorted;
        let Some(foreign) = &mut sorted.foreign else { return Err((entry, Refusal::Full)) };
        let node = sorted.nodes.insert(entry.work, entry.stamp, NO_LANE);
        if let Err(why) = foreign.push(&mut sorted.nodes, node, &mut sorted.notices) {
            return Err((sorted.remove(node).entry, why));
        }
        sorted.transfer(node, To::Queue);
        Ok(())
    }

    /// Queues `entry`, for which there is no room, and returns what had to leave.
    ///
    /// That is the oldest entry, or with priorities the last in order, which may be `entry`. It comes
    /// from the same lane if that is full, and else from the longest. While a place is free, a
    /// lane without a bound may take that, since the others can always evict from it.
    ///
    /// # Errors
    ///
    /// If there is nothing to evict.
    pub fn push_evicting(&mut self, entry: Entry<C>) -> Result<Vec<Entry<C>>, Refused<C>> {
        let sorted = &mut self.outbox.sorted;
        if let Some(foreign) = &mut sorted.foreign {
            let node = sorted.nodes.insert(entry.work, entry.stamp, NO_LANE);
            let victims = match foreign.push_evicting(&mut sorted.nodes, node, &mut sorted.notices)
            {
                Ok(victims) => victims,
                Err(why) => return Err((sorted.remove(node).entry, why)),
            };
            sorted.transfer(node, To::Queue);
            return Ok(victims.into_iter().map(|node| sorted.remove(node).entry).collect());
        }
        if !self.is_full_for(entry.stamp.lane()) {
            self.push(entry);
            return Ok(Vec::new());
        }
        let culprit = self.culprit(entry.stamp.lane());
        let is_own_lane = culprit == self.outbox.sorted.lanes.find(entry.stamp.lane());
        let goes_itself = |victims: i32| is_own_lane && entry.stamp.priority() < victims;
        if culprit == Some(NO_LANE)
            && let Some((priority, stream)) = self.last_stream()
        {
            if goes_itself(priority) {
                return Ok(vec![entry]);
            }
            self.outbox.sort_last(self.inbox, stream);
        }
        let Some(victim) = culprit.and_then(|lane| self.victim_in(lane)) else {
            return Err((entry, Refusal::Full));
        };
        if goes_itself(self.outbox.sorted.nodes[victim].stamp.priority()) {
            return Ok(vec![entry]);
        }
        self.push(entry);
        Ok(vec![self.outbox.sorted.remove(victim).entry])
    }

    /// Gives a seat to work of `lane` that runs without having been here, if it may start.
    pub fn take_seat(&mut self, lane: &Lane) -> Option<Seat> {
        self.prepare_for(Some(lane));
        let sorted = &mut self.outbox.sorted;
        let id = sorted.lanes.open(Some(lane));
        sorted.lanes[id].may_start().then(|| sorted.change_lane(id, |lanes| lanes.take_seat(id)))?
    }

    #[inline]
    pub(crate) fn free_places(&self) -> usize {
        self.outbox.capacity.saturating_sub(self.queued())
    }

    /// Whether the queue is full, or `lane` at its own bound.
    pub(super) fn is_full_for(&self, lane: Option<&Lane>) -> bool {
        self.free_places() == 0
            || lane.is_some_and(|it| self.counts_of(it).queued >= it.limits.max_queued)
    }

    /// The lane that gives up an entry for one of `newcomer`: its own if that is full, and else
    /// the longest, which in a tie is its own.
    pub(super) fn culprit(&mut self, newcomer: Option<&Lane>) -> Option<LaneId> {
        self.promise();
        let (own, plain) = (self.outbox.sorted.lanes.find(newcomer), self.plain_queued());
        let queued = newcomer.map_or(plain, |lane| self.counts_of(lane).queued);
        if newcomer.is_some_and(|lane| queued >= lane.limits.max_queued) {
            return own;
        }
        let (most, longest) =
            self.outbox.sorted.lanes.longest().unwrap_or_default().max((plain, NO_LANE));
        if queued >= most { own } else { Some(longest) }
    }

    /// With priorities: the stream that has the last in order of the entries in no lane, after
    /// its priority.
    fn last_stream(&self) -> Option<(i32, usize)> {
        let Sorted { has_priorities, lanes, queues, .. } = &self.outbox.sorted;
        let Priorities { open, of } = self.outbox.priorities;
        let streams = (0..open).filter(|&id| in_stream(self.inbox, self.outbox, id) > 0);
        let (priority, stream) =
            streams.map(|id| (of[id], id)).min().filter(|_| *has_priorities)?;
        let last_sorted = queues.of((NO_LANE, false), &lanes[NO_LANE].queue).next_back();
        last_sorted.is_none_or(|it| priority <= queues[it].priority).then_some((priority, stream))
    }

    fn victim_in(&mut self, lane: LaneId) -> Option<NodeId> {
        let Sorted { has_priorities, ref lanes, .. } = self.outbox.sorted;
        if lane == NO_LANE && !has_priorities && lanes[NO_LANE].queue.len == 0 {
            self.sort_streams(1);
        }
        let Sorted { lanes, queues, .. } = &self.outbox.sorted;
        let list = queues[queues.of((lane, false), &lanes[lane].queue).next_back()?].list;
        if has_priorities { list.last() } else { list.first() }
    }

    /// Makes the promises that a new entry of `lane` must not get ahead of.
    #[inline]
    fn prepare_for(&mut self, lane: Option<&Lane>) {
        if lane.is_some() && !self.outbox.sorted.lanes.are_in_use {
            self.outbox.sorted.lanes.put_in_use(self.now.get());
        }
        self.promise_if_needed();
    }

    /// The stream that an entry with `stamp` belongs in. It is opened if one is to be had.
    #[inline]
    fn stream_for(&mut self, stamp: &C::Stamp) -> Option<usize> {
        if stamp.lane().is_some() || self.outbox.sorted.foreign.is_some() {
            return None;
        }
        if stamp.priority() == 0 {
            return Some(PLAIN);
        }
        let (inbox, outbox) = (&mut *self.inbox, &mut *self.outbox);
        // A judgement is kept with a queue of nodes, and only the plain one is always there.
        if outbox.sorted.queues.sheds() {
            return None;
        }
        outbox.priorities.stream_of(stamp.priority()).or_else(|| {
            let is_empty = |&id: &usize| in_stream(inbox, outbox, id) == 0;
            let open = outbox.priorities.open;
            let stream = if open < STREAMS { open } else { (1..STREAMS).find(is_empty)? };
            outbox.priorities.of[stream] = stamp.priority();
            outbox.priorities.open = open.max(stream + 1);
            inbox.priorities = outbox.priorities;
            Some(stream)
        })
    }

    fn append(&mut self, stream: usize, Entry { work, stamp }: Entry<C>) {
        if stamp.is_surplus() {
            self.outbox.sorted.lanes[NO_LANE].surplus += 1;
        }
        self.inbox.append(stream, ManuallyDrop::new(work), ManuallyDrop::new(stamp));
    }

    /// Makes nodes of the entries that came without a stream. No worker was idle when they did.
    #[inline(never)]
    pub(super) fn sort_loose(&mut self) {
        let mut wants_stream = None;
        let loose = &mut self.inbox.streams[LOOSE].newest;
        // Submitters have just written these lanes, so all the cache misses are begun at once.
        let lanes = || loose.stamps().filter_map(Stamp::lane);
        lanes().for_each(Lane::prefetch);
        lanes().for_each(|lane| self.outbox.sorted.lanes.prefetch(lane));
        while !loose.is_empty() {
            let mut taken = Taken::<C>::default();
            loose.pop(0, &mut taken);
            if taken.stamp.lane().is_none() {
                wants_stream = Some(taken.stamp.priority());
            }
            if !self.outbox.sorted.follow(&mut taken) {
                self.outbox.sort(taken, To::Queue);
            }
        }
        loose.rewind();
        if let Some(priority) = wants_stream {
            self.stream_for(&C::Stamp::plain(priority));
        }
    }

    /// Moves waiters into the room that there is.
    pub(super) fn serve_line(&mut self) {
        if self.outbox.sorted.foreign.is_some() {
            return self.serve_foreign_queue();
        }
        while let Some(lane) = self.outbox.sorted.lanes.next_in_line(self.free_places()) {
            self.admit_first_of(lane);
        }
    }

    /// Only the queue knows what fits, so every waiter's job is tried.
    fn serve_foreign_queue(&mut self) {
        let sorted = &mut self.outbox.sorted;
        if !sorted.foreign.as_mut().is_some_and(|it| std::mem::take(&mut it.has_shrunk)) {
            return;
        }
        let mut next = sorted.queues.first_of(&sorted.lanes[NO_LANE].line);
        while let (Some(node), Some(foreign)) = (next, &mut sorted.foreign) {
            let priority = sorted.nodes[node].stamp.priority();
            next =
                sorted.nodes[node].next().or(sorted.queues.first_below((NO_LANE, true), priority));
            match foreign.push(&mut sorted.nodes, node, &mut sorted.notices) {
                Ok(()) => sorted.admit(node),
                Err(Refusal::Full) => {
                    if foreign.queue.capacity().is_some_and(|most| sorted.queued >= most) {
                        return;
                    }
                }
                Err(Refusal::ForGood(error)) => {
                    let removed = Box::new(sorted.remove(node));
                    sorted.notices.push_back(Notice::Refused(removed, error));
                }
            }
        }
    }

    /// Lets the lane's first waiter in if `turn` is its due, and says whether it was.
    ///
    /// So a waiter needs no room to get its share of the workers. Entries above capacity do not
    /// count, or a task that keeps resubmitting itself would keep the line out for good.
    pub(super) fn admit_at_turn(&mut self, turn: Turn) -> bool {
        let lane = &self.outbox.sorted.lanes[turn.lane];
        let Some(urgency) = lane.line.urgency() else { return false };
        let (queued, queued_urgency) = if turn.lane == NO_LANE {
            let in_stream = self.outbox.first_stream().map(|(priority, _)| priority);
            (self.plain_queued(), lane.queue.urgency().max(in_stream))
        } else {
            (lane.queue.len, lane.queue.urgency())
        };
        // Other lanes' waiters may take every worker, and then no room comes free for an urgent one.
        let goes_by_priority = self.outbox.sorted.lanes.are_in_use && !lane.limits.is_serial();
        let is_due = queued == lane.surplus || goes_by_priority && Some(urgency) > queued_urgency;
        if is_due {
            self.admit_first_of(turn.lane);
        }
        is_due
    }

    /// Queues the lane's first waiter, whether or not there is room.
    fn admit_first_of(&mut self, lane: LaneId) {
        let sorted = &mut self.outbox.sorted;
        let line = sorted.lanes[lane].line;
        let (Some(queue), Some(node)) = (line.most_urgent(), sorted.queues.first_of(&line)) else {
            return;
        };
        if sorted.queues.sheds() {
            // A line that moves must still be seen to stand.
            sorted.queues.judge(&sorted.nodes, queue, self.now.get());
        }
        sorted.change_lane(lane, |lanes| lanes.end_turn_in_line(lane));
        let priority = sorted.nodes[node].stamp.priority();
        let stream = (lane == NO_LANE).then(|| self.stream_for(&C::Stamp::plain(priority)));
        let sorted = &mut self.outbox.sorted;
        if let Some(stream) = stream.flatten() {
            let Removed { entry, waiter } = sorted.remove(node);
            sorted.notices.extend(waiter.map(Notice::Admitted));
            return self.append(stream, entry);
        }
        if let Some(foreign) = &mut sorted.foreign {
            foreign.force(&mut sorted.nodes, node);
        }
        sorted.admit(node);
    }
}
