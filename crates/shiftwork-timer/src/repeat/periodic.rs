//! When a periodic task runs next: plain functions of time.

use std::time::Duration;

use shiftwork_sync::Tick;

/// The rhythm of a task given to [`schedule_periodic`](crate::Scheduler::schedule_periodic).
///
/// ```
/// use std::time::Duration;
/// use shiftwork_timer::{AfterPanic, MissedTicks, Periodic};
///
/// let every_second = Periodic::fixed_rate(Duration::from_secs(1))
///     .first_delay(Duration::ZERO)
///     .missed_ticks(MissedTicks::Skip)
///     .after_panic(AfterPanic::Stop);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Periodic {
    pub(crate) first_delay: Duration,
    pub(crate) period: Duration,
    pub(crate) after_panic: AfterPanic,
    pub(crate) is_fixed_rate: bool,
    missed_ticks: MissedTicks,
}

/// What a fixed-rate task does when it has fallen a whole period behind.
///
/// The examples have ticks at 10, 20, 30 and so on, and a stall from 5 to 35.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MissedTicks {
    /// Makes up every tick, as Java does: runs at 35, 35, 35, 40, 50.
    #[default]
    Burst,
    /// Runs once, and goes on with the next tick of the old rhythm: 35, 40, 50.
    Skip,
    /// Runs once, and starts the rhythm anew from there: 35, 45, 55.
    Delay,
}

/// What becomes of a periodic task after one of its runs panics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AfterPanic {
    /// It keeps its rhythm. The panic goes to [`on_panic`](crate::TimerBuilder::on_panic).
    #[default]
    Continue,
    /// It ends. The panic goes to its handle, or to `on_panic` if that is dropped.
    Stop,
}

impl Periodic {
    /// Each run is due `period` after the previous one was due.
    pub const fn fixed_rate(period: Duration) -> Self {
        Self { is_fixed_rate: true, ..Self::fixed_delay(period) }
    }

    /// Each run is due `delay` after the previous one ended.
    pub const fn fixed_delay(delay: Duration) -> Self {
        Self {
            first_delay: delay,
            period: delay,
            after_panic: AfterPanic::Continue,
            is_fixed_rate: false,
            missed_ticks: MissedTicks::Burst,
        }
    }

    /// The delay before the first run. The default is one period.
    pub const fn first_delay(self, first_delay: Duration) -> Self {
        Self { first_delay, ..self }
    }

    /// What to do about missed ticks. A fixed-delay task never misses one.
    pub const fn missed_ticks(self, missed_ticks: MissedTicks) -> Self {
        Self { missed_ticks, ..self }
    }

    /// Whether to go on after a panic.
    pub const fn after_panic(self, after_panic: AfterPanic) -> Self {
        Self { after_panic, ..self }
    }

    /// How many later ticks are already due when a run starts `lateness` late.
    pub(crate) fn ticks_behind(&self, lateness: Duration) -> u64 {
        let ticks = lateness.as_nanos().checked_div(self.period.as_nanos());
        // Lateness fits 64 bits of nanoseconds.
        ticks.filter(|_| self.is_fixed_rate).map_or(0, |ticks| ticks as u64)
    }

    /// The share of `behind` to count now. A burst sees the rest again on its next runs.
    pub(crate) fn newly_missed(&self, behind: u64) -> u64 {
        if self.missed_ticks == MissedTicks::Burst { behind.min(1) } else { behind }
    }

    pub(crate) fn next_due(&self, due: Tick, started: Tick, ended: Tick) -> Tick {
        let behind = self.ticks_behind(started.since(due));
        let from = match self.missed_ticks {
            _ if !self.is_fixed_rate => ended,
            MissedTicks::Skip => Tick(due.0 + behind * Tick::ZERO.after(self.period).0),
            MissedTicks::Delay if behind > 0 => started,
            MissedTicks::Burst | MissedTicks::Delay => due,
        };
        from.after(self.period)
    }
}
