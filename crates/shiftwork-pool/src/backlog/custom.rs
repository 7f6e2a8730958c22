//! A user's queue, which only says in what order the queued entries start, and how many fit.
//!
//! The entries stay in the backlog, and the queue holds a spare job for each. So it
//! can neither lose a task nor run a destructor under our locks. When an entry leaves
//! by another way, its spare is obsolete, and is skipped or swept out later.
//!
//! A panic in a push is the pusher's. In any other call it would break off a worker,
//! a cancel or a scope, so it counts as finding nothing.

use std::collections::VecDeque;

use shiftwork_blocking_queue::{PushError, Queue};
use shiftwork_task::internal::{Dispatch, Label, contain};
use shiftwork_task::{Job, Panic, RejectReason};

use super::nodes::{NodeId, Nodes, Stage};

/// Sweeping fewer obsolete spares than this is not worth a pass.
const HARMLESS: usize = 32;

pub(crate) enum NotQueued {
    Refused(RejectReason),
    Panicked(Panic),
}

pub(crate) struct CustomQueue {
    queue: Box<dyn Queue<Job>>,
    /// What it said when the pool was built.
    pub(crate) capacity: Option<usize>,
    /// Spares of entries above capacity, which go in as soon as they fit.
    surplus: VecDeque<Job>,
    obsolete: usize,
    /// Whether a job that was refused might fit now.
    pub(crate) has_shrunk: bool,
    /// Each may be the last to hold its task, so it is dropped outside the locks.
    litter: Vec<Job>,
}

impl CustomQueue {
    pub(crate) fn new(queue: Box<dyn Queue<Job>>) -> Self {
        Self {
            capacity: queue.capacity(),
            queue,
            surplus: VecDeque::new(),
            obsolete: 0,
            has_shrunk: false,
            litter: Vec::new(),
        }
    }

    /// Whether no job at all could fit beside `queued` others.
    pub(crate) fn is_at_capacity(&self, queued: usize) -> bool {
        contain(|| self.queue.capacity()).is_ok_and(|it| it.is_some_and(|most| queued >= most))
    }

    /// Makes room for `job`, which must then be queued in the backlog.
    pub(crate) fn push(&mut self, nodes: &Nodes, job: &Job) -> Result<(), NotQueued> {
        match pushed(|| self.queue.try_push(spare(job))) {
            Err(NotQueued::Refused(RejectReason::Full)) if self.obsolete > 0 => {
                self.sweep(nodes);
                pushed(|| self.queue.try_push(spare(job)))
            }
            result => result,
        }
    }

    /// Like [`Self::push`]. Returns the jobs that had to leave, which may include `job`'s spare.
    pub(super) fn push_evicting(&mut self, job: &Job) -> Result<Vec<Job>, NotQueued> {
        pushed(|| self.queue.push_evicting(spare(job)))
    }

    pub(super) fn push_surplus(&mut self, job: &Job) {
        self.surplus.push_back(spare(job));
    }

    pub(super) fn pop(&mut self, nodes: &Nodes) -> Option<NodeId> {
        loop {
            let popped = contain(|| self.queue.try_pop()).ok().and_then(Result::ok);
            let job = popped.or_else(|| self.surplus.pop_front())?;
            while let Some(first) = self.surplus.front()
                && pushed(|| self.queue.try_push(spare(first))).is_ok()
            {
                self.litter.extend(self.surplus.pop_front());
            }
            if let Some(node) = self.take(nodes, job) {
                return Some(node);
            }
        }
    }

    /// Empties the queue, and returns the nodes in its order.
    pub(super) fn drain(&mut self, nodes: &Nodes) -> Vec<NodeId> {
        let mut jobs = contain(|| self.queue.remove_if(&mut |_| true)).unwrap_or_default();
        jobs.extend(self.surplus.drain(..));
        jobs.into_iter().filter_map(|job| self.take(nodes, job)).collect()
    }

    /// Notes that `job` has left the queue, and returns its node unless it is obsolete.
    pub(super) fn take(&mut self, nodes: &Nodes, job: Job) -> Option<NodeId> {
        self.has_shrunk = true;
        let node = node_of(nodes, &job);
        if node.is_none() {
            self.obsolete = self.obsolete.saturating_sub(1);
            self.litter.push(job);
        }
        node
    }

    /// Notes that an entry has left by another way, and `queued` remain.
    pub(super) fn note_obsolete(&mut self, nodes: &Nodes, queued: usize) {
        self.has_shrunk = true;
        self.obsolete += 1;
        if self.obsolete > queued.max(HARMLESS) {
            self.sweep(nodes);
        }
    }

    /// The spares to be dropped, if there are any. With nothing `queued`, none is left
    /// behind, since its task would keep the pool alive.
    pub(crate) fn take_litter(&mut self, nodes: &Nodes, queued: usize) -> Option<Vec<Job>> {
        if queued == 0 && (self.obsolete > 0 || !self.surplus.is_empty()) {
            self.pop(nodes);
            self.obsolete = 0;
        }
        (!self.litter.is_empty()).then(|| std::mem::take(&mut self.litter))
    }

    fn sweep(&mut self, nodes: &Nodes) {
        let mut is_obsolete = |job: &Job| node_of(nodes, job).is_none();
        self.litter.extend(contain(|| self.queue.remove_if(&mut is_obsolete)).unwrap_or_default());
        let (obsolete, live) = self.surplus.drain(..).partition::<Vec<_>, _>(is_obsolete);
        self.litter.extend(obsolete);
        self.surplus.extend(live);
        self.obsolete = 0;
    }
}

fn node_of(nodes: &Nodes, spare: &Job) -> Option<NodeId> {
    nodes.find(spare.task()?).filter(|&id| matches!(nodes[id].stage, Stage::Queued(_)))
}

fn spare(job: &Job) -> Job {
    let spare = Job::spare(job.task().expect("entries for a custom queue have a task").clone());
    if job.label().is_some() { spare.labelled(Label::new(job.info().clone())) } else { spare }
}

fn pushed<R>(push: impl FnOnce() -> Result<R, PushError<Job>>) -> Result<R, NotQueued> {
    contain(push).map_err(NotQueued::Panicked)?.map_err(|error| {
        NotQueued::Refused(match error {
            PushError::TooLarge(_) => RejectReason::TooLarge,
            PushError::Closed(_) => RejectReason::ShutDown,
            _ => RejectReason::Full,
        })
    })
}
