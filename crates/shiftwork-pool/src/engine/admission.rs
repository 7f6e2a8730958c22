//! A job's way in: to an idle worker, a new thread or the queue, or back out.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_blocking_queue::PushError;
use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::{Deadline, MutexGuard};
use shiftwork_task::internal::Home;
use shiftwork_task::{DropReason, Job, RejectReason};

use super::staffing::Hire;
use super::{Alert, Engine, Locked, State};
use crate::rules::Admission;

/// How long a submitter waits to learn whether the pool's first thread starts.
/// It is limited since a factory might be waiting for that very submitter.
const FIRST_THREAD_PATIENCE: Duration = Duration::from_millis(100);

/// What to do if there is no place for a job.
#[derive(Clone, Copy)]
pub(crate) enum WhenFull {
    Refuse,
    Evict,
    Wait(Deadline),
}

pub(crate) struct Refusal {
    pub(crate) job: Job,
    pub(crate) reason: RejectReason,
    /// Why the thread that would have taken the job did not start.
    pub(crate) start_error: Option<io::Error>,
}

/// The terms of one attempt to place a job.
struct Attempt {
    when_full: WhenFull,
    /// False once a thread has failed to start for this job.
    may_grow: bool,
    /// Whether to wait rather than rely on threads that may yet fail to start.
    is_wary: bool,
}

/// What remains to be done, outside `front`, after an attempt to place a job.
enum Next {
    Nothing,
    Start(Hire),
    AwaitFirstThread(Job),
    DropEvicted(Vec<Job>),
    DropStaleAndRetry(Job, Vec<(Job, DropReason)>),
    WaitForRoom(Job, Deadline),
    Refuse(Job, RejectReason),
}

impl Engine {
    /// Accepts `job` or gives it back. It knows nothing of rejection policies.
    #[inline]
    pub(crate) fn admit(self: &Arc<Self>, job: Job, when_full: WhenFull) -> Result<(), Refusal> {
        let mut state = self.state.lock();
        if state.back.arrived >= state.open_until {
            return self.admit_by_the_rules(state, job, when_full);
        }
        state.back.push(job, self.queue_id());
        if state.to_alert != Alert::Nobody {
            self.alert(state);
        }
        Ok(())
    }

    /// Whether a job would probably be accepted now.
    pub(crate) fn seems_to_have_room(&self) -> bool {
        self.locked(|locked| {
            let (load, state) = (locked.load(), &locked.state);
            let is_full = load.queued() >= state.back.most_jobs();
            state.limits.admit(load, is_full) != Admission::Nowhere
        })
    }

    fn alert(&self, mut state: MutexGuard<'_, State>) {
        if std::mem::replace(&mut state.to_alert, Alert::Nobody) == Alert::Sleeper {
            state.crew.ensure_searcher();
        } else {
            // The spinner's first act is to take the lock.
            drop(state);
            self.bell.store(1, Relaxed);
        }
    }

    #[inline(never)]
    fn admit_by_the_rules(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State>,
        mut job: Job,
        when_full: WhenFull,
    ) -> Result<(), Refusal> {
        let mut start_error = None;
        let mut is_wary = true;
        loop {
            let attempt = Attempt { when_full, may_grow: start_error.is_none(), is_wary };
            let next = Locked::new(self, &mut state).place(job, attempt);
            job = match next {
                Next::Nothing => return Ok(()),
                Next::Refuse(job, reason) => return Err(Refusal { job, reason, start_error }),
                Next::DropEvicted(evicted) => {
                    drop(state);
                    evicted.into_iter().for_each(|job| self.drop_job(job, DropReason::Evicted));
                    return Ok(());
                }
                Next::DropStaleAndRetry(job, stale) => {
                    MutexGuard::unlocked(&mut state, || {
                        stale.into_iter().for_each(|(job, reason)| self.drop_job(job, reason));
                    });
                    job
                }
                Next::Start(hire) => {
                    let started = MutexGuard::unlocked(&mut state, || self.start_thread(hire));
                    let Err((error, Some(job))) = started else { return Ok(()) };
                    start_error = Some(error);
                    job
                }
                Next::AwaitFirstThread(job) => {
                    is_wary = self.await_first_thread(&mut state, when_full);
                    job
                }
                Next::WaitForRoom(job, deadline) => {
                    self.room.wait_until(&mut state, deadline);
                    state.blocked.leave();
                    start_error = None;
                    job
                }
            };
        }
    }

    /// A job queued behind a thread that then fails to start would be stranded.
    /// Says whether the wait ended in time.
    /// Checked by `job_is_not_queued_behind_a_failing_start`.
    fn await_first_thread(&self, state: &mut MutexGuard<'_, State>, when_full: WhenFull) -> bool {
        let mut deadline = Deadline::after(FIRST_THREAD_PATIENCE);
        if let WhenFull::Wait(callers) = when_full {
            deadline = deadline.min(callers);
        }
        while state.has_only_recruits() && !state.is_shut_down {
            if deadline.has_passed() || self.is_own_thread() {
                return false;
            }
            self.milestone.wait_until(state, deadline);
        }
        true
    }
}

impl Locked<'_> {
    fn place(&mut self, mut job: Job, attempt: Attempt) -> Next {
        let Attempt { when_full, may_grow, is_wary } = attempt;
        if self.state.is_shut_down {
            return Next::Refuse(job, RejectReason::ShutDown);
        }
        let load = self.load();
        let limits =
            if may_grow { self.state.limits } else { self.state.limits.without_growth(load) };
        if limits.max == 0 {
            return Next::Refuse(job, RejectReason::NoThread);
        }
        self.backlog().promise(load.free);

        let mut admission = limits.admit(load, false);
        if is_wary && admission != Admission::NewThread && self.state.has_only_recruits() {
            return Next::AwaitFirstThread(job);
        }
        if admission == Admission::Queue {
            job = match self.backlog().try_push(job, load.free) {
                Ok(()) => return Next::Nothing,
                Err(PushError::Full(job)) => job,
                Err(PushError::TooLarge(job))
                    if limits.admit(load, true) == Admission::NewThread =>
                {
                    job
                }
                Err(error) => return refusal(error),
            };
            let stale = self.backlog().take_stale();
            if !stale.is_empty() {
                return Next::DropStaleAndRetry(job, stale);
            }
            admission = limits.admit(load, true);
        }
        match (admission, when_full) {
            (Admission::IdleWorker, _) => {
                self.state.back.push(job, self.engine.queue_id());
                Next::Nothing
            }
            (Admission::NewThread, _) => Next::Start(self.hire(Some(job))),
            (_, WhenFull::Refuse) => Next::Refuse(job, RejectReason::Full),
            (_, WhenFull::Evict) => {
                self.backlog().push_evicting(job, load.free).map_or_else(refusal, Next::DropEvicted)
            }
            (_, WhenFull::Wait(deadline)) if deadline.has_passed() => {
                Next::Refuse(job, RejectReason::TimedOut)
            }
            (_, WhenFull::Wait(deadline)) => {
                // Room made so far is for the others: this submitter has seen it.
                self.settle();
                self.state.blocked.enter();
                Next::WaitForRoom(job, deadline)
            }
        }
    }
}

fn refusal(error: PushError<Job>) -> Next {
    let reason = match error {
        PushError::TooLarge(_) => RejectReason::TooLarge,
        PushError::Closed(_) => RejectReason::ShutDown,
        _ => RejectReason::Full,
    };
    Next::Refuse(error.into_inner(), reason)
}
