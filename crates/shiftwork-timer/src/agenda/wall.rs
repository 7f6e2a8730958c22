//! The tasks that follow the wall clock, in the order in which it will reach them.
//!
//! Nothing tells us when that clock is set, or the machine wakes up. So the timer looks at it when
//! the first task should be due, and at least once a minute until then.

use std::mem;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use shiftwork_delay_heap::{DelayHeap, Key};
use shiftwork_sync::{Reading, Tick};

use crate::repeat::timing::WallNeed;

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(60);

/// A step back of more than this is a correction of the clock, as in Debian's cron.
const LONGEST_STEP: Duration = Duration::from_secs(3 * 3600);

/// How far before 1970 the heap's deadlines count from. They last until the year 2484.
const LEAD: Tick = Tick(70 * 365 * 86_400 * 1_000_000_000);

pub(super) struct WallOrder {
    /// Each task's key on the agenda.
    heap: DelayHeap<Key>,
    seen: Reading,
    next_look: Tick,
}

impl Default for WallOrder {
    fn default() -> Self {
        let seen = Reading { tick: Tick::ZERO, wall: UNIX_EPOCH };
        Self { heap: DelayHeap::new(), seen, next_look: Tick::NEVER }
    }
}

impl WallOrder {
    #[inline]
    pub(super) fn next_look(&self) -> Tick {
        self.next_look
    }

    /// When the first task is due, unless the clock moves.
    pub(super) fn next_due(&self) -> Tick {
        match self.heap.next_due().map(Tick) {
            None | Some(Tick::NEVER) => Tick::NEVER,
            Some(first) => self.seen.tick.after(first.since(position(self.seen.wall))),
        }
    }

    pub(super) fn insert(&mut self, task: Key) -> Key {
        self.heap.insert(Tick::NEVER.0, task)
    }

    pub(super) fn place(&mut self, key: Key, need: &WallNeed) {
        self.heap.reschedule(key, deadline(need).0);
        self.plan_look();
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.heap.remove(key);
        self.plan_look();
    }

    /// Notes a reading. If it shows a correction of the clock, returns every task.
    pub(super) fn observe(&mut self, now: Reading) -> Vec<Key> {
        let before = mem::replace(&mut self.seen, now);
        self.plan_look();
        if !was_corrected(before, now) {
            return Vec::new();
        }
        self.heap.keys().filter_map(|key| self.heap.get(key).copied()).collect()
    }

    /// The first task, if the clock had reached it at the last reading, and when it did.
    pub(super) fn first_reached(&self) -> Option<(Key, Tick)> {
        let (first, now) = (Tick(self.heap.next_due()?), position(self.seen.wall));
        let reached_at = Tick(self.seen.tick.0.saturating_sub(now.0.checked_sub(first.0)?));
        self.heap.peek().filter(|_| first != Tick::NEVER).map(|&task| (task, reached_at))
    }

    fn plan_look(&mut self) {
        self.next_look = match self.next_due() {
            Tick::NEVER => Tick::NEVER,
            due => due.min(self.seen.tick.after(LONGEST_BETWEEN_LOOKS)),
        };
    }
}

/// Whether the wall clock was set back so far between two readings that schedules start afresh.
fn was_corrected(before: Reading, after: Reading) -> bool {
    let expected = before.wall_time_at(after.tick);
    let step_back = expected.and_then(|expected| expected.duration_since(after.wall).ok());
    step_back.is_some_and(|step| step > LONGEST_STEP)
}

/// A need's place in the order.
pub(super) fn deadline(need: &WallNeed) -> Tick {
    match *need {
        WallNeed::Nothing => Tick::NEVER,
        WallNeed::Reach(time) => position(time),
        WallNeed::NewPlan => Tick::ZERO,
    }
}

fn position(time: SystemTime) -> Tick {
    match time.duration_since(UNIX_EPOCH) {
        Ok(later) => LEAD.after(later),
        Err(earlier) => LEAD.before(earlier.duration()),
    }
}
