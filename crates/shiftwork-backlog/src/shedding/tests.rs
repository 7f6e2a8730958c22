use super::*;

const NANO: Duration = Duration::from_nanos(1);
const LONG: Duration = Duration::from_secs(3600);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn at(millis: u64) -> Tick {
    Tick::ZERO.after(ms(millis))
}

/// The default rule, after tasks left at these times with these waits.
fn after(departures: &[(u64, Duration)]) -> Shedder {
    let mut shedder = Shedder::new(ms(5), ms(100));
    departures.iter().for_each(|&(now, wait)| shedder.observe(wait, at(now)));
    shedder
}

#[test]
fn nothing_is_shed_until_waits_have_been_long_for_a_whole_interval() {
    assert!(!after(&[]).sheds(LONG, at(5000)));
    let shedder = after(&[(1000, ms(5) + NANO), (1050, LONG)]);
    assert!(!shedder.sheds(LONG, Tick(at(1100).0 - 1)));
    assert!(shedder.sheds(LONG, at(1100)));
}

#[test]
fn under_overload_only_waits_above_twice_the_target_are_shed() {
    let shedder = after(&[(0, LONG), (500, LONG)]);
    assert!(!shedder.sheds(ms(10), at(500)));
    assert!(shedder.sheds(ms(10) + NANO, at(500)));
}

#[test]
fn one_wait_within_the_target_starts_the_interval_anew() {
    let shedder = after(&[(0, LONG), (500, ms(5)), (510, LONG)]);
    assert!(!shedder.sheds(LONG, at(609)));
    assert!(shedder.sheds(LONG, at(610)));
}

#[test]
fn an_empty_queue_ends_the_overload() {
    let mut shedder = after(&[(0, LONG), (500, LONG)]);
    // The head was there at the last departure, or came just after it.
    assert!(shedder.sheds(ms(200), at(700)));
    assert!(!shedder.sheds(ms(200) - NANO, at(700)));

    shedder.observe(ms(199), at(700));
    assert!(!shedder.sheds(LONG, at(799)));
    assert!(shedder.sheds(LONG, at(800)));
}

#[test]
fn each_setting_moves_its_own_threshold() {
    let mut shedder = Shedder::new(ms(30), ms(7));
    shedder.observe(ms(31), at(0));
    let cases = [(61, 6), (60, 7), (61, 7)];
    assert_eq!(cases.map(|(wait, now)| shedder.sheds(ms(wait), at(now))), [false, false, true]);
}

#[test]
fn a_setting_too_large_means_never() {
    for (target, interval) in [(Duration::MAX, ms(100)), (ms(5), Duration::MAX)] {
        let mut shedder = Shedder::new(target, interval);
        shedder.observe(LONG, Tick::ZERO);
        assert!(!shedder.sheds(LONG, Tick::ZERO.after(LONG)));
    }
}
