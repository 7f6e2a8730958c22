//! Starting threads, and keeping track of them until they are joined.
//!
//! A thread is counted under the lock, so that growth never passes max, and
//! started outside it, since a factory is user code. Until it reports for work it
//! is a recruit. Whoever removes the recruit, the new thread or a failure, owns
//! its first job. Checked by `growth_never_passes_max`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{io, mem};

use shiftwork_sync::thread::JoinHandle;
use shiftwork_task::internal::{contain, spawn_thread, with_stop_signal};
use shiftwork_task::{DropReason, Job, RejectReason};

use super::worker::Worker;
use super::{Engine, Locked, State, WORKS_FOR};

#[derive(Default)]
pub(super) struct Roster {
    recruits: BTreeMap<u64, Recruit>,
    /// Calls to the factory that are under way.
    pub(super) factory_calls: usize,
    pub(super) unjoined: BTreeMap<u64, JoinHandle<()>>,
    /// The numbers of threads that have left their loop and are not joined.
    signed_out: Vec<u64>,
    hired: u64,
    pub(super) peak: usize,
    pub(super) started: u64,
    pub(super) retired: u64,
    pub(super) failed: u64,
}

struct Recruit {
    first_job: Option<Job>,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    InFactory,
    /// The factory has dropped the thread's body, and has not returned yet.
    Abandoned,
    Spawned,
}

/// A thread that has been counted, and must now be started.
#[must_use]
pub(super) struct Hire {
    number: u64,
    above_core: bool,
}

/// A new thread's body. If that is dropped unrun, the recruit will never come.
struct Invitation {
    engine: Option<Arc<Engine>>,
    number: u64,
}

impl Roster {
    pub(super) fn has_recruits(&self) -> bool {
        !self.recruits.is_empty()
    }

    /// Notes that a thread leaves its loop, and gives it the earlier ones to join.
    pub(super) fn sign_out(&mut self, number: u64) -> Vec<JoinHandle<()>> {
        let mut earlier = Vec::new();
        // A thread can end before its factory has returned the handle.
        let is_settled = self.factory_calls == 0;
        self.signed_out.retain(|other| {
            self.unjoined.remove(other).map(|handle| earlier.push(handle)).is_none() && !is_settled
        });
        self.signed_out.push(number);
        self.retired += 1;
        earlier
    }
}

impl State {
    /// Whether there are threads, but all of them may yet fail to start.
    pub(super) fn has_only_recruits(&self) -> bool {
        let roster = &self.roster;
        let unproven = |recruit: &&Recruit| recruit.progress != Progress::Spawned;
        roster.factory_calls > 0
            && roster.recruits.values().filter(unproven).count() >= self.crew.threads.max(1)
    }
}

impl Locked<'_> {
    pub(super) fn hire(&mut self, first_job: Option<Job>) -> Hire {
        let State { crew, roster, limits, bypassed, .. } = &mut *self.state;
        if crew.threads == limits.core {
            // Those who slept as core threads set themselves no time limit.
            crew.rouse_all();
        }
        let above_core = crew.threads >= limits.core;
        crew.threads += 1;
        crew.free += usize::from(first_job.is_none());
        *bypassed += u64::from(first_job.is_some());
        roster.factory_calls += 1;
        roster.hired += 1;
        roster.recruits.insert(roster.hired, Recruit { first_job, progress: Progress::InFactory });
        Hire { number: roster.hired, above_core }
    }

    /// Undoes `hire`, unless the thread has reported for work.
    fn cancel_hire(&mut self, number: u64) -> Option<Recruit> {
        let state = &mut *self.state;
        let recruit = state.roster.recruits.remove(&number)?;
        state.roster.failed += 1;
        if recruit.first_job.is_some() {
            state.crew.threads -= 1;
            state.bypassed -= 1;
        } else {
            state.crew.remove_free();
        }
        Some(recruit)
    }

    /// With no thread left, nothing would ever make room or run the backlog.
    fn take_stranded(&mut self) -> Vec<Job> {
        if self.state.crew.threads > 0 {
            return Vec::new();
        }
        self.engine.wake_all_blocked(self.state);
        self.backlog().drain_after(0)
    }
}

impl Engine {
    /// Calls the factory. A failure gives back the thread's first job.
    pub(super) fn start_thread(
        self: &Arc<Self>,
        hire: Hire,
    ) -> Result<(), (io::Error, Option<Job>)> {
        let Hire { number, above_core } = hire;
        let invitation = Invitation { engine: Some(Arc::clone(self)), number };
        // The pool now waits for this thread, so the factory must wait for neither it nor its clock.
        let outer = WORKS_FOR.with(|pool| pool.replace(self.number));
        let spawned = self.config.clock.awaited(|| {
            spawn_thread(&*self.config.factory, number, above_core, || invitation.accept())
        });
        WORKS_FOR.with(|pool| pool.set(outer));

        let failure = self.locked(|locked| {
            let roster = &mut locked.state.roster;
            roster.factory_calls -= 1;
            self.milestone.notify_all();
            let error = match spawned {
                Ok(handle) => {
                    let recruit = roster.recruits.get_mut(&number);
                    let progress =
                        recruit.map(|it| mem::replace(&mut it.progress, Progress::Spawned));
                    if progress != Some(Progress::Abandoned) {
                        roster.unjoined.insert(number, handle);
                        return None;
                    }
                    io::Error::other("the thread factory dropped the thread without running it")
                }
                Err(error) => error,
            };
            let recruit = locked.cancel_hire(number);
            let stranded = locked.take_stranded();
            Some((error, recruit, stranded))
        });
        let Some((error, Some(recruit), stranded)) = failure else { return Ok(()) };
        self.mourn(&error, stranded);
        Err((error, recruit.first_job))
    }

    fn mourn(&self, error: &io::Error, stranded: Vec<Job>) {
        self.observers.thread_failed(error);
        let reason = DropReason::Rejected(RejectReason::NoThread);
        stranded.into_iter().for_each(|job| self.drop_job(job, reason));
    }
}

impl Invitation {
    /// The whole life of a worker thread.
    fn accept(mut self) {
        let Some(engine) = self.engine.take() else { return };
        let arrival = engine.locked(|locked| {
            let State { roster, crew, .. } = &mut *locked.state;
            let recruit = roster.recruits.remove(&self.number)?;
            engine.milestone.notify_all();
            roster.started += 1;
            let present = crew.threads.saturating_sub(roster.recruits.len());
            let peak_rise = present.saturating_sub(roster.peak);
            roster.peak += peak_rise;
            Some((recruit.first_job.map(|job| locked.front.jobs.start(job)), peak_rise))
        });
        let Some((first, peak_rise)) = arrival else { return };

        // It stays set while the thread's thread-locals are destroyed.
        WORKS_FOR.with(|pool| pool.set(engine.number));
        engine.config.clock.awaited(|| engine.observers.thread_started(self.number, peak_rise));
        let predecessors =
            with_stop_signal(&engine.stop, || Worker::new(&engine, self.number).work(first));
        engine.observers.thread_stopped(self.number);
        join_all(predecessors);
    }
}

impl Drop for Invitation {
    fn drop(&mut self) {
        let Some(engine) = self.engine.take() else { return };
        let stranded = engine.locked(|locked| {
            let recruit = locked.state.roster.recruits.get_mut(&self.number)?;
            if mem::replace(&mut recruit.progress, Progress::Abandoned) == Progress::InFactory {
                return None;
            }
            if let Some(job) = locked.cancel_hire(self.number)?.first_job {
                locked.backlog().push_first(job);
            }
            locked.state.roster.signed_out.push(self.number);
            Some(locked.take_stranded())
        });
        if let Some(stranded) = stranded {
            engine.mourn(&io::Error::other("the thread ended without running"), stranded);
        }
    }
}

pub(super) fn join_all(threads: impl IntoIterator<Item = JoinHandle<()>>) {
    for thread in threads {
        // Only a factory's own code can panic here, and the panic hook has shown it.
        _ = contain(|| drop(thread.join()));
    }
}
