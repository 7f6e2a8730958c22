//! Both halves together: handing out workers and room, and what the halves may then do alone.

mod entering;
mod leaving;

use std::time::Duration;

use shiftwork_sync::Tick;

pub use self::entering::Room;
pub use self::leaving::{Found, Standing};
use crate::entry::{Cargo, Notice, Now, Taken};
use crate::foreign::{Foreign, ForeignQueue};
use crate::lanes::{Lane, NO_LANE};
use crate::outbox::{Outbox, Turn};
use crate::shedding::Shedder;
use crate::sorted::{Sorted, To};
use crate::stream::{Batch, Inbox, LOOSE, PLAIN, Priorities};

/// How many entries may be left for one [`Backlog::catch_up`] to sort.
pub(crate) const MOST_LOOSE: usize = 256;

/// What never changes, but for the capacity.
pub struct Settings<C: Cargo> {
    /// How many entries may be queued. It is ignored beside a foreign queue.
    pub capacity: usize,
    /// Without this, every entry has priority zero.
    pub has_priorities: bool,
    /// How queues are judged, if entries are shed.
    pub shedder: Option<Shedder>,
    /// With one, every entry is a job with a name and in no lane.
    pub queue: Option<Box<dyn ForeignQueue<C>>>,
    /// How long workers may go on with the lanes that they know, before they look for new ones.
    /// Among hundreds of lanes they go on for up to five times as long.
    pub looking_interval: Duration,
}

impl<C: Cargo> Settings<C> {
    /// The halves of an empty backlog. The inbox has no room until it is [reopened](Backlog::reopen).
    pub fn build(self) -> (Inbox<C>, Outbox<C>) {
        let foreign = self.queue.map(|queue| Box::new(Foreign::new(queue)));
        let outbox = Outbox {
            is_plain: false,
            may_pass: false,
            batches: std::array::from_fn(|_| Batch::default()),
            priorities: Priorities::ONLY_PLAIN,
            is_current_until: Tick::ZERO,
            looking_interval: self.looking_interval,
            capacity: if foreign.is_some() { 0 } else { self.capacity },
            sorted: Sorted::new(self.has_priorities, self.shedder, foreign),
        };
        (Inbox::new(), outbox)
    }
}

/// How many entries there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// Accepted, and able to start. As many of them as there are free workers are promised.
    pub pending: usize,
    /// Accepted, and kept from starting by their lanes.
    pub held: usize,
    /// In the line for room.
    pub waiting: usize,
    /// Those in the line that lack nothing but a worker.
    pub waiting_for_worker: usize,
}

impl Counts {
    /// Counts both halves, which have been caught up.
    #[inline]
    pub fn of<C: Cargo>(inbox: &Inbox<C>, outbox: &Outbox<C>) -> Self {
        let Sorted { promised, queued, waiting, ref lanes, .. } = outbox.sorted;
        Self {
            pending: in_streams(inbox, outbox) + promised + queued - lanes.held,
            held: lanes.held,
            waiting,
            waiting_for_worker: lanes.waiters_that_could_start,
        }
    }
}

#[inline]
fn in_stream<C: Cargo>(inbox: &Inbox<C>, outbox: &Outbox<C>, id: usize) -> usize {
    inbox.streams[id].len() + outbox.batches[id].len()
}

#[inline]
fn in_streams<C: Cargo>(inbox: &Inbox<C>, outbox: &Outbox<C>) -> usize {
    let length = |id| in_stream(inbox, outbox, id);
    length(PLAIN) + (1..outbox.priorities.open).map(length).sum::<usize>()
}

/// How many entries one lane has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneCounts {
    /// In the line for room.
    pub waiting: usize,
    /// Accepted, with no worker.
    pub queued: usize,
    /// Its seats: promised, or taken and not finished.
    pub running: usize,
}

/// What the inbox may accept without a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// Nothing.
    Closed,
    /// An entry for each idle worker.
    IdleWorkers,
    /// Those, and what fits in the queue.
    Queue,
}

/// Both halves of a backlog.
pub struct Backlog<'a, C: Cargo> {
    /// The submitters' half.
    pub inbox: &'a mut Inbox<C>,
    /// The workers' half.
    pub outbox: &'a mut Outbox<C>,
    /// How many workers have no entry.
    pub free: usize,
    /// The time.
    pub now: &'a dyn Now,
}

impl<C: Cargo> Backlog<'_, C> {
    /// Takes in what the halves have done alone. Everything else relies on that.
    #[inline]
    pub fn catch_up(&mut self) {
        if self.outbox.sorted.lanes.are_in_use {
            self.refill_all();
            self.outbox.advance(self.now);
        }
        if self.inbox.may_pass && !self.inbox.streams[LOOSE].newest.is_empty() {
            self.sort_loose();
        }
    }

    /// Takes the next entry for one of the free workers, and says whether there is any.
    #[inline]
    pub fn pop(&mut self, taken: &mut Taken<C>) -> bool {
        if let Some(node) = self.outbox.sorted.promised_list.first() {
            self.outbox.sorted.take(node, To::Running, taken);
            return true;
        }
        if self.is_one_stream() {
            let has_next = self.refill(PLAIN);
            if has_next {
                self.outbox.take_from_stream(PLAIN, self.now, taken);
            }
            return has_next;
        }
        self.pop_among_many(taken)
    }

    #[inline(never)]
    fn pop_among_many(&mut self, taken: &mut Taken<C>) -> bool {
        if self.outbox.sorted.queues.sheds() {
            self.refill(PLAIN);
            self.outbox.sort_first_sheddable();
            let turn = self.outbox.next();
            if let Some(victim) = self.outbox.victim_before(turn, self.now) {
                self.outbox.sorted.shed(victim, taken);
                return true;
            }
        }
        self.next_turn().is_some_and(|turn| self.outbox.start(turn, self.now, taken))
    }

    /// Gives entries to the free workers, and room to the waiters.
    #[inline]
    pub fn hand_out(&mut self) {
        if self.outbox.sorted.promised > self.free {
            self.break_promises();
        }
        self.promise_if_needed();
        if self.outbox.sorted.waiting > 0 {
            self.serve_line();
        }
        let Sorted { foreign, nodes, queued, notices, .. } = &mut self.outbox.sorted;
        if let Some(foreign) = foreign {
            foreign.tidy(nodes, *queued, notices);
        }
    }

    /// The next thing that has come of a change. All must be taken before the halves part.
    #[inline]
    pub fn next_notice(&mut self) -> Option<Notice<C>> {
        let notices = &mut self.outbox.sorted.notices;
        let notice = notices.pop_front()?;
        if notices.is_empty() {
            notices.shrink_to(16);
        }
        Some(notice)
    }

    /// Renews what each half goes by while it is alone.
    #[inline]
    pub fn reopen(&mut self, opening: Opening) {
        self.outbox.sorted.lanes.end_use_if_none_is_left();
        let (Counts { pending, held, .. }, capacity) = (self.counts(), self.outbox.capacity);
        let room = match opening {
            _ if self.outbox.sorted.waiting > 0 || self.outbox.sorted.foreign.is_some() => 0,
            Opening::Closed => 0,
            Opening::IdleWorkers => self.free,
            Opening::Queue => self.free.saturating_add(capacity.saturating_sub(held)),
        };
        self.inbox.room = u32::try_from(room.saturating_sub(pending)).unwrap_or(u32::MAX);
        let Sorted { has_priorities, promised, ref nodes, ref lanes, .. } = self.outbox.sorted;
        self.outbox.is_plain = nodes.slab.is_empty();
        let may_pass = (has_priorities || lanes.are_in_use) && promised >= self.free;
        if has_priorities || lanes.are_in_use || self.outbox.may_pass {
            (self.inbox.may_pass, self.outbox.may_pass) = (may_pass, may_pass);
            self.reopen_for_order();
        }
    }

    fn reopen_for_order(&mut self) {
        self.refill_all();
        // While less than half of the places are taken, every lane holds fewer than are free.
        let loose = self.outbox.capacity.div_ceil(2).saturating_sub(self.queued()).min(MOST_LOOSE);
        let (inbox, outbox) = (&mut *self.inbox, &mut *self.outbox);
        inbox.room_kept_from_loose = inbox.room.saturating_sub(loose as u32);
        inbox.takes_lanes = outbox.sorted.lanes.are_in_use;
        if inbox.takes_lanes {
            // A look stalls the submitters. But a lane that runs dry between two misses its share,
            // so they are rarer only where each lane's share is small.
            let intervals = (1 + outbox.sorted.lanes.len() / 128).min(5) as u32;
            outbox.is_current_until = self.now.get().after(intervals * outbox.looking_interval);
        }
        let Priorities { open, of } = outbox.priorities;
        outbox.is_plain &=
            !inbox.takes_lanes && outbox.batches[1..open].iter().all(Batch::is_empty);
        // Without priorities it stays at zero, so that no entry raises it and has the workers told.
        if outbox.sorted.has_priorities {
            let waiting = (0..open).filter(|&id| inbox.streams[id].len() > 0);
            inbox.urgency = waiting.map(|id| of[id]).max().unwrap_or(i32::MIN);
        }
    }

    /// See [`Counts`].
    #[inline]
    pub fn counts(&self) -> Counts {
        Counts::of(self.inbox, self.outbox)
    }

    /// See [`LaneCounts`].
    pub fn counts_of(&self, lane: &Lane) -> LaneCounts {
        let lanes = &self.outbox.sorted.lanes;
        lanes.find(Some(lane)).map_or_else(LaneCounts::default, |id| LaneCounts {
            waiting: lanes[id].line.len,
            queued: lanes[id].queue.len,
            running: lanes[id].running,
        })
    }

    /// Sets how many entries may be queued. There must be no foreign queue.
    pub fn set_capacity(&mut self, capacity: usize) {
        self.outbox.capacity = capacity;
    }

    /// Takes note of the lane's new share.
    pub fn renew_share(&mut self, lane: &Lane) {
        self.outbox.sorted.lanes.renew_share(lane);
    }

    /// When the queued entry that has waited longest was submitted, if entries are timed.
    pub fn oldest_queued(&mut self) -> Tick {
        self.promise();
        for id in 0..self.outbox.priorities.open {
            let Sorted { lanes, queues, .. } = &self.outbox.sorted;
            let mut sorted = queues.of((NO_LANE, false), &lanes[NO_LANE].queue);
            let priority = self.outbox.priorities.of[id];
            let has_head = sorted.any(|queue| queues[queue].priority == priority);
            drop(sorted);
            if !has_head && self.refill(id) {
                self.outbox.sort_first(id, To::Queue);
            }
        }
        self.outbox.sorted.queues.oldest(&self.outbox.sorted.nodes)
    }

    /// The accepted entries that are not promised.
    #[inline]
    pub(crate) fn queued(&self) -> usize {
        let Counts { pending, held, .. } = self.counts();
        pending.saturating_sub(self.free) + held
    }

    /// How many entries in no lane are queued, once promises have been made.
    fn plain_queued(&self) -> usize {
        in_streams(self.inbox, self.outbox) + self.outbox.sorted.lanes[NO_LANE].queue.len
    }

    /// Whether every entry that is not promised is in the plain stream, and can never be passed.
    #[inline]
    pub(crate) fn is_one_stream(&self) -> bool {
        let sorted = &self.outbox.sorted;
        sorted.queued + sorted.waiting == 0 && !sorted.has_priorities && !sorted.lanes.are_in_use
    }

    /// Brings the stream's first entry to the workers' side, and says whether it has one.
    #[inline]
    fn refill(&mut self, stream: usize) -> bool {
        let batch = &mut self.outbox.batches[stream];
        if batch.is_empty() {
            self.inbox.trade(stream, batch);
        }
        !batch.is_empty()
    }

    #[inline]
    fn refill_all(&mut self) {
        for stream in 0..self.outbox.priorities.open {
            self.refill(stream);
        }
    }

    /// Whose turn it is. If that is a waiter's, it is let in first.
    fn next_turn(&mut self) -> Option<Turn> {
        self.refill_all();
        let turn = self.outbox.next()?;
        if self.outbox.sorted.waiting == 0 || !self.admit_at_turn(turn) {
            return Some(turn);
        }
        self.refill_all();
        Some(self.outbox.turn_of(turn.lane, turn.priority))
    }

    #[inline]
    fn promise_if_needed(&mut self) {
        if self.outbox.sorted.promised < self.free && !self.is_one_stream() {
            self.promise();
        }
    }

    /// Gives each free worker an entry that nothing later can pass, evict or take.
    fn promise(&mut self) {
        while self.outbox.sorted.promised < self.free
            && let Some(turn) = self.next_turn()
            && self.outbox.promise(turn, self.now)
        {}
    }

    /// Queues the newest promised entries again, since their workers will not come.
    #[cold]
    fn break_promises(&mut self) {
        let sorted = &mut self.outbox.sorted;
        while sorted.promised > self.free
            && let Some(node) = sorted.promised_list.last()
        {
            sorted.transfer(node, To::QueueFront);
            if let Some(foreign) = &mut sorted.foreign {
                foreign.force(&mut sorted.nodes, node);
            }
        }
    }
}
