//! What each half does alone.

use shiftwork_backlog::*;
use shiftwork_sync::Tick;

use crate::rig::*;

/// With its entries on the workers' side, but for a first one that has been taken.
fn loaded(entries: impl IntoIterator<Item = Entry<Numbers>>) -> Rig {
    let mut rig = Rig::busy(settings(NONE));
    rig.add(0, Terms::default());
    entries.into_iter().for_each(|entry| _ = rig.push(entry));
    rig.change(|backlog| backlog.pop(&mut Taken::default()));
    rig
}

fn wide(number: usize) -> Entry<Numbers> {
    Entry { work: Work::Wide(number), stamp: Terms::default() }
}

#[test]
fn the_inbox_takes_what_it_was_opened_for() {
    for (opening, room) in [(Opening::Closed, 0), (Opening::IdleWorkers, 2), (Opening::Queue, 5)] {
        let mut rig = Rig::new(2, 3, false);
        rig.peek().reopen(opening);
        let has_room = |rig: &Rig| rig.inbox.sure_room(&Terms::default()).is_some();
        assert_eq!((0..9).take_while(|&n| has_room(&rig) && rig.push(wide(n))).count(), room);
        assert_eq!(rig.outbox.capacity(), 3);
    }
}

#[test]
fn the_inbox_takes_lanes_and_priorities_while_no_worker_is_idle() {
    let (serial, bounded) = (lane(1, NONE), lane(1, 5));
    for (workers, is_taken) in [(1, true), (3, false)] {
        let mut rig = Rig::new(workers, NONE, true);
        rig.add(0, within(&serial));
        let terms = [within(&serial), Terms::plain(1), within(&bounded)];
        assert_eq!(terms.map(|it| rig.inbox.sure_room(&it).is_some()), [is_taken, is_taken, false]);
    }
}

#[test]
fn plain_work_is_taken_bare_only_in_its_turn() {
    let mut rig = loaded([1, 2].map(|number| Entry::new(job(number), Terms::default())));
    assert_eq!(rig.outbox.in_batches(), 2);
    let mut pop = |urgency, is_wanted| rig.outbox.pop_plain_job(urgency, |_| is_wanted);
    let popped = [pop(1, true), pop(0, false), pop(0, true)];
    assert_eq!(popped.map(|it| it.map(|it| it.number)), [None, None, Some(1)]);
    assert_eq!((rig.outbox.pop_plain_wide(0), rig.order()), (None, vec![2]));

    let mut rig = loaded([wide(1), wide(2)]);
    assert_eq!([1, 0].map(|urgency| rig.outbox.pop_plain_wide(urgency)), [None, Some(1)]);
    assert_eq!(rig.order(), [2]);

    let stamp = || Terms { submitted_at: Some(rig.now), ..Terms::default() };
    let stamped = [Entry::new(job(1), stamp()), Entry { stamp: stamp(), ..wide(1) }];
    let mixed = [wide(1), Entry::new(job(2), Terms::default())];
    for mut rig in stamped.map(|it| loaded([it])).into_iter().chain([loaded(mixed)]) {
        assert!(rig.outbox.pop_plain_job(0, |_| true).is_none());
        assert!(rig.outbox.pop_plain_wide(0).is_none());
    }
}

#[test]
fn the_outbox_tells_what_it_has() {
    let (mut rig, serial) =
        (Rig::busy(Settings { has_priorities: true, ..settings(8) }), lane(1, 3));
    assert_eq!((rig.outbox.urgency(), rig.outbox.has_lanes()), (None, false));
    (0..5).for_each(|number| _ = rig.add(number, Terms { priority: 2, ..within(&serial) }));
    rig.add(5, Terms::default());
    rig.change(|_| ());
    assert_eq!((rig.outbox.urgency(), rig.outbox.has_lanes()), (Some(2), true));
    assert_eq!((rig.outbox.waiting(), rig.outbox.in_batches()), (2, 2));
    let waiters = rig.change(|it| it.remove_waiters(|_, &number| number == 4));
    assert!(waiters.iter().map(|it| it.waiter).eq([Some(4)]));
}

#[test]
fn the_inbox_takes_nothing_while_anyone_waits_for_room() {
    let (mut rig, full) = (Rig::busy(settings(NONE)), lane(1, 0));
    let waiter = rig.add(0, within(&full));
    assert!(rig.inbox.sure_room(&Terms::default()).is_none());
    rig.cancel(&waiter);
    assert!(rig.inbox.sure_room(&Terms::default()).is_some());
}

#[test]
fn a_worker_goes_on_with_the_outbox_alone() {
    for terms in [Terms::default(), within(&lane(NONE, NONE))] {
        let (mut rig, mut taken) = (loaded([Entry::new(job(1), terms)]), Taken::default());
        let has_next = (0..2).take_while(|_| rig.outbox.pop(0, &rig.now, &mut taken)).count() > 0;
        assert!(has_next && taken.job.is_some_and(|job| job.number == 1));
    }
}

#[test]
fn workers_look_for_new_entries_more_rarely_among_many_lanes() {
    for (lanes, micros) in [(2, 20), (200, 40), (1000, 100)] {
        let mut rig = Rig::new(0, NONE, false);
        (0..lanes).for_each(|number| _ = rig.add(number, within(&lane(1, NONE))));
        rig.change(|_| ());
        let mut goes_on = |nanos| rig.outbox.pop(0, &Tick(nanos), &mut Taken::default());
        assert_eq!((goes_on(1000 * micros), goes_on(1000 * micros - 1)), (false, true));
    }
}
