//! Fair shares of worker time, as plain functions of counts and times. Times are in nanoseconds.
//!
//! **Between the sides.** The entries in no lane get as much time as all lanes together. A side
//! earns credit only while it waits. One that has been kept out for a while is forgiven, and the
//! tasks that it has running no longer count, since they may never end.
//!
//! **Between lanes.** Each has an account of the worker time that it has used, divided by its
//! share, and the lowest goes next. A running task is charged a guess at once, and its true time
//! as that passes. Time counts only while lanes compete, so one that ran alone owes nothing.
//!
//! No account counts as lower than the `floor`, which only rises. New lanes begin there, so
//! idleness banks no credit. Once the workers have looked for new lanes, a first task waits for at
//! most one start, or one grain, of each lane that was there before. The floor follows the lanes
//! that are served, one task behind.
//! So a lane keeps the credit that makes up for another's long task, but none from being passed
//! over for its cap or its priority.
//!
//! A debt is forgiven once its lane has waited both for a while and for a few rounds. Time
//! alone would undo the shares of long tasks, and rounds alone those of unequal ones.

use shiftwork_sync::Tick;

/// What a task is expected to take yet. It spreads free workers over the lanes and the sides.
const GUESS: i64 = 1_000_000;

/// What a start costs. It makes lanes take turns when tasks take no time.
const START: f64 = 1e3;

/// Lanes that differ by less worker time than this may have the same rank. So those with tiny
/// tasks take turns in a row, which is far quicker than sorting them.
const GRAIN: f64 = 32_768.0;

/// How long the entries in no lane are kept out for the sake of the lanes. It is short, since
/// they have nothing to do with each other.
const PLAIN_PATIENCE: u64 = 100_000_000;

/// How long a lane is kept out. Each task that it has running doubles this, so a tenant that
/// hangs gains further workers ever more slowly.
const LANE_PATIENCE: u64 = 300_000_000;

/// How many turns that were its due by its share a lane must also have missed.
const TURNS_TO_MISS: u64 = 2;

/// How often debts are looked at, at most.
const FORGIVING_INTERVAL: u64 = 50_000_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    used: f64,
    used_at_last_start: f64,
    /// In contested time.
    charged_until: u64,
    waits_since: Moment,
    /// Until when a worker may go on in the lane, which is a grain after its last start.
    pub(super) turn_ends_at: Tick,
    share: u32,
    /// Whether it has been forgiven, and goes next.
    is_owed_a_turn: bool,
}

/// A time, and how many tasks of lanes had started by then.
#[derive(Clone, Copy, Default)]
struct Moment {
    time: u64,
    starts: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Side {
    Plain,
    #[default]
    Lanes,
}

#[derive(Clone, Copy, Default)]
struct Seats {
    /// Those that count, which were all taken in this era.
    taken: i64,
    era: u32,
    /// When one was last taken or freed.
    changed_at: u64,
}

#[derive(Default)]
pub(super) struct Fairness {
    now: Moment,
    floor: f64,
    /// For how long lanes have competed.
    contested: u64,
    /// How many lanes there are, and the sum of their shares.
    lanes: u64,
    shares: u64,
    last_forgiving: Moment,
    /// By [`Side`].
    seats: [Seats; 2],
    /// How much more time the entries in no lane have had than the lanes.
    plain_lead: i64,
    last_side: Side,
}

impl Account {
    #[inline]
    pub(super) fn new(share: u32) -> Self {
        Self { share, ..Self::default() }
    }

    /// Lower goes first. A float that is not negative orders as its bits do.
    #[inline]
    pub(super) fn rank(&self, running: usize) -> u64 {
        let guess = running as f64 * GUESS as f64 / f64::from(self.share);
        if self.is_owed_a_turn { 0 } else { self.in_grains(self.used + guess).to_bits() + 1 }
    }

    /// Rounds down to whole grains of this lane's own time.
    #[inline]
    fn in_grains(&self, used: f64) -> f64 {
        let grain = GRAIN / f64::from(self.share);
        (used / grain).floor() * grain
    }
}

impl Seats {
    fn forget(&mut self) {
        (self.taken, self.era) = (0, self.era.wrapping_add(1));
    }
}

/// Whether a lane with that many `running` tasks has waited long enough.
fn is_out_of_patience(waited: u64, running: usize) -> bool {
    waited >> running.min(63) >= LANE_PATIENCE
}

impl Fairness {
    /// Opens new books, for the first lane after a time with none.
    pub(super) fn begin(&mut self, now: Tick) {
        let mut seats = self.seats;
        for side in &mut seats {
            side.forget();
            side.changed_at = now.0;
        }
        let now = Moment { time: now.0, starts: 0 };
        *self = Self { now, last_forgiving: now, seats, ..Self::default() };
    }

    /// Each flag says whether that side has had an entry that lacked only a worker.
    #[inline]
    pub(super) fn advance(&mut self, now: Tick, plain_waits: bool, lanes_wait: bool) {
        let nanos = now.0.saturating_sub(self.now.time);
        self.now.time += nanos;
        if lanes_wait && self.lanes > 1 {
            self.contested += nanos;
        }
        let gain = i64::try_from(nanos).unwrap_or(i64::MAX).saturating_mul(self.more_plain_seats());
        let least = if plain_waits { i64::MIN } else { self.plain_lead.min(0) };
        let most = if lanes_wait { i64::MAX } else { self.plain_lead.max(0) };
        self.plain_lead = self.plain_lead.saturating_add(gain).clamp(least, most);
    }

    #[inline]
    fn more_plain_seats(&self) -> i64 {
        self.seats[Side::Plain as usize].taken - self.seats[Side::Lanes as usize].taken
    }

    /// Returns the era of the seat.
    #[inline]
    pub(super) fn take_seat(&mut self, side: Side) -> u32 {
        let seats = &mut self.seats[side as usize];
        (seats.taken, seats.changed_at, self.last_side) = (seats.taken + 1, self.now.time, side);
        seats.era
    }

    #[inline]
    pub(super) fn free_seat(&mut self, side: Side, era: u32) {
        let seats = &mut self.seats[side as usize];
        seats.taken -= i64::from(era == seats.era);
        seats.changed_at = self.now.time;
    }

    /// Which side goes next, when both could. The lane that would go has that many tasks `running`.
    pub(super) fn next_side(&mut self, running: usize) -> Side {
        let [plain, lanes] = &mut self.seats;
        if self.now.time - plain.changed_at >= PLAIN_PATIENCE {
            plain.forget();
            self.plain_lead = self.plain_lead.min(0);
        }
        if is_out_of_patience(self.now.time - lanes.changed_at, running) {
            lanes.forget();
            self.plain_lead = self.plain_lead.max(0);
        }
        match self.plain_lead.saturating_add(self.more_plain_seats() * GUESS) {
            ..0 => Side::Plain,
            0 if self.last_side == Side::Lanes => Side::Plain,
            _ => Side::Lanes,
        }
    }

    /// Charges a lane for the `running` tasks that it has had since it was last charged. Says
    /// whether any time has passed.
    #[inline]
    pub(super) fn charge(&self, account: &mut Account, running: usize) -> bool {
        let nanos = self.contested - account.charged_until;
        if running > 0 {
            account.used += nanos as f64 * running as f64 / f64::from(account.share);
        }
        account.charged_until = self.contested;
        nanos > 0
    }

    /// A lane gets its first entry.
    #[inline]
    pub(super) fn enter(&mut self, account: &mut Account) {
        (account.used, account.used_at_last_start) = (self.floor, self.floor);
        self.lanes += 1;
        self.shares += u64::from(account.share);
    }

    /// A task of the lane starts.
    #[inline]
    pub(super) fn start(&mut self, account: &mut Account) {
        self.now.starts += 1;
        self.floor = self.floor.max(account.in_grains(account.used_at_last_start));
        account.used_at_last_start = account.used.max(self.floor);
        account.used = account.used_at_last_start + START / f64::from(account.share);
        account.is_owed_a_turn = false;
        account.turn_ends_at = Tick(self.now.time.saturating_add(GRAIN as u64));
    }

    /// A lane's last entry has gone, and its account is forgotten. The floor takes over its
    /// part of the last task, or a stream of new keys would stay ahead of every older lane.
    #[inline]
    pub(super) fn leave(&mut self, account: &Account) {
        let nanos = (account.used - account.used_at_last_start) * f64::from(account.share);
        self.floor += nanos / self.shares as f64;
        self.lanes -= 1;
        self.shares -= u64::from(account.share);
    }

    #[inline]
    pub(super) fn begin_wait(&self, account: &mut Account) {
        account.waits_since = self.now;
    }

    /// Whether to look at every lane's debt now. The starts since the last look pay for that.
    #[inline]
    pub(super) fn is_time_to_forgive(&mut self) -> bool {
        let is_time = self.now.time - self.last_forgiving.time >= FORGIVING_INTERVAL
            && 4 * (self.now.starts - self.last_forgiving.starts) >= self.lanes;
        if is_time {
            self.last_forgiving = self.now;
        }
        is_time
    }

    pub(super) fn is_overdue(&self, account: &Account, running: usize) -> bool {
        let Moment { time, starts } = account.waits_since;
        is_out_of_patience(self.now.time - time, running)
            && self.now.starts - starts >= TURNS_TO_MISS * self.shares / u64::from(account.share)
    }

    /// Clears the debt of a lane that has been charged. A little stays for each task that is still
    /// `running`, so that a lane that hangs gets its one turn and no more.
    pub(super) fn forgive(&self, account: &mut Account, running: usize) {
        let owed = running as f64 * FORGIVING_INTERVAL as f64 / f64::from(account.share);
        account.used = account.used.min(self.floor + owed);
        account.used_at_last_start = account.used_at_last_start.min(self.floor);
        account.is_owed_a_turn = true;
    }

    /// Changes the share of a lane that has been charged. What it owes stays the same time.
    pub(super) fn set_share(&mut self, account: &mut Account, share: u32) {
        let scale = f64::from(account.share) / f64::from(share);
        for used in [&mut account.used, &mut account.used_at_last_start] {
            *used = self.floor + (*used - self.floor).max(0.0) * scale;
        }
        self.shares = self.shares + u64::from(share) - u64::from(account.share);
        account.share = share;
    }

    pub(super) fn check<'a>(&self, accounts: impl Iterator<Item = &'a Account>) {
        let add = |(lanes, shares), it: &Account| (lanes + 1, shares + u64::from(it.share));
        assert_eq!(accounts.fold((0, 0), add), (self.lanes, self.shares));
        assert!(self.seats.iter().all(|side| side.taken >= 0));
    }
}

#[cfg(test)]
mod tests;
