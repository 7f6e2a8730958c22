//! One first-in-first-out queue for each priority of each lane, and which of them stand.
//!
//! Each queue is judged by its own oldest sheddable entry. So what passes that entry
//! cannot hide an overload, and one queue's overload costs no other queue a task.

use std::collections::BTreeMap;

use shiftwork_delay_heap::{DelayHeap, Key};
use shiftwork_sync::{Slab, Tick};

use super::nodes::{LaneId, List, NodeId, Nodes, QueueId};
use crate::shedding::Shedder;

/// The queue of priority zero outside all lanes. It always exists, since the
/// entries that are not sorted count as its tail.
const PLAIN: QueueId = 0;

/// The queues of one lane that hold something, by priority. Most lanes have one.
#[derive(Default)]
pub(super) struct ByPriority {
    top: Option<(i32, QueueId)>,
    lower: BTreeMap<i32, QueueId>,
}

impl ByPriority {
    #[inline]
    pub(super) fn most_urgent(&self) -> Option<QueueId> {
        self.top.map(|(_, queue)| queue)
    }

    pub(super) fn least_urgent(&self) -> Option<QueueId> {
        self.lower.first_key_value().map(|(_, &queue)| queue).or(self.most_urgent())
    }

    #[inline]
    fn get_or_add(&mut self, priority: i32, add: impl FnOnce() -> QueueId) -> QueueId {
        match self.top {
            Some((top, queue)) if top == priority => queue,
            Some((top, _)) if top > priority => *self.lower.entry(priority).or_insert_with(add),
            former => {
                self.lower.extend(former);
                self.top.insert((priority, add())).1
            }
        }
    }

    #[inline]
    fn remove(&mut self, priority: i32) {
        if self.top.is_some_and(|(top, _)| top == priority) {
            self.top = self.lower.pop_last();
        } else {
            self.lower.remove(&priority);
        }
    }
}

pub(super) struct Queue {
    pub(super) list: List,
    pub(super) priority: i32,
    oldest_sheddable: Option<NodeId>,
    shedder: Option<Shedder>,
    /// Its entry in `Queues::looks`, while it has a sheddable node.
    look: Option<Key>,
}

pub(super) struct Queues {
    queues: Slab<Queue>,
    /// What a new queue starts with.
    shedder: Option<Shedder>,
    /// When each queue's judgement may next change, or earlier.
    looks: DelayHeap<QueueId>,
}

impl std::ops::Index<QueueId> for Queues {
    type Output = Queue;

    #[inline]
    fn index(&self, id: QueueId) -> &Queue {
        &self.queues[id]
    }
}

impl Queues {
    pub(super) fn new(shedder: Option<Shedder>) -> Self {
        let mut queues = Self { queues: Slab::default(), shedder, looks: DelayHeap::default() };
        queues.add(0);
        queues
    }

    fn add(&mut self, priority: i32) -> QueueId {
        let (list, shedder) = (List::EMPTY, self.shedder);
        self.queues.insert(Queue { list, priority, oldest_sheddable: None, shedder, look: None })
    }

    #[inline]
    pub(super) fn sheds(&self) -> bool {
        self.shedder.is_some()
    }

    #[inline]
    pub(super) fn prefetch(&self, id: QueueId) {
        self.queues.prefetch(id);
    }

    /// The queue of `priority` in `lane`, to which a push must follow.
    #[inline]
    pub(super) fn open(&mut self, levels: &mut ByPriority, lane: LaneId, priority: i32) -> QueueId {
        levels.get_or_add(priority, || {
            if (lane, priority) == (0, 0) { PLAIN } else { self.add(priority) }
        })
    }

    #[inline]
    pub(super) fn push(&mut self, nodes: &mut Nodes, id: QueueId, node: NodeId) {
        nodes.link(&mut self.queues[id].list, node);
        if self.sheds() && self.queues[id].oldest_sheddable.is_none() {
            self.note_oldest(nodes, id, node);
        }
    }

    pub(super) fn push_front(&mut self, nodes: &mut Nodes, id: QueueId, node: NodeId) {
        nodes.link_front(&mut self.queues[id].list, node);
        self.note_oldest(nodes, id, node);
    }

    /// Makes `node` the one that its queue is judged by, if it is sheddable.
    fn note_oldest(&mut self, nodes: &Nodes, id: QueueId, node: NodeId) {
        let (queue, stamp) = (&mut self.queues[id], &nodes[node].stamp);
        if let Some(shedder) = queue.shedder.filter(|_| stamp.is_sheddable()) {
            let look = self.looks.insert(shedder.next_change(stamp.submitted_at).0, id);
            queue.look.replace(look).and_then(|former| self.looks.remove(former));
            queue.oldest_sheddable = Some(node);
        }
    }

    #[inline]
    pub(super) fn remove(
        &mut self,
        nodes: &mut Nodes,
        levels: &mut ByPriority,
        id: QueueId,
        node: NodeId,
    ) {
        let queue = &mut self.queues[id];
        if queue.oldest_sheddable == Some(node) {
            // It only moves towards the tail, so it passes each node once.
            let mut later = std::iter::successors(nodes.after(node), |&it| nodes.after(it));
            queue.oldest_sheddable = later.find(|&it| nodes[it].stamp.is_sheddable());
            if queue.oldest_sheddable.is_none() {
                queue.look.take().and_then(|key| self.looks.remove(key));
            }
        }
        nodes.unlink(&mut queue.list, node);
        if queue.list.first().is_none() {
            levels.remove(queue.priority);
            if id != PLAIN {
                self.queues.remove_keeping_first(id);
            }
        }
    }

    /// Judges an entry that starts without having been sorted. Says whether to shed it.
    #[inline]
    pub(super) fn judge_unsorted(&mut self, submitted_at: Tick, now: Tick) -> bool {
        self.queues[PLAIN].shedder.as_mut().is_some_and(|it| it.judge(now.since(submitted_at), now))
    }

    /// Judges a queue by its oldest sheddable node, and returns that if it should be shed.
    pub(super) fn judge(&mut self, nodes: &Nodes, id: QueueId, now: Tick) -> Option<NodeId> {
        let queue = &mut self.queues[id];
        let (oldest, shedder) = (queue.oldest_sheddable?, queue.shedder.as_mut()?);
        let submitted_at = nodes[oldest].stamp.submitted_at;
        let is_shed = shedder.judge(now.since(submitted_at), now);
        let (key, look) = (queue.look?, shedder.next_change(submitted_at));
        if self.looks.due(key).is_some_and(|due| due <= now.0 || look.0 < due) {
            self.looks.reschedule(key, look.0);
        }
        is_shed.then_some(oldest)
    }

    /// Judges the queues that are due for it, until one has a node to shed.
    pub(super) fn judge_all(&mut self, nodes: &Nodes, now: Tick) -> Option<NodeId> {
        loop {
            let key = self.looks.peek_due_key(now.0)?;
            if let Some(node) = self.judge(nodes, *self.looks.get(key)?, now) {
                return Some(node);
            }
        }
    }

    /// The oldest sheddable node of a queue, if it is old enough to be shed under overload.
    pub(super) fn stale_node(&self, nodes: &Nodes, id: QueueId, now: Tick) -> Option<NodeId> {
        let (oldest, shedder) = (self.queues[id].oldest_sheddable?, self.shedder.as_ref()?);
        shedder.is_stale(now.since(nodes[oldest].stamp.submitted_at)).then_some(oldest)
    }
}
