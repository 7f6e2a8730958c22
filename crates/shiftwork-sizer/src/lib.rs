#![doc = include_str!("../README.md")]

mod evidence;
mod meter;
mod sample;
mod search;
#[cfg(test)]
mod simulation;
mod stall;
#[cfg(test)]
mod tests;

use std::mem;
use std::time::Duration;

use meter::Slice;
pub use sample::{Decision, Reason, Sample};
use search::{Change, Search};
use stall::Stall;

const SHORTEST_PAUSE: f64 = 0.01;
const LONGEST_PAUSE: f64 = 0.06;

/// If this many tasks end for each worker, a slice no longer waits for successes.
const MOST_FAILURES: f64 = 16.0;

/// Chooses the limit of one pool.
#[derive(Debug)]
pub struct Sizer {
    limit: usize,
    last: Option<Sample>,
    /// The slice that is being summed.
    open: Slice,
    /// The first slice at a limit is left out, since its tasks began under the old one.
    is_settled: bool,
    /// Tasks a second in the last slice, and how long each ran.
    pace: Option<(f64, f64)>,
    search: Search,
    stall: Stall,
}

impl Sizer {
    /// One whose limit starts at `core`.
    pub fn new(core: usize) -> Self {
        Self {
            limit: core.max(1),
            last: None,
            open: Slice::default(),
            is_settled: false,
            pace: None,
            search: Search::default(),
            stall: Stall::default(),
        }
    }

    /// How many tasks may run at once.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Whether the next sample should say how many workers are [`computing`](Sample::computing),
    /// which is costly to find out.
    pub fn suspects_stall(&self) -> bool {
        self.stall.is_suspected() && self.last.is_some_and(|last| last.has_waiters())
    }

    /// A sample may come early or late: after a resize, an early one applies the bounds at once.
    pub fn decide(&mut self, sample: Sample) -> Decision {
        let before = self.limit;
        let change = match self.last.replace(sample) {
            last if sample.bound(before) != before
                || last.is_some_and(|last| (last.core, last.max) != (sample.core, sample.max)) =>
            {
                self.start_over(before, Reason::Bounds)
            }
            Some(last) if sample.resumed => {
                self.stall.note_rest(Slice::between(&last, &sample));
                None
            }
            Some(last) => self.observe(&sample, &last),
            None => None,
        };
        if let Some((limit, _)) = change {
            (self.limit, self.open, self.is_settled) =
                (sample.bound(limit), Slice::default(), false);
        }
        // Slow tasks make long slices, which need fewer samples.
        let pause = (self.open.time / 8.0).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        Decision {
            limit: self.limit,
            next_sample: sample.now.after(Duration::from_secs_f64(pause)),
            reason: change.filter(|_| self.limit != before).map(|(_, reason)| reason),
        }
    }

    fn start_over(&mut self, limit: usize, reason: Reason) -> Change {
        self.search = Search::default();
        Some((limit, reason))
    }

    fn observe(&mut self, sample: &Sample, last: &Sample) -> Change {
        let news = Slice::between(last, sample);
        self.open = self.open.plus(&news);
        if let Some(limit) = self.stall.rescue(self.limit, sample, news) {
            let undone = self.search.abandon(|from| from > self.limit, self.open.time);
            return undone.or_else(|| self.start_over(limit, Reason::Stall));
        }
        if self.has_swamped_cpus(sample) {
            self.pace = None;
            return self.start_over(sample.cpus, Reason::CpusFull);
        }
        if last.busy > self.limit && news.ended > 0.0 {
            self.open = Slice::default(); // A lower limit is still taking effect.
        }
        let workers = sample.busy.max(1) as f64;
        let has_enough =
            self.open.succeeded >= workers || self.open.ended >= MOST_FAILURES * workers;
        if self.open.time < self.search.slice_time() || !has_enough {
            return None;
        }
        let slice = mem::take(&mut self.open);
        if !mem::replace(&mut self.is_settled, true) {
            return None;
        }
        self.pace = Some((slice.ended / slice.time, slice.busy_time / slice.ended));

        let threads = sample.bound(sample.threads);
        let is_short = |at: &Sample| at.queued > 0 && at.threads == sample.threads;
        if threads < self.limit && is_short(last) && is_short(sample) {
            if self.search.abandon(|from| from == threads, 0.0).is_none() {
                self.search = Search::default();
            }
            return Some((threads, Reason::NoThreads));
        }
        self.search.step(self.limit, sample, slice)
    }

    /// Whether many threads have turned from waiting to computing. Their tasks then take so long
    /// that climbing again from the number of CPUs is far quicker than measuring the way down.
    fn has_swamped_cpus(&self, sample: &Sample) -> bool {
        self.pace.is_some_and(|(rate, task_time)| {
            self.limit > sample.cpus.saturating_mul(4)
                && sample.is_mostly_used(self.open.cpus())
                && self.open.time > (4.0 * task_time).max(0.2)
                && self.open.ended < rate * self.open.time / 8.0
        })
    }
}
