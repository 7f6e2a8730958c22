//! Looks for the smallest limit that gives nearly the best throughput.
//!
//! A trial moves the limit one step, and measures until its difference from the old limit stands
//! out of the noise. A step that is kept doubles. One that fails halves, and the search turns
//! round. After failing at the narrowest step, that way rests for a while.
//!
//! Steps and gains are natural logarithms of ratios. So a gain as large as its step means that
//! throughput grew in proportion to the threads.

use std::f64::consts::LN_2;
use std::mem;

use crate::evidence::{FEWEST_SLICES, Gain, change_of_load};
use crate::meter::{Reading, Slice};
use crate::sample::{Reason, Sample};

const WIDEST_STEP: f64 = LN_2;
const NARROWEST_STEP: f64 = LN_2 / 4.0;

const SLICE_TIME: f64 = 0.02;
/// Also how many are remembered at one limit.
const MOST_SLICES: usize = 20;

/// Short enough to find, within 4 s, a change of load that shows only at another limit.
const REST: f64 = 1.5;
/// A rest is this many times as long as the work that its trial lost.
const THRIFT: f64 = 150.0;

/// A new limit.
pub(crate) type Change = Option<(usize, Reason)>;

/// How the search stands in one direction.
#[derive(Clone, Copy, Debug, Default)]
struct Way {
    /// How often its step has been halved.
    halvings: u8,
    /// The time until its next trial.
    rest: f64,
}

impl Way {
    fn step(self) -> f64 {
        WIDEST_STEP / f64::from(1 << self.halvings)
    }

    fn narrowed(self) -> Self {
        Self { halvings: self.halvings + u8::from(self.step() > NARROWEST_STEP), rest: 0.0 }
    }

    fn widened(self) -> Self {
        Self { halvings: self.halvings.saturating_sub(1), rest: 0.0 }
    }
}

#[derive(Debug)]
struct Trial {
    from: usize,
    step: f64,
    /// The slices at `from`.
    base: Vec<Slice>,
}

#[derive(Debug, Default)]
pub(crate) struct Search {
    /// The latest ones at the present limit.
    slices: Vec<Slice>,
    /// How many of those have come since the limit last changed.
    fresh: usize,
    trial: Option<Trial>,
    goes_down: bool,
    ahead: Way,
    behind: Way,
    /// Failed trials, counted up to 10. Once the rough size is found, there is time to take care.
    failures: usize,
    /// The largest recent error of a reading. A single one is often small by luck.
    noise: f64,
    /// Tasks have become slower, so fewer threads get a trial even if no task waits. That is how a
    /// map's window looks when it lies within the limit.
    has_slowed: bool,
    /// Most tasks of some slice have failed, so overshooting is not cheap.
    has_met_failures: bool,
}

impl Search {
    /// The shortest slice that it wants.
    pub(crate) fn slice_time(&self) -> f64 {
        let stretch = if self.noise > 0.12 { self.failures.max(2) as f64 / 2.0 } else { 1.0 };
        stretch * SLICE_TIME
    }

    /// Takes in one more slice at `limit`.
    pub(crate) fn step(&mut self, limit: usize, sample: &Sample, slice: Slice) -> Change {
        self.ahead.rest -= slice.time;
        self.behind.rest -= slice.time;
        if self.slices.len() == MOST_SLICES {
            self.slices.remove(0);
        }
        self.slices.push(slice);
        self.has_met_failures |= slice.succeeded < slice.ended / 2.0;
        self.fresh += 1;
        if self.fresh < FEWEST_SLICES {
            return None;
        }
        if let Some(trial) = &self.trial {
            let (base, tried) = (Reading::of(&trial.base), Reading::of(&self.slices));
            let is_last = tried.slices >= MOST_SLICES.min(10 + 2 * self.failures);
            let (fewer, more) = if self.goes_down { (tried, base) } else { (base, tried) };
            let gain = Gain::between(fewer, more, tried, trial.step, sample);
            if !gain.is_certain && !is_last {
                return None;
            }
            self.noise = base.error.max(tried.error).max(0.8 * self.noise);
            if gain.is_worth_it == self.goes_down {
                let loss = if self.goes_down { gain.size } else { -gain.size };
                return self.abandon(|_| true, (1.0 - (-loss).exp()) * tried.time);
            }
            (self.ahead, self.behind) = (self.ahead.widened(), self.ahead.narrowed());
            (self.trial, self.has_slowed) = (None, false);
        } else if let Some(has_slowed) = change_of_load(&self.slices, sample) {
            *self = Self { has_slowed, goes_down: has_slowed, ..Self::default() };
            return None;
        }
        for _each_way in 0..2 {
            if let Some(change) = self.try_ahead(limit, sample) {
                return Some(change);
            }
            self.turn();
        }
        None
    }

    /// Ends the trial as failed, if there is one and its old limit `fits`. It cost `lost` seconds
    /// of the pool's work.
    pub(crate) fn abandon(&mut self, fits: impl Fn(usize) -> bool, lost: f64) -> Change {
        let trial = self.trial.take_if(|trial| fits(trial.from))?;
        (self.slices, self.fresh) = (trial.base, 0);
        self.failures = (self.failures + 1).min(10);
        if self.ahead.step() > NARROWEST_STEP {
            self.ahead = self.ahead.narrowed();
        } else {
            let least = REST.max(30.0 * Reading::of(&self.slices).task_time());
            // Too few threads cost far more than too many, so the way up never rests for long.
            let most = if self.goes_down { f64::INFINITY } else { 1.6 * least };
            self.ahead.rest = (THRIFT * lost).clamp(least, most);
            self.has_slowed &= !self.goes_down;
        }
        let reason = if self.goes_down { Reason::FewerWereSlower } else { Reason::MoreDidNotPay };
        self.turn();
        Some((trial.from, reason))
    }

    fn turn(&mut self) {
        self.goes_down = !self.goes_down;
        mem::swap(&mut self.ahead, &mut self.behind);
    }

    /// Starts a trial, if there is a reason and room for one.
    fn try_ahead(&mut self, limit: usize, sample: &Sample) -> Change {
        let base = Reading::of(&self.slices);
        // A narrower step would be lost in the noise.
        let step = self.ahead.step().max(3.0 * base.error).min(WIDEST_STEP);
        let (from, to, reason) = if self.goes_down {
            // A load that keeps up with its own pace is not made to wait.
            let is_wanted = self.has_slowed || (base.is_backlogged && sample.has_waiters());
            let from = limit.min(base.busy.ceil() as usize);
            let to = sample.bound(((from as f64 / step.exp()).round() as usize).min(from - 1));
            (is_wanted && to < from).then_some((from, to, Reason::TryFewer))?
        } else {
            let step = if base.is_backlogged { step } else { WIDEST_STEP };
            // A few threads are too few to average out uneven tasks, and cheap to overshoot.
            let may_leap = limit <= 4 && self.noise > 0.15 && !self.has_met_failures;
            let step = if may_leap { 2.0 * WIDEST_STEP } else { step };
            let to = sample
                .bound(((limit as f64 * step.exp()).round() as usize).max(limit.saturating_add(1)));
            (sample.has_waiters() && to > limit).then_some((limit, to, Reason::TryMore))?
        };
        (self.ahead.rest <= 0.0).then(|| {
            let step = (to as f64 / from as f64).ln().abs();
            self.trial = Some(Trial { from: limit, step, base: mem::take(&mut self.slices) });
            self.fresh = 0;
            (to, reason)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::rules::{BACKLOG, slice};

    const NARROWEST: Way = Way { halvings: 2, rest: 0.0 };

    #[test]
    fn a_step_that_is_kept_doubles() {
        assert_eq!(NARROWEST.widened().step(), 2.0 * NARROWEST_STEP);
    }

    #[test]
    fn a_trial_moves_the_limit_by_at_least_one_and_only_while_tasks_wait() {
        for (goes_down, to) in [(true, (1, Reason::TryFewer)), (false, (3, Reason::TryMore))] {
            let trial = |queued| {
                let slices = vec![slice(20, 100, 0.0); 3];
                let mut search =
                    Search { slices, goes_down, ahead: NARROWEST, ..Search::default() };
                search.try_ahead(2, &Sample { queued, ..BACKLOG })
            };
            assert_eq!([5, 0].map(trial), [Some(to), None]);
        }
    }

    #[test]
    fn a_few_threads_with_uneven_tasks_leap_unless_most_of_those_fail() {
        let next_limit = |succeeded| {
            let (mut search, mut slice) =
                (Search { noise: 0.2, ..Search::default() }, slice(20, 100, 0.0));
            slice.succeeded = succeeded;
            (0..FEWEST_SLICES).find_map(|_| Some(search.step(2, &BACKLOG, slice)?.0))
        };
        assert_eq!([60.0, 40.0].map(next_limit), [Some(8), Some(4)]);
    }

    #[test]
    fn slower_tasks_call_for_fewer_threads_until_the_narrowest_step_down_fails() {
        for goes_down in [true, false] {
            let trial =
                Some(Trial { from: 8, step: NARROWEST_STEP, base: vec![slice(20, 100, 0.0); 3] });
            let mut search = Search {
                trial,
                goes_down,
                has_slowed: true,
                ahead: NARROWEST,
                ..Search::default()
            };
            search.abandon(|_| true, 0.0);
            assert_eq!(search.has_slowed, !goes_down);
        }
    }
}
