//! The submitters' half: a stream of batches for each of a few priorities.
//!
//! Submitters fill a batch under one lock. Workers empty another under a second lock, and come
//! here only to trade it for the next. So the two sides meet once for each batch.

mod batch;

use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};

use shiftwork_sync::Tick;

pub(crate) use self::batch::{BATCH_LEN, Batch};
use crate::entry::{Cargo, Stamp, Work};
use crate::lanes::LaneLimits;

/// The stream of priority zero, which is always open.
pub(crate) const PLAIN: usize = 0;

/// How many priorities can have a stream at a time.
pub(crate) const STREAMS: usize = 8;

/// The stream of the entries that belong in none. Whoever next has both halves sorts them.
pub(crate) const LOOSE: usize = STREAMS;

const SPARE_BATCHES: usize = 4;

#[repr(C)]
pub(crate) struct Stream<C: Cargo> {
    pub(crate) newest: Batch<C>,
    /// Oldest first.
    pub(crate) full: VecDeque<Batch<C>>,
}

impl<C: Cargo> Stream<C> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.full.len() * BATCH_LEN + self.newest.len()
    }

    /// The batch with its newest entry.
    pub(crate) fn last_batch(&mut self) -> Option<&mut Batch<C>> {
        if self.newest.is_empty() {
            self.newest = self.full.pop_back()?;
        }
        Some(&mut self.newest)
    }

    #[cold]
    fn start_batch(&mut self, spare: &mut Vec<Batch<C>>) {
        let empty = spare.pop().unwrap_or_else(|| self.newest.sized_alike());
        self.full.push_back(mem::replace(&mut self.newest, empty));
    }
}

/// The priority of each stream that is open. Both halves have a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Priorities {
    pub(crate) open: usize,
    pub(crate) of: [i32; STREAMS],
}

impl Priorities {
    pub(crate) const ONLY_PLAIN: Self = Self { open: 1, of: [0; STREAMS] };

    #[inline]
    pub(crate) fn stream_of(&self, priority: i32) -> Option<usize> {
        // It goes through all, since a branch on random priorities would be mispredicted.
        let matches = (0..STREAMS)
            .fold(0_u32, |bits, stream| bits | u32::from(self.of[stream] == priority) << stream);
        (matches != 0).then(|| matches.trailing_zeros() as usize)
    }
}

/// The submitters' half of a backlog.
#[repr(C)] // What a plain job touches comes first, in the lock's cache line.
pub struct Inbox<C: Cargo> {
    /// How many more entries surely have room.
    pub(crate) room: u32,
    /// No entry here has a higher priority.
    pub(crate) urgency: i32,
    pub(crate) streams: [Stream<C>; STREAMS + 1],
    pub(crate) priorities: Priorities,
    /// An entry in a lane or without a stream needs `room` to be above this.
    pub(crate) room_kept_from_loose: u32,
    /// Whether every free worker has been promised an entry, so that a new one may pass others.
    pub(crate) may_pass: bool,
    /// Whether the workers look for new entries in lanes.
    pub(crate) takes_lanes: bool,
    /// No entry of a stream expires before this, in either half.
    pub(crate) first_expiry: Tick,
    spare: Vec<Batch<C>>,
}

/// Room for one entry, while the inbox is not changed.
pub struct SureRoom(pub(crate) usize);

impl<C: Cargo> Inbox<C> {
    pub(crate) fn new() -> Self {
        let stream = |_| Stream { newest: Batch::default(), full: VecDeque::new() };
        Self {
            room: 0,
            urgency: 0,
            streams: std::array::from_fn(stream),
            priorities: Priorities::ONLY_PLAIN,
            room_kept_from_loose: 0,
            may_pass: false,
            takes_lanes: false,
            first_expiry: Tick::NEVER,
            spare: Vec::new(),
        }
    }

    /// Finds room for an entry with `stamp`, if that takes no decision.
    #[inline(always)]
    pub fn sure_room(&self, stamp: &C::Stamp) -> Option<SureRoom> {
        let stream = match stamp.lane() {
            None if stamp.priority() == 0 => return (self.room > 0).then_some(SureRoom(PLAIN)),
            None => self.priorities.stream_of(stamp.priority()).unwrap_or(LOOSE),
            Some(lane) if self.takes_lanes && lane.limits.max_queued == LaneLimits::NONE => LOOSE,
            Some(_) => return None,
        };
        let kept = if stream == LOOSE { self.room_kept_from_loose } else { 0 };
        (self.may_pass && self.room > kept).then_some(SureRoom(stream))
    }

    /// Adds an entry that is not above capacity, and says whether that raised the
    /// [urgency](Self::urgency).
    ///
    /// Its parts need no dropping if a call unwinds, so the compiler can keep them in registers.
    // In a debug build its locals would swell the frames of submits that nest.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn push(
        &mut self,
        room: SureRoom,
        work: ManuallyDrop<Work<C>>,
        stamp: ManuallyDrop<C::Stamp>,
    ) -> bool {
        self.room -= 1;
        let is_more_urgent = stamp.priority() > self.urgency;
        if is_more_urgent {
            self.urgency = stamp.priority();
        }
        self.append(room.0, work, stamp);
        is_more_urgent
    }

    /// What a worker that has only the [`Outbox`](crate::Outbox) must know of this half.
    #[inline]
    pub fn urgency(&self) -> i32 {
        self.urgency
    }

    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        id: usize,
        work: ManuallyDrop<Work<C>>,
        stamp: ManuallyDrop<C::Stamp>,
    ) {
        let stream = &mut self.streams[id];
        if stream.newest.is_full() {
            stream.start_batch(&mut self.spare);
        }
        let is_stored = id == LOOSE || !stamp.is_plain();
        if is_stored && id != LOOSE {
            self.first_expiry = self.first_expiry.min(stamp.expires_at());
        }
        stream.newest.push(work, stamp, is_stored);
    }

    /// Trades `empty` for the stream's oldest batch, if it has an entry.
    #[inline]
    pub(crate) fn trade(&mut self, id: usize, empty: &mut Batch<C>) {
        let stream = &mut self.streams[id];
        if let Some(oldest) = stream.full.pop_front() {
            empty.rewind();
            let used = mem::replace(empty, oldest);
            if self.spare.len() < SPARE_BATCHES {
                self.spare.push(used);
            }
            if stream.full.is_empty() {
                stream.full.shrink_to(SPARE_BATCHES);
            }
        } else if !stream.newest.is_empty() {
            empty.rewind();
            mem::swap(&mut stream.newest, empty);
        } else if id != PLAIN && (empty.is_large() || stream.newest.is_large()) {
            // Or a burst would leave two whole batches for each priority.
            (*empty, stream.newest) = Default::default();
        }
    }
}
