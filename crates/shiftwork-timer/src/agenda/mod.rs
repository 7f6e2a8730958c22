//! Which task is where, and what happens to it next. It has no lock, thread or
//! clock, and never runs or drops user code: it hands that to its caller.
//!
//! ```text
//!            ┌── dropped, reset or paused ──┐
//!            ▼                              │
//!  ──▶  Waiting ───── due ──────▶  Offered (with an executor)
//!        ▲   │                              │
//!        │   └──── due ──▶ Running ◀────────┘
//!        └── if it repeats ──┘
//! ```
//!
//! A task is in the heap for as long as it has a run to come, so its key stays
//! good and `pending` is the heap's length. It is due "never" unless it waits for
//! the monotonic clock. One that waits for the wall clock is due once that has reached it.

pub(crate) mod action;
mod closing;
mod entry;
mod leftovers;
mod offers;
mod runs;
mod wall;

use std::collections::BTreeMap;
use std::mem;
use std::panic::Location;
use std::sync::Weak;
use std::time::{Duration, SystemTime};

use shiftwork_delay_heap::{DelayHeap, Key};
use shiftwork_sync::{Reading, Tick};
use shiftwork_task::internal::Dispatch;
use shiftwork_task::{DropReason, Job, Outcome, TaskError, TaskInfo};

pub(crate) use self::closing::Keep;
pub(crate) use self::entry::Record;
use self::entry::{Entry, Form, Handover};
pub(crate) use self::leftovers::Leftovers;
use self::offers::Offers;
pub(crate) use self::offers::{Carrier, Ticket};
use self::runs::Runs;
use self::wall::WallOrder;
use crate::agenda::action::Action;
use crate::api::listing::{NamedTask, NamedTasks, TimerState};
use crate::api::stats::TimerStats;
use crate::repeat::jitter::Jitter;
use crate::repeat::repeating::{AfterRun, Repeating, RunReport};
use crate::repeat::rhythm::WallSchedule;
use crate::repeat::timing::{Start, Time, Timing, WallNeed};
use crate::run::thread_id::ThreadId;

#[derive(Default)]
pub(crate) struct Agenda {
    heap: DelayHeap<Entry>,
    wall: WallOrder,
    pub(crate) offers: Offers,
    pub(crate) runs: Runs,
    /// The named tasks, in the order of their arrival. Only a row's name and past are kept current.
    rows: BTreeMap<u64, (Key, NamedTask)>,
    /// Without `pending`, `active` and `lateness`.
    pub(crate) totals: TimerStats,
    keeps: Option<Keep>,
}

/// A task that was taken off the agenda.
#[must_use]
pub(crate) struct Removed {
    /// `None` if it is running.
    pub(crate) action: Option<Action>,
    pub(crate) carrier: Option<Carrier>,
}

/// A repeating task whose last run is over, and how it ends.
pub(crate) type Ended = (Box<dyn Repeating>, Result<(), TaskError>);

/// Looking.
impl Agenda {
    #[inline]
    pub(crate) fn pending(&self) -> usize {
        self.heap.len()
    }

    #[inline]
    pub(crate) fn stats(&self) -> TimerStats {
        TimerStats { pending: self.pending(), active: self.runs.len(), ..self.totals }
    }

    /// When there is next something to run or offer.
    #[inline]
    pub(crate) fn next_start(&self) -> Tick {
        self.first_due().max(self.offers.next_try())
    }

    /// When the first task in the heap may start. One that is behind stands a tick after the end of
    /// its last run, to give others their [turn](Timing::turn), and must not wait for that tick:
    /// a manual clock would never reach it.
    #[inline]
    fn first_due(&self) -> Tick {
        let Some(turn) = self.heap.next_due().filter(|&turn| turn != Tick::NEVER.0) else {
            return Tick::NEVER;
        };
        let first = self.heap.peek().and_then(Entry::record);
        Tick(turn - u64::from(first.is_some_and(|record| record.timing.is_behind())))
    }

    #[inline]
    pub(crate) fn next_look(&self) -> Tick {
        self.wall.next_look()
    }

    /// When the timer's thread is next needed.
    #[inline]
    pub(crate) fn next_due(&self) -> Tick {
        self.next_start().min(self.next_look())
    }

    /// The task that the timer's thread is to run or offer next.
    #[inline]
    pub(crate) fn peek_due(&mut self, now: Tick) -> Option<Key> {
        self.peek_first_due(now).filter(|_| self.offers.next_try() <= now)
    }

    #[inline]
    pub(crate) fn peek_due_for_a_streak(&mut self, now: Tick) -> Option<Key> {
        self.peek_first_due(now).filter(|_| self.offers.leaves_runs_to_a_streak())
    }

    #[inline]
    fn peek_first_due(&mut self, now: Tick) -> Option<Key> {
        match self.heap.peek_due_key(now.0) {
            None if self.first_due() <= now => self.heap.peek_due_key(now.0 + 1),
            first => first,
        }
    }

    /// Whether a run that has not started is due before `limit`.
    pub(crate) fn has_run_before(&self, limit: Tick) -> bool {
        let first = self.first_due().min(self.wall.next_due());
        first < limit || self.offers.len() > 0
    }

    pub(crate) fn state_of(&self, key: Key) -> TimerState {
        match (self.runs.get(key), self.heap.get(key)) {
            (Some(_), _) => TimerState::Running,
            (None, Some(_)) => TimerState::Pending,
            (None, None) => TimerState::Gone,
        }
    }

    /// Whether the task cannot start until the timer's thread sees to it.
    pub(crate) fn waits_for_the_thread(&self, key: Key) -> bool {
        self.heap.get(key).is_some_and(|entry| match entry.handover {
            Handover::Offered(slot) => !self.offers.is_delivered(slot),
            _ => entry.is_waiting(),
        })
    }

    pub(crate) fn is_paused(&self, key: Key) -> bool {
        self.timing(key).is_some_and(Timing::is_paused)
    }

    pub(crate) fn next_run(&self, key: Key, now: Reading) -> Option<SystemTime> {
        match self.timing(key) {
            Some(timing) => timing.next_run(now),
            None => now.wall_time_at(self.deadline(key)?),
        }
    }

    pub(crate) fn name_of(&self, key: Key) -> Option<String> {
        let row =
            self.runs.get(key).map_or_else(|| self.heap.get(key)?.record()?.row, |run| run.row);
        Some(self.rows.get(&row?)?.1.name.clone())
    }

    pub(crate) fn named_tasks(&self, now: Reading) -> NamedTasks {
        let current = |&(key, ref row): &(Key, NamedTask)| NamedTask {
            state: self.state_of(key),
            is_paused: self.is_paused(key),
            next_run: self.next_run(key, now),
            ..row.clone()
        };
        NamedTasks { tasks: self.rows.values().map(current).collect(), taken_at: now.wall }
    }

    fn timing(&self, key: Key) -> Option<&Timing> {
        Some(&self.heap.get(key)?.record()?.timing)
    }

    /// The task's deadline in the heap, or the one that it had before it was offered.
    fn deadline(&self, key: Key) -> Option<Tick> {
        match self.heap.get(key)?.handover {
            Handover::Offered(slot) => Some(self.offers.due(slot)),
            _ => self.heap.due(key).map(Tick),
        }
    }

    /// Whether the task has no run unless someone resets or resumes it.
    fn is_never_due(&self, key: Key) -> bool {
        match self.timing(key) {
            Some(timing) => timing.due().min(wall::deadline(&timing.wall_need())) == Tick::NEVER,
            None => self.deadline(key) == Some(Tick::NEVER),
        }
    }
}

/// Adding and moving.
impl Agenda {
    #[inline]
    pub(crate) fn add_plain(
        &mut self,
        due: Tick,
        job: Job,
        location: &'static Location<'static>,
    ) -> Key {
        self.totals.scheduled += 1;
        self.heap.insert(due.0, Entry::new(Form::Plain(job, location)))
    }

    pub(crate) fn add(&mut self, mut record: Box<Record>, jitter: Duration, seed: u64) -> Key {
        self.totals.scheduled += 1;
        let number = self.totals.scheduled;
        record.timing.set_jitter(Jitter::new(jitter, seed, number));
        let key = self.heap.insert(record.timing.due().0, Entry::new(Form::Full(record)));
        let record = self.heap.get_mut(key).and_then(Entry::record_mut).expect("it was just added");
        if let Some(name) = record.info.name() {
            record.row = Some(number);
            self.rows.insert(number, (key, NamedTask::new(name)));
        }
        if record.timing.follows_wall_clock() {
            record.wall_key = Some(self.wall.insert(key, record.timing.has_wall_schedule()));
            self.place(key);
        }
        key
    }

    /// Moves the task's next run, if it has one, and gives its carrier, if it was offered.
    #[inline]
    pub(crate) fn reset(&mut self, key: Key, due: Tick) -> Option<Option<Carrier>> {
        let carrier = self.recall(key);
        match self.heap.get_mut(key)?.record_mut() {
            None => _ = self.heap.reschedule(key, due.0),
            Some(record) => {
                record.timing.reset(due);
                if let Some(Action::Once(_)) = record.action {
                    record.timing.withdraw_request(); // That was for the run which has now moved.
                }
                self.place(key);
            }
        }
        Some(carrier)
    }

    /// Changes the task's timing, and says whether it has a run to come. An offer stays open.
    pub(crate) fn adjust(&mut self, key: Key, change: impl FnOnce(&mut Timing)) -> bool {
        let Some((due, entry)) = self.deadline(key).zip(self.heap.get_mut(key)) else {
            return false;
        };
        entry.make_full(due);
        if let Some(record) = entry.record_mut() {
            change(&mut record.timing);
        }
        self.place(key);
        true
    }

    /// Puts a task that has a record where its timing says, on both clocks.
    fn place(&mut self, key: Key) {
        let Some(entry) = self.heap.get(key) else { return };
        let Some(Record { timing, wall_key, .. }) = entry.record() else { return };
        let (due, need) = if entry.is_waiting() {
            (timing.turn(), timing.wall_need())
        } else {
            (Tick::NEVER, WallNeed::Nothing)
        };
        if let Some(wall_key) = *wall_key {
            self.wall.place(wall_key, &need);
        }
        self.heap.reschedule(key, due.0);
    }
}

/// The wall clock.
impl Agenda {
    /// Takes a reading that was made under the lock, and so is the latest.
    pub(crate) fn observe(&mut self, now: Reading) {
        // A run that is owed must not give way to a later one.
        let Some(step) = self.wall.observe(now).filter(|_| !self.is_closed()) else { return };
        for key in self.wall.schedules() {
            self.adjust(key, |timing| timing.step_back(step));
        }
    }

    /// Makes the tasks due that the wall clock has reached. It stops at one that needs a new plan.
    pub(crate) fn look(&mut self, now: Reading) -> Option<Key> {
        self.observe(now);
        while let Some((key, reached_at)) = self.wall.first_reached() {
            if self.question(key).is_some() {
                return Some(key);
            }
            self.adjust(key, |timing| timing.reach(reached_at, now.tick));
        }
        None
    }

    /// Takes a wall schedule's answer. Gives the task back if that ends it.
    pub(crate) fn set_wall_plan(&mut self, key: Key, next: Option<SystemTime>) -> Option<Removed> {
        let next = match next {
            Some(time) => Time::Wall(time),
            None if self.timing(key)?.awaits_its_first_time() && !self.is_closed() => Time::NEVER,
            None => return self.complete(key),
        };
        self.adjust(key, |timing| timing.set_wall_plan(next));
        None
    }

    /// Every few minutes: each wall schedule, with its task and its last known revision.
    pub(crate) fn schedules_to_review(
        &mut self,
        now: Tick,
    ) -> Vec<(Key, Weak<dyn WallSchedule>, u64)> {
        if !self.wall.begin_review(now) {
            return Vec::new();
        }
        let with_schedule = |key| {
            let (schedule, revision) = self.timing(key)?.wall_schedule()?;
            Some((key, Weak::clone(schedule), revision))
        };
        self.wall.schedules().into_iter().filter_map(with_schedule).collect()
    }

    /// What to ask the wall schedule of a task that waits for a new plan.
    pub(crate) fn question(&self, key: Key) -> Option<(&Weak<dyn WallSchedule>, SystemTime)> {
        self.heap.get(key).filter(|entry| entry.is_waiting())?.record()?.timing.question()
    }

    pub(crate) fn has_wall_schedule(&self, key: Key) -> bool {
        self.timing(key).is_some_and(Timing::has_wall_schedule)
    }
}

/// Offering.
impl Agenda {
    /// Notes that a waiting task is being offered to the executor.
    pub(crate) fn offer(&mut self, key: Key) -> Option<(Ticket, TaskInfo)> {
        let (due, entry) = self.heap.due(key).zip(self.heap.get_mut(key))?;
        let (slot, ticket) = self.offers.open(key, Tick(due), entry.handover == Handover::Deferred);
        entry.handover = Handover::Offered(slot);
        let info = entry.info();
        if entry.record().is_some() {
            self.place(key);
        } else {
            self.heap.reschedule(key, Tick::NEVER.0);
        }
        Some((ticket, info))
    }

    /// Makes a task wait again, if it is offered.
    #[inline]
    pub(crate) fn recall(&mut self, key: Key) -> Option<Carrier> {
        let entry = self.heap.get_mut(key)?;
        let Handover::Offered(slot) = entry.handover else { return None };
        let offer = self.offers.close_unstarted(slot);
        entry.handover = if offer.was_deferred { Handover::Deferred } else { Handover::Waiting };
        self.heap.reschedule(key, offer.due.0);
        self.place(key);
        offer.carrier
    }

    /// Notes that the run stands in the executor's line, unless it has left that already.
    pub(crate) fn defer_in_line(&mut self, ticket: Ticket) {
        self.offers.stand_in_line(ticket);
        self.totals.deferred += u64::from(!ticket.was_deferred);
    }

    /// Takes back a run that the executor has refused or dropped.
    pub(crate) fn defer(&mut self, ticket: Ticket) {
        if let Some(offer) = self.offers.get_mut(ticket) {
            offer.was_deferred = true;
            self.totals.deferred += 1;
            self.recall(ticket.key);
        }
    }
}

/// Running.
impl Agenda {
    /// Like [`Self::start_run`], for a plain task that waits, whose job it swaps into `job`.
    /// Returns when that was due.
    #[inline(always)]
    pub(crate) fn start_plain(
        &mut self,
        key: Key,
        thread: ThreadId,
        job: &mut Job,
    ) -> Option<Tick> {
        let due = self.heap.due(key).map(Tick)?;
        self.take_plain(key, job).then(|| {
            job.claim();
            self.runs.start(key, thread, None, None);
            self.totals.fired += 1;
            self.totals.spent += 1;
            due
        })
    }

    /// Starts a run of a waiting or offered task. [`Self::end_run`] must follow.
    pub(crate) fn start_run(&mut self, key: Key, thread: ThreadId) -> Option<(Action, Start)> {
        let entry = self.heap.get_mut(key)?;
        let offer = match mem::replace(&mut entry.handover, Handover::Waiting) {
            Handover::Offered(slot) => Some(self.offers.close(slot)),
            _ => None,
        };
        let (mut action, start, row) = match entry.record_mut() {
            Some(record) => (record.action.take()?, record.timing.start(), record.row),
            None => {
                let due =
                    offer.as_ref().map(|it| it.due).or_else(|| self.heap.due(key).map(Tick))?;
                self.totals.spent += 1;
                (self.heap.remove(key)?.into_action()?, Start::extra(due), None)
            }
        };
        let mut own_task = None;
        if let Action::Once(job) = &mut action {
            // From here on, a cancel through a `TaskHandle` comes too late.
            job.claim();
            own_task = job.task();
        }
        if offer.is_some() {
            self.offers.shorten_next_back_off();
        }
        let task = offer.and_then(|offer| own_task.cloned().or(offer.carrier.map(|it| it.0)));
        self.runs.start(key, thread, task, row);
        self.totals.fired += 1;
        match action {
            Action::Once(_) if self.heap.get(key).is_some() => _ = self.complete(key),
            Action::Once(_) => {}
            // This is the one run that a closed agenda owed it.
            Action::Repeating(_) if self.is_closed() => _ = self.abandon(key),
            Action::Repeating(_) => self.place(key),
        }
        Some((action, start))
    }

    /// Has a repeating task wait for its next run and ends this one, or else gives the task back.
    pub(crate) fn put_back(
        &mut self,
        key: Key,
        task: Box<dyn Repeating>,
        RunReport { mut after, missed, outcome, ended_at }: RunReport,
    ) -> Option<Ended> {
        if let AfterRun::End(Ok(())) = after
            && self.timing(key).is_some_and(Timing::awaits_its_first_time)
        {
            after = AfterRun::RunAt(Time::NEVER);
        }
        self.totals.missed += missed;
        if let Some((_, row)) = self.runs.get(key).and_then(|run| self.rows.get_mut(&run.row?)) {
            row.missed += missed;
        }
        match (self.heap.get_mut(key).and_then(Entry::record_mut), after) {
            (_, AfterRun::End(result)) => {
                _ = self.complete(key);
                return Some((task, result.map_err(TaskError::Panicked)));
            }
            (None, _) | (_, AfterRun::Cancel) => _ = self.cancel(key),
            (Some(record), after) => {
                if let AfterRun::RunAt(next) = after {
                    record.timing.go_on(next);
                }
                record.timing.end_run(ended_at);
                record.action = Some(Action::Repeating(task));
                self.place(key);
                self.end_run(key, outcome);
                return None;
            }
        }
        let is_cancelled = self.runs.get(key).is_some_and(|run| run.is_cancelled);
        let reason = if is_cancelled { DropReason::Cancelled } else { DropReason::ShutDown };
        Some((task, Err(TaskError::Dropped(reason))))
    }

    #[inline]
    pub(crate) fn end_run(&mut self, key: Key, outcome: Outcome) {
        self.totals.failed += u64::from(outcome == Outcome::Failed);
        let Some(number) = self.runs.end(key) else { return };
        if self.heap.get(key).is_none() {
            self.rows.remove(&number);
        } else if let Some((_, row)) = self.rows.get_mut(&number) {
            (row.runs, row.last_outcome) = (row.runs + 1, Some(outcome));
        }
    }
}

/// Removing.
impl Agenda {
    /// Cancels a plain task that waits, and swaps its job into `job`.
    #[inline]
    pub(crate) fn cancel_plain(&mut self, key: Key, job: &mut Job) -> bool {
        let is_taken = self.take_plain(key, job);
        self.totals.cancelled += u64::from(is_taken);
        is_taken
    }

    /// Moving a job out through each enum around it takes longer than the rest of a cancel or a start.
    #[inline(always)]
    fn take_plain(&mut self, key: Key, job: &mut Job) -> bool {
        let Some(Entry { form: Form::Plain(waiting, _), handover: Handover::Waiting }) =
            self.heap.get_mut(key)
        else {
            return false;
        };
        mem::swap(waiting, job);
        mem::forget(self.heap.remove(key));
        true
    }

    pub(crate) fn cancel(&mut self, key: Key) -> Option<Removed> {
        let removed = self.remove(key)?;
        self.totals.cancelled += 1;
        if let Some(run) = self.runs.get_mut(key) {
            run.is_cancelled = true;
        }
        Some(removed)
    }

    /// Takes out a task that has no run left.
    pub(crate) fn complete(&mut self, key: Key) -> Option<Removed> {
        let removed = self.remove(key)?;
        self.totals.spent += 1;
        Some(removed)
    }

    pub(crate) fn abandon(&mut self, key: Key) -> Option<Removed> {
        let removed = self.remove(key)?;
        self.totals.abandoned += 1;
        Some(removed)
    }

    fn remove(&mut self, key: Key) -> Option<Removed> {
        let entry = self.heap.remove(key)?;
        if let Some(record) = entry.record() {
            if let Some(wall_key) = record.wall_key {
                self.wall.remove(wall_key);
            }
            if let Some(number) = record.row.filter(|_| self.runs.get(key).is_none()) {
                self.rows.remove(&number);
            }
        }
        let carrier = match entry.handover {
            Handover::Offered(slot) => self.offers.close_unstarted(slot).carrier,
            _ => None,
        };
        Some(Removed { action: entry.into_action(), carrier })
    }
}
