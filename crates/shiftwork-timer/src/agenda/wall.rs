//! The tasks that follow the wall clock, in the order in which it will reach them.
//!
//! Nothing tells us when that clock is set, or the machine wakes up. So the timer looks at it when
//! the first task should be due, and at least once a minute until then.

use std::mem;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use shiftwork_delay_heap::{DelayHeap, Key};
use shiftwork_sync::{Reading, Slab, Tick};

use crate::repeat::timing::{StepBack, WallNeed};

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(60);

/// With the five minutes for which a zone may be cached, new rules take effect within ten.
const BETWEEN_REVIEWS: Duration = Duration::from_secs(4 * 60);

/// A shorter step back only delays the next run. Going by it could repeat the last one.
const SHORTEST_STEP: Duration = Duration::from_secs(60);

/// A step back of more than this is a correction of the clock, as in Debian's cron.
const LONGEST_STEP: Duration = Duration::from_secs(3 * 3600);

/// How far before 1970 the heap's deadlines count from. They last until the year 2484.
const LEAD: Tick = Tick(70 * 365 * 86_400 * 1_000_000_000);

pub(super) struct WallOrder {
    /// Each task's key on the agenda, and its slot in `schedules`.
    heap: DelayHeap<(Key, Option<u32>)>,
    /// The tasks that have a wall schedule.
    schedules: Slab<Key>,
    seen: Reading,
    next_look: Tick,
    next_review: Tick,
}

impl Default for WallOrder {
    fn default() -> Self {
        let seen = Reading { tick: Tick::ZERO, wall: UNIX_EPOCH };
        let (heap, schedules) = Default::default();
        Self { heap, schedules, seen, next_look: Tick::NEVER, next_review: Tick::ZERO }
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

    pub(super) fn insert(&mut self, task: Key, has_schedule: bool) -> Key {
        self.heap.insert(Tick::NEVER.0, (task, has_schedule.then(|| self.schedules.insert(task))))
    }

    pub(super) fn tasks(&self) -> Vec<Key> {
        self.heap.keys().filter_map(|key| Some(self.heap.get(key)?.0)).collect()
    }

    pub(super) fn schedules(&self) -> Vec<Key> {
        self.schedules.iter().map(|(_, &task)| task).collect()
    }

    /// Says whether it is time to ask the schedules for their revisions.
    pub(super) fn begin_review(&mut self, now: Tick) -> bool {
        let is_time = self.next_review <= now;
        if is_time {
            self.next_review = now.after(BETWEEN_REVIEWS);
        }
        is_time
    }

    pub(super) fn place(&mut self, key: Key, need: &WallNeed) {
        self.heap.reschedule(key, deadline(need).0);
        self.plan_look();
    }

    pub(super) fn remove(&mut self, key: Key) {
        if let Some((_, Some(slot))) = self.heap.remove(key) {
            self.schedules.remove(slot);
        }
        self.plan_look();
    }

    /// Notes a reading, and whether the clock has been put back since the last.
    pub(super) fn observe(&mut self, now: Reading) -> Option<StepBack> {
        let before = mem::replace(&mut self.seen, now);
        self.plan_look();
        let step = before.wall_time_at(now.tick)?.duration_since(now.wall).ok()?;
        // It may have been set just after the last look, and have passed some times since.
        let unseen = now.tick.since(before.tick).min(LONGEST_BETWEEN_LOOKS);
        let to = now.wall.checked_sub(unseen).unwrap_or(now.wall);
        (step > SHORTEST_STEP).then_some(StepBack { to, is_correction: step > LONGEST_STEP })
    }

    /// The first task, if the clock had reached it at the last reading, and when it did.
    pub(super) fn first_reached(&self) -> Option<(Key, Tick)> {
        let (first, now) = (Tick(self.heap.next_due()?), position(self.seen.wall));
        let reached_at = Tick(self.seen.tick.0.saturating_sub(now.0.checked_sub(first.0)?));
        self.heap.peek().filter(|_| first != Tick::NEVER).map(|&(task, _)| (task, reached_at))
    }

    fn plan_look(&mut self) {
        self.next_look = match self.next_due() {
            Tick::NEVER => Tick::NEVER,
            due => due.min(self.seen.tick.after(LONGEST_BETWEEN_LOOKS)),
        };
    }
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
