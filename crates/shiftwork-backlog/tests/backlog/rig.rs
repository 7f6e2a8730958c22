//! A backlog of numbered jobs, used as a pool uses it.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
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
    note: AtomicU32,
    is_known: bool,
}

impl Cargo for Numbers {
    type Job = Arc<Name>;
    type Wide = usize;
    type Stamp = Terms;
    type Name = Name;
    type Waiter = usize;
    type Helper = char;
    type Error = ();

    fn name(job: &Arc<Name>) -> Option<&Name> {
        job.is_known.then_some(job)
    }

    fn set_note(name: &Name, note: u32) {
        name.note.store(note, Relaxed);
    }

    fn note(name: &Name) -> u32 {
        name.note.load(Relaxed)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Terms {
    pub(crate) priority: i32,
    pub(crate) lane: Option<Arc<Lane>>,
    pub(crate) submitted_at: Option<Tick>,
    pub(crate) expires_at: Option<Tick>,
    pub(crate) is_surplus: bool,
    pub(crate) is_never_shed: bool,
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
        self.submitted_at.is_some() && !self.is_never_shed
    }

    fn is_surplus(&self) -> bool {
        self.is_surplus
    }
}

pub(crate) fn job(number: usize) -> Arc<Name> {
    Arc::new(Name { number, note: 0.into(), is_known: true })
}

/// A job that cannot be found, like a closure without a handle.
pub(crate) fn nameless(number: usize) -> Arc<Name> {
    Arc::new(Name { number, note: 0.into(), is_known: false })
}

/// The terms of an entry in `lane`.
pub(crate) fn within(lane: &Arc<Lane>) -> Terms {
    Terms { lane: Some(Arc::clone(lane)), ..Terms::default() }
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

impl Run {
    pub(crate) fn of(taken: Taken<Numbers>) -> Option<Self> {
        Some(Self { number: taken.job.as_ref().map(|job| job.number).or(taken.wide)?, taken })
    }
}

pub(crate) struct Rig {
    pub(crate) inbox: Inbox<Numbers>,
    pub(crate) outbox: Outbox<Numbers>,
    pub(crate) free: usize,
    pub(crate) now: Tick,
    /// The waiters that have been let in.
    pub(crate) admitted: Vec<usize>,
    /// Those that have been refused for good.
    pub(crate) refused: Vec<usize>,
    /// The helpers that have been called.
    pub(crate) called: String,
    pub(crate) is_checked: bool,
}

pub(crate) fn settings(capacity: usize) -> Settings<Numbers> {
    let looking_interval = Duration::from_micros(20);
    Settings { capacity, has_priorities: false, shedder: None, queue: None, looking_interval }
}

/// With a target of 5 ms and an interval of 100 ms.
pub(crate) fn shedding(capacity: usize) -> Settings<Numbers> {
    let shedder = Shedder::new(Duration::from_millis(5), Duration::from_millis(100));
    Settings { shedder: Some(shedder), ..settings(capacity) }
}

impl Rig {
    pub(crate) fn new(workers: usize, capacity: usize, has_priorities: bool) -> Self {
        Self::with(workers, Settings { has_priorities, ..settings(capacity) })
    }

    pub(crate) fn with(free: usize, settings: Settings<Numbers>) -> Self {
        let ((inbox, outbox), (now, admitted, refused, called, is_checked)) =
            (settings.build(), Default::default());
        let mut rig = Self { inbox, outbox, free, now, admitted, refused, called, is_checked };
        rig.change(|_| ());
        rig
    }

    /// One that is checked after each change, and has no free worker.
    pub(crate) fn busy(settings: Settings<Numbers>) -> Self {
        Self { is_checked: true, ..Self::with(0, settings) }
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
        let Self { inbox, outbox, free, now, admitted, refused, called, is_checked } = self;
        let mut backlog = Backlog { inbox, outbox, free: *free, now };
        backlog.catch_up();
        let result = change(&mut backlog);
        backlog.hand_out();
        while let Some(notice) = backlog.next_notice() {
            match notice {
                Notice::Admitted(waiter) => admitted.push(waiter),
                Notice::Refused(removed, ()) => refused.extend(removed.waiter),
                Notice::Call(helper) => called.push(helper),
                Notice::Spare(_) => {}
            }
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
        Run::of(taken)
    }

    /// Accepts a job or puts it in the line, and returns its name.
    pub(crate) fn add(&mut self, number: usize, terms: Terms) -> Arc<Name> {
        let name = job(number);
        self.push(Entry::new(Arc::clone(&name), terms));
        name
    }

    /// Adds a worker, and returns what that takes until nothing is left, with whether it is shed.
    pub(crate) fn drain(&mut self) -> Vec<(usize, bool)> {
        let mut taken = Taken::default();
        self.change(|backlog| {
            backlog.free += 1;
            backlog.free -= usize::from(backlog.pop(&mut taken));
        });
        let (mut next, mut all) = (Run::of(taken), Vec::new());
        while let Some(run) = next {
            all.push((run.number, run.taken.is_shed));
            next = self.pop(Some(run));
        }
        all
    }

    /// Like [`Self::drain`], where nothing is shed.
    pub(crate) fn order(&mut self) -> Vec<usize> {
        self.drain().into_iter().map(|(number, _)| number).collect()
    }

    pub(crate) fn place_of(&mut self, name: &Name) -> Place {
        let Found::At(place) = self.change(|it| it.find(name, true)) else { panic!("it has left") };
        place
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
