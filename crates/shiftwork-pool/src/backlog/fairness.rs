//! Fair shares of worker time, as plain functions of counts and times.
//!
//! Each lane has an account of the worker time that it has used, divided by its
//! share. The lane with the lowest goes next. A running task is charged a guess at
//! once, and its true time as that passes, so nothing is left to correct at its end.
//! Time counts only while lanes compete, so a lane that ran alone owes nothing.
//!
//! No account counts as lower than the `floor`, which only rises. New lanes begin
//! there, so idleness banks no credit, and their first task waits for at most one
//! start, or one grain, of each lane that was there before. The floor follows the lanes that are
//! served, one task behind. So a lane keeps the credit that it needs to make up for
//! another's long task, but none from being passed over for its cap or its priority.
//! Checked by the model in `lanes/tests.rs`.

use shiftwork_sync::Tick;

/// What a task is expected to take yet, in nanoseconds. It spreads free workers over the lanes.
const GUESS: f64 = 1e6;

/// What a start costs, in nanoseconds. It makes lanes take turns when tasks take no time.
const START: f64 = 1e3;

/// Lanes that differ by less worker time than this, in nanoseconds, may have the same rank.
/// So those with tiny tasks take turns in a row, which is far quicker than sorting them.
const GRAIN: f64 = 32_768.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Account {
    used: f64,
    used_at_last_start: f64,
    /// In contested time.
    charged_until: u64,
    pub(super) share: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fairness {
    floor: f64,
    now: Tick,
    /// For how many nanoseconds lanes have competed.
    contested: u64,
    /// The lanes that have a task queued or running, and their shares.
    lanes: usize,
    shares: u64,
}

impl Account {
    pub(super) fn new(share: u32) -> Self {
        Self { share, ..Self::default() }
    }

    /// Lower goes first. A float that is not negative orders as its bits do.
    #[inline]
    pub(super) fn rank(&self, running: usize) -> u64 {
        self.in_grains(self.used + running as f64 * GUESS / f64::from(self.share)).to_bits()
    }

    /// Rounds down to whole grains of this lane's own time.
    #[inline]
    fn in_grains(&self, used: f64) -> f64 {
        let grain = GRAIN / f64::from(self.share);
        (used / grain).floor() * grain
    }
}

impl Fairness {
    /// `has_waited` says whether a task that could start has had no worker since the last call.
    #[inline]
    pub(super) fn advance(&mut self, now: Tick, has_waited: bool) {
        if now > self.now {
            self.contested += if has_waited && self.lanes > 1 { now.0 - self.now.0 } else { 0 };
            self.now = now;
        }
    }

    #[inline]
    pub(super) fn is_charged(&self, account: &Account) -> bool {
        account.charged_until == self.contested
    }

    /// Charges a lane for the `running` tasks that it has had since it was last charged.
    #[inline]
    pub(super) fn charge(&self, account: &mut Account, running: usize) {
        let nanos = self.contested - account.charged_until;
        if running > 0 {
            account.used += nanos as f64 * running as f64 / f64::from(account.share);
        }
        account.charged_until = self.contested;
    }

    /// A lane that had no task gets one.
    #[inline]
    pub(super) fn enter(&mut self, account: &mut Account) {
        (account.used, account.used_at_last_start) = (self.floor, self.floor);
        self.lanes += 1;
        self.shares += u64::from(account.share);
    }

    /// A task of the lane starts.
    #[inline]
    pub(super) fn start(&mut self, account: &mut Account) {
        self.floor = self.floor.max(account.in_grains(account.used_at_last_start));
        account.used_at_last_start = account.used.max(self.floor);
        account.used = account.used_at_last_start + START / f64::from(account.share);
    }

    /// A lane's last task has gone, and its account is forgotten. The floor takes over its
    /// part of that task, or a stream of new keys would stay ahead of every older lane.
    #[inline]
    pub(super) fn leave(&mut self, account: &Account) {
        let nanos = (account.used - account.used_at_last_start) * f64::from(account.share);
        self.floor += nanos / self.shares as f64;
        self.lanes -= 1;
        self.shares -= u64::from(account.share);
    }

    /// Changes the share of a lane that has been charged. What it owes stays the same time.
    pub(super) fn set_share(&mut self, account: &mut Account, share: u32, has_tasks: bool) {
        let scale = f64::from(account.share) / f64::from(share);
        for used in [&mut account.used, &mut account.used_at_last_start] {
            *used = self.floor + (*used - self.floor).max(0.0) * scale;
        }
        if has_tasks {
            self.shares = self.shares + u64::from(share) - u64::from(account.share);
        }
        account.share = share;
    }
}
