//! Somebody else's queue, which only says in what order queued entries start, and how many fit.
//!
//! The entries stay in the backlog, and the queue holds a spare for each, so it cannot lose one.
//! When an entry leaves by another way, its spare is obsolete, and is skipped or swept out later.

use std::collections::VecDeque;

use crate::entry::{Cargo, Notice};
use crate::sorted::{NodeId, Nodes, Place};

/// Sweeping fewer obsolete spares than this is not worth a pass.
const HARMLESS: usize = 32;

/// A queue of spares: second jobs that have the names of the first. No method may unwind.
pub trait ForeignQueue<C: Cargo>: Send {
    /// The most jobs that could fit.
    fn capacity(&self) -> Option<usize>;

    /// Adds a spare of `job`.
    ///
    /// # Errors
    ///
    /// If it does not fit.
    fn push(&mut self, job: &C::Job) -> Result<(), Refusal<C::Error>>;

    /// Adds a spare of `job`, and returns those that had to leave, which may include the new one.
    ///
    /// # Errors
    ///
    /// If no room can be made.
    fn push_evicting(&mut self, job: &C::Job) -> Result<Vec<C::Job>, Refusal<C::Error>>;

    /// The spare whose entry starts next.
    fn pop(&mut self) -> Option<C::Job>;

    /// Takes out the spares that `picks` says, in order.
    fn remove_if(&mut self, picks: &mut dyn FnMut(&C::Job) -> bool) -> Vec<C::Job>;
}

/// Why an entry was not queued.
#[derive(Debug)]
pub enum Refusal<E> {
    /// There may be room later.
    Full,
    /// A foreign queue will never take it.
    ForGood(E),
}

type Notices<C> = VecDeque<Notice<C>>;

pub(crate) struct Foreign<C: Cargo> {
    pub(crate) queue: Box<dyn ForeignQueue<C>>,
    /// Entries that were queued without asking. They go in as soon as they fit.
    overflow: VecDeque<Place>,
    /// How many spares, and places in `overflow`, have no entry.
    obsolete: usize,
    /// Whether a job that was refused might fit now.
    pub(crate) has_shrunk: bool,
}

fn job_of<C: Cargo>(nodes: &Nodes<C>, node: NodeId) -> &C::Job {
    nodes[node].job().expect("every entry for a foreign queue is a job with a name")
}

fn node_of<C: Cargo>(nodes: &Nodes<C>, spare: &C::Job) -> Option<NodeId> {
    nodes.find(C::name(spare)?).filter(|&node| nodes[node].is_in_foreign_queue)
}

impl<C: Cargo> Foreign<C> {
    pub(crate) fn new(queue: Box<dyn ForeignQueue<C>>) -> Self {
        Self { queue, overflow: VecDeque::new(), obsolete: 0, has_shrunk: false }
    }

    /// Asks for a place for `node`, which must then be queued in the backlog.
    pub(crate) fn push(
        &mut self,
        nodes: &mut Nodes<C>,
        node: NodeId,
        notices: &mut Notices<C>,
    ) -> Result<(), Refusal<C::Error>> {
        let mut pushed = self.queue.push(job_of(nodes, node));
        if matches!(pushed, Err(Refusal::Full)) && self.obsolete > 0 {
            self.sweep(nodes, notices);
            pushed = self.queue.push(job_of(nodes, node));
        }
        nodes.slab[node].is_in_foreign_queue = pushed.is_ok();
        pushed
    }

    /// Like [`Self::push`]. Returns the nodes that must leave, which may include `node`.
    pub(crate) fn push_evicting(
        &mut self,
        nodes: &mut Nodes<C>,
        node: NodeId,
        notices: &mut Notices<C>,
    ) -> Result<Vec<NodeId>, Refusal<C::Error>> {
        let spares = self.queue.push_evicting(job_of(nodes, node))?;
        nodes.slab[node].is_in_foreign_queue = true;
        Ok(spares.into_iter().filter_map(|spare| self.redeem(nodes, spare, notices)).collect())
    }

    /// Keeps a place for `node`, whatever the queue would say.
    pub(crate) fn force(&mut self, nodes: &mut Nodes<C>, node: NodeId) {
        nodes.slab[node].is_in_foreign_queue = true;
        self.overflow.push_back(nodes.place_of(node));
    }

    /// The node that starts next.
    pub(crate) fn pop(&mut self, nodes: &mut Nodes<C>, notices: &mut Notices<C>) -> Option<NodeId> {
        let mut next = None;
        while next.is_none()
            && let Some(spare) = self.queue.pop()
        {
            next = self.redeem(nodes, spare, notices);
        }
        while let Some(&place) = self.overflow.front() {
            if !nodes.get(place).is_some_and(|it| it.is_in_foreign_queue) {
                self.obsolete = self.obsolete.saturating_sub(1);
            } else if next.is_none() {
                nodes.slab[place.node].is_in_foreign_queue = false;
                next = Some(place.node);
            } else if self.queue.push(job_of(nodes, place.node)).is_err() {
                break;
            }
            self.overflow.pop_front();
        }
        next
    }

    /// Empties the queue, and returns the nodes in its order.
    pub(crate) fn drain(&mut self, nodes: &mut Nodes<C>, notices: &mut Notices<C>) -> Vec<NodeId> {
        let spares = self.queue.remove_if(&mut |_| true).into_iter();
        let mut drained = Vec::from_iter(spares.filter_map(|it| self.redeem(nodes, it, notices)));
        for place in std::mem::take(&mut self.overflow) {
            if nodes.get(place).is_some_and(|it| it.is_in_foreign_queue) {
                nodes.slab[place.node].is_in_foreign_queue = false;
                drained.push(place.node);
            }
        }
        drained
    }

    /// The node of a spare that has left the queue, unless that is obsolete.
    fn redeem(
        &mut self,
        nodes: &mut Nodes<C>,
        spare: C::Job,
        notices: &mut Notices<C>,
    ) -> Option<NodeId> {
        self.has_shrunk = true;
        let node = node_of(nodes, &spare);
        match node {
            // Its entry has the same name, so this spare is not the last to hold anything.
            Some(node) => nodes.slab[node].is_in_foreign_queue = false,
            None => {
                self.obsolete = self.obsolete.saturating_sub(1);
                notices.push_back(Notice::Spare(spare));
            }
        }
        node
    }

    /// Notes that `node` is no longer queued.
    pub(crate) fn disown(&mut self, nodes: &mut Nodes<C>, node: NodeId) {
        if std::mem::take(&mut nodes.slab[node].is_in_foreign_queue) {
            self.has_shrunk = true;
            self.obsolete += 1;
        }
    }

    /// Keeps the obsolete spares in proportion to the `queued` entries. With none of those, no
    /// spare is left behind, since it could keep the backlog's owner alive.
    pub(crate) fn tidy(&mut self, nodes: &mut Nodes<C>, queued: usize, notices: &mut Notices<C>) {
        if queued == 0 && self.obsolete > 0 {
            self.pop(nodes, notices);
            (self.obsolete, self.overflow) = (0, VecDeque::new());
        } else if self.obsolete > queued.max(HARMLESS) {
            self.sweep(nodes, notices);
        }
    }

    fn sweep(&mut self, nodes: &Nodes<C>, notices: &mut Notices<C>) {
        let obsolete = self.queue.remove_if(&mut |spare| node_of(nodes, spare).is_none());
        notices.extend(obsolete.into_iter().map(Notice::Spare));
        self.overflow.retain(|&place| nodes.get(place).is_some_and(|it| it.is_in_foreign_queue));
        self.obsolete = 0;
    }
}
