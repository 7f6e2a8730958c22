//! What a submitter can say about one task, and the work and the stamp that come of it.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_task::internal::{self, Describe, Dispatch};
use shiftwork_task::{CancelToken, DropReason, Job, RejectReason, Rejected, TaskInfo};

use crate::engine::Engine;
use crate::engine::admission::PlaceInLine;
use crate::engine::alarms::RunLimit;
use crate::engine::full::{Rule, Submitter};
use crate::entry::lane::LaneRef;
use crate::entry::{Entry, PoolEntry, Runnable, Stamp};
use crate::rejection::{Block, RejectionPolicy};

pub(crate) struct Options {
    lane: Option<LaneRef>,
    pub(crate) info: TaskInfo,
    has_priority: bool,
    pub(crate) start_within: Option<Duration>,
    pub(crate) run_within: Option<Duration>,
    pub(crate) tokens: Vec<CancelToken>,
    pub(crate) policy: Option<Box<dyn RejectionPolicy>>,
}

/// Work that may have a run limit. That goes wherever the work does, even out of the pool.
pub(crate) struct Limited<W> {
    pub(crate) work: W,
    limit: Option<Box<(Arc<Engine>, Duration)>>,
}

impl<W: internal::Work> internal::Work for Limited<W> {
    type Output = W::Output;

    #[inline]
    fn run(self) -> W::Output {
        let _limit = self.limit.as_deref().and_then(|(engine, it)| RunLimit::start(engine, *it));
        self.work.run()
    }

    fn discard(self, reason: DropReason) {
        self.work.discard(reason);
    }
}

impl Options {
    #[inline]
    pub(crate) fn new(lane: Option<LaneRef>) -> Self {
        Self {
            lane,
            info: TaskInfo::NONE,
            has_priority: false,
            start_within: None,
            run_within: None,
            tokens: Vec::new(),
            policy: None,
        }
    }

    #[inline]
    pub(crate) fn set_priority(&mut self, priority: i32) {
        self.info.set_priority(priority);
        self.has_priority = true;
    }

    /// Whether the task needs a token of its own, which a bare closure lacks.
    #[inline]
    pub(crate) fn can_cancel(&self) -> bool {
        self.run_within.is_some() || !self.tokens.is_empty()
    }

    #[inline]
    pub(crate) fn limit<W>(&self, engine: &Arc<Engine>, work: W) -> Limited<W> {
        let limit = self.run_within.map(|limit| Box::new((Arc::clone(engine), limit)));
        Limited { work, limit }
    }

    /// The info for a task or a label. The priority stays, for the stamp.
    #[inline]
    pub(crate) fn take_info(&mut self, location: &'static Location<'static>) -> TaskInfo {
        let mut info = std::mem::replace(&mut self.info, TaskInfo::NONE);
        self.info.set_priority(info.priority());
        info.set_location(location);
        info
    }

    /// Submits `work` under the task's policy, or else the pool's.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn send(
        &mut self,
        engine: &Arc<Engine>,
        mut work: impl Runnable,
    ) -> Result<(), Rejected> {
        let stamp = self.stamp(engine, Location::caller());
        if self.has_priority && !engine.config.has_priorities {
            let entry = Entry { work: work.into_work(), stamp };
            return Err(refuse(engine, entry, RejectReason::NoPriorities));
        }
        if let (Some(job), false) = (work.job_mut(), self.tokens.is_empty()) {
            self.tie(engine, job);
        }
        engine.submit(work, stamp, self.policy.as_deref())
    }

    /// Like [`Self::send`], for a scope's task.
    #[track_caller]
    pub(crate) fn send_part(&mut self, engine: &Arc<Engine>, job: Job) -> Result<(), Rejected> {
        let submitter = if self.policy.is_some() { Submitter::Thread } else { Submitter::Scope };
        self.send_as(submitter, engine, job, Location::caller()).map(drop)
    }

    /// See [`Engine::submit_as`]. A future waits for room, unless its task has a policy.
    #[inline]
    pub(crate) fn send_as(
        &mut self,
        submitter: Submitter,
        engine: &Arc<Engine>,
        mut job: Job,
        location: &'static Location<'static>,
    ) -> Result<Option<(PlaceInLine, Duration)>, Rejected> {
        let stamp = self.stamp(engine, location);
        if self.has_priority && !engine.config.has_priorities {
            return Err(refuse(engine, Entry::new(job, stamp), RejectReason::NoPriorities));
        }
        let mut policy = self.policy.as_deref();
        // It is refused now, and not only on the day that the pool is full.
        if submitter == Submitter::Future
            && policy.get_or_insert(&const { Block::forever() }).rule() == Some(Rule::RunOnCaller)
        {
            return Err(refuse(engine, Entry::new(job, stamp), RejectReason::CallerCannotRun));
        }
        if !self.tokens.is_empty() {
            self.tie(engine, &mut job);
        }
        engine.submit_as(submitter, job, stamp, policy)
    }

    #[inline(always)]
    fn stamp(&mut self, engine: &Arc<Engine>, location: &'static Location<'static>) -> Stamp {
        let mut stamp = engine.stamp_at(location, self.start_within);
        (stamp.lane, stamp.priority) = (self.lane.take(), self.info.priority());
        // Without a location, a priority alone needs no stamp in the backlog.
        if stamp.lane.is_some() {
            stamp.location = Some(location);
        }
        stamp
    }

    #[inline(never)]
    fn tie(&self, engine: &Arc<Engine>, job: &mut Job) {
        // Only through its owner can a cancel free the task's place.
        if let Some(task) = job.task() {
            task.adopt(engine.as_owner());
        }
        self.tokens.iter().for_each(|token| job.tie(token));
    }
}

#[cold]
fn refuse(engine: &Arc<Engine>, entry: Entry, reason: RejectReason) -> Rejected {
    engine.look_for_recorder();
    engine.reject(Rejected::new(entry.into_job(), reason))
}
