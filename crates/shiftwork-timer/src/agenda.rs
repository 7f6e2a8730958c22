//! Which task is where, and what happens to it next. It has no lock, thread or
//! clock, and never runs or drops user code: it hands that to its caller.
//!
//! ```text
//!            ┌──── refused, or reset ────┐
//!            ▼                           │
//!  ──▶  Waiting ──── due ────▶  Offered (with an executor)
//!        ▲   │                           │
//!        │   └──── due ──▶ Running ◀─────┘
//!        └── if it repeats ──┘
//! ```
//!
//! A task is in the heap for as long as it has a run to come, so its key stays
//! good and `pending` is the heap's length. It is due "never" unless it waits.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_delay_heap::{DelayHeap, Key};
use shiftwork_sync::Tick;
use shiftwork_task::internal::Task;
use shiftwork_task::{DropReason, Job};

use crate::action::Action;
use crate::repeating::{Repeating, Sequel};
use crate::runs::Runs;
use crate::thread::ThreadId;
use crate::{TimerState, TimerStats};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(64);

enum Entry {
    Waiting(Action),
    /// The executor has a ticket for it.
    Offered(Box<Offer>),
    /// A repeating task, whose work is with the thread that runs it.
    Running {
        reset_to: Option<Tick>,
    },
}

/// A run whose time has come.
pub(crate) struct Due {
    pub(crate) work: Action,
    pub(crate) since: Tick,
}

struct Offer {
    due: Due,
    number: u64,
    /// The task inside the ticket's job.
    carrier: Option<Arc<Task>>,
}

/// Names one offer of a task. It is void once that is taken up or taken back.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) key: Key,
    number: u64,
}

impl Entry {
    #[inline]
    fn repeats(&self) -> bool {
        match self {
            Self::Waiting(work) => matches!(work, Action::Repeating(_)),
            Self::Offered(offer) => matches!(offer.due.work, Action::Repeating(_)),
            Self::Running { .. } => true,
        }
    }

    /// Makes a cancel through a `TaskHandle` come too late for the coming run.
    /// If an executor is to run that, returns the task whose token it will see.
    #[inline]
    fn claim(&mut self) -> Option<Arc<Task>> {
        match self {
            Self::Waiting(work) => work.claim().and(None),
            Self::Offered(offer) => offer.due.work.claim().or(offer.carrier.as_ref()).cloned(),
            Self::Running { .. } => None,
        }
    }

    /// `since` is the entry's deadline in the heap.
    #[inline]
    fn into_due(self, since: Tick) -> Option<Due> {
        match self {
            Self::Waiting(work) => Some(Due { work, since }),
            Self::Offered(offer) => Some(offer.due),
            Self::Running { .. } => None,
        }
    }

    #[inline]
    fn into_work(self) -> Option<Action> {
        self.into_due(Tick::NEVER).map(|due| due.work)
    }
}

#[derive(Default)]
pub(crate) struct Agenda {
    heap: DelayHeap<Entry>,
    pub(crate) runs: Runs,
    offered: usize,
    last_ticket: u64,
    /// Nothing is offered before this, because the executor had no room. All
    /// tasks pause together, which keeps their order and costs one try a pause.
    paused_until: Tick,
    last_pause: Duration,
    /// Without `pending`, `active` and `lateness`.
    pub(crate) totals: TimerStats,
}

/// Tasks that were taken off the agenda.
pub(crate) struct Leftovers(DelayHeap<Entry>);

impl Leftovers {
    /// The tasks in the order in which they would have run.
    pub(crate) fn into_work(mut self) -> impl Iterator<Item = Action> {
        for key in Vec::from_iter(self.0.keys()) {
            if let Some(Entry::Offered(offer)) = self.0.get(key) {
                self.0.reschedule(key, offer.due.since.0);
            }
        }
        self.0.into_sorted_iter().filter_map(Entry::into_work)
    }
}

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
    pub(crate) fn next_due(&self) -> Tick {
        self.heap.next_due().map_or(Tick::NEVER, Tick).max(self.paused_until)
    }

    #[inline]
    pub(crate) fn peek_due(&mut self, now: Tick) -> Option<Key> {
        self.heap.peek_due_key(now.0).filter(|_| self.paused_until <= now)
    }

    pub(crate) fn has_offers(&self) -> bool {
        self.offered > 0
    }

    pub(crate) fn state_of(&self, key: Key) -> TimerState {
        match (self.runs.thread_of(key), self.heap.get(key)) {
            (Some(_), _) => TimerState::Running,
            (None, Some(_)) => TimerState::Pending,
            (None, None) => TimerState::Gone,
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, due: Tick, work: Action) -> Key {
        self.totals.scheduled += 1;
        self.heap.insert(due.0, Entry::Waiting(work))
    }

    #[inline]
    pub(crate) fn is_waiting_once(&self, key: Key) -> bool {
        matches!(self.heap.get(key), Some(Entry::Waiting(Action::Once(_))))
    }

    /// Cancels a one-shot that waits. Its job is swapped straight into `job`: moving
    /// it out through each enum around it takes longer than the rest of a cancel.
    #[inline]
    pub(crate) fn cancel_waiting_once(&mut self, key: Key, job: &mut Job) {
        if let Some(Entry::Waiting(Action::Once(waiting))) = self.heap.get_mut(key) {
            mem::swap(waiting, job);
            mem::forget(self.heap.remove(key));
            self.totals.cancelled += 1;
        }
    }

    /// `None` if the task has no run to come. Otherwise its work, unless that is running.
    #[inline]
    pub(crate) fn cancel(&mut self, key: Key) -> Option<Option<Action>> {
        let entry = self.remove(key)?;
        self.totals.cancelled += 1;
        if let Entry::Running { .. } = entry {
            self.runs.mark_cancelled(key);
        }
        Some(entry.into_work())
    }

    /// Moves the task's next run, and says whether it has one.
    #[inline]
    pub(crate) fn reset(&mut self, key: Key, due: Tick) -> bool {
        if let Some(Entry::Running { reset_to }) = self.heap.get_mut(key) {
            *reset_to = Some(due);
            return true;
        }
        self.recall(key);
        self.heap.reschedule(key, due.0)
    }

    /// Notes that a waiting task is being offered to the executor.
    pub(crate) fn offer(&mut self, key: Key) -> Ticket {
        self.last_ticket += 1;
        let number = self.last_ticket;
        if let Some(due) = self.take_out(key) {
            let offer = Offer { due, number, carrier: None };
            self.put(key, Entry::Offered(Box::new(offer)), Tick::NEVER);
        }
        Ticket { key, number }
    }

    /// Notes the task that will carry the offered run, for the sake of its token.
    pub(crate) fn set_carrier(&mut self, key: Key, carrier: Option<&Arc<Task>>) {
        if let Some(Entry::Offered(offer)) = self.heap.get_mut(key) {
            offer.carrier = carrier.cloned();
        }
    }

    pub(crate) fn honours(&self, Ticket { key, number }: Ticket) -> bool {
        matches!(self.heap.get(key), Some(Entry::Offered(offer)) if offer.number == number)
    }

    fn is_offered(&self, key: Key) -> bool {
        matches!(self.heap.get(key), Some(Entry::Offered(_)))
    }

    /// Makes a task wait again, if it is offered.
    #[inline]
    fn recall(&mut self, key: Key) {
        if self.is_offered(key)
            && let Some(due) = self.take_out(key)
        {
            self.put(key, Entry::Waiting(due.work), due.since);
        }
    }

    /// Takes back an offer that came to nothing, and returns how long offers now pause.
    pub(crate) fn defer(&mut self, key: Key, now: Tick) -> Duration {
        self.recall(key);
        self.totals.deferred += 1;
        if self.paused_until <= now {
            self.last_pause = (self.last_pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            self.paused_until = now.after(self.last_pause);
        }
        self.paused_until.since(now)
    }

    pub(crate) fn end_pause(&mut self) {
        (self.paused_until, self.last_pause) = (Tick::ZERO, Duration::ZERO);
    }

    /// Starts a run of a waiting or offered task. [`Runs::end`] must follow.
    #[inline]
    pub(crate) fn start_run(&mut self, key: Key, thread: ThreadId) -> Option<Due> {
        let entry = self.heap.get_mut(key)?;
        let repeats = entry.repeats();
        self.runs.start(key, thread, entry.claim());
        self.totals.fired += 1;
        self.last_pause = Duration::ZERO;
        if repeats {
            return self.take_out(key);
        }
        self.totals.spent += 1;
        let since = Tick(self.heap.due(key)?);
        self.remove(key)?.into_due(since)
    }

    /// Has a repeating task wait for its next run, or gives it back with the reason for its end.
    pub(crate) fn put_back(
        &mut self,
        key: Key,
        task: Box<dyn Repeating>,
        sequel: Sequel,
    ) -> Result<(), (Box<dyn Repeating>, DropReason)> {
        match (self.heap.get(key), sequel) {
            (Some(&Entry::Running { reset_to }), Sequel::RunAt(due)) => {
                self.put(key, Entry::Waiting(Action::Repeating(task)), reset_to.unwrap_or(due));
                return Ok(());
            }
            (_, Sequel::Complete) => self.totals.spent += u64::from(self.remove(key).is_some()),
            _ => _ = self.cancel(key),
        }
        let cancelled = self.runs.is_cancelled(key);
        Err((task, if cancelled { DropReason::Cancelled } else { DropReason::ShutDown }))
    }

    pub(crate) fn abandon(&mut self, key: Key) -> Option<Action> {
        let entry = self.remove(key)?;
        self.totals.abandoned += 1;
        entry.into_work()
    }

    pub(crate) fn abandon_all(&mut self) -> Leftovers {
        self.totals.abandoned += self.pending() as u64;
        self.offered = 0;
        Leftovers(mem::take(&mut self.heap))
    }

    /// Abandons all but the one-shots that will come due.
    pub(crate) fn abandon_endless(&mut self) -> Vec<Action> {
        let is_endless = |&key: &Key| {
            let is_never_due = self.heap.due(key) == Some(Tick::NEVER.0) && !self.is_offered(key);
            is_never_due || self.heap.get(key).is_some_and(Entry::repeats)
        };
        let endless: Vec<Key> = self.heap.keys().filter(is_endless).collect();
        endless.into_iter().filter_map(|key| self.abandon(key)).collect()
    }

    /// Takes a task's work, and leaves it marked as running.
    fn take_out(&mut self, key: Key) -> Option<Due> {
        let since = Tick(self.heap.due(key)?);
        let entry = self.put(key, Entry::Running { reset_to: None }, Tick::NEVER);
        entry.into_due(since)
    }

    /// Returns the entry that was there.
    fn put(&mut self, key: Key, entry: Entry, due: Tick) -> Entry {
        self.offered += usize::from(matches!(entry, Entry::Offered(_)));
        self.heap.reschedule(key, due.0);
        let former = mem::replace(self.heap.get_mut(key).expect("the task is here"), entry);
        self.offered -= usize::from(matches!(former, Entry::Offered(_)));
        former
    }

    #[inline]
    fn remove(&mut self, key: Key) -> Option<Entry> {
        let entry = self.heap.remove(key)?;
        self.offered -= usize::from(matches!(entry, Entry::Offered(_)));
        Some(entry)
    }
}
