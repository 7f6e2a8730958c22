//! Turns counts into rates, and says how far those can be trusted.

use crate::sample::Sample;

/// What happened in a stretch of time at one limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Slice {
    pub(crate) time: f64,
    pub(crate) ended: f64,
    pub(crate) succeeded: f64,
    /// Summed over the workers.
    pub(crate) busy_time: f64,
    /// For how long some task waited.
    waiting_time: f64,
    cpu_time: f64,
}

impl Slice {
    pub(crate) fn between(last: &Sample, sample: &Sample) -> Self {
        let time = sample.now.since(last.now).as_secs_f64();
        let cpu_times = sample.cpu_time.zip(last.cpu_time);
        Self {
            time,
            ended: sample.ended.saturating_sub(last.ended) as f64,
            succeeded: sample.succeeded.saturating_sub(last.succeeded) as f64,
            busy_time: time * (sample.busy + last.busy).max(1) as f64 / 2.0,
            waiting_time: if sample.has_waiters() { time } else { 0.0 },
            cpu_time: cpu_times.map_or(0.0, |(now, then)| now.saturating_sub(then).as_secs_f64()),
        }
    }

    pub(crate) fn plus(self, other: &Self) -> Self {
        Self {
            time: self.time + other.time,
            ended: self.ended + other.ended,
            succeeded: self.succeeded + other.succeeded,
            busy_time: self.busy_time + other.busy_time,
            waiting_time: self.waiting_time + other.waiting_time,
            cpu_time: self.cpu_time + other.cpu_time,
        }
    }

    /// How many CPUs the process kept busy, or 0 if the system does not say.
    pub(crate) fn cpus(self) -> f64 {
        self.cpu_time / self.time
    }

    /// What counts as throughput. It is never 0, so that readings have a ratio when all tasks fail.
    fn work(&self) -> f64 {
        self.succeeded.max(self.time.min(0.5))
    }
}

/// The means over some slices at one limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub(crate) slices: usize,
    pub(crate) time: f64,
    pub(crate) ended: f64,
    /// Successes a second.
    pub(crate) rate: f64,
    /// The standard error of `rate`, as a share of it.
    pub(crate) error: f64,
    pub(crate) busy: f64,
    pub(crate) cpus: f64,
    /// Tasks waited nearly all the time, so the limit set the rate, and not their arrival.
    pub(crate) is_backlogged: bool,
}

impl Reading {
    /// Needs two slices or more.
    pub(crate) fn of(slices: &[Slice]) -> Self {
        let sum = slices.iter().fold(Slice::default(), Slice::plus);
        let work: f64 = slices.iter().map(Slice::work).sum();
        let (rate, count) = (work / sum.time, slices.len() as f64);
        let squares: f64 = slices.iter().map(|each| (each.work() - rate * each.time).powi(2)).sum();
        // One slow task spans many slices, so they tell less than as many separate trials would.
        let overlap = (count / 3.0).sqrt();
        Self {
            slices: slices.len(),
            time: sum.time,
            ended: sum.ended,
            rate,
            error: (squares * count / (count - 1.0) * overlap).sqrt() / work,
            busy: sum.busy_time / sum.time,
            cpus: sum.cpus(),
            is_backlogged: sum.waiting_time > 0.75 * sum.time,
        }
    }

    pub(crate) fn success_share(self) -> f64 {
        self.rate * self.time / self.ended
    }

    /// A worker's time for each success, by Little's law.
    pub(crate) fn task_time(self) -> f64 {
        self.busy / self.rate
    }
}
