//! First-in-first-out queues of nodes, and which of them stand.
//!
//! A lane has one for each priority that it has queued, and one for each that waits for room.
//! Each is judged by its own oldest sheddable entry. So what passes that entry cannot hide an
//! overload, and one queue's overload costs no other queue a task.

use std::collections::BTreeMap;
use std::ops::Index;

use shiftwork_delay_heap::{DelayHeap, Key};
use shiftwork_sync::{Slab, Tick};

use super::nodes::{NodeId, Nodes};
use crate::entry::{Cargo, Stamp};
use crate::lanes::{LaneId, NO_LANE};
use crate::list::List;
use crate::shedding::Shedder;

pub(crate) type QueueId = u32;

/// That of priority zero in no lane. It always exists, since the plain stream is its tail.
const PLAIN: QueueId = 0;

/// A lane, and whether its waiters are meant.
pub(crate) type RowId = (LaneId, bool);

/// The queued or the waiting nodes of a lane. Most have one priority, whose queue is noted here.
#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    pub(crate) len: usize,
    top: Option<(i32, QueueId)>,
}

impl Row {
    #[inline]
    pub(crate) fn urgency(&self) -> Option<i32> {
        self.top.map(|(priority, _)| priority)
    }

    #[inline]
    pub(crate) fn most_urgent(&self) -> Option<QueueId> {
        self.top.map(|(_, queue)| queue)
    }
}

pub(crate) struct Queue {
    pub(crate) list: List,
    pub(crate) priority: i32,
    oldest_sheddable: Option<NodeId>,
    /// Its entry in `Queues::looks`, while it has a sheddable node.
    look: Option<Key>,
    /// Its entry in `Queues::ages`, once it has had a timed node.
    age: Option<Key>,
    shedder: Option<Shedder>,
}

pub(crate) struct Queues {
    queues: Slab<Queue>,
    /// Every queue that is not the most urgent of its row.
    lower: BTreeMap<(RowId, i32), QueueId>,
    /// What a new queue starts with.
    shedder: Option<Shedder>,
    /// When each queue's judgement may next change, or earlier.
    looks: DelayHeap<QueueId>,
    /// When the first node of each queue of accepted entries was submitted, or earlier.
    ages: DelayHeap<QueueId>,
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    #[inline]
    fn index(&self, id: QueueId) -> &Queue {
        &self.queues[id]
    }
}

impl Queue {
    #[inline]
    fn new(priority: i32, shedder: Option<Shedder>) -> Self {
        Self {
            list: List::default(),
            priority,
            oldest_sheddable: None,
            look: None,
            age: None,
            shedder,
        }
    }
}

impl Queues {
    pub(super) fn new(shedder: Option<Shedder>) -> Self {
        let (mut queues, lower, looks, ages): (Slab<_>, _, _, _) = Default::default();
        queues.insert(Queue::new(0, shedder));
        Self { queues, lower, shedder, looks, ages }
    }

    #[inline]
    pub(crate) fn sheds(&self) -> bool {
        self.shedder.is_some()
    }

    #[inline]
    pub(super) fn prefetch(&self, id: QueueId) {
        self.queues.prefetch(id);
    }

    /// The first node of the row's most urgent queue.
    #[inline]
    pub(crate) fn first_of(&self, row: &Row) -> Option<NodeId> {
        self.queues[row.most_urgent()?].list.first()
    }

    /// The first node of the row that is less urgent than `priority`.
    pub(crate) fn first_below(&self, id: RowId, priority: i32) -> Option<NodeId> {
        let (_, &queue) = self.lower.range((id, i32::MIN)..(id, priority)).next_back()?;
        self.queues[queue].list.first()
    }

    /// The queues of a row, the most urgent first.
    pub(crate) fn of(&self, id: RowId, row: &Row) -> impl DoubleEndedIterator<Item = QueueId> {
        let lower = self.lower.range((id, i32::MIN)..=(id, i32::MAX)).rev();
        row.most_urgent().into_iter().chain(lower.map(|(_, &queue)| queue))
    }

    /// The row's queue of `priority`, to which a push must follow.
    #[inline]
    pub(super) fn open(&mut self, id: RowId, row: &mut Row, priority: i32) -> QueueId {
        row.len += 1;
        let mut add = || match (id, priority) {
            ((NO_LANE, false), 0) => PLAIN,
            _ => self.queues.insert(Queue::new(priority, self.shedder)),
        };
        match row.top {
            Some((top, queue)) if top == priority => queue,
            Some((top, _)) if top > priority => {
                *self.lower.entry((id, priority)).or_insert_with(add)
            }
            former => {
                let queue = row.top.insert((priority, add())).1;
                if let Some((top, passed)) = former {
                    self.lower.insert((id, top), passed);
                }
                queue
            }
        }
    }

    /// Adds a node at the back, or `at_front`. It is timed for its age unless it `waits` for room.
    #[inline]
    pub(super) fn push<C: Cargo>(
        &mut self,
        nodes: &mut Nodes<C>,
        id: QueueId,
        node: NodeId,
        waits: bool,
        at_front: bool,
    ) {
        let queue = &mut self.queues[id];
        if at_front {
            queue.list.push_front(&mut nodes.slab, node);
        } else {
            queue.list.push_back(&mut nodes.slab, node);
        }
        let stamp = &nodes[node].stamp;
        let submitted_at = stamp.submitted_at();
        if submitted_at == Tick::NEVER {
            return;
        }
        if !waits && (at_front || queue.age.is_none()) {
            replace_key(&mut self.ages, &mut queue.age, Some(submitted_at), id);
        }
        if let Some(shedder) = queue.shedder
            && stamp.is_sheddable()
            && (at_front || queue.oldest_sheddable.is_none())
        {
            queue.oldest_sheddable = Some(node);
            replace_key(
                &mut self.looks,
                &mut queue.look,
                Some(shedder.next_change(submitted_at)),
                id,
            );
        }
    }

    /// For a change that neither adds an entry nor takes one out.
    pub(super) fn list_mut(&mut self, id: QueueId) -> &mut List {
        &mut self.queues[id].list
    }

    #[inline]
    pub(super) fn remove<C: Cargo>(
        &mut self,
        nodes: &mut Nodes<C>,
        (row_id, row): (RowId, &mut Row),
        id: QueueId,
        node: NodeId,
    ) {
        let queue = &mut self.queues[id];
        if queue.oldest_sheddable == Some(node) {
            // It only moves towards the tail, so it passes each node once.
            let mut later = nodes.from(nodes[node].next());
            queue.oldest_sheddable = later.find(|&it| nodes[it].stamp.is_sheddable());
            if queue.oldest_sheddable.is_none() {
                replace_key(&mut self.looks, &mut queue.look, None, id);
            }
        }
        queue.list.remove(&mut nodes.slab, node);
        row.len -= 1;
        if let Some(first) = queue.list.first() {
            // One that has waited for room may be older than those that were queued before it.
            if let Some(key) = queue.age
                && self.ages.due(key) > Some(nodes[first].stamp.submitted_at().0)
            {
                self.ages.reschedule(key, nodes[first].stamp.submitted_at().0);
            }
            return;
        }
        replace_key(&mut self.ages, &mut queue.age, None, id);
        let mut priority = queue.priority;
        if id != PLAIN {
            self.queues.remove(id);
        }
        if row.len == 0 {
            row.top = None;
            return;
        }
        if row.most_urgent() == Some(id) {
            let next = self.lower.range(..(row_id, priority)).next_back();
            row.top = next.map(|(&(_, priority), &queue)| (priority, queue));
            priority = row.urgency().unwrap_or(priority);
        }
        self.lower.remove(&(row_id, priority));
    }

    /// The earliest submission among the first nodes of the queues of accepted entries.
    pub(crate) fn oldest<C: Cargo>(&mut self, nodes: &Nodes<C>) -> Tick {
        while let Some(&id) = self.ages.peek()
            && let Queue { age: Some(key), list, .. } = self.queues[id]
            && let Some(first) = list.first()
        {
            let submitted_at = nodes[first].stamp.submitted_at();
            if self.ages.due(key) >= Some(submitted_at.0) {
                return submitted_at;
            }
            self.ages.reschedule(key, submitted_at.0);
        }
        Tick::NEVER
    }

    /// Whether the plain stream's queue can be judged without more of that stream.
    #[inline]
    pub(crate) fn plain_has_sheddable(&self) -> bool {
        self.queues[PLAIN].oldest_sheddable.is_some()
    }

    /// Judges an entry that starts straight from the plain stream. Says whether to shed it.
    #[inline]
    pub(crate) fn judge_unsorted(&mut self, submitted_at: Tick, now: Tick) -> bool {
        self.queues[PLAIN].shedder.as_mut().is_some_and(|it| it.judge(now.since(submitted_at), now))
    }

    /// Judges a queue by its oldest sheddable node, and returns that if it should be shed.
    pub(crate) fn judge<C: Cargo>(
        &mut self,
        nodes: &Nodes<C>,
        id: QueueId,
        now: Tick,
    ) -> Option<NodeId> {
        let queue = &mut self.queues[id];
        let (oldest, shedder) = (queue.oldest_sheddable?, queue.shedder.as_mut()?);
        let submitted_at = nodes[oldest].stamp.submitted_at();
        let is_shed = shedder.judge(now.since(submitted_at), now);
        let (key, look) = (queue.look?, shedder.next_change(submitted_at));
        if self.looks.due(key).is_some_and(|due| due <= now.0 || look.0 < due) {
            self.looks.reschedule(key, look.0);
        }
        is_shed.then_some(oldest)
    }

    /// Judges the queues that are due for it, until one has a node to shed.
    pub(super) fn judge_all<C: Cargo>(&mut self, nodes: &Nodes<C>, now: Tick) -> Option<NodeId> {
        loop {
            let key = self.looks.peek_due_key(now.0)?;
            if let Some(node) = self.judge(nodes, *self.looks.get(key)?, now) {
                return Some(node);
            }
        }
    }

    /// The oldest sheddable node of a queue, if it is old enough to be shed under overload.
    pub(super) fn stale_node<C: Cargo>(
        &self,
        nodes: &Nodes<C>,
        id: QueueId,
        now: Tick,
    ) -> Option<NodeId> {
        let (oldest, shedder) = (self.queues[id].oldest_sheddable?, self.shedder.as_ref()?);
        shedder.is_stale(now.since(nodes[oldest].stamp.submitted_at())).then_some(oldest)
    }

    pub(crate) fn check<C: Cargo>(&self, nodes: &Nodes<C>) {
        for (id, queue) in self.queues.iter() {
            assert!(queue.list.first().is_some() || id == PLAIN);
            let mut all = nodes.from(queue.list.first());
            let oldest = all.find(|&it| self.sheds() && nodes[it].stamp.is_sheddable());
            assert_eq!((queue.oldest_sheddable, queue.look.is_some()), (oldest, oldest.is_some()));
        }
        let count = |pick: fn(&Queue) -> bool| self.queues.iter().filter(|it| pick(it.1)).count();
        assert_eq!(self.looks.len(), count(|queue| queue.look.is_some()));
        assert_eq!(self.ages.len(), count(|queue| queue.age.is_some()));
    }
}

/// Gives a queue a new entry in `heap`, or none, in place of the one under `key`.
#[inline]
fn replace_key(
    heap: &mut DelayHeap<QueueId>,
    key: &mut Option<Key>,
    due: Option<Tick>,
    id: QueueId,
) {
    if let Some(former) = key.take() {
        heap.remove(former);
    }
    *key = due.map(|due| heap.insert(due.0, id));
}
