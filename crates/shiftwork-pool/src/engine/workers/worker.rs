//! A worker's life: take an entry, run it, and with none left search, sleep or leave.

use std::mem;
use std::sync::Arc;

use shiftwork_backlog::{Counts, Place, Seat, Stage, Taken};
use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::{MutexGuard, Tick, spin};
use shiftwork_task::internal::{Dispatch, Finished, SpinHabit, with_token};
use shiftwork_task::{DropReason, Job};

use super::bell::Bell;
use super::chase::{Chase, LANE_WEIGHT};
use super::crew::{Idleness, WorkerState};
use crate::engine::role::{self, Role};
use crate::engine::{Engine, Front, Locked};
use crate::entry::hand::Hand;
use crate::entry::lane::LaneRef;
use crate::now::Now;
use crate::observe::RunLog;

/// How many sleepers a worker calls to the entries that it leaves behind.
const FAN_OUT: usize = 3;

/// More workers on their way would only crowd the system's run queues, and start later.
const SEARCHERS_PER_CPU: usize = 6;

struct Worker<'a> {
    engine: &'a Engine,
    log: &'a RunLog,
    now: Now<'a>,
    wake: Arc<Bell>,
    habit: SpinHabit,
    state: WorkerState,
    /// Whether it is one of `Life::finishing`.
    is_finishing: bool,
    /// They are notified after the lock is released, or each would wait for the one before it.
    called: [Option<Arc<Bell>>; FAN_OUT],
    idleness: Option<Idleness>,
    chase: Chase,
    hand: Hand,
    first_entry: Option<Place>,
}

/// A task that has ended, and what the pool has yet to hear of it.
struct Ended {
    finished: Finished,
    /// Until the backlog has been told.
    seat: Option<Seat>,
    /// It must outlive the seat, and be dropped outside the locks.
    lane: Option<LaneRef>,
}

impl Ended {
    /// Whether counting it is all that there is to do.
    #[inline]
    fn is_bare(&self) -> bool {
        self.finished.is_bare() && self.lane.is_none()
    }
}

enum Step {
    /// What is in its hand.
    Run,
    Leave,
    /// Release the lock, for the errands and the last task's handle.
    GoAway,
    Search,
    SleepUntil(Tick),
}

/// The life of a worker that is set up, and counts as free when it comes here.
pub(crate) fn live(engine: &Engine, wake: Arc<Bell>, first_entry: Option<Place>) {
    role::take_for_good(engine.number, Role::Worker);
    engine.observers.with_run_log(|log| {
        let mut worker = Worker {
            engine,
            log,
            now: Now::new(&engine.config.clock),
            wake,
            habit: SpinHabit::NEW,
            state: WorkerState::Away,
            is_finishing: false,
            called: Default::default(),
            idleness: None,
            chase: Chase::default(),
            hand: Hand::default(),
            first_entry,
        };
        with_token(&engine.stop_token, || worker.work());
    });
}

impl Worker<'_> {
    fn work(&mut self) {
        let mut has_entry = self.seek(None);
        while has_entry {
            self.engine.look_for_recorder();
            let finished = self.hand.see_to(&self.engine.observers, Some(self.log), &self.now);
            let Taken { stamp, seat, .. } = &mut self.hand.taken;
            let (seat, lane) = (*seat, stamp.lane.take());
            has_entry = self.follow(Ended { finished, seat, lane });
        }
    }

    /// Counts the last task and finds the next, before the last one's handle
    /// resolves: whoever joins it finds this worker's place free.
    #[inline(always)]
    fn follow(&mut self, mut ended: Ended) -> bool {
        let engine = self.engine;
        let mut front = engine.front.lock();
        front.count_run(ended.finished.ending);
        if ended.is_bare() && !engine.observers.follows_runs && ended.seat.is_none() {
            front = self.run_bare_closures(front);
        }
        if !front.must_settle && !self.wake.has_dead_states() {
            let (seat, taken) = (ended.seat.take(), &mut self.hand.taken);
            if seat.is_some_and(|seat| front.outbox.pass_on(seat, &self.now, taken))
                || front.outbox.pop(self.engine.urgency(), &self.now, taken)
            {
                self.hand.claim(&self.now);
                drop(front);
                if ended.finished.resolve() || ended.lane.is_some() {
                    self.now.forget();
                }
                self.announce(ended);
                return true;
            }
        }
        drop(front);
        self.seek(Some(ended))
    }

    /// Closures that nobody watches need none of what other entries do, and are worth a tight loop.
    #[inline(never)]
    fn run_bare_closures<'a>(&self, mut front: MutexGuard<'a, Front>) -> MutexGuard<'a, Front>
    where
        Self: 'a,
    {
        let observers = &self.engine.observers;
        let report = |panic| observers.bare_task_panicked(panic);
        while !front.must_settle && !self.wake.has_dead_states() {
            let urgency = self.engine.urgency();
            let bare = front.outbox.pop_plain_job(urgency, Job::is_bare);
            let ending = if let Some(Ok(closure)) = bare.map(Job::into_bare) {
                MutexGuard::unlocked(&mut front, || {
                    self.engine.look_for_recorder();
                    closure.run(&report)
                })
            } else if let Some(closure) = front.outbox.pop_plain_wide(urgency) {
                MutexGuard::unlocked(&mut front, || {
                    self.engine.look_for_recorder();
                    closure.run(&report)
                })
            } else {
                break;
            };
            front.count_run(ending);
        }
        front
    }

    #[inline(always)]
    fn announce(&self, ended: Ended) {
        let observers = &self.engine.observers;
        observers.announce(ended.finished);
        if let Some(lane) = ended.lane {
            observers.panics.guard(|| drop(lane));
        }
    }

    /// Looks for an entry under both locks, and waits for one if it must.
    #[inline(never)]
    fn seek(&mut self, mut ended: Option<Ended>) -> bool {
        let engine = self.engine;
        let mut may_search = self.habit.would_spin();
        self.idleness = None;
        self.let_stream_advance();
        let mut state = engine.state.lock();
        loop {
            let has_user_code =
                ended.as_mut().is_some_and(|it| it.seat.is_none() && it.finished.resolve());
            let (step, errands) = engine.change_locked(&mut state, |locked| {
                let mut has_user_code = has_user_code;
                if let Some((seat, ended)) =
                    ended.as_mut().and_then(|it| Some((it.seat.take()?, it)))
                {
                    locked.front.outbox.finish(seat, &locked.now);
                    has_user_code = ended.finished.resolve();
                }
                // A key's destructor is user code too, which no searcher may be in.
                has_user_code |= ended.as_ref().is_some_and(|it| it.lane.is_some());
                let step = self
                    .step_without_sleep(locked, has_user_code, may_search)
                    .unwrap_or_else(|| {
                        // Even letting go of a task can run user code, such as a panic handler's destructor.
                        let holds_task = ended.as_ref().is_some_and(|it| !it.is_bare());
                        if holds_task { Step::GoAway } else { self.sleep_or_retire(locked) }
                    });
                let was_finishing =
                    mem::replace(&mut self.is_finishing, matches!(step, Step::GoAway));
                let finishing = &mut locked.state.life.finishing;
                *finishing =
                    *finishing + usize::from(self.is_finishing) - usize::from(was_finishing);
                step
            });
            if let (&Step::SleepUntil(tick), true) = (&step, errands.is_empty()) {
                let deadline = engine.config.clock.deadline(tick);
                self.habit.sleep(|| self.wake.condvar.wait_until(&mut state, deadline));
                self.chase.end();
                continue;
            }
            drop(state);
            for bell in self.called.iter_mut().map_while(Option::take) {
                bell.condvar.notify_one();
            }
            if matches!(step, Step::Leave) {
                role::take_for_good(engine.number, Role::LEFT);
            }
            // A manual clock waits for free workers, so their user code cannot wait for it.
            engine.config.clock.awaited(|| {
                engine.run_errands(errands);
                if let Some(ended) = ended.take() {
                    self.announce(ended);
                }
                if matches!(step, Step::GoAway) {
                    self.wake.drop_dead_states();
                }
            });
            match step {
                Step::Run => {
                    self.now.forget();
                    return true;
                }
                Step::Leave => return false,
                Step::Search => {
                    may_search = self.habit.spin(|| engine.work_hint.load(Relaxed) != 0);
                    self.let_stream_advance();
                }
                Step::GoAway | Step::SleepUntil(_) => {}
            }
            state = engine.state.lock();
        }
    }

    fn let_stream_advance(&mut self) {
        if let Some(pause) = self.chase.take_pause() {
            spin::idle(pause);
        }
    }

    fn step_without_sleep(
        &mut self,
        locked: &mut Locked<'_>,
        has_user_code: bool,
        may_search: bool,
    ) -> Option<Step> {
        let crew = &mut locked.state.crew;
        let was_busy = matches!(self.state, WorkerState::Busy | WorkerState::Tidying);
        crew.end_state(mem::replace(&mut self.state, WorkerState::Away));
        let limits = locked.state.limits;
        crew.free += usize::from(was_busy);
        if was_busy && crew.threads > limits.limit {
            crew.rest(1);
            crew.sort_out_resting(limits.limit, limits.max);
        }
        if self.wake.has_dead_states() {
            self.state = crew.tidy();
            return Some(Step::GoAway);
        }
        if crew.dismissed > 0 {
            return Some(if has_user_code { Step::GoAway } else { leave(locked) });
        }

        let is_resting = locked.state.crew.free == 0;
        if !is_resting && locked.claim_next(self.first_entry.take(), &mut self.hand) {
            locked.state.crew.free -= 1;
            self.state = WorkerState::Busy;
            let ended = (!was_busy).then(|| locked.endings().total());
            if ended.is_some_and(|ended| locked.state.crew.judge_tasks(ended)) {
                let wanted = locked.load().pending.min(SEARCHERS_PER_CPU * self.engine.config.cpus);
                self.called.fill_with(|| locked.state.crew.choose_searcher(wanted));
            }
            let outbox = &locked.front.outbox;
            // Entries in lanes form no batch, so all that came since the last look count as one.
            let others = if outbox.has_lanes() {
                LANE_WEIGHT * locked.state.ledger.arrivals().saturating_sub(1)
            } else {
                outbox.in_batches()
            };
            self.chase.found(others + 1, outbox.capacity());
            if outbox.waiting() > 0 || !was_busy && others == 0 {
                self.chase.end();
            }
            return Some(Step::Run);
        }
        if has_user_code || !locked.errands.is_empty() {
            return Some(Step::GoAway);
        }
        // The limit may yet rise for the entries that are left.
        if locked.sends_idle_workers_away() && (!is_resting || locked.load().pending == 0) {
            if locked.state.crew.resting > 0 {
                locked.state.crew.wake_all();
            }
            return Some(leave(locked));
        }
        if may_search && self.idleness.is_none() && !is_resting {
            self.engine.work_hint.store(0, Relaxed);
            self.state = locked.state.crew.search();
            return Some(Step::Search);
        }
        None
    }

    fn sleep_or_retire(&mut self, locked: &mut Locked<'_>) -> Step {
        let limits = locked.state.limits;
        locked.let_watch_retire();
        let (now, crew) = (locked.now.get(), &mut locked.state.crew);
        let idle = *self.idleness.get_or_insert_with(|| crew.fall_idle(now));
        let retirement = limits.retirement(crew.with_resting(), idle.since.max(crew.idle_floor));
        if now >= retirement {
            return leave(locked);
        }
        self.state = crew.sleep(idle, &self.wake);
        // With no watch, only a worker that is idle can try again to start one.
        let retry_at = locked.state.watch.retry_at();
        let needs_watch = retry_at != Tick::NEVER && locked.next_deadline() != Tick::NEVER;
        Step::SleepUntil(if needs_watch { retirement.min(retry_at) } else { retirement })
    }
}

fn leave(locked: &mut Locked<'_>) -> Step {
    locked.state.crew.remove_free();
    locked.state.ledger.retire();
    // Another thread may start in this one's place.
    locked.state.starts.last_has_failed = false;
    Step::Leave
}

impl Locked<'_> {
    #[inline]
    fn claim_next(&mut self, own: Option<Place>, hand: &mut Hand) -> bool {
        let mut backlog = self.backlog();
        let is_promised =
            |&it: &Place| backlog.standing(it).is_some_and(|it| it.stage == Stage::Promised);
        let has_entry = match own.filter(is_promised) {
            Some(place) => {
                backlog.start(place, true, &mut hand.taken);
                true
            }
            None => backlog.pop(&mut hand.taken) || self.pop_again(hand),
        };
        if has_entry {
            hand.claim(&self.now);
        }
        has_entry
    }

    /// After a pop that found nothing. A worker must know its errands before it searches or sleeps.
    fn pop_again(&mut self, hand: &mut Hand) -> bool {
        // A faulty custom queue has lost or withholds these, and nobody should wait for them.
        if self.engine.config.has_custom_queue && self.counts().pending > 0 {
            for entry in self.backlog().remove_queued(true) {
                self.drop_later(entry, DropReason::Discarded);
            }
        }
        let Counts { pending, held, waiting, .. } = self.counts();
        if pending + held + waiting == 0 && !self.engine.config.has_custom_queue {
            return false;
        }
        self.hand_out();
        self.backlog().pop(&mut hand.taken)
    }
}
