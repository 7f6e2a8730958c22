//! What must hold between two moments at which the pool is at rest.
//!
//! It predicts nothing that the manual leaves open, such as which lane goes next.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Result, ensure};
use shiftwork::{DropReason, Growth, PoolStats};
use shiftwork_tests::Policy;

use super::settings::{KEEP_ALIVE, Options, SHEDDING_TARGET, Settings};

/// An adaptive pool takes no longer than this to see that no task ends.
const LONGEST_STALL: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Submitter {
    /// It leaves a full pool to the policy.
    Thread,
    Future,
    Timer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Waiting,
    Queued,
    /// It read the clock at `since`, which may be later in the same step than its start.
    Running {
        since: Duration,
        is_cancelled: bool,
    },
    Ran,
    RanOnCaller,
    Refused,
    Dropped {
        reason: DropReason,
        at: Duration,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Task {
    pub(super) submitter: Submitter,
    pub(super) options: Options,
    pub(super) came_at: Duration,
    pub(super) state: State,
    /// The time at the beginning of the last step that found it waiting or queued.
    pub(super) unstarted_at: Duration,
    /// The step in which it left the line, and whether it had only just come.
    pub(super) accepted_in: Option<(usize, bool)>,
    pub(super) was_cancelled: bool,
    /// How often its submitter has been woken in the line.
    pub(super) wakes: usize,
}

/// Tasks are numbered in the order in which they came.
#[derive(Clone, Debug)]
pub(super) struct Moment {
    pub(super) settings: Settings,
    pub(super) now: Duration,
    /// Since when nothing has happened but for time passing.
    pub(super) quiet_since: Duration,
    pub(super) stats: PoolStats,
    pub(super) tasks: Vec<Task>,
}

impl Task {
    pub(super) fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }
}

impl Moment {
    pub(super) fn check(&self, before: &Self) -> Result<()> {
        self.no_worker_or_place_goes_unused(before)?;
        self.waiters_get_room_in_turn(before)?;
        self.tasks_start_in_order(before)?;
        self.time_and_tokens_act_at_once()?;
        self.a_stalled_pool_raises_its_limit(before)?;
        let PoolStats { threads, idle, .. } = self.stats;
        let has_surplus = idle > 0 && threads > self.settings.core;
        ensure!(!has_surplus || self.now - self.quiet_since < KEEP_ALIVE, "a thread lingers");
        Ok(())
    }

    fn those(&self, state: State) -> impl Iterator<Item = (usize, &Task)> {
        self.tasks.iter().enumerate().filter(move |(_, task)| task.state == state)
    }

    /// Queued and running.
    pub(super) fn counts(&self, lane: Option<usize>) -> (usize, usize) {
        let its_own = || self.tasks.iter().filter(|task| task.options.lane == lane);
        let queued = its_own().filter(|task| task.state == State::Queued).count();
        (queued, its_own().filter(|task| task.is_running()).count())
    }

    /// The most that may run, and the most that may be queued.
    fn limits(&self, lane: Option<usize>) -> (usize, usize) {
        let Settings { max_running, max_queued, .. } = self.settings;
        lane.map_or((usize::MAX, usize::MAX), |_| (max_running, max_queued))
    }

    fn is_serial(&self, lane: Option<usize>) -> bool {
        self.limits(lane).0 == 1
    }

    fn is_below_cap(&self, lane: Option<usize>) -> bool {
        self.counts(lane).1 < self.limits(lane).0
    }

    /// Whether the lane would let a new task start.
    fn may_start(&self, lane: Option<usize>) -> bool {
        self.is_below_cap(lane) && !(self.is_serial(lane) && self.counts(lane).0 > 0)
    }

    /// Whether the lane may take one of that many `free` places of the queue.
    fn may_take_place(&self, lane: Option<usize>, free: usize) -> bool {
        let (queued, max_queued) = (self.counts(lane).0, self.limits(lane).1);
        // A lane with no bound of its own leaves room for the others.
        let must_stay_free = if lane.is_some() && max_queued == usize::MAX { queued } else { 0 };
        free > must_stay_free && queued < max_queued
    }

    fn free_places(&self) -> usize {
        self.settings.capacity.unwrap_or(usize::MAX).saturating_sub(self.stats.queued)
    }

    fn has_room(&self, lane: Option<usize>) -> bool {
        self.may_take_place(lane, self.free_places())
            || self.may_start(lane) && self.stats.active < self.stats.thread_limit
    }

    fn no_worker_or_place_goes_unused(&self, before: &Self) -> Result<()> {
        let Self { settings, stats, .. } = self;
        let threads = match settings.growth {
            Growth::QueueFirst => stats.threads.max(settings.core).clamp(1, settings.max),
            _ => stats.thread_limit,
        };
        let lowest =
            if settings.growth == Growth::Adaptive { settings.core.max(1) } else { settings.max };
        ensure!(
            (lowest..=settings.max).contains(&stats.thread_limit),
            "the limit is out of bounds"
        );
        let waiting = self.those(State::Waiting).count();
        ensure!(stats.waiting_for_room == waiting, "the count of waiters is wrong");
        ensure!(stats.queued == self.those(State::Queued).count(), "the count of queued is wrong");
        let is_within_capacity = settings.capacity.is_none_or(|it| stats.queued <= it);
        ensure!(is_within_capacity || stats.queued <= before.stats.queued, "the queue overflows");
        for (id, task) in self.tasks.iter().enumerate() {
            let (lane, is_new) = (task.options.lane, id >= before.tasks.len());
            let (queued, running) = self.counts(lane);
            let (max_running, max_queued) = self.limits(lane);
            ensure!(running <= max_running && queued <= max_queued, "lane {lane:?} overflows");
            let was_wronged = match task.state {
                State::Queued => self.is_below_cap(lane) && stats.active < threads,
                State::Waiting => self.has_room(lane),
                State::Refused
                | State::RanOnCaller
                | State::Dropped { reason: DropReason::Discarded, .. } => {
                    is_new && before.has_room(lane)
                }
                _ => false,
            };
            ensure!(!was_wronged, "there is a worker or a place for task {id}");
        }
        Ok(())
    }

    /// No task ends while time passes, so one that lacks only a worker all along must get one.
    fn a_stalled_pool_raises_its_limit(&self, before: &Self) -> Result<()> {
        let lacks_worker = |task: &Task| match task.state {
            State::Queued => self.is_below_cap(task.options.lane),
            State::Waiting => self.may_start(task.options.lane),
            _ => false,
        };
        let is_stalled =
            self.now - before.now >= LONGEST_STALL && self.tasks.iter().any(lacks_worker);
        let limit = self.stats.thread_limit;
        let has_risen = limit == self.settings.max || limit > before.stats.thread_limit;
        ensure!(!is_stalled || has_risen, "the limit stays at {limit}");
        Ok(())
    }

    fn waiters_get_room_in_turn(&self, before: &Self) -> Result<()> {
        let turn = |id: usize| (Reverse(self.tasks[id].options.priority), id);
        for (id, task) in self.tasks.iter().enumerate() {
            ensure!(task.wakes <= usize::from(task.state != State::Waiting), "{id} woke in vain");
            ensure!(!(task.options.aborts && task.state == State::Waiting), "{id} may not wait");
            let was_outside = before.tasks.get(id).is_none_or(|it| it.state == State::Waiting);
            let may_evict = task.submitter == Submitter::Thread
                && !task.options.aborts
                && self.settings.policy == Policy::DiscardOldest;
            if !was_outside || may_evict || !(task.state == State::Queued || task.is_running()) {
                continue;
            }
            // A newcomer that sheds a task makes room before it joins the line.
            for (other, waiter) in self.those(State::Waiting).filter(|it| it.0 < before.tasks.len())
            {
                let (lane, priority) = (waiter.options.lane, waiter.options.priority);
                let was_passed = if lane == task.options.lane {
                    turn(other) < turn(id)
                } else {
                    let had_its_use = if task.is_running() {
                        self.may_start(lane) && !self.is_serial(lane)
                    } else {
                        self.may_take_place(lane, self.free_places().saturating_add(1))
                    };
                    had_its_use && priority > task.options.priority
                };
                ensure!(!was_passed, "task {id} got room before task {other}");
            }
        }
        Ok(())
    }

    fn tasks_start_in_order(&self, before: &Self) -> Result<()> {
        let by_priority = !self.settings.custom_queue;
        let priority = |task: &Task| if by_priority { task.options.priority } else { 0 };
        let accepted = |id: usize| {
            let task = &self.tasks[id];
            (task.accepted_in, Reverse(task.options.priority), id)
        };
        for (id, task) in self.tasks.iter().enumerate().filter(|(_, task)| task.is_running()) {
            let lane = task.options.lane;
            // When the queue is full, a task may pass it on a new thread.
            let was_queued = before.tasks.get(id).is_some_and(|it| it.state == State::Queued);
            for (other, queued) in self.those(State::Queued) {
                let (its_lane, is_older) = (queued.options.lane, accepted(other) < accepted(id));
                let was_there = before.tasks.get(other).is_some_and(|it| it.state == State::Queued);
                let was_passed = if its_lane == lane && self.is_serial(lane) {
                    is_older
                } else if its_lane == lane {
                    was_queued
                        && was_there
                        && (priority(queued), is_older) > (priority(task), false)
                } else {
                    let may_start = self.is_below_cap(its_lane) && !self.is_serial(its_lane);
                    was_queued && was_there && may_start && priority(queued) > priority(task)
                };
                ensure!(!was_passed, "task {id} started before task {other}");
            }
        }
        Ok(())
    }

    fn time_and_tokens_act_at_once(&self) -> Result<()> {
        for (id, task) in self.tasks.iter().enumerate() {
            let is_timer = task.submitter == Submitter::Timer;
            let limit = task.options.start_within.or(self.settings.start_within);
            let expiry =
                limit.filter(|_| !is_timer).map(|it| task.came_at + it + Duration::new(0, 1));
            let is_right = match task.state {
                State::Waiting | State::Queued => {
                    !task.was_cancelled && expiry.is_none_or(|expiry| self.now < expiry)
                }
                State::Running { since, is_cancelled } => {
                    let is_overdue =
                        |start| task.options.run_within.is_some_and(|it| start + it <= self.now);
                    let tokens =
                        [task.unstarted_at, since].map(|it| task.was_cancelled || is_overdue(it));
                    expiry.is_none_or(|expiry| task.unstarted_at < expiry)
                        && tokens.contains(&is_cancelled)
                }
                State::Dropped { reason: DropReason::Expired, at } => Some(at) == expiry,
                State::Dropped { reason: DropReason::Shed, at } => {
                    self.settings.shedding && at - task.came_at > 2 * SHEDDING_TARGET
                }
                State::Dropped { reason: DropReason::Cancelled, .. } => task.was_cancelled,
                State::Dropped { .. } => !is_timer,
                _ => true,
            };
            ensure!(is_right, "at {:?}, task {id} is {task:?}", self.now);
        }
        Ok(())
    }
}
