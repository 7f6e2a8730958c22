//! A worker's life: take a job, run it, and with none left spin, sleep or leave.

use std::sync::Arc;

use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::thread::JoinHandle;
use shiftwork_sync::{Condvar, MutexGuard, Tick, spin};
use shiftwork_task::internal::{Dispatch, Finished, Patience};
use shiftwork_task::{DropReason, Job};

use super::crew::{Idleness, Stance};
use super::{Engine, Locked};
use crate::backlog::Turn;

/// About a microsecond. A worker that has caught up with a stream of jobs lets
/// the submitter get ahead, or the two would fight over the lock for every job.
const STREAM_PAUSE: u32 = 64;

pub(super) struct Worker<'a> {
    engine: &'a Engine,
    number: u64,
    wake: Arc<Condvar>,
    patience: Patience,
    stance: Stance,
    idleness: Option<Idleness>,
    /// Whether the last look at the submitters' side found a few jobs: more than
    /// one, and too few to outlast the submitter's next.
    is_chasing: bool,
    /// Threads that left before this one. It joins them, so that they do not pile up.
    predecessors: Vec<JoinHandle<()>>,
}

enum Step {
    Run(Turn),
    Leave,
    /// Release the lock, to tell the last job's handle.
    Announce,
    /// Release the lock, to drop what a faulty custom queue withheld.
    Drop(Vec<Job>),
    Spin,
    SleepUntil(Tick),
}

impl<'a> Worker<'a> {
    pub(super) fn new(engine: &'a Engine, number: u64) -> Self {
        Self {
            engine,
            number,
            wake: Arc::default(),
            patience: Patience::NONE,
            stance: Stance::Distracted,
            idleness: None,
            is_chasing: false,
            predecessors: Vec::new(),
        }
    }

    /// Runs jobs until it is time to leave. Returns the threads to join.
    pub(super) fn work(mut self, first: Option<Turn>) -> Vec<JoinHandle<()>> {
        let mut next = first.or_else(|| self.seek(None));
        while let Some(turn) = next {
            self.stance = Stance::Busy;
            let finished = self.engine.take_turn(turn, true);
            next = self.follow(finished);
        }
        self.predecessors
    }

    /// Counts the last job and finds the next, before the last one's handle
    /// resolves: whoever joins it finds this worker's slot free.
    #[inline]
    fn follow(&mut self, finished: Finished) -> Option<Turn> {
        let mut front = self.engine.front.lock();
        front.endings.count(finished.ending);
        if finished.is_unwatched() && !self.engine.observers.watches_runs {
            // Bare closures need none of what follows, and are worth a tight loop.
            while !front.detour
                && let Some(job) = front.jobs.pop_bare()
            {
                drop(front);
                let ending = job.dispatch(&|panic| self.engine.report(panic)).ending;
                front = self.engine.front.lock();
                front.endings.count(ending);
            }
        }
        if !front.detour
            && let Some(turn) = front.jobs.pop(self.engine.queue_id())
        {
            drop(front);
            self.engine.announce(finished);
            return Some(turn);
        }
        drop(front);
        self.seek(Some(finished))
    }

    #[inline(never)]
    fn seek(&mut self, mut finished: Option<Finished>) -> Option<Turn> {
        let engine = self.engine;
        let announce = |finished: &mut Option<Finished>| {
            if let Some(finished) = finished.take() {
                // A manual clock waits for free workers, so a waker cannot wait for it.
                engine.config.clock.awaited(|| engine.announce(finished));
            }
        };
        let mut may_spin = self.patience.would_spin();
        self.idleness = None;
        self.let_stream_advance();
        let mut state = engine.state.lock();
        let turn = loop {
            let has_waiters = finished.as_mut().is_some_and(Finished::resolve);
            // Even letting go of a task can run user code, if it came from another pool.
            let holds_task = finished.as_ref().is_some_and(|it| !it.is_unwatched());
            let must_announce = has_waiters || holds_task && !may_spin;
            let step = self.decide(&mut Locked::new(engine, &mut state), must_announce, may_spin);
            match step {
                Step::Run(turn) => break Some(turn),
                Step::Leave => break None,
                Step::Announce => MutexGuard::unlocked(&mut state, || announce(&mut finished)),
                Step::Drop(jobs) => MutexGuard::unlocked(&mut state, || {
                    announce(&mut finished);
                    jobs.into_iter().for_each(|job| engine.drop_job(job, DropReason::Discarded));
                }),
                Step::Spin => MutexGuard::unlocked(&mut state, || {
                    announce(&mut finished);
                    may_spin = self.patience.spin(|| engine.bell.load(Relaxed) != 0);
                    self.let_stream_advance();
                }),
                Step::SleepUntil(tick) => {
                    let deadline = engine.config.clock.deadline(tick);
                    self.patience.sleep(|| self.wake.wait_until(&mut state, deadline));
                    self.is_chasing = false;
                }
            }
        };
        drop(state);
        announce(&mut finished);
        turn
    }

    fn let_stream_advance(&self) {
        if self.is_chasing {
            spin::pause(STREAM_PAUSE);
        }
    }

    fn decide(&mut self, locked: &mut Locked<'_>, must_announce: bool, may_spin: bool) -> Step {
        let crew = &mut locked.state.crew;
        let was_busy = matches!(self.stance, Stance::Busy);
        crew.leave(std::mem::replace(&mut self.stance, Stance::Distracted));
        if was_busy && crew.threads > locked.state.limits.max {
            crew.threads -= 1;
            return self.leave(locked);
        }
        crew.free += usize::from(was_busy);
        if crew.dismissed > 0 {
            return self.leave_free(locked);
        }

        if let Some(turn) = locked.backlog().pop() {
            locked.state.crew.free -= 1;
            self.is_chasing = self.engine.config.has_long_queue
                && !locked.state.blocked.any()
                && (was_busy || locked.front.jobs.at_hand() > 0);
            return Step::Run(turn);
        }
        let withheld = locked.backlog().write_off();
        if !withheld.is_empty() {
            return Step::Drop(withheld);
        }
        if locked.state.is_shut_down {
            return self.leave_free(locked);
        }
        if must_announce {
            return Step::Announce;
        }
        if may_spin && self.idleness.is_none() {
            self.engine.bell.store(0, Relaxed);
            self.stance = locked.state.crew.search();
            return Step::Spin;
        }

        let (now, crew) = (self.engine.config.clock.now(), &mut locked.state.crew);
        let idle = *self.idleness.get_or_insert_with(|| crew.fall_idle(now));
        let retirement =
            locked.state.limits.retirement(crew.threads, idle.since.max(crew.idle_floor));
        if now >= retirement {
            return self.leave_free(locked);
        }
        self.stance = crew.sleep(idle, &self.wake);
        Step::SleepUntil(retirement)
    }

    fn leave_free(&mut self, locked: &mut Locked<'_>) -> Step {
        locked.state.crew.remove_free();
        self.leave(locked)
    }

    fn leave(&mut self, locked: &mut Locked<'_>) -> Step {
        self.predecessors = locked.state.roster.sign_out(self.number);
        // A blocked submitter may start a thread in this one's place.
        self.engine.wake_all_blocked(locked.state);
        Step::Leave
    }
}
