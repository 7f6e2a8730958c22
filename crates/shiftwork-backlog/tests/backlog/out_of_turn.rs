//! Entries that start out of their turn, on a new worker, a joiner or their submitter.

use std::sync::Arc;

use shiftwork_backlog::*;

use crate::rig::*;

fn with_priorities() -> Rig {
    Rig::busy(Settings { has_priorities: true, ..settings(NONE) })
}

fn stage(rig: &mut Rig, place: Place) -> Option<Stage> {
    rig.peek().standing(place).map(|it| it.stage)
}

fn end(rig: &mut Rig, seat: Option<Seat>) {
    rig.change(|backlog| backlog.outbox.finish(seat.unwrap(), backlog.now));
}

#[test]
fn an_entry_whose_worker_does_not_come_is_queued_again_where_it_was() {
    let (mut rig, serial) = (with_priorities(), lane(1, NONE));
    let mut promise = |number, terms| {
        rig.change(|backlog| {
            let place = backlog.push_promised(Entry::new(job(number), terms));
            backlog.free += 1;
            place
        })
    };
    let places = [promise(0, Terms::default()), promise(1, within(&serial))];
    rig.add(2, within(&serial));
    rig.add(3, Terms::plain(1));
    assert_eq!(places.map(|it| stage(&mut rig, it)), [Some(Stage::Promised); 2]);
    rig.change(|backlog| backlog.free = 1);
    assert_eq!(places.map(|it| stage(&mut rig, it)), [Some(Stage::Promised), Some(Stage::Queued)]);
    assert_eq!(rig.peek().counts_of(&serial), LaneCounts { waiting: 0, queued: 2, running: 0 });
    rig.change(|backlog| backlog.free = 0);
    assert_eq!(rig.order(), [3, 1, 0, 2]);
}

#[test]
fn a_place_names_its_entry_in_its_stage_and_no_later_one() {
    let mut rig = Rig::busy(settings(0));
    let place = rig.change(|it| it.push_waiting(Entry::new(job(0), Terms::default()), 0));
    assert!(rig.change(|it| it.remove(place, Some(Stage::Queued))).is_none());
    assert!(rig.change(|it| it.remove(place, Some(Stage::Waiting))).is_some());
    rig.add(1, Terms::default());
    assert_eq!(stage(&mut rig, place), None);
}

#[test]
fn a_job_in_a_stream_is_found_only_if_it_is_worth_a_search() {
    let mut rig = Rig::busy(settings(NONE));
    let name = rig.add(0, Terms::default());
    assert_eq!(rig.change(|it| it.find(&name, false)), Found::Nowhere);
    let place = rig.place_of(&name);
    assert_eq!(rig.change(|it| it.find(&name, false)), Found::At(place));
}

#[test]
fn a_joiner_learns_what_must_run_first_and_whether_there_is_a_seat() {
    for (cap, first) in [(1, 0), (2, 1)] {
        let (mut rig, lane) = (Rig::busy(settings(NONE)), lane(cap, NONE));
        let places = [0, 1, 2].map(|number| {
            let name = rig.add(number, within(&lane));
            rig.place_of(&name)
        });
        let standing = |rig: &mut Rig| {
            rig.peek().standing(places[1]).map(|it| (it.has_seat, it.first_in_order))
        };
        assert_eq!(standing(&mut rig), Some((true, places[first])));
        for (place, takes_seat) in [(places[2], false), (places[0], true)] {
            let mut taken = Taken::default();
            rig.change(|it| it.start(place, takes_seat, &mut taken));
            assert!(taken.job.is_some() && taken.seat.is_some() == takes_seat);
        }
        assert_eq!(standing(&mut rig), Some((cap > 1, places[1])));
    }
}

#[test]
fn a_submitter_gets_a_seat_only_below_the_cap_and_in_a_serial_lanes_order() {
    for (cap, seats) in [(1, 0), (2, 2)] {
        let (mut rig, lane) = (Rig::busy(settings(NONE)), lane(cap, NONE));
        rig.add(0, within(&lane));
        assert_eq!((0..3).filter_map(|_| rig.change(|it| it.take_seat(&lane))).count(), seats);
    }
}

#[test]
fn a_free_seat_calls_helpers_until_one_is_sure_to_answer() {
    let (mut rig, serial) = (Rig::busy(settings(NONE)), lane(1, NONE));
    let seat = rig.change(|it| it.take_seat(&serial));
    let names = [0, 1, 2, 3].map(|number| rig.add(number, within(&serial)));
    let mut add = |name: &Arc<Name>, helper, is_sure| {
        let place = rig.place_of(name);
        rig.change(|it| it.add_helper(place, helper, is_sure))
    };
    let helpers = [(0, 'x', true), (0, 'a', false), (1, 'b', true), (2, 'c', true), (3, 'd', true)];
    let replaced = helpers.into_iter().filter_map(|it| add(&names[it.0], it.1, it.2));
    assert_eq!(String::from_iter(replaced), "x");
    assert!(rig.outbox.needs_inbox());
    rig.cancel(&names[3]);
    assert_eq!(rig.called, "d");
    end(&mut rig, seat);
    assert_eq!(rig.called, "dab");
    // The helper that was called has no use for the seat, so the call goes on.
    rig.cancel(&names[1]);
    assert_eq!(rig.called, "dabc");
    assert!(!rig.outbox.needs_inbox());
}

#[test]
fn a_new_entry_calls_no_helper() {
    let (mut rig, lane) = (Rig::busy(settings(NONE)), lane(2, NONE));
    let name = rig.add(0, within(&lane));
    let place = rig.place_of(&name);
    rig.change(|it| it.add_helper(place, 'a', true));
    rig.add(1, within(&lane));
    assert_eq!(rig.change(|it| it.counts().pending), 2);
    assert_eq!(rig.called, "");
}
