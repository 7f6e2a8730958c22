//! The pool's documented rules (`traces/FORMAT.md` and the rustdoc), with no threads.

use std::cmp::{self, Reverse};
use std::collections::VecDeque;

use shiftwork::{DropReason, Growth, RejectReason};
use shiftwork_tests::Policy;

use super::{Fate, Phase, Reply, Settings, State, Step, Task};

pub(super) struct Model {
    settings: Settings,
    now: u32,
    is_shut_down: bool,
    /// Since when each idle worker has been idle, the longest first.
    idle: VecDeque<u32>,
    tasks: Vec<Record>,
}

struct Record {
    fate: Fate,
    has_handle: bool,
    priority: i32,
    last_start: Option<u32>,
}

impl Model {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, now: 0, is_shut_down: false, idle: VecDeque::new(), tasks: Vec::new() }
    }

    pub(super) fn state(&self) -> State {
        let phase = match (self.is_shut_down, self.threads()) {
            (false, _) => Phase::Running,
            (true, 0) => Phase::Terminated,
            (true, _) => Phase::ShutDown,
        };
        let fates = self.tasks.iter().map(|task| task.fate).collect();
        State { threads: self.threads(), phase, fates }
    }

    pub(super) fn ids(&self, fate: Fate) -> Vec<usize> {
        (0..self.tasks.len()).filter(|&id| self.tasks[id].fate == fate).collect()
    }

    /// The tasks whose handles have been given out and not yet joined.
    pub(super) fn handles(&self) -> Vec<usize> {
        let is_held =
            |task: &Record| task.has_handle && !matches!(task.fate, Fate::Blocked | Fate::Refused);
        (0..self.tasks.len()).filter(|&id| is_held(&self.tasks[id])).collect()
    }

    /// Whether the rules allow more than one result of `step`.
    pub(super) fn leaves_open(&self, step: Step) -> bool {
        match step {
            // The rig hears from one blocked submitter at a time.
            Step::Submit(_) if !self.ids(Fate::Blocked).is_empty() => true,
            // Any of the idle workers may be the ones to leave.
            Step::Resize { max, .. } if max < self.threads() => {
                max > self.threads() - self.idle.len() && self.idle.front() != self.idle.back()
            }
            _ => false,
        }
    }

    pub(super) fn apply(&mut self, step: Step) -> Reply {
        let reply = self.reply_to(step);
        for id in self.ids(Fate::Blocked) {
            self.admit(id);
        }
        self.retire();
        reply
    }

    fn reply_to(&mut self, step: Step) -> Reply {
        match step {
            Step::Submit(task) => return self.submit(task),
            Step::Finish { id, panics } => {
                self.tasks[id].fate = if panics { Fate::Panicked } else { Fate::Completed };
                if self.threads() < self.settings.max {
                    self.add_free_worker();
                }
            }
            Step::Advance(ticks) => {
                self.now += ticks;
                self.expire_overdue();
            }
            Step::Prestart => {
                let missing = self.settings.core.saturating_sub(self.threads());
                return Reply::Started(self.start_threads(missing));
            }
            Step::Resize { core, max } if max == 0 || core > max => return Reply::Invalid,
            Step::Resize { core, max } => {
                (self.settings.core, self.settings.max) = (core, max);
                let limit = if self.settings.growth == Growth::QueueFirst { core } else { max };
                self.start_threads(limit.saturating_sub(self.threads()).min(self.queue().len()));
            }
            Step::CoreTimeout(enabled) => {
                if enabled && !self.settings.core_timeout {
                    self.idle.iter_mut().for_each(|since| *since = self.now);
                }
                self.settings.core_timeout = enabled;
            }
            Step::Cancel(id) => {
                let is_queued = self.tasks[id].fate == Fate::Queued;
                if is_queued {
                    self.tasks[id].fate = Fate::Dropped(DropReason::Cancelled);
                }
                return Reply::Cancelled(is_queued);
            }
            Step::TryJoin(id) => return self.try_join(id),
            Step::Shutdown => self.is_shut_down = true,
            Step::ShutdownNow => {
                self.is_shut_down = true;
                let queue = self.queue();
                queue.iter().for_each(|&id| self.tasks[id].fate = Fate::Returned);
                return Reply::Returned(queue);
            }
        }
        Reply::Ok
    }

    fn submit(&mut self, task: Task) -> Reply {
        let id = self.tasks.len();
        let limit = task.start_within.or(self.settings.start_within);
        self.tasks.push(Record {
            fate: Fate::Blocked,
            has_handle: task.has_handle,
            priority: task.priority.unwrap_or(0),
            last_start: limit.map(|ticks| self.now + ticks),
        });
        if task.priority.is_some() && !self.settings.priorities {
            return self.refuse(id, RejectReason::NoPriorities);
        }
        self.admit(id).unwrap_or_else(|| self.apply_policy(id))
    }

    /// `None` if the pool is full.
    fn admit(&mut self, id: usize) -> Option<Reply> {
        if self.is_shut_down {
            return Some(self.refuse(id, RejectReason::ShutDown));
        }
        let Settings { core, max, growth, .. } = self.settings;
        let (threads, queue_first) = (self.threads(), growth == Growth::QueueFirst);
        let starts_at_once = queue_first && threads < core.max(1);
        self.tasks[id].fate = if starts_at_once
            || self.idle.pop_back().is_some()
            || (!queue_first && threads < max)
        {
            Fate::Running
        } else if self.has_room() {
            Fate::Queued
        } else if threads < max {
            Fate::Running
        } else {
            return None;
        };
        Some(Reply::Ok)
    }

    fn apply_policy(&mut self, id: usize) -> Reply {
        match self.settings.policy {
            Policy::Abort => return self.refuse(id, RejectReason::Full),
            Policy::BlockBriefly => return self.refuse(id, RejectReason::TimedOut),
            Policy::BlockForever => return Reply::Pending,
            Policy::CallerRuns => self.tasks[id].fate = Fate::RanOnCaller,
            Policy::Discard => self.tasks[id].fate = Fate::Dropped(DropReason::Discarded),
            Policy::DiscardOldest if self.queue().is_empty() => {
                return self.refuse(id, RejectReason::Full);
            }
            Policy::DiscardOldest => {
                let queue = self.queue();
                let victim = if self.is_by_priority() {
                    // The last in line, unless the newcomer is less urgent still.
                    let last = queue[queue.len() - 1];
                    cmp::min_by_key(last, id, |&id| self.tasks[id].priority)
                } else {
                    queue[0]
                };
                self.tasks[id].fate = Fate::Queued;
                self.tasks[victim].fate = Fate::Dropped(DropReason::Evicted);
            }
        }
        Reply::Ok
    }

    fn refuse(&mut self, id: usize, reason: RejectReason) -> Reply {
        self.tasks[id].fate = Fate::Refused;
        Reply::Refused(reason)
    }

    fn try_join(&mut self, id: usize) -> Reply {
        let fate = match self.tasks[id].fate {
            Fate::Queued | Fate::Running => return Reply::Pending,
            // The rig runs every returned job.
            Fate::RanOnCaller | Fate::Returned => Fate::Completed,
            fate => fate,
        };
        self.tasks[id].has_handle = false;
        Reply::Joined(fate)
    }

    fn has_room(&self) -> bool {
        self.settings.capacity.is_none_or(|capacity| self.queue().len() < capacity)
    }

    fn start_threads(&mut self, wanted: usize) -> usize {
        let started = if self.is_shut_down { 0 } else { wanted };
        (0..started).for_each(|_| self.add_free_worker());
        started
    }

    fn add_free_worker(&mut self) {
        match self.queue().first() {
            Some(&id) => self.tasks[id].fate = Fate::Running,
            None => self.idle.push_back(self.now),
        }
    }

    fn expire_overdue(&mut self) {
        for task in self.tasks.iter_mut().filter(|it| it.fate == Fate::Queued) {
            if task.last_start.is_some_and(|last| self.now > last) {
                task.fate = Fate::Dropped(DropReason::Expired);
            }
        }
    }

    fn retire(&mut self) {
        let Settings { core, max, keep_alive, core_timeout, .. } = self.settings;
        while self.idle.front().is_some_and(|since| {
            let has_expired = self.now - since >= keep_alive;
            self.is_shut_down
                || self.threads() > max
                || (has_expired && (core_timeout || self.threads() > core))
        }) {
            self.idle.pop_front();
        }
    }

    fn threads(&self) -> usize {
        self.idle.len() + self.ids(Fate::Running).len()
    }

    /// Head first.
    fn queue(&self) -> Vec<usize> {
        let mut queue = self.ids(Fate::Queued);
        if self.is_by_priority() {
            queue.sort_by_key(|&id| Reverse(self.tasks[id].priority));
        }
        queue
    }

    fn is_by_priority(&self) -> bool {
        self.settings.priorities && !self.settings.custom_queue
    }
}
