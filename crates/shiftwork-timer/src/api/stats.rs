//! What a timer counts.

use shiftwork_task::Percentiles;

/// A timer's counts at one moment.
///
/// They always add up: `scheduled == pending + spent + cancelled + abandoned`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TimerStats {
    /// Tasks that have a run to come. A repeating task counts during its runs too.
    pub pending: usize,
    /// Runs in progress.
    pub active: usize,
    /// Tasks accepted.
    pub scheduled: u64,
    /// Tasks that were refused.
    pub rejected: u64,
    /// Tasks that have no run left: one-shots that started, and repeating tasks that
    /// stopped by themselves or after a panic.
    pub spent: u64,
    /// Tasks cancelled.
    pub cancelled: u64,
    /// Tasks that a shutdown ended or handed back, or that the executor will never take.
    pub abandoned: u64,
    /// Runs started.
    pub fired: u64,
    /// Runs that panicked.
    pub panicked: u64,
    /// Runs that returned after a call to [`mark_failed`](crate::mark_failed).
    pub failed: u64,
    /// Ticks of a fixed rate or a wall schedule that came due while an earlier one had not started.
    pub missed: u64,
    /// How often a due run had to wait in the executor's line, or was refused or dropped by it.
    pub deferred: u64,
    /// From deadline to start, with [`timings`](crate::TimerBuilder::timings) on.
    pub lateness: Option<Percentiles>,
}
