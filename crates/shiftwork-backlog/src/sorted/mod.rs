//! The entries that are nodes, and the one function that moves them from stage to stage.

mod followers;
mod helpers;
mod nodes;
mod queues;
mod victims;

use std::collections::VecDeque;

use self::helpers::Helpers;
pub use self::nodes::Place;
pub(crate) use self::nodes::{NodeId, Nodes, Spot};
use self::queues::Queues;
pub(crate) use self::queues::Row;
use crate::entry::{Cargo, Entry, Notice, Removed, Stamp, Taken};
use crate::foreign::Foreign;
use crate::lanes::{LaneId, Lanes, Seat};
use crate::list::List;
use crate::shedding::Shedder;

/// How far an entry has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// In the line for room, and not accepted yet.
    Waiting,
    /// Accepted, with no worker.
    Queued,
    /// A free worker is on its way, and nothing that comes later can pass or evict it.
    Promised,
}

/// Where a node goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum To {
    Line,
    Queue,
    /// Back to where it was promised from.
    QueueFront,
    Promised,
    /// Off all lists, with a seat.
    Running,
    /// Off all lists.
    Out,
}

pub(crate) struct Sorted<C: Cargo> {
    /// How many nodes are in each stage.
    pub(crate) promised: usize,
    pub(crate) queued: usize,
    pub(crate) waiting: usize,
    pub(crate) has_priorities: bool,
    pub(crate) promised_list: List,
    pub(crate) notices: VecDeque<Notice<C>>,
    pub(crate) helpers: Helpers<C>,
    pub(crate) foreign: Option<Box<Foreign<C>>>,
    pub(crate) lanes: Lanes,
    pub(crate) nodes: Nodes<C>,
    pub(crate) queues: Queues,
    sheds_in_a_row: u32,
}

impl<C: Cargo> Sorted<C> {
    pub(crate) fn new(
        has_priorities: bool,
        shedder: Option<Shedder>,
        foreign: Option<Box<Foreign<C>>>,
    ) -> Self {
        Self {
            promised: 0,
            queued: 0,
            waiting: 0,
            has_priorities,
            promised_list: List::default(),
            notices: VecDeque::new(),
            helpers: Helpers::new(),
            foreign,
            lanes: Lanes::new(),
            nodes: Nodes::new(),
            queues: Queues::new(shedder),
            sheds_in_a_row: 0,
        }
    }

    /// Makes a node of `entry`. Lanes must be in use if it has one.
    #[inline(always)]
    pub(crate) fn add(&mut self, Entry { work, stamp }: Entry<C>, to: To) -> NodeId {
        let lane = self.lanes.open(stamp.lane());
        let node = self.nodes.insert(work, stamp, lane);
        self.transfer(node, to);
        node
    }

    /// Moves a node out for a thread to see to. To a waiter, that is as if it had been accepted.
    #[inline]
    pub(crate) fn take(&mut self, node: NodeId, to: To, taken: &mut Taken<C>) {
        taken.seat = self.transfer(node, to);
        if let Some(waiter) = self.nodes.take(node, taken) {
            self.notices.push_back(Notice::Admitted(waiter));
        }
    }

    /// Queues a waiter.
    pub(crate) fn admit(&mut self, node: NodeId) {
        self.transfer(node, To::Queue);
        self.notices.extend(self.nodes.slab[node].waiter.take().map(Notice::Admitted));
    }

    pub(crate) fn remove(&mut self, node: NodeId) -> Removed<C> {
        self.transfer(node, To::Out);
        self.nodes.remove(node)
    }

    /// Takes a node off its list, and puts it on another. Returns the seat that it has there.
    pub(crate) fn transfer(&mut self, node: NodeId, to: To) -> Option<Seat> {
        self.appoint_heir(node);
        let (id, from) = (self.nodes[node].lane, self.nodes[node].spot);
        let before = self.lanes[id].listing(id);
        let seat = match (self.unlink(node, id, from), to) {
            (seat, To::Promised | To::Running) => seat.or_else(|| self.lanes.take_seat(id)),
            (Some(seat), _) => {
                self.lanes.free_seat(seat);
                None
            }
            (None, _) => None,
        };
        self.link(node, id, to, seat);
        let lane = &mut self.lanes[id];
        if self.has_priorities
            && lane.limits.is_serial()
            && let Some(first) = self.queues.first_of(&lane.queue)
        {
            lane.first_priority = self.nodes[first].stamp.priority();
        }
        if !self.helpers.is_empty() && from != Spot::Nowhere {
            self.helpers.node_has_moved(id, node, &mut self.notices);
            self.call_helper(id);
        }
        self.lanes.relist(id, &before);
        if seat.is_some()
            && let Some(queue) = self.lanes.look_ahead().and_then(|it| it.queue.most_urgent())
        {
            self.queues.prefetch(queue);
        }
        seat
    }

    /// Returns the seat that the node had.
    #[inline(always)]
    fn unlink(&mut self, node: NodeId, id: LaneId, from: Spot) -> Option<Seat> {
        match from {
            Spot::Nowhere => {}
            Spot::Line(queue) => {
                let row = ((id, true), &mut self.lanes[id].line);
                self.queues.remove(&mut self.nodes, row, queue, node);
                self.waiting -= 1;
            }
            Spot::Queue(queue) => {
                let (lane, leaver) = (&mut self.lanes[id], &self.nodes[node]);
                // The nodes of one lane lie far apart, and other lanes have their turns in between.
                if let Some(next) = leaver.next() {
                    self.nodes.slab.prefetch(next);
                }
                lane.surplus -= usize::from(leaver.stamp.is_surplus());
                self.queues.remove(&mut self.nodes, ((id, false), &mut lane.queue), queue, node);
                self.queued -= 1;
                if let Some(foreign) = &mut self.foreign {
                    foreign.disown(&mut self.nodes, node);
                }
            }
            Spot::Promised(seat) => {
                self.promised_list.remove(&mut self.nodes.slab, node);
                self.promised -= 1;
                return seat;
            }
        }
        None
    }

    #[inline(always)]
    fn link(&mut self, node: NodeId, id: LaneId, to: To, seat: Option<Seat>) {
        let stamp = &self.nodes[node].stamp;
        self.nodes.slab[node].spot = match to {
            To::Running | To::Out => return,
            To::Line => {
                if self.lanes[id].line.len == 0 {
                    self.lanes.end_turn_in_line(id);
                }
                let queue =
                    self.queues.open((id, true), &mut self.lanes[id].line, stamp.priority());
                self.queues.push(&mut self.nodes, queue, node, true, false);
                self.waiting += 1;
                Spot::Line(queue)
            }
            To::Queue | To::QueueFront => {
                let lane = &mut self.lanes[id];
                let priority = if lane.limits.is_serial() { 0 } else { stamp.priority() };
                lane.surplus += usize::from(stamp.is_surplus());
                let queue = self.queues.open((id, false), &mut lane.queue, priority);
                self.queues.push(&mut self.nodes, queue, node, false, to == To::QueueFront);
                self.queued += 1;
                Spot::Queue(queue)
            }
            To::Promised => {
                self.promised_list.push_back(&mut self.nodes.slab, node);
                self.promised += 1;
                Spot::Promised(seat)
            }
        };
    }

    /// Changes a lane's seats or its turn in the line.
    #[inline]
    pub(crate) fn change_lane<R>(&mut self, id: LaneId, change: impl FnOnce(&mut Lanes) -> R) -> R {
        let before = self.lanes[id].listing(id);
        let result = change(&mut self.lanes);
        if !self.helpers.is_empty() {
            self.call_helper(id);
        }
        self.lanes.relist(id, &before);
        result
    }

    fn call_helper(&mut self, id: LaneId) {
        if self.lanes[id].is_below_cap() {
            self.helpers.call_one_of(id, &mut self.notices);
        }
    }
}
