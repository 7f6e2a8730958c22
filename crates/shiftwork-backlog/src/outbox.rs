//! The workers' half: which entry is next, and what can be done without the inbox.

use std::time::Duration;

use shiftwork_sync::Tick;

use crate::entry::{Cargo, Entry, Now, Stamp, Taken, Work};
use crate::lanes::{LaneId, NO_LANE, Seat};
use crate::sorted::{NodeId, Sorted, To};
use crate::stream::{Batch, Inbox, PLAIN, Priorities, STREAMS};

/// The workers' half of a backlog.
#[repr(C)] // What a plain job touches comes first, in the lock's cache line.
pub struct Outbox<C: Cargo> {
    /// Whether the plain stream was all there was, when both halves were last together.
    pub(crate) is_plain: bool,
    /// See `Inbox::may_pass`. A worker that takes a promised entry must then promise another.
    pub(crate) may_pass: bool,
    /// The oldest entries of each stream.
    pub(crate) batches: [Batch<C>; STREAMS],
    pub(crate) priorities: Priorities,
    /// With lanes: until when workers may go on without looking at the inbox.
    pub(crate) is_current_until: Tick,
    pub(crate) looking_interval: Duration,
    pub(crate) capacity: usize,
    pub(crate) sorted: Sorted<C>,
}

/// Whose turn it is.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub(crate) lane: LaneId,
    pub(crate) priority: i32,
    /// The stream whose first entry goes, if it is no node.
    stream: Option<usize>,
}

impl<C: Cargo> Outbox<C> {
    /// The next job, if it has no stamp and `wanted` says so. It takes no seat and is not shed.
    /// `urgency` is the [inbox's](crate::Inbox::urgency).
    #[inline]
    pub fn pop_plain_job(
        &mut self,
        urgency: i32,
        wanted: impl Fn(&C::Job) -> bool,
    ) -> Option<C::Job> {
        (self.is_plain && urgency <= 0).then(|| self.batches[PLAIN].pop_plain_job(wanted))?
    }

    /// Like [`Self::pop_plain_job`].
    #[inline]
    pub fn pop_plain_wide(&mut self, urgency: i32) -> Option<C::Wide> {
        (self.is_plain && urgency <= 0).then(|| self.batches[PLAIN].pop_plain_wide())?
    }

    /// Takes the next entry for a worker that has just ended one, if it is sure to come before
    /// all in the inbox. It must not be called while [`Self::needs_inbox`].
    #[inline(always)]
    pub fn pop(&mut self, urgency: i32, now: &dyn Now, taken: &mut Taken<C>) -> bool {
        if !self.is_plain {
            return self.pop_among_many(urgency, now, taken);
        }
        let has_next = urgency <= 0 && !self.batches[PLAIN].is_empty();
        if has_next {
            self.take_from_stream(PLAIN, now, taken);
        }
        has_next
    }

    #[inline(never)]
    fn pop_among_many(&mut self, urgency: i32, now: &dyn Now, taken: &mut Taken<C>) -> bool {
        if self.sorted.lanes.are_in_use {
            if now.get() >= self.is_current_until {
                return false;
            }
            self.advance(now);
        }
        if self.sorted.queues.sheds() {
            self.sort_first_sheddable();
        }
        let Some(turn) = self.next().filter(|turn| turn.priority >= urgency) else { return false };
        let Some(promised) = self.sorted.promised_list.first() else {
            match self.victim_before(Some(turn), now) {
                None => return self.start(turn, now, taken),
                // A less urgent one may be in the inbox, and should go first. And if this worker has
                // freed a seat, an idle one must be promised the lane's next entry.
                Some(_) if self.sorted.has_priorities || self.has_lanes() && !self.may_pass => {
                    return false;
                }
                Some(victim) => self.sorted.shed(victim, taken),
            }
            return true;
        };
        let is_replaced = self.may_pass && self.promise(turn, now);
        if is_replaced {
            self.sorted.take(promised, To::Running, taken);
        }
        is_replaced
    }

    /// Like [`Self::finish`], but while its lane has not had a grain of time, the seat passes to
    /// that lane's next entry, which is taken. Says whether it has. It must not be called while
    /// [`Self::needs_inbox`].
    ///
    /// This spares tiny tasks the ranking of lanes, which costs several times what they do.
    #[inline(never)]
    pub fn pass_on(&mut self, seat: Seat, now: &dyn Now, taken: &mut Taken<C>) -> bool {
        let Sorted { lanes, queues, has_priorities, .. } = &self.sorted;
        let lane = &lanes[seat.lane];
        if seat.lane != NO_LANE
            && !(*has_priorities || queues.sheds())
            && let Some(node) = queues.first_of(&lane.queue)
            && now.get() < self.is_current_until.min(lane.turn_ends_at())
        {
            match self.sorted.take_leader(node) {
                Some((job, stamp)) => {
                    (taken.job, taken.stamp, taken.is_shed) = (Some(job), stamp, false)
                }
                None => self.sorted.take(node, To::Out, taken),
            }
            taken.seat = Some(seat);
            return true;
        }
        self.finish(seat, now);
        false
    }

    /// Frees the seat of work that has ended.
    #[inline]
    pub fn finish(&mut self, seat: Seat, now: &dyn Now) {
        if self.sorted.lanes.are_in_use {
            self.advance(now);
            self.sorted.change_lane(seat.lane, |lanes| lanes.free_seat(seat));
        }
    }

    /// Whether an entry that leaves, or a seat that is freed, may concern somebody else. Only a
    /// use of both halves makes this true.
    #[inline]
    pub fn needs_inbox(&self) -> bool {
        self.sorted.waiting > 0 || self.sorted.foreign.is_some() || !self.sorted.helpers.is_empty()
    }

    /// How many entries stand in the line for room.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.sorted.waiting
    }

    /// How many entries may be queued. It is zero beside a foreign queue.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Whether an entry or a seat may belong to a lane.
    #[inline]
    pub fn has_lanes(&self) -> bool {
        self.sorted.lanes.are_in_use
    }

    /// The highest priority on this side among the entries that could start and are not promised.
    pub fn urgency(&mut self) -> Option<i32> {
        self.next().map(|turn| turn.priority)
    }

    /// How many entries on this side lack only a worker.
    #[inline]
    pub fn in_batches(&self) -> usize {
        let in_streams: usize = self.batches[..self.priorities.open].iter().map(Batch::len).sum();
        in_streams + self.sorted.queued - self.sorted.lanes.held
    }

    /// Charges lanes the time that has passed.
    #[inline]
    pub(crate) fn advance(&mut self, now: &dyn Now) {
        let plain_waits =
            self.first_stream().is_some() || self.sorted.lanes[NO_LANE].urgency().is_some();
        self.sorted.lanes.advance(now.get(), plain_waits);
    }

    /// The most urgent stream that has an entry on this side, after its priority.
    #[inline]
    pub(crate) fn first_stream(&self) -> Option<(i32, usize)> {
        let streams = (0..self.priorities.open).filter(|&id| !self.batches[id].is_empty());
        streams.map(|id| (self.priorities.of[id], id)).max()
    }

    /// Says what is next: priority decides, then the fair shares, then arrival.
    #[inline]
    pub(crate) fn next(&mut self) -> Option<Turn> {
        let in_stream = self.first_stream().map(|(priority, _)| priority);
        let plain = in_stream.max(self.sorted.lanes[NO_LANE].urgency());
        let (lane, priority) = self.sorted.lanes.next_to_start(plain)?;
        Some(self.turn_of(lane, priority))
    }

    #[inline]
    pub(crate) fn turn_of(&self, lane: LaneId, priority: i32) -> Turn {
        let first = if lane == NO_LANE { self.first_stream() } else { None };
        // The nodes of a priority are older than its stream.
        let first = first.filter(|it| Some(it.0) > self.sorted.lanes[NO_LANE].queue.urgency());
        Turn { lane, priority, stream: first.map(|(_, stream)| stream) }
    }

    /// Begins a turn, and returns its node unless it is a stream's. A faulty foreign queue may
    /// keep that back.
    #[inline]
    fn begin(&mut self, turn: Turn, now: &dyn Now) -> Option<NodeId> {
        let Sorted { foreign, nodes, notices, queues, lanes, .. } = &mut self.sorted;
        let node = match foreign {
            _ if turn.stream.is_some() => None,
            Some(foreign) => foreign.pop(nodes, notices),
            None => queues.first_of(&lanes[turn.lane].queue),
        };
        if queues.sheds() {
            self.sorted.judge_in_turn(node, now.get());
        }
        node
    }

    /// Promises the entry of `turn` to a free worker, and says whether there was one.
    pub(crate) fn promise(&mut self, turn: Turn, now: &dyn Now) -> bool {
        match (self.begin(turn, now), turn.stream) {
            (Some(node), _) => _ = self.sorted.transfer(node, To::Promised),
            (_, Some(stream)) => _ = self.sort_first(stream, To::Promised),
            (None, None) => return false,
        }
        true
    }

    /// Takes the entry of `turn`, and says whether there was one.
    #[inline]
    pub(crate) fn start(&mut self, turn: Turn, now: &dyn Now, taken: &mut Taken<C>) -> bool {
        match (self.begin(turn, now), turn.stream) {
            (Some(node), _) => self.sorted.take(node, To::Running, taken),
            (_, Some(stream)) => {
                self.take_from_stream(stream, now, taken);
                taken.seat = self.sorted.lanes.take_seat(NO_LANE);
            }
            (None, None) => return false,
        }
        true
    }

    /// A node that should be shed before `turn`.
    #[inline]
    pub(crate) fn victim_before(&mut self, turn: Option<Turn>, now: &dyn Now) -> Option<NodeId> {
        let lane = turn.map(|turn| turn.lane);
        self.sorted.queues.sheds().then(|| self.sorted.shed_before_turn(lane, now.get()))?
    }

    /// Lets the plain stream be judged beside the other queues.
    pub(crate) fn sort_first_sheddable(&mut self) {
        while !self.sorted.queues.plain_has_sheddable() && !self.batches[PLAIN].is_empty() {
            self.sort_first(PLAIN, To::Queue);
        }
    }

    #[inline(always)]
    fn pop_batch(&mut self, stream: usize, taken: &mut Taken<C>) {
        let priority = if stream == PLAIN { 0 } else { self.priorities.of[stream] };
        self.batches[stream].pop(priority, taken);
        if taken.stamp.is_surplus() {
            self.sorted.lanes[NO_LANE].surplus -= 1;
        }
    }

    #[inline(always)]
    pub(crate) fn take_from_stream(&mut self, stream: usize, now: &dyn Now, taken: &mut Taken<C>) {
        self.pop_batch(stream, taken);
        taken.seat = None;
        taken.is_shed = taken.stamp.is_sheddable()
            && self.sorted.queues.sheds()
            && self.sorted.queues.judge_unsorted(taken.stamp.submitted_at(), now.get());
    }

    /// Makes a node of the first entry of a stream, which must be on this side.
    pub(crate) fn sort_first(&mut self, stream: usize, to: To) -> NodeId {
        let mut taken = Taken::default();
        self.pop_batch(stream, &mut taken);
        self.sort(taken, to)
    }

    /// Makes a node of the last entry of a stream. It is out of order there, so it must leave.
    pub(crate) fn sort_last(&mut self, inbox: &mut Inbox<C>, stream: usize) {
        let batch = inbox.streams[stream].last_batch().unwrap_or(&mut self.batches[stream]);
        let taken = batch.pop_last(self.priorities.of[stream]);
        self.sorted.lanes[NO_LANE].surplus -= usize::from(taken.stamp.is_surplus());
        self.sort(taken, To::Queue);
    }

    #[inline(always)]
    pub(crate) fn sort(&mut self, Taken { job, wide, stamp, .. }: Taken<C>, to: To) -> NodeId {
        match (job, wide) {
            (Some(job), _) => self.sorted.add(Entry::new(job, stamp), to),
            (_, Some(wide)) => self.sorted.add(Entry { work: Work::Wide(wide), stamp }, to),
            (None, None) => unreachable!("the batch was not empty"),
        }
    }
}
