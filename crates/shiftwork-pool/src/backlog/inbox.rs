//! The entries that have arrived and are not sorted, in batches.
//!
//! Submitters fill a batch under one lock. Workers empty another under a second
//! lock, and come here only to trade it for the next. So the two sides meet once
//! per batch, not once per job. A few priorities each have a stream of batches of their own.

use std::collections::VecDeque;
use std::mem;

use shiftwork_sync::{Tick, prefetch_to_write};
use shiftwork_task::Job;
use shiftwork_task::internal::{Closure, Dispatch, Task};

use crate::entry::{Kept, Runnable, Stamp, Wide, Work};
use crate::hand::Hand;

const BATCH: u32 = 1024;
const SPARE_BATCHES: usize = 4;

/// So many tiny tasks take about as long as a cache miss between cores.
const LOOKAHEAD: usize = 12;

/// How many priorities other than zero can have a stream at a time.
const RANKED_STREAMS: usize = 7;

/// Names a stream, and the workers' batch of it: by its index among the ranked ones, or the plain one.
pub(super) type StreamId = Option<usize>;

/// Entries in arrival order. Wide closures and stamps lie apart, each with its
/// position, so that a bare job pays for neither.
#[derive(Default)]
#[repr(C)] // What a bare job touches comes first, in the lock's cache line.
pub(crate) struct Batch {
    /// The positions of the entries that are here.
    start: u32,
    end: u32,
    jobs: VecDeque<Job>,
    wides: VecDeque<(u32, Wide)>,
    stamps: VecDeque<(u32, Stamp)>,
    /// That of its stream.
    pub(super) priority: i32,
}

impl Batch {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    /// Moves the next entry into `hand`, and says whether there was one.
    #[inline(always)]
    pub(super) fn pop(&mut self, hand: &mut Hand) -> bool {
        if self.len() == 0 {
            return false;
        }
        if self.wides.front().is_some_and(|&(position, _)| position == self.start) {
            hand.wide = self.wides.pop_front().map(|(_, closure)| closure);
        } else {
            hand.job = self.jobs.pop_front();
            if let Some(task) = self.jobs.get(LOOKAHEAD / 2).and_then(|job| job.task()) {
                Task::prefetch(task);
            }
        }
        match self.stamps.front_mut() {
            Some((position, stamp)) if *position == self.start => {
                hand.stamp = stamp.take();
                self.stamps.pop_front();
            }
            _ => hand.stamp = Stamp::BLANK,
        }
        self.start += 1;
        true
    }

    /// When the next entry was submitted, if it was timed.
    pub(super) fn next_submitted_at(&self) -> Tick {
        let stamp = self.stamps.front().filter(|(position, _)| *position == self.start);
        stamp.map_or(Tick::NEVER, |(_, stamp)| stamp.submitted_at)
    }

    /// The next job, if there are only small closures without stamps.
    #[inline]
    pub(crate) fn pop_bare(&mut self) -> Option<Closure<3>> {
        if !(self.jobs.front()?.is_bare() && self.wides.is_empty() && self.stamps.is_empty()) {
            return None;
        }
        self.start += 1;
        self.jobs.pop_front()?.into_bare().ok()
    }

    /// The next closure, if there are only wide ones without stamps.
    #[inline]
    pub(crate) fn pop_wide(&mut self) -> Option<Wide> {
        if !(self.jobs.is_empty() && self.stamps.is_empty()) {
            return None;
        }
        let (_, closure) = self.wides.pop_front()?;
        self.start += 1;
        Some(closure)
    }

    /// An empty batch with room for as much as this one holds.
    fn sized_alike(&self) -> Self {
        Self {
            jobs: VecDeque::with_capacity(self.jobs.len()),
            wides: VecDeque::with_capacity(self.wides.len()),
            stamps: VecDeque::with_capacity(self.stamps.len()),
            ..Self::default()
        }
    }
}

/// A worker has read the buffer since it was last written, so the slots ahead are asked for early.
#[inline(always)]
fn push<T>(slots: &mut VecDeque<T>, value: Kept<T>) {
    // With no call that could unwind past it, the value goes from registers straight to its slot.
    while slots.len() == slots.capacity() {
        slots.reserve(1);
    }
    slots.push_back(Kept::into_inner(value));
    slots.back().inspect(|&last| {
        prefetch_to_write(std::ptr::from_ref(last).wrapping_add(LOOKAHEAD), size_of::<T>())
    });
}

/// Batches in arrival order.
#[derive(Default)]
#[repr(C)]
struct Stream {
    newest: Batch,
    /// Oldest first. Each holds exactly `BATCH` entries.
    full: VecDeque<Batch>,
    priority: i32,
}

impl Stream {
    #[inline]
    fn len(&self) -> usize {
        self.full.len() * BATCH as usize + self.newest.len()
    }

    #[cold]
    fn start_batch(&mut self, spare: &mut Vec<Batch>) {
        let empty = spare.pop().unwrap_or_else(|| self.newest.sized_alike());
        self.full.push_back(mem::replace(&mut self.newest, empty));
    }
}

/// The submitters' side of the backlog.
#[repr(C)]
pub(crate) struct Inbox {
    /// The highest priority here, or else `no_urgency`.
    pub(crate) urgency: i32,
    plain: Stream,
    /// No unsorted entry expires before this, here or in the workers' batches.
    pub(crate) first_expiry: Tick,
    /// Whether arrival order may not be the order in which the plain stream should start.
    pub(super) needs_sorting: bool,
    /// Whether the order of arrival among priorities does not matter, so that they can have streams.
    pub(super) may_rank: bool,
    /// Those with priority zero are not in use.
    ranked: Vec<Stream>,
    no_urgency: i32,
    spare: Vec<Batch>,
}

impl Inbox {
    pub(crate) fn new(has_priorities: bool) -> Self {
        // Without priorities no entry raises the urgency, which workers would have to be told.
        let no_urgency = if has_priorities { i32::MIN } else { 0 };
        let (plain, needs_sorting, may_rank, ranked, spare) = Default::default();
        Self {
            urgency: no_urgency,
            plain,
            first_expiry: Tick::NEVER,
            needs_sorting,
            may_rank,
            ranked,
            no_urgency,
            spare,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.plain.len() + self.ranked.iter().map(Stream::len).sum::<usize>()
    }

    #[inline]
    pub(super) fn ranked_streams(&self) -> usize {
        self.ranked.len()
    }

    /// The streams that are not empty, with their priorities.
    #[inline]
    pub(super) fn streams(&self) -> impl Iterator<Item = (i32, StreamId)> {
        let ranked = self.ranked.iter().enumerate().map(|(index, stream)| (stream, Some(index)));
        let all = [(&self.plain, None)].into_iter().chain(ranked);
        all.filter(|(stream, _)| stream.len() > 0).map(|(stream, id)| (stream.priority, id))
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, work: Kept<impl Runnable>, stamp: Kept<Stamp>) {
        self.urgency = self.urgency.max(stamp.priority);
        let id = if stamp.priority == 0 { None } else { self.stream_for(stamp.priority) };
        let stream = id.map_or(&mut self.plain, |index| &mut self.ranked[index]);
        if stream.newest.end == BATCH {
            stream.start_batch(&mut self.spare);
        }
        let batch = &mut stream.newest;
        let position = batch.end;
        batch.end += 1;
        match Kept::into_inner(work).into_work() {
            Work::Job(job) => push(&mut batch.jobs, Kept::new(job)),
            Work::Wide(closure) => push(&mut batch.wides, Kept::new((position, closure))),
        }
        if !stamp.is_blank() {
            self.first_expiry = self.first_expiry.min(stamp.expires_at);
            push(&mut batch.stamps, Kept::new((position, Kept::into_inner(stamp))));
        }
    }

    #[inline]
    fn stream_for(&mut self, priority: i32) -> StreamId {
        let mut own = None;
        if self.may_rank {
            // It goes through all, since a branch on random priorities would be mispredicted.
            for (index, stream) in self.ranked.iter().enumerate() {
                own = if stream.priority == priority { Some(index) } else { own };
            }
            own = own.or_else(|| self.open_stream(priority));
        }
        self.needs_sorting |= own.is_none();
        own
    }

    #[cold]
    fn open_stream(&mut self, priority: i32) -> StreamId {
        if self.ranked.len() < RANKED_STREAMS && self.ranked.iter().all(|it| it.priority != 0) {
            self.ranked.push(Stream::default());
        }
        let index = self.ranked.iter().position(|stream| stream.priority == 0)?;
        self.ranked[index].priority = priority;
        Some(index)
    }

    /// Trades `empty` for the stream's oldest batch, which is empty only if all are.
    pub(super) fn trade(&mut self, id: StreamId, empty: &mut Batch) {
        let stream = id.map_or(&mut self.plain, |index| &mut self.ranked[index]);
        (empty.start, empty.end) = (0, 0);
        if let Some(oldest) = stream.full.pop_front() {
            let used = mem::replace(empty, oldest);
            if self.spare.len() < SPARE_BATCHES {
                self.spare.push(used);
            }
            if stream.full.is_empty() {
                stream.full.shrink_to(SPARE_BATCHES);
            }
        } else if stream.newest.end > 0 {
            mem::swap(&mut stream.newest, empty);
        }
        empty.priority = stream.priority;
        if self.no_urgency != 0 && !self.needs_sorting {
            self.urgency = self.streams().max().map_or(self.no_urgency, |(priority, _)| priority);
        }
    }

    /// Notes that every entry has been sorted or taken.
    pub(super) fn note_all_gone(&mut self) {
        (self.first_expiry, self.urgency, self.needs_sorting) =
            (Tick::NEVER, self.no_urgency, false);
        self.ranked.iter_mut().for_each(|stream| stream.priority = 0);
    }
}
