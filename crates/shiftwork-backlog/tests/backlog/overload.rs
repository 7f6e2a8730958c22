//! Which entries are shed, and when.

use std::sync::Arc;

use shiftwork_backlog::*;
use shiftwork_sync::Tick;

use crate::rig::*;

fn timed(terms: Terms) -> Terms {
    Terms { submitted_at: Some(Tick::ZERO), ..terms }
}

/// The number of the entry that a newcomer with no room has shed, at that time.
fn shed_at(rig: &mut Rig, millis: u64, newcomer: Option<&Arc<Lane>>) -> Option<usize> {
    rig.now = Tick(millis * MILLI);
    let removed = rig.change(|it| it.remove_shed(newcomer.map(Arc::as_ref)));
    removed.map(|it| number_of(&it.entry.work))
}

/// Has a worker take an entry at 10 ms, and end it at 200. Returns what it takes then.
fn after_a_long_run(rig: &mut Rig) -> Vec<(usize, bool)> {
    let mut taken = Taken::default();
    rig.now = Tick(10 * MILLI);
    rig.change(|backlog| backlog.pop(&mut taken));
    rig.now = Tick(200 * MILLI);
    rig.drain()
}

#[test]
fn a_queue_that_stands_loses_its_stale_entries_and_no_other() {
    let mut rig = Rig::busy(shedding(NONE));
    for (number, millis, is_never_shed) in
        [(0, 0, false), (1, 0, true), (2, 0, false), (3, 195, false)]
    {
        let submitted_at = Some(Tick(millis * MILLI));
        rig.add(number, Terms { submitted_at, is_never_shed, ..Terms::default() });
    }
    assert_eq!(after_a_long_run(&mut rig), [(1, false), (2, true), (3, false)]);
}

#[test]
fn the_least_urgent_are_shed_first_and_others_still_have_turns() {
    let mut rig = Rig::busy(Settings { has_priorities: true, ..shedding(NONE) });
    (0..100).for_each(|number| _ = rig.add(number, timed(Terms::default())));
    (100..103).for_each(|number| _ = rig.add(number, timed(Terms::plain(1))));
    let taken = after_a_long_run(&mut rig);
    let shed = |numbers: std::ops::Range<usize>| numbers.map(|number| (number, true));
    let expected = shed(0..64).chain([(101, false)]).chain(shed(64..100)).chain(shed(102..103));
    assert_eq!(taken, Vec::from_iter(expected));
}

#[test]
fn a_newcomer_sheds_only_if_there_is_no_room() {
    for (capacity, shed) in [(2, Some(1)), (3, None)] {
        let mut rig = Rig::busy(shedding(capacity));
        rig.add(0, Terms { is_never_shed: true, ..timed(Terms::default()) });
        rig.add(1, timed(Terms::default()));
        assert_eq!(
            [10, 109, 110].map(|millis| shed_at(&mut rig, millis, None)),
            [None, None, shed]
        );
    }
}

#[test]
fn a_newcomer_sheds_from_its_own_lane_if_that_is_full_and_else_from_the_longest() {
    let [full, long, new] = [1, 9, 9].map(|bound| lane(NONE, bound));
    for (newcomer, shed) in [(Some(&full), 0), (Some(&new), 1), (None, 1)] {
        let mut rig = Rig::busy(shedding(3));
        for (number, lane) in [&full, &long, &long].into_iter().enumerate() {
            rig.add(number, timed(within(lane)));
        }
        assert_eq!([10, 110].map(|millis| shed_at(&mut rig, millis, newcomer)), [None, Some(shed)]);
    }
}

#[test]
fn an_idle_worker_sheds_all_that_is_stale_in_a_lane_that_hangs() {
    let (mut rig, hung) = (Rig::busy(shedding(NONE)), lane(1, NONE));
    rig.change(|it| it.take_seat(&hung));
    (0..200).for_each(|number| _ = rig.add(number, timed(within(&hung))));
    assert_eq!(after_a_long_run(&mut rig), Vec::from_iter((0..200).map(|number| (number, true))));
}

#[test]
fn a_stream_is_judged_as_one_queue_whether_or_not_it_has_been_sorted() {
    let mut rig = Rig::busy(shedding(2));
    (0..2).for_each(|number| _ = rig.add(number, timed(Terms::default())));
    rig.now = Tick(10 * MILLI);
    rig.change(|backlog| backlog.pop(&mut Taken::default()));
    rig.add(2, timed(Terms::default()));
    assert_eq!(shed_at(&mut rig, 110, None), Some(1));
}

#[test]
fn a_waiter_that_was_queued_behind_a_newer_entry_counts_with_its_own_age() {
    let (mut rig, [one, other]) = (Rig::busy(settings(0)), [(); 2].map(|()| lane(1, NONE)));
    rig.add(0, timed(within(&one)));
    let newer = [(1, &one), (2, &other)].map(|(number, lane)| {
        let (name, submitted_at) = (job(number), Some(Tick(9 - number as u64)));
        let stamp = Terms { submitted_at, is_surplus: true, ..within(lane) };
        rig.change(|it| it.push(Entry::new(Arc::clone(&name), stamp)));
        name
    });
    rig.change(|it| it.set_capacity(NONE));
    rig.cancel(&newer[0]);
    assert_eq!(rig.change(|it| it.oldest_queued()), Tick::ZERO);
}

#[test]
fn a_worker_sheds_with_the_outbox_alone() {
    let (mut rig, mut taken) = (Rig::busy(shedding(3)), Taken::default());
    (0..3).for_each(|number| _ = rig.add(number, timed(Terms::default())));
    assert_eq!([10, 110].map(|millis| shed_at(&mut rig, millis, None)), [None, Some(0)]);
    // This makes a node of the next one.
    rig.change(|backlog| backlog.oldest_queued());
    assert!(rig.outbox.pop(0, &rig.now, &mut taken) && taken.is_shed);
}

#[test]
fn a_stream_is_left_alone_until_one_of_its_entries_expires() {
    let mut rig = Rig::busy(settings(NONE));
    let name = rig.add(0, Terms { expires_at: Some(Tick(5)), ..Terms::default() });
    assert!(rig.change(|it| it.remove_expired()).is_none());
    assert_eq!(
        rig.change(|it| (it.next_expiry(), it.find(&name, false))),
        (Tick(5), Found::Nowhere)
    );
    assert_eq!((rig.order(), rig.change(|it| it.next_expiry())), (vec![0], Tick::NEVER));
}

#[test]
fn a_queue_that_has_recovered_is_judged_anew_from_its_next_slow_entry() {
    let (mut rig, hung) = (Rig::busy(shedding(2)), lane(1, 2));
    rig.change(|it| it.take_seat(&hung));
    let fresh = Terms { submitted_at: Some(Tick(20 * MILLI)), ..within(&hung) };
    let first = rig.add(0, timed(within(&hung)));
    rig.add(1, fresh.clone());
    shed_at(&mut rig, 10, Some(&hung));
    rig.cancel(&first);
    rig.add(2, fresh);
    shed_at(&mut rig, 20, Some(&hung));
    let sheds_at = |millis| {
        rig.now = Tick(millis * MILLI);
        rig.change(|backlog| backlog.pop(&mut Taken::default()))
    };
    assert_eq!([30, 129, 130].map(sheds_at), [false, false, true]);
}
