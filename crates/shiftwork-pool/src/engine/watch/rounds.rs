//! What the watch looks at again and again, for as long as the pool has work.
//!
//! A worker takes its first task after a rest under both locks, and that sets each round
//! going. The rounds stop when the pool is at rest. So a task costs them nothing.

use std::time::Duration;

use shiftwork_sizer::{Sample, Sizer};
use shiftwork_sync::Tick;
use shiftwork_sync::tally::Relaxed;

use crate::engine::errand::Errand;
use crate::engine::{Config, Locked};
use crate::observe::{Notice, Observers, cpu};

const METRICS_INTERVAL: Duration = Duration::from_millis(250);

/// However low the limit for slow tasks, the watch sleeps this long between its looks for them.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// How often an adaptive pool tries again to start a thread. In a stall, nobody else would.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Each time is `Tick::NEVER` while that round is stopped.
#[derive(Default)]
pub(crate) struct Rounds {
    sizing: Option<Sizing>,
    slow_tasks: Option<Round>,
    metrics: Option<Round>,
    /// Whether a task has found no room since the last sample.
    pub(crate) lacked_room: bool,
}

struct Sizing {
    sizer: Sizer,
    samples: usize,
    due: Tick,
    next_retry: Tick,
}

struct Round {
    interval: Duration,
    due: Tick,
}

impl Round {
    fn every(interval: Duration) -> Self {
        Self { interval: interval.max(SHORTEST_INTERVAL), due: Tick::NEVER }
    }
}

impl Rounds {
    /// `None` if the pool needs no round so far.
    pub(crate) fn new(config: &Config, core: usize, observers: &Observers) -> Option<Box<Self>> {
        let sizing = config.is_adaptive.then(|| Sizing {
            sizer: Sizer::new(core),
            samples: 0,
            due: Tick::NEVER,
            next_retry: Tick::ZERO,
        });
        let slow_tasks = observers.slow_task_limit.map(Round::every);
        let is_needed = sizing.is_some() || slow_tasks.is_some();
        is_needed.then(|| Box::new(Self { sizing, slow_tasks, ..Self::default() }))
    }

    pub(crate) fn next_due(&self) -> Tick {
        let others = self.slow_tasks.iter().chain(&self.metrics).map(|round| round.due);
        self.sizing.iter().map(|sizing| sizing.due).chain(others).min().unwrap_or(Tick::NEVER)
    }
}

impl Locked<'_> {
    pub(crate) fn add_metrics_round(&mut self) {
        self.state.rounds.get_or_insert_default().metrics = Some(Round::every(METRICS_INTERVAL));
    }

    pub(crate) fn will_watch_send_metrics(&self) -> bool {
        let round = self.state.rounds.as_ref().and_then(|rounds| rounds.metrics.as_ref());
        round.is_some_and(|round| round.due != Tick::NEVER)
            && !self.state.is_closed
            && !self.engine.lacks_watch.load(Relaxed)
    }

    /// Whether any task has yet to end, be it on a worker or on its submitter.
    fn has_unfinished_tasks(&self) -> bool {
        !self.load().has_no_work() || self.unfinished() > 0
    }

    /// Sets the rounds going that are stopped, if the pool has work.
    pub(crate) fn start_rounds(&mut self) {
        let (are_workers_idle, has_tasks) =
            (self.load().has_no_work(), self.has_unfinished_tasks());
        let keep_alive = self.state.limits.keep_alive;
        let Some(rounds) = &mut self.state.rounds else { return };
        if !has_tasks {
            // The other rounds stop at their next turn. This one's may be hours away.
            if let Some(round) = rounds.slow_tasks.as_mut().filter(|it| it.due != Tick::NEVER) {
                round.due = Tick::NEVER;
                self.let_watch_retire();
            }
            return;
        }
        for round in rounds.slow_tasks.iter_mut().chain(&mut rounds.metrics) {
            if round.due == Tick::NEVER {
                round.due = self.now.get().after(round.interval);
            }
            if are_workers_idle {
                // A task on its submitter ends without settling, so the watch must look for itself.
                round.due = round.due.min(self.now.get().after(keep_alive.max(RETRY_INTERVAL)));
            }
        }
        if !are_workers_idle && rounds.sizing.as_ref().is_some_and(|it| it.due == Tick::NEVER) {
            self.take_sample();
        }
    }

    /// Settling follows, which has each round go on or stop.
    pub(crate) fn make_due_rounds(&mut self) {
        let now = self.now.get();
        let Some(rounds) = &mut self.state.rounds else { return };
        if let Some(round) = rounds.slow_tasks.as_mut().filter(|round| round.due <= now) {
            let (slow, next) = self.engine.observers.take_slow_tasks(now);
            // A task that starts from now on is not slow before the interval is over.
            round.due = next.clamp(now.after(SHORTEST_INTERVAL), now.after(round.interval));
            self.errands.extend(slow.into_iter().map(Notice::SlowTask).map(Errand::Tell));
        }
        let is_sizing_due = rounds.sizing.as_ref().is_some_and(|sizing| sizing.due <= now);
        let metrics = rounds.metrics.as_mut().filter(|round| round.due <= now);
        let are_metrics_due = metrics.map(|round| round.due = Tick::NEVER).is_some();
        if is_sizing_due {
            self.take_sample();
        }
        if are_metrics_due {
            self.send_metrics();
        }
    }

    /// Lets the sizer, if there is one, see the pool and set its limit.
    pub(crate) fn take_sample(&mut self) {
        let (load, counts, endings) = (self.load(), self.counts(), *self.endings());
        let state = &mut *self.state;
        let Some(Rounds { sizing: Some(sizing), lacked_room, .. }) = state.rounds.as_deref_mut()
        else {
            return;
        };
        let (now, from) = (self.now.get(), sizing.sizer.limit());
        let is_real_time = !self.engine.config.clock.is_manual();
        sizing.samples = sizing.samples.wrapping_add(1);
        let count_computing = || self.engine.observers.computing_workers(sizing.samples);
        let computing = sizing.sizer.suspects_stall().then(count_computing).flatten();
        let decision = sizing.sizer.decide(Sample {
            now,
            resumed: sizing.due == Tick::NEVER,
            ended: endings.runs(),
            succeeded: endings.successes(),
            queued: load.unserved(),
            lacked_room: std::mem::take(lacked_room) || counts.waiting_for_worker > 0,
            busy: load.active(),
            threads: load.threads,
            core: state.limits.core,
            max: state.limits.max,
            cpu_time: is_real_time.then(cpu::time_of_process).flatten(),
            computing,
            cpus: self.engine.config.cpus,
        });
        sizing.due = if load.has_no_work() { Tick::NEVER } else { decision.next_sample };
        state.limits.limit = decision.limit;
        if decision.reason.is_some() || now >= sizing.next_retry {
            state.starts.last_has_failed = false;
            sizing.next_retry = now.after(RETRY_INTERVAL);
        }
        if let Some(reason) = decision.reason {
            let notice = Notice::LimitChanged { from, to: decision.limit, reason };
            self.errands.push(Errand::Tell(notice));
        }
    }
}
