//! A backlog of numbered jobs, used as a pool uses it.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use proptest::test_runner::{Config, RngSeed, contextualize_config};
use shiftwork_backlog::*;
use shiftwork_sync::Tick;

pub(crate) const NONE: usize = LaneLimits::NONE;
pub(crate) const MILLI: u64 = 1_000_000;
pub(crate) const SECOND: u64 = 1000 * MILLI;

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose a longer or a different run.
pub(crate) fn seeded(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(1);
    contextualize_config(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

pub(crate) struct Numbers;

pub(crate) struct Name {
    pub(crate) number: usize,
    note: Cell<u32>,
}

impl Cargo for Numbers {
    type Job = Rc<Name>;
    type Wide = usize;
    type Stamp = Terms;
    type Name = Name;
    type Waiter = usize;
    type Helper = ();
    type Error = ();

    fn name(job: &Rc<Name>) -> Option<&Name> {
        Some(job)
    }

    fn set_note(name: &Name, note: u32) {
        name.note.set(note);
    }

    fn note(name: &Name) -> u32 {
        name.note.get()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Terms {
    pub(crate) priority: i32,
    pub(crate) lane: Option<Arc<Lane>>,
    pub(crate) submitted_at: Option<Tick>,
    pub(crate) expires_at: Option<Tick>,
    pub(crate) is_surplus: bool,
}

impl Stamp for Terms {
    fn plain(priority: i32) -> Self {
        Self { priority, ..Self::default() }
    }

    fn is_plain(&self) -> bool {
        self.lane.is_none() && self.submitted_at.or(self.expires_at).is_none() && !self.is_surplus
    }

    fn priority(&self) -> i32 {
        self.priority
    }

    fn lane(&self) -> Option<&Lane> {
        self.lane.as_deref()
    }

    fn submitted_at(&self) -> Tick {
        self.submitted_at.unwrap_or(Tick::NEVER)
    }

    fn expires_at(&self) -> Tick {
        self.expires_at.unwrap_or(Tick::NEVER)
    }

    fn is_sheddable(&self) -> bool {
        self.submitted_at.is_some()
    }

    fn is_surplus(&self) -> bool {
        self.is_surplus
    }
}

pub(crate) fn job(number: usize) -> Rc<Name> {
    Rc::new(Name { number, note: Cell::new(0) })
}

pub(crate) fn number_of(work: &Work<Numbers>) -> usize {
    match work {
        Work::Job(job) => job.number,
        Work::Wide(number) => *number,
    }
}

pub(crate) fn lane(max_running: usize, max_queued: usize) -> Arc<Lane> {
    Arc::new(Lane::new(LaneLimits { max_running, max_queued }, ()))
}

/// An entry that a worker has taken.
pub(crate) struct Run {
    pub(crate) number: usize,
    pub(crate) taken: Taken<Numbers>,
}

pub(crate) struct Rig {
    inbox: Inbox<Numbers>,
    outbox: Outbox<Numbers>,
    pub(crate) free: usize,
    pub(crate) now: Tick,
    /// The waiters that have been let in.
    pub(crate) admitted: Vec<usize>,
    pub(crate) is_checked: bool,
}

impl Rig {
    pub(crate) fn new(workers: usize, capacity: usize, has_priorities: bool) -> Self {
        Self::shedding(workers, capacity, has_priorities, None)
    }

    pub(crate) fn shedding(
        free: usize,
        capacity: usize,
        has_priorities: bool,
        shedder: Option<Shedder>,
    ) -> Self {
        let looking_interval = Duration::from_micros(20);
        let (inbox, outbox) =
            Settings { capacity, has_priorities, shedder, queue: None, looking_interval }.build();
        let mut rig =
            Self { inbox, outbox, free, now: Tick::ZERO, admitted: Vec::new(), is_checked: false };
        rig.change(|_| ());
        rig
    }

    /// Both halves, as they are.
    pub(crate) fn peek(&mut self) -> Backlog<'_, Numbers> {
        Backlog {
            inbox: &mut self.inbox,
            outbox: &mut self.outbox,
            free: self.free,
            now: &self.now,
        }
    }

    pub(crate) fn change<R>(&mut self, change: impl FnOnce(&mut Backlog<'_, Numbers>) -> R) -> R {
        let Self { inbox, outbox, free, now, admitted, is_checked } = self;
        let mut backlog = Backlog { inbox, outbox, free: *free, now };
        backlog.catch_up();
        let result = change(&mut backlog);
        backlog.hand_out();
        while let Some(Notice::Admitted(waiter)) = backlog.next_notice() {
            admitted.push(waiter);
        }
        backlog.reopen(Opening::Queue);
        if *is_checked {
            backlog.check();
        }
        *free = backlog.free;
        result
    }

    /// Accepts an entry if there is room or a worker for it, with the inbox alone if that will do.
    pub(crate) fn try_push(&mut self, entry: Entry<Numbers>) -> Option<Entry<Numbers>> {
        if let Some(room) = self.inbox.sure_room(&entry.stamp) {
            self.inbox.push(room, ManuallyDrop::new(entry.work), ManuallyDrop::new(entry.stamp));
            return None;
        }
        self.change(|backlog| {
            let room = backlog.room(entry.stamp.lane());
            if !(room.may_queue || room.may_start && backlog.counts().pending < backlog.free) {
                return Some(entry);
            }
            backlog.push(entry);
            None
        })
    }

    /// Accepts an entry, or puts it in the line. Says whether it was accepted.
    pub(crate) fn push(&mut self, entry: Entry<Numbers>) -> bool {
        let Some(entry) = self.try_push(entry) else { return true };
        let number = number_of(&entry.work);
        self.change(|backlog| backlog.push_waiting(entry, number));
        false
    }

    /// A worker's next entry. It is free, or has just `ended` a run and then tries the outbox alone.
    pub(crate) fn pop(&mut self, ended: Option<Run>) -> Option<Run> {
        let (mut taken, mut seat) = (Taken::default(), ended.as_ref().and_then(|it| it.taken.seat));
        let has_next = ended.is_some() && !self.outbox.needs_inbox() && {
            seat.take().is_some_and(|seat| self.outbox.pass_on(seat, &self.now, &mut taken))
                || self.outbox.pop(self.inbox.urgency(), &self.now, &mut taken)
        };
        if !has_next {
            self.change(|backlog| {
                if let Some(seat) = seat {
                    backlog.outbox.finish(seat, backlog.now);
                }
                backlog.free += usize::from(ended.is_some());
                backlog.free -= usize::from(backlog.pop(&mut taken));
            });
        }
        let number = taken.job.as_ref().map(|job| job.number).or(taken.wide)?;
        Some(Run { number, taken })
    }

    pub(crate) fn cancel(&mut self, name: &Name) -> Option<Removed<Numbers>> {
        loop {
            let search = |backlog: &mut Backlog<'_, Numbers>| match backlog.find(name, true) {
                Found::At(place) => Some(backlog.remove(place, None)),
                Found::Nowhere => Some(None),
                Found::NotYet => None,
            };
            if let Some(removed) = self.change(search) {
                return removed;
            }
        }
    }
}
