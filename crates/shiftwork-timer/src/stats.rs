//! What a timer counts.

use shiftwork_task::Percentiles;

/// A timer's counts at one moment.
///
/// They always add up: `scheduled == pending + completed + cancelled + discarded`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimerStats {
    /// Tasks that have a run to come. A repeating task counts during its runs too.
    pub pending: usize,
    /// Runs in progress.
    pub running: usize,
    /// Tasks accepted.
    pub scheduled: u64,
    /// Tasks not accepted.
    pub refused: u64,
    /// One-shots that started, and repeating tasks that stopped by themselves or after a panic.
    pub completed: u64,
    /// Tasks cancelled.
    pub cancelled: u64,
    /// Tasks dropped or handed back, because the timer or its executor shut down.
    pub discarded: u64,
    /// Runs started.
    pub fired: u64,
    /// Runs that panicked.
    pub panicked: u64,
    /// Fixed-rate ticks that came due while an earlier tick had not started.
    pub missed: u64,
    /// How often the executor refused a due run, or dropped it, so that it had to be offered again.
    pub deferred: u64,
    /// From deadline to start. It needs [`timings`](crate::TimerBuilder::timings).
    pub lateness: Percentiles,
}
