use super::*;

const HOUR: u64 = 3_600_000_000_000;

/// Books that were opened after an hour, with a lane for each of `shares`.
fn books<const N: usize>(shares: [u32; N]) -> (Fairness, [Account; N]) {
    let (mut fairness, mut accounts) = (Fairness::default(), shares.map(Account::new));
    fairness.begin(Tick(HOUR));
    accounts.iter_mut().for_each(|account| fairness.enter(account));
    (fairness, accounts)
}

#[test]
fn new_books_know_nothing_of_earlier_seats_or_times() {
    let (mut fairness, []) = books([]);
    let era = fairness.take_seat(Side::Plain);
    fairness.begin(Tick(2 * HOUR));
    assert_eq!((fairness.more_plain_seats(), fairness.now.time), (0, 2 * HOUR));
    fairness.free_seat(Side::Plain, era);
    assert_eq!((fairness.more_plain_seats(), fairness.is_time_to_forgive()), (0, false));
}

#[test]
fn free_workers_are_spread_over_both_sides() {
    for (busy, other) in [(Side::Plain, Side::Lanes), (Side::Lanes, Side::Plain)] {
        let (mut fairness, _) = books([1]);
        for side in [busy, busy, other] {
            fairness.take_seat(side);
        }
        assert!(fairness.next_side(0) == other);
    }
}

#[test]
fn debts_are_looked_at_only_when_both_time_and_starts_have_paid_for_that() {
    let (mut fairness, mut accounts) = books([1; 40]);
    let mut is_time_after = |(nanos, starts)| {
        fairness.advance(Tick(fairness.now.time + nanos), false, true);
        (0..starts).for_each(|_| fairness.start(&mut accounts[0]));
        fairness.is_time_to_forgive()
    };
    let steps = [(0, 10), (FORGIVING_INTERVAL, 0), (FORGIVING_INTERVAL, 9), (0, 1)];
    assert_eq!(steps.map(&mut is_time_after), [false, true, false, true]);
}

#[test]
fn a_larger_share_is_overdue_after_fewer_turns_and_owes_less_for_a_running_task() {
    let (mut fairness, [mut large, mut small]) = books([4, 1]);
    fairness.begin_wait(&mut large);
    fairness.advance(Tick(HOUR + LANE_PATIENCE), false, true);
    let is_overdue = [(); 2].map(|()| {
        fairness.start(&mut small);
        fairness.is_overdue(&large, 0)
    });
    assert_eq!(is_overdue, [false, true]);
    large.used = HOUR as f64;
    fairness.forgive(&mut large, 2);
    assert_eq!(large.used, fairness.floor + FORGIVING_INTERVAL as f64 / 2.0);
}
