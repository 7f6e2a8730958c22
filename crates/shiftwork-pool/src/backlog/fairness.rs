//! Fair shares of worker time, as plain functions of counts and times.
//!
//! Each lane has an account of the worker time that it has used, divided by its
//! share. The lane with the lowest goes next. A running task is charged a guess at
//! once, and its true time as that passes, so nothing is left to correct at its end.
//!
//! `par` is what a lane would have used by now if it had always got its share. A lane
//! with no task queued is raised to it, so that idleness banks no credit. A lane that
//! runs alone moves `par` as fast as its own account, and so owes nothing.

use shiftwork_sync::Tick;

/// What a task is expected to take yet, in nanoseconds. It spreads free workers over the lanes.
const GUESS: f64 = 1e6;

/// What a start costs, in nanoseconds. It makes lanes take turns when tasks take no time.
const START: f64 = 1e3;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Account {
    used: f64,
    charged_until: Tick,
    pub(super) share: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fairness {
    par: f64,
    now: Tick,
    /// The running tasks of all lanes.
    pub(super) running: usize,
    /// The shares of the lanes that have a task queued or running.
    pub(super) shares: u64,
}

impl Account {
    pub(super) fn new(share: u32) -> Self {
        Self { share, ..Self::default() }
    }

    /// Lower goes first. A float that is not negative orders as its bits do.
    pub(super) fn rank(&self, running: usize) -> u64 {
        (self.used + running as f64 * GUESS / f64::from(self.share)).to_bits()
    }
}

impl Fairness {
    pub(super) fn advance(&mut self, now: Tick) {
        if now > self.now {
            self.spend((now.0 - self.now.0) as f64 * self.running as f64);
            self.now = now;
        }
    }

    fn spend(&mut self, nanos: f64) {
        self.par += nanos / self.shares.max(1) as f64;
    }

    pub(super) fn is_charged(&self, account: &Account) -> bool {
        account.charged_until == self.now
    }

    /// Charges a lane for the `running` tasks that it has had since it was last charged.
    pub(super) fn charge(&self, account: &mut Account, running: usize) {
        let nanos = (self.now.0 - account.charged_until.0) as f64;
        account.used += nanos * running as f64 / f64::from(account.share);
        account.charged_until = self.now;
    }

    /// A lane that had no task queued gets one. It wins a tie with those that have been served.
    pub(super) fn join(&self, account: &mut Account) {
        account.used = account.used.max(self.par - START / 2.0);
    }

    /// A task of the lane starts. A lane that gets more than its share, because others
    /// cannot use theirs, pulls `par` along, or it would owe the next lane to come.
    pub(super) fn start(&mut self, account: &mut Account) {
        self.par = self.par.max(account.used);
        self.spend(START);
        account.used += START / f64::from(account.share);
    }
}
