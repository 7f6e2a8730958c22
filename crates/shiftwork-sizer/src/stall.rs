//! Adds threads while tasks wait and none ends.

use std::mem;

use crate::meter::Slice;
use crate::sample::Sample;

/// The time between doublings, which reach 256 threads in 2 s.
const RUSH: f64 = 0.25;
/// However slow tasks have been, a rush begins after this long.
const MOST_PATIENCE: f64 = 2.0;
/// Tasks that end this soon after a raise were quick ones that stood behind the stuck.
const PROMPT: f64 = 0.05;
/// A shorter time spans too few ticks of CPU time.
const SHORTEST_REST: f64 = 0.1;

/// After this long a silence, the sizer wants to know whether the workers compute.
const SUSPICION: f64 = 0.05;

#[derive(Debug, Default)]
pub(crate) struct Stall {
    /// The time since a task last ended.
    silence: f64,
    /// The longest recent silence that ended by itself.
    usual: f64,
    /// The part of the silence since threads were last added.
    recent: Slice,
    /// How many workers have wanted a CPU of late, whether or not they got one.
    computing: f64,
    /// The pool's idle times since `others` was last renewed.
    rest: Slice,
    /// How many CPUs the process kept busy while the pool was idle.
    others: f64,
}

impl Stall {
    pub(crate) fn note_rest(&mut self, rest: Slice) {
        self.rest = self.rest.plus(&rest);
        if self.rest.time >= SHORTEST_REST {
            self.others = mem::take(&mut self.rest).cpus();
        }
    }

    pub(crate) fn is_suspected(&self) -> bool {
        self.silence >= SUSPICION
    }

    /// A higher limit, if one is due.
    pub(crate) fn rescue(&mut self, limit: usize, sample: &Sample, news: Slice) -> Option<usize> {
        if news.ended > 0.0 || sample.busy == 0 {
            let (silence, recent) = (mem::take(&mut self.silence), mem::take(&mut self.recent));
            let was_rescued = recent.time < silence && recent.time < PROMPT;
            self.computing = 0.0;
            self.usual = (0.9 * self.usual).max(if was_rescued { 0.0 } else { silence });
            return None;
        }
        if let Some(computing) = sample.computing {
            // One look may catch a worker in a short wait, so a high count fades slowly.
            self.computing = computing.max(0.8 * self.computing);
        }
        self.silence += news.time;
        self.recent = self.recent.plus(&news);

        // Counting from the busy threads keeps the limit near them if starts fail.
        let (busy, used) = (sample.busy, self.recent.cpus());
        let is_more_than_others = used > 1.25 * self.others + 0.05;
        let are_cpus_full = sample.is_mostly_used(used.max(self.computing));
        let (pause, raised) = if busy < sample.cpus {
            (RUSH, (2 * busy).min(sample.cpus))
        } else if are_cpus_full || (sample.cpus == 1 && is_more_than_others) {
            // Long tasks, which a quota or other processes may keep from the CPUs. Each new thread
            // would put off their ends, so at any steady pace the stall would feed itself.
            ((self.silence / 2.0).max(2.0 * self.usual).max(4.0), busy + 1)
        } else if used > 1.1 && is_more_than_others {
            // Long tasks under a quota that `cpus` misses, or stuck ones beside other busy threads.
            (1.0, busy + 1)
        } else {
            (RUSH, 2 * busy)
        };
        let is_unusual = self.silence > (3.0 * self.usual).min(MOST_PATIENCE);
        let is_due = is_unusual && self.recent.time >= pause && sample.has_waiters();
        (is_due && sample.bound(raised) > limit).then(|| {
            self.recent = Slice::default();
            raised
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::rules::{BACKLOG, slice};

    /// When the first three raises come, and to what, if each of the `cpus` has a worker that
    /// never ends, and so many of them are `used`.
    fn raises(usual: f64, cpus: usize, used: f64) -> Vec<(f64, usize)> {
        let (mut stall, mut busy) = (Stall { usual, ..Stall::default() }, cpus);
        let raise = |_| {
            busy = stall.rescue(busy, &Sample { busy, cpus, ..BACKLOG }, slice(125, 0, used))?;
            Some((stall.silence, busy))
        };
        (0..1000).filter_map(raise).take(3).collect()
    }

    #[test]
    fn threads_are_added_the_more_slowly_the_more_the_workers_compute() {
        assert_eq!(raises(0.5, 2, 0.0), [(1.625, 4), (1.875, 8), (2.125, 16)]);
        assert_eq!(raises(0.0, 8, 1.5), [(1.0, 9), (2.0, 10), (3.0, 11)]);
        assert_eq!(raises(0.0, 2, 2.0), [(4.0, 3), (8.0, 4), (16.0, 5)]);
        assert_eq!(raises(3.0, 2, 2.0), [(6.0, 3), (12.0, 4), (24.0, 5)]);
    }

    #[test]
    fn a_silence_becomes_usual_unless_a_raise_has_ended_it_promptly() {
        let usual_after = |millis| {
            let recent = slice(millis, 0, 0.0);
            let mut stall = Stall { silence: 5.0, usual: 2.0, recent, ..Stall::default() };
            stall.rescue(4, &BACKLOG, slice(10, 1, 0.0));
            stall.usual
        };
        assert_eq!([1000, 10].map(usual_after), [5.0, 1.8]);
    }

    #[test]
    fn a_high_count_of_computing_workers_fades() {
        let mut stall = Stall::default();
        for computing in [Some(10.0), Some(0.0)] {
            stall.rescue(4, &Sample { computing, ..BACKLOG }, slice(10, 0, 0.0));
        }
        assert_eq!(stall.computing, 8.0);
    }
}
