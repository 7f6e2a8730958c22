//! What the watch looks at again and again, for as long as the pool has work.
//!
//! A worker takes its first task after a rest under both locks, and that sets each round
//! going. A round that finds the pool at rest stops. So a task costs them nothing.

use std::time::Duration;

use shiftwork_sync::Tick;

use super::errand::Errand;
use super::{Config, Locked};
use crate::cpu_time;
use crate::observe::Observers;
use crate::sizer::{Sample, Sizer};

/// How often the gauge of the oldest queued task is renewed.
const GAUGE_INTERVAL: Duration = Duration::from_secs(1);

/// How often an adaptive pool tries again to start a thread. In a stall, nobody else would.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Each time is `Tick::NEVER` while that round is stopped.
pub(super) struct Rounds {
    sizing: Option<Sizing>,
    slow_tasks: Option<Round>,
    age_gauge: Option<Round>,
    /// Whether a task has found no room since the last sample.
    pub(super) lacked_room: bool,
}

struct Sizing {
    sizer: Sizer,
    cpus: usize,
    due: Tick,
    next_retry: Tick,
}

struct Round {
    interval: Duration,
    due: Tick,
}

impl Rounds {
    /// `None` if the pool needs no round at all.
    pub(super) fn new(config: &Config, core: usize, observers: &Observers) -> Option<Box<Self>> {
        let round = |interval| Round { interval, due: Tick::NEVER };
        let sizing = |cpus| Sizing {
            sizer: Sizer::new(core),
            cpus,
            due: Tick::NEVER,
            next_retry: Tick::ZERO,
        };
        let rounds = Self {
            sizing: config.adapts_to_cpus.map(sizing),
            slow_tasks: observers.slow_task_limit().map(round),
            age_gauge: (config.times_tasks && observers.is_metered())
                .then(|| round(GAUGE_INTERVAL)),
            lacked_room: false,
        };
        let is_needed = rounds.times().next().is_some();
        is_needed.then(|| Box::new(rounds))
    }

    fn times(&self) -> impl Iterator<Item = Tick> {
        let others = self.slow_tasks.iter().chain(&self.age_gauge).map(|round| round.due);
        self.sizing.iter().map(|sizing| sizing.due).chain(others)
    }

    pub(super) fn next_due(&self) -> Tick {
        self.times().min().unwrap_or(Tick::NEVER)
    }
}

impl Locked<'_> {
    /// Sets the rounds going that are stopped, if the pool has work.
    pub(super) fn start_rounds(&mut self) {
        if self.load().has_no_work() {
            return;
        }
        let Some(rounds) = &mut self.state.rounds else { return };
        for round in rounds.slow_tasks.iter_mut().chain(&mut rounds.age_gauge) {
            if round.due == Tick::NEVER {
                round.due = self.now.get().after(round.interval);
            }
        }
        if rounds.sizing.as_ref().is_some_and(|sizing| sizing.due == Tick::NEVER) {
            self.take_sample();
        }
    }

    pub(super) fn make_due_rounds(&mut self) {
        let (now, has_work) = (self.now.get(), !self.load().has_no_work());
        let Some(rounds) = &mut self.state.rounds else { return };
        if let Some(round) = rounds.slow_tasks.as_mut().filter(|round| round.due <= now) {
            let (slow, next) = self.engine.observers.take_slow_tasks(now);
            // A task that starts from now on is not slow before then.
            round.due = next.min(if has_work { now.after(round.interval) } else { Tick::NEVER });
            self.errands.extend(slow.into_iter().map(Errand::ReportSlowTask));
        }
        let sizing_is_due = rounds.sizing.as_ref().is_some_and(|sizing| sizing.due <= now);
        if let Some(round) = rounds.age_gauge.as_mut().filter(|round| round.due <= now) {
            round.due = if has_work { now.after(round.interval) } else { Tick::NEVER };
            let age = self.oldest_queued();
            self.errands.push(Errand::GaugeAge(age));
        }
        if sizing_is_due {
            self.take_sample();
        }
    }

    /// Lets the sizer, if there is one, see the pool and set its limit.
    pub(super) fn take_sample(&mut self) {
        let (load, state) = (self.load(), &mut *self.state);
        let Some(Rounds { sizing: Some(sizing), lacked_room, .. }) = state.rounds.as_deref_mut()
        else {
            return;
        };
        let (now, from) = (self.now.get(), sizing.sizer.limit());
        let is_real_time = !self.engine.config.clock.is_manual();
        let decision = sizing.sizer.decide(Sample {
            now,
            resumed: sizing.due == Tick::NEVER,
            ended: self.front.endings.runs(),
            queued: load.unserved(),
            lacked_room: std::mem::take(lacked_room)
                || self.front.outbox.sorted.has_waiter_that_could_start(),
            busy: load.active(),
            threads: load.threads,
            core: state.limits.core,
            max: state.limits.max,
            cpu_time: is_real_time.then(cpu_time::of_process).flatten(),
            cpus: sizing.cpus,
        });
        sizing.due = if load.has_no_work() { Tick::NEVER } else { decision.next_sample };
        state.limits.limit = decision.limit;
        if decision.reason.is_some() || now >= sizing.next_retry {
            state.starts.last_has_failed = false;
            sizing.next_retry = now.after(RETRY_INTERVAL);
        }
        if let Some(reason) = decision.reason {
            self.errands.push(Errand::ReportLimit { from, to: decision.limit, reason });
        }
    }
}
